"""Making blocks of batches, and counting and slicing the rows within one."""

from __future__ import annotations

from typing import Any

import numpy as np

from feedline._columns.block import Block
from feedline._columns.builder import column_of
from feedline._columns.collate import Padding, collate, is_dense
from feedline._columns.column import ABSENT, Column
from feedline._columns.ragged_batch import ragged_batch
from feedline.errors import SchemaError, costing


def make_batches(block: Block, size: int, padding: Padding) -> list[Block]:
    """Group a whole number of batches. Columns that are already even are only reshaped."""
    count = len(block) // size
    arrays = {name: each for name, each in block.columns.items() if isinstance(each, np.ndarray)}
    if not padding.ragged and len(arrays) == len(block.columns) and all(map(is_dense, arrays.values())):
        columns: dict[str, Column] = {name: each.reshape(count, size, *each.shape[1:]) for name, each in arrays.items()}
        return [Block(columns, block.row_ids[::size])]
    return [_collated(block.slice(start, start + size), padding) for start in range(0, len(block), size)]


def _collated(rows: Block, padding: Padding) -> Block:
    columns: dict[str, Column] = {}
    try:
        for name, column in rows.columns.items():
            if name in padding.ragged:
                if (joined := ragged_batch(name, column, rows.where)) is not None:
                    columns[name] = joined
            elif (stacked := collate(name, column, padding, rows.where)) is not ABSENT:
                columns[name] = stacked[None]
    except SchemaError as error:
        return Block.error_row(costing(error, len(rows)))
    return Block(columns, rows.row_ids[:1])


def batch_length(batch: Any) -> int:
    """Of a list of rows, or a dict: the first axis that all its columns share, or else 1, so that it is never cut."""
    if isinstance(batch, list):
        return len(batch)
    lengths = {len(value) if isinstance(value, list) or np.ndim(value) else 1 for value in batch.values()}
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
