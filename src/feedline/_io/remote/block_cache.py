"""Pieces of objects, kept in the user's cache folder and shared by all who use it. Losing them only costs time."""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
from collections.abc import Iterable
from typing import ClassVar, NamedTuple

from zlib_ng import zlib_ng

from feedline._io.files import FileVersion
from feedline._io.index_cache import cache_folder, locked
from feedline._io.remote import store
from feedline._settings import settings

_TRIMS_FOR_EACH_FILL = 64
_SEAL_BYTES = 4


class Piece(NamedTuple):
    url: str
    version: FileVersion
    start: int
    stop: int

    @classmethod
    def at(cls, url: str, version: FileVersion, offset: int, size: int) -> Piece:
        """The one that holds an offset, when the object is cut into pieces of this size."""
        start = offset - offset % size
        return cls(url, version, start, min(start + size, version.size))

    def download(self) -> bytearray:
        return store.read(*self)


class BlockCache:
    """The cache. When it outgrows `limit`, the pieces that were fetched first leave.

    A piece's file ends in a checksum of its name and content, as not every format has its own to expose damage.
    """

    _verified: ClassVar[dict[str, FileVersion]] = {}
    """The files that this process has checked, so that reading a few bytes need not mean reading a whole piece."""

    _untrimmed = float("inf")
    """What this process has added since it last looked at the folder's size."""

    def __init__(self) -> None:
        self._folder = os.path.join(cache_folder(), "objects")
        try:
            os.makedirs(self._folder, 0o700, exist_ok=True)
            room = shutil.disk_usage(self._folder).total // 2 if os.access(self._folder, os.W_OK) else 0
        except OSError:
            room = 0
        self.limit = min(settings.cache_bytes, room)

    def _location(self, piece: Piece) -> str:
        return os.path.join(self._folder, hashlib.sha256(repr(piece).encode()).hexdigest()[:32])

    def copy(self, piece: Piece, wanted: Iterable[tuple[int, memoryview]]) -> bool:
        """Fill buffers, each from an offset in the object. False if the piece is not here, or not sound."""
        try:
            with open(location := self._location(piece), "rb", buffering=0) as file:
                if self._verified.get(location) != (version := FileVersion.of(os.fstat(file.fileno()))):
                    if _unsealed(location, file.readall()) is None:
                        return False
                    self._verified[location] = version
                return all(os.preadv(file.fileno(), [out], at - piece.start) == len(out) for at, out in wanted)
        except OSError:
            return False

    def get(self, piece: Piece) -> memoryview:
        """From here, or else from the store. Of all who want it at once, one downloads it."""
        if piece.stop - piece.start > self.limit:
            return memoryview(piece.download())
        location = self._location(piece)
        # Pieces share lock files, so that there are never more than 256.
        with locked(os.path.join(self._folder, "locks", location[-2:])):
            with contextlib.suppress(OSError), open(location, "rb") as file:
                if (kept := _unsealed(location, file.read())) is not None:
                    return kept
            data = piece.download()
            with contextlib.suppress(OSError):
                self._keep(location, data)
        return memoryview(data)

    def _keep(self, location: str, data: bytearray) -> None:
        temporary = f"{location}.{os.urandom(8).hex()}"
        try:
            with open(temporary, "xb") as file:
                file.writelines([data, _seal(location, data)])
            os.replace(temporary, location)
        except BaseException:
            os.unlink(temporary)
            raise
        finally:
            BlockCache._untrimmed += len(data)
            if BlockCache._untrimmed * _TRIMS_FOR_EACH_FILL > self.limit:
                BlockCache._untrimmed = 0
                self._trim()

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


def _seal(location: str, data: bytearray | memoryview) -> bytes:
    return zlib_ng.crc32(data, zlib_ng.crc32(os.path.basename(location).encode())).to_bytes(_SEAL_BYTES, "little")


def _unsealed(location: str, content: bytes) -> memoryview | None:
    data = memoryview(content)[:-_SEAL_BYTES]
    return data if content[-_SEAL_BYTES:] == _seal(location, data) else None
