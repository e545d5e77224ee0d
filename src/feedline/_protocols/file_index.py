"""The stored form of one file's record index, and how it is written.

An *entry* is a record, or a damaged stretch that counts as one. It has a value in each *column*: how far its line's
number is ahead of its record's, how far that is ahead of its own, and where it starts and ends. Where a row is stored
as several records, as in MindRecord, it starts and ends in each such *stream*.

A *page* is some consecutive entries. The head has a base for each column of each page. The body has a line for each
entry, with a uint32 for each column that varies in the page. Records that lie end to end take 4 bytes each, as one
ends where the next starts. After the pages, the body lists the file's pieces (see `Spans`).
"""

from __future__ import annotations

import contextlib
import tempfile
from array import array
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from feedline._columns.column import Array, spans
from feedline._io.contents import AccessPoints
from feedline._io.index_store import IndexWriter, StoredIndex
from feedline._settings import settings
from feedline.errors import CorruptRecordError, FeedlineError, Hint

FIRST, ORIGIN, STRIDE, FILE_ID, PART, COLUMNS = range(6)
"""The numbers of a page. Entry e has its line at byte ORIGIN + e * STRIDE. Each column has a base and a slot."""
LINE_COLUMN, RECORD_COLUMN, START_COLUMN = range(3)
STORED, SPAN, EXTENTS = range(1, 4)
"""The numbers of a piece, after FIRST: where it is in the file, its span, and its start and end in each stream."""

_PAGE_ENTRIES = 1 << 16
_DEFERRED_IN_MEMORY = 8 << 20


class FileIndex:
    """Collects where the records of one file lie, in the order of their numbers."""

    def __init__(self, writer: IndexWriter, streams: int, codec: str | None) -> None:
        self.notes: Any = None
        """Plain JSON that the format wants back when it decodes."""
        self._writer, self._streams, self._codec = writer, streams, codec
        self._entries = self._written = self._next_record = self._body_bytes = 0
        self._singles = array("q")
        self._waiting: list[Array] = []
        """Entries that are in no page yet, with a line for each column."""
        self._ends, self._stream_bytes = [0] * streams, np.zeros(streams, np.int64)
        self._pages: list[list[int]] = []
        self._damage: list[Any] = []
        self._pieces = _Pieces(streams)

    def add(self, offset: int, size: int) -> None:
        """Add the next record. Records may have gaps between them.

        Args:
            offset: Where the record starts in the file, in bytes.
            size: Its length in bytes.
        """
        self._add_single(self._next_record, offset, offset + size)
        self._ends = [offset + size]

    def extend(
        self, bounds: Array, first: int | None = None, omit: Array | None = None, lines: Array | None = None
    ) -> None:
        """Add many records that lie end to end.

        Args:
            bounds: Offsets in the file. Record `i` is from `bounds[i]` to `bounds[i + 1]`.
            first: The number of the first record, if some were lost before it.
            omit: A mask of the records that are not rows.
            lines: The number of the line on which each record starts.
        """
        bounds = np.asarray(bounds, np.int64).reshape(-1, self._streams).T
        self._next_record = self._next_record if first is None else first
        for start in range(0, bounds.shape[1] - 1, _PAGE_ENTRIES):
            own = slice(start, start + _PAGE_ENTRIES)
            masks = (None if each is None else each[own] for each in (omit, lines))
            self._extend(bounds[:, start : own.stop + 1], *masks)

    def _extend(self, bounds: Array, omit: Array | None = None, lines: Array | None = None) -> None:
        first, count = self._next_record, bounds.shape[1] - 1
        values = np.empty((START_COLUMN + 2 * self._streams, count), np.int64)
        values[LINE_COLUMN] = 0 if lines is None else lines - np.arange(first, first + count)
        values[RECORD_COLUMN] = first - self._entries
        values[START_COLUMN::2], values[START_COLUMN + 1 :: 2] = bounds[:, :-1], bounds[:, 1:]
        if omit is not None and omit.any():
            values[RECORD_COLUMN] += omit.cumsum()
            values = values[:, ~omit]
        self._next_record = first + count
        if values.size:
            self._take_singles()
            self._waiting.append(values)
            self._ends = values[START_COLUMN + 1 :: 2, -1].tolist()
            self._count(values.shape[1])

    def add_damage(
        self, offset: int, problem: str, *hints: Hint | str, rows: int | None = None, record: int | None = None
    ) -> None:
        """Add a stretch that cannot be read. It raises `CorruptRecordError` when its row is due.

        Args:
            offset: Where the stretch starts in the file, in bytes.
            problem: What is wrong there.
            *hints: What the user can do about it.
            rows: How many rows it costs, if that is known.
            record: Its record number. By default it is the next record.
        """
        record = self._next_record if record is None else record
        stored = [[hint.text, hint.code, hint.values] for hint in FeedlineError(problem, *hints).hints]
        self._damage.append([self._entries, int(record), int(offset), problem, stored, rows])
        self._add_single(record, *(end for end in self._ends for _ in range(2)))

    @contextlib.contextmanager
    def until_damage(self) -> Iterator[None]:
        """For a format in which nothing after damage can be read. A CorruptRecordError becomes the last entry."""
        try:
            yield
        except CorruptRecordError as error:
            self.add_damage(error.offset, error.problem, *error.hints, rows=error.rows, record=error.record)

    def _add_single(self, record: int, *bounds: int) -> None:
        self._singles.extend((0, record - self._entries, *bounds))
        self._next_record = record + 1
        self._count(1)

    def _take_singles(self) -> None:
        if self._singles:
            self._waiting.append(np.array(self._singles).reshape(-1, START_COLUMN + 2 * self._streams).T)
            self._singles = array("q")

    def _count(self, added: int) -> None:
        self._entries += added
        if self._entries - self._written >= _PAGE_ENTRIES:
            self._write(self._entries - self._entries % _PAGE_ENTRIES)

    def _write(self, end: int) -> None:
        """Pages end where they do however the entries were added, so that building again gives the same index."""
        self._take_singles()
        values = np.concatenate(self._waiting, axis=1)
        while self._written < end:
            page, values = values[:, :_PAGE_ENTRIES], values[:, _PAGE_ENTRIES:]
            starts, ends = page[START_COLUMN::2], page[START_COLUMN + 1 :: 2]
            self._stream_bytes += ends.sum(axis=1) - starts.sum(axis=1)
            (self._pieces.defer if self._codec else self._pieces.add_plain)(starts, ends)
            self._write_page(page)
        self._waiting = [values]

    def _write_page(self, values: Array) -> None:
        count, bases, highest = values.shape[1], values.min(axis=1), values.max(axis=1)
        if count > 1 and highest[START_COLUMN:].max() >> 32:
            reach = highest[START_COLUMN + 1 :: 2] - bases[START_COLUMN::2]
            if reach.max() >> 32:
                self._write_page(values[:, : count // 2])
                return self._write_page(values[:, count // 2 :])
        varying = np.flatnonzero(highest > bases).tolist()
        joined = [
            column
            for column in varying
            if column > START_COLUMN
            and column % 2
            and column - 1 in varying
            and (values[column, :-1] == values[column - 1, 1:]).all()
        ]
        own = [column for column in varying if column not in joined]
        lines, slots = np.zeros((count + 1, len(own)), "<u4"), np.full(len(values), -1)
        for slot, column in enumerate(own):
            lines[:-1, slot], slots[column] = values[column] - bases[column], 4 * slot
        stride = 4 * len(own)
        for column in joined:
            bases[column], slots[column] = bases[column - 1], slots[column - 1] + stride
            lines[-1, own.index(column - 1)] = values[column, -1] - bases[column]
        origin = self._append(lines) - self._written * stride
        self._pages.append([self._written, origin, stride, 0, 0, *np.stack([bases, slots], axis=1).ravel().tolist()])
        self._written += count
        return None

    def _append(self, numbers: Array) -> int:
        self._writer.append(numbers.tobytes())
        self._body_bytes += numbers.nbytes
        return self._body_bytes - numbers.nbytes

    def _finish(self, points: AccessPoints | None) -> StoredIndex:
        """`points` are those of a compressed file."""
        if self._entries > self._written:
            self._write(self._entries)
        pieces = self._pieces.finish(points)
        head = {
            "entries": self._entries,
            "stream_bytes": self._stream_bytes.tolist(),
            "page_bytes": self._append(pieces),
            "piece_bytes": pieces.nbytes,
            "codec": self._codec,
            "damage": self._damage,
            "notes": self.notes,
        }
        return self._writer.finish(np.array(self._pages, np.int64).ravel(), head)


class _Pieces:
    """Cuts a file's entries into pieces as they come."""

    def __init__(self, streams: int) -> None:
        self._found, self._cells = [np.empty((0, EXTENTS + 2 * streams), np.int64)], [np.empty(0, np.int64)]
        self._entries = self._distance = 0
        self._last_starts = np.zeros((streams, 1), np.int64)
        self._deferred: IO[bytes] | None = None

    def add_plain(self, starts: Array, ends: Array) -> None:
        """A piece ends each time that a reader would have moved by `span_bytes`, forwards or back."""
        moves = np.abs(np.diff(starts, axis=1, prepend=self._last_starts)).sum(axis=0)
        distances = moves.cumsum() + self._distance
        self._distance, self._last_starts = int(distances[-1]), starts[:, -1:].copy()
        cells = distances // settings.span_bytes
        firsts = _changes(cells)
        self._add(starts, ends, firsts, cells[firsts], cells[firsts], cells[firsts] * settings.span_bytes)

    def defer(self, starts: Array, ends: Array) -> None:
        """The access points of a compressed file are known only once it has been read through."""
        self._deferred = self._deferred or tempfile.SpooledTemporaryFile(_DEFERRED_IN_MEMORY)  # noqa: SIM115
        self._deferred.write(np.stack([starts[0], ends[0]], axis=1).tobytes())

    def _add_deferred(self, deferred: IO[bytes], points: AccessPoints) -> None:
        sizes = np.diff(points.content)
        cuts = np.maximum((sizes + settings.span_bytes // 2) // settings.span_bytes, 1)
        owners = np.repeat(np.arange(len(sizes)), cuts)
        marks = points.content[owners] + spans(np.zeros_like(cuts), cuts) * (sizes // cuts)[owners]
        deferred.seek(0)
        while data := deferred.read(16 * _PAGE_ENTRIES):
            starts, ends = np.frombuffer(data, np.int64).reshape(-1, 2).T
            firsts = _changes(cells := marks.searchsorted(starts, "right") - 1)
            own = owners[cells[firsts]]
            self._add(starts[None], ends[None], firsts, cells[firsts], own, points.stored[own])

    def _add(self, starts: Array, ends: Array, firsts: Array, cells: Array, owners: Array, stored: Array) -> None:
        found = np.empty((len(firsts), self._found[0].shape[1]), np.int64)
        found[:, FIRST], found[:, STORED], found[:, SPAN] = firsts + self._entries, stored, owners
        found[:, EXTENTS::2] = np.minimum.reduceat(starts, firsts, axis=1).T
        found[:, EXTENTS + 1 :: 2] = np.maximum.reduceat(ends, firsts, axis=1).T
        self._found.append(found)
        self._cells.append(cells)
        self._entries += starts.shape[1]

    def finish(self, points: AccessPoints | None) -> Array:
        if points and self._deferred:
            with self._deferred as deferred:
                self._add_deferred(deferred, points)
        found = np.concatenate(self._found)
        if not len(found):
            return found
        # A piece may have begun in one page and gone on in the next.
        pieces = found[firsts := _changes(np.concatenate(self._cells))]
        pieces[:, EXTENTS::2] = starts = np.minimum.reduceat(found[:, EXTENTS::2], firsts)
        pieces[:, EXTENTS + 1 :: 2] = np.maximum.reduceat(found[:, EXTENTS + 1 :: 2], firsts)
        # Reading across a short gap costs less than another request.
        gaps = starts[1:] - pieces[:-1, EXTENTS + 1 :: 2]
        pieces[:-1, EXTENTS + 1 :: 2] += gaps * ((gaps > 0) & (gaps <= settings.span_bytes // 16))
        return pieces


def _changes(values: Array) -> Array:
    """Where each run of equal values begins."""
    return np.append(0, np.flatnonzero(values[1:] != values[:-1]) + 1)
