"""Packing token sequences into rows of one length."""

from __future__ import annotations

import itertools
from functools import partial
from typing import NamedTuple

import numpy as np

from feedline._columns.block import Block, CheckpointFn, State
from feedline._columns.collate import fill_value
from feedline._columns.column import Array, Ragged, as_ragged, new_array, offsets_of, pad_spans
from feedline._columns.row_ids import salted
from feedline._columns.text import plain
from feedline._core import padding
from feedline._plan import nodes as n
from feedline._plan.nodes import POSITIONS, SEGMENT_IDS
from feedline._runtime.operators.batching import lengths_of
from feedline._runtime.stream import Stream, from_start, state_after
from feedline._runtime.tasks import task_block
from feedline.errors import SchemaError

_INT32 = np.dtype(np.int32)


class _Placed(NamedTuple):
    """Some sequences, and where each starts and ends on the line. Slot 0 starts the next row to be made."""

    block: Block
    starts: Array
    ends: Array


def pack(node: n.Pack, stream: Stream, state: dict[str, State]) -> Stream:
    """Lay sequences along a line of slots, which is cut into rows. A state may lie inside a sequence."""
    # On resuming, the first sequence starts left of slot 0 by the tokens that earlier rows took.
    width, slot = node.width, -state.get("tokens", 0)
    open_row: list[_Placed] = []
    for block in from_start(stream, state["input"]):
        if not (lengths := lengths_of(block, node.columns[0])).any():
            continue
        block = block.with_columns({name: block.stored[name] for name in node.columns})
        starts = offsets_of(lengths)[:-1] + slot if node.split else padding.place(lengths, slot, width)
        ends = starts + lengths
        full, slot = divmod(int(ends[-1]), width)
        if full:
            task = task_block(partial(_lay_out, node, [*open_row, _Placed(block, starts, ends)], full), full)
            yield task.with_checkpoint(partial(_pack_state, block.checkpoint, starts, ends, width))
            open_row = []
        if slot:
            # A copy, so that the block need not stay alive.
            left = np.flatnonzero((ends > full * width) & (lengths > 0))
            open_row.append(_Placed(block.take(left), starts[left] - full * width, ends[left] - full * width))
    if open_row:
        after = state_after(block)
        yield task_block(partial(_lay_out, node, open_row, 1), 1).with_checkpoint(lambda _: {"input": after()})


def _lay_out(node: n.Pack, pieces: list[_Placed], count: int) -> list[Block]:
    """The first `count` rows of the line."""
    width, total = node.width, count * node.width
    starts, ends = (np.concatenate(each) for each in list(zip(*pieces))[1:])
    begins, stops = np.minimum(np.maximum(starts, 0), total), np.minimum(ends, total)
    # A sequence's slots reach to the next one, and end with any padding.
    edges = np.concatenate([begins, [total]])
    slots, skipped, lengths = edges[1:] - begins, np.maximum(begins - starts, 0), stops - begins
    bounds = [0, *itertools.accumulate(len(piece.block) for piece in pieces)]
    columns = {}
    for name in node.columns:
        sequences = [_sequences(piece.block, name) for piece in pieces]
        model = sequences[0].values
        try:
            fill = fill_value(model.dtype, node.pad.value(name) or 0, model)
        except ValueError as error:
            raise SchemaError.at(f"cannot pack column {name!r}", error) from None
        line = new_array((total, *model.shape[1:]), model.dtype)
        for piece, own, first, last in zip(pieces, sequences, bounds, bounds[1:]):
            _check_alike(piece.block, name, model, own.values)
            sources = own.offsets[:-1] + skipped[first:last]
            out = line[edges[first] : edges[last]]
            pad_spans(own.values, sources, lengths[first:last], slots[first:last], fill, out)
        columns[name] = line.reshape(count, width, *model.shape[1:])
    # A row's id is that of its first token, which is the same whatever the blocks.
    row_starts = np.arange(0, total, width)
    leaders = ends.searchsorted(row_starts, "right")
    before = row_starts - starts[leaders]
    row_ids = salted(np.concatenate([piece.block.row_ids for piece in pieces])[leaders], before)
    segments = np.concatenate([begins[lengths > 0], row_starts[begins[leaders] < row_starts]])
    segments.sort(kind="stable")
    columns |= _numbering(segments, stops[ends.searchsorted(segments, "right")], count, width)
    return [Block(columns, row_ids)]


def _numbering(starts: Array, stops: Array, count: int, width: int) -> dict[str, Array]:
    """The segment ids and positions, given where each segment starts and where its sequence stops."""
    slots = np.concatenate([starts[1:], [count * width]]) - starts
    lengths, rows = np.minimum(stops - starts, slots), starts // width
    # Each segment is a run of its number and then a run of zeros, with no values before either.
    runs, numbers = np.empty((len(starts), 2), np.int64), np.zeros((len(starts), 2), _INT32)
    runs[:, 0], runs[:, 1] = lengths, slots - lengths
    numbers[:, 0] = np.arange(1, len(starts) + 1) - rows.searchsorted(rows)
    none, counting = np.zeros(runs.size, np.int64), np.arange(width, dtype=_INT32)
    ids, positions = new_array((count * width,), _INT32), new_array((count * width,), _INT32)
    pad_spans(counting, none, none, runs.reshape(-1), numbers.reshape(-1), ids)
    pad_spans(counting, none[: len(starts)], lengths, slots, counting[:1], positions)
    return {SEGMENT_IDS: ids.reshape(count, width), POSITIONS: positions.reshape(count, width)}


def _sequences(block: Block, name: str) -> Ragged:
    column = plain(block.stored[name])
    if (ragged := as_ragged(column)) is not None:
        return ragged
    arrays = [np.asarray(value) for value in column if len(value)]
    for array in arrays:
        _check_alike(block, name, arrays[0], array)
    return Ragged.from_lengths(np.concatenate(arrays), lengths_of(block, name))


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
