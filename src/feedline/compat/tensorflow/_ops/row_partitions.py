"""The operations beneath ragged tensors. Row i of a level is `values[splits[i]:splits[i + 1]]`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline._internal import Array, offsets_of, spans
from feedline.compat.tensorflow._graph.dtypes import as_dtype, int64
from feedline.compat.tensorflow._graph.op_registry import op
from feedline.compat.tensorflow._graph.shapes import Dims, broadcast
from feedline.compat.tensorflow._graph.tensor import Static
from feedline.compat.tensorflow._ops.array_utils import unchanged


def length_of(tensor: Static, more: int = 0) -> int | None:
    return None if not tensor.dims or tensor.dims[0] is None else tensor.dims[0] + more


def any_rows(tensor: Static, merging: int = 1) -> Static:
    """The same entries, with one axis of unknown size in place of the first few."""
    return Static(tensor.dtype, None if tensor.dims is None else (None, *tensor.dims[merging:]))


def rowids(splits: Array) -> Array:
    return np.repeat(np.arange(len(splits) - 1, dtype=splits.dtype), np.diff(splits))


def _infer_splits(partition: Static, values: Static, *nrows: Static, kind: str) -> Static:
    if kind in ("value_rowids", "uniform_row_length"):
        count = nrows[0].as_int() if nrows else None
        if kind == "uniform_row_length" and not nrows and partition.value and length_of(values) is not None:
            count = (length_of(values) or 0) // int(partition.value)
        return Static(partition.dtype, (None if count is None else count + 1,))
    return Static(partition.dtype, (length_of(partition, kind != "row_splits"),))


@op(_infer_splits)
def row_splits_from(partition: Array, values: Array, *nrows: Array, kind: str) -> Array:
    """Only the length of `values` is used. The splits are always checked, as wrong ones would lose values."""
    count = len(values)
    splits: Any = partition
    if kind == "row_lengths":
        splits = offsets_of(partition)
    elif kind == "row_starts":
        splits = np.append(partition, count)
    elif kind == "row_limits":
        splits = np.append(0, partition)
    elif kind == "uniform_row_length":
        splits = np.arange((int(nrows[0]) if nrows else count // max(int(partition), 1)) + 1) * partition
    elif kind == "value_rowids":
        least = partition.max(initial=-1) + 1
        if (np.diff(partition, prepend=0) < 0).any() or (nrows and nrows[0] < least):
            raise ValueError("value_rowids must be sorted, and lie between 0 and nrows")
        splits = np.searchsorted(partition, np.arange((int(nrows[0]) if nrows else least) + 1))
    if not len(splits) or splits[0] != 0 or splits[-1] != count or (splits[1:] < splits[:-1]).any():
        raise ValueError(f"the {kind} {partition} cannot cut {count} values into rows")
    return np.asarray(splits, partition.dtype)


@op(lambda splits: Static(splits.dtype, (length_of(splits, -1),)))
def row_lengths_of(splits: Array) -> Array:
    return np.diff(splits)


@op(any_rows)
def value_rowids_of(splits: Array) -> Array:
    return rowids(splits)


def _infer_cut(tensor: Static, *limit: Static, padded: bool) -> tuple[Static, Static, Static]:
    width = None if tensor.dims is None or tensor.dims[1] is None else np.asarray(tensor.dims[1])
    return any_rows(tensor, 2), Static(int64, (length_of(tensor),)), Static(int64, (), width)


@op(_infer_cut)
def cut_rows(tensor: Array, *limit: Array, padded: bool) -> tuple[Array, Array, Array]:
    """The values, lengths and former width of a dense tensor's rows, cut to given lengths or stripped of padding."""
    count, width = tensor.shape[:2]
    lengths = np.full(count, width)
    if padded:
        real = (tensor != limit[0]).any(axis=tuple(range(2, tensor.ndim)))
        lengths = (real * np.arange(1, width + 1)).max(axis=1, initial=0)
    elif limit:
        lengths = np.clip(limit[0], 0, width).astype(np.int64).reshape(count)
    return tensor[np.arange(width) < lengths[:, None]], lengths, np.asarray(width)


def coordinates(nested_splits: Sequence[Array]) -> list[Array]:
    """For each of the flat values, its index along each axis."""
    found = [np.arange(len(nested_splits[0]) - 1)]
    for splits in nested_splits:
        rows = rowids(splits)
        found = [*(each[rows] for each in found), np.arange(len(rows)) - splits[rows]]
    return found


def _bounds(flat: Array, nested_splits: Sequence[Array], dims: Dims) -> Array:
    sizes = [len(nested_splits[0]) - 1, *(np.diff(splits).max(initial=0) for splits in nested_splits), *flat.shape[1:]]
    # A uniform axis keeps its size even where there is no row to show it.
    return np.array([known or size for size, known in zip(sizes, dims or [None] * len(sizes))], np.int64)


@op(lambda *parts, dims: Static(int64, (None if dims is None else len(dims),), entries=dims))
def ragged_bounds(flat: Array, *nested_splits: Array, dims: Dims) -> Array:
    return _bounds(flat, nested_splits, dims)


def _infer_padded(default: Static, wanted: Static, flat: Static, *nested_splits: Static, dims: Dims) -> Static:
    sizes = wanted.as_shape()
    if sizes is None or dims is None or sizes == (-1,):
        return Static(flat.dtype, dims if sizes == (-1,) else dims and (None,) * len(dims))
    if len(sizes) != len(dims):
        raise ValueError(f"the shape {list(sizes)} does not have the ragged tensor's rank, {len(dims)}")
    return Static(flat.dtype, tuple(own if size == -1 else size for size, own in zip(sizes, dims)))


@op(_infer_padded)
def ragged_to_dense(default: Array, wanted: Array, flat: Array, *nested_splits: Array, dims: Dims) -> Array:
    """`wanted` is the result's shape, with -1 for as large as needed."""
    shape = np.where(wanted < 0, _bounds(flat, nested_splits, dims), wanted)
    dense, where = np.full(shape, default, flat.dtype), coordinates(nested_splits)
    kept = np.logical_and.reduce([index < size for index, size in zip(where, shape)])
    inner: list[Any] = [slice(min(sizes)) for sizes in zip(flat.shape[1:], shape[len(where) :])]
    dense[(*(index[kept] for index in where), *inner)] = flat[(kept, *inner)]
    return dense


def _infer_entries(flat: Static, *nested_splits: Static) -> tuple[Static, Static]:
    rank = None if flat.rank is None else flat.rank + len(nested_splits)
    return Static(int64, (None, rank)), Static(flat.dtype, (None,))


@op(_infer_entries)
def ragged_entries(flat: Array, *nested_splits: Array) -> tuple[Array, Array]:
    """The indices and values of the sparse form."""
    rows, *inner = np.indices(flat.shape).reshape(flat.ndim, flat.size)
    return np.column_stack([*(index[rows] for index in coordinates(nested_splits)), *inner]), flat.reshape(-1)


@op(lambda indices, shape: Static(int64, (length_of(Static(int64, shape.as_shape()), 1),)))
def sparse_row_splits(indices: Array, shape: Array) -> Array:
    splits = offsets_of(np.bincount(indices[:, 0], minlength=shape[0]))
    if not np.array_equal(indices.T, coordinates([splits])):
        raise ValueError("the sparse tensor is not ragged: its entries are out of order, or a row has a gap")
    return splits


def _infer_ranges(*bounds: Static) -> tuple[Static, Static]:
    dims = broadcast(*(each.dims for each in bounds), (1,))
    return Static(bounds[0].dtype, (None,)), Static(int64, (length_of(Static(int64, dims), 1),))


@op(_infer_ranges)
def ranges(*bounds: Array) -> tuple[Array, Array]:
    """The values and splits of a range for each start, limit and step."""
    starts, limits, steps = np.broadcast_arrays(*map(np.atleast_1d, bounds))
    if not steps.all():
        raise ValueError("the step of a range cannot be 0")
    counts = np.ceil((limits - starts) / steps) if starts.dtype.kind == "f" else -((starts - limits) // steps)
    splits = offsets_of(np.maximum(counts, 0).astype(np.int64))
    rows, positions = coordinates([splits])
    return starts[rows] + steps[rows] * positions.astype(starts.dtype), splits


@op(lambda splits, *bounds, given: (Static(int64, (None,)), Static(splits.dtype, splits.dims)))
def sliced_rows(splits: Array, step: Array, *bounds: Array, given: tuple[bool, bool]) -> tuple[Array, Array]:
    """The places of the values that a Python slice takes from each row, and their splits."""
    lengths, back, numbers = np.diff(splits).astype(np.int64), int(step < 0), iter(bounds)
    ends: list[Any] = []
    for is_given, default in zip(given, (lengths - 1, -1) if back else (0, lengths)):
        bound = next(numbers) if is_given else None
        ends.append(default if bound is None else np.clip(bound + lengths * (bound < 0), -back, lengths - back))
    positions, new_splits = ranges.kernel(*(splits[:-1].astype(np.int64) + end for end in ends), step)
    return positions, new_splits.astype(splits.dtype)


@op(unchanged)
def masked_splits(splits: Array, mask: Array) -> Array:
    return offsets_of(mask)[splits].astype(splits.dtype)


def _infer_broadcast(*splits: Static, depth: int, repeated: Sequence[bool]) -> tuple[Static, ...]:
    rows = broadcast(*((length_of(each, -1),) for each in splits[::depth]))
    sizes = [length_of(Static(int64, rows), 1), *[None] * (depth - 1)]
    return *(Static(splits[0].dtype, (size,)) for size in sizes), *[Static(int64, (None,))] * (len(splits) // depth)


@op(_infer_broadcast)
def broadcast_rows(*splits: Array, depth: int, repeated: Sequence[bool]) -> tuple[Array, ...]:
    """From `depth` splits for each operand, the result's splits and where each operand's values are taken from.

    `repeated` tells, for each of the splits, whether its axis has the fixed size of 1.
    """
    positions, found = np.broadcast_arrays(*(np.arange(len(each) - 1) for each in splits[::depth])), []
    for level in range(depth):
        rows = [(each[at], each[at + 1] - each[at]) for each, at in zip(splits[level::depth], positions)]
        fixed = [lengths for (_, lengths), one in zip(rows, repeated[level::depth]) if not one] or [rows[0][1]]
        if any((lengths != fixed[0]).any() for lengths in fixed):
            raise ValueError(f"the operands do not broadcast: their rows differ in length along axis {level + 1}")
        pairs = zip(rows, repeated[level::depth])
        positions = tuple(np.repeat(starts, fixed[0]) if one else spans(starts, fixed[0]) for (starts, _), one in pairs)
        found.append(offsets_of(fixed[0]).astype(splits[0].dtype))
    return *found, *positions


def _neutral(function: str, dtype: np.dtype[Any]) -> Any:
    if function not in ("maximum", "minimum"):
        return getattr(np, function).identity
    return as_dtype(dtype).min if function == "maximum" else as_dtype(dtype).max


@op(
    lambda values, groups, count, *, function: Static(
        values.dtype, values.dims and (*(count.as_shape() or ()), *values.dims[1:])
    )
)
def reduced_groups(values: Array, groups: Array, count: Array, *, function: str) -> Array:
    """Combines the values of each group with the NumPy function of that name. `count` is a vector of one number."""
    result = np.full((*count, *values.shape[1:]), _neutral(function, values.dtype), values.dtype)
    getattr(np, function).at(result, groups, values)
    return result


@op(
    lambda splits, groups, count: (
        Static(splits.dtype, (None if count.value is None else int(count.value[0]) + 1,)),
        Static(int64, (None,)),
    )
)
def overlaid_rows(splits: Array, groups: Array, count: Array) -> tuple[Array, Array]:
    """Lays the rows of each group over one another: the splits of the result, and where each value falls in it."""
    lengths = np.zeros(count, np.int64)
    np.maximum.at(lengths, groups, np.diff(splits))
    new_splits = offsets_of(lengths)
    return new_splits.astype(splits.dtype), spans(new_splits[groups], np.diff(splits))
