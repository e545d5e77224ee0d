"""Turning rows that user code made into blocks."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from feedline._columns.column import (
    ABSENT,
    Array,
    Column,
    FeatureList,
    copy_value,
    is_object_column,
    new_array,
    object_column,
    value_size,
)
from feedline._columns.nested import MapValue
from feedline._columns.ragged import Ragged
from feedline._core import set_row
from feedline._settings import settings
from feedline.errors import SchemaError

_PYTHON_NUMBERS: dict[type, type] = {bool: np.bool_, int: np.int64, float: np.float64}
# Room for a whole batch is reserved on seeing its first row; past this it grows by doubling.
_RESERVED_BYTES = 64 << 20


def as_value(value: Any) -> Any:
    """The form that a value has in a row: a NumPy array or scalar, bytes, str, a feature list or a `Ragged`.

    Text arrays become object arrays. What has no such form (None, a dict, a map) is left as it is.
    """
    kind = type(value)
    if kind is np.ndarray and value.ndim and value.dtype.kind in "iufbO":
        return value
    if kind is bytes or kind is str or kind is FeatureList or kind is np.int64 or kind is np.float32:
        return value
    if kind is int and not -(2**63) <= value < 2**63:
        return np.uint64(value) if 0 <= value < 2**64 else value
    if kind in _PYTHON_NUMBERS:
        return _PYTHON_NUMBERS[kind](value)
    if isinstance(value, np.str_ | np.bytes_):
        return value.item()
    if isinstance(value, np.generic | MapValue):
        return value
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if isinstance(value, list | tuple | range):
        return _from_sequence(value)
    if isinstance(value, Ragged):
        # Its parts may be tensors, or may have been replaced since it was checked.
        return Ragged(as_value(value.values), as_value(value.offsets))
    if hasattr(value, "__array__"):
        if isinstance(value, np.ndarray) and np.any(getattr(value, "mask", False)):
            raise SchemaError("a masked array would lose its mask", "call filled(), or add the mask as a column")
        array = np.asarray(value)
        if array.ndim == 0:
            return array[()] if array.dtype.hasobject else as_value(array[()])
        return array.astype(object) if array.dtype.kind in "SUT" else array
    if isinstance(value, int | float):
        return as_value(int(value) if isinstance(value, int) else float(value))
    return value


def _from_sequence(items: list[Any] | tuple[Any, ...] | range) -> Any:
    if len(items) and isinstance(items[0], bytes | str | MapValue | Ragged):
        return object_column(item.item() if isinstance(item, np.generic) else item for item in items)
    if len(items) and isinstance(items[0], np.ndarray) and items[0].ndim:
        return FeatureList(map(as_value, items))
    try:
        array = np.asarray(items)
    except ValueError:
        return _uneven(items)
    # NumPy's fixed-width text drops trailing NULs, and rounds large integers that stand beside floats.
    if array.dtype.kind in "SU" or (array.dtype == np.float64 and (abs(array) >= 2.0**53).any()):
        exact = np.array(items, object)
        if array.dtype.kind in "SU" or any(isinstance(item, int) and float(item) != item for item in exact.flat):
            return exact
    return array


def _uneven(items: Iterable[Any]) -> Any:
    """A feature list if each item can be a step, and otherwise the items as they are."""
    if not any(item is None or isinstance(item, dict | MapValue) for item in items):
        with contextlib.suppress(ValueError):
            return FeatureList(np.atleast_1d(as_value(item)) for item in map(_boxed_text, items))
    return object_column(items)


def _boxed_text(item: Any) -> Any:
    return [item] if isinstance(item, bytes | str) else item


class RowCollector:
    """Collects rows as columns. Each array is copied as it is added, so its maker may reuse it.

    Values go straight into one array for as long as they agree in type and shape; then into an object column.
    """

    def __init__(self, expected_rows: int, batch_rows: int | None = None, *, lends: bool = False) -> None:
        """With `lends`, a lone row is not copied: its columns are used up before its maker runs again."""
        self.count, self._lends = 0, lends
        self._expected = expected_rows
        self.limit = expected_rows
        """The count at which to `finish`. Given `batch_rows`, it falls to a multiple of that if the rows are large."""
        self._batch_rows = batch_rows or expected_rows or 1
        self._room, self._spare_bytes = 0, settings.block_bytes
        self._arrays: dict[str, Array] = {}
        # For each column: its name and array, and the class, dtype and shape of a value that it can take as it is.
        self._layout: list[tuple[str, Array, type | None, Any, Any]] = []

    def add(self, row: Mapping[str, Any]) -> None:
        """Add a row, or raise and add nothing."""
        count = self.count
        if count < self._room and type(row) is dict and len(row) == len(self._layout):
            try:
                for name, array, kind, dtype, shape in self._layout:
                    value = row[name]
                    if shape and set_row(array, count, value):
                        continue
                    if kind is None:
                        plain = type(value) is bytes or type(value) is str
                        array[count] = value = value if plain else copy_value(as_value(value))
                        if self.limit > self._batch_rows:
                            self._spare_bytes -= len(value) if plain else value_size(value)
                            if self._spare_bytes < 0:
                                self._end_with(count + 1)
                    elif type(value) is kind and (not shape or (value.shape == shape and value.dtype is dtype)):  # type: ignore[attr-defined]
                        array[count] = copy_value(value) if shape and dtype.hasobject else value
                    else:
                        break
                else:
                    self.count = count + 1
                    return
            except (KeyError, OverflowError):
                pass
        self._add_unusual(row)

    def _add_unusual(self, row: Mapping[str, Any]) -> None:
        if type(row) is not dict and not isinstance(row, Mapping):
            hint = "Name the parts of a tuple, as in {'x': x, 'y': y}" if isinstance(row, tuple) else ""
            raise SchemaError(
                f"a row must be a dict from column name to value, such as {{'x': ...}}; got {row!r:.60}", hint
            )
        values = {name: as_value(value) for name, value in row.items()}
        for name in values:
            if not isinstance(name, str):
                raise SchemaError(f"a column's name must be a str; got {name!r:.60}")
        if self._expected == 1 and not self.count:
            # Rows that are wanted one at a time are worth no layout.
            self._arrays = {name: _alone(value, self._lends) for name, value in values.items()}
            self._room = self.count = 1
            return
        if self.limit > self._batch_rows:
            row_bytes = sum(map(value_size, values.values()))
            self._spare_bytes -= row_bytes
            self._end_with(self.count + 1 + max(self._spare_bytes, 0) // max(row_bytes, 1))
        if self.count == self._room:
            self._grow(sum(getattr(value, "nbytes", 0) for value in values.values()))
        self._layout = [
            self._store(name, values.get(name, ABSENT), type(row.get(name))) for name in self._arrays | values
        ]
        self.count += 1

    def _end_with(self, rows: int) -> None:
        """A batch is held whole in any case, and cutting it would cost a copy."""
        self.limit = min(self.limit, rows + -rows % self._batch_rows)

    def _grow(self, row_bytes: int) -> None:
        self._room = 2 * self._room or max(1, min(self.limit, _RESERVED_BYTES // max(row_bytes, 8)))
        for name, array in self._arrays.items():
            self._arrays[name] = new_array((self._room, *array.shape[1:]), array.dtype)
            self._arrays[name][: self.count] = array

    def _store(self, name: str, value: Any, given: type) -> tuple[str, Array, type | None, Any, Any]:
        array, count = self._arrays.get(name), self.count
        is_array = isinstance(value, np.ndarray | np.generic)
        if array is None:
            dense = is_array and not count
            array = new_array((self._room, *value.shape), value.dtype) if dense else np.full(self._room, ABSENT)
        elif not is_object_column(array) and not (
            is_array and value.dtype == array.dtype and value.shape == array.shape[1:]
        ):
            array = object_column([*array[:count].copy(), *[ABSENT] * (self._room - count)])
        self._arrays[name] = array
        if is_object_column(array):
            array[count] = copy_value(value)
            return name, array, None, None, None
        array[count] = copy_value(value) if array.dtype.hasobject else value
        # A class stands for one dtype if it is a NumPy number's, or that of the Python number that became this one.
        plain = _PYTHON_NUMBERS.get(given) is type(value) or (given is type(value) and array.dtype.kind in "biufc")
        return name, array, np.ndarray if value.ndim else given if plain else _Never, value.dtype, value.shape

    def finish(self) -> dict[str, Column]:
        """The columns so far. The collector starts again, empty."""
        arrays, count, room = self._arrays, self.count, self._room
        self.count, self._room, self._arrays, self._layout = 0, 0, {}, []
        self.limit, self._spare_bytes = self._expected, settings.block_bytes
        if count == room:
            return dict(arrays)
        return {name: array[:count] if 2 * count >= room else array[:count].copy() for name, array in arrays.items()}


class _Never:
    """The class of no value."""


def _alone(value: Any, lends: bool) -> Array:
    if lends and type(value) is np.ndarray and value.flags.carray:
        return value[None]
    if not isinstance(value, np.ndarray | np.generic):
        return object_column([copy_value(value)])
    return np.array(copy_value(value) if value.dtype.hasobject else value, order="C")[None]


def column_of(values: Sequence[Any]) -> Column:
    """A column with one of the values in each row."""
    collector = RowCollector(len(values))
    for value in values:
        collector.add({"": value})
    return collector.finish().get("", np.empty(0))
