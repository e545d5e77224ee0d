"""One column of a block.

A column is one of:
- a numeric array whose first axis is the rows;
- an object array of two or more axes, holding `bytes` or `str`, whose first axis is the rows;
- an *object column*: a 1-D object array with any value for each row, or ABSENT where the row lacks the key;
- a `Ragged`, for arrays that differ in their first axis.

Which form a column takes never shows in the rows that it gives.
"""

from __future__ import annotations

import copy
import enum
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from feedline._columns import ragged as public
from feedline._core import copy_spans as copy_byte_spans
from feedline._core import empty, padding

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]


_SMALLEST_RECYCLED, _SMALLEST_STREAMED = 64 << 10, 512 << 10
# For narrower rows, NumPy's two copies cost less than working out their spans.
_NARROWEST_SPAN = 128


class _Absent(enum.Enum):
    ABSENT = enum.auto()


ABSENT = _Absent.ABSENT


class FeatureList(list[Array]):
    """A feature list. It has a type of its own so that an empty one is not taken for an empty array."""


@dataclass(frozen=True, slots=True, eq=False)
class Ragged:
    """Row i is `values[offsets[i]:offsets[i + 1]]`. The int64 offsets need not start at 0."""

    values: Array
    offsets: Array

    @classmethod
    def from_lengths(cls, values: Array, lengths: Array) -> Ragged:
        return cls(values, offsets_of(lengths))

    @classmethod
    def from_rows(cls, rows: Sequence[Array]) -> Ragged:
        """Of one or more arrays that differ only in their first axis."""
        return cls.from_lengths(np.concatenate(rows), np.fromiter(map(len, rows), np.int64, len(rows)))

    @property
    def lengths(self) -> Array:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def flat(self) -> Array:
        """The values that belong to these rows."""
        return self.values[self.offsets[0] : self.offsets[-1]]

    @property
    def nbytes(self) -> int:
        return self.flat.nbytes + self.offsets.nbytes

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[Array]:
        return map(self.values.__getitem__, itertools.starmap(slice, itertools.pairwise(self.offsets.tolist())))

    def __getitem__(self, rows: slice | Array) -> Ragged:
        """As with an array, a slice is a view and an array of row numbers is a copy."""
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(len(self))
            return Ragged(self.values, self.offsets[start : stop + 1])
        starts = self.offsets[rows]
        return take_spans(self.values, starts, self.offsets[rows + 1] - starts)


Column: TypeAlias = Array | Ragged


def new_array(shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
    """Like `np.empty`. Large arrays take recycled memory, as the page faults of fresh memory cost more than a copy."""
    size = math.prod(shape) * dtype.itemsize
    if size < _SMALLEST_RECYCLED or dtype.hasobject:
        return np.empty(shape, dtype)
    return np.ndarray(shape, dtype, empty(size))


def take_rows(column: Column, rows: Array) -> Column:
    """A copy of the given rows, which must exist."""
    return column[rows] if isinstance(column, Ragged) else _take(column, rows)


def take_spans(values: Array, starts: Array, lengths: Array) -> Ragged:
    """A copy of `values[start : start + length]` for each row."""
    offsets = offsets_of(lengths)
    taken = new_array((offsets[-1], *values.shape[1:]), values.dtype)
    copy_spans(values, starts, lengths, taken, offsets[:-1])
    return Ragged(taken, offsets)


def copy_spans(values: Array, starts: Array, lengths: Array, out: Array, targets: Array) -> None:
    """`out[target : target + length] = values[start : start + length]` for each, between arrays of one type."""
    if _plain_bytes(values) and _plain_bytes(out):
        entry = values[:1].nbytes
        source, target = (each.reshape(-1).view(np.uint8) for each in (values, out))
        copy_byte_spans(source, starts * entry, lengths * entry, target, targets * entry)
    else:
        out[spans(targets, lengths)] = values[spans(starts, lengths)]


def pad_spans(values: Array, starts: Array, lengths: Array, slots: Array, fills: Array, out: Array) -> None:
    """Fill `out` with each `values[start : start + length]` in turn, padded to `slot` entries.

    `fills` has one value to pad with, or one for each span. It and `out` have the type of `values`.
    """
    if values.dtype.kind in "biufc":
        entry = math.prod(values.shape[1:]) * values.itemsize
        padding.pad(np.ascontiguousarray(values), entry, starts, lengths, slots, fills, values.itemsize, out)
    else:
        out.T[...] = np.repeat(fills, slots) if len(fills) > 1 else fills
        copy_spans(values, starts, lengths, out, offsets_of(slots)[:-1])


def copy_rows(values: Array, rows: Array, out: Array, targets: Array) -> None:
    """`out[targets] = values[rows]`, with no copy in between where the rows are wide."""
    if values[:1].nbytes >= _NARROWEST_SPAN and _plain_bytes(values) and _plain_bytes(out):
        copy_spans(values, rows, np.ones_like(rows), out, targets)
    else:
        out[targets] = values[rows]


def _plain_bytes(array: Array) -> bool:
    return array.dtype.kind in "biuf" and array.flags.c_contiguous


def _take(array: Array, rows: Array) -> Array:
    # `take` would first copy the whole of an array that is not contiguous.
    if not array.flags.c_contiguous:
        return array[rows]
    if len(rows) * array[:1].nbytes < _SMALLEST_RECYCLED:
        return array.take(rows, axis=0)
    return array.take(rows, axis=0, out=new_array((len(rows), *array.shape[1:]), array.dtype), mode="clip")


def _join(arrays: Sequence[Array]) -> Array:
    first = arrays[0]
    shape = (sum(map(len, arrays)), *first.shape[1:])
    if adjoining(arrays):
        return np.lib.stride_tricks.as_strided(first, shape, first.strides)
    out = new_array(shape, first.dtype)
    if out.nbytes < len(arrays) * _SMALLEST_STREAMED or not _plain_bytes(out):
        return np.concatenate(arrays, out=out)
    # The kernel writes past the cache, which NumPy does not.
    start, first_entry, fill = 0, np.zeros(1, np.int64), np.zeros(1, out.dtype)
    for array in arrays:
        length = np.array([len(array)])
        pad_spans(array, first_entry, length, length, fill, out[start : (start := start + len(array))])
    return out


def adjoining(columns: Sequence[Any]) -> bool:
    """Whether they are large, neighbouring parts of one array, as when several threads have filled a batch."""
    if set(map(type, columns)) != {np.ndarray} or columns[0].nbytes < _SMALLEST_RECYCLED:
        return False
    return all(itertools.starmap(_adjoin, itertools.pairwise(columns)))


def _adjoin(one: Array, other: Array) -> bool:
    if one.base is None or one.base is not other.base or one.dtype.hasobject:
        return False
    packed = all(each.flags.c_contiguous and each.strides[0] == each[:1].nbytes for each in (one, other))
    return packed and one.ctypes.data + one.nbytes == other.ctypes.data


def offsets_of(lengths: Array | Sequence[int]) -> Array:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def spans(starts: Array, lengths: Array) -> Array:
    """The ranges `start .. start + length`, end to end."""
    offsets = offsets_of(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])  # type: ignore[no-any-return]


def batch_widths(lengths: Array, sizes: Sequence[int]) -> Array:
    """The longest row of each batch, given the batches' sizes."""
    return np.maximum.reduceat(lengths, [0, *itertools.accumulate(sizes[:-1])])


def object_column(values: Iterable[Any]) -> Array:
    """Unlike `np.array`, it never looks inside the values."""
    return np.fromiter(values, object)


def row_objects(column: Ragged) -> Array:
    """The rows as an object column."""
    lengths, values = column.lengths, column.flat
    # The rows of an array come twice as fast as slices.
    alike = len(lengths) and lengths.min() == lengths.max()
    return object_column(values.reshape(len(lengths), lengths[0], *values.shape[1:]) if alike else column)


def feature_lists(steps: Column, counts: Array) -> Array:
    """An object column of `FeatureList`, from a column with a value for each step."""
    return object_column(map(FeatureList, Ragged.from_lengths(object_column(steps), counts)))


def is_object_column(column: object) -> bool:
    return isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype.hasobject


def has_absent(column: object) -> bool:
    return isinstance(column, np.ndarray) and is_object_column(column) and _Absent in set(map(type, column))


def concat_columns(columns: Sequence[Column]) -> Column:
    """Join columns without changing the type or shape of any row. The result may share their memory."""
    arrays = [column for column in columns if isinstance(column, np.ndarray)]
    if len(arrays) == len(columns) and _alike(arrays):
        return _join(arrays)
    raggeds = [ragged for ragged in map(as_ragged, columns) if ragged is not None]
    if len(raggeds) == len(columns) and _alike([ragged.values for ragged in raggeds]):
        values = _join([ragged.flat for ragged in raggeds])
        return Ragged.from_lengths(values, np.concatenate([ragged.lengths for ragged in raggeds]))
    return object_column(itertools.chain.from_iterable(columns))


def drain_columns(columns: list[Any]) -> Column | None:
    """Join columns in a new array, and let go of each as it is copied. None, and no change, unless they have a form."""
    kinds = set(map(type, columns))
    arrays = [column.flat for column in columns] if kinds == {Ragged} else list(columns)
    if kinds not in ({np.ndarray}, {Ragged}) or not _alike(arrays):
        return None
    lengths = np.concatenate([column.lengths for column in columns]) if Ragged in kinds else None
    columns.clear()
    # Fresh memory costs nothing until it is written. The newest parts go first, as malloc returns only its top.
    out = np.empty((stop := sum(map(len, arrays)), *arrays[0].shape[1:]), arrays[0].dtype)
    while arrays:
        start = stop - len(arrays[-1])
        out[start:stop], stop = arrays.pop(), start
    return out if lengths is None else Ragged.from_lengths(out, lengths)


def scatter_wide_rows(columns: Sequence[Any], places: Array) -> Column | None:
    """Row i of the columns, end to end, copied once to row `places[i]`. None unless they are wide numbers of a form."""
    kinds = set(map(type, columns))
    if kinds not in ({np.ndarray}, {Ragged}) or columns[0].nbytes < _NARROWEST_SPAN * len(columns[0]):
        return None
    arrays = [column.values for column in columns] if Ragged in kinds else columns
    if not _alike(arrays) or not all(map(_plain_bytes, arrays)):
        return None
    own_places = np.split(places, offsets_of(list(map(len, columns)))[1:-1])
    if Ragged not in kinds:
        out = new_array((len(places), *arrays[0].shape[1:]), arrays[0].dtype)
        for array, own in zip(arrays, own_places):
            copy_rows(array, np.arange(len(array)), out, own)
        return out
    lengths = np.empty(len(places), np.int64)
    lengths[places] = np.concatenate([column.lengths for column in columns])
    offsets = offsets_of(lengths)
    out = new_array((offsets[-1], *arrays[0].shape[1:]), arrays[0].dtype)
    for column, own in zip(columns, own_places):
        copy_spans(column.values, column.offsets[:-1], lengths[own], out, offsets[own])
    return Ragged(out, offsets)


def as_ragged(column: Column) -> Ragged | None:
    """The same rows as a `Ragged`, if they are arrays and it is not an object column."""
    if isinstance(column, Ragged):
        return column
    if column.ndim < 2:
        return None
    rows, length, *rest = column.shape
    return Ragged(column.reshape(rows * length, *rest), np.arange(rows + 1) * length)


def tightened(column: Column) -> Column:
    """User code gives arrays of several lengths as an object column. As a Ragged, they take the quick path."""
    if is_object_column(column) and all(type(value) is np.ndarray and value.ndim for value in column):
        arrays = list(column)
        if len({(value.dtype, value.shape[1:]) for value in arrays}) == 1:
            return Ragged(np.concatenate(arrays, dtype=arrays[0].dtype), offsets_of(list(map(len, arrays))))
    return column


def _alike(arrays: Sequence[Array]) -> bool:
    first = arrays[0]
    return all(array.dtype == first.dtype and array.shape[1:] == first.shape[1:] for array in arrays)


def copy_column(column: Column) -> Column:
    """A copy that shares no array with the original, nor keeps a larger one alive."""
    if isinstance(column, Ragged):
        return Ragged(copy_value(column.flat), column.offsets - column.offsets[0])
    return copy_value(column)  # type: ignore[no-any-return]


def copy_value(value: Any) -> Any:
    """A copy that shares no array, dict or list with the original."""
    if isinstance(value, np.ndarray):
        if value.dtype == object and not set(map(type, value.flat)) <= {bytes, str}:
            return object_column(map(copy_value, value.flat)).reshape(value.shape)
        return value.copy()
    kind = type(value)
    if kind is dict:
        return {name: copy_value(item) for name, item in value.items()}
    if isinstance(value, public.Ragged):
        return public.unchecked(copy_value(value.values), copy_value(value.offsets))
    if isinstance(value, list):
        copied = copy.copy(value)
        copied[:] = map(copy_value, value)
        return copied
    return tuple(map(copy_value, value)) if kind is tuple else value


def has_object_dtype(column: Column) -> bool:
    return (column.values if isinstance(column, Ragged) else column).dtype.hasobject


def row_sizes(column: Column) -> Array:
    """The bytes of each row. The answer is the same for every form of the same rows."""
    if has_object_dtype(column):
        return np.fromiter(map(value_size, column), np.int64, len(column))
    if isinstance(column, Ragged):
        return column.lengths * column.values[:1].nbytes
    return np.full(len(column), column[:1].nbytes)


OBJECT_BYTES = 48


def value_size(value: Any) -> int:
    if type(value) is np.ndarray and not value.dtype.hasobject:  # The usual case, without the slower checks.
        return value.nbytes
    if isinstance(value, bytes | str):
        return len(value) + OBJECT_BYTES
    if isinstance(value, np.ndarray | np.generic):
        return sum(map(value_size, value.flat)) if value.dtype.hasobject else value.nbytes
    if isinstance(value, list):
        return sum(map(value_size, value))
    if isinstance(value, public.Ragged):
        return value_size(value.values) + value_size(value.offsets)
    return 0 if value is ABSENT else OBJECT_BYTES
