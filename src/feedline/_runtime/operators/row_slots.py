"""The slots of a shuffle buffer, a column at a time."""

from __future__ import annotations

from collections import deque
from typing import NamedTuple, TypeAlias

import numpy as np

from feedline._columns import column as col
from feedline._columns.block import Block
from feedline._columns.collate import is_dense
from feedline._columns.column import ABSENT, Array, Column, Ragged
from feedline._columns.text import Stored, Text, concat_stored, copy_stored, plain
from feedline._settings import settings

_NARROWEST_HELD = 512
_MOST_HELD = 4


class _Moves:
    """Where rows go when each row of a block, in turn, takes its slot and pushes out the row that is there.

    A row that is pushed out by a later one of its own block never enters a slot. So a row is copied once, or twice
    if it outlasts its block.
    """

    def __init__(self, slots: Array) -> None:
        self.slots = slots
        # NumPy sorts narrow integers by radix.
        by_slot = np.argsort(slots.astype(np.min_scalar_type(slots.max(initial=0))), kind="stable")
        again = slots[by_slot[1:]] == slots[by_slot[:-1]]
        pushed = np.full(len(slots), -1)
        pushed[by_slot[1:][again]] = by_slot[:-1][again]
        # `pushers` push out the block's own rows `passing`, and `openers` the rows that are in the slots `opened`.
        self.pushers, self.openers = np.flatnonzero(pushed >= 0), np.flatnonzero(pushed < 0)
        self.passing, self.opened = pushed[self.pushers], slots[self.openers]
        # The rows `staying` end up in the slots `filled`.
        self.staying = np.delete(np.arange(len(slots)), self.passing)
        self.filled = slots[self.staying]

    def swap(self, store: Array, arriving: Array) -> Array:
        """Make the moves on an array of slots, and return the rows that leave."""
        leaving = col.new_array(arriving.shape, arriving.dtype)
        out = leaving
        if store.ndim > 1 and all(map(_has_narrow_rows, (store, arriving))):
            store, arriving, out = map(_as_single_items, (store, arriving, leaving))
        col.copy_rows(arriving, self.passing, out, self.pushers)
        col.copy_rows(store, self.opened, out, self.openers)
        col.copy_rows(arriving, self.staying, store, self.filled)
        return leaving


def _has_narrow_rows(array: Array) -> bool:
    return array.dtype.kind in "biuf" and array.flags.c_contiguous and 0 < array[:1].nbytes <= 64


def _as_single_items(array: Array) -> Array:
    """NumPy gathers an item several times as fast as a short row."""
    return array.reshape(len(array), -1).view(f"V{array[:1].nbytes}")[:, 0]


class _RaggedSlots:
    """The slots of a ragged column. Rows are appended to a ring of about twice their size, which few outlast."""

    def __init__(self, rows: Ragged) -> None:
        self._values = rows.values
        self._used = self._free_until = len(rows.values)
        self._starts, self._lengths = rows.offsets[:-1].copy(), rows.lengths

    @property
    def rows(self) -> Ragged:
        return col.take_spans(self._values, self._starts, self._lengths)

    def exchange(self, rows: Stored, moves: _Moves) -> Ragged | None:
        arriving, own = col.as_ragged(plain(rows)), self._values
        if arriving is None or arriving.values.dtype != own.dtype or arriving.values.shape[1:] != own.shape[1:]:
            return None
        values, starts, lengths = arriving.values, arriving.offsets[:-1], arriving.lengths
        sizes = moves.swap(self._lengths, lengths)
        offsets = col.offsets_of(sizes)
        leaving = col.new_array((offsets[-1], *values.shape[1:]), values.dtype)
        col.copy_spans(values, starts[moves.passing], sizes[moves.pushers], leaving, offsets[moves.pushers])
        col.copy_spans(self._values, self._starts[moves.opened], sizes[moves.openers], leaving, offsets[moves.openers])
        places = col.offsets_of(lengths[moves.staying])
        if self._used + places[-1] > self._free_until:
            self._make_room(int(places[-1]), moves.filled)
        self._starts[moves.filled] = self._used + places[:-1]
        col.copy_spans(values, starts[moves.staying], lengths[moves.staying], self._values, self._starts[moves.filled])
        self._used += places[-1]
        return Ragged(leaving, offsets)

    def _make_room(self, size: int, emptied: Array) -> None:
        live, total = self._lengths.copy(), int(self._lengths.sum())
        live[emptied] = 0
        if not 1.5 * total <= len(self._values) <= 4 * total:
            values, places = np.empty((2 * total, *self._values.shape[1:]), self._values.dtype), col.offsets_of(live)
            col.copy_spans(self._values, self._starts, live, values, places[:-1])
            self._values, self._starts, self._used, self._free_until = values, places[:-1], places[-1], len(values)
        # The rows that are left in the next stretch of the ring move back, to just after the newest.
        while self._used + size > self._free_until:
            if self._free_until == len(self._values):
                self._used = self._free_until = 0
            stop = min(self._free_until + len(self._values) // 8 + 1, len(self._values))
            slots = np.flatnonzero((self._starts >= self._free_until) & (self._starts < stop) & (live > 0))
            left = col.take_spans(self._values, self._starts[slots], live[slots])
            self._free_until = (self._starts[slots] + live[slots]).max(initial=stop)
            self._starts[slots] = self._used + left.offsets[:-1]
            self._values[self._used : self._used + len(left.values)] = left.values
            self._used += len(left.values)


class _Held(NamedTuple):
    first: int
    """The number of its first row."""
    rows: Array
    moves: _Moves


class _ArraySlots:
    """The slots of a column whose rows have one shape, or of an object column, which takes any rows.

    Where the buffer is only a few blocks of wide rows, most rows soon leave again. So the last few blocks are held as
    they came, and only the rows that outlast them are copied into their slots.
    """

    def __init__(self, rows: Array) -> None:
        self._store = rows if is_dense(rows) else _copied(rows)
        self._held: deque[_Held] = deque()
        # The rows of held blocks are numbered as they arrive. Each slot has the number of the last that took it.
        self._numbers, self._count = np.empty(0, np.int64), 0

    @property
    def rows(self) -> Array:
        while self._held:
            self._release_oldest()
        return self._store

    def exchange(self, arriving: Stored, moves: _Moves) -> Array | None:
        store, column = self._store, plain(arriving)
        alike = isinstance(column, np.ndarray) and column.dtype == store.dtype and column.shape[1:] == store.shape[1:]
        if isinstance(column, np.ndarray) and alike and is_dense(column):
            return self._hold(column, moves) if self._worth_holding(column) else moves.swap(self.rows, column)
        return moves.swap(store, _copied(column)) if col.is_object_column(store) else None

    def _worth_holding(self, rows: Array) -> bool:
        return (
            len(rows) / _MOST_HELD <= len(self._store) <= _MOST_HELD * len(rows)
            and rows[:1].nbytes >= _NARROWEST_HELD
            and settings.block_bytes // 16 <= rows.nbytes <= settings.block_bytes
            and not rows.dtype.hasobject
        )

    def _hold(self, rows: Array, moves: _Moves) -> Array:
        if not self._held:
            self._numbers = np.full(len(self._store), -1)
        first, self._count = self._count, self._count + len(rows)
        self._held.append(_Held(first, rows, moves))
        numbers = moves.swap(self._numbers, np.arange(first, self._count))
        places = numbers.argsort()
        numbers, leaving = numbers[places], col.new_array(rows.shape, rows.dtype)
        bounds = [*numbers.searchsorted([held.first for held in self._held]).tolist(), len(rows)]
        col.copy_rows(self._store, moves.slots[places[: bounds[0]]], leaving, places[: bounds[0]])
        for held, start, stop in zip(self._held, bounds, bounds[1:]):
            col.copy_rows(held.rows, numbers[start:stop] - held.first, leaving, places[start:stop])
        while len(self._held) >= _MOST_HELD:
            self._release_oldest()
        return leaving

    def _release_oldest(self) -> None:
        first, rows, moves = self._held.popleft()
        live = self._numbers[moves.filled] == first + moves.staying
        col.copy_rows(rows, moves.staying[live], self._store, moves.filled[live])


class _TextSlots:
    """Only the spans have slots. Values are appended to one array and never overwritten, so rows that leave stay there.

    When it is full, the values that are still in slots move to a new one.
    """

    def __init__(self, rows: Text) -> None:
        self._data, self._used, self._is_str = rows.data, len(rows.data), rows.is_str
        self._spans = _slots_of_column(rows.spans)

    @property
    def rows(self) -> Text:
        return Text(self._data, self._spans.rows, self._is_str)

    def exchange(self, arriving: Stored, moves: _Moves) -> Text | None:
        if not isinstance(arriving, Text) or arriving.is_str != self._is_str:
            return None
        arriving = arriving.compact()
        if self._used + len(arriving.data) > len(self._data):
            live = self.rows.compact()
            self._spans, self._used = _slots_of_column(live.spans), len(live.data)
            self._data = col.new_array((2 * (self._used + len(arriving.data)),), live.data.dtype)
            self._data[: self._used] = live.data
        start, self._used = self._used, self._used + len(arriving.data)
        self._data[start : self._used] = arriving.data
        arriving.flat[:, 0] += start
        spans = self._spans.exchange(arriving.spans, moves)
        return None if spans is None else Text(self._data, spans, self._is_str)


_Slots: TypeAlias = _ArraySlots | _RaggedSlots | _TextSlots
"""Each owns the rows that it is made of. `exchange` gives None, and moves no row, if those arriving are unlike them."""


def _slots_of(rows: Stored) -> _Slots:
    return _TextSlots(rows) if isinstance(rows, Text) else _slots_of_column(rows)


def _slots_of_column(rows: Column) -> _ArraySlots | _RaggedSlots:
    return _RaggedSlots(rows) if isinstance(rows, Ragged) else _ArraySlots(rows)


def _copied(column: Column) -> Array:
    return col.object_column(map(col.copy_value, column))


class RowSlots:
    """Slots that each hold a row. It keeps copies, so that no block stays alive long for one row."""

    def __init__(self, rows: Block) -> None:
        self._columns = {name: _slots_of(column) for name, column in rows.stored.items()}
        self._row_ids = rows.row_ids

    @property
    def rows(self) -> Block:
        return Block({name: slots.rows for name, slots in self._columns.items()}, self._row_ids)

    def exchange(self, slots: Array, block: Block) -> Block:
        """Put each row into its slot, in turn, and return the rows that they push out."""
        moves, size = _Moves(slots), len(self._row_ids)
        columns = {}
        for name in {**self._columns, **block.stored}:
            arriving = block.stored[name] if name in block.stored else np.full(len(block), ABSENT)
            if name not in self._columns:
                self._columns[name] = _slots_of(np.full(size, ABSENT))
            while (leaving := self._columns[name].exchange(arriving, moves)) is None:
                # Joining finds a form that holds both.
                both = concat_stored([self._columns[name].rows, arriving])
                self._columns[name], arriving = _slots_of(copy_stored(both[:size])), both[size:]
            columns[name] = leaving
        return Block(columns, moves.swap(self._row_ids, block.row_ids))
