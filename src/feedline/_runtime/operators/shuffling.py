"""Shuffling a stream: through a buffer of rows, or in windows of bytes."""

from __future__ import annotations

import warnings
from collections import deque
from collections.abc import Callable
from functools import partial

import numpy as np

from feedline._columns import column as col
from feedline._columns.block import Block, State, concat_blocks, shifted
from feedline._columns.collate import is_dense
from feedline._columns.column import ABSENT, Array, Column, Ragged
from feedline._columns.counter_rng import below, derive_seed, random_permutation
from feedline._plan import nodes as n
from feedline._protocols.block_sizer import BlockSizer
from feedline._protocols.source import can_scan
from feedline._runtime.operators.combining import in_turn, merge
from feedline._runtime.operators.reading import scan_parts
from feedline._runtime.stream import LOOKAHEAD, Context, LazyState, Opener, Stream, drop_rows, fixed, state_after
from feedline._settings import settings
from feedline.errors import FeedlineWarning

# Seeded orders depend on both.
_OPEN_PARTS = 8
_ROWS_A_TURN = 64


def mixing_parts(node: n.Shuffle, context: Context) -> Opener | None:
    """If the input is a source with several parts, those in a random order, several at a time."""
    source = node.input.source if isinstance(node.input, n.Read) else None
    if source is None or not can_scan(source) or (parts := source.count_parts()) < 2:
        return None
    order = random_permutation(parts, derive_seed(context.order_seed("shuffle", node.seed), "parts")).tolist()
    count, context = min(_OPEN_PARTS, len(order)), context.with_batch_hint(LOOKAHEAD)
    openers = [partial(scan_parts, source, order[first::count], context, share=count) for first in range(count)]
    return partial(merge, openers, partial(in_turn, run=_ROWS_A_TURN))


def shuffle_windows(node: n.Shuffle, context: Context, stream: Stream, state: dict[str, State]) -> Stream:
    """Fill a window, give its rows in a uniformly random order, and go on to the next."""
    number, skip, before = state.get("window", 0), state.get("skip", 0), fixed(state["input"])
    seed, sizer = context.order_seed("shuffle", node.seed), BlockSizer(context.batch_hint)
    pieces: list[Block] = []
    room = settings.window_bytes

    def emptied() -> Stream:
        nonlocal number, skip, before
        after, window = state_after(pieces[-1]), concat_blocks(pieces)
        pieces.clear()
        order = random_permutation(len(window), derive_seed(seed, number))
        yield from _in_order(window, order, skip, sizer, partial(_window_state, before, number))
        number, skip, before = number + 1, 0, after

    for block in stream:
        sizes = np.cumsum(block.row_sizes())
        start = 0
        while start < len(block):
            if room <= 0:
                context.scope.shared("warned of a window", _warn_of_window)
                yield from emptied()
                room = settings.window_bytes
            passed = int(sizes[start - 1]) if start else 0
            stop = min(int(np.searchsorted(sizes, passed + room)) + 1, len(block))
            pieces.append(block.slice(start, stop))
            room, start = room - (int(sizes[stop - 1]) - passed), stop
    if pieces:
        yield from emptied()


def _warn_of_window() -> None:
    cause = (
        f"shuffle() cannot seek in its input, which is larger than its {settings.window_bytes >> 20} MiB window, so "
        "rows are mixed only with those read near them"
    )
    hint = "For a full shuffle, put cache(path) before it, or store the data as uncompressed records"
    warnings.warn(FeedlineWarning(cause, hint), stacklevel=1)


def _window_state(before: LazyState, number: int, delivered: int) -> State:
    return {"input": before(), "window": number, "skip": delivered}


def _in_order(rows: Block, order: Array, start: int, sizer: BlockSizer, state_at: Callable[[int], State]) -> Stream:
    row_bytes = rows.nbytes / len(rows)
    while start < len(order):
        block = rows.take(order[start : start + sizer.next_rows(row_bytes)])
        yield block.with_checkpoint(shifted(state_at, start))
        sizer.advance(len(block))
        start += len(block)


class _Moves:
    """Where rows go when each row of a block, in turn, takes its slot and pushes out the row that is there.

    A row that is pushed out by a later one of its own block never enters a slot. So a row is copied once, or twice
    if it outlasts its block.
    """

    def __init__(self, slots: Array) -> None:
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
        col.copy_rows(arriving, self.passing, leaving, self.pushers)
        col.copy_rows(store, self.opened, leaving, self.openers)
        col.copy_rows(arriving, self.staying, store, self.filled)
        return leaving


class _Heap:
    """The slots of a ragged column. Rows are appended to one array, which is rebuilt from the live ones when full."""

    def __init__(self, rows: Ragged) -> None:
        self._values, self._used = rows.values, len(rows.values)
        self._starts, self._lengths = rows.offsets[:-1].copy(), rows.lengths

    @property
    def rows(self) -> Ragged:
        return col.take_spans(self._values, self._starts, self._lengths)

    def takes(self, rows: Ragged) -> bool:
        return rows.values.dtype == self._values.dtype and rows.values.shape[1:] == self._values.shape[1:]

    def exchange(self, arriving: Ragged, moves: _Moves) -> Ragged:
        values, starts, lengths = arriving.values, arriving.offsets[:-1], arriving.lengths
        sizes = moves.swap(self._lengths, lengths)
        offsets = col.offsets_of(sizes)
        leaving = col.new_array((offsets[-1], *values.shape[1:]), values.dtype)
        col.copy_spans(values, starts[moves.passing], sizes[moves.pushers], leaving, offsets[moves.pushers])
        col.copy_spans(self._values, self._starts[moves.opened], sizes[moves.openers], leaving, offsets[moves.openers])
        places = col.offsets_of(lengths[moves.staying])
        if self._used + places[-1] > len(self._values):
            self._rebuild(moves.filled)
        self._starts[moves.filled] = self._used + places[:-1]
        col.copy_spans(values, starts[moves.staying], lengths[moves.staying], self._values, self._starts[moves.filled])
        self._used += places[-1]
        return Ragged(leaving, offsets)

    def _rebuild(self, emptied: Array) -> None:
        """Move the rows of all other slots to the start of an array that can hold every slot's row twice."""
        live = self._lengths.copy()
        live[emptied] = 0
        places = col.offsets_of(live)
        values = col.new_array((2 * self._lengths.sum(), *self._values.shape[1:]), self._values.dtype)
        col.copy_spans(self._values, self._starts, live, values, places[:-1])
        self._values, self._starts, self._used = values, places[:-1], places[-1]


class _Buffer:
    """Slots that each hold a row. It keeps copies, so that no block stays alive for the sake of one row."""

    def __init__(self, rows: Block) -> None:
        self._columns: dict[str, Array | _Heap] = {
            name: _Heap(column) if isinstance(column, Ragged) else _storable(column)
            for name, column in rows.columns.items()
        }
        self._row_ids = rows.row_ids

    @property
    def rows(self) -> Block:
        columns = {name: store.rows if isinstance(store, _Heap) else store for name, store in self._columns.items()}
        return Block(columns, self._row_ids)

    def exchange(self, slots: Array, block: Block) -> Block:
        """Put each row into its slot, in turn, and return the rows that they push out."""
        moves = _Moves(slots)
        columns: dict[str, Column] = {}
        for name in self._columns | block.columns:
            store, column = self._columns.get(name), block.columns.get(name)
            if isinstance(store, _Heap):
                if isinstance(column, Ragged) and store.takes(column):
                    columns[name] = store.exchange(column, moves)
                    continue
                store = _copied(store.rows)
            arriving = np.full(len(block), ABSENT) if column is None else _storable(column)
            if store is None:
                store = np.full(len(self._row_ids), ABSENT)
            if store.dtype != arriving.dtype or store.shape[1:] != arriving.shape[1:]:
                store, arriving = (each if col.is_object_column(each) else _copied(each) for each in (store, arriving))
            self._columns[name], columns[name] = store, moves.swap(store, arriving)
        return Block(columns, moves.swap(self._row_ids, block.row_ids))


def _storable(column: Column) -> Array:
    return column if isinstance(column, np.ndarray) and is_dense(column) else _copied(column)


def _copied(column: Column) -> Array:
    return col.object_column(map(col.copy_value, column))


def shuffle_buffer(node: n.BufferShuffle, context: Context, stream: Stream, state: dict[str, State]) -> Stream:
    """Each row after the first `buffer` takes a random slot, and pushes that slot's row out.

    A state goes back to before the oldest row in the buffer. Running on from there fills every slot with the right
    row again, whatever it held at first.
    """
    size, seed, position = node.buffer, context.order_seed("buffer", node.seed), state.get("rows", 0)
    replayed = state.get("delivered", 0) - max(position - size, 0)
    return drop_rows(
        _through_buffer(size, seed, BlockSizer(context.batch_hint), stream, position, fixed(state["input"])), replayed
    )


def _through_buffer(
    size: int, seed: int, sizer: BlockSizer, stream: Stream, position: int, before: LazyState
) -> Stream:
    snapshots = deque([(position, before)])
    first_rows: list[Block] = []
    buffer = None
    for block in stream:
        if position < size:
            first_rows.append(block.slice(0, size - position))
            position += len(first_rows[-1])
            if len(first_rows[-1]) == len(block):
                continue
            block = block.slice(len(first_rows[-1]), len(block))
        if buffer is None:
            # After resuming, any rows will do at first.
            buffer = _Buffer(concat_blocks(first_rows).copy() if first_rows else block.take(np.zeros(size, np.int64)))
            first_rows.clear()
            arrivals = np.full(size, snapshots[0][0])
        positions = np.arange(position, position + len(block))
        slots = below(positions, seed, size)
        yield buffer.exchange(slots, block).with_checkpoint(partial(_buffer_state, snapshots[0], position - size))
        arrivals[slots] = positions
        position += len(block)
        if position - snapshots[-1][0] >= size:
            snapshots.append((position, state_after(block)))
            oldest = arrivals.min()
            while snapshots[1][0] <= oldest:
                snapshots.popleft()
    if buffer is not None or first_rows:
        rest = concat_blocks(first_rows) if buffer is None else buffer.rows
        order = random_permutation(len(rest), derive_seed(seed, "rest"))
        yield from _in_order(rest, order, 0, sizer, partial(_buffer_state, snapshots[0], position - len(rest)))


def _buffer_state(snapshot: tuple[int, LazyState], delivered: int, rows: int) -> State:
    return {"rows": snapshot[0], "input": snapshot[1](), "delivered": delivered + rows}
