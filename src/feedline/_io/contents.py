"""The content of files by range, whether they are plain or compressed."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from feedline._columns.column import Array
from feedline._io.access_index import AccessIndex, Mismatch, cached_pages
from feedline._io.compression import ChunkReader
from feedline._io.files import Snapshot
from feedline._io.index_store import IndexLost
from feedline._io.span_reading import read_spans
from feedline._io.store import FileVersion
from feedline._io.stored_bytes import StoredBytes
from feedline._io.streams import TRAILER_BYTES, Demand
from feedline._settings import settings
from feedline.errors import CorruptRecordError

_MOST_OPEN, _MOST_PAGES = 12, 1024
# Other codecs than deflate give nothing of a block until they have all of it.
_DEFLATE_SLACK, _BLOCK_SLACK = 4 << 10, 128 << 10
_CHANGED = "the compressed bytes there do not match the checksums that were taken when the file was indexed"
_RESTORE = "Restore the file from a good copy or, if it was changed on purpose, delete its index"


class AccessPoints(NamedTuple):
    """Where decompressing can start. Each array rises from 0, and ends with a size."""

    content: Array
    """Offsets in the content. The last is that of all that can be read, up to any damage."""
    stored: Array
    """About where each lies in the file."""


def access_points(path: str, version: FileVersion, codec: str) -> AccessPoints:
    """Those of a compressed file. Unless a pass over it has already found them, this makes one."""
    index = AccessIndex.find_or_build(path, version, codec)
    return AccessPoints(index.offsets, np.append(index.bits[:-1] // 8, version.size))


class _Cursor(NamedTuple):
    reader: ChunkReader
    stored: StoredBytes
    part: int


class Contents:
    """Serves one pass, on several threads. Where a long span is read in turn, each read goes on from the last."""

    def __init__(self, snapshot: Snapshot, codecs: Sequence[str | None]) -> None:
        self._snapshot, self._codecs = snapshot, codecs
        self._indexes: dict[int, AccessIndex] = {}
        self._pages = cached_pages(_MOST_PAGES)
        # A thread takes one out to use it. There is no lock, which a fork could leave held.
        self._idle: dict[int, _Cursor] = {}

    def __reduce__(self) -> tuple[type[Contents], tuple[Snapshot, Sequence[str | None]]]:
        return Contents, (self._snapshot, self._codecs)

    def read_into(self, part: int, offset: int, out: memoryview) -> None:
        """Fill all of `out` from a file's content. It raises CorruptRecordError if those bytes fail a checksum."""
        if (codec := self._codecs[part]) is None:
            return self._snapshot.read_span(part, offset, out)
        path = self._snapshot.paths[part]
        load = functools.partial(AccessIndex.find_or_build, path, self._snapshot.versions[part], codec)
        index = self._indexes.get(part) or self._indexes.setdefault(part, load())
        try:
            try:
                return self._read(index, part, offset, out)
            except IndexLost:
                # Damage since then would pass the new checksums.
                if (again := load()).broken != index.broken or not np.array_equal(again.offsets, index.offsets):
                    raise Mismatch from None
                self._indexes[part], self._idle = again, {}
                return self._read(again, part, offset, out)
        except Mismatch:
            raise CorruptRecordError(path, 0, offset, _CHANGED, _RESTORE) from None

    def _read(self, index: AccessIndex, part: int, offset: int, out: memoryview) -> None:
        if not len(out):
            return
        stop, start = offset + len(out), int(index.offsets[index.span_at(offset)])
        if cursor := self._take_idle(part, start, offset):
            start = cursor.reader.offset
        else:
            demand = Demand()
            stored = index.stored_bytes(functools.partial(self._snapshot.read_span, part), self._pages)
            cursor = _Cursor(ChunkReader(read_spans(index, stored, demand), demand), stored, part)
        cursor.stored.expected, cursor.reader.offset = _stored_size(index, start, stop), offset
        if cursor.reader.readinto(out) < len(out):
            raise Mismatch
        # Starting again at the last point would cost about as much as reading a piece.
        if stop < index.size and stop - index.offsets[index.span_at(stop)] > settings.span_bytes // 2:
            self._idle[id(cursor)] = cursor
            for key in list(self._idle)[:-_MOST_OPEN]:
                self._idle.pop(key, None)

    def _take_idle(self, part: int, start: int, offset: int) -> _Cursor | None:
        """The one that is nearest before `offset`, if that is past `start`."""
        nearest = sorted(self._idle.copy().values(), key=lambda cursor: -cursor.reader.offset)
        for cursor in nearest:
            if _serves(cursor, part, start, offset) and self._idle.pop(id(cursor), None) is cursor:
                # Another thread may have moved it meanwhile.
                return cursor if _serves(cursor, part, start, offset) else None
        return None


def _serves(cursor: _Cursor, part: int, start: int, offset: int) -> bool:
    return cursor.part == part and start <= cursor.reader.offset and cursor.reader.earliest <= offset


def _stored_size(index: AccessIndex, start: int, stop: int) -> int:
    """About how much of the file holds some content, and rather more than less."""

    def position(offset: int, spare: float) -> int:
        span = min(index.span_at(offset), index.count - 1)
        (low, high), (first, last) = index.offsets[span : span + 2].tolist(), index.bits[span : span + 2].tolist()
        share = (offset - low + spare) / max(high - low, 1)
        # Most of a span is inflated whole.
        return int(first + (last - first) * (share if share < 0.85 or high - offset > 1 << 20 else 1)) // 8

    slack = _DEFLATE_SLACK if index.codec in TRAILER_BYTES else _BLOCK_SLACK
    within = stop - max(start, int(index.offsets[index.span_at(stop)]))
    return position(stop, within and slack + within / 16) - position(start, 0) + 2
