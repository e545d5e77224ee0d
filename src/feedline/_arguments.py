"""Checks of arguments, made as a pipeline is built."""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

_Option = TypeVar("_Option")
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


def whole(name: str, value: Any, least: int | None = 0) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be a whole number; got {value!r:.60}")
    if least is not None and value < least:
        raise ValueError(f"{name} must be at least {least}; got {value}")
    return operator.index(value)


def number(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number; got {value!r:.60}")
    if not abs(float(value)) <= _LARGEST_FLOAT32:
        raise ValueError(f"{name} must be finite as a float32; got {value}")
    return float(value)


def within(name: str, value: Any, least: float = 0, most: float = math.inf) -> float:
    if not least <= (found := number(name, value)) <= most:
        raise ValueError(f"{name} must be from {least} to {most}; got {value}")
    return found


def seed(value: Any) -> int | None:
    return None if value is None else whole("seed", value, None)


def cache_key(value: Any) -> str | None:
    if not isinstance(value, str | int | None):
        raise TypeError(f'key must be text or a whole number, such as "v1"; got {value!r:.60}')
    return None if value is None else f"key {value}"


def function(caller: str, value: Any) -> Callable[..., Any]:
    if not callable(value):
        raise TypeError(f"{caller} takes a function; got {value!r:.60}")
    return value  # type: ignore[no-any-return]


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False; got {value!r:.60}")
    return bool(value)


def choice(name: str, value: object, options: tuple[_Option, ...]) -> _Option:
    if value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}; got {value!r:.60}")
    return options[options.index(value)]


def amounts(name: str, values: Any) -> list[Any]:
    """A list of numbers, none negative and not all zero."""
    found = list(values) if isinstance(values, Iterable) else []
    if not found or not all(isinstance(each, numbers.Real) and 0 <= float(each) < math.inf for each in found):
        raise ValueError(f"{name} must be a list of numbers, none negative; got {values!r:.60}")
    return found


def split_sizes(values: Any) -> tuple[int, ...] | tuple[float, ...]:
    sizes = amounts("split's sizes", values)
    if all(isinstance(size, numbers.Integral) for size in sizes):
        return tuple(map(int, sizes))
    if not math.isclose(total := math.fsum(sizes), 1, abs_tol=1e-6):
        raise ValueError(f"split's fractions must add up to 1, so that no row is left out; {sizes} give {total:g}")
    return tuple(map(float, sizes))


def keyed_split_sizes(values: Any, by: Any, stratify: Any) -> tuple[int, ...] | tuple[float, ...]:
    """`split_sizes`, with the other arguments of `split` checked too."""
    if by is not None and stratify is not None:
        raise ValueError("split takes by= or stratify=, but not both: whole groups cannot give exact shares of classes")
    name, column = ("stratify", stratify) if by is None else ("by", by)
    if not isinstance(column, str | None):
        raise TypeError(f"{name} must be the name of one column; got {column!r:.60}")
    if values is None:
        example = "" if column is None else f", {name}={column!r}"
        other = "" if by is None else f". For the rows with one value, use filter(fl.col({by!r}) == value)"
        raise TypeError(f"split needs the size of each part, as in split([0.8, 0.2]{example}){other}")
    return split_sizes(values)


def listed(value: Any) -> list[Any]:
    value = value.tolist() if isinstance(value, np.ndarray) else value
    return list(value) if isinstance(value, list | tuple) else [value]


def per_channel(name: str, value: Any) -> tuple[float, ...]:
    if not (found := tuple(number(name, each) for each in listed(value))):
        raise ValueError(f"{name} must be one number, or one for each channel; got {value!r:.60}")
    return found


def interval(name: str, value: Any) -> tuple[float, float]:
    ends = [number(name, end) for end in listed(value)]
    if len(ends) != 2 or not 0 < ends[0] <= ends[1]:
        raise ValueError(f"{name} must be (low, high), with 0 < low <= high; got {value!r:.60}")
    return ends[0], ends[1]


def positive(name: str, value: Any) -> float:
    if (found := number(name, value)) <= 0:
        raise ValueError(f"{name} must be above 0; got {value}")
    return found
