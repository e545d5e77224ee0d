"""Choosing rows by position, from a stream that cannot seek. An error row holds a position like any row."""

from __future__ import annotations

import numpy as np

from feedline._columns.block import State
from feedline._runtime.stream import (
    Opener,
    Stream,
    counted,
    drop_rows,
    get,
    nested,
    noting_positions,
    spread_checkpoint,
    subset,
)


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


def stride(open_input: Opener, step: int, state: State) -> Stream:
    done = get(state, "rows", 0)
    for block in counted(open_input(get(state, "input")), done):
        if len(rows := np.arange(-done % step, len(block), step)):
            yield subset(block, rows)
        elif not len(block):
            yield block
        done += len(block)


def number(open_input: Opener, epoch: int, state: State) -> Stream:
    done = get(state, "rows", 0)
    blocks = counted(open_input(get(state, "input")), done)
    return noting_positions(blocks, epoch, lambda start, stop: np.arange(done + start, done + stop))


def replay(stream: Stream, state: State) -> Stream:
    """Resume a stream that can only start from its first row. A state is the bare number of rows so far."""
    return drop_rows(spread_checkpoint(stream, lambda rows: {"rows": rows}), get(state, "rows", 0))
