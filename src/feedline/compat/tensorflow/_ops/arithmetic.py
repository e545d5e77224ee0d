"""Arithmetic, comparisons and logic, and the Python operators that stand for them.

A composite value takes part by having a method `_elementwise(function, *operands)`, which is called with all the
operands, itself among them, and a function that does the work on dense tensors. `attach_operators` gives its class the
operators.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from feedline._internal import Array
from feedline.compat.tensorflow import errors
from feedline.compat.tensorflow._graph import dtypes, scope
from feedline.compat.tensorflow._graph.dtypes import DType, as_dtype
from feedline.compat.tensorflow._graph.op_registry import OPS, convert, elementwise
from feedline.compat.tensorflow._graph.shapes import broadcast
from feedline.compat.tensorflow._graph.tensor import Static, Tensor

__all__ = [
    "add", "divide", "equal", "floordiv", "floormod", "greater", "greater_equal", "less", "less_equal", "logical_and",
    "logical_not", "logical_or", "logical_xor", "maximum", "minimum", "multiply", "negative", "not_equal", "subtract",
]  # fmt: skip

# Sets of dtypes, as NumPy's letters for their kinds.
BOOL, INTEGER, FLOAT, REAL, INEXACT, NUMBER, ANY = "b", "iu", "f", "iuf", "fc", "iufc", "biufcO"


def dtype_error(message: str, name: str = "") -> Exception:
    """For dtypes that an operation does not take."""
    early = scope.symbolic() or name in ("divide", "reduce_std", "reduce_variance")
    return TypeError(message) if early else errors.InvalidArgumentError(message)


def operands(name: str, *values: Any, kinds: str = ANY) -> list[Tensor]:
    """Tensors of one dtype. Plain values take that of the tensors among them; tensors are never cast."""
    typed = [value for value in values if isinstance(value, Tensor)] or [v for v in values if hasattr(v, "dtype")]
    dtype = as_dtype(typed[0].dtype) if typed else convert(values[0]).dtype
    tensors = [convert(value, hint=dtype) for value in values]
    if not typed and any(tensor.dtype is not dtype for tensor in tensors):
        dtype = next(tensor.dtype for tensor in tensors if tensor.dtype is not dtype)
        tensors = [convert(value, hint=dtype) for value in values]
    for value, tensor in zip(values, tensors):
        if tensor.dtype is not dtype:
            message = f"{name} needs operands of one dtype, but got {dtype!r} and {tensor.dtype!r}; use tf.cast"
            raise dtype_error(message, name) if isinstance(value, Tensor) else TypeError(message)
    if dtype.kind not in kinds:
        raise dtype_error(f"{name} does not take tensors of {dtype!r}; use tf.cast", name)
    return tensors


def dispatch_elementwise(function: Callable[..., Any], *values: Any) -> Any:
    """`function(*values)`, where it works on each item alone and some values may be ragged or sparse."""
    for value in values:
        if hasattr(type(value), "_elementwise"):
            return value._elementwise(function, *values)
    return function(*values)


def _on_dense(name: str, kernel: Callable[..., Any], kinds: str, dtype: Any) -> Callable[..., Any]:
    operation = elementwise(kernel, dtype, f"math_{name}")
    return lambda *values: operation(*operands(name, *values, kinds=kinds))


def unary(title: str, kernel: Callable[..., Any], kinds: str = INEXACT, dtype: Any = None) -> Callable[..., Any]:
    dense = _on_dense(title, kernel, kinds, dtype)

    def function(x: Any, name: str | None = None) -> Any:
        return dispatch_elementwise(dense, x)

    function.__name__ = title
    return function


def binary(title: str, kernel: Callable[..., Any], kinds: str = NUMBER, dtype: Any = None) -> Callable[..., Any]:
    dense = _on_dense(title, kernel, kinds, dtype)

    def function(x: Any, y: Any, name: str | None = None) -> Any:
        return dispatch_elementwise(dense, x, y)

    function.__name__ = title
    return function


def real_dtype(x: Static | Tensor) -> DType:
    return x.dtype.real_dtype


def _quotient_dtype(dtype: DType) -> DType:
    return dtype if not dtype.is_integer else dtypes.float32 if dtype.size <= 2 else dtypes.float64


def _divisor(x: Array, y: Array) -> Array:
    if y.dtype.kind in INTEGER and x.size and not y.all():
        raise ZeroDivisionError("integer division by zero")
    return y


def _true_divide(x: Array, y: Array) -> Any:
    return np.true_divide(x, y, dtype=_quotient_dtype(as_dtype(x.dtype)).numpy)


def _floor_divide(x: Array, y: Array) -> Any:
    return np.floor(x / y) if x.dtype.kind == FLOAT else x // _divisor(x, y)


def _truncate_divide(x: Array, y: Array) -> Any:
    return np.trunc(x / y) if x.dtype.kind == FLOAT else (x - np.fmod(x, _divisor(x, y))) // y


add = binary("add", np.add, NUMBER + "O")
subtract = binary("subtract", np.subtract)
multiply = binary("multiply", np.multiply)
divide = binary("divide", _true_divide, NUMBER, lambda x, y: _quotient_dtype(x.dtype))
OPS["math_divide"].into = np.true_divide
floordiv = binary("floordiv", _floor_divide, REAL)
floormod = binary("floormod", lambda x, y: x % _divisor(x, y), REAL)
truncatediv = binary("truncatediv", _truncate_divide, REAL)
truncatemod = binary("truncatemod", lambda x, y: np.fmod(x, _divisor(x, y)), REAL)
power = binary("pow", np.power)
maximum = binary("maximum", np.maximum, REAL)
minimum = binary("minimum", np.minimum, REAL)
negative = unary("negative", np.negative, "ifc")
absolute = unary("abs", np.abs, NUMBER, real_dtype)

equal = binary("equal", np.equal, ANY, dtypes.bool_)
not_equal = binary("not_equal", np.not_equal, ANY, dtypes.bool_)
less = binary("less", np.less, REAL, dtypes.bool_)
less_equal = binary("less_equal", np.less_equal, REAL, dtypes.bool_)
greater = binary("greater", np.greater, REAL, dtypes.bool_)
greater_equal = binary("greater_equal", np.greater_equal, REAL, dtypes.bool_)

logical_and = binary("logical_and", np.logical_and, BOOL)
logical_or = binary("logical_or", np.logical_or, BOOL)
logical_xor = binary("logical_xor", np.logical_xor, BOOL)
logical_not = unary("logical_not", np.logical_not, BOOL)
bitwise_and = binary("bitwise_and", np.bitwise_and, BOOL + INTEGER)
bitwise_or = binary("bitwise_or", np.bitwise_or, BOOL + INTEGER)
bitwise_xor = binary("bitwise_xor", np.bitwise_xor, BOOL + INTEGER)
invert = unary("invert", np.invert, BOOL + INTEGER)
left_shift = binary("left_shift", lambda x, y: x << np.clip(y, 0, 8 * x.itemsize - 1).astype(y.dtype), INTEGER)
right_shift = binary("right_shift", lambda x, y: x >> np.clip(y, 0, 8 * x.itemsize - 1).astype(y.dtype), INTEGER)


def _compare(tensor: Any, other: Any, *, same: bool) -> Any:
    """`==` and `!=`. Shapes that do not broadcast are unequal, and a 1.x graph compares by identity."""
    if other is None or (scope.symbolic() and scope.thread.recorder is None):
        return (tensor is other) == same
    if isinstance(tensor, Tensor) and not hasattr(type(other), "_elementwise"):
        tensor, other = operands("==" if same else "!=", tensor, other)
        try:
            broadcast(tensor._static.dims, other._static.dims)
        except ValueError:
            return convert(not same)
    return (equal if same else not_equal)(tensor, other)


def _reflected(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda tensor, other: function(other, tensor)


def attach_operators(kind: type) -> None:
    both_ways = {
        **{"add": add, "sub": subtract, "mul": multiply, "truediv": divide, "floordiv": floordiv, "mod": floormod},
        **{"pow": power, "and": bitwise_and, "or": bitwise_or, "xor": bitwise_xor},
    }
    methods = {
        **both_ways,
        **{f"r{name}": _reflected(function) for name, function in both_ways.items()},
        **{"lt": less, "le": less_equal, "gt": greater, "ge": greater_equal},
        **{"neg": negative, "abs": absolute, "invert": invert},
    }
    for name, function in methods.items():
        setattr(kind, f"__{name}__", function)
    for name, same in (("__eq__", True), ("__ne__", False)):
        setattr(kind, name, functools.partialmethod(_compare, same=same))


attach_operators(Tensor)
