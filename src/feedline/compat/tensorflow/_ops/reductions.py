"""Operations along axes: reductions, running totals and normalisation.

A ragged tensor takes part by having a method `_reduce(function, axis, keepdims)`, which gets the dense function.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from feedline._internal import Array
from feedline.compat.tensorflow._graph import dtypes, scope
from feedline.compat.tensorflow._graph.dtypes import as_dtype
from feedline.compat.tensorflow._graph.failures import Unsupported
from feedline.compat.tensorflow._graph.op_registry import Op, convert, op
from feedline.compat.tensorflow._graph.tensor import Static, Tensor
from feedline.compat.tensorflow._graph.values import Rows, Uneven, Value
from feedline.compat.tensorflow._ops import uneven_rules
from feedline.compat.tensorflow._ops.arithmetic import BOOL, FLOAT, NUMBER, REAL, absolute, maximum, operands
from feedline.compat.tensorflow._ops.array_utils import normalize_axis, reduced, unchanged
from feedline.compat.tensorflow._ops.casting import cast
from feedline.compat.tensorflow._ops.math_functions import exp, log, rsqrt, sqrt, square

__all__ = [
    "argmax", "argmin", "count_nonzero", "cumprod", "cumsum", "l2_normalize", "log_softmax", "reduce_all", "reduce_any",
    "reduce_euclidean_norm", "reduce_logsumexp", "reduce_max", "reduce_mean", "reduce_min", "reduce_prod", "reduce_std",
    "reduce_sum", "reduce_variance", "softmax",
]  # fmt: skip

Axes = tuple[int, ...] | None

_NEUTRAL: dict[str, Callable[[np.dtype[Any]], Any]] = {
    "cumsum": lambda dtype: 0,
    "reduce_all": lambda dtype: True,
    "reduce_any": lambda dtype: False,
    "reduce_max": lambda dtype: _limits(dtype)[0],
    "reduce_min": lambda dtype: _limits(dtype)[1],
    # Padding would change the order in which floats are added.
    "reduce_sum": lambda dtype: None if dtype.kind == FLOAT else 0,
}
"""A value with which vectors can be padded, and give the same results."""


def _static_axes(axis: Any) -> Axes:
    if axis is None:
        return None
    value = convert(list(axis) if isinstance(axis, range) else axis)._static.value
    if value is None:
        scope.give_up("it works along an axis that depends on the data")
    return tuple(int(each) for each in value.flat)


def _from_end(axes: Axes, rank: int) -> tuple[int, ...]:
    """Counted from the end, axes are the same for one row and for a block of them."""
    return tuple(sorted({normalize_axis(axis, rank) - rank for axis in (range(rank) if axes is None else axes)}))


def _along_axes(name: str, work: Callable[..., Array], infer: Callable[..., Static]) -> Op:
    neutral = _NEUTRAL.get(name, lambda dtype: None)

    def kernel(x: Array, *, axes: Axes, **attributes: Any) -> Array:
        return work(x, _from_end(axes, x.ndim), **attributes)

    def rule(x: Value, *, axes: Axes, **attributes: Any) -> Rows | Uneven | None:
        if isinstance(x, Rows):
            return Rows(work(x.data, _from_end(axes, len(x.shape)), **attributes))
        if axes == () or (found := uneven_rules.padded_vectors(x, neutral)) is None:
            return None
        result = work(found[0], _from_end(axes, 1), **attributes)
        return uneven_rules.unpadded(result, found[1]) if infer is unchanged else Rows(result)

    kernel.__name__ = name
    return op(infer, rule, any_form=True)(kernel)


def _reduction(name: str, of_last_axis: Callable[[Array], Any], dtype: Any = None) -> Op:
    def work(x: Array, axes: tuple[int, ...], *, keepdims: bool) -> Array:
        # One contiguous run for each result, so that floats add in the same order whatever the layout or block.
        moved = np.moveaxis(x, axes, range(-len(axes), 0))
        kept = moved.shape[: x.ndim - len(axes)]
        runs = np.ascontiguousarray(moved).reshape(*kept, math.prod(moved.shape[len(kept) :]))
        result = np.asarray(of_last_axis(runs), dtype.numpy if dtype else x.dtype)
        return np.expand_dims(result, axes) if keepdims else result

    def infer(x: Static, *, axes: Axes, keepdims: bool) -> Static:
        if x.dims is None:
            return Static(dtype or x.dtype, () if axes is None and not keepdims else None)
        return Static(dtype or x.dtype, reduced(x.dims, _from_end(axes, len(x.dims)), keepdims))

    operation = _along_axes(name, work, infer)
    operation.in_float32 = True
    return operation


def _reducer(title: str, of_last_axis: Callable[[Array], Any], kinds: str) -> Callable[..., Any]:
    operation = _reduction(title, of_last_axis)

    def function(input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None) -> Any:
        if hasattr(type(input_tensor), "_reduce"):
            return input_tensor._reduce(function, axis, keepdims)
        return operation(*operands(title, input_tensor, kinds=kinds), axes=_static_axes(axis), keepdims=bool(keepdims))

    function.__name__ = title
    return function


def _limits(dtype: np.dtype[Any]) -> tuple[Any, Any]:
    return (-np.inf, np.inf) if dtype.kind == FLOAT else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def _mean(x: Array) -> Any:
    if x.dtype.kind not in "iu":
        return x.sum(-1, dtype=np.promote_types(x.dtype, np.float32)) / x.shape[-1]
    total, count = x.sum(-1), np.array(max(x.shape[-1], 1), x.dtype.kind + "8")
    return (total - np.fmod(total, count)) // count


def _variance(x: Array) -> Any:
    return _mean(np.square(x - np.asarray(_mean(x))[..., None]))


def _logsumexp(x: Array) -> Any:
    peak = np.nan_to_num(x.max(-1, initial=-np.inf, keepdims=True), posinf=0, neginf=0)
    return np.log(np.exp(x - peak).sum(-1)) + peak[..., 0]


reduce_sum = _reducer("reduce_sum", lambda x: x.sum(-1, dtype=x.dtype), NUMBER)
reduce_prod = _reducer("reduce_prod", lambda x: x.prod(-1, dtype=x.dtype), NUMBER)
reduce_max = _reducer("reduce_max", lambda x: x.max(-1, initial=_limits(x.dtype)[0]), REAL)
reduce_min = _reducer("reduce_min", lambda x: x.min(-1, initial=_limits(x.dtype)[1]), REAL)
reduce_mean = _reducer("reduce_mean", _mean, NUMBER)
reduce_any = _reducer("reduce_any", lambda x: x.any(-1), BOOL)
reduce_all = _reducer("reduce_all", lambda x: x.all(-1), BOOL)
reduce_variance = _reducer("reduce_variance", _variance, FLOAT)
reduce_std = _reducer("reduce_std", lambda x: np.sqrt(_variance(x)), FLOAT)
reduce_logsumexp = _reducer("reduce_logsumexp", _logsumexp, FLOAT)
reduce_euclidean_norm = _reducer("reduce_euclidean_norm", lambda x: np.sqrt(np.square(x).sum(-1)), REAL)


def _arg_reducer(title: str, of_last_axis: Callable[[Array], Any]) -> Callable[..., Any]:
    operation = _reduction(title, of_last_axis, dtypes.int64)

    def function(input: Any, axis: Any = None, output_type: Any = dtypes.int64, name: str | None = None) -> Any:
        [x] = operands(title, input, kinds=BOOL + REAL)
        return cast(operation(x, axes=_static_axes(axis) or (0,), keepdims=False), output_type)

    function.__name__ = title
    return function


def _without_nan(x: Array, instead: float) -> Array:
    return np.where(np.isnan(x), instead, x) if x.dtype.kind == FLOAT else x


argmax = _arg_reducer("argmax", lambda x: _without_nan(x, -np.inf).argmax(-1))
argmin = _arg_reducer("argmin", lambda x: _without_nan(x, np.inf).argmin(-1))


def _scanner(title: str, combine: np.ufunc) -> Callable[..., Any]:
    def work(x: Array, axes: tuple[int, ...], *, exclusive: bool, reverse: bool) -> Array:
        order = slice(None, None, -1 if reverse else 1)
        totals = combine.accumulate(np.moveaxis(x, axes[0], -1)[..., order], axis=-1, dtype=x.dtype)
        if exclusive:
            totals = np.insert(totals, 0, combine.identity, axis=-1)[..., :-1]
        return np.moveaxis(totals[..., order], -1, axes[0])

    operation = _along_axes(title, work, unchanged)

    def function(x: Any, axis: Any = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None) -> Any:
        return operation(
            *operands(title, x, kinds=NUMBER), axes=_static_axes(axis), exclusive=exclusive, reverse=reverse
        )

    function.__name__ = title
    return function


cumsum, cumprod = _scanner("cumsum", np.add), _scanner("cumprod", np.multiply)


def count_nonzero(
    input: Any, axis: Any = None, keepdims: Any = None, dtype: Any = dtypes.int64, name: str | None = None
) -> Any:
    x = input if hasattr(input, "_packed") else convert(input)
    nonzero = x != b"" if x.dtype is dtypes.string else cast(x, dtypes.bool_)
    return cast(reduce_sum(cast(nonzero, dtypes.int64), axis, keepdims), as_dtype(dtype))


def l2_normalize(x: Any, axis: Any = None, epsilon: float = 1e-12, name: str | None = None, dim: Any = None) -> Any:
    return x * rsqrt(maximum(reduce_sum(square(x), dim if axis is None else axis, keepdims=True), epsilon))


def norm(tensor: Any, ord: Any = "euclidean", axis: Any = None, keepdims: Any = None, name: str | None = None) -> Any:
    if len(_static_axes(axis) or ()) > 1 and ord not in ("euclidean", "fro"):
        raise Unsupported(f"tf.norm of matrices with ord={ord!r} is not supported")
    sizes = absolute(tensor)
    if ord in ("euclidean", "fro", 2):
        return sqrt(reduce_sum(square(sizes), axis, keepdims))
    if isinstance(ord, str) or ord <= 0:
        raise ValueError(f"ord must be 'euclidean', 'fro' or a positive number; got {ord!r}")
    return reduce_max(sizes, axis, keepdims) if ord == math.inf else reduce_sum(sizes**ord, axis, keepdims) ** (1 / ord)


def normalize(tensor: Any, ord: Any = "euclidean", axis: Any = None, name: str | None = None) -> tuple[Any, Any]:
    length = norm(tensor, ord, axis, keepdims=True)
    return tensor / length, length


def clip_by_norm(t: Any, clip_norm: Any, axes: Any = None, name: str | None = None) -> Any:
    return convert(t) * clip_norm / maximum(sqrt(reduce_sum(square(t), axes, keepdims=True)), clip_norm)


def moments(x: Any, axes: Any, shift: Any = None, keepdims: bool = False, name: str | None = None) -> tuple[Any, Any]:
    return reduce_mean(x, axes, keepdims), reduce_variance(x, axes, keepdims)


def _shifted_logits(logits: Any, axis: Any) -> tuple[Tensor, Tensor]:
    """The logits less their greatest, which keeps `exp` in range, and the sum of their exponentials."""
    axis = -1 if axis is None else axis
    shifted = logits - reduce_max(logits, axis, keepdims=True)
    return shifted, reduce_sum(exp(shifted), axis, keepdims=True)


def softmax(logits: Any, axis: Any = None, name: str | None = None) -> Any:
    shifted, total = _shifted_logits(logits, axis)
    return exp(shifted) / total


def log_softmax(logits: Any, axis: Any = None, name: str | None = None) -> Any:
    shifted, total = _shifted_logits(logits, axis)
    return shifted - log(total)
