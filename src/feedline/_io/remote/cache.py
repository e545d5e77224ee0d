"""What has been downloaded, kept in the user's cache folder for all who use it.

Each block of an object has a sparse file, in which any ranges may be present. After the block's bytes comes a list of
those ranges with their checksums. Writers need no lock: they write the same bytes, and only append to the list.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import struct
from collections.abc import Iterator
from typing import ClassVar, NamedTuple, TypeAlias

from zlib_ng.zlib_ng import crc32

from feedline._columns.column import Array
from feedline._core import empty
from feedline._io import disk_cache
from feedline._io.locks import file_lock
from feedline._io.remote.requests import download
from feedline._io.store import FileVersion
from feedline._settings import settings

Wanted: TypeAlias = list[tuple[int, memoryview]]
"""Buffers to fill, each from an offset in an object."""

_ENTRY = struct.Struct("<QQI")
_CHECKED_BYTES = 1 << 20
_TRIMS_FOR_EACH_FILL = 64


class ObjectRange(NamedTuple):
    url: str
    version: FileVersion
    start: int
    stop: int

    @classmethod
    def block_at(cls, url: str, version: FileVersion, offset: int) -> ObjectRange:
        start = offset - offset % settings.remote_block_bytes
        return cls(url, version, start, min(start + settings.remote_block_bytes, version.size))

    def by_block(self) -> Iterator[tuple[ObjectRange, int, int]]:
        """Each block that it touches, and the part of it that lies there."""
        start = self.start
        while start < self.stop:
            block = self.block_at(self.url, self.version, start)
            yield block, start, min(block.stop, self.stop)
            start += settings.remote_block_bytes - (start - block.start)


class BlockCache:
    """When it outgrows `limit`, the blocks that were written first leave."""

    _verified: ClassVar[dict[str, tuple[FileVersion, set[int]]]] = {}
    """The entries that this process has checked, so that reading a few bytes need not mean reading many."""

    _untrimmed = float("inf")
    """What this process has added since it last looked at the folder's size."""

    def __init__(self) -> None:
        self._folder = os.path.join(disk_cache.cache_folder(), "objects")
        try:
            if not os.path.isdir(self._folder):
                os.makedirs(self._folder, 0o700, exist_ok=True)
            room = shutil.disk_usage(self._folder).total // 2 if os.access(self._folder, os.W_OK) else 0
        except OSError:
            room = 0
        self.limit = min(settings.cache_bytes, room)

    def get(self, wanted: ObjectRange, keep: bool = True) -> Array:
        self.fill(wanted, (data := empty(wanted.stop - wanted.start)).data, keep)
        return data

    def fill(self, wanted: ObjectRange, out: memoryview, keep: bool = True) -> None:
        """From here, and the rest from the store in one request. Of all who `keep` it at once, one downloads it."""
        keep = keep and len(out) <= self.limit
        # Ranges share lock files, so that there are never more than 4,096.
        lock = os.path.join(self._folder, "locks", disk_cache.hashed_name(repr(wanted))[:3])
        with file_lock(lock) if keep else contextlib.nullcontext():
            if not (gaps := self.read(wanted, out)):
                return
            missing = wanted._replace(start=gaps[0][0], stop=gaps[-1][1])
            out = out[missing.start - wanted.start : missing.stop - wanted.start]
            download(missing.url, missing.version, missing.start, out)
            if keep:
                with contextlib.suppress(OSError):
                    self._save(missing, out)

    def read(self, wanted: ObjectRange, out: memoryview) -> list[tuple[int, int]]:
        """Fill what is here and sound, and give the ranges that are not."""
        gaps = []
        for block, start, stop in wanted.by_block():
            gaps += self.read_block(block, [(start, out[start - wanted.start : stop - wanted.start])])
        return gaps

    def read_block(self, block: ObjectRange, wanted: Wanted) -> list[tuple[int, int]]:
        """Like `read`, for parts of one block. The gaps are those from the first part to the last."""
        start, stop = min(at for at, _ in wanted), max(at + len(out) for at, out in wanted)
        with contextlib.suppress(OSError), open(location := self._location(block), "rb", buffering=0) as file:
            gaps = self._gaps(location, file.fileno(), block, start, stop)
            if gaps != [(start, stop)] and all(
                os.preadv(file.fileno(), [out], at - block.start) == len(out) for at, out in wanted
            ):
                return gaps
        return [(start, stop)]

    def _location(self, block: ObjectRange) -> str:
        return os.path.join(self._folder, disk_cache.hashed_name(repr(block)))

    def _gaps(self, location: str, file: int, block: ObjectRange, start: int, stop: int) -> list[tuple[int, int]]:
        version, size = FileVersion.of(os.fstat(file)), block.stop - block.start
        known = self._verified.get(location)
        if not known or known[0] != version:
            known = self._verified[location] = version, set()
        listed = os.pread(file, min(max(version.size - size, 0), size + _CHECKED_BYTES), size)
        gaps = []
        # Counted from the end, so that entries which follow damage are found.
        for first, end, checksum in sorted(_ENTRY.iter_unpack(listed[len(listed) % _ENTRY.size :])):
            if not (block.start <= first < stop and start < end <= block.stop and first < end):
                continue
            if (entry := hash((first, end, checksum))) not in known[1]:
                if _checksum(block, first, os.pread(file, end - first, first - block.start)) != checksum:
                    continue
                known[1].add(entry)
            gaps += [(start, first)] * (start < first)
            if (start := end) >= stop:
                return gaps
        return [*gaps, (start, stop)]

    def _save(self, found: ObjectRange, data: memoryview) -> None:
        for block, start, stop in found.by_block():
            entries = []
            with open(self._location(block), "r+b", opener=_creating) as file:
                file.seek(start - block.start)
                for first in range(start, stop, _CHECKED_BYTES):
                    end = min(first + _CHECKED_BYTES, stop)
                    file.write(part := data[first - found.start : end - found.start])
                    entries.append(_ENTRY.pack(first, end, _checksum(block, first, part)))
                # The list starts after this byte. Setting the size instead could cut off another writer's entries.
                os.pwrite(file.fileno(), b"\0", block.stop - block.start)
            with open(self._location(block), "ab") as file:
                file.write(b"".join(entries))
        BlockCache._untrimmed += len(data)
        if BlockCache._untrimmed * _TRIMS_FOR_EACH_FILL > self.limit:
            BlockCache._untrimmed = 0
            self._trim()

    def _trim(self) -> None:
        found = []
        for entry in list(os.scandir(self._folder)):
            with contextlib.suppress(FileNotFoundError):
                if entry.is_file():
                    found.append((entry.stat().st_mtime_ns, entry.stat().st_blocks * 512, entry.path))
        held = 0
        for _, size, path in sorted(found, reverse=True):
            if (held := held + size) > self.limit:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(path)


def _creating(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_CREAT, 0o666)


def _checksum(block: ObjectRange, start: int, data: bytes | memoryview) -> int:
    return crc32(data, crc32(os.fsencode(f"{block} {start}")))
