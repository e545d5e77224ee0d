"""Between the values of feedline's rows and the arrays that MindSpore programs see."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from feedline import Field
from feedline._internal import Array, Column, Ragged, cast_exactly, is_object_column, object_column
from feedline.compat.mindspore.common._tensor import holding

_SCALARS = (np.generic, bytes, str)
_PLAIN = frozenset({int, float, str, bytes, np.int32, np.int64, np.float32, np.float64})


def to_numpy(value: Any) -> Any:
    """An array, 0-d for a scalar and of fixed width for text. A dict stays one, and a batch of them becomes one."""
    if type(value) is np.ndarray and not value.dtype.hasobject:
        return value
    if isinstance(value, np.ndarray):
        if value.size and isinstance(value.flat[0], dict):
            items = list(value.flat)
            stacked = {key: np.stack([np.asarray(item[key]) for item in items]) for key in items[0]}
            return {key: each.reshape(*value.shape, *each.shape[1:]) for key, each in stacked.items()}
        return np.array(value.tolist(), None if value.size else str).reshape(value.shape)
    return np.asarray(value) if isinstance(value, _SCALARS) else value


def to_tensor(value: Any, borrowed: bool = True) -> Any:
    """Text stays an array."""
    value = np.asarray(value)
    return value if value.dtype.kind in "SU" else holding(value, borrowed)


def from_user(value: Any) -> Any:
    """What a source or a function returned, for a row. A list is one array, never a feature list."""
    if type(value) is np.ndarray and value.dtype.kind != "S":
        return value if value.ndim else value[()]
    if type(value) in _PLAIN:
        return value
    if isinstance(value, (list, tuple)) or hasattr(value, "getbands"):  # The latter is a PIL image.
        return np.asarray(value)
    if value is None:
        raise TypeError("a column's value cannot be None; is a return missing?")
    if hasattr(value, "asnumpy"):
        return value.asnumpy()
    # Fixed-width bytes would lose their trailing NULs on the way to a Python value.
    if isinstance(value, np.ndarray) and value.dtype.kind == "S" and value.size == 1:
        return np.array([value.tobytes()], object).reshape(value.shape)
    return value


def as_bytes(values: Sequence[bytes] | Column) -> Ragged:
    """A uint8 vector for each of the values."""
    lengths = np.fromiter(map(len, values), np.int64, len(values))
    return Ragged.from_lengths(np.frombuffer(bytearray().join(values), np.uint8), lengths)  # type: ignore[arg-type]


def as_numbers(column: Column) -> Column:
    """Stored features as they are, but bytes as uint8."""
    if not (column.values if isinstance(column, Ragged) else column).dtype.hasobject:
        return column
    if isinstance(column, np.ndarray) and column.shape[1:] == (1,):
        return as_bytes(column[:, 0])
    if not is_object_column(column):
        return as_bytes(list(map(_side_by_side, column)))
    return object_column(next(iter(as_numbers(row[None]))) for row in column)


def _side_by_side(values: Array) -> bytes:
    """MindSpore pads a feature's byte strings with spaces to the longest."""
    width = max(map(len, values), default=0)
    return b"".join(value.ljust(width) for value in values)


def repeated(value: Any, field: Field, count: int) -> Array:
    if field.dtype.hasobject:
        return object_column([value] * count)
    array = cast_exactly(np.asarray(value), field.dtype, round_floats=True)
    return np.repeat(array.reshape([-1 if axis is None else axis for axis in field.shape])[None], count, 0)


def names_of(columns: str | Iterable[str] | None) -> list[str] | None:
    if columns is None:
        return None
    names = [columns] if isinstance(columns, str) else list(columns)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"column names must be str; got {names!r:.60}")
    if len(set(names)) != len(names) or "" in names:
        raise ValueError(f"column names must differ, and not be empty; got {names!r:.60}")
    return names
