"""One part of a `split`, where the input cannot seek."""

from __future__ import annotations

import numpy as np

from feedline._columns.block import Block, State
from feedline._columns.column import Array
from feedline._columns.row_ids import row_checksums
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._plan.fingerprint import fingerprints
from feedline._runtime.stream import LOOKAHEAD, Context, OpenPlan, Stream, counted, get, subset
from feedline._runtime.tables import split_places
from feedline.errors import PlanError


def input_context(node: n.Split, context: Context) -> Context:
    """Rows must come to a split in one order in every epoch, or its parts would leak into each other."""
    return context.at_epoch(0) if properties.chance_picks_rows(node) else context.in_order_of(0)


def split(node: n.Split, context: Context, open_plan: OpenPlan, state: State) -> Stream:
    """The input is counted by one pass that all the parts share, and must give the same rows ever after."""
    chosen = node.find_rows(node) if isinstance(node, n.KeyedSplit) else None
    data = fingerprints(node)
    if node.kept.checksums is None or node.kept.checksums[0] != data:
        counting = Context(context.scope, lambda error: None, batch_hint=LOOKAHEAD, skips_errors=context.skips_errors)
        found = map(short_checksums, open_plan(node.input, counting, None))
        node.kept.checksums = data, np.concatenate([np.zeros(0, np.uint8), *found])
    checksums, done = node.kept.checksums[1], get(state, "rows", 0)
    (start, stop), place_of = node.bounds(len(checksums)), split_places(node, len(checksums))
    blocks = open_plan(node.input, input_context(node, context), get(state, "input"))
    for block in counted(_as_counted(blocks, checksums, done), done):
        if not len(block):
            yield block
            continue
        first, done = done, done + len(block)
        if chosen is None:
            places = place_of(np.arange(first, done))
            rows = np.flatnonzero((start <= places) & (places < stop))
        else:
            rows = chosen[slice(*chosen.searchsorted(np.array([first, done], chosen.dtype)))].astype(np.int64) - first
        if len(rows):
            yield subset(block, rows)


def short_checksums(block: Block) -> Array:
    """A byte for each row. An error row has 0, which matches any row."""
    return (row_checksums(block.row_ids) % np.uint64(255) + np.uint64(1)).astype(np.uint8) * (block.error is None)


def _as_counted(stream: Stream, checksums: Array, done: int) -> Stream:
    """The rows that a split has counted, from `done` on. Any others are an error."""
    effect, hint = "so its parts would lose or share rows", "Put cache() before split, which fixes the rows"
    for block in stream:
        now, then = short_checksums(block), checksums[done : done + len(block)]
        if len(then) < len(now):
            raise PlanError(f"split counted {len(checksums)} rows, but its input now gives more, {effect}", hint)
        if ((now != then) & (now > 0) & (then > 0)).any():
            raise PlanError(f"split's input now gives other rows than were counted, {effect}", hint)
        done += len(block)
        yield block
    if done < len(checksums):
        raise PlanError(f"split counted {len(checksums)} rows, but its input now gives {done}, {effect}", hint)
