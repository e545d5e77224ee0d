"""Writing packed rows, once each sequence has its place on a line of slots."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from feedline._columns.block import Block
from feedline._columns.cast import cast_exactly
from feedline._columns.collate import fill_value
from feedline._columns.column import Array, Ragged, as_ragged, copy_spans, new_array, pad_spans, spans
from feedline._columns.row_ids import salted
from feedline._columns.text import plain
from feedline._plan import nodes as n
from feedline._plan.nodes import CU_SEQLENS, POSITIONS, SEGMENT_IDS
from feedline._runtime.operators.batching import lengths_of
from feedline.errors import SchemaError

_INT32 = np.dtype(np.int32)


class Placed(NamedTuple):
    """Some sequences, and where each starts and ends on the line, in rising order. Slot 0 starts the first row."""

    block: Block
    starts: Array
    ends: Array
    rows: Array | slice = slice(None)
    """Each one's row in the block."""
    skipped: Array | int = 0
    """How many tokens of that row come before it."""


def packed_lengths(node: n.Pack, block: Block) -> Array:
    """The slots that each row takes. Its end token is counted here, but is added only as the packed row is written."""
    lengths = lengths_of(block, node.columns[0])
    return lengths + 1 if node.eos else lengths


def packed_columns(node: n.Pack, block: Block) -> Block:
    return block.with_columns({name: block.stored[name] for name in node.columns})


def lay_out(node: n.Pack, pieces: list[Placed], count: int) -> list[Block]:
    """The first `count` rows of the line. The pieces follow each other on it, except under best fit."""
    width, total = node.width, count * node.width
    starts, ends = np.concatenate([each.starts for each in pieces]), np.concatenate([each.ends for each in pieces])
    begins, stops = np.minimum(np.maximum(starts, 0), total), np.minimum(ends, total)
    order = starts.argsort() if node.best_fit else slice(None)
    # A sequence's slots reach to the next one, and end with any padding.
    slots = np.empty_like(starts)
    slots[order] = np.diff(begins[order], append=total)
    columns = {}
    for name in node.columns:
        line = _line(node, name, pieces, np.stack([begins, np.maximum(begins - starts, 0), stops - begins, slots]))
        columns[name] = line.reshape(count, width, *line.shape[1:])
    # A row's id is that of its first token, which is the same whatever the blocks.
    origins = np.concatenate([piece.starts - piece.skipped for piece in pieces])
    row_ids = np.concatenate([piece.block.row_ids[piece.rows] for piece in pieces])
    row_starts, ends, begins, stops = np.arange(0, total, width), ends[order], begins[order], stops[order]
    leaders = ends.searchsorted(row_starts, "right")
    first = np.arange(len(ends))[order][leaders]
    segments = np.concatenate([begins[stops > begins], row_starts[begins[leaders] < row_starts]])
    segments.sort(kind="stable")
    columns |= _numbering(node, segments, stops[ends.searchsorted(segments, "right")], count)
    return [Block(columns, salted(row_ids[first], row_starts - origins[first]))]


def _line(node: n.Pack, name: str, pieces: list[Placed], places: Array) -> Array:
    """One column. `places` has each sequence's first slot, its tokens before the line and on it, and its slots."""
    sequences, model = alike_sequences([piece.block for piece in pieces], name)
    try:
        fill = fill_value(model.dtype, node.pad.value(name) or 0, model)
    except ValueError as error:
        raise SchemaError.at(f"cannot pack column {name!r}", error) from None
    line = new_array((places[-1].sum(), *model.shape[1:]), model.dtype)
    bounds = [0, *itertools.accumulate(len(piece.starts) for piece in pieces)]
    for piece, own, first, last in zip(pieces, sequences, bounds, bounds[1:]):
        begins, before, lengths, slots = places[:, first:last]
        sources = own.offsets[:-1][piece.rows] + piece.skipped + before
        copied = np.minimum(lengths, own.offsets[1:][piece.rows] - sources) if node.eos else lengths
        if node.best_fit:
            copy_spans(own.values, sources, copied, line, begins)
            line[spans(begins + lengths, slots - lengths)] = fill[0]
        else:
            pad_spans(own.values, sources, copied, slots, fill, line[begins[0] : begins[-1] + slots[-1]])
        if node.eos:
            end_token = _end_token(name, node.eos[node.columns.index(name)], model.dtype)
            line[(begins + copied)[copied < lengths]] = end_token
    return line


def _end_token(name: str, eos: float, dtype: np.dtype[np.generic]) -> Array:
    try:
        if dtype.kind not in "biuf":
            raise ValueError("it holds no numbers")
        return cast_exactly(np.asarray(eos), dtype, round_floats=True)
    except ValueError as error:
        raise SchemaError(
            f"cannot end the sequences of column {name!r} with {eos}: {error}",
            "Give eos a value of the column's type, or cast the column to a type that holds it",
        ) from None


def _numbering(node: n.Pack, starts: Array, stops: Array, count: int) -> dict[str, Array]:
    """The columns that describe the segments, given where each starts and where its sequence stops."""
    width = node.width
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
    columns = {SEGMENT_IDS: ids.reshape(count, width), POSITIONS: positions.reshape(count, width)}
    if node.cu_seqlens:
        # Filling with the width makes any padding one more sequence, and the entries after it empty ones.
        columns[CU_SEQLENS] = edges = new_array((count, width + 1), _INT32)
        edges[:], edges[:, 0] = width, 0
        edges[rows, numbers[:, 0]] = starts + lengths - rows * width
    return columns


def alike_sequences(blocks: Sequence[Block], name: str) -> tuple[list[Ragged], Array]:
    """A column of each block, and values that show their one type. Empty sequences have no say in that."""
    found = [_sequences(block, name) for block in blocks]
    filled = [(block, own.values) for block, own in zip(blocks, found) if own.offsets[-1] > own.offsets[0]]
    model = filled[0][1] if filled else found[0].values[:0]
    if not filled and model.dtype == np.float64:  # What NumPy makes of an empty list.
        model = model.astype(np.int64)
    for block, values in filled:
        _check_alike(block, name, model, values)
    empty = model[:0]
    return [own if own.offsets[-1] > own.offsets[0] else Ragged(empty, 0 * own.offsets) for own in found], model


def _sequences(block: Block, name: str) -> Ragged:
    column = plain(block.stored[name])
    if (ragged := as_ragged(column)) is not None:
        return ragged
    arrays = [np.asarray(value) for value in column if len(value)] or [np.asarray(next(iter(column)))]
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
