"""Bytes that are collected in bounded memory, and that leave nothing behind however the process ends."""

from __future__ import annotations

import contextlib
import os
import tempfile
import weakref
from collections.abc import Iterator


class SpillBuffer:
    """Whole pieces go to a file with no name. Once that cannot be made or grow, the rest stay in memory."""

    def __init__(self, folder: str, piece: int) -> None:
        self._folder, self._piece = folder, piece
        self._descriptor: int | None = None
        self._written, self._rest, self._can_write = 0, bytearray(), True

    def __len__(self) -> int:
        return self._written + len(self._rest)

    def append(self, data: bytes | memoryview) -> None:
        self._rest += data
        while self._can_write and len(self._rest) >= self._piece:
            self._can_write = self._write_piece()

    def _write_piece(self) -> bool:
        with contextlib.suppress(OSError):
            if self._descriptor is None:
                self._descriptor = _nameless_file(self._folder)
                weakref.finalize(self, os.close, self._descriptor)
            if os.pwrite(self._descriptor, self._rest[: self._piece], self._written) == self._piece:
                del self._rest[: self._piece]
                self._written += self._piece
                return True
        return False

    def pieces(self) -> Iterator[bytes]:
        if self._descriptor is not None:
            for offset in range(0, self._written, self._piece):
                yield os.pread(self._descriptor, self._piece, offset)
        for offset in range(0, len(self._rest), self._piece):
            yield bytes(self._rest[offset : offset + self._piece])


def _nameless_file(folder: str) -> int:
    """The system's temporary folder comes second, as it is often small, or is memory."""
    with contextlib.suppress(OSError):
        os.makedirs(folder, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as file:
            return os.dup(file.fileno())
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())
