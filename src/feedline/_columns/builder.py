"""Turning rows that user code made into blocks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from feedline._columns.column import ABSENT, Array, Column, Steps, copy_value, loose
from feedline.errors import SchemaError

_PYTHON_NUMBERS: dict[type, type] = {bool: np.bool_, int: np.int64, float: np.float64}
# Room for a whole batch is reserved on seeing its first row; past this it grows by doubling.
_RESERVED_BYTES = 64 << 20


def as_value(value: Any) -> Any:
    """The form that a value has in a row: a NumPy array or scalar, bytes, str, or a feature list.

    Text arrays become object arrays. What has no such form (None, a dict) is left as it is.
    """
    kind = type(value)
    if kind is bytes or kind is str or kind is Steps:
        return value
    if kind is int and not -(2**63) <= value < 2**63:
        return np.uint64(value) if 0 <= value < 2**64 else value
    if kind in _PYTHON_NUMBERS:
        return _PYTHON_NUMBERS[kind](value)
    if isinstance(value, np.str_ | np.bytes_):
        return value.item()
    if isinstance(value, np.generic):
        return value
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if isinstance(value, list | tuple | range):
        return _from_sequence(value)
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.ndim == 0:
            return array[()] if array.dtype.hasobject else as_value(array[()])
        return array.astype(object) if array.dtype.kind in "SUT" else array
    if isinstance(value, int | float):
        return as_value(int(value) if isinstance(value, int) else float(value))
    return value


def _from_sequence(items: list[Any] | tuple[Any, ...] | range) -> Any:
    if len(items) and isinstance(items[0], bytes | str):
        return loose(item.item() if isinstance(item, np.generic) else item for item in items)
    if len(items) and isinstance(items[0], np.ndarray) and items[0].ndim:
        return Steps(map(as_value, items))
    try:
        array = np.asarray(items)
    except ValueError:
        return Steps(np.atleast_1d(as_value(item)) for item in map(_boxed_text, items))
    # NumPy's fixed-width text drops trailing NULs, and rounds integers that fit no one type to floats.
    rounded = array.dtype.kind == "f" and array.size and abs(array).max() >= 2.0**63
    if array.dtype.kind in "SU" or (rounded and all(isinstance(item, int) for item in items)):
        return np.array(items, object)
    return array


def _boxed_text(item: Any) -> Any:
    return [item] if isinstance(item, bytes | str) else item


class _ColumnBuilder:
    """Writes values straight into one array while they agree in type and shape, then falls back to a list."""

    __slots__ = ("array", "count", "dtype", "kind", "shape", "values")

    def __init__(self, first: Any, absent: int, capacity: int) -> None:
        self.count = absent
        self.values: list[Any] = [ABSENT] * absent
        self.kind: type | None = None
        if not absent and isinstance(first, np.ndarray | np.generic):
            self.kind, self.dtype, self.shape = type(first), first.dtype, first.shape
            rows = max(1, min(capacity, _RESERVED_BYTES // max(first.nbytes, 1)))
            self.array: Array = np.empty((rows, *first.shape), first.dtype)

    def add(self, value: Any) -> None:
        if type(value) is self.kind and value.dtype == self.dtype and value.shape == self.shape:  # type: ignore[attr-defined]
            if self.count == len(self.array):
                self.array = np.concatenate([self.array, np.empty_like(self.array)])
            self.array[self.count] = value
        else:
            if self.kind is not None:
                self.values, self.kind = list(self.array[: self.count].copy()), None
                del self.array
            self.values.append(copy_value(value))
        self.count += 1

    def finish(self) -> Column:
        if self.kind is None:
            return loose(self.values)
        filled = self.array[: self.count]
        return filled if 2 * self.count >= len(self.array) else filled.copy()


class RowCollector:
    """Collects rows as columns. Each array is copied as it is added, so its maker may reuse it."""

    def __init__(self, expected_rows: int) -> None:
        self.count = 0
        self._capacity = expected_rows
        self._builders: dict[str, _ColumnBuilder] = {}

    def add(self, row: Mapping[str, Any]) -> None:
        """Add a row, or raise and add nothing."""
        if type(row) is not dict and not isinstance(row, Mapping):
            raise SchemaError(f"a row must be a dict from column name to value, such as {{'x': ...}}; got {row!r:.60}")
        values = [
            value if type(value) is np.ndarray and value.ndim and value.dtype.kind in "iufb" else as_value(value)
            for value in row.values()
        ]
        builders = self._builders
        if row.keys() != builders.keys():
            self._admit(dict(zip(row, values)))
        for name, value in zip(row, values):
            builders[name].add(value)
        self.count += 1

    def _admit(self, row: dict[str, Any]) -> None:
        """Start the columns that this row is the first to have, and pass over those that it lacks."""
        for name in row:
            if not isinstance(name, str):
                raise SchemaError(f"a column's name must be a str; got {name!r:.60}")
        for name, builder in self._builders.items():
            if name not in row:
                builder.add(ABSENT)
        for name, value in row.items():
            if name not in self._builders:
                self._builders[name] = _ColumnBuilder(value, self.count, self._capacity)

    def finish(self) -> dict[str, Column]:
        """The columns so far. The collector starts again, empty."""
        columns = {name: builder.finish() for name, builder in self._builders.items()}
        self.count, self._builders = 0, {}
        return columns


def column_of(values: Sequence[Any]) -> Column:
    """A column with one of the values in each row."""
    if not len(values):
        return np.empty(0)
    builder = _ColumnBuilder(as_value(values[0]), 0, len(values))
    for value in values:
        builder.add(as_value(value))
    return builder.finish()
