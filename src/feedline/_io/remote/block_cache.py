"""Blocks of objects, kept in the user's cache folder and shared by all who use it."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterable
from typing import ClassVar, NamedTuple

from feedline._io import disk_cache
from feedline._io.locks import file_lock
from feedline._io.remote.requests import download
from feedline._io.versions import FileVersion
from feedline._settings import settings

_TRIMS_FOR_EACH_FILL = 64


class ObjectBlock(NamedTuple):
    url: str
    version: FileVersion
    start: int
    stop: int

    @classmethod
    def at(cls, url: str, version: FileVersion, offset: int, size: int) -> ObjectBlock:
        """The one that holds an offset, when the object is cut into blocks of this size."""
        start = offset - offset % size
        return cls(url, version, start, min(start + size, version.size))

    def download(self) -> memoryview:
        return memoryview(download(*self))


class BlockCache:
    """When it outgrows `limit`, the blocks that were fetched first leave."""

    _verified: ClassVar[dict[str, FileVersion]] = {}
    """The files that this process has checked, so that reading a few bytes need not mean reading a whole block."""

    _untrimmed = float("inf")
    """What this process has added since it last looked at the folder's size."""

    def __init__(self) -> None:
        self._folder = os.path.join(disk_cache.cache_folder(), "objects")
        try:
            os.makedirs(self._folder, 0o700, exist_ok=True)
            room = shutil.disk_usage(self._folder).total // 2 if os.access(self._folder, os.W_OK) else 0
        except OSError:
            room = 0
        self.limit = min(settings.cache_bytes, room)

    def _location(self, block: ObjectBlock) -> str:
        return os.path.join(self._folder, disk_cache.hashed_name(repr(block)))

    def copy(self, block: ObjectBlock, wanted: Iterable[tuple[int, memoryview]]) -> bool:
        """Fill buffers, each from an offset in the object. False if the block is not here, or not sound."""
        try:
            with open(location := self._location(block), "rb", buffering=0) as file:
                if self._verified.get(location) != (version := FileVersion.of(os.fstat(file.fileno()))):
                    if disk_cache.checked(file.readall(), repr(block)) is None:
                        return False
                    self._verified[location] = version
                return all(os.preadv(file.fileno(), [out], at - block.start) == len(out) for at, out in wanted)
        except OSError:
            return False

    def get(self, block: ObjectBlock) -> memoryview:
        """From here, or else from the store. Of all who want it at once, one downloads it."""
        if block.stop - block.start > self.limit:
            return block.download()
        location = self._location(block)
        # Blocks share lock files, so that there are never more than 256.
        with file_lock(os.path.join(self._folder, "locks", location[-2:])):
            if (data := disk_cache.load(location, repr(block))) is not None:
                return data
            disk_cache.save(location, repr(block), data := block.download())
        BlockCache._untrimmed += len(data)
        if BlockCache._untrimmed * _TRIMS_FOR_EACH_FILL > self.limit:
            BlockCache._untrimmed = 0
            with contextlib.suppress(OSError):
                self._trim()
        return data

    def _trim(self) -> None:
        found = []
        for entry in list(os.scandir(self._folder)):
            with contextlib.suppress(FileNotFoundError):
                if entry.is_file():
                    found.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
        held = 0
        for _, size, path in sorted(found, reverse=True):
            if (held := held + size) > self.limit:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(path)
