"""Taking parts of a tensor: slices, gathers and masks."""

from __future__ import annotations

from typing import Any

import numpy as np

from feedline._internal import Array, Ragged, offsets_of, take_spans
from feedline.compat.tensorflow._graph.failures import Unsupported
from feedline.compat.tensorflow._graph.op_registry import convert, dispatchable, op, with_row_axis
from feedline.compat.tensorflow._graph.shapes import merged
from feedline.compat.tensorflow._graph.tensor import Static
from feedline.compat.tensorflow._graph.values import Rows, Uneven, Value, row_count, uneven_rows
from feedline.compat.tensorflow._ops import uneven_rules
from feedline.compat.tensorflow._ops.array_utils import (
    as_axis,
    as_ragged,
    integers,
    normalize_axis,
    on_rows,
    per_row,
    rows_from_lengths,
)

__all__ = ["boolean_mask", "gather", "gather_nd"]

Key = tuple[Any, ...]
"""A subscript."""


def _window(dims: tuple[int, ...], begin: Array, size: Array) -> tuple[Any, ...]:
    if begin.shape != (len(dims),) or size.shape != (len(dims),):
        raise ValueError(f"begin and size need one number for each of {len(dims)} axes; got {begin} and {size}")
    end = np.where(size == -1, dims, begin + size)
    if ((begin < 0) | (end < begin) | (end > dims)).any():
        raise ValueError(f"a slice of size {size} from {begin} does not lie inside the shape {list(dims)}")
    return (*map(slice, begin.tolist(), end.tolist()), ...)


def _infer_window(tensor: Static, begin: Static, size: Static) -> Static:
    sizes = size.as_shape()
    if sizes is None:
        return Static(tensor.dtype, None if tensor.dims is None else (None,) * len(tensor.dims))
    unknown = (None,) * len(sizes)
    dims = []
    for whole, start, length in zip(merged(tensor.dims, unknown) or (), begin.as_shape() or unknown, sizes):
        rest = None if whole is None or start is None else whole - start
        if rest is not None and rest < max(length or 0, 0):
            raise ValueError(f"a slice of size {length} from {start} does not lie inside an axis of size {whole}")
        dims.append(rest if length == -1 else length)
    return Static(tensor.dtype, tuple(dims))


def _ragged_windows(rows: Ragged, begin: Array | None, size: Array | None) -> Rows | Uneven | None:
    """For windows that take all of every axis but the first."""
    if begin is None or size is None or not begin.shape[1:] == size.shape[1:] == (rows.values.ndim,):
        return None
    if begin[:, 1:].any() or ((size[:, 1:] != rows.values.shape[1:]) & (size[:, 1:] != -1)).any():
        return None
    first = begin[:, 0].astype(np.int64)
    kept = np.where(size[:, 0] == -1, rows.lengths - first, size[:, 0])
    if ((first < 0) | (kept < 0) | (first + kept > rows.lengths)).any():
        return None
    whole = (kept == rows.lengths).all()
    return rows_from_lengths(
        rows.flat if whole else take_spans(rows.values, rows.offsets[:-1] + first, kept).values, kept
    )


def _window_rule(tensor: Value, begin: Value, size: Value) -> Rows | Uneven | None:
    if (ragged := uneven_rows(tensor)) is not None:
        return _ragged_windows(ragged, per_row(begin, len(ragged)), per_row(size, len(ragged)))
    if not (
        isinstance(tensor, np.ndarray | Rows)
        and isinstance(begin, np.ndarray | Rows)
        and isinstance(size, np.ndarray | Rows)
    ):
        return None
    if not isinstance(begin, Rows) or isinstance(size, Rows) or (size < 0).any():
        return on_rows(lambda rows, *both: rows[(slice(None), *_window(rows.shape[1:], *both))])(tensor, begin, size)
    # One size from a different place in each row, as in a random crop.
    rows, starts = with_row_axis(tensor, begin)
    for corner in (starts.min(0), starts.max(0)):
        _window(tensor.shape, corner, size)
    windows = np.lib.stride_tricks.sliding_window_view(rows, (1, *size.tolist()))
    return Rows(windows[(np.arange(len(rows)), *starts.T, 0)])


@op(_infer_window, _window_rule, any_form=True)
def sliced(tensor: Array, begin: Array, size: Array) -> Array:
    return tensor[_window(tensor.shape, begin, size)]  # type: ignore[no-any-return]


def slice_(input_: Any, begin: Any, size: Any, name: str | None = None) -> Any:
    return sliced(convert(input_), integers(begin), integers(size))


def check_indices(indices: Array, limits: Any) -> None:
    """NumPy would count a negative index from the end."""
    if indices.dtype.kind not in "iu":
        raise ValueError(f"indices must be integers, not {indices.dtype}")
    if (wrong := (indices < 0) | (indices >= limits)).any():
        raise ValueError(f"index {indices[wrong][0]} is not in [0, {np.broadcast_to(limits, wrong.shape)[wrong][0]})")


def _batch_places(params: Array, shape: tuple[int, ...], batch_dims: int) -> tuple[Array, ...]:
    """Indices into the batch axes, which broadcast against other indices of this shape."""
    if batch_dims > len(shape) or params.shape[:batch_dims] != shape[:batch_dims]:
        raise ValueError(f"the shapes {params.shape} and {shape} differ in their first {batch_dims} axes")
    return tuple(np.indices(shape[:batch_dims] + (1,) * (len(shape) - batch_dims), sparse=True))[:batch_dims]


def _gather_axes(rank: int, indices_rank: int, axis: int | None, batch_dims: int) -> tuple[int, int]:
    batch_dims += indices_rank if batch_dims < 0 else 0
    axis = normalize_axis(batch_dims if axis is None else axis, rank)
    if not 0 <= batch_dims <= min(axis, indices_rank):
        raise ValueError(f"batch_dims ({batch_dims}) can exceed neither axis ({axis}) nor the rank of the indices")
    return axis, batch_dims


def _infer_gather(params: Static, indices: Static, *, axis: int | None, batch_dims: int) -> Static:
    if not indices.dtype.is_integer:
        raise TypeError(f"indices must be integers, not {indices.dtype!r}")
    if params.dims is None or indices.dims is None:
        return Static(params.dtype, None)
    axis, batch_dims = _gather_axes(len(params.dims), len(indices.dims), axis, batch_dims)
    return Static(params.dtype, (*params.dims[:axis], *indices.dims[batch_dims:], *params.dims[axis + 1 :]))


def _gather_rule(params: Value, indices: Value, *, axis: int | None, batch_dims: int) -> Rows | Uneven | None:
    if isinstance(params, np.ndarray) and isinstance(indices, Uneven) and not (axis or batch_dims):
        rows = as_ragged(indices, len(indices.column))
        if rows is not None:
            return rows_from_lengths(gathered.kernel(params, rows.flat, axis=0, batch_dims=0), rows.lengths)
    if not (isinstance(params, np.ndarray | Rows) and isinstance(indices, np.ndarray | Rows)):
        if axis or batch_dims or (found := uneven_rules.all_ragged(params, indices)) is None:
            return None
        items, wanted = found
        places = uneven_rules.places_in_all(wanted.flat, wanted.lengths, items.lengths)
        return None if places is None else rows_from_lengths(items.flat[places], wanted.lengths)
    axis, batch_dims = _gather_axes(len(params.shape), len(indices.shape), axis, batch_dims)
    if not batch_dims and isinstance(params, Rows) and not isinstance(indices, Rows):
        return Rows(gathered.kernel(params.data, indices, axis=axis + 1, batch_dims=0))
    return Rows(gathered.kernel(*with_row_axis(params, indices), axis=axis + 1, batch_dims=batch_dims + 1))


@op(_infer_gather, _gather_rule, any_form=True)
def gathered(params: Array, indices: Array, *, axis: int | None, batch_dims: int) -> Any:
    axis, batch_dims = _gather_axes(params.ndim, indices.ndim, axis, batch_dims)
    check_indices(indices, params.shape[axis])
    if not batch_dims:
        return params.take(indices, axis)
    found = np.moveaxis(params, axis, batch_dims)[(*_batch_places(params, indices.shape, batch_dims), indices)]
    skipped = range(axis - batch_dims)
    return np.moveaxis(found, [indices.ndim + each for each in skipped], [batch_dims + each for each in skipped])


@dispatchable
def gather(
    params: Any,
    indices: Any,
    validate_indices: Any = None,
    axis: Any = None,
    batch_dims: int = 0,
    name: str | None = None,
) -> Any:
    axis = None if axis is None else as_axis(axis)
    return gathered(convert(params), integers(indices), axis=axis, batch_dims=batch_dims)


def _infer_gather_nd(params: Static, indices: Static, *, batch_dims: int) -> Static:
    if params.dims is None or not indices.dims or indices.dims[-1] is None:
        return Static(params.dtype, None)
    if batch_dims + indices.dims[-1] > len(params.dims):
        raise ValueError(f"indices of length {indices.dims[-1]} are too long for the shape {list(params.dims)}")
    return Static(params.dtype, (*indices.dims[:-1], *params.dims[batch_dims + indices.dims[-1] :]))


def _gather_nd_rule(params: Array | Rows, indices: Array | Rows, *, batch_dims: int) -> Rows:
    return Rows(gathered_nd.kernel(*with_row_axis(params, indices), batch_dims=batch_dims + 1))


@op(_infer_gather_nd, _gather_nd_rule)
def gathered_nd(params: Array, indices: Array, *, batch_dims: int) -> Any:
    depth = batch_dims + indices.shape[-1]
    batch = _batch_places(params, indices.shape[:-1], batch_dims)
    if depth > params.ndim:
        raise ValueError(f"indices of length {indices.shape[-1]} are too long for the shape {list(params.shape)}")
    check_indices(indices, params.shape[batch_dims:depth])
    # The added axis gives the result its shape even where the indices are empty.
    return params[None][(np.zeros(indices.shape[:-1], int), *batch, *np.moveaxis(indices, -1, 0))]


@dispatchable
def gather_nd(
    params: Any, indices: Any, batch_dims: int = 0, name: str | None = None, bad_indices_policy: str = ""
) -> Any:
    check_policy(bad_indices_policy)
    return gathered_nd(convert(params), integers(indices), batch_dims=batch_dims)


def check_policy(bad_indices_policy: str) -> None:
    if bad_indices_policy not in ("", "DEFAULT", "ERROR"):
        raise Unsupported(f"bad_indices_policy={bad_indices_policy!r} is not supported: a bad index is an error")


def _infer_mask(tensor: Static, mask: Static, *, axis: int) -> Static:
    if mask.dims == ():
        raise ValueError("a mask cannot be a scalar")
    if tensor.dims is None or mask.dims is None:
        return Static(tensor.dtype, None)
    axis = normalize_axis(axis, len(tensor.dims))
    merged(tensor.dims[axis : axis + len(mask.dims)], mask.dims)
    return Static(tensor.dtype, (*tensor.dims[:axis], None, *tensor.dims[axis + len(mask.dims) :]))


def _mask_rule(tensor: Value, mask: Value, *, axis: int) -> Rows | Uneven | None:
    count = row_count(tensor, mask)
    if axis or not count:
        return None
    rows, flags = as_ragged(tensor, count), as_ragged(mask, count)
    if rows is None or flags is None or flags.values.ndim != 1 or (rows.lengths != flags.lengths).any():
        return None
    kept = flags.flat.astype(bool, copy=False)
    return rows_from_lengths(rows.flat[kept], np.diff(offsets_of(kept)[offsets_of(flags.lengths)]))


@op(_infer_mask, _mask_rule, any_form=True)
def masked(tensor: Array, mask: Array, *, axis: int) -> Any:
    before: Key = (slice(None),) * normalize_axis(axis, tensor.ndim)
    return tensor[(*before, mask.astype(bool, copy=False))]


@dispatchable
def boolean_mask(tensor: Any, mask: Any, axis: Any = None, name: str | None = None) -> Any:
    tensor, mask, axis = convert(tensor), convert(mask), 0 if axis is None else as_axis(axis)
    _infer_mask(tensor._static, mask._static, axis=axis)
    return masked(tensor, mask, axis=axis)
