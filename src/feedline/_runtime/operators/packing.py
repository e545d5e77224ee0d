"""Packing token sequences into rows of one length."""

from __future__ import annotations

from functools import partial

import numpy as np

from feedline._columns.block import Block, CheckpointFn, State
from feedline._columns.collate import full_of_padding
from feedline._columns.column import Array, Column, spans
from feedline._columns.row_ids import salted
from feedline._plan import nodes as n
from feedline._plan.nodes import POSITIONS, SEGMENT_IDS
from feedline._runtime.operators.batching import flattened, lengths_of
from feedline._runtime.stream import Stream, from_start, state_after
from feedline.errors import SchemaError


def pack(node: n.Pack, stream: Stream, state: dict[str, State]) -> Stream:
    """Lay sequences along a line of slots, which is cut into rows. A state may lie inside a sequence."""
    width, used = node.width, state.get("tokens", 0)
    open_row: Block | None = None
    open_slots = open_segments = 0
    for block in from_start(stream, state["input"]):
        lengths = lengths_of(block, node.columns[0])
        # On resuming, the first sequence starts left of slot 0 by the tokens that earlier rows took.
        starts = _place(lengths, open_slots - used, width, node.split)
        ends, used = starts + lengths, 0
        if lengths.any():
            rows = _lay_out(node, block, starts, lengths, open_row, open_slots, open_segments)
            full, open_slots = divmod(int(ends[-1]), width)
            open_row = rows.slice(full, full + 1).copy() if open_slots else None
            open_segments = 0 if open_row is None else int(np.max(open_row.columns[SEGMENT_IDS]))  # type: ignore[arg-type]
            if full:
                yield rows.slice(0, full).with_checkpoint(partial(_pack_state, block.checkpoint, starts, ends, width))
    if open_row is not None:
        after = state_after(block)
        yield open_row.with_checkpoint(lambda _: {"input": after()})


def _place(lengths: Array, slot: int, width: int, split: bool) -> Array:
    if split:
        return np.cumsum(lengths) - lengths + slot  # type: ignore[no-any-return]
    starts = []
    for length in lengths.tolist():
        if slot > 0 and slot % width and slot % width + length > width:
            slot += -slot % width
        starts.append(slot)
        slot += length
    return np.array(starts)


def _lay_out(
    node: n.Pack, block: Block, starts: Array, lengths: Array, open_row: Block | None, slots_used: int, segments: int
) -> Block:
    """The rows that the block's sequences touch. The first goes on from the open row, and the last may be open."""
    width = node.width
    count = -(-int(starts[-1] + lengths[-1]) // width)
    slots = spans(starts, lengths)
    gone = max(0, -int(starts[0]))
    slots = slots[gone:]
    owners = np.repeat(np.arange(len(block)), lengths)[gone:]
    positions = slots - np.maximum(starts[owners], slots - slots % width)
    opens = np.zeros(count * width, np.int32)
    opens[slots[positions == 0]] = 1
    numbers = opens.reshape(count, width).cumsum(axis=1, dtype=np.int32)
    numbers[0] += segments
    tokens = {name: _tokens(block, name)[gone:] for name in node.columns}
    tokens |= {SEGMENT_IDS: numbers.ravel()[slots], POSITIONS: positions.astype(np.int32)}
    columns: dict[str, Column] = {}
    for name, values in tokens.items():
        pad = (node.pad.value(name) or 0) if name in node.columns else 0
        try:
            line = full_of_padding((count * width, *values.shape[1:]), values.dtype, pad, values)
        except ValueError as error:
            raise SchemaError.at(f"cannot pack column {name!r}", error) from None
        line[slots] = values
        if open_row is not None:
            earlier = next(iter(open_row.columns[name]))
            _check_alike(block, name, earlier, line)
            line[:slots_used] = earlier[:slots_used]
        columns[name] = line.reshape(count, width, *values.shape[1:])
    # A row's id is that of its first token, which is the same whatever the blocks.
    row_starts = np.arange(count) * width
    leaders = np.searchsorted(starts + lengths, row_starts, side="right")
    row_ids = salted(block.row_ids[leaders], row_starts - starts[leaders])
    if open_row is not None:
        row_ids[0] = open_row.row_ids[0]
    return Block(columns, row_ids)


def _tokens(block: Block, name: str) -> Array:
    column = block.columns[name]
    if isinstance(column, np.ndarray) and column.ndim == 1:
        arrays = [np.asarray(value) for value in column if len(value)]
        for array in arrays:
            _check_alike(block, name, arrays[0], array)
        return np.concatenate(arrays)
    return np.asarray(flattened(column))


def _check_alike(block: Block, name: str, first: Array, other: Array) -> None:
    if first.dtype != other.dtype or first.shape[1:] != other.shape[1:]:
        raise SchemaError(
            f"cannot pack column {name!r}: near {block.where(0)} its tokens are both {first.dtype}"
            f"{list(first.shape[1:]) or ''} and {other.dtype}{list(other.shape[1:]) or ''}",
            "Give them one type",
        )


def _pack_state(checkpoint: CheckpointFn, starts: Array, ends: Array, width: int, rows: int) -> State:
    finished = int(np.searchsorted(ends, rows * width, side="right"))
    tokens = max(0, rows * width - int(starts[finished])) if finished < len(starts) else 0
    return {"input": checkpoint(finished), "tokens": tokens}
