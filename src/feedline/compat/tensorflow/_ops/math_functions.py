"""Functions of each item of a tensor."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from feedline._internal import Array, log1p_of_each
from feedline.compat.tensorflow._graph import dtypes
from feedline.compat.tensorflow._graph.op_registry import convert, elementwise
from feedline.compat.tensorflow._ops import arithmetic
from feedline.compat.tensorflow._ops.arithmetic import (
    FLOAT,
    INEXACT,
    NUMBER,
    REAL,
    binary,
    dispatch_elementwise,
    operands,
    real_dtype,
    unary,
)

__all__ = [
    "acos", "acosh", "add_n", "angle", "asin", "asinh", "atan", "atan2", "atanh", "ceil", "conj", "cos", "cosh",
    "divide_no_nan", "erf", "erfc", "exp", "expm1", "floor", "imag", "is_finite", "is_inf", "is_nan", "lgamma", "log",
    "log1p", "log_sigmoid", "multiply_no_nan", "real", "reciprocal", "reciprocal_no_nan", "rint", "rsqrt", "scalar_mul",
    "sigmoid", "sign", "sin", "sinh", "softplus", "softsign", "sqrt", "square", "squared_difference", "tan", "tanh",
    "xdivy", "xlog1py", "xlogy",
]  # fmt: skip


def _rounding(function: Callable[[Array], Any]) -> Callable[[Array], Any]:
    return lambda x: function(x) if x.dtype.kind == FLOAT else x


def _by_item(function: Callable[[float], float]) -> Callable[[Array], Array]:
    """For what the standard library has and NumPy lacks."""
    return lambda x: np.array(list(map(function, x.ravel().tolist())), x.dtype).reshape(x.shape)


def _lgamma(x: float) -> float:
    return math.inf if x <= 0 and x.is_integer() else math.lgamma(x)


def _zero_where(condition: Any, values: Any) -> Array:
    return np.where(condition, np.zeros((), values.dtype), values)


def _log1p(x: Array) -> Any:
    return log1p_of_each([x])[0].reshape(x.shape) if x.dtype.kind == "f" else np.log1p(x)


def _softplus(x: Array) -> Any:
    return np.logaddexp(x, np.zeros((), x.dtype))


def _sigmoid(x: Array) -> Any:
    return np.reciprocal(np.exp(-x) + np.ones((), x.dtype))


exp, expm1 = unary("exp", np.exp), unary("expm1", np.expm1)
log, log1p = unary("log", np.log), unary("log1p", _log1p)
sqrt, rsqrt = unary("sqrt", np.sqrt), unary("rsqrt", lambda x: np.reciprocal(np.sqrt(x)))
square, sign = unary("square", np.square, NUMBER), unary("sign", np.sign, NUMBER)
sin, cos, tan = unary("sin", np.sin), unary("cos", np.cos), unary("tan", np.tan)
sinh, cosh, tanh = unary("sinh", np.sinh), unary("cosh", np.cosh), unary("tanh", np.tanh)
asin, acos, atan = unary("asin", np.arcsin), unary("acos", np.arccos), unary("atan", np.arctan)
asinh, acosh, atanh = unary("asinh", np.arcsinh), unary("acosh", np.arccosh), unary("atanh", np.arctanh)
floor, ceil, rint = unary("floor", np.floor, FLOAT), unary("ceil", np.ceil, FLOAT), unary("rint", np.rint, FLOAT)
rounded = unary("round", _rounding(np.rint), REAL)
reciprocal = unary("reciprocal", np.reciprocal)
reciprocal_no_nan = unary("reciprocal_no_nan", lambda x: _zero_where(x == 0, np.reciprocal(x)))
sigmoid = unary("sigmoid", _sigmoid)
log_sigmoid = unary("log_sigmoid", lambda x: -_softplus(-x), FLOAT)
erf, erfc = unary("erf", _by_item(math.erf), FLOAT), unary("erfc", _by_item(math.erfc), FLOAT)
lgamma = unary("lgamma", _by_item(_lgamma), FLOAT)
is_nan = unary("is_nan", np.isnan, FLOAT, dtypes.bool_)
is_inf = unary("is_inf", np.isinf, FLOAT, dtypes.bool_)
is_finite = unary("is_finite", np.isfinite, FLOAT, dtypes.bool_)
_real, _imag = unary("real", np.real, NUMBER, real_dtype), unary("imag", np.imag, NUMBER, real_dtype)
_angle, conj = unary("angle", np.angle, INEXACT, real_dtype), unary("conj", np.conj, NUMBER)

divide_no_nan = binary("divide_no_nan", lambda x, y: _zero_where(y == 0, x / y), INEXACT)
multiply_no_nan = binary("multiply_no_nan", lambda x, y: _zero_where(y == 0, x * y), INEXACT)
squared_difference = binary("squared_difference", lambda x, y: np.square(x - y), REAL)
xdivy = binary("xdivy", lambda x, y: _zero_where(x == 0, x / y), INEXACT)
xlogy = binary("xlogy", lambda x, y: _zero_where(x == 0, x * np.log(y)), INEXACT)
xlog1py = binary("xlog1py", lambda x, y: _zero_where(x == 0, x * _log1p(y)), INEXACT)
_atan2 = binary("atan2", np.arctan2, FLOAT)
_complex = binary(
    "complex",
    lambda x, y: np.stack(np.broadcast_arrays(x, y), axis=-1).view(f"c{2 * x.itemsize}")[..., 0],
    FLOAT,
    lambda x, y: dtypes.as_dtype(f"complex{16 * x.dtype.size}"),
)
_softplus_items = unary("softplus", _softplus, FLOAT)
_elu = unary("elu", lambda x: np.where(x < 0, np.expm1(x), x), FLOAT)
_where_positive = binary("leaky_relu", lambda x, scaled: np.where(x > 0, x, scaled), FLOAT)
_clip = elementwise(lambda x, low, high: np.maximum(np.minimum(x, high), low), name="clip_by_value")
_clip.into = lambda x, low, high, out: np.clip(x, low, np.maximum(low, high), out=out)


def atan2(y: Any, x: Any, name: str | None = None) -> Any:
    return _atan2(y, x)


def real(input: Any, name: str | None = None) -> Any:
    return _real(input)


def imag(input: Any, name: str | None = None) -> Any:
    return _imag(input)


def angle(input: Any, name: str | None = None) -> Any:
    return _angle(input)


def complex_from(real: Any, imag: Any, name: str | None = None) -> Any:
    return _complex(real, imag)


def clip_by_value(t: Any, clip_value_min: Any, clip_value_max: Any, name: str | None = None) -> Any:
    def dense(values: Any, low: Any, high: Any) -> Any:
        return _clip(*operands("clip_by_value", convert(values), low, high, kinds=REAL))

    return dispatch_elementwise(dense, t, clip_value_min, clip_value_max)


def add_n(inputs: Any, name: str | None = None) -> Any:
    if not isinstance(inputs, list | tuple) or not inputs:
        raise ValueError(f"add_n needs a list of at least one tensor; got {inputs!r:.60}")
    return functools.reduce(arithmetic.add, inputs) if len(inputs) > 1 else dispatch_elementwise(convert, inputs[0])


def scalar_mul(scalar: Any, x: Any, name: str | None = None) -> Any:
    return arithmetic.multiply(x, scalar)


def relu(features: Any, name: str | None = None) -> Any:
    return arithmetic.maximum(features, 0)


def relu6(features: Any, name: str | None = None) -> Any:
    return clip_by_value(features, 0, 6)


def leaky_relu(features: Any, alpha: Any = 0.2, name: str | None = None) -> Any:
    return _where_positive(features, arithmetic.multiply(features, alpha))


def elu(features: Any, name: str | None = None) -> Any:
    return _elu(features)


def softplus(features: Any, name: str | None = None) -> Any:
    return _softplus_items(features)


def softsign(features: Any, name: str | None = None) -> Any:
    return arithmetic.divide(features, arithmetic.absolute(features) + 1)


def silu(features: Any, beta: Any = 1.0) -> Any:
    return sigmoid(arithmetic.multiply(features, beta)) * features


def gelu(features: Any, approximate: bool = False, name: str | None = None) -> Any:
    x = dispatch_elementwise(convert, features)
    step = tanh((x + 0.044715 * x**3) * math.sqrt(2 / math.pi)) if approximate else erf(x / math.sqrt(2))
    return 0.5 * x * (1 + step)
