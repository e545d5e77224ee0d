"""Making blocks of batches, and counting and slicing the rows within one."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from feedline._columns import ragged as public
from feedline._columns.block import Block, CheckpointFn
from feedline._columns.builder import column_of
from feedline._columns.collate import Padding, collate, fill_value, is_dense, padded_batches
from feedline._columns.column import ABSENT, Array, Column, Ragged, batch_widths, is_object_column, object_column
from feedline._columns.packed import Packed, values_of
from feedline._columns.ragged_batch import ragged_batch
from feedline._columns.text import Stored, Text, plain, take_stored
from feedline._runtime.masks import masks, padded_lengths, realigned
from feedline._runtime.tasks import task_block, task_bytes
from feedline.errors import InvalidValueError, SchemaError, costing


def make_batches(block: Block, sizes: Sequence[int], padding: Padding, rows: Array | None = None) -> list[Block]:
    """A batch or an error row for each size, of the block's rows in turn, or of those in `rows`.

    Columns that are already even are only reshaped.
    """
    row_ids = block.row_ids if rows is None else block.row_ids[rows]
    bounds = [0, *itertools.accumulate(sizes)]
    columns, alike = {}, rows is None and len(set(sizes)) == 1
    lengths = padded_lengths(block, padding, rows) if padding.needs_lengths else {}
    try:
        for name, column in block.held.items():
            if name in lengths and (padding.left or padding.multiple > 1):
                if (batches := _aligned(name, block, sizes, padding, rows, lengths[name])) is not None:
                    columns[name] = batches
            elif alike and type(column) is np.ndarray and column.dtype.kind != "O" and name not in padding.ragged:
                columns[name] = column.reshape((len(sizes), sizes[0]) + column.shape[1:])  # noqa: RUF005
            elif (batches := _batches_of(name, block, sizes, padding, rows)) is not None:
                columns[name] = batches
        if padding.masks:
            columns |= {name: _as_column(batches) for name, batches in masks(block, sizes, padding, lengths)}
    except SchemaError as error:
        if len(sizes) == 1 and rows is None:
            return [Block.error_row(costing(error, sizes[0]))]
        block = block if rows is None else block.take(rows)
        singles = itertools.starmap(block.slice, itertools.pairwise(bounds))
        return [batch for single in singles for batch in make_batches(single, [len(single)], padding)]
    return [Block(columns, row_ids[:: sizes[0]] if alike else row_ids[bounds[:-1]])]


def _as_column(batches: list[Array]) -> Array:
    return batches[0][None] if len(batches) == 1 else object_column(batches)


def _for_batches(name: str, block: Block, sizes: Sequence[int], padding: Padding, rows: Array | None) -> Stored:
    if isinstance(column := block.held[name], Packed):
        return column.for_batches(sizes, rows, name in padding.ragged or padding.value(name) is not None)
    return column


def _aligned(
    name: str, block: Block, sizes: Sequence[int], padding: Padding, rows: Array | None, lengths: Array
) -> Array | None:
    """`_batches_of` for a column that is padded on the left, or to a multiple."""
    column = _for_batches(name, block, sizes, padding, rows)
    if (batches := _padded(column, sizes, padding.value(name), rows, padding.multiple, padding.left)) is None:
        if (stacked := _batches_of(name, block, sizes, padding, rows)) is None:
            return None
        own = np.split(lengths, np.cumsum(sizes[:-1], dtype=np.int64))
        batches = [realigned(name, batch, each, padding) for batch, each in zip(plain(stacked), own)]
    return _as_column(batches)


def _batches_of(name: str, block: Block, sizes: Sequence[int], padding: Padding, rows: Array | None) -> Any:
    """The column of the batches, or None if no row has the key."""
    column = _for_batches(name, block, sizes, padding, rows)
    if name not in padding.ragged and (batches := _padded(column, sizes, padding.value(name), rows)) is not None:
        return _as_column(batches)
    column = column if rows is None else take_stored(column, rows)
    if name not in padding.ragged:
        dense = column.spans if isinstance(column, Text) else column
        if len(set(sizes)) == 1 and isinstance(dense, np.ndarray) and is_dense(dense):
            dense = dense.reshape(len(sizes), sizes[0], *dense.shape[1:])
            return column.with_spans(dense) if isinstance(column, Text) else dense
        column = plain(column)

    def batch_from(start: int, stop: int) -> Any:
        def where(row: int) -> str:
            return block.where(start + row if rows is None else int(rows[start + row]))

        if name in padding.ragged:
            return ragged_batch(name, column[start:stop], where)
        return collate(name, plain(column[start:stop]), padding, where)

    made = list(itertools.starmap(batch_from, itertools.pairwise([0, *itertools.accumulate(sizes)])))
    if all(batch is ABSENT for batch in made):
        return None
    return made[0][None] if len(made) == 1 and type(made[0]) is np.ndarray else object_column(made)


def _padded(
    column: Stored, sizes: Sequence[int], pad: Any, rows: Array | None, multiple: int = 1, left: bool = False
) -> list[Array] | None:
    """The batches of a ragged column, each row copied once. None leaves it to `collate`, which names any problem."""
    ragged = column.spans if isinstance(column, Text) else column
    if not isinstance(ragged, Ragged) or pad is None:
        return None
    if isinstance(column, Text):
        # An empty span is empty text.
        batches = None if pad and isinstance(pad, bytes | str) else _padded(ragged, sizes, 0, rows, multiple, left)
        return batches and [np.asarray(column.with_spans(batch).objects()) for batch in batches]
    try:
        fill = fill_value(ragged.values.dtype, pad, ragged.values)
    except (InvalidValueError, UnicodeError):
        return None
    starts, lengths = ragged.offsets[:-1], ragged.lengths
    if rows is not None:
        starts, lengths = starts[rows], lengths[rows]
    return padded_batches(ragged.values, starts, lengths, sizes, fill, multiple, left)


def reshaped(block: Block, size: int, checkpoint: CheckpointFn) -> Block | None:
    """A whole number of batches, if every column is even numbers. It is the usual case, so it does little."""
    columns, count = {}, (len(block.row_ids) // size, size)
    for name, column in block.held.items():
        if type(column) is not np.ndarray or column.dtype.hasobject:
            return None
        columns[name] = column.reshape(count + column.shape[1:])
    return Block(columns, block.row_ids[::size], checkpoint)


def batch_tasks(block: Block, size: int, padding: Padding) -> Iterator[Block]:
    """`make_batches` for a whole number of batches, as tasks where it has rows to copy."""
    sizes = [size] * (len(block) // size)
    if (nbytes := padded_bytes(block, sizes, padding)) is None:
        yield from make_batches(block, sizes, padding)
        return
    for start, stop, total in cut_into_tasks(nbytes):
        work = partial(make_batches, block.slice(start * size, stop * size), sizes[start:stop], padding)
        yield task_block(work, stop - start, total)


def padded_bytes(block: Block, sizes: Sequence[int], padding: Padding, rows: Array | None = None) -> Array | None:
    """About what padding writes for each of those batches. None if no column needs any."""
    total = None
    for name, held in block.held.items():
        if type(held) is np.ndarray and held.dtype.kind != "O":
            continue
        stored = values_of(held)
        column: Column = stored.spans if isinstance(stored, Text) else stored
        if isinstance(column, Ragged) and name not in padding.ragged:
            lengths = column.lengths if rows is None else column.lengths[rows]
            widths = batch_widths(lengths, sizes)
            row_bytes = widths * (math.prod(column.values.shape[1:]) * column.values.itemsize)
        elif is_object_column(column) and isinstance(first := next(iter(column)), np.ndarray):
            row_bytes = np.full(len(sizes), first.nbytes)
        else:
            continue
        total = row_bytes * sizes + (0 if total is None else total)
    return total


def cut_into_tasks(nbytes: Array) -> Iterator[tuple[int, int, int]]:
    """Given the bytes of each batch, the first batch, the end and the bytes of some tasks of about one size."""
    sizes = nbytes.tolist()
    most, start, held = sum(sizes) / (1 + sum(sizes) // task_bytes()), 0, 0
    for stop, size in enumerate(sizes, 1):
        held += size
        if held >= most > 0 or stop == len(sizes):
            yield start, stop, held
            start, held = stop, 0


def batch_length(batch: Any) -> int:
    """Of a list of rows, or a dict: the first axis that all its columns share, or else 1, so that it is never cut."""
    if isinstance(batch, list):
        return len(batch)
    lengths = {
        len(value) if isinstance(value, list | public.Ragged) or np.ndim(value) else 1 for value in batch.values()
    }
    return max(lengths.pop(), 1) if len(lengths) == 1 else 1


def slice_batch(batch: Any, start: int, stop: int) -> Any:
    if (start, stop) == (0, batch_length(batch)):
        return batch
    return batch[start:stop] if isinstance(batch, list) else {name: each[start:stop] for name, each in batch.items()}


def rows_in(block: Block) -> int:
    """`batch_length`, for a block that holds one batch."""
    return batch_length(next(block.rows(), {}))


def part_of(block: Block, start: int, stop: int) -> Block:
    """`slice_batch`, for a block that holds one batch."""
    batch = next(block.rows(), {})
    if (part := slice_batch(batch, start, stop)) is batch:
        return block
    return block.with_columns(
        {name: each[None] if isinstance(each, np.ndarray) else column_of([each]) for name, each in part.items()}
    )
