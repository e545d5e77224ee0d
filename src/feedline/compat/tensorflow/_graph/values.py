"""The values of one tensor over a block of rows.

A plain array is *shared*: the same in every row. The other forms have a value for each row.
"""

from __future__ import annotations

import abc
import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from feedline._columns.column import Array, Column, Ragged, is_object_column, object_column
from feedline.compat.tensorflow._graph.tensor import boxed


@dataclass(frozen=True, eq=False)
class Rows:
    """One shape in all rows. The first axis of `data` is the rows."""

    data: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape[1:])


@dataclass(frozen=True, eq=False)
class Uneven:
    """Arrays whose shapes may differ, as a Ragged or a loose column."""

    column: Column


class Deferred(abc.ABC):
    """Work put off, so that the operations which follow can be fused with it."""

    @abc.abstractmethod
    def force(self) -> Rows | Uneven: ...

    def followed_by(self, name: str, inputs: Sequence[Value], attributes: Mapping[str, Any]) -> Value | None:
        """The result of the named operation, which has this among its inputs, if it can be had without forcing."""
        return None

    def fill(self, out: Array) -> None:
        """Write the rows, which all have the shape of those of `out`."""
        out[...] = as_column(self.force(), len(out))


Value: TypeAlias = Array | Rows | Uneven | Deferred


def from_column(column: Column) -> Rows | Uneven:
    if isinstance(column, Ragged):
        return Uneven(column)
    if is_object_column(column) and not set(map(type, column)).isdisjoint(_NUMPY_TYPES):
        return from_rows([value if isinstance(value, np.ndarray) else _scalar(value) for value in column])
    return Rows(column)


_NUMPY_TYPES = {np.ndarray, *np.sctypeDict.values()}


def _scalar(value: object) -> Array:
    return np.asarray(value) if isinstance(value, np.generic) else boxed(value)


def from_rows(arrays: Sequence[Array]) -> Rows | Uneven:
    even = all(array.shape == arrays[0].shape for array in arrays)
    return Rows(np.stack(arrays)) if even else Uneven(object_column(arrays))


def each_row(value: Value, count: int) -> Iterable[Array]:
    if isinstance(value, Deferred):
        return each_row(value.force(), count)
    if isinstance(value, Rows):
        return (value.data[row, ...] for row in range(count))
    return value.column if isinstance(value, Uneven) else itertools.repeat(value, count)


def as_column(value: Value, count: int) -> Column:
    """A column for the engine. It may share memory with the value."""
    if isinstance(value, Deferred):
        return as_column(value.force(), count)
    if isinstance(value, Rows):
        return value.data
    if isinstance(value, Uneven):
        ragged = isinstance(value.column, Ragged)
        return value.column if ragged else object_column(row if row.ndim else row[()] for row in value.column)
    return np.repeat(value[None], count, axis=0)


def some_rows(value: Value, rows: Array) -> Value:
    if isinstance(value, Deferred):
        return some_rows(value.force(), rows)
    if isinstance(value, Rows):
        return Rows(value.data[rows])
    return Uneven(value.column[rows]) if isinstance(value, Uneven) else value
