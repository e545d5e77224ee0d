"""Joining tensors, cutting them up, and repeating, reversing or padding them along their axes."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline._internal import Array, copy_spans, new_array, offsets_of, spans
from feedline.compat.tensorflow._graph.op_registry import convert, dispatchable, op, pack_items, with_row_axis
from feedline.compat.tensorflow._graph.shapes import Dims, merged
from feedline.compat.tensorflow._graph.tensor import Static, Tensor
from feedline.compat.tensorflow._graph.values import Rows, Uneven, Value, row_count
from feedline.compat.tensorflow._ops import array_utils, subscripts  # noqa: F401 (for `tensor[...]`)
from feedline.compat.tensorflow._ops.arithmetic import dtype_error
from feedline.compat.tensorflow._ops.creation import zero_of
from feedline.compat.tensorflow._ops.shaping import expand_dims, reshape

__all__ = ["concat", "pad", "repeat", "reverse", "roll", "split", "stack", "tile", "unstack"]


def alike(values: Sequence[Any]) -> list[Tensor]:
    """Python and NumPy values take the type of the tensors beside them."""
    if not len(values):
        raise ValueError("there are no tensors to join")
    hint = next((value.dtype for value in values if isinstance(value, Tensor)), None) or convert(values[0]).dtype
    tensors = [convert(value, hint=hint) for value in values]
    if len(kinds := {tensor.dtype.name for tensor in tensors}) > 1:
        raise dtype_error(f"cannot join tensors of the types {sorted(kinds)}; use tf.cast")
    return tensors


def _infer_concat(*parts: Static, axis: int) -> Static:
    dims: Dims = None
    for part in parts:
        dims = merged(dims, None if part.dims is None else array_utils.replaced(part.dims, axis, None))
    lengths = [None if part.dims is None else part.dims[axis] for part in parts]
    if dims is None or None in lengths:
        return Static(parts[0].dtype, dims)
    if len(dims) == 1 and parts[0].dtype.is_integer:
        return array_utils.partly_known(parts[0].dtype, (entry for part in parts for entry in part.as_shape() or ()))
    return Static(parts[0].dtype, array_utils.replaced(dims, axis, sum(length or 0 for length in lengths)))


def _concat_rule(*parts: Value, axis: int) -> Rows | Uneven | None:
    even = [part for part in parts if isinstance(part, np.ndarray | Rows)]
    if len(even) == len(parts):
        arrays = with_row_axis(*even)
        along = array_utils.batched_axis(axis, arrays[0])
        shape = [*arrays[0].shape[:along], sum(each.shape[along] for each in arrays), *arrays[0].shape[along + 1 :]]
        return Rows(np.concatenate(arrays, along, out=new_array(shape, arrays[0].dtype)))
    count = row_count(*parts)
    columns = [column for part in parts if (column := array_utils.as_ragged(part, count)) is not None]
    if len(columns) < len(parts):
        return None
    if array_utils.normalize_axis(axis, columns[0].values.ndim):
        if any((column.lengths != columns[0].lengths).any() for column in columns):
            return None
        return array_utils.rows_from_lengths(np.concatenate([each.flat for each in columns], axis), columns[0].lengths)
    if len({column.values.shape[1:] for column in columns}) > 1:
        return None
    lengths = np.sum([column.lengths for column in columns], axis=0)
    offsets = offsets_of(lengths)
    values, targets = new_array((offsets[-1], *columns[0].values.shape[1:]), columns[0].values.dtype), offsets[:-1]
    for column in columns:
        copy_spans(column.values, column.offsets[:-1], column.lengths, values, targets)
        targets = targets + column.lengths
    return array_utils.rows_from_lengths(values, lengths)


@op(_infer_concat, _concat_rule, any_form=True)
def concatenated(*parts: Array, axis: int) -> Array:
    return np.concatenate(parts, axis)


@dispatchable
def concat(values: Any, axis: Any, name: str | None = "concat") -> Any:
    tensors = alike(values if isinstance(values, list | tuple) else [values])
    return tensors[0] if len(tensors) == 1 else concatenated(*tensors, axis=array_utils.as_axis(axis))


@dispatchable
def stack(values: Any, axis: int = 0, name: str | None = "stack") -> Any:
    if axis == 0 and not (isinstance(values, list | tuple) and any(isinstance(each, Tensor) for each in values)):
        return convert(values)
    tensors = alike(list(values))
    if tensors[0].ndim is not None:
        axis = array_utils.normalize_axis(axis, tensors[0].ndim + 1)
    return concat([expand_dims(tensor, axis) for tensor in tensors], axis) if axis else pack_items(*tensors)


def _along(tensor: Tensor, axis: int, part: Any) -> Any:
    whole = [slice(None)] * (axis if axis >= 0 else -axis - 1)
    return tensor[(*whole, part) if axis >= 0 else (..., part, *whole)]


def _infer_sized(tensor: Static, *, axis: int, size: int) -> Static:
    dims = tensor.dims and merged(tensor.dims, array_utils.replaced(tensor.dims, axis, size))
    return Static(tensor.dtype, dims, entries=tensor.entries)


def _check_size(tensor: Any, *, axis: int, size: int) -> Any:
    if tensor.shape[axis] != size:
        raise ValueError(f"axis {axis} of the shape {list(tensor.shape)} should have the size {size}")
    return tensor


_sized = op(_infer_sized, _check_size)(_check_size)


def unstack(value: Any, num: int | None = None, axis: int = 0, name: str | None = "unstack") -> list[Any]:
    tensor = convert(value)
    dims = tensor._static.dims
    if num is not None:
        tensor = _sized(tensor, axis=axis, size=num)
    elif dims is None or (num := dims[array_utils.normalize_axis(axis, len(dims))]) is None:
        raise ValueError(f"cannot tell how many tensors the shape {tensor.shape} unstacks to; give num")
    return [_along(tensor, axis, index) for index in range(num)]


def _part_sizes(whole: int | None, sizes: Sequence[int | None] | None, count: int) -> list[Any]:
    """No `sizes` means equal parts."""
    if sizes is None:
        if whole is not None and whole % count:
            raise ValueError(f"an axis of size {whole} cannot be split into {count} equal parts")
        return [None if whole is None else whole // count] * count
    if whole is None or None in sizes:
        return [None if size == -1 else size for size in sizes]
    rest = whole - sum(size or 0 for size in sizes if size != -1)
    found = [rest if size == -1 else size or 0 for size in sizes]
    if len(found) != count or sum(found) != whole or min(found) < 0 or sizes.count(-1) > 1:
        raise ValueError(f"an axis of size {whole} cannot be split into {count} parts of the sizes {list(sizes)}")
    return found


def _infer_split(tensor: Static, *sizes: Static, axis: int, count: int) -> tuple[Static, ...]:
    if (dims := tensor.dims) is None:
        return (Static(tensor.dtype, None),) * count
    wanted = sizes[0].as_shape() or (None,) * count if sizes else None
    found = _part_sizes(dims[array_utils.normalize_axis(axis, len(dims))], wanted, count)
    return tuple(Static(tensor.dtype, array_utils.replaced(dims, axis, size)) for size in found)


@array_utils.batched_op(_infer_split)
def split_up(rows: Array, *sizes: Array, axis: int, count: int) -> tuple[Array, ...]:
    axis = array_utils.batched_axis(axis, rows)
    found = _part_sizes(rows.shape[axis], sizes[0].tolist() if sizes else None, count)
    return tuple(np.split(rows, list(itertools.accumulate(found[:-1])), axis))


@dispatchable
def split(
    value: Any, num_or_size_splits: Any, axis: Any = 0, num: int | None = None, name: str | None = "split"
) -> Any:
    tensor, sizes = convert(value), convert(num_or_size_splits)
    if isinstance(num_or_size_splits, int | np.integer):
        if num_or_size_splits < 1:
            raise ValueError(f"cannot split into {num_or_size_splits} parts")
        return list(split_up(tensor, axis=array_utils.as_axis(axis), count=int(num_or_size_splits)))
    if sizes.ndim == 0 or (count := num or sizes.shape[0]) is None:
        raise ValueError("num_or_size_splits is a Python integer, or a vector whose length is known or given as num")
    return list(split_up(tensor, sizes, axis=array_utils.as_axis(axis), count=count))


def _infer_tile(tensor: Static, multiples: Static) -> Static:
    times = multiples.as_shape()
    if tensor.dims is None or times is None:
        known = times if tensor.dims is None else tensor.dims
        return Static(tensor.dtype, None if known is None else (None,) * len(known))
    pairs = zip(tensor.dims, times, strict=True)
    return Static(tensor.dtype, tuple(None if size is None or each is None else size * each for size, each in pairs))


@array_utils.batched_op(_infer_tile)
def tiled(rows: Array, multiples: Array) -> Array:
    if multiples.shape != (rows.ndim - 1,):
        raise ValueError(f"multiples needs one number for each of {rows.ndim - 1} axes; got {multiples}")
    return np.tile(rows, (1, *array_utils.shape_tuple(multiples)))


@dispatchable
def tile(input: Any, multiples: Any, name: str | None = None) -> Any:
    return tiled(convert(input), array_utils.integers(multiples))


def _infer_repeat(tensor: Static, repeats: Static, *, axis: int) -> Static:
    if tensor.dims is None:
        return Static(tensor.dtype, None)
    size, times = tensor.dims[array_utils.normalize_axis(axis, len(tensor.dims))], repeats.value
    total = None if size is None or times is None else int(np.broadcast_to(times, size).sum())
    return Static(tensor.dtype, array_utils.replaced(tensor.dims, axis, total))


@array_utils.batched_op(_infer_repeat)
def repeated(rows: Array, repeats: Array, *, axis: int) -> Array:
    return rows.repeat(repeats, array_utils.batched_axis(axis, rows))


def repeat(input: Any, repeats: Any, axis: int | None = None, name: str | None = None) -> Any:
    tensor = convert(input)
    flat = axis is None or tensor.ndim == 0
    return repeated(reshape(tensor, [-1]) if flat else tensor, array_utils.integers(repeats), axis=axis or 0)


@array_utils.batched_op(array_utils.unchanged)
def flipped_along(rows: Array, *, axes: tuple[int, ...]) -> Array:
    return np.flip(rows, tuple(array_utils.batched_axis(axis, rows) for axis in axes))


@dispatchable
def reverse(tensor: Any, axis: Any, name: str | None = None) -> Any:
    return flipped_along(convert(tensor), axes=array_utils.as_axes(axis))


@array_utils.batched_op(array_utils.unchanged)
def rolled(rows: Array, shift: Array, *, axes: tuple[int, ...]) -> Array:
    if shift.size != len(axes):
        raise ValueError(f"each axis needs one shift; got the axes {list(axes)} and the shifts {shift}")
    return np.roll(rows, shift.reshape(-1).tolist(), tuple(array_utils.batched_axis(axis, rows) for axis in axes))


def roll(input: Any, shift: Any, axis: Any, name: str | None = None) -> Any:
    return rolled(convert(input), array_utils.integers(shift), axes=array_utils.as_axes(axis))


def _infer_pad(tensor: Static, widths: Static, filler: Static, *, mode: str) -> Static:
    if widths.dims is not None:
        merged(widths.dims, (tensor.rank, 2))
    rank = widths.dims[0] if widths.dims and tensor.dims is None else tensor.rank
    # A negative width is an error only for the rows that get this far.
    if tensor.dims is None or widths.value is None or (widths.value < 0).any():
        return Static(tensor.dtype, None if rank is None else (None,) * rank)
    pairs = zip(tensor.dims, widths.value.sum(axis=1).tolist())
    return Static(tensor.dtype, tuple(None if size is None else size + added for size, added in pairs))


def _pad_rule(tensor: Value, widths: Value, filler: Value, *, mode: str) -> Rows | Uneven | None:
    even = array_utils.on_rows(
        lambda rows, each, value: padded.kernel(rows, np.vstack([[0, 0], each]), value, mode=mode)
    )
    if isinstance(tensor, Rows) and (result := even(tensor, widths, filler)) is not None:
        return result
    count = row_count(tensor, widths)
    if not count or mode != "constant" or not isinstance(filler, np.ndarray) or filler.ndim:
        return None
    rows, added = array_utils.as_ragged(tensor, count), array_utils.per_row(widths, count)
    if rows is None or added is None or added.shape[1:] != (rows.values.ndim, 2):
        return None
    if added[:, 1:].any() or added.min() < 0:
        return None
    lengths = rows.lengths + added[:, 0, 0] + added[:, 0, 1]
    offsets = offsets_of(lengths)
    values = np.full((offsets[-1], *rows.values.shape[1:]), filler)
    values[spans(offsets[:-1] + added[:, 0, 0], rows.lengths)] = rows.flat
    return array_utils.rows_from_lengths(values, lengths)


@op(_infer_pad, _pad_rule, any_form=True)
def padded(tensor: Array, widths: Array, filler: Array, *, mode: Any) -> Array:
    if widths.shape != (tensor.ndim, 2) or (widths < 0).any() or filler.ndim:
        raise ValueError(
            f"{tensor.ndim} axes need a pair of widths each, none negative, and one value; got {widths.tolist()}"
        )
    pairs = list(zip(tensor.shape, widths.tolist()))
    if mode != "constant":
        if any(max(pair) > max(size - (mode == "reflect"), 0) for size, pair in pairs):
            raise ValueError(f"the shape {list(tensor.shape)} is too small to be mirrored by {widths.tolist()}")
        return np.pad(tensor, widths, mode) if pairs else tensor
    result = np.full([size + sum(pair) for size, pair in pairs], filler)
    result[tuple(slice(before, before + size) for size, (before, _) in pairs) or ...] = tensor
    return result


def pad(tensor: Any, paddings: Any, mode: str = "CONSTANT", constant_values: Any = 0, name: str | None = None) -> Any:
    if mode.upper() not in ("CONSTANT", "REFLECT", "SYMMETRIC"):
        raise ValueError(f"mode is CONSTANT, REFLECT or SYMMETRIC; got {mode!r}")
    tensor = convert(tensor)
    is_zero = isinstance(constant_values, int | float) and constant_values == 0
    filler = zero_of(tensor.dtype) if is_zero else convert(constant_values, tensor.dtype)
    result = padded(tensor, convert(paddings), filler, mode=mode.lower())
    if isinstance(paddings, list | tuple) and tensor._static.dims and not result.shape.is_fully_defined():
        # Where only some widths are computed, the other axes keep known sizes.
        pairs = zip(tensor._static.dims, (convert(pair)._static.value for pair in paddings))
        result.set_shape(
            [None if size is None or pair is None or pair.min() < 0 else size + pair.sum() for size, pair in pairs]
        )
    return result
