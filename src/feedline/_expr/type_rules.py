"""The types and shapes of results. The rules are our own, as NumPy's have changed between its versions."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline._columns.cast import cast
from feedline._columns.column import Array
from feedline._columns.schema import NUMBER_TYPES, TEXT_TYPES, Shape
from feedline.errors import SchemaError


def number_type(operation: str, element: str) -> np.dtype[Any]:
    if element not in NUMBER_TYPES:
        hint = "Give the column a type of number in the schema, or use hash_bucket or lookup"
        raise SchemaError(f"{operation} takes numbers, but found {element}", hint if element in TEXT_TYPES else "")
    return np.dtype(element)


def float_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype.kind == "f" else np.dtype(np.float64)


def common_type(dtypes: Sequence[np.dtype[Any]], constants: Sequence[Array | None]) -> np.dtype[Any]:
    """The type in which operands meet. A constant takes that of the columns, if it is of their kind and fits."""
    columns = [dtype for dtype, constant in zip(dtypes, constants) if constant is None]
    common = functools.reduce(_promoted, columns or dtypes)
    for constant in constants:
        if constant is not None and not _fits(constant, common):
            common = _promoted(common, constant.dtype)
    return common


def _promoted(one: np.dtype[Any], other: np.dtype[Any]) -> np.dtype[Any]:
    promoted = np.promote_types(one, other)
    # For uint64 with a signed type NumPy gives float64, which would round ids.
    return np.dtype(np.int64) if promoted.kind == "f" and "f" not in (one.kind, other.kind) else promoted


def _fits(constant: Array, dtype: np.dtype[Any]) -> bool:
    if dtype.kind == "f":
        return cast(constant.astype(np.float64), dtype, round_floats=True)[1] is None
    return constant.dtype.kind in ("b" if dtype.kind == "b" else "biu") and cast(constant, dtype)[1] is None


def broadcast(shapes: Sequence[Shape]) -> Shape:
    """NumPy's rule, where None is an axis that varies by row."""
    result = []
    for axes in itertools.zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1):
        if len(fixed := set(axes) - {1, None}) > 1:
            raise SchemaError(f"the shapes {listed(shapes)} do not match", "Slice them to one length")
        result.append(fixed.pop() if fixed else None if None in axes else 1)
    return tuple(result[::-1])


def listed(shapes: Sequence[Shape]) -> str:
    return " and ".join(dict.fromkeys(str(list(shape)).replace("None", "?") for shape in shapes))
