"""Making tensors from values, asking for their shapes, and giving their items another shape."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from feedline._internal import Array, Ragged
from feedline.compat.tensorflow._graph import dtypes
from feedline.compat.tensorflow._graph.dtypes import DType, as_dtype
from feedline.compat.tensorflow._graph.op_registry import convert, dispatchable, op
from feedline.compat.tensorflow._graph.shapes import Dims, as_dims, compatible, merged
from feedline.compat.tensorflow._graph.tensor import EagerTensor, Static, Tensor
from feedline.compat.tensorflow._graph.values import Rows, Uneven, Value, uneven_rows
from feedline.compat.tensorflow._ops import array_utils
from feedline.compat.tensorflow._ops.math_functions import conj

__all__ = [
    "broadcast_to", "constant", "convert_to_tensor", "ensure_shape", "expand_dims", "get_static_value", "identity",
    "is_tensor", "rank", "reshape", "shape", "size", "squeeze", "stop_gradient", "transpose", "type_spec_from_value",
]  # fmt: skip


def constant(value: Any, dtype: Any = None, shape: Any = None, name: str | None = None) -> Tensor:
    """`shape` reshapes the value, or repeats a value that has one item."""
    if isinstance(value, EagerTensor) and dtype is not None and value.dtype != dtype:
        raise TypeError(f"expected a value of {as_dtype(dtype)!r}, but it is of {value.dtype!r}; use tf.cast")
    tensor = convert(value, dtype)
    if not isinstance(tensor, EagerTensor):
        raise TypeError("tf.constant cannot take a symbolic tensor; use tf.convert_to_tensor")
    if shape is None:
        return tensor
    array, dims = tensor.array, array_utils.shape_tuple(np.asarray(array_utils.integers(shape)))
    if array.size not in (1, math.prod(dims)):
        raise TypeError(f"{array.size} values cannot fill the shape {dims}")
    return EagerTensor(np.full(dims, array.reshape(())) if array.size == 1 else array.reshape(dims), tensor.dtype)


def convert_to_tensor(value: Any, dtype: Any = None, dtype_hint: Any = None, name: str | None = None) -> Tensor:
    return convert(value, dtype, None if dtype_hint is None else as_dtype(dtype_hint))


def is_tensor(x: Any) -> bool:
    return isinstance(x, Tensor) or hasattr(x, "_packed")


def identity(input: Any, name: str | None = None) -> Any:
    return input if is_tensor(input) else convert(input)


stop_gradient = identity


def get_static_value(tensor: Any, partial: bool = False) -> Any:
    """None where the value is not known until data flows."""
    if not isinstance(tensor, Tensor):
        return tensor
    known = tensor._static
    if known.value is not None:
        return known.value.copy()[()]
    return np.array(known.entries) if partial and known.entries else None


def type_spec_from_value(value: Any) -> Any:
    return value._spec if hasattr(value, "_spec") else convert(value)._spec


def _infer_shape(tensor: Static, *, dtype: DType) -> Static:
    return Static(dtype, (None,)) if tensor.dims is None else array_utils.partly_known(dtype, tensor.dims)


def _shape_rule(tensor: Value, *, dtype: DType) -> Array | Rows | None:
    if isinstance(tensor, Rows):
        return np.array(tensor.shape, dtype.numpy)
    if not (isinstance(tensor, Uneven) and isinstance(tensor.column, Ragged)):
        return None
    shapes = np.tile(np.array(tensor.column.values.shape, dtype.numpy), (len(tensor.column), 1))
    shapes[:, 0] = tensor.column.lengths
    return Rows(shapes)


@op(_infer_shape, _shape_rule, any_form=True)
def shape_of(tensor: Array, *, dtype: DType) -> Array:
    return np.array(tensor.shape, dtype.numpy)


@dispatchable
def shape(input: Any, out_type: Any = None, name: str | None = None) -> Any:
    return shape_of(convert(input), dtype=as_dtype(out_type or dtypes.int32))


def _count(dims: Dims) -> int | None:
    return None if dims is None or None in dims else math.prod(size or 0 for size in dims)


def _infer_size(tensor: Static, *, dtype: DType) -> Static:
    count = _count(tensor.dims)
    return Static(dtype, (), None if count is None else np.array(count, dtype.numpy))


def _size_rule(tensor: Value, *, dtype: DType) -> Array | Rows | None:
    shapes = _shape_rule(tensor, dtype=dtype)
    if isinstance(shapes, Rows):
        return Rows(shapes.data.prod(axis=1, dtype=dtype.numpy))
    return None if shapes is None else np.asarray(shapes.prod(dtype=dtype.numpy))


@op(_infer_size, _size_rule, any_form=True)
def size_of(tensor: Array, *, dtype: DType) -> Array:
    return np.array(tensor.size, dtype.numpy)


@dispatchable
def size(input: Any, out_type: Any = None, name: str | None = None) -> Any:
    return size_of(convert(input), dtype=as_dtype(out_type or dtypes.int32))


@dispatchable
def rank(input: Any, name: str | None = None) -> Any:
    return size(shape(input))


def _resolved(wanted: array_utils.Sizes, count: int | None) -> array_utils.Sizes:
    """The shape with its -1 worked out, as far as that can be done."""
    if wanted.count(-1) > 1 or any(size is not None and size < -1 for size in wanted):
        raise ValueError(f"a shape may have one -1 and no other negative size; got {list(wanted)}")
    others = _count(tuple(size for size in wanted if size != -1))
    if count is None or others is None or (not others and -1 in wanted):
        return tuple(None if size == -1 else size for size in wanted)
    rest = count // others if others else 0
    if count != (others * rest if -1 in wanted else others):
        raise ValueError(f"cannot reshape a tensor with {count} values to the shape {list(wanted)}")
    return tuple(rest if size == -1 else size for size in wanted)


def _new_shape(old: tuple[int, ...], wanted: Array) -> Any:
    if wanted.ndim > 1 or wanted.dtype.kind != "i":
        raise ValueError(f"a shape is a vector of integers; got {wanted}")
    sizes = tuple(wanted.reshape(-1).tolist())
    if 0 in sizes and 0 in old and -1 in sizes:
        # Any size would do for an empty tensor, so the axes that are not empty decide.
        rest = math.prod(filter(None, old)) // -math.prod(filter(None, sizes))
        sizes = array_utils.replaced(sizes, sizes.index(-1), rest)
    return _resolved(sizes, math.prod(old))


def _infer_reshape(tensor: Static, wanted: Static) -> Static:
    if not wanted.dtype.is_integer:
        raise TypeError(f"a shape is a vector of integers, not of {wanted.dtype!r}")
    dims, count = wanted.as_shape(), _count(tensor.dims)
    if dims is not None and count and dims.count(None) == 1 and -1 not in dims:
        dims = array_utils.replaced(dims, dims.index(None), -1)
    return Static(tensor.dtype, None if dims is None else _resolved(dims, count))


def _reshape_rule(tensor: Value, wanted: Value) -> Rows | Uneven | None:
    if isinstance(tensor, Rows):
        return array_utils.on_rows(lambda rows, shape: rows.reshape(len(rows), *_new_shape(rows.shape[1:], shape)))(
            tensor, wanted
        )
    # Rows of several lengths keep their values where they are, if only the new first axis is left open.
    if not isinstance(wanted, np.ndarray) or wanted.ndim != 1 or wanted[:1].tolist() != [-1] or (wanted[1:] < 1).any():
        return None
    if (rows := uneven_rows(tensor)) is None:
        return None
    lengths, left_over = np.divmod(rows.lengths * math.prod(rows.values.shape[1:]), wanted[1:].prod())
    return None if left_over.any() else array_utils.rows_from_lengths(rows.flat.reshape(wanted), lengths)


@op(_infer_reshape, _reshape_rule, any_form=True)
def reshaped(tensor: Array, wanted: Array) -> Array:
    return tensor.reshape(_new_shape(tensor.shape, wanted))


def reshape(tensor: Any, shape: Any, name: str | None = None) -> Any:
    return reshaped(convert(tensor), array_utils.integers(shape))


def _ensure(tensor: Any, *, dims: Dims) -> Any:
    if not compatible(tensor.shape, dims):
        raise ValueError(f"a tensor of shape {list(tensor.shape)} does not have the expected shape {list(dims or ())}")
    return tensor


_ensured = op(lambda tensor, *, dims: Static(tensor.dtype, merged(tensor.dims, dims)), _ensure)(_ensure)


def ensure_shape(x: Any, shape: Any, name: str | None = None) -> Any:
    """Unlike `set_shape`, it checks every element."""
    return _ensured(convert(x), dims=as_dims(shape))


def _infer_expanded(tensor: Static, *, axis: int) -> Static:
    return Static(tensor.dtype, array_utils.inserted(tensor.dims, axis))


def _uneven_expanded(tensor: Value, *, axis: int) -> Rows | Uneven | None:
    if (rows := uneven_rows(tensor)) is None or not array_utils.normalize_axis(axis, rows.values.ndim + 1):
        return None
    return array_utils.rows_from_lengths(np.expand_dims(rows.flat, axis), rows.lengths)


@array_utils.batched_op(_infer_expanded, uneven=_uneven_expanded)
def expanded(rows: Array, *, axis: int) -> Array:
    return np.expand_dims(rows, array_utils.batched_axis(axis, rows, 1))


@dispatchable
def expand_dims(input: Any, axis: Any, name: str | None = None) -> Any:
    return expanded(convert(input), axis=array_utils.as_axis(axis))


def _without_axes(dims: Dims, axes: tuple[int, ...]) -> Any:
    if dims is None or (not axes and None in dims):
        return None
    dropped = {array_utils.normalize_axis(axis, len(dims)) for axis in axes} or {
        axis for axis, size in enumerate(dims) if size == 1
    }
    if any(dims[axis] not in (1, None) for axis in dropped):
        raise ValueError(f"cannot squeeze the axes {list(axes)} of the shape {list(dims)}: their sizes must be 1")
    return tuple(size for axis, size in enumerate(dims) if axis not in dropped)


@array_utils.batched_op(lambda tensor, *, axes: Static(tensor.dtype, _without_axes(tensor.dims, axes)))
def squeezed(rows: Array, *, axes: tuple[int, ...]) -> Array:
    return rows.reshape(len(rows), *_without_axes(rows.shape[1:], axes))


@dispatchable
def squeeze(input: Any, axis: Any = None, name: str | None = None) -> Any:
    return squeezed(convert(input), axes=() if axis is None else array_utils.as_axes(axis))


def _order(perm: tuple[int, ...] | None, rank: int) -> list[int]:
    order = list(reversed(range(rank))) if perm is None else [array_utils.normalize_axis(axis, rank) for axis in perm]
    if sorted(order) != list(range(rank)):
        raise ValueError(f"{order} is not an order of {rank} axes")
    return order


def _infer_transpose(tensor: Static, *, perm: tuple[int, ...] | None) -> Static:
    dims = tensor.dims if tensor.dims is not None or perm is None else (None,) * len(perm)
    return Static(tensor.dtype, None if dims is None else tuple(dims[axis] for axis in _order(perm, len(dims))))


@array_utils.batched_op(_infer_transpose)
def transposed(rows: Array, *, perm: tuple[int, ...] | None) -> Array:
    return rows.transpose(0, *(axis + 1 for axis in _order(perm, rows.ndim - 1)))


def transpose(a: Any, perm: Any = None, conjugate: bool = False, name: str | None = None) -> Any:
    result = transposed(convert(a), perm=None if perm is None else array_utils.as_axes(perm))
    return conj(result) if conjugate and result.dtype.is_complex else result


def _infer_broadcast(tensor: Static, wanted: Static) -> Static:
    dims = wanted.as_shape()
    if dims is not None and tensor.dims is not None:
        own = (1,) * (len(dims) - len(tensor.dims)) + tensor.dims
        dims = merged(dims, tuple(None if size == 1 else size for size in own))
    if dims is not None:
        as_dims(dims)
    return Static(tensor.dtype, dims)


@array_utils.batched_op(_infer_broadcast)
def broadcasted(rows: Array, wanted: Array) -> Array:
    dims = array_utils.shape_tuple(wanted)
    widened = rows.reshape(len(rows), *[1] * (len(dims) + 1 - rows.ndim), *rows.shape[1:])
    return np.broadcast_to(widened, (len(rows), *dims)).copy()


@dispatchable
def broadcast_to(input: Any, shape: Any, name: str | None = None) -> Any:
    return broadcasted(convert(input), array_utils.integers(shape))
