"""Tensors made from a description: filled ones, ranges, grids and one-hot codes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from feedline._internal import Array, new_array, spans
from feedline.compat.tensorflow._graph import dtypes, scope
from feedline.compat.tensorflow._graph.dtypes import DType, as_dtype
from feedline.compat.tensorflow._graph.op_registry import convert, dispatchable, op, with_row_axis
from feedline.compat.tensorflow._graph.shapes import as_dims, broadcast, merged
from feedline.compat.tensorflow._graph.tensor import EagerTensor, Static, Tensor
from feedline.compat.tensorflow._graph.unwritten import LARGE_PART_BYTES
from feedline.compat.tensorflow._graph.values import Rows, Uneven
from feedline.compat.tensorflow._ops.array_utils import (
    batched_axis,
    batched_op,
    inserted,
    integers,
    on_rows,
    rows_from_lengths,
    shape_tuple,
)
from feedline.compat.tensorflow._ops.shaping import broadcast_to, reshape, shape, size

__all__ = [
    "eye", "fill", "linspace", "meshgrid", "one_hot", "ones", "ones_like", "sequence_mask", "zeros", "zeros_like",
]  # fmt: skip


def _infer_fill(dims: Static, value: Static) -> Static:
    merged(value.dims, ())
    return Static(value.dtype, as_dims(dims.as_shape()))


def _fill_rule(dims: Array | Rows, value: Array | Rows) -> Rows | Uneven | None:
    shapes, values = with_row_axis(dims, value)
    shapes = shapes.reshape(len(shapes), math.prod(dims.shape))
    if value.shape or len(dims.shape) > 1 or (shapes < 0).any() or (shapes[:, 1:] != shapes[0, 1:]).any():
        return None
    if not shapes.size:
        return Rows(values.copy())
    inner = shape_tuple(shapes[0])[1:]
    whole = (int(shapes[:, 0].sum()), *inner)
    if isinstance(value, np.ndarray) and math.prod(whole) * value.itemsize >= 2 * LARGE_PART_BYTES * len(shapes):
        # It is mostly padding, which is then written once, where it is joined.
        return rows_from_lengths(np.broadcast_to(value, whole), shapes[:, 0])
    items = new_array(whole, values.dtype)
    items.T[...] = value if isinstance(value, np.ndarray) else values.repeat(shapes[:, 0])
    return rows_from_lengths(items, shapes[:, 0])


@op(_infer_fill, _fill_rule)
def filled(dims: Array, value: Array) -> Array:
    if value.ndim:
        raise ValueError(f"the value to fill with must be a scalar; its shape is {list(value.shape)}")
    return np.full(shape_tuple(dims), value)


def fill(dims: Any, value: Any, name: str | None = None) -> Any:
    return filled(integers(dims), convert(value))


def zero_of(dtype: DType) -> Tensor:
    return convert(b"") if dtype is dtypes.string else EagerTensor(np.zeros((), dtype.numpy))


def _one_of(dtype: DType) -> Tensor:
    if dtype is dtypes.string:
        raise TypeError("strings have no value that stands for one")
    return EagerTensor(np.ones((), dtype.numpy))


def _as_sizes(dims: Any) -> Tensor:
    """In a graph, `zeros` and `ones` take sizes such as `6 / 2`."""
    if scope.symbolic() and isinstance(dims, list | tuple):
        dims = [int(each) if isinstance(each, float) and each.is_integer() else each for each in dims]
    return integers(dims)


def zeros(shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> Any:
    return filled(_as_sizes(shape), zero_of(as_dtype(dtype)))


def ones(shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> Any:
    return filled(_as_sizes(shape), _one_of(as_dtype(dtype)))


@dispatchable
def zeros_like(input: Any, dtype: Any = None, name: str | None = None) -> Any:
    return zeros(shape(tensor := convert(input)), dtype or tensor.dtype)


@dispatchable
def ones_like(input: Any, dtype: Any = None, name: str | None = None) -> Any:
    return ones(shape(tensor := convert(input)), dtype or tensor.dtype)


def eye(
    num_rows: Any,
    num_columns: Any = None,
    batch_shape: Any = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Any:
    dims = [num_rows, num_rows if num_columns is None else num_columns]
    matrix = one_hot(range_(num_rows), dims[1], dtype=dtype)
    return matrix if batch_shape is None else broadcast_to(matrix, [*batch_shape, *dims])


def _steps(start: Array, limit: Array, delta: Array) -> int:
    if start.ndim or limit.ndim or delta.ndim:
        raise ValueError("the start, limit and delta of a range must be scalars")
    if delta == 0 or (start > limit if delta > 0 else start < limit):
        raise ValueError(f"steps of {delta} do not lead from {start} to {limit}")
    if start.dtype.kind not in "iu":
        return math.ceil(float(abs((limit - start) / delta)))
    return len(range(int(start), int(limit), int(delta)))


def _infer_range(*bounds: Static, dtype: DType) -> Static:
    known = [bound.value.astype(dtype.numpy) for bound in bounds if bound.value is not None]
    return Static(dtype, (_steps(*known) if len(known) == len(bounds) else None,))


def _range_rule(*bounds: Array | Rows, dtype: DType) -> Uneven | Rows | None:
    start, limit, delta = (each.astype(np.int64) for each in with_row_axis(*bounds))
    if not dtype.is_integer or any(each.shape for each in bounds) or (delta != 1).any() or (start > limit).any():
        return None
    return rows_from_lengths(spans(start, limit - start).astype(dtype.numpy), limit - start)


@op(_infer_range, _range_rule)
def number_range(*bounds: Array, dtype: DType) -> Any:
    start, limit, delta = (bound.astype(dtype.numpy) for bound in bounds)
    return start + np.arange(_steps(start, limit, delta)).astype(dtype.numpy) * delta


def range_(start: Any, limit: Any = None, delta: Any = 1, dtype: Any = None, name: str | None = "range") -> Any:
    given = (0, start, delta) if limit is None else (start, limit, delta)
    bounds = [bound if isinstance(bound, Tensor) else convert(bound, dtype) for bound in given]
    by_width = [dtypes.int32, dtypes.int64, dtypes.DTYPES["float16"], dtypes.float32, dtypes.float64]
    if dtype is None and not all(bound.dtype in by_width for bound in bounds):
        raise TypeError(f"a range is of {by_width}; got {[bound.dtype for bound in bounds]}")
    return number_range(*bounds, dtype=as_dtype(dtype or max((bound.dtype for bound in bounds), key=by_width.index)))


def _spaced_type(dtype: DType) -> DType:
    return dtypes.float64 if dtype.is_integer else dtype


def _infer_spaced(start: Static, stop: Static, count: Static, *, axis: int) -> Static:
    return Static(_spaced_type(start.dtype), inserted(broadcast(start.dims, stop.dims), axis, count.as_int()))


@op(_infer_spaced)
def evenly_spaced(start: Array, stop: Array, count: Array, *, axis: int) -> Array:
    kind = _spaced_type(as_dtype(start.dtype)).numpy
    return np.linspace(start.astype(kind), stop.astype(kind), int(count), dtype=kind, axis=axis)


def linspace(start: Any, stop: Any, num: Any, name: str | None = None, axis: int = 0) -> Any:
    start = convert(start)
    return evenly_spaced(start, convert(stop, start.dtype), integers(num), axis=axis)


def meshgrid(*args: Any, indexing: str = "xy", name: str | None = "meshgrid") -> list[Any]:
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing is 'xy' or 'ij'; got {indexing!r}")
    axes = [1, 0, *range(2, len(args))] if indexing == "xy" and len(args) > 1 else list(range(len(args)))
    dims = [size(args[axis]) for axis in axes]
    lines = (reshape(line, [-1 if each == own else 1 for each in axes]) for own, line in enumerate(args))
    return [broadcast_to(line, dims) for line in lines]


def _infer_one_hot(indices: Static, depth: Static, on: Static, off: Static, *, axis: int) -> Static:
    if not indices.dtype.is_integer:
        raise TypeError(f"indices must be integers, not {indices.dtype!r}; use tf.cast")
    return Static(on.dtype, inserted(indices.dims, axis, depth.as_int()))


@batched_op(_infer_one_hot)
def one_hot_of(indices: Array, depth: Array, on: Array, off: Array, *, axis: int) -> Array:
    if indices.dtype.kind not in "iu" or depth.ndim or depth < 0:
        raise ValueError(f"indices must be integers and depth a count; got {indices.dtype} and {depth}")
    flat = indices.reshape(-1)
    result, inside = np.full((len(flat), int(depth)), off), np.flatnonzero((flat >= 0) & (flat < depth))
    result[inside, flat[inside]] = on
    return np.moveaxis(result.reshape(*indices.shape, int(depth)), -1, batched_axis(axis, indices, 1))


@dispatchable
def one_hot(
    indices: Any,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: int | None = None,
    dtype: Any = None,
    name: str | None = None,
) -> Any:
    hint = None if dtype is None else as_dtype(dtype)
    on, off = (None if value is None else convert(value, hint=hint) for value in (on_value, off_value))
    kinds = {kind for kind in (hint, *(each.dtype for each in (on, off) if each is not None)) if kind is not None}
    if len(kinds) > 1:
        raise TypeError(f"on_value, off_value and dtype must agree; got {sorted(kind.name for kind in kinds)}")
    kind = kinds.pop() if kinds else dtypes.float32
    on, off = _one_of(kind) if on is None else on, zero_of(kind) if off is None else off
    return one_hot_of(integers(indices), integers(depth), on, off, axis=-1 if axis is None else axis)


def _infer_length_mask(lengths: Static, *width: Static, dtype: DType) -> Static:
    return Static(dtype, inserted(lengths.dims, -1, width[0].as_int() if width else None))


def _length_mask_rule(lengths: Array | Rows, *width: Array | Rows, dtype: DType) -> Rows | None:
    return on_rows(length_mask.kernel)(lengths, *width, dtype=dtype) if width else None


@op(_infer_length_mask, _length_mask_rule)
def length_mask(lengths: Array, *width: Array, dtype: DType) -> Array:
    (count,) = shape_tuple(width[0]) if width else [int(lengths.max(initial=0))]
    return (np.arange(count) < lengths[..., None]).astype(dtype.numpy)


def sequence_mask(lengths: Any, maxlen: Any = None, dtype: Any = dtypes.bool_, name: str | None = None) -> Any:
    return length_mask(convert(lengths), *([] if maxlen is None else [integers(maxlen)]), dtype=as_dtype(dtype))
