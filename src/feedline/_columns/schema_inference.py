"""What the columns of a dataset hold, and their types, found a block at a time."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from feedline._columns.column import ABSENT, Array, Column, FeatureList, Ragged, is_object_column, object_column
from feedline._columns.nested import TypeInference, common_number, holds_objects
from feedline._columns.schema import NUMBER_TYPES, TEXT_TYPES, Field, Shape, type_string
from feedline.errors import SchemaError, cause_and_hints

Bounds = tuple[int, int]
"""The least and the most."""


@dataclass
class ColumnProfile:
    """One column. For a feature list, `length` is that of its steps."""

    kinds: set[str] = dataclasses.field(default_factory=set)
    shapes: dict[int, Shape] = dataclasses.field(default_factory=dict)
    """For each number of axes that occurs, the shape, with None where it varies."""
    length: Bounds | None = None
    steps: Bounds | None = None
    present: int = 0
    empty: int = 0
    """The rows with an empty array, whose type and axes are often an accident."""
    fallback: Field = dataclasses.field(default_factory=lambda: Field("bytes"))
    """The type, should no row have a value."""
    inference: TypeInference = dataclasses.field(default_factory=TypeInference)
    nested: bool = False
    """Whether some value is more than an array or a feature list, so that only `inference` can tell the type."""

    @classmethod
    def of(cls, field: Field, rows: int) -> ColumnProfile:
        """A column that is read under a schema."""
        length = (1, 1) if set(field.shape) <= {1} else None
        return cls({field.type}, {len(field.shape): field.shape}, length, present=rows, fallback=field)

    @property
    def field(self) -> Field | None:
        """The type that holds every value as it is, if there is one."""
        if not self.kinds or self.fallback.nested:
            return self.fallback
        if self.nested:
            with contextlib.suppress(ValueError, SchemaError):
                return Field(self.inference.type_string())
            return None
        if len(self.shapes) > 1 or (element := _common_type(self.kinds)) is None:
            return None
        (shape,) = self.shapes.values()
        if self.empty and not shape:
            return None
        return Field(type_string(element, (None, *shape[1:]) if self.empty else shape))

    def describe(self) -> str:
        if self.field:
            return str(self.field)
        if self.nested:
            try:
                self.inference.type_string()
            except ValueError as error:
                return f"of no one type ({cause_and_hints(error)[0]})"
        uneven = len(self.shapes) > 1 or (self.empty and 0 in self.shapes)
        return " or ".join(sorted(self.kinds)) + (", with differing numbers of axes" if uneven else "")

    def add(self, column: Column) -> None:
        values = [column.flat] if isinstance(column, Ragged) else column if column.dtype.hasobject else column[:1]
        self.inference.add(values)
        self.nested = self.nested or holds_objects(values)
        if isinstance(column, Ragged):
            self.present += len(column)
            lengths, counts = np.unique(column.lengths, return_counts=True)
            self._add_kinds(column.flat)
            for length, rows in zip(lengths.tolist(), counts.tolist()):
                self._add_shape((length, *column.values.shape[1:]), column.values.dtype, rows)
        elif not is_object_column(column) or set(map(type, column)) <= {bytes, str}:
            self.present += len(column)
            self._add_kinds(column)
            self._add_shape(column.shape[1:], column.dtype, len(column))
        else:
            for value in column:
                self._add_value(value)

    def _add_value(self, value: Any) -> None:
        if value is ABSENT:
            return
        self.present += 1
        if isinstance(value, FeatureList):
            self.steps = _widened(self.steps, len(value))
            self.empty += not value
            for step in value:
                self._add_kinds(step := object_column(step) if isinstance(step, list) else np.asarray(step))
                self._merge((len(value), *step.shape))
                self.length = _widened(self.length, step.size)
        elif isinstance(value, np.ndarray):
            self._add_kinds(value)
            self._add_shape(value.shape, value.dtype, 1)
        else:
            self.kinds.add(type(value).__name__)
            self._add_shape((), np.dtype(object), 1)

    def _add_kinds(self, values: Array) -> None:
        if values.dtype.hasobject:
            self.kinds.update(kind.__name__ for kind in set(map(type, values.flat)))
        elif values.size:
            self.kinds.add(values.dtype.name)

    def _add_shape(self, shape: Sequence[int], dtype: np.dtype[Any], rows: int) -> None:
        self.length = _widened(self.length, math.prod(shape))
        if shape and not shape[0]:
            self.empty += rows
            if not self.fallback.nested:
                self.fallback = Field(type_string("bytes" if dtype.hasobject else dtype.name, (None, *shape[1:])))
        else:
            self._merge(tuple(shape))

    def _merge(self, shape: Shape) -> None:
        known = self.shapes.setdefault(len(shape), shape)
        if known != shape:
            self.shapes[len(shape)] = tuple(one if one == other else None for one, other in zip(known, shape))


def _widened(bounds: Bounds | None, number: int) -> Bounds:
    return (min(bounds[0], number), max(bounds[1], number)) if bounds else (number, number)


def _common_type(kinds: set[str]) -> str | None:
    if kinds <= set(TEXT_TYPES):
        return min(kinds)
    common = common_number(kinds) if kinds <= set(NUMBER_TYPES) else None
    return common if common in kinds else None


class DatasetProfile(NamedTuple):
    rows: int
    columns: dict[str, ColumnProfile]
