"""Rows that are sure to be storable, kept as bytes so that a writer can encode many at once."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from feedline._columns.builder import as_value
from feedline._columns.cast import cast_exactly, cast_for_writing
from feedline._columns.column import Array, Column, Ragged, object_column

ColumnTypes: TypeAlias = tuple[tuple[str, np.dtype[Any] | None], ...]
"""Each column's name, and the type of its numbers or None for text."""
PlainRow: TypeAlias = tuple[ColumnTypes, list[bytes]]

_NUMPY_NUMBERS = frozenset({np.int32, np.int64, np.float32, np.float64})
_CODES = {np.dtype(name): code for name, code in {"int32": "i", "int64": "q", "float32": "f", "float64": "d"}.items()}
# Below this, float32 moves no value by 0.5.
_SURELY_CLOSE = 2.0**23


def plain_numbers(value: Any, dtype: np.dtype[Any], round_floats: bool) -> tuple[bytes, tuple[int, ...]]:
    """The bytes and the shape of a value as `dtype`. Raises ValueError unless it surely fits."""
    if type(value) in _NUMPY_NUMBERS and value.dtype != dtype:
        value = value.item()
    kind = type(value)
    if (kind is int or kind is float or kind is list) and (code := _CODES.get(dtype)):
        # `struct` checks the range of Python's numbers far sooner than NumPy can.
        items, kinds = (value, set(map(type, value))) if kind is list else ([value], {kind})
        if kinds <= ({int} if code in "iq" else {float}):
            layout = f"={len(items)}{code}"
            try:
                data = struct.pack(layout, *items)
            except (struct.error, OverflowError) as error:
                raise ValueError(error) from None
            close = code != "f" or (round_floats and max(map(abs, items), default=0) < _SURELY_CLOSE)
            if close or list(struct.unpack(layout, data)) == items:
                return data, (len(items),) if kind is list else ()
    value = as_value(value)
    if not isinstance(value, np.ndarray | np.generic):
        raise ValueError("not numbers")
    if value.dtype != dtype:
        value = _cast(np.asarray(value), dtype, round_floats)
    return value.tobytes(), value.shape


def _cast(values: Array, dtype: np.dtype[Any], round_floats: bool) -> Array:
    """A checked cast, with short cuts for the small arrays of one row."""
    if values.dtype.kind == dtype.kind and values.itemsize < dtype.itemsize:
        return values.astype(dtype)
    if values.dtype.kind in "iu" and dtype.kind == "i" and ((narrow := values.astype(dtype)) == values).all():
        return narrow
    return cast_for_writing(values, dtype) if round_floats else cast_exactly(values, dtype)


def plain_columns(types: ColumnTypes, rows: Sequence[list[bytes]]) -> dict[str, Column]:
    """The columns of such rows, with each row's numbers flat."""
    columns: dict[str, Column] = {}
    for (name, dtype), values in zip(types, zip(*rows)):
        if dtype is None:
            columns[name] = object_column(values)
        else:
            sizes = np.fromiter(map(len, values), np.int64, len(values))
            columns[name] = Ragged.from_lengths(np.frombuffer(b"".join(values), dtype), sizes // dtype.itemsize)
    return columns
