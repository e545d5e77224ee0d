"""The functions of `tf.sparse`, and the general ones that take a sparse tensor."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from feedline._internal import Array, offsets_of
from feedline.compat.tensorflow._graph import nest
from feedline.compat.tensorflow._graph.dtypes import bool_, int32, int64
from feedline.compat.tensorflow._graph.op_registry import convert, dispatch_for, op
from feedline.compat.tensorflow._graph.shapes import merged
from feedline.compat.tensorflow._graph.tensor import Static, Tensor
from feedline.compat.tensorflow._ops import arithmetic, indexing, shaping
from feedline.compat.tensorflow._ops.array_utils import inserted, normalize_axis
from feedline.compat.tensorflow._ops.casting import cast
from feedline.compat.tensorflow._ops.creation import zero_of
from feedline.compat.tensorflow._ops.reductions import reduce_prod
from feedline.compat.tensorflow._ops.sparse import SparseTensor, positions, sparse_statics

__all__ = [
    "concat", "expand_dims", "fill_empty_rows", "from_dense", "map_values", "reorder", "reset_shape", "reshape",
    "retain", "to_indicator", "transpose",
]  # fmt: skip

Arrays = tuple[Array, ...]
_sparse = SparseTensor.from_value


def _same_rank(indices: Static, values: Static, shape: Static, *others: Static) -> tuple[Static, ...]:
    dims = shape.as_shape()
    return sparse_statics(values.dtype, dims and (None,) * len(dims))


def _sizes(value: Any) -> Any:
    return cast(convert(value, hint=int64), int64)


def _in_order(indices: Array, values: Array) -> Arrays:
    order = np.lexsort(indices.T[::-1])
    return indices[order], values[order]


_reordered = op(lambda indices, values: (Static(int64, indices.dims), Static(values.dtype, values.dims)))(_in_order)


def reorder(sp_input: Any, name: str | None = None) -> SparseTensor:
    sparse = _sparse(sp_input)
    return sparse._with_entries(*_reordered(sparse.indices, sparse.values))


@op(lambda tensor, zero: sparse_statics(tensor.dtype, tensor.dims))
def sparse_from_dense(tensor: Array, zero: Array) -> Arrays:
    return np.argwhere(kept := tensor != zero), tensor[kept], np.array(tensor.shape, np.int64)


def from_dense(tensor: Any, name: str | None = None) -> SparseTensor:
    """Leaves out zeros, or empty strings."""
    tensor = convert(tensor)
    return SparseTensor(*sparse_from_dense(tensor, zero_of(tensor.dtype)))


def _infer_reshape(indices: Static, values: Static, shape: Static, wanted: Static) -> tuple[Static, ...]:
    return sparse_statics(values.dtype, shaping.reshaped.infer(Static(values.dtype, shape.as_shape()), wanted).dims)  # type: ignore[union-attr]


@op(_infer_reshape)
def sparse_reshape(indices: Array, values: Array, shape: Array, wanted: Array) -> Arrays:
    sizes = shaping._new_shape(tuple(shape.tolist()), wanted)
    moved = np.unravel_index(positions(indices, shape), np.maximum(sizes, 1))
    return np.column_stack(moved), values, np.array(sizes, np.int64)


def reshape(sp_input: Any, shape: Any, name: str | None = None) -> SparseTensor:
    parts = *_sparse(sp_input)._parts, _sizes(shape)
    _infer_reshape(*(part._static for part in parts))
    return SparseTensor(*sparse_reshape(*parts))


def _infer_expanded(indices: Static, values: Static, shape: Static, *, axis: int) -> tuple[Static, ...]:
    return sparse_statics(values.dtype, inserted(shape.as_shape(), axis))


@op(_infer_expanded)
def sparse_expand_dims(indices: Array, values: Array, shape: Array, *, axis: int) -> Arrays:
    axis = normalize_axis(axis, len(shape) + 1)
    return np.insert(indices, axis, 0, axis=1), values, np.insert(shape, axis, 1)


def expand_dims(sp_input: Any, axis: Any = None, name: str | None = None) -> SparseTensor:
    return SparseTensor(*sparse_expand_dims(*_sparse(sp_input)._parts, axis=-1 if axis is None else int(axis)))


def _infer_concat(*parts: Static, axis: int, widen: bool) -> tuple[Static, ...]:
    shapes = [dims for shape in parts[2::3] if (dims := shape.as_shape()) is not None]
    if len(shapes) < len(parts) // 3:
        return sparse_statics(parts[1].dtype, None)
    axis = normalize_axis(axis, len(shapes[0]))
    columns: list[Any] = list(zip(*shapes, strict=True))
    sizes = (None if None in each else sum(each) if at == axis else max(each) for at, each in enumerate(columns))
    return sparse_statics(parts[1].dtype, tuple(sizes))


@op(_infer_concat)
def sparse_concat(*parts: Array, axis: int, widen: bool) -> Arrays:
    indices, shapes = np.concatenate(parts[::3]), np.stack(parts[2::3])
    if not widen and np.delete(shapes != shapes[0], axis, axis=1).any():
        raise ValueError(f"the shapes {shapes.tolist()} differ outside axis {axis}; see expand_nonconcat_dims")
    shape, starts = shapes.max(axis=0), offsets_of(shapes[:, axis])
    shape[axis] = starts[-1]
    indices[:, axis] += np.repeat(starts[:-1], list(map(len, parts[::3])))
    return *_in_order(indices, np.concatenate(parts[1::3])), shape


def concat(
    axis: Any, sp_inputs: Sequence[Any], expand_nonconcat_dims: bool = False, name: str | None = None
) -> SparseTensor:
    parts = [part for each in sp_inputs for part in _sparse(each)._parts]
    arithmetic.operands("tf.sparse.concat", *parts[1::3])
    return SparseTensor(*sparse_concat(*parts, axis=int(axis), widen=expand_nonconcat_dims))


@op(_same_rank)
def sparse_slice(indices: Array, values: Array, shape: Array, start: Array, size: Array) -> Arrays:
    if start.shape != shape.shape or size.shape != shape.shape:
        raise ValueError(f"start and size need one number for each of {len(shape)} axes; got {start} and {size}")
    moved = indices - start
    kept = ((moved >= 0) & (moved < size)).all(axis=1)
    return moved[kept], values[kept], np.maximum(np.minimum(size, shape - start), 0)


def slice_(sp_input: Any, start: Any, size: Any, name: str | None = None) -> SparseTensor:
    return SparseTensor(*sparse_slice(*_sparse(sp_input)._parts, _sizes(start), _sizes(size)))


def retain(sp_input: Any, to_retain: Any) -> SparseTensor:
    sparse = _sparse(sp_input)
    return sparse._with_entries(*(indexing.boolean_mask(part, to_retain) for part in sparse._parts[:2]))


def transpose(sp_input: Any, perm: Any = None, name: str | None = None) -> SparseTensor:
    indices, values, shape = _sparse(sp_input)._parts
    indices, shape = (
        part[..., ::-1] if perm is None else indexing.gather(part, perm, axis=-1) for part in (indices, shape)
    )
    result = reorder(SparseTensor(indices, values, shape))
    if (dims := _sparse(sp_input)._dims) is not None and not isinstance(perm, Tensor):
        result.set_shape(dims[::-1] if perm is None else [dims[axis] for axis in perm])
    return result


@op(
    lambda indices, values, shape, default: (
        *sparse_statics(values.dtype, shape.as_shape())[:2],
        Static(bool_, (None,)),
    )
)
def sparse_fill_rows(indices: Array, values: Array, shape: Array, default: Array) -> Arrays:
    positions(indices[:, :1], shape[:1])
    empty = np.bincount(indices[:, 0], minlength=shape[0]) == 0
    added = np.zeros((empty.sum(), len(shape)), np.int64)
    added[:, 0] = np.flatnonzero(empty)
    indices, values = np.concatenate([indices, added]), np.concatenate([values, np.repeat(default, len(added))])
    order = np.argsort(indices[:, 0], kind="stable")
    return indices[order], values[order], empty


def fill_empty_rows(sp_input: Any, default_value: Any, name: str | None = None) -> tuple[SparseTensor, Tensor]:
    """Puts the value in column 0 of each empty row. Also tells which rows those were."""
    sparse = _sparse(sp_input)
    indices, values, empty = sparse_fill_rows(*sparse._parts, convert(default_value, sparse.dtype))
    empty.set_shape([sparse.shape[0]])
    return sparse._with_entries(indices, values), empty


def _infer_indicator(indices: Static, ids: Static, shape: Static, size: Static) -> Static:
    dims = shape.as_shape()
    return Static(bool_, dims and (*dims[:-1], size.as_int()))


@op(_infer_indicator)
def sparse_indicator(indices: Array, ids: Array, shape: Array, size: Array) -> Array:
    shape = np.append(shape[:-1], size)
    flags = np.zeros(shape, bool)
    flags.flat[positions(np.column_stack([indices[:, :-1], ids]), shape)] = True
    return flags


def to_indicator(sp_input: Any, vocab_size: Any, name: str | None = None) -> Any:
    """The last axis becomes `vocab_size` flags, set for the ids that it held."""
    indices, ids, shape = _sparse(sp_input)._parts
    return sparse_indicator(indices, cast(ids, int64), shape, _sizes(vocab_size))


@op(lambda indices, shape, *new: Static(int64, shape.dims, entries=new[0].as_shape() if new else None))
def sparse_new_shape(indices: Array, shape: Array, *new: Array) -> Any:
    if new and (new[0].shape != shape.shape or (new[0] < shape).any()):
        raise ValueError(f"the new shape {new[0]} must be no smaller than {shape} along any axis")
    return new[0] if new else indices.max(axis=0, initial=-1) + 1


def reset_shape(sp_input: Any, new_shape: Any = None) -> SparseTensor:
    """Gives it a larger shape or, with none, the smallest that holds its entries."""
    sparse, new = _sparse(sp_input), [] if new_shape is None else [_sizes(new_shape)]
    if new and any(
        a is not None and b is not None and a < b for a, b in zip(new[0]._static.as_shape() or (), sparse._dims or ())
    ):
        raise ValueError(f"the new shape {new_shape} must be no smaller than {sparse.shape} along any axis")
    return SparseTensor(sparse.indices, sparse.values, sparse_new_shape(sparse.indices, sparse.dense_shape, *new))


def _alike(first: Array, *others: Array) -> Array:
    if not all(np.array_equal(first, other) for other in others):
        raise ValueError("these sparse or ragged tensors do not have their values in the same places")
    return first


_checked_alike = op(lambda first, *others: Static(first.dtype, merged(first.dims, others[0].dims)))(_alike)


def common(layouts: Sequence[Tensor]) -> Any:
    """The first of some indices or row splits, which must all be equal."""
    return layouts[0] if all(each is layouts[0] for each in layouts) else _checked_alike(*layouts)


def called_on_values(function: Callable[..., Any], arguments: Any, kind: type, part: str) -> tuple[list[Any], Any]:
    """The values of one kind in (args, kwargs), and the function's result with a part of each in its place."""
    found = [leaf for leaf in nest.flatten(arguments) if isinstance(leaf, kind)]
    args, kwargs = nest.map_leaves(lambda leaf: getattr(leaf, part) if isinstance(leaf, kind) else leaf, arguments)
    return found, function(*args, **kwargs)


def map_values(op: Callable[..., Any], *args: Any, **kwargs: Any) -> SparseTensor:
    """Calls `op` with the values of each sparse argument. They must all have the same indices."""
    found, values = called_on_values(op, (args, kwargs), SparseTensor, "values")
    if not found:
        raise ValueError("map_values needs a SparseTensor among the arguments")
    return found[0]._with_entries(common([each.indices for each in found]), values)  # type: ignore[no-any-return]


def _by_dense(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(sparse: SparseTensor, other: Any) -> SparseTensor:
        other = convert(other, hint=sparse.dtype)
        if other.shape.rank != 0:
            other = indexing.gather_nd(shaping.broadcast_to(other, sparse.dense_shape), sparse.indices)
        return sparse.with_values(function(sparse.values, other))

    return method


SparseTensor.__mul__ = _by_dense(arithmetic.multiply)  # type: ignore[operator]
SparseTensor.__truediv__ = _by_dense(arithmetic.divide)  # type: ignore[operator]


@dispatch_for(shaping.shape, SparseTensor)
def _shape(input: SparseTensor, out_type: Any = None, name: str | None = None) -> Any:
    return cast(input.dense_shape, out_type or int32)


@dispatch_for(shaping.size, SparseTensor)
def _size(input: SparseTensor, out_type: Any = None, name: str | None = None) -> Any:
    return cast(reduce_prod(input.dense_shape), out_type or int32)
