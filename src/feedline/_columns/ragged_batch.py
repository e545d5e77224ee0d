"""Joining the rows of a column into one batch without padding."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from feedline._columns import column as col
from feedline._columns.column import ABSENT, Array, Column
from feedline._columns.ragged import Ragged
from feedline._columns.text import Stored, plain
from feedline.errors import SchemaError


def ragged_batch(name: str, column: Stored, where: Callable[[int], str]) -> Array | None:
    """A column with one row, which holds all these rows as a `Ragged`. None if no row has the key.

    The values are not copied if they already lie end to end.
    """
    rows = _joined(name, plain(column), where)
    return None if rows is None else col.object_column([Ragged(rows.flat, rows.offsets - rows.offsets[0])])


def _joined(name: str, column: Column, where: Callable[[int], str]) -> col.Ragged | None:
    if isinstance(column, col.Ragged):
        return column
    if column.ndim > 1:
        count, length, *shape = column.shape
        return col.Ragged(column.reshape(count * length, *shape), np.arange(count + 1, dtype=np.int64) * length)
    values: list[Any] = list(column)
    if all(value is ABSENT for value in values):
        return None
    for row, value in enumerate(values):
        if not isinstance(value, np.ndarray):
            raise SchemaError(f"column {name!r} must be an array to be ragged, but is not in {where(row)}")
    return col.Ragged.from_rows(values)
