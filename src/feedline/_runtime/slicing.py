"""Choosing rows by position, from a stream that cannot seek. A fault holds a position like any row."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from feedline._columns.block import Block, Mark, State
from feedline._columns.column import Array
from feedline._plan import nodes as n
from feedline._runtime.stream import Stream, counted, drop_rows, fixed, get, nested, resalted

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
    mark = block.mark
    return block.take(rows).marked(lambda count: mark(int(rows[count - 1]) + 1))


def keep(open_input: Opener, wanted: Callable[[Array], Array], state: State) -> Stream:
    """The rows whose positions are wanted."""
    done = get(state, "rows", 0)
    for block in counted(open_input(get(state, "input")), done):
        if not len(block):
            yield block
        elif len(rows := np.flatnonzero(wanted(np.arange(done, done + len(block))))):
            yield subset(block, rows)
        done += len(block)


def shard(open_input: Opener, node: n.Shard, state: State) -> Stream:
    """Deal rows in rounds. A state stands at the end of a round, so it is the same on every rank."""
    if get(state, "ended"):
        return
    rank, world = node.rank, node.world
    seen = 0
    firsts: list[Block] = []
    # Under "drop", this rank's row of a round waits until the round is known to be whole.
    waiting: Block | None = None
    for block in drop_rows(open_input(get(state, "input")), get(state, "skip", 0)):
        if not len(block):
            yield block
            continue
        if node.even == "pad" and state is None and seen < world:
            firsts.append(block.slice(0, world - seen).copy())
        own = np.arange((rank - seen) % world, len(block), world)
        seen += len(block)
        whole = node.even != "drop" or seen % world <= rank
        if waiting is not None and (whole or len(own)):
            yield waiting
            waiting = None
        if len(own):
            block = nested(subset(block, own), skip=world - 1 - rank)
            if not whole:
                waiting = block.slice(len(own) - 1, len(own))
            if ready := len(own) - (not whole):
                yield block.slice(0, ready)
    if node.even == "pad" and 0 < seen % world <= rank:
        start = firsts if state is None else list(take(open_input, world, None))
        singles = [block.slice(row, row + 1) for block in start for row in range(len(block))]
        yield singles[(rank - seen % world) % len(singles)].marked(fixed({"ended": True}))


def chain(open_part: Callable[[int, State], Stream], count: int | None, state: State) -> Stream:
    """Streams end to end, for `concat` and `repeat`. With no count, it ends at a part that has no rows."""
    part, inner = get(state, "part", 0), get(state, "input")
    while count is None or part < count:
        any_rows = inner is not None
        for block in resalted(open_part(part, inner), part):
            any_rows = any_rows or block.error is None
            yield nested(block, part=part)
        if count is None and not any_rows:
            return
        part, inner = part + 1, None


def by_position(stream: Stream, start: int) -> Stream:
    """Replace each state with the bare number of rows so far."""
    for block in stream:
        mark: Mark = partial(_position, start)
        yield block.marked(mark)
        start += len(block)


def _position(start: int, rows: int) -> State:
    return {"rows": start + rows}
