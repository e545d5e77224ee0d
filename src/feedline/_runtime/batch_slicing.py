"""Counting and slicing the rows within one batch."""

from __future__ import annotations

from typing import Any

import numpy as np

from feedline._columns.block import Block
from feedline._columns.builder import column_of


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
