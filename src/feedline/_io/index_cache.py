"""When what was learnt of some files may be kept, and keeping it in memory. `index_store.py` keeps it on disk."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, TypeVar

from feedline._io.files import Snapshot, file_versions
from feedline._io.store import FileVersion

_Index = TypeVar("_Index")

_FINE_TICK_NS = 20_000_000
_COARSE_TICK_NS = 2_000_000_000


def settle(versions: Iterable[FileVersion]) -> bool:
    """Whether any change to these files from now on will show in their versions.

    A second write within one tick of the file system's clock leaves the times as they were. A short tick is
    waited out.
    """
    now, wait = time.time_ns(), 0
    for version in versions:
        for stamp in version.mtime_ns, version.ctime_ns:
            if stamp % 10**9 == 0 and abs(now - stamp) < _COARSE_TICK_NS:
                return False
            if abs(now - stamp) < _FINE_TICK_NS:
                wait = max(wait, stamp + _FINE_TICK_NS - now)
    if wait:
        time.sleep(wait / 1e9)
    return True


class Memo(Generic[_Index]):
    """Keeps an index in memory for as long as its files stay as they were. A pickled copy starts empty."""

    _kept: tuple[list[FileVersion], _Index] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Memo, ()

    def current(self, paths: Sequence[str], build: Callable[[Snapshot], _Index]) -> _Index:
        versions, kept = file_versions(paths), self._kept
        if kept is None or kept[0] != versions:
            settled = settle(versions)
            kept = versions, build(Snapshot(paths, versions))
            self._kept = kept if settled else None
        return kept[1]
