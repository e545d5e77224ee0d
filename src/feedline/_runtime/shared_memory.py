"""Passing values to another process through memory that both have mapped."""

from __future__ import annotations

import itertools
import mmap
import os
import pickle
import tempfile
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import numpy as np

from feedline._columns.column import Array
from feedline._core import empty

_SMALL_BYTES = 4096
_ALIGNMENT = 64


class SharedSlots:
    """One process stores values, and the other loads them. A value lasts until `count` more have been stored.

    The file has no name, and so cannot be left behind. A new process inherits it, or is handed it as it starts.
    """

    def __init__(self, count: int) -> None:
        if hasattr(os, "memfd_create"):
            descriptor = os.memfd_create("feedline")
        else:
            with tempfile.TemporaryFile() as file:
                descriptor = os.dup(file.fileno())
        self._file = Connection(descriptor)  # That is how multiprocessing hands over an open file.
        self._memory: Array = np.empty(0, np.uint8)
        self._slots = [(0, 0)] * count
        """The offset and the size of each, from the one that is used next."""

    def store(self, value: object) -> tuple[int, int]:
        """Gives the place for `load`. Large arrays are copied as they lie in memory."""
        arrays: list[memoryview] = []

        def stays_in_pickle(buffer: pickle.PickleBuffer) -> bool:
            if (data := buffer.raw()).nbytes < _SMALL_BYTES:
                return True
            arrays.append(data)
            return False

        pickled = cloudpickle.dumps(value, 5, stays_in_pickle)
        sizes = list(map(len, arrays))
        parts = [*arrays, memoryview(pickle.dumps((pickled, sizes)))]
        starts = _starts([*sizes, len(parts[-1])])
        offset, room = self._slots[0]
        if room < starts[-1]:
            # Pages take memory only once they are written, so room to grow costs nothing.
            offset, room = os.fstat(self._file.fileno()).st_size, 2 * starts[-1]
            os.ftruncate(self._file.fileno(), offset + room)
        for start, part in zip(starts, parts):
            self._at(offset + start, len(part))[:] = np.frombuffer(part, np.uint8)
        self._slots = [*self._slots[1:], (offset, room)]
        return offset + starts[-2], len(parts[-1])

    def load(self, offset: int, size: int) -> Any:
        pickled, sizes = pickle.loads(self._at(offset, size).data)
        starts, copies = _starts(sizes), [empty(size) for size in sizes]
        for start, copy in zip(starts, copies):
            copy[:] = self._at(offset - starts[-1] + start, len(copy))
        return pickle.loads(pickled, buffers=copies)

    def _at(self, offset: int, size: int) -> Array:
        if len(self._memory) < offset + size:
            self._memory = np.frombuffer(mmap.mmap(self._file.fileno(), 0), np.uint8)
        return self._memory[offset : offset + size]

    def close(self) -> None:
        self._memory = np.empty(0, np.uint8)
        self._file.close()


def _starts(sizes: list[int]) -> list[int]:
    return [0, *itertools.accumulate(size + -size % _ALIGNMENT for size in sizes)]
