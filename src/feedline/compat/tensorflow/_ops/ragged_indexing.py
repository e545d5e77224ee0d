"""Taking parts of ragged tensors, and changing their axes. Each function peels off one level and calls itself."""

from __future__ import annotations

from typing import Any

import numpy as np

from feedline.compat.tensorflow._graph.dtypes import bool_, int32, int64
from feedline.compat.tensorflow._graph.failures import Unsupported
from feedline.compat.tensorflow._graph.op_registry import convert, dispatch_for
from feedline.compat.tensorflow._graph.tensor import EagerTensor
from feedline.compat.tensorflow._ops import creation, indexing, joining, row_partitions, shaping
from feedline.compat.tensorflow._ops.array_utils import as_axes, normalize_axis
from feedline.compat.tensorflow._ops.casting import cast
from feedline.compat.tensorflow._ops.ragged import RaggedTensor, as_ragged, tensor_or_ragged
from feedline.compat.tensorflow._ops.sparse_functions import common

_ALL = slice(None)


def nrows(value: Any) -> Any:
    return cast(shaping.shape(value)[0], int64)


class _RaggedShape:
    """What `tf.shape` gives: only the axes that have one size can be asked for."""

    def __init__(self, ragged: RaggedTensor, dtype: Any) -> None:
        self._ragged, self.dtype, self.rank = ragged, dtype, ragged.shape.rank

    def __getitem__(self, axis: int) -> Any:
        axis, levels = normalize_axis(axis, self.rank), self._ragged._levels
        if 0 < axis <= len(levels) and levels[axis - 1].uniform_row_length is None:
            raise ValueError(f"axis {axis} is ragged, so it has no one size; use row_lengths or bounding_shape")
        return self._ragged.bounding_shape(axis, out_type=self.dtype)


@dispatch_for(shaping.shape, RaggedTensor)
def _shape(input: RaggedTensor, out_type: Any = None, name: str | None = None) -> _RaggedShape:
    return _RaggedShape(input, out_type or int32)


@dispatch_for(shaping.size, RaggedTensor)
def _size(input: RaggedTensor, out_type: Any = None, name: str | None = None) -> Any:
    return shaping.size(input.flat_values, out_type)


@dispatch_for(shaping.rank, RaggedTensor)
def _rank(input: RaggedTensor, name: str | None = None) -> Any:
    return shaping.rank(input.flat_values) + input.ragged_rank


def merge_dims(value: Any, outer_axis: int, inner_axis: int) -> Any:
    """Flattens these axes and those between them into one."""
    outer, inner = normalize_axis(outer_axis, value.shape.rank), normalize_axis(inner_axis, value.shape.rank)
    if outer > inner:
        raise ValueError(f"outer_axis ({outer_axis}) cannot come after inner_axis ({inner_axis})")
    if outer == inner:
        return value
    if outer == 0:
        return merge_dims(as_ragged(value, 1).values, 0, inner - 1)
    if not isinstance(value, RaggedTensor):
        sizes = shaping.shape(value)
        return shaping.reshape(value, joining.concat([sizes[:outer], [-1], sizes[inner + 1 :]], 0))
    if outer > 1:
        return value.with_values(merge_dims(value.values, outer - 1, inner - 1))
    below = as_ragged(value.values, 1, value.row_splits.dtype)
    return merge_dims(RaggedTensor(below.values, indexing.gather(below.row_splits, value.row_splits)), 1, inner - 1)


@dispatch_for(shaping.expand_dims, RaggedTensor)
def _expand_dims(input: RaggedTensor, axis: Any, name: str | None = None) -> RaggedTensor:
    axis = normalize_axis(axis, None if input.shape.rank is None else input.shape.rank + 1)
    if axis > 1:
        return input.with_values(shaping.expand_dims(input.values, axis - 1))
    count = input.nrows()
    return RaggedTensor.from_uniform_row_length(input, *((1, count) if axis else (count, 1)))


@dispatch_for(shaping.squeeze, RaggedTensor)
def _squeeze(input: Any, axis: Any = None, name: str | None = None) -> Any:
    if axis is None:
        raise ValueError("to squeeze a ragged tensor, give the axis")
    for each in sorted({normalize_axis(each, input.shape.rank) for each in as_axes(axis)}, reverse=True):
        input = _without_axis(input, each)
    return input


def _without_axis(value: Any, axis: int) -> Any:
    if not isinstance(value, RaggedTensor):
        return shaping.squeeze(value, [axis])
    if axis > 1:
        return value.with_values(_without_axis(value.values, axis - 1))
    lengths = value.row_lengths(axis)
    checked = common([lengths, creation.ones_like(lengths)])
    return indexing.gather(value.values, creation.range_(nrows(value.values)) * cast(checked, int64))


def _rows(ragged: RaggedTensor, rows: Any) -> RaggedTensor:
    positions, splits = row_partitions.ranges(
        *(indexing.gather(ends, rows) for ends in (ragged.row_starts(), ragged.row_limits())),
        convert(1, ragged.row_splits.dtype),
    )
    return RaggedTensor(
        indexing.gather(ragged.values, positions), cast(splits, positions.dtype), ragged.uniform_row_length
    )


@dispatch_for(indexing.gather, RaggedTensor)
def _gather(
    params: Any, indices: Any, validate_indices: Any = None, axis: Any = None, batch_dims: int = 0, name: Any = None
) -> Any:
    params, indices = tensor_or_ragged(params), tensor_or_ragged(indices)
    batch_dims += indices.shape.rank if batch_dims < 0 else 0
    axis = normalize_axis(batch_dims if axis is None else axis, params.shape.rank)
    if axis != batch_dims and batch_dims:
        raise Unsupported("tf.gather on ragged tensors with both batch_dims and a later axis is not supported")
    if axis:
        return _gather_within(as_ragged(params, 1), indices, axis, batch_dims)
    if isinstance(indices, RaggedTensor):
        return indices.with_values(indexing.gather(params, indices.values))
    if indices.shape.rank == 0:
        return _rows(params, indices[None]).values
    return _rows(params, indices) if indices.shape.rank in (1, None) else _gather(params, as_ragged(indices, 1))


def _gather_within(params: RaggedTensor, indices: Any, axis: int, batch_dims: int) -> Any:
    if axis > 1:
        inner = as_ragged(indices, 1).values if batch_dims else indices
        return params.with_values(
            indexing.gather(params.values, inner, axis=axis - 1, batch_dims=max(batch_dims - 1, 0))
        )
    if not batch_dims:
        every_row = creation.zeros([params.nrows()], int64)
        indices = indexing.gather(shaping.expand_dims(indices, 0), every_row)
    column = (_ALL, *[None] * (indices.shape.rank - 1))
    starts, lengths = (cast(each, int64)[column] for each in (params.row_starts(), params.row_lengths()))
    indices = cast(indices, int64)
    # An index beyond its row would find a value of the next one. As -1 it is refused.
    inside = cast((indices >= 0) & (indices < lengths), int64)
    return indexing.gather(params.values, (starts + indices + 1) * inside - 1)


def _get_item(value: Any, key: Any) -> Any:
    keys = list(key) if isinstance(key, tuple | list) else [key]
    if not isinstance(value, RaggedTensor) or not keys:
        return value[tuple(keys)] if keys else value
    for position in (position for position, each in enumerate(keys) if each is ...):
        named = sum(each is not None for each in keys) - 1
        return _get_item(value, [*keys[:position], *[_ALL] * (len(value.shape) - named), *keys[position + 1 :]])
    first, *rest = keys
    if first is None:
        return shaping.expand_dims(_get_item(value, rest), 0)
    if isinstance(first, slice):
        return _within_rows(value if _takes_all(first) else _rows(value, creation.range_(nrows(value))[first]), rest)
    row, count = convert(first), value.shape[0]
    if isinstance(row, EagerTensor) and count is not None and not -count <= int(row) < count:
        raise IndexError(f"there is no row {int(row)} in a ragged tensor of {count} rows")
    return _get_item(value.values[value.row_starts()[row] : value.row_limits()[row]], rest)


def _takes_all(key: slice) -> bool:
    return key.start is None and key.stop is None and key.step is None


def _within_rows(ragged: RaggedTensor, keys: list[Any]) -> Any:
    if not keys:
        return ragged
    first, *rest = keys
    width = ragged.uniform_row_length
    if first is None:
        return shaping.expand_dims(_within_rows(ragged, rest), 1)
    if not isinstance(first, slice):
        if width is None:
            raise ValueError("a ragged axis cannot be indexed by a number, as some rows may be too short; use a slice")
        column = creation.range_(width)[first]
        return _get_item(indexing.gather(ragged.values, ragged.row_starts() + column), [_ALL, *rest])
    if not _takes_all(first):
        given = first.start is not None, first.stop is not None
        numbers = (1 if first.step is None else first.step, first.start, first.stop)
        bounds = (cast(each, int64) for each in numbers if each is not None)
        positions, splits = row_partitions.sliced_rows(ragged.row_splits, *bounds, given=given)
        width = None if width is None else shaping.size(creation.range_(width)[first], width.dtype)
        ragged = RaggedTensor(indexing.gather(ragged.values, positions), splits, width)
    return ragged.with_values(_get_item(ragged.values, [_ALL, *rest])) if rest else ragged


@dispatch_for(joining.reverse, RaggedTensor)
def _reverse(tensor: RaggedTensor, axis: Any, name: str | None = None) -> Any:
    axes = {normalize_axis(each, tensor.shape.rank) for each in as_axes(axis)}
    return tensor[tuple(np.s_[::-1] if each in axes else _ALL for each in range(max(axes, default=0) + 1))]


def boolean_mask(data: Any, mask: Any, name: str | None = None) -> Any:
    """Drops items along the mask's last axis, and keeps the axes before it."""
    data, mask = tensor_or_ragged(data), tensor_or_ragged(mask, bool_)
    if not mask.shape.rank:
        raise ValueError("a mask cannot be a scalar, and its rank must be known")
    if mask.shape.rank == 1:
        return indexing.gather(data, indexing.boolean_mask(creation.range_(nrows(data)), mask))
    data, mask = as_ragged(data, 1), as_ragged(mask, 1)
    splits = common([data.row_splits, cast(mask.row_splits, data.row_splits.dtype)])
    splits = row_partitions.masked_splits(splits, mask.values) if mask.shape.rank == 2 else splits
    return RaggedTensor(boolean_mask(data.values, mask.values), splits)


RaggedTensor.__getitem__ = _get_item  # type: ignore[method-assign]
RaggedTensor.merge_dims = merge_dims  # type: ignore[attr-defined]
