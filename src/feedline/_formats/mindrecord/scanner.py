"""Walking the row groups of a MindRecord file from record to record."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from feedline._columns.column import Array, Ragged
from feedline._core import empty, mindrecord_decode
from feedline._formats.mindrecord.encryption import DataFile
from feedline._formats.mindrecord.header import Extent, Group
from feedline._io.files import File
from feedline._protocols.block_sizer import rows_in_bulk
from feedline.errors import CorruptRecordError, Hint

_SPARE_BYTES = 4096


class Piece(NamedTuple):
    """Consecutive records of one kind. `bounds` are within `data`, which starts at `offset` in the file."""

    offset: int
    data: Array
    bounds: Array


class RecordSpan(NamedTuple):
    """Consecutive rows, with a piece for each kind of record. Their payloads have not been looked at."""

    record: int
    end: int
    pieces: dict[int, Piece]


class Damage(NamedTuple):
    """The rows from `record` up to `end`, which cannot be found. They make one error row."""

    record: int
    end: int
    offset: int
    cause: str
    rows: int | None
    """None where the header, which counts them, is lost too."""
    in_page: bool = False
    hints: tuple[Hint, ...] = ()

    @property
    def problem(self) -> str:
        lost = f"; records {self.record} to {self.end - 1} cannot be read"
        return self.cause + lost * (self.in_page and self.end - self.record > 1)


def scan_group(
    file: DataFile, group: Group, kinds: Sequence[int], rows_wanted: Callable[[float], int], first: int
) -> Iterator[RecordSpan | Damage]:
    """A group's rows from `first` on. `rows_wanted` sizes each span, given about what a row's records take."""
    if first >= group.end_row or group.start_row == group.end_row:
        return
    walkers = {kind: _Walker(file, (group.raw, group.blob)[kind], group.end_row - group.start_row) for kind in kinds}
    record_bytes = sum(walker.typical for walker in walkers.values())
    record = group.start_row
    while record < group.end_row:
        wanted = min(rows_in_bulk(record_bytes), first - record) if record < first else rows_wanted(record_bytes)
        wanted = min(wanted, group.end_row - record)
        pieces = {kind: walker.take(wanted) for kind, walker in walkers.items()}
        shortest = min(pieces, key=lambda kind: len(pieces[kind].bounds))
        rows = len(pieces[shortest].bounds) - 1
        if rows and record >= first:
            if rows < wanted:
                pieces = {kind: each._replace(bounds=each.bounds[: rows + 1]) for kind, each in pieces.items()}
            yield RecordSpan(record, record + rows, pieces)
        record += rows
        if rows < wanted:
            record, walker = max(record, first), walkers[shortest]
            yield Damage(record, group.end_row, walker.offset, walker.problem(), group.end_row - record, in_page=True)
            return


class _Walker:
    """Goes through a group's records of one kind."""

    def __init__(self, file: DataFile, extent: Extent, rows: int) -> None:
        self._file, self._extent, self._left = file, extent, rows
        self.offset = extent.start
        self.typical = (extent.end - extent.start) / rows

    def take(self, rows: int) -> Piece:
        """The next records. They are fewer than asked for only if damage follows."""
        room = max(min(self._extent.end, self._file.size) - self.offset, 0)
        # Reading a little too much costs less than reading twice.
        size = min(int(rows * self.typical * 1.06) + _SPARE_BYTES, room)
        data = _read(self._file, self.offset, size)
        while len(bounds := mindrecord_decode.walk(data, rows)) <= rows and size < room:
            size = min(size * 2, room)
            data = _read(self._file, self.offset, size)
        self._left -= len(bounds) - 1
        if not self._left and self.offset + bounds[-1] != self._extent.end:
            bounds = bounds[:-1]  # A length or the count of rows is wrong, and this must not pass for a whole group.
        piece = Piece(self.offset, data, bounds)
        self.offset += int(bounds[-1])
        return piece

    def problem(self) -> str:
        if self._extent.end > self._file.size:
            return f"the file is cut short, at {self._file.size} bytes"
        return f"the lengths of the records in page {self._extent.page} disagree with the page table"


def _read(file: DataFile, offset: int, size: int) -> Array:
    if not isinstance(file, File):
        return np.frombuffer(file.read_at(offset, size), np.uint8)
    data = empty(size)
    if size:
        file.fill(offset, data.data)
    return data


def records_in(file: DataFile, group: Group, extent: Extent) -> Ragged:
    """A group's raw or blob records, as they are stored."""
    data = np.frombuffer(file.read_at(extent.start, extent.end - extent.start), np.uint8)
    records = Ragged(data, mindrecord_decode.walk(data, group.end_row - group.start_row))
    if (row := group.start_row + len(records)) < group.end_row:
        problem = "the record is cut short, or runs past the end of its page"
        raise CorruptRecordError(file.path, row, extent.start + records.offsets[-1], problem)
    return records
