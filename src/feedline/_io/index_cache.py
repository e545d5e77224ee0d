"""Indexes of data files, kept in the user's cache folder. A missing, damaged or unwritable cache only costs time."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import json
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np

from feedline._columns.column import Array
from feedline._io import files
from feedline._io.lock_files import claimed

Entry: TypeAlias = tuple[Array, Any]
"""A 1-D int64 array, and notes as plain JSON."""

_Index = TypeVar("_Index")

_DIGEST_BYTES = 32
_FINE_TICK_NS = 20_000_000
_COARSE_TICK_NS = 2_000_000_000


def cache_folder() -> str:
    if chosen := os.environ.get("FEEDLINE_CACHE"):
        return os.path.expanduser(chosen)
    import platformdirs

    return platformdirs.user_cache_dir("feedline")


@contextlib.contextmanager
def locked(path: str) -> Iterator[None]:
    """Wait for any other thread or process that holds this lock file. Where no file can be made, go on without.

    The file must hold no data: on SMB, a lock bars reading and writing through every other descriptor.
    """
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            try:
                file = held.enter_context(open(path, "ab"))
                fcntl.flock(file, fcntl.LOCK_EX)
                # Closing is not enough: a child forked meanwhile has the file open too.
                held.callback(fcntl.flock, file, fcntl.LOCK_UN)
            except OSError:
                held.enter_context(claimed(*os.path.split(path)))
        yield


def turn_at(job: str, name: str) -> contextlib.AbstractContextManager[None]:
    """A lock among the processes that share the cache folder. A job's names share 256 files, so hold one at a time."""
    return locked(os.path.join(cache_folder(), "locks", f"{job}-{hashlib.sha256(os.fsencode(name)).hexdigest()[:2]}"))


def settle(versions: Iterable[files.FileVersion]) -> bool:
    """Whether any change to these files from now on will show in their signatures.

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


def cached(path: str, version: files.FileVersion, kind: str, build: Callable[[], Entry]) -> Entry:
    """What `build` gives for the file with this signature. `kind` names the format, its version and its options."""
    settled = settle([version])
    location = _location(path, kind)
    # An object's signature holds its version, which needs no second opinion.
    remote = files.is_url(path)
    key = f"{os.path.basename(location)} {tuple(version)} {'' if remote else files.fingerprint(path)}".encode()
    if entry := _load(location, key):
        return entry
    # Building means downloading, so one rank does it while the others wait.
    with locked(location + ".lock") if remote else contextlib.nullcontext():
        if remote and (entry := _load(location, key)):
            return entry
        entry = build()
        if files.file_version(path) != version:
            raise files.changed_error(path)
        if settled:
            _store(location, key, entry)
    return entry


def forget(path: str, kind: str) -> None:
    """Drop an entry that has proved wrong."""
    with contextlib.suppress(OSError):
        os.unlink(_location(path, kind))


def _location(path: str, kind: str) -> str:
    # The name leaves the signature out, so that a changed file's entry takes the place of the old one.
    return os.path.join(cache_folder(), "index", hashlib.sha256(os.fsencode(f"{kind}\0{path}")).hexdigest()[:32])


class Memo(Generic[_Index]):
    """Keeps an index in memory for as long as its files stay as they were. A pickled copy starts empty."""

    def __init__(self) -> None:
        self._kept: tuple[list[files.FileVersion], _Index] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Memo, ()

    def current(self, paths: Sequence[str], build: Callable[[files.Snapshot], _Index]) -> _Index:
        versions, kept = files.file_versions(paths), self._kept
        if kept is None or kept[0] != versions:
            settled = settle(versions)
            kept = versions, build(files.Snapshot(paths, versions))
            self._kept = kept if settled else None
        return kept[1]


def _digest(key: bytes, *parts: bytes | memoryview) -> bytes:
    digest = hashlib.sha256(key)
    for part in parts:
        digest.update(part)
    return digest.digest()


def _load(location: str, key: bytes) -> Entry | None:
    try:
        with open(location, "rb") as file:
            digest, notes, numbers = file.read(_DIGEST_BYTES), file.readline(), file.read()
    except OSError:
        return None
    return (np.frombuffer(numbers, np.int64), json.loads(notes)) if digest == _digest(key, notes, numbers) else None


def _store(location: str, key: bytes, entry: Entry) -> None:
    notes, numbers = json.dumps(entry[1]).encode() + b"\n", np.ascontiguousarray(entry[0], np.int64).data
    with contextlib.suppress(OSError):
        os.makedirs(os.path.dirname(location), exist_ok=True)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(location)
        # No temporary file, which a kill would leave for ever, and no fsync: the digest exposes an incomplete entry.
        with open(location, "xb") as file:
            file.writelines([_digest(key, notes, numbers), notes, numbers])
