"""The values of one tensor over a block of rows.

A plain array is *shared*: the same in every row. The other forms have a value for each row.
"""

from __future__ import annotations

import abc
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from feedline._internal import Array, Column, Ragged, concat_columns, is_object_column, new_array, object_column
from feedline.compat.tensorflow._graph.tensor import array_or_boxed

# Up to this length, copying vectors into one array costs less than one more loop over them.
_LONGEST_JOINED = 4096


@dataclass(frozen=True, eq=False)
class Rows:
    """One shape in all rows. The first axis of `data` is the rows."""

    data: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape[1:])


@dataclass(frozen=True, eq=False)
class Uneven:
    """Arrays whose shapes may differ, as a Ragged or an object column."""

    column: Column


class Deferred(abc.ABC):
    """Work put off, so that the operations which follow can be fused with it."""

    divisible = False
    """Whether `take` leaves the work undone, so that it can stay put off through a conditional."""

    @abc.abstractmethod
    def force(self) -> Rows | Uneven: ...

    def fill(self, out: Array) -> None:
        """Write the rows, which all have the shape of those of `out`."""
        out[...] = as_column(self.force(), len(out))

    def keep(self) -> None:  # noqa: B027
        """It is about to be used more than once, so any work that is too costly to repeat is done now."""

    def take(self, rows: Array) -> Value:
        """Those rows, which are in rising order."""
        return some_rows(self.force(), rows)

    def merged(self, rows: Sequence[Array], parts: Sequence[Value]) -> Value | None:
        """The inverse of `take`, if it can be had without forcing. This is one of the parts."""
        return None


Value: TypeAlias = Array | Rows | Uneven | Deferred


def from_column(column: Column) -> Rows | Uneven:
    if isinstance(column, Ragged):
        return Uneven(column)
    if is_object_column(column) and any(issubclass(kind, np.ndarray | np.generic) for kind in set(map(type, column))):
        return from_rows(list(map(array_or_boxed, column)))
    return Rows(column)


def stacked(arrays: Sequence[Array], axis: int = 0) -> Array:
    """`np.stack`, in recycled memory."""
    shape = arrays[0].shape
    dtype = np.result_type(*{array.dtype for array in arrays})
    return np.stack(arrays, axis, out=new_array((*shape[:axis], len(arrays), *shape[axis:]), dtype))


def from_rows(arrays: Sequence[Array]) -> Rows | Uneven:
    if len(shapes := {array.shape for array in arrays}) == 1:
        return Rows(stacked(arrays))
    short_vectors = all(len(shape) == 1 and shape[0] <= _LONGEST_JOINED for shape in shapes)
    return Uneven(Ragged.from_rows(arrays) if short_vectors else object_column(arrays))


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
        return value.take(rows)
    if isinstance(value, Rows):
        return Rows(value.data[rows])
    return Uneven(value.column[rows]) if isinstance(value, Uneven) else value


def merge_rows(groups: Sequence[Array], results: Sequence[Sequence[Column]]) -> tuple[Value, ...]:
    """The inverse of `some_rows`: each group of row numbers has a column for each of the values."""
    order = np.argsort(np.concatenate(groups))
    return tuple(from_column(concat_columns(parts)[order]) for parts in zip(*results))


def merge_values(groups: Sequence[Array], parts: Sequence[Value]) -> Value:
    """`merge_rows` for one value, which stays deferred if it can."""
    for part in parts:
        if isinstance(part, Deferred) and (merged := part.merged(groups, parts)) is not None:
            return merged
    return merge_rows(groups, [[as_column(part, len(rows))] for rows, part in zip(groups, parts)])[0]


def row_count(*values: Value) -> int:
    """The rows of a block, or 0 if every value is shared or deferred."""
    sized = (each.data if isinstance(each, Rows) else each.column for each in values if isinstance(each, Rows | Uneven))
    return len(next(sized, ()))


def uneven_rows(value: Value) -> Ragged | None:
    """The rows of an `Uneven`, if they differ only in their first axis."""
    if not isinstance(value, Uneven):
        return None
    if isinstance(rows := value.column, Ragged):
        return rows
    return (
        Ragged.from_rows(list(rows)) if all(row.ndim and row.shape[1:] == rows[0].shape[1:] for row in rows) else None
    )
