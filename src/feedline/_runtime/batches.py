"""Making blocks of batches, and measuring them."""

from __future__ import annotations

import numpy as np

from feedline._columns.block import Block
from feedline._columns.collate import Padding, collate, is_dense
from feedline._columns.column import (
    ABSENT,
    Column,
)
from feedline.errors import SchemaError, costing


def make_batches(block: Block, size: int, padding: Padding) -> list[Block]:
    """Group a whole number of batches. Columns that are already even are only reshaped."""
    count = len(block) // size
    arrays = {name: each for name, each in block.columns.items() if isinstance(each, np.ndarray)}
    if len(arrays) == len(block.columns) and all(map(is_dense, arrays.values())):
        columns: dict[str, Column] = {name: each.reshape(count, size, *each.shape[1:]) for name, each in arrays.items()}
        return [Block(columns, block.row_ids[::size])]
    return [_collated(block.slice(start, start + size), padding) for start in range(0, len(block), size)]


def _collated(rows: Block, padding: Padding) -> Block:
    try:
        stacked = {name: collate(name, column, padding, rows.where) for name, column in rows.columns.items()}
    except SchemaError as error:
        return Block.error_row(costing(error, len(rows)))
    return Block({name: each[None] for name, each in stacked.items() if each is not ABSENT}, rows.row_ids[:1])
