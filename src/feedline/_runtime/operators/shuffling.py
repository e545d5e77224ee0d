"""Shuffling a stream: through a buffer of rows, or in windows of bytes."""

from __future__ import annotations

import warnings
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from feedline._columns.block import Block, State, concat_blocks, drain_blocks, shifted
from feedline._columns.column import Array
from feedline._columns.counter_rng import below, derive_seed, random_permutation
from feedline._plan import nodes as n
from feedline._protocols.block_sizer import BlockSizer
from feedline._protocols.source import can_scan
from feedline._runtime.operators.combining import in_turn, merge
from feedline._runtime.operators.reading import scan_parts
from feedline._runtime.operators.row_slots import RowSlots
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
    count = min(_OPEN_PARTS, len(order))
    context = context.with_batch_hint(LOOKAHEAD)
    openers = [partial(scan_parts, source, order[first::count], context.among(count)) for first in range(count)]
    return partial(merge, openers, [not source.runs_user_code] * count, partial(in_turn, run=_ROWS_A_TURN), context)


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

    for block in map(Block.with_large_objects, stream):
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
    hint = "For a full shuffle, put it directly after the reader of your files, or put cache(path) before it"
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


class _SeededOrder(NamedTuple):
    seed: int
    size: int

    def slots(self, start: int, stop: int) -> Array:
        return below(np.arange(start, stop), self.seed, self.size)

    def rest(self, rows: int, held: int) -> Array:
        return random_permutation(held, derive_seed(self.seed, "rest"))

    def saved(self) -> State:
        return None


def shuffle_buffer(node: n.BufferShuffle, context: Context, stream: Stream, state: dict[str, State]) -> Stream:
    """Each row after the first `buffer` takes a random slot, and pushes that slot's row out.

    A state goes back to before the oldest row in the buffer. Running on from there fills every slot with the right
    row again, whatever it held at first.
    """
    size, seed, position = node.buffer, context.order_seed("buffer", node.seed), state.get("rows", 0)
    replayed = state.get("delivered", 0) - max(position - size, 0)
    order = node.order(seed, state.get("order")) if node.order else _SeededOrder(seed, size)
    return drop_rows(
        _through_buffer(size, order, BlockSizer(context.batch_hint), stream, position, fixed(state["input"])), replayed
    )


def _through_buffer(
    size: int, order: n.BufferOrder, sizer: BlockSizer, stream: Stream, position: int, before: LazyState
) -> Stream:
    snapshots = deque([(position, before)])
    first_rows: list[Block] = []
    buffer = None
    for block in map(Block.with_large_objects, stream):
        if position < size:
            first_rows.append(block.slice(0, size - position))
            position += len(first_rows[-1])
            if len(first_rows[-1]) == len(block):
                continue
            block = block.slice(len(first_rows[-1]), len(block))
        if buffer is None:
            # After resuming, any rows will do at first.
            buffer = RowSlots(drain_blocks(first_rows) if first_rows else block.take(np.zeros(size, np.int64)))
            arrivals = np.full(size, snapshots[0][0])
        slots = order.slots(position, position + len(block))
        checkpoint = partial(_buffer_state, order, snapshots[0], position - size)
        yield buffer.exchange(slots, block).with_checkpoint(checkpoint)
        arrivals[slots] = np.arange(position, position + len(block))
        position += len(block)
        if position - snapshots[-1][0] >= size:
            snapshots.append((position, state_after(block)))
            oldest = arrivals.min()
            while snapshots[1][0] <= oldest:
                snapshots.popleft()
    if buffer is not None or first_rows:
        rest = drain_blocks(first_rows) if buffer is None else buffer.rows
        del buffer
        checkpoint = partial(_buffer_state, order, snapshots[0], position - len(rest))
        yield from _in_order(rest, order.rest(position, len(rest)), 0, sizer, checkpoint)


def _buffer_state(order: n.BufferOrder, snapshot: tuple[int, LazyState], delivered: int, rows: int) -> State:
    state = {"rows": snapshot[0], "input": snapshot[1](), "delivered": delivered + rows}
    return state if (saved := order.saved()) is None else {**state, "order": saved}
