"""Bringing columns of any form into those that kernels take: numeric arrays, `Ragged` numbers and `Text`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline._columns.builder import as_value
from feedline._columns.column import (
    Array,
    Column,
    Ragged,
    as_ragged,
    is_object_column,
    object_column,
    offsets_of,
    tightened,
)
from feedline._columns.schema import NUMBER_TYPES
from feedline._columns.text import Stored, Text
from feedline._expr.type_rules import broadcast
from feedline.errors import SchemaError

# Asking a dtype for its name takes longer than a small kernel.
_NAMES = {np.dtype(name): name for name in NUMBER_TYPES}


class Irregular(Exception):
    """The rows are too unlike to be worked on together."""


def regular(column: Stored) -> Stored:
    """The same rows, with no Python object for any value. Raises `Irregular`."""
    if isinstance(column, Text) or not (values := values_of(column)).dtype.hasobject:
        return column
    if (text := Text.from_objects(column)) is not None:
        return text
    if not values.size:
        return _no_text(column)
    if (joined := tightened(column)) is not column:
        return regular(joined)
    kinds = set(map(type, values)) if is_object_column(column) else set()
    if len(kinds) == 1 and issubclass(kind := kinds.pop(), np.number | np.bool_):
        return np.fromiter(values, kind, len(values))
    raise Irregular


def _form(value: Any) -> object:
    return (value.dtype, value.ndim, value.shape[1:]) if type(value) is np.ndarray else type(value)


def alike_rows(columns: Sequence[Any]) -> list[Array]:
    """Row numbers, in groups of one form. So an empty list, which is float64, does not slow the rows around it."""
    groups: dict[object, list[int]] = {}
    for row, forms in enumerate(zip(*(map(_form, column) for column in columns if is_object_column(column)))):
        groups.setdefault(forms, []).append(row)
    return list(map(np.array, groups.values()))


def _no_text(column: Column) -> Text:
    return Text(np.zeros(0, np.uint8), shaped(column, np.zeros((0, 2), np.int64)))


def as_texts(columns: Sequence[Stored]) -> list[Text] | None:
    """None unless some are text, and the others have no values, as an empty list from user code has none."""
    others = [column for column in columns if not isinstance(column, Text)]
    if len(others) == len(columns) or not all(map(is_empty, others)):
        return None
    return [column if isinstance(column, Text) else _no_text(column) for column in columns]


def regular_row(value: Any) -> Stored:
    """A regular column of one row, which is never ragged."""
    value = as_value(value)
    try:
        return regular(
            np.asarray(value)[None] if isinstance(value, np.ndarray | np.generic) else object_column([value])
        )
    except Irregular:
        raise SchemaError(f"expected numbers, bytes or valid str, but found {value!r:.60}") from None


def values_of(column: Column) -> Array:
    return column.flat if isinstance(column, Ragged) else column


def is_empty(column: Stored) -> bool:
    """Whether no row has a value. The type of such a column is often an accident."""
    return not values_of(column.spans if isinstance(column, Text) else column).size


def element_of(column: Stored) -> str:
    """The type of a regular column's values, as a schema spells it."""
    if isinstance(column, Text):
        return "str" if column.is_str else "bytes"
    dtype = (column.values if isinstance(column, Ragged) else column).dtype
    return _NAMES.get(dtype) or dtype.name


def shaped(like: Stored, values: Array) -> Column:
    """A column of the shape of another, from an entry for each of that one's values."""
    if isinstance(like, Text):
        return values if isinstance(like.spans, np.ndarray) and like.spans.ndim == 2 else like.shaped(values)
    if isinstance(like, Ragged):
        return Ragged(values.reshape(like.flat.shape + values.shape[1:]), like.offsets - like.offsets[0])
    return values if like.ndim == 1 else values.reshape(like.shape + values.shape[1:])


def rank_of(column: Column) -> int:
    """The number of axes of a row."""
    return column.values.ndim if isinstance(column, Ragged) else column.ndim - 1


def aligned(columns: Sequence[Column]) -> tuple[list[Array], Array | None]:
    """Arrays that broadcast together as each row's values do, and the result's offsets if it is ragged."""
    shapes: Any = {column.shape if isinstance(column, np.ndarray) else None for column in columns}
    if len(shapes) == 1 and None not in shapes:
        return list(columns), None  # type: ignore[arg-type]
    rank = max(map(rank_of, columns))
    columns = [_of_rank(column, rank) for column in columns]
    if all(isinstance(column, np.ndarray) for column in columns):
        arrays, offsets = list(map(values_of, columns)), None
    else:
        lengths = _common_lengths(columns)
        arrays, offsets = [_stretched(column, lengths) for column in columns], offsets_of(lengths)
    if len(shapes := dict.fromkeys(array.shape[1:] for array in arrays)) > 1:
        broadcast(list(shapes))
    return arrays, offsets


def _of_rank(column: Column, rank: int) -> Column:
    if not (missing := rank - rank_of(column)):
        return column
    if isinstance(column, Ragged):
        raise Irregular
    return column[(slice(None), *[None] * missing)]


def _common_lengths(columns: Sequence[Column]) -> Array:
    each = [
        column.lengths if isinstance(column, Ragged) else np.full(len(column), column.shape[1])
        for column in columns
        if isinstance(column, Ragged) or column.shape[1] != 1
    ]
    lengths = each[0]
    for other in each[1:]:
        for row in np.flatnonzero((lengths != other) & (lengths != 1) & (other != 1))[:1]:
            broadcast([(int(lengths[row]),), (int(other[row]),)])
        lengths = np.where(lengths == 1, other, lengths)
    return lengths


def _stretched(column: Column, lengths: Array) -> Array:
    """The values end to end, with that of a row of one repeated to the row's length."""
    if isinstance(column, np.ndarray) and column.shape[1] == 1:
        return column[:1, 0] if is_constant(column) else np.repeat(column[:, 0], lengths, axis=0)
    rows = as_ragged(column)
    assert rows is not None
    own, values = rows.lengths, rows.flat
    return values if (own == lengths).all() else values.repeat(np.where(own == 1, lengths, 1).repeat(own), axis=0)


def repeated(row: Array, rows: int) -> Array:
    """A view of a contiguous column of one row. It is several times quicker than `np.broadcast_to`."""
    return np.ndarray((rows, *row.shape[1:]), row.dtype, row, 0, (0, *row.strides[1:]))


def is_constant(array: Array) -> bool:
    """Whether all rows are one row in memory."""
    return len(array) > 1 and not array.strides[0]
