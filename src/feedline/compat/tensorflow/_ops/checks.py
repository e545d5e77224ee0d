"""Assertions. In a traced function they hold for every element, whether or not anything uses their result."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from feedline._internal import Array
from feedline.compat.tensorflow._graph import dtypes
from feedline.compat.tensorflow._graph.dtypes import as_dtype
from feedline.compat.tensorflow._graph.op_registry import convert, op
from feedline.compat.tensorflow._graph.tensor import Static
from feedline.compat.tensorflow._graph.values import Rows, Value
from feedline.compat.tensorflow._ops import arithmetic
from feedline.compat.tensorflow._ops.math_functions import is_finite
from feedline.compat.tensorflow._ops.shaping import rank as rank_of

__all__ = [
    "assert_all_finite", "assert_equal", "assert_greater", "assert_greater_equal", "assert_integer", "assert_less",
    "assert_less_equal", "assert_near", "assert_negative", "assert_non_negative", "assert_non_positive",
    "assert_none_equal", "assert_positive", "assert_rank", "assert_rank_at_least", "assert_scalar", "assert_type",
    "check_numerics",
]  # fmt: skip


def _holds(condition: Value, *data: Value, summarize: int) -> Array | None:
    """A block with a failure is left to the loop over rows, which words the error."""
    flags = condition.data if isinstance(condition, Rows) else condition
    return np.array(True) if isinstance(flags, np.ndarray) and flags.all() else None


@op(lambda *_, summarize: Static(dtypes.bool_, ()), _holds, any_form=True, outside=True, checks=True)
def _assertion(condition: Array, *data: Array, summarize: int) -> Array:
    if condition.all():
        return np.array(True)
    raise ValueError("assertion failed: " + " ".join(f"[{_first_items(each, summarize)}]" for each in data))


def _first_items(array: Array, count: int) -> str:
    items = array.ravel()[: count if count >= 0 else None]
    words = (item.decode(errors="backslashreplace") if isinstance(item, bytes) else str(item) for item in items)
    return " ".join(words) + ("..." if len(items) < array.size else "")


def assert_that(condition: Any, data: Any, summarize: int | None = None, name: str | None = None) -> Any:
    return _assertion(convert(condition, dtypes.bool_), *map(convert, data), summarize=summarize or 3)


def _comparison(compare: Callable[..., Any], sign: str) -> Callable[..., Any]:
    def check(x: Any, y: Any, message: Any = None, summarize: int | None = None, name: str | None = None) -> Any:
        x, y = arithmetic.operands("an assertion", x, y)
        words = [] if message is None else [message]
        return assert_that(compare(x, y), [*words, f"x {sign} y does not hold", "x =", x, "y =", y], summarize)

    return check


def _against_zero(comparison: Callable[..., Any]) -> Callable[..., Any]:
    def check(x: Any, message: Any = None, summarize: int | None = None, name: str | None = None) -> Any:
        return comparison(x, 0, message, summarize)

    return check


assert_equal = _comparison(arithmetic.equal, "==")
assert_none_equal = _comparison(arithmetic.not_equal, "!=")
assert_less = _comparison(arithmetic.less, "<")
assert_less_equal = _comparison(arithmetic.less_equal, "<=")
assert_greater = _comparison(arithmetic.greater, ">")
assert_greater_equal = _comparison(arithmetic.greater_equal, ">=")
assert_positive, assert_non_negative = _against_zero(assert_greater), _against_zero(assert_greater_equal)
assert_negative, assert_non_positive = _against_zero(assert_less), _against_zero(assert_less_equal)


def assert_near(
    x: Any, y: Any, rtol: Any = None, atol: Any = None, message: Any = None, summarize: Any = None, name: Any = None
) -> Any:
    x, y = arithmetic.operands("assert_near", x, y, kinds=arithmetic.INEXACT)
    rtol, atol = (10 * float(np.finfo(x.dtype.numpy).eps) if each is None else each for each in (rtol, atol))
    close = arithmetic.absolute(x - y) < atol + rtol * arithmetic.absolute(y)
    return assert_that(close, ["x and y are not close" if message is None else message, x, y], summarize)


def _rank_check(compare: Callable[..., Any], words: str) -> Callable[..., Any]:
    def check(x: Any, rank: Any, message: Any = None, name: str | None = None) -> Any:
        holds = compare(found := rank_of(x), rank)
        if holds._static.value is not None and not holds:
            raise ValueError(f"{message or 'assertion failed'}: the rank must be {words}{rank}; got {found}")
        return assert_that(holds, [message or "", f"the rank must be {words}", rank, "got", found])

    return check


assert_rank = _rank_check(arithmetic.equal, "")
assert_rank_at_least = _rank_check(arithmetic.greater_equal, "at least ")


def assert_scalar(tensor: Any, message: Any = None, name: str | None = None) -> None:
    assert_rank(tensor, 0, message)


def assert_type(tensor: Any, tf_type: Any, message: Any = None, name: str | None = None) -> None:
    if (found := convert(tensor).dtype) is not as_dtype(tf_type):
        raise TypeError(f"{message or 'assertion failed'}: expected {as_dtype(tf_type)!r}; got {found!r}")


def assert_integer(x: Any, message: Any = None, name: str | None = None) -> None:
    if not (found := convert(x).dtype).is_integer:
        raise TypeError(f"{message or 'assertion failed'}: expected integers; got {found!r}")


def check_numerics(tensor: Any, message: str, name: str | None = None) -> Any:
    assert_that(is_finite(tensor), [message, "the tensor has NaN or infinite values"])
    return convert(tensor)


def assert_all_finite(x: Any, message: str, name: str | None = None) -> Any:
    return check_numerics(x, message)
