"""Tools for block rules over rows that differ in length, as sequences of tokens do."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from feedline._internal import Array, Ragged, padded
from feedline.compat.tensorflow._graph.values import Rows, Uneven, Value, row_count, uneven_rows
from feedline.compat.tensorflow._ops.array_utils import as_ragged, rows_from_lengths

_MOST_PADDED_PER_VALUE = 8


def is_worth_padding(lengths: Array) -> bool:
    return bool(lengths.max() * len(lengths) <= _MOST_PADDED_PER_VALUE * lengths.sum())


def padded_vectors(value: Value, fill: Callable[[np.dtype[Any]], Any]) -> tuple[Array, Array] | None:
    """Vectors of numbers as one matrix, and their lengths. `fill` gives the pad for a dtype, or None to decline."""
    rows = uneven_rows(value)
    if rows is None or rows.values.ndim != 1 or rows.values.dtype.kind not in "biuf":
        return None
    if (pad := fill(rows.values.dtype)) is None or not is_worth_padding(rows.lengths):
        return None
    return padded(rows, int(rows.lengths.max()), np.full(1, pad, rows.values.dtype)), rows.lengths


def holds_value(width: int, lengths: Array) -> Array:
    return np.arange(width) < lengths[:, None]


def unpadded(rows: Array, lengths: Array) -> Rows | Uneven:
    return rows_from_lengths(rows[holds_value(rows.shape[1], lengths)], lengths)


def all_ragged(*values: Value) -> list[Ragged] | None:
    if not (count := row_count(*values)):
        return None
    found = [rows for value in values if (rows := as_ragged(value, count)) is not None]
    return found if len(found) == len(values) else None


def places_in_all(indices: Array, counts: Array, lengths: Array) -> Array | None:
    """Indices into rows of these lengths, as indices into all the rows end to end. Each row has `counts` of them.

    None if any is outside its row, so that the loop over the rows reports it as the user wrote it.
    """
    if indices.dtype.kind != "i" or (indices < 0).any() or (lengths.repeat(counts) <= indices.T).any():
        return None
    return (indices.T + (lengths.cumsum() - lengths).repeat(counts)).T  # type: ignore[no-any-return]
