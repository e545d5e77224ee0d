"""The body of an index. It is stored in small granules that each have a checksum, so every read checks just its own."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np

from feedline._columns.column import Array, offsets_of
from feedline._core import framing
from feedline._io.files import Snapshot, store_for
from feedline._io.store import FileVersion

GRANULE, CONTENT = 276, 256
"""A granule is a TFRecord frame, which the core checks, of a tag and content. Its tag is the body's plus its number."""
PIECE = 4096 * CONTENT
_TAG, _CONTENT = slice(12, 16), slice(16, -4)
_in_bulk: ContextVar[tuple[float, float]] = ContextVar("in_bulk")


@contextlib.contextmanager
def in_bulk(most: float, copies: float) -> Iterator[None]:
    """Meanwhile this thread fetches remote bodies of up to `most` bytes in large parts, and once for a machine.

    The dataset has about `copies` such bodies, by which the store judges whether it can keep them.
    """
    token = _in_bulk.set((most, copies))
    try:
        yield
    finally:
        _in_bulk.reset(token)


class BadGranule(Exception):
    """A granule is damaged, or belongs elsewhere."""


class Body(NamedTuple):
    size: int
    tag: int
    """The CRC-32 of all its content."""
    granules: bytes | None = None
    """If it is in memory. Otherwise they lie in that version of a file, from `offset` on."""
    path: str = ""
    version: FileVersion = FileVersion(0, 0, 0, 0)
    offset: int = 0

    @property
    def stored_size(self) -> int:
        return -(-self.size // CONTENT) * GRANULE

    def read(self, offset: int, size: int) -> memoryview:
        if (size := min(size, self.size - offset)) <= 0:
            return memoryview(b"")
        numbers = np.arange(first := offset // CONTENT, (offset + size - 1) // CONTENT + 1)
        start, length = first * GRANULE, len(numbers) * GRANULE
        stored = self._fetch(start, length) if self.granules is None else self.granules[start : start + length]
        data = np.frombuffer(stored, np.uint8)
        return _content_of(data.reshape(-1, GRANULE), numbers + self.tag)[offset % CONTENT :][:size].data

    def _fetch(self, start: int, length: int) -> bytearray:
        store, bulk = store_for(self.path), _in_bulk.get(None)
        if not (bulk and store.slow_requests):
            return next(iter(store.read_ranges(self.path, self.version, [self.offset + start], length)))
        from feedline._io.remote.cache import ObjectRange
        from feedline._io.remote.reading import read_page_wise

        whole = ObjectRange(self.path, self.version, self.offset, self.offset + self.stored_size)
        total = self.stored_size * bulk[1] if self.stored_size <= bulk[0] else math.inf
        read_page_wise(whole, self.offset + start, memoryview(stored := bytearray(length)), total)
        return stored

    def pieces(self) -> Iterator[memoryview]:
        return (self.read(offset, PIECE) for offset in range(0, self.size, PIECE))


def granules_of(content: bytes | memoryview, first_tag: int) -> bytes:
    """The last is filled with zeros."""
    count = -(-len(content) // CONTENT)
    granules = np.empty((count, GRANULE), np.uint8)
    granules[:, _TAG] = (np.arange(count) + first_tag).astype("<u4").view(np.uint8).reshape(-1, 4)
    granules[:, _CONTENT] = np.frombuffer(bytes(content).ljust(count * CONTENT, b"\0"), np.uint8).reshape(-1, CONTENT)
    framing.seal(granules.reshape(-1), np.arange(count + 1) * GRANULE)
    return granules.tobytes()


def _content_of(granules: Array, tags: Array) -> Array:
    starts, sizes = np.arange(_TAG.start, granules.size, GRANULE), np.full(len(granules), 4 + CONTENT)
    misplaced = granules.view("<u4")[:, _TAG.start // 4] != tags.astype("<u4")
    if misplaced.any() or framing.verify(granules.reshape(-1), starts, sizes):
        raise BadGranule
    return granules[:, _CONTENT].reshape(-1)


class Bodies:
    """Scattered ranges of many bodies."""

    def __init__(self, bodies: Sequence[Body]) -> None:
        self._memory = np.frombuffer(b"".join(body.granules or b"" for body in bodies), np.uint8).reshape(-1, GRANULE)
        in_memory = offsets_of(np.array([len(body.granules or b"") for body in bodies], np.int64))[:-1]
        on_disk = np.array([body.granules is None for body in bodies], bool)
        self._files = np.where(on_disk, on_disk.cumsum() - 1, -1)
        self._offsets = np.where(on_disk, np.array([body.offset for body in bodies], np.int64), in_memory)
        self._tags = np.array([body.tag for body in bodies], np.int64)
        stored = [body for body in bodies if body.granules is None]
        self.snapshot = Snapshot([body.path for body in stored], [body.version for body in stored])

    def gather(self, which: Array, offsets: Array, sizes: Array) -> tuple[Array, Array]:
        first, within = np.divmod(offsets, CONTENT)
        counts = (within + sizes + (CONTENT - 1)) // CONTENT
        before = offsets_of(counts)
        which, numbers = np.repeat(which, counts), np.repeat(first - before[:-1], counts) + np.arange(before[-1])
        files, places = self._files[which], self._offsets[which] + numbers * GRANULE
        if (on_disk := files >= 0).all():
            granules = self._from_disk(files, places)
        else:
            granules = self._memory[np.where(on_disk, 0, places // GRANULE)]
            granules[on_disk] = self._from_disk(files[on_disk], places[on_disk])
        return _content_of(granules, numbers + self._tags[which]), before[:-1] * CONTENT + within

    def _from_disk(self, files: Array, places: Array) -> Array:
        buffer, starts = self.snapshot.gather(files, places, np.full(len(files), GRANULE))
        return buffer.reshape(-1, GRANULE).take(starts // GRANULE, axis=0)
