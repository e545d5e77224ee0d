"""Packing token sequences into rows of one length, in their order."""

from __future__ import annotations

from functools import partial

import numpy as np

from feedline._columns.block import CheckpointFn, State
from feedline._columns.column import Array, offsets_of
from feedline._core import padding
from feedline._plan import nodes as n
from feedline._runtime.operators.best_fit import best_fit
from feedline._runtime.operators.packed_rows import Placed, lay_out, packed_columns, packed_lengths
from feedline._runtime.stream import Stream, from_start, state_after
from feedline._runtime.tasks import task_block


def pack(node: n.Pack, stream: Stream, state: dict[str, State]) -> Stream:
    return (best_fit if node.best_fit else _in_order)(node, stream, state)


def _in_order(node: n.Pack, stream: Stream, state: dict[str, State]) -> Stream:
    """Lay sequences along a line of slots, which is cut into rows. A state may lie inside a sequence."""
    # On resuming, the first sequence starts left of slot 0 by the tokens that earlier rows took.
    width, slot = node.width, -state.get("tokens", 0)
    open_row: list[Placed] = []
    for block in from_start(stream, state["input"]):
        if not (lengths := packed_lengths(node, block)).any():
            continue
        block = packed_columns(node, block)
        starts = offsets_of(lengths)[:-1] + slot if node.split else padding.place(lengths, slot, width)
        ends = starts + lengths
        full, slot = divmod(int(ends[-1]), width)
        if full:
            task = task_block(partial(lay_out, node, [*open_row, Placed(block, starts, ends)], full), full)
            yield task.with_checkpoint(partial(_pack_state, block.checkpoint, starts, ends, width))
            open_row = []
        if slot:
            # A copy, so that the block need not stay alive.
            left = np.flatnonzero((ends > full * width) & (lengths > 0))
            open_row.append(Placed(block.take(left), starts[left] - full * width, ends[left] - full * width))
    if open_row:
        after = state_after(block)
        yield task_block(partial(lay_out, node, open_row, 1), 1).with_checkpoint(lambda _: {"input": after()})


def _pack_state(checkpoint: CheckpointFn, starts: Array, ends: Array, width: int, rows: int) -> State:
    finished = int(np.searchsorted(ends, rows * width, side="right"))
    tokens = max(0, rows * width - int(starts[finished])) if finished < len(starts) else 0
    return {"input": checkpoint(finished), "tokens": tokens}
