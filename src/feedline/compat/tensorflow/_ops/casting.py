"""Changing a tensor's dtype."""

from __future__ import annotations

from typing import Any

import numpy as np

from feedline._internal import Array, new_array
from feedline.compat.tensorflow import errors
from feedline.compat.tensorflow._graph import dtypes
from feedline.compat.tensorflow._graph.dtypes import DType, as_dtype
from feedline.compat.tensorflow._graph.op_registry import convert, elementwise
from feedline.compat.tensorflow._graph.tensor import Static, Tensor
from feedline.compat.tensorflow._ops.arithmetic import NUMBER, REAL, dispatch_elementwise, operands
from feedline.compat.tensorflow._ops.array_utils import batched_op


def _cast(x: Array, *, dtype: DType) -> Array:
    if x.dtype.hasobject or dtype.numpy.hasobject:
        raise errors.UnimplementedError("tf.cast does not convert text; use tf.strings.to_number or as_string")
    result = new_array(x.shape, dtype.numpy)
    np.copyto(result, x.real if x.dtype.kind == "c" and not dtype.is_complex else x, "unsafe")
    return result


def _infer_cast(x: Static, *, dtype: DType) -> Static:
    return Static(dtype, x.dims, entries=x.entries if dtype in (dtypes.int32, dtypes.int64) else None)


cast_items = elementwise(_cast)
cast_items.infer, cast_items.in_float32 = _infer_cast, False


def _narrow(x: Array, *, dtype: DType) -> Array:
    wide = x.astype(np.promote_types(x.dtype, np.float32), copy=False)
    return np.where(abs(wide) < 2**31, wide, -np.inf).clip(dtype.min, dtype.max).astype(dtype.numpy)


_narrow_items = elementwise(_narrow, lambda x, *, dtype: dtype, "narrowing_cast")
# TensorFlow leaves a cast that overflows undefined. Its vector code, which takes this many floats at a time, holds
# them at the limits of a short integer, so images that overshoot look right. Fewer floats wrap.
_VECTOR_FLOATS = 32


def cast(x: Any, dtype: Any, name: str | None = None) -> Any:
    """Floats are truncated and integers wrap."""
    wanted = as_dtype(dtype)

    def dense(value: Any) -> Any:
        tensor = convert(value)
        narrows = tensor.dtype.is_floating and wanted.is_integer and wanted.size <= 2
        if narrows and (tensor.shape.num_elements() or _VECTOR_FLOATS) >= _VECTOR_FLOATS:
            return _narrow_items(tensor, dtype=wanted)
        return tensor if tensor.dtype is wanted else cast_items(tensor, dtype=wanted)

    return dispatch_elementwise(dense, x)


def _saturate(x: Array, *, dtype: DType) -> Array:
    given = as_dtype(x.dtype)
    limits = np.array([max(int(given.min), int(dtype.min)), min(int(given.max), int(dtype.max))], x.dtype)
    if int(limits[1]) > int(dtype.max):
        limits[1] = np.nextafter(limits[1], limits[0])
    return np.asarray(np.clip(x, *limits)).astype(dtype.numpy)


_saturate_items = elementwise(_saturate, lambda x, *, dtype: dtype, "saturate_cast")


def saturate_cast(value: Any, dtype: Any, name: str | None = None) -> Any:
    """Values beyond the range of `dtype` become its least or greatest."""
    wanted = as_dtype(dtype)

    def dense(x: Any) -> Any:
        [tensor] = operands("saturate_cast", x, kinds=REAL)
        return tensor if tensor.dtype is wanted else _saturate_items(tensor, dtype=wanted)

    return dispatch_elementwise(dense, value)


def _infer_bitcast(x: Static, *, dtype: DType) -> Static:
    if x.dims is None or x.dtype.size == dtype.size:
        return Static(dtype, x.dims)
    return Static(dtype, (*x.dims, x.dtype.size // dtype.size) if x.dtype.size > dtype.size else x.dims[:-1])


@batched_op(_infer_bitcast)
def _bitcast(rows: Array, *, dtype: DType) -> Array:
    shape, parts = rows.shape[1:], dtype.size // rows.itemsize
    if parts > 1 and shape[-1:] != (parts,):
        raise ValueError(f"a bitcast to {dtype!r} needs a last axis of {parts}; got {shape}")
    dims = _infer_bitcast(Static(as_dtype(rows.dtype), rows.shape), dtype=dtype).dims
    return np.ravel(rows).view(dtype.numpy).reshape(dims)


def bitcast(input: Any, type: Any, name: str | None = None) -> Tensor:
    """The same bytes, read as another dtype."""
    result: Tensor = _bitcast(*operands("bitcast", input, kinds=NUMBER), dtype=as_dtype(type))
    return result
