"""Choosing rows by position, from a stream that cannot seek. A fault holds a position like any row."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from feedline._columns.block import Block, CheckpointFn, State
from feedline._columns.column import Array
from feedline._columns.row_ids import row_checksums
from feedline._runtime.stream import Stream, counted, drop_rows, get, nested
from feedline.errors import PlanError

Opener: TypeAlias = Callable[[State], Stream]


def take(open_input: Opener, count: int, state: State) -> Stream:
    done = get(state, "rows", 0)
    if done >= count:
        return
    for block in counted(open_input(get(state, "input")), done):
        yield block.slice(0, count - done)
        done += len(block)
        if done >= count:
            return


def skip(open_input: Opener, count: int, state: State) -> Stream:
    # Any state but the first lies past the skipped rows.
    return map(nested, drop_rows(open_input(get(state, "input")), 0 if state else count))


def subset(block: Block, rows: Array) -> Block:
    """Some rows of a block, in their order, keeping their places in the stream."""
    first, last = int(rows[0]), int(rows[-1])
    if last - first + 1 == len(rows):
        return block.slice(first, last + 1)
    checkpoint = block.checkpoint
    return block.take(rows).with_checkpoint(lambda count: checkpoint(int(rows[count - 1]) + 1))


def keep(open_input: Opener, wanted: Callable[[Array], Array], state: State) -> Stream:
    """The rows whose positions are wanted."""
    done = get(state, "rows", 0)
    for block in counted(open_input(get(state, "input")), done):
        if not len(block):
            yield block
        elif len(rows := np.flatnonzero(wanted(np.arange(done, done + len(block))))):
            yield subset(block, rows)
        done += len(block)


def short_checksums(block: Block) -> Array:
    """A byte for each row. A fault has 0, which matches any row."""
    return (row_checksums(block.row_ids) % np.uint64(255) + np.uint64(1)).astype(np.uint8) * (block.error is None)


def as_counted(stream: Stream, checksums: Array, done: int) -> Stream:
    """The rows that a split has counted, from `done` on. Any others are an error."""
    remedy = "so its parts would lose or share rows. Put cache() before split, which fixes the rows"
    for block in stream:
        now, then = short_checksums(block), checksums[done : done + len(block)]
        if len(then) < len(now):
            raise PlanError(f"split counted {len(checksums)} rows, but its input now gives more, {remedy}")
        if ((now != then) & (now > 0) & (then > 0)).any():
            raise PlanError(f"split's input now gives other rows than were counted, {remedy}")
        done += len(block)
        yield block
    if done < len(checksums):
        raise PlanError(f"split counted {len(checksums)} rows, but its input now gives {done}, {remedy}")


def chain(
    open_part: Callable[[int, State], Stream], count: int | None, state: State, first: int = 0, patience: int = 0
) -> Stream:
    """Streams end to end. With no count, it ends after `patience` + 1 empty parts in a row, from `first` on."""
    part, inner, empty = get(state, "part", 0), get(state, "input"), 0
    while count is None or part < count:
        empty += inner is None and part >= first
        for block in open_part(part, inner):
            empty *= block.error is not None
            yield nested(block, part=part)
        if count is None and empty > patience:
            return
        part, inner = part + 1, None


def by_position(stream: Stream, start: int) -> Stream:
    """Replace each state with the bare number of rows so far."""
    for block in stream:
        checkpoint: CheckpointFn = partial(_position, start)
        yield block.with_checkpoint(checkpoint)
        start += len(block)


def _position(start: int, rows: int) -> State:
    return {"rows": start + rows}
