"""Making and joining ragged tensors, and arithmetic on them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from feedline._internal import offsets_of
from feedline.compat.tensorflow._graph import dtypes
from feedline.compat.tensorflow._graph.dtypes import int64
from feedline.compat.tensorflow._graph.failures import Unsupported
from feedline.compat.tensorflow._graph.op_registry import convert, dispatch_for
from feedline.compat.tensorflow._graph.tensor import EagerTensor
from feedline.compat.tensorflow._ops import (
    arithmetic,
    creation,
    indexing,
    joining,
    math_functions,
    row_partitions,
    shaping,
)
from feedline.compat.tensorflow._ops.array_utils import as_axes, normalize_axis
from feedline.compat.tensorflow._ops.casting import cast
from feedline.compat.tensorflow._ops.indexing import gather
from feedline.compat.tensorflow._ops.ragged import RaggedTensor, as_ragged, tensor_or_ragged
from feedline.compat.tensorflow._ops.ragged_indexing import nrows
from feedline.compat.tensorflow._ops.reductions import reduce_mean, reduce_sum, reduce_variance
from feedline.compat.tensorflow._ops.sparse_functions import called_on_values, common


def _is_list(item: Any) -> bool:
    return isinstance(item, list | tuple) or (isinstance(item, np.ndarray | EagerTensor) and bool(item.ndim))


def constant(
    pylist: Any,
    dtype: Any = None,
    ragged_rank: int | None = None,
    inner_shape: Any = None,
    name: str | None = None,
    row_splits_dtype: Any = int64,
) -> Any:
    """From nested lists. Every axis but the first is ragged, unless `ragged_rank` or `inner_shape` says otherwise."""
    if isinstance(pylist, RaggedTensor):
        raise TypeError("tf.ragged.constant takes nested lists, not a RaggedTensor")
    items, levels = [pylist], []
    while any(nested := list(map(_is_list, items))):
        if not all(nested):
            raise ValueError("the values of a ragged tensor must all be nested equally deep")
        levels.append(list(map(len, items)))
        items = [each for item in items for each in item]
    if ragged_rank is None:
        ragged_rank = max(len(levels) - 1 - len(inner_shape or ()), 0 if items else 1)
    if ragged_rank < 0 or (items and ragged_rank >= max(len(levels), 1)):
        raise ValueError(f"lists nested {len(levels)} deep cannot have a ragged_rank of {ragged_rank}")
    levels += [[]] * (ragged_rank + 1 - len(levels)) if levels else []
    inner = [set(lengths) for lengths in levels[ragged_rank + 1 :]]
    shape = [min(sizes) for sizes in inner] if inner_shape is None else list(inner_shape)
    if any(sizes != {size} for sizes, size in zip(inner, shape, strict=bool(items))):
        raise ValueError(f"the lists inside the ragged axes must all have one shape, {shape}")
    values = shaping.reshape(convert(items, dtype), [sum(levels[ragged_rank]), *shape] if levels else [])
    splits = [convert(offsets_of(lengths), row_splits_dtype) for lengths in levels[1 : ragged_rank + 1]]
    return RaggedTensor.from_nested_row_splits(values, splits)


def range_(
    starts: Any,
    limits: Any = None,
    deltas: Any = 1,
    dtype: Any = None,
    name: str | None = None,
    row_splits_dtype: Any = int64,
) -> RaggedTensor:
    """A row for each start and limit."""
    bounds = [convert(each, dtype) for each in ((0, starts, deltas) if limits is None else (starts, limits, deltas))]
    order = dtypes.int32, int64, dtypes.float32, dtypes.float64
    widest = max((bound.dtype for bound in bounds), key=order.index)
    values, splits = row_partitions.ranges(*(cast(bound, widest) for bound in bounds))
    return RaggedTensor(values, cast(splits, row_splits_dtype))


def map_flat_values(op: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Calls `op` with the flat values of each ragged argument. They must all have the same row lengths."""
    found, values = called_on_values(op, (args, kwargs), RaggedTensor, "flat_values")
    if len({each.ragged_rank for each in found}) > 1:
        raise ValueError("the ragged arguments of map_flat_values must have one ragged_rank")
    for levels in reversed(list(zip(*(each._levels for each in found)))):
        splits = common([cast(level.row_splits, levels[0].row_splits.dtype) for level in levels])
        values = RaggedTensor(levels[0].values, splits, levels[0].uniform_row_length).with_values(values)
    return values


for _filling in (creation.zeros_like, creation.ones_like):
    dispatch_for(_filling, RaggedTensor)(functools.partial(map_flat_values, _filling))


@dispatch_for(creation.one_hot, RaggedTensor)
def _one_hot(
    indices: RaggedTensor,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: int | None = None,
    dtype: Any = None,
    name: str | None = None,
) -> Any:
    if axis is not None and axis >= 0 and (axis := axis - indices.ragged_rank) <= 0:
        raise ValueError("the axis of one_hot must come after the ragged axes")
    return map_flat_values(creation.one_hot, indices, depth, on_value, off_value, axis, dtype)


def _alike(values: Sequence[Any]) -> list[Any]:
    """Ragged tensors of one rank, ragged rank and dtype."""
    dtype = next((value.dtype for value in values if hasattr(value, "_packed")), None)
    values = [tensor_or_ragged(value, hint=dtype) for value in values]
    if len(ranks := {value.shape.rank for value in values} - {None}) > 1:
        raise ValueError(f"the tensors must have one rank; got {sorted(ranks)}")
    ragged = [value for value in values if isinstance(value, RaggedTensor)]
    depth = max((value.ragged_rank for value in ragged), default=1)
    splits_dtype = ragged[0].row_splits.dtype if ragged else int64
    return [as_ragged(value, depth).with_row_splits_dtype(splits_dtype) for value in values]


@dispatch_for(joining.concat, RaggedTensor)
def _concat(values: Any, axis: Any, name: str | None = None) -> Any:
    parts = _alike(values if isinstance(values, list | tuple) else [values])
    first, inner = parts[0], [part.values for part in parts]
    axis = normalize_axis(axis, first.shape.rank)
    if axis > 1:
        return RaggedTensor(joining.concat(inner, axis - 1), common([part.row_splits for part in parts]))
    lengths = joining.concat([part.row_lengths() for part in parts], 0)
    rows = RaggedTensor.from_row_lengths(joining.concat(inner, 0), lengths)
    if axis == 0:
        return rows
    count = common([nrows(part) for part in parts])
    order = shaping.transpose(shaping.reshape(creation.range_(count * len(parts)), [len(parts), -1]))
    splits = math_functions.add_n([part.row_splits for part in parts])
    return RaggedTensor(gather(rows, shaping.reshape(order, [-1])).values, splits)


@dispatch_for(joining.stack, RaggedTensor)
def stack(values: Any, axis: int = 0, name: str | None = None) -> Any:
    """The tensors must have one rank, but may differ in size."""
    parts = [tensor_or_ragged(value) for value in (values if isinstance(values, list | tuple) else [values])]
    if not parts:
        raise ValueError("there is nothing to stack")
    rank = len(parts[0].shape)
    axis = normalize_axis(axis, rank + 1)
    if not any(isinstance(part, RaggedTensor) for part in parts) and (axis == rank or 0 < axis == rank - 1):
        return joining.stack(parts, axis)
    if rank == 1:
        return RaggedTensor.from_row_lengths(joining.concat(parts, 0), list(map(shaping.size, parts)))
    return _concat([shaping.expand_dims(part, axis) for part in _alike(parts)], axis)


@dispatch_for(joining.tile, RaggedTensor)
def _tile(input: RaggedTensor, multiples: Any, name: str | None = None) -> Any:
    times = cast(multiples, int64)
    values = joining.tile(input.values, joining.concat([convert([1], int64), times[2:]], 0))
    rows = creation.range_(nrows(input))
    repeated = gather(input.with_values(values), joining.repeat(rows, times[1]))
    widened = RaggedTensor(repeated.values, input.row_splits * cast(times[1], input.row_splits.dtype))
    return gather(widened, joining.tile(rows, times[:1]))


def _elementwise(ragged: RaggedTensor, function: Callable[..., Any], *operands: Any) -> Any:
    """Operands that reach the ragged axes are first broadcast against one another, row by row."""
    values = [tensor_or_ragged(each, hint=ragged.dtype) for each in operands]
    inner_rank = min(each.flat_values.shape.rank or 1 for each in values if isinstance(each, RaggedTensor))
    wide = [
        at for at, each in enumerate(values) if isinstance(each, RaggedTensor) or len(each.shape or ()) >= inner_rank
    ]
    if all(values[at] is ragged for at in wide):
        return ragged.with_flat_values(function(*(each.flat_values if each is ragged else each for each in operands)))
    rank = max(len(values[at].shape) for at in wide)
    for at in wide:
        while len(values[at].shape) < rank:
            values[at] = shaping.expand_dims(values[at], 0)
    parts = _alike([values[at] for at in wide])
    depth, levels = parts[0].ragged_rank, [level for part in parts for level in part._levels]
    repeated = tuple(level.shape[1] == 1 for level in levels)
    found = row_partitions.broadcast_rows(*(level.row_splits for level in levels), depth=depth, repeated=repeated)
    flats = {at: gather(part.flat_values, positions) for at, part, positions in zip(wide, parts, found[depth:])}
    result = function(*(flats.get(at, each) for at, each in enumerate(operands)))
    for axis in reversed(range(depth)):
        sized = [level for level in levels[axis::depth] if level.shape[1] != 1] or [levels[axis]]
        widths = [level.uniform_row_length for level in sized]
        result = RaggedTensor(result, found[axis], None if any(width is None for width in widths) else widths[0])
    return result


_COMBINERS = {
    "reduce_sum": "add",
    "reduce_prod": "multiply",
    "reduce_max": "maximum",
    "reduce_min": "minimum",
    "reduce_any": "logical_or",
    "reduce_all": "logical_and",
}


def _by_groups(values: Any, groups: Any, count: Any, function: str) -> Any:
    if not isinstance(values, RaggedTensor):
        return row_partitions.reduced_groups(values, groups, count[None], function=function)
    splits, positions = row_partitions.overlaid_rows(values.row_splits, groups, count[None])
    return RaggedTensor(_by_groups(values.values, positions, splits[-1], function), splits)


def _along(value: Any, axis: int, dense: Callable[..., Any]) -> Any:
    if not isinstance(value, RaggedTensor):
        return dense(value, axis)
    if axis > 1:
        return value.with_values(_along(value.values, axis - 1, dense))
    function = _COMBINERS[dense.__name__]
    if axis == 1:
        return _by_groups(value.values, value.value_rowids(), value.nrows(), function)
    return _by_groups(value, creation.zeros_like(value.row_lengths()), convert(1), function).values


def _reduce(ragged: RaggedTensor, dense: Callable[..., Any], axis: Any, keepdims: bool) -> Any:
    """`dense` is the public function. A mean counts only the values that are there."""
    if dense.__name__ == "reduce_mean":
        return reduce_sum(ragged, axis, keepdims) / reduce_sum(creation.ones_like(ragged), axis, keepdims)
    if dense.__name__ == "reduce_variance":
        mean = reduce_mean(ragged, axis, keepdims)
        return arithmetic.maximum(reduce_mean(math_functions.square(ragged), axis, keepdims) - mean * mean, 0)
    if dense.__name__ == "reduce_std":
        return math_functions.sqrt(reduce_variance(ragged, axis, keepdims))
    if dense.__name__ not in _COMBINERS:
        raise Unsupported(f"{dense.__name__} does not take a ragged tensor")
    if axis is None:
        total = dense(ragged.flat_values)
        return shaping.reshape(total, [1] * len(ragged.shape)) if keepdims else total
    axes = sorted({normalize_axis(each, ragged.shape.rank) for each in as_axes(axis)})
    result = functools.reduce(lambda value, each: _along(value, each, dense), reversed(axes), ragged)
    return functools.reduce(shaping.expand_dims, axes if keepdims else (), result)


RaggedTensor._elementwise, RaggedTensor._reduce = _elementwise, _reduce  # type: ignore[attr-defined]
arithmetic.attach_operators(RaggedTensor)


def _refuse(name: str, *arguments: Any, **options: Any) -> NoReturn:
    remedy = "tf.ragged.boolean_mask" if name == "boolean_mask" else "to_tensor() first"
    raise Unsupported(f"tf.{name} of a ragged tensor is not supported; use {remedy}")


for _dense_only in (indexing.boolean_mask, indexing.gather_nd, joining.split, shaping.broadcast_to):
    dispatch_for(_dense_only, RaggedTensor)(functools.partial(_refuse, _dense_only.__name__))
