"""Indexes of data files, kept in the user's cache folder and in memory."""

from __future__ import annotations

import contextlib
import json
import os
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, TypeAlias, TypeVar, cast

import numpy as np

from feedline._columns.column import Array
from feedline._io import disk_cache
from feedline._io.files import Snapshot, file_versions, fingerprint, store_for
from feedline._io.store import FileVersion, changed_error

Entry: TypeAlias = tuple[Array, Any]
"""A 1-D int64 array, and metadata as plain JSON."""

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


def cached(path: str, version: FileVersion, kind: str, build: Callable[[], Entry]) -> Entry:
    """What `build` gives for the file with this version. `kind` names the format, its version and its options."""
    settled = settle([version])
    store, location = store_for(path), _location(path, kind)
    key = f"{os.path.basename(location)} {tuple(version)} {'' if store.exact_versions else fingerprint(path)}"
    if entry := _load(location, key):
        return entry
    from feedline._io.locks import file_lock

    # Where building means downloading, one rank does it while the others wait.
    with file_lock(location + ".lock") if store.slow_requests else contextlib.nullcontext():
        if store.slow_requests and (entry := _load(location, key)):
            return entry
        entry = build()
        if store.version(path) != version:
            raise changed_error(path)
        if settled:
            numbers, notes = np.ascontiguousarray(entry[0], np.int64), json.dumps(entry[1], default=str).encode()
            disk_cache.save(location, key, len(numbers).to_bytes(8, "little"), numbers.data, notes)
    return entry


def cached_value(path: str, version: FileVersion, kind: str, build: Callable[[], _Index]) -> _Index:
    """Like `cached`, for plain JSON alone."""
    return cast(_Index, cached(path, version, kind, lambda: (np.empty(0, np.int64), build()))[1])


def forget(path: str, kind: str) -> None:
    """Drop an entry that has proved wrong."""
    with contextlib.suppress(OSError):
        os.unlink(_location(path, kind))


def _location(path: str, kind: str) -> str:
    # The name leaves the version out, so that a changed file's entry takes the place of the old one.
    return os.path.join(disk_cache.cache_folder(), "index", disk_cache.hashed_name(f"{kind}\0{path}"))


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


def _load(location: str, key: str) -> Entry | None:
    if (content := disk_cache.load(location, key)) is None:
        return None
    end = 8 + 8 * int.from_bytes(content[:8], "little")
    return np.frombuffer(content[8:end], np.int64), json.loads(str(content[end:], "ascii"))
