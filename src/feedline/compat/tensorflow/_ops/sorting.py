"""Ordering, searching and grouping the items of a tensor, and putting items in given places."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from feedline._internal import Array
from feedline.compat._sequences import unique_in_order
from feedline.compat.tensorflow._graph import dtypes
from feedline.compat.tensorflow._graph.dtypes import DType, as_dtype
from feedline.compat.tensorflow._graph.op_registry import convert, op
from feedline.compat.tensorflow._graph.shapes import merged
from feedline.compat.tensorflow._graph.tensor import Static, Tensor
from feedline.compat.tensorflow._graph.values import Rows, Uneven, Value
from feedline.compat.tensorflow._ops import uneven_rules
from feedline.compat.tensorflow._ops.array_utils import (
    as_axis,
    batched_axis,
    batched_op,
    integers,
    rows_from_lengths,
    unchanged,
)
from feedline.compat.tensorflow._ops.creation import zero_of, zeros
from feedline.compat.tensorflow._ops.indexing import check_indices, check_policy
from feedline.compat.tensorflow._ops.joining import alike

__all__ = [
    "argsort", "dynamic_partition", "dynamic_stitch", "scatter_nd", "searchsorted", "sort", "tensor_scatter_nd_add",
    "tensor_scatter_nd_max", "tensor_scatter_nd_min", "tensor_scatter_nd_sub", "tensor_scatter_nd_update", "unique",
    "unique_with_counts",
]  # fmt: skip


def _infer_ordered(values: Static, *, positions: bool, **_: Any) -> Static:
    return Static(dtypes.int32 if positions else values.dtype, values.dims)


def _uneven_order(values: Value, *, descending: bool, **options: Any) -> Rows | Uneven | None:
    def comes_last(dtype: np.dtype[Any]) -> Any:
        return np.nan if dtype.kind == "f" else np.iinfo(dtype).min if descending else np.iinfo(dtype).max

    if (found := uneven_rules.padded_vectors(values, comes_last)) is None:
        return None
    assert ordered.rule is not None
    return uneven_rules.unpadded(ordered.rule(Rows(found[0]), descending=descending, **options).data, found[1])


@batched_op(_infer_ordered, uneven=_uneven_order, in_float32=True)
def ordered(values: Array, *, axis: int, descending: bool, positions: bool) -> Array:
    """Equal values keep their order, in either direction."""
    axis = batched_axis(axis, values)
    keys = (-values if values.dtype.kind == "f" else ~values) if descending else values
    order = np.argsort(keys, axis, kind="stable")
    return order.astype(np.int32) if positions else np.take_along_axis(values, order, axis)


def _order(values: Any, axis: Any, direction: str, *, positions: bool) -> Any:
    if direction not in ("ASCENDING", "DESCENDING"):
        raise ValueError(f"direction is ASCENDING or DESCENDING; got {direction!r}")
    tensor = convert(values)
    if not (tensor.dtype.is_integer or tensor.dtype.is_floating):
        raise ValueError(f"only real numbers can be sorted, not {tensor.dtype!r}")
    return ordered(tensor, axis=as_axis(axis), descending=direction == "DESCENDING", positions=positions)


def sort(values: Any, axis: Any = -1, direction: str = "ASCENDING", name: str | None = None) -> Any:
    return _order(values, axis, direction, positions=False)


def argsort(
    values: Any, axis: Any = -1, direction: str = "ASCENDING", stable: bool = False, name: str | None = None
) -> Any:
    return _order(values, axis, direction, positions=True)


def _search_rule(sequence: Array | Rows, values: Array | Rows, *, side: Any, dtype: DType) -> Rows | None:
    if isinstance(sequence, Rows) or sequence.ndim != 1 or not isinstance(values, Rows) or not values.shape:
        return None
    return Rows(sequence.searchsorted(values.data, side).astype(dtype.numpy))


@op(lambda sequence, values, *, side, dtype: Static(dtype, values.dims), _search_rule)
def insertion_places(sequence: Array, values: Array, *, side: Any, dtype: DType) -> Array:
    if not (sequence.ndim and values.ndim) or (sequence.ndim > 1 and sequence.shape[:-1] != values.shape[:-1]):
        raise ValueError(f"the shapes {sequence.shape} and {values.shape} must agree in all but their last axis")
    result = np.empty(values.shape, dtype.numpy)
    for row in np.ndindex(sequence.shape[:-1]):
        result[row] = sequence[row].searchsorted(values[row], side)
    return result


def searchsorted(
    sorted_sequence: Any, values: Any, side: str = "left", out_type: Any = dtypes.int32, name: str | None = None
) -> Any:
    if side not in ("left", "right"):
        raise ValueError(f"side is 'left' or 'right'; got {side!r}")
    sequence = convert(sorted_sequence)
    return insertion_places(sequence, convert(values, sequence.dtype), side=side, dtype=as_dtype(out_type))


class Unique(NamedTuple):
    y: Any
    idx: Any


class UniqueWithCounts(NamedTuple):
    y: Any
    idx: Any
    count: Any


def _infer_distinct(values: Static, *, dtype: DType) -> tuple[Static, ...]:
    return Static(values.dtype, (None,)), Static(dtype, merged(values.dims, (None,))), Static(dtype, (None,))


@op(_infer_distinct)
def distinct(values: Array, *, dtype: DType) -> tuple[Array, ...]:
    if values.ndim != 1:
        raise ValueError(f"unique takes a vector; got the shape {list(values.shape)}")
    return unique_in_order(values, dtype.numpy)


def unique_with_counts(x: Any, out_idx: Any = dtypes.int32, name: str | None = None) -> UniqueWithCounts:
    return UniqueWithCounts(*distinct(convert(x), dtype=as_dtype(out_idx)))


def unique(x: Any, out_idx: Any = dtypes.int32, name: str | None = None) -> Unique:
    return Unique(*unique_with_counts(x, out_idx)[:2])


def _infer_partitions(data: Static, partitions: Static, *, count: int) -> tuple[Static, ...]:
    dims = None if data.dims is None or partitions.rank is None else (None, *data.dims[partitions.rank :])
    return (Static(data.dtype, dims),) * count


@op(_infer_partitions)
def partitioned(data: Array, partitions: Array, *, count: int) -> tuple[Array, ...]:
    check_indices(partitions, count)
    return tuple(data[partitions == number] for number in range(count))


def dynamic_partition(data: Any, partitions: Any, num_partitions: int, name: str | None = None) -> Any:
    return list(partitioned(convert(data), integers(partitions), count=num_partitions))


def _infer_stitch(*both: Static) -> Static:
    indices, data = both[0], both[len(both) // 2]
    return Static(data.dtype, None if data.dims is None or indices.rank is None else (None, *data.dims[indices.rank :]))


@op(_infer_stitch)
def stitched(*both: Array) -> Array:
    """Takes the indices, and then as many arrays of data."""
    pairs = list(zip(both[: len(both) // 2], both[len(both) // 2 :]))
    length, inner = max(indices.max(initial=-1) for indices, _ in pairs) + 1, pairs[0][1].shape[both[0].ndim :]
    result = np.full((length, *inner), np.asarray(zero_of(as_dtype(both[-1].dtype))))
    for indices, data in pairs:
        check_indices(indices, length)
        merged(data.shape, indices.shape + inner)
        result[indices, ...] = data
    return result


def dynamic_stitch(indices: Any, data: Any, name: str | None = None) -> Any:
    if len(indices) != len(data):
        raise ValueError(f"each of {len(data)} tensors needs its indices; got {len(indices)}")
    return stitched(*map(integers, indices), *alike(data))


def _scatter_rule(*values: Value, combine: np.ufunc | None) -> Rows | Uneven | None:
    if (found := uneven_rules.all_ragged(*values)) is None:
        return None
    tensor, indices, updates = found
    if indices.values.ndim != 2 or not indices.values.shape[1] or (indices.lengths != updates.lengths).any():
        return None
    if (first := uneven_rules.places_in_all(indices.flat[:, 0], indices.lengths, tensor.lengths)) is None:
        return None
    places = np.column_stack([first, indices.flat[:, 1:]])
    return rows_from_lengths(scattered.kernel(tensor.flat, places, updates.flat, combine=combine), tensor.lengths)


@op(unchanged, _scatter_rule, any_form=True)
def scattered(tensor: Array, indices: Array, updates: Array, *, combine: np.ufunc | None) -> Array:
    """With nothing to `combine` them, the last update of a place wins."""
    indices = indices[:, None] if indices.ndim == 1 and updates.shape[:1] == indices.shape else indices
    depth = indices.shape[-1]
    if depth > tensor.ndim or updates.shape != indices.shape[:-1] + tensor.shape[depth:]:
        raise ValueError(f"updates of shape {updates.shape} do not fit indices {indices.shape} into {tensor.shape}")
    check_indices(indices, tensor.shape[:depth])
    result, positions = tensor.copy(), tuple(np.moveaxis(indices, -1, 0))
    if combine is None:
        result[positions] = updates
    else:
        combine.at(result, positions, updates)
    return result


def _scattering(combine: np.ufunc | None) -> Callable[..., Any]:
    def scatter(tensor: Any, indices: Any, updates: Any, name: str | None = None, bad_indices_policy: str = "") -> Any:
        check_policy(bad_indices_policy)
        tensor = convert(tensor, hint=updates.dtype if isinstance(updates, Tensor) else None)
        return scattered(tensor, integers(indices), convert(updates, tensor.dtype), combine=combine)

    return scatter


tensor_scatter_nd_update = _scattering(None)
tensor_scatter_nd_add = _scattering(np.add)
tensor_scatter_nd_sub = _scattering(np.subtract)
tensor_scatter_nd_min = _scattering(np.minimum)
tensor_scatter_nd_max = _scattering(np.maximum)


def scatter_nd(indices: Any, updates: Any, shape: Any, bad_indices_policy: str = "", name: str | None = None) -> Any:
    updates = convert(updates)
    return tensor_scatter_nd_add(zeros(shape, updates.dtype), indices, updates, name, bad_indices_policy)
