"""The tables that read records through a `RecordIndex`: by position, and a window of spans at a time."""

from __future__ import annotations

import abc
import copy
import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from feedline._columns.block import Block, insert_error_rows
from feedline._columns.column import Array, copy_spans, offsets_of, spans, take_spans
from feedline._core import empty
from feedline._core.positions import locate
from feedline._io.contents import Contents
from feedline._io.index_body import in_bulk
from feedline._io.store import requests_at_once
from feedline._protocols.file_index import EXTENTS, ORIGIN, PART, SPAN, START_COLUMN, STORED
from feedline._protocols.record_index import RecordIndex, Records, renumbered
from feedline._protocols.spans import Spans
from feedline._protocols.table import Held, Table
from feedline._settings import settings
from feedline.errors import CorruptRecordError

_Failures: TypeAlias = dict[int, CorruptRecordError]
"""By row, why its bytes could not be read."""

# Finding a row takes some 200 bytes for a while, which is far more than a tiny row does.
_ROWS_AT_ONCE = 1 << 15
_INDEX_BYTES_A_ROW = 16
"""The most that a held row takes beside its record."""
_BULK_SHARE = 1 / 8
"""What a pass may download of one kind of index in bulk, beside what it has downloaded of the data."""


class _EntryTable(Table):
    """Gives an error row for each entry that is damage, or leaves those out, and decodes the others."""

    def __init__(
        self, entries: int, damage: dict[int, CorruptRecordError], skips: bool, decode: Callable[..., list[Block]]
    ) -> None:
        self._damage, self._damaged, self._decode = damage, np.array(list(damage), np.int64), decode
        self._skipped = self._damaged[: None if skips else 0]
        self._rows_before = self._skipped - np.arange(len(self._skipped))
        self.length = entries - len(self._skipped)

    @abc.abstractmethod
    def _fetch(self, entries: Array) -> tuple[list[Records], _Failures]:
        """The records of each stream."""

    def _entries(self, positions: Array) -> Array:
        return positions + self._rows_before.searchsorted(positions, "right") if len(self._skipped) else positions

    def read(self, positions: Array) -> list[Block]:
        if len(positions) > _ROWS_AT_ONCE:
            cuts = range(_ROWS_AT_ONCE, len(positions), _ROWS_AT_ONCE)
            return [block for some in np.split(positions, cuts) for block in self.read(some)]
        entries, rows = self._entries(positions), None
        errors: dict[int, Exception] = {}
        if len(self._damaged) > len(self._skipped):
            damaged = np.isin(entries, self._damaged)
            errors = {row: copy.copy(self._damage[entries[row]]) for row in np.flatnonzero(damaged).tolist()}
            entries = entries[rows := np.flatnonzero(~damaged)]
        records, failures = self._fetch(entries) if len(entries) else ([], {})
        for row, error in failures.items():
            errors[row if rows is None else int(rows[row])] = records[0].corrupt(row, error.problem, *error.hints)
        if failures:
            records = [each.take(np.delete(np.arange(len(entries)), list(failures))) for each in records]
        blocks = self._decode(*records) if len(errors) < len(positions) else []
        are_blocks = all(isinstance(block, Block) for block in blocks)
        if not are_blocks or sum(map(len, blocks)) + len(errors) != len(positions):
            raise TypeError("decode must give blocks, with a row or an error row for each record")
        return insert_error_rows(blocks, errors) if errors else blocks


class RecordTable(_EntryTable):
    """A table that reads the records of an index and decodes them. Return one from `RecordSource.open_table`.

    Args:
        index: Where the records lie, from `RecordSource.record_index`.
        decode: A function from `Records` to blocks, with a row or an error row for each record. Several threads call it
            at once.
        row_bytes: A function that gives about what a row takes in memory, from what it takes in the file.
        streams: Which parts of each record to read, for a format that stores a record in several places. `decode` gets
            one `Records` for each.
        leads: Read the byte before each record too, where the file allows it.
    """

    def __init__(
        self,
        index: RecordIndex,
        decode: Callable[..., list[Block]],
        row_bytes: Callable[[float], float] = lambda stored: 2 * stored,
        streams: Sequence[int] = (0,),
        *,
        leads: bool = False,
    ) -> None:
        super().__init__(int(index.firsts[-1]), index.damage, index.skips_damage, decode)
        self._index, self._streams, self._leads = index, streams, leads
        self._columns = [START_COLUMN + 2 * stream for stream in streams]
        self._contents = Contents(index.snapshot, index.codecs)
        self._compressed = any(index.codecs)
        self.damage = list(map(copy.copy, index.damage.values()))
        stored = sum(index.stream_bytes[stream] for stream in streams) / max(index.length, 1)
        self.row_bytes = row_bytes(stored)
        self._held_share = 0.0
        """The part of the data that its windows have had so far."""

    def hold_open(self) -> object:
        return self._index.hold_open()

    def _fetch(self, entries: Array) -> tuple[list[Records], _Failures]:
        parts, row_ids, ranges = self._index.locate(entries, self._columns)
        found: list[Records] = []
        failures: _Failures = {}
        for stream, (offsets, sizes) in zip(self._streams, ranges):
            if self._leads:
                leads = self._index.leads(parts, offsets)
                data, starts = self._gather(stream, entries, parts, offsets - leads, sizes + leads, failures)
                starts = starts + leads
            else:
                data, starts = self._gather(stream, entries, parts, offsets, sizes, failures)
            found.append(Records(data, starts, sizes, row_ids, offsets))
        return found, failures

    def _gather(
        self, stream: int, entries: Array, parts: Array, offsets: Array, sizes: Array, failures: _Failures
    ) -> tuple[Array, Array]:
        if not self._compressed:
            return self._index.gather(stream, entries, parts, offsets, sizes)
        # The rows of one piece are read together, and the pieces in the order of the files.
        bounds, order = offsets_of(sizes), entries.argsort()
        data, pieces = empty(int(bounds[-1])), self._index.pieces_of(entries[order])
        for rows in np.split(order, np.flatnonzero(np.diff(pieces)) + 1):
            start = int(offsets[rows].min())
            stretch = empty(int((offsets[rows] + sizes[rows]).max()) - start)
            try:
                self._contents.read_into(int(parts[rows[0]]), start, stretch.data)
                copy_spans(stretch, offsets[rows] - start, sizes[rows], data, bounds[rows])
            except CorruptRecordError as error:
                failures |= dict.fromkeys(rows.tolist(), error.with_traceback(None))
        return data, bounds[:-1]

    def spans(self, request_bytes: int) -> Spans:
        index = self._index
        pieces, firsts = index.pieces()
        entries = np.append(firsts, index.firsts[-1])
        nbytes = (pieces[:, EXTENTS + 1 :: 2] - pieces[:, EXTENTS::2]).sum(axis=1)
        nbytes += _INDEX_BYTES_A_ROW * np.diff(entries)
        found = Spans(entries - self._skipped.searchsorted(entries), nbytes, np.ones(len(pieces), bool))
        found.begins[1:] = pieces[1:, SPAN] != pieces[:-1, SPAN]
        files = entries.searchsorted(index.firsts).tolist()
        for first, end, version in zip(files, files[1:], index.snapshot.versions):
            found.begins[first : first + 1] = True
            if request_bytes and end - first > 1:
                own = Spans(found.bounds[first : end + 1], nbytes[first:end], found.begins[first:end])
                stored = np.diff(pieces[first:end, STORED], append=max(version.size, pieces[end - 1, STORED]))
                found.begins[first:end] = own.for_requests(stored, request_bytes).begins
        return found

    def hold(self, starts: Array, stops: Array) -> Held:
        starts, stops = starts[starts < stops], stops[starts < stops]
        window = _Window(self, self._entries(starts), self._entries(stops - 1) + 1)
        snapshot = self._index.snapshot
        self._held_share += window.nbytes / max(sum(self._index.stream_bytes), 1)

        def load(number: int) -> None:
            size = max(snapshot.versions[window.part_of(number)].size, 1)
            with in_bulk(size * self._held_share * _BULK_SHARE, snapshot.total / size):
                window.load(number)

        jobs = [partial(load, number) for number in range(len(starts))]
        # A job that decompresses holds several copies of its span.
        at_once = max(requests_at_once() // 3, settings.threads) if self._compressed else requests_at_once()
        return Held(window, jobs, at_once if snapshot.slow_requests else 0)


class _Window(_EntryTable):
    """Some ranges of a table's entries, in memory and undecoded.

    The ranges are cut into *slices*, each within one page and one piece. A slice has a page of its own here, and a
    shift from offsets in the file to those in the buffer. That has room for all of each piece that a range touches,
    but memory that is never written to costs nothing.
    """

    def __init__(self, table: RecordTable, starts: Array, stops: Array) -> None:
        index, firsts = table._index, offsets_of(stops - starts)
        damaged = table._damaged
        damage: dict[int, CorruptRecordError] = {}
        for number in np.flatnonzero(damaged.searchsorted(starts) < damaged.searchsorted(stops)):
            own = damaged[damaged.searchsorted(starts[number]) : damaged.searchsorted(stops[number])]
            damage |= {int(entry - starts[number] + firsts[number]): index.damage[entry] for entry in own}
        super().__init__(int(firsts[-1]), damage, index.skips_damage, table._decode)
        self._table, self.row_bytes = table, table.row_bytes
        self._failed: list[tuple[int, int, CorruptRecordError]] = []

        pieces, piece_firsts = index.pieces()
        units = np.union1d(starts, _within(piece_firsts, starts, stops))
        entries = np.union1d(units, _within(index.page_firsts, starts, stops))
        ranges = starts.searchsorted(entries, "right") - 1
        self._slices = ranges.searchsorted(np.arange(len(starts) + 1)).tolist()
        self._bounds = np.append(entries - starts[ranges] + firsts[ranges], firsts[-1])

        pages, self._body_offsets, sizes = index.slices(entries, np.diff(self._bounds))
        self._body_bounds = offsets_of(sizes)
        pages[:, ORIGIN] += self._body_bounds[:-1] - self._body_offsets
        self._pages, self._body = renumbered(pages, entries, self._bounds[:-1]), empty(int(self._body_bounds[-1]))

        extents, owners = pieces[index.pieces_of(units), EXTENTS:], units.searchsorted(entries, "right") - 1
        self._shifts: list[Array] = []
        size = 0
        for stream in table._streams:
            lows, highs = extents[:, 2 * stream], extents[:, 2 * stream + 1]
            # Pieces that adjoin in the file adjoin here, so that one read fills them. Any other has room for a lead.
            apart = np.isin(units, starts) | (lows != np.roll(highs, 1))
            ends = size + (highs - lows + apart).cumsum()
            self._shifts.append((ends - highs)[owners])
            size = int(ends.max(initial=size))
        self.nbytes, self._data = size, np.empty(size, np.uint8)

    def part_of(self, number: int) -> int:
        return int(self._pages[self._slices[number], PART])

    def load(self, number: int) -> None:
        """Read one range, and its part of the index."""
        table, (first, end) = self._table, self._slices[number : number + 2]
        part = self.part_of(number)
        offsets, targets = self._body_offsets[first:end], self._body_bounds[first : end + 1]
        sizes = np.diff(targets)
        lines = np.empty(offsets[-1] + sizes[-1] - offsets[0], np.uint8)
        table._index.read_body(part, int(offsets[0]), lines)
        copy_spans(lines, offsets - offsets[0], sizes, self._body, targets[:-1])
        for column, shifts in zip(table._columns, self._shifts):
            cuts = [first, *(np.flatnonzero(np.diff(shifts[first:end])) + first + 1).tolist(), end]
            for left, right in itertools.pairwise(cuts):
                rows, shift = self._bounds[[left, right]].tolist(), int(shifts[left])
                start, stop = self._extent(rows[0], rows[1], column)
                start -= int(table._leads and table._index.leads(part, start))
                try:
                    if start < stop:
                        table._contents.read_into(part, start, self._data[start + shift : stop + shift].data)
                except CorruptRecordError as error:
                    self._failed.append((rows[0], rows[1], error.with_traceback(None)))

    def _extent(self, first: int, end: int, column: int) -> tuple[int, int]:
        """Where some rows start and end in their file. A user's format may list records in any order."""
        starts, stops = [], []
        for start in range(first, end, 1 << 14):
            ((offsets, sizes),) = self._locate(np.arange(start, min(start + (1 << 14), end)), [column])[3]
            starts.append(offsets.min())
            stops.append((offsets + sizes).max())
        return int(min(starts)), int(max(stops))

    def _locate(self, entries: Array, columns: list[int]) -> tuple[Array, Array, Array, list[tuple[Array, Array]]]:
        return locate(entries, self._pages, self._pages.shape[1], self._body, columns)

    def _fetch(self, entries: Array) -> tuple[list[Records], _Failures]:
        table, found = self._table, []
        slices, parts, row_ids, ranges = self._locate(entries, table._columns)
        for shifts, (offsets, sizes) in zip(self._shifts, ranges):
            leads = table._index.leads(parts, offsets) if table._leads else 0
            # A copy, so that no block keeps the window alive.
            taken = take_spans(self._data, offsets + shifts[slices] - leads, sizes + leads)
            found.append(Records(taken.values, taken.offsets[:-1] + leads, sizes, row_ids, offsets))
        failures: _Failures = {}
        for first, end, error in self._failed:
            failures |= dict.fromkeys(np.flatnonzero((first <= entries) & (entries < end)).tolist(), error)
        return found, failures


def _within(values: Array, starts: Array, stops: Array) -> Array:
    """Those of some rising values that lie in any of the ranges."""
    firsts = values.searchsorted(starts)
    return values[spans(firsts, values.searchsorted(stops) - firsts)]
