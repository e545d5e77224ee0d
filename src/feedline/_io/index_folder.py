"""The indexes in the user's cache folder, which the processes of a machine share. A failure here only costs time."""

from __future__ import annotations

import contextlib
import copy
import functools
import glob
import itertools
import os
import time
from collections.abc import Iterable
from typing import Any

import numpy as np

from feedline._io import disk_cache
from feedline._io.files import store_for
from feedline._io.index_body import Body
from feedline._io.index_file import Index, LaterFormat, crc32, decode, encode_head
from feedline._io.locks import file_lock
from feedline._io.store import FileVersion
from feedline._io.temp_files import remove_files

SMALL = 4 << 10
"""An entry up to this size is read whole."""
_SAMPLE_BYTES = 16 << 10
_LOCK_SECONDS = 24 * 3600


def folder() -> str:
    return os.path.join(disk_cache.cache_folder(), "index")


def location(path: str, kind: str) -> str:
    # The name leaves the version out, so that a changed file's entry takes the place of the old one.
    return os.path.join(folder(), disk_cache.hashed_name(f"{kind}\0{path}"))


def lock(path: str, job: str, *, wait: bool) -> contextlib.AbstractContextManager[bool]:
    """Each file and job has its own, so one job may wait for another."""
    name = os.path.basename(location(path, job))
    # On a mount without locks each attempt lists its folder, so the folders are many.
    return file_lock(os.path.join(_swept(disk_cache.cache_folder()), name[:2], name), wait=wait)


@functools.cache
def _swept(cache: str) -> str:
    """The folder of locks, less the old ones. Removing each after its use would slow the indexing of small files."""
    locks = os.path.join(cache, "building")
    with contextlib.suppress(OSError):
        found = glob.glob(os.path.join(glob.escape(locks), "*", "*"))
        remove_files([path for path in found if time.time() - os.path.getmtime(path) > _LOCK_SECONDS])
    return locks


def samples(path: str, version: FileVersion, *, only_last: bool = False) -> list[int]:
    """The checksums of a file's first, middle and last bytes."""
    starts = [0, version.size // 2, max(version.size - _SAMPLE_BYTES, 0)][-1 if only_last else 0 :]
    if not version.size:
        return [0] * len(starts)
    return list(map(crc32, store_for(path).read_ranges(path, version, starts, _SAMPLE_BYTES)))


class Entry:
    """The place of one kind of index of one version of a file."""

    def __init__(self, path: str, version: FileVersion, kind: str) -> None:
        self._path, self.location = path, location(path, kind)
        sampled = [] if store_for(path).exact_versions else samples(path, version)
        self._content = [*version, *sampled]

    def of_kind(self, kind: str) -> Entry:
        """Another of the same file, which need not be sampled again."""
        other = copy.copy(self)
        other.location = location(self._path, kind)
        return other

    @property
    def _key(self) -> list[Any]:
        return [os.path.basename(self.location), *self._content]

    def load(self) -> tuple[Index, Any] | None:
        """The index, and the `origin` that it was saved with."""
        with contextlib.suppress(OSError, LaterFormat), open(self.location, "rb", buffering=0) as file:
            version, start = FileVersion.of(os.fstat(descriptor := file.fileno())), file.read(SMALL)
            found = decode(self.location, version, start, lambda offset, size: os.pread(descriptor, size, offset))
            if found and found[0]["key"] == self._key:
                return found[1][""], found[0]["origin"]
        return None

    def save(self, index: Index, granules: Iterable[bytes] | None, origin: Any = None) -> None:
        """With no `granules`, the body stays where it is."""
        head = encode_head({"key": self._key, "origin": origin}, {"": index}, elsewhere=granules is None)
        with contextlib.suppress(OSError):
            os.makedirs(os.path.dirname(self.location), exist_ok=True)
            remove_files([self.location])
            write_new(self.location, itertools.chain([head], granules or ()))

    def save_value(self, value: Any) -> None:
        """Plain JSON, as the notes of an empty index."""
        self.save(Index(np.empty(0, np.int64), value, Body(0, 0)), ())


def write_new(path: str, parts: Iterable[bytes]) -> None:
    """No temporary file, which a kill would leave for ever, and no fsync: sizes and checksums expose what is lost."""
    with open(path, "xb") as file:
        try:
            file.writelines(parts)
            file.flush()
        except BaseException:
            remove_files([path])
            raise
