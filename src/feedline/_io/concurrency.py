"""Several requests in flight at once."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

AT_ONCE = 8


def together(function: Callable[[_Item], _Result], items: Iterable[_Item], at_once: int = AT_ONCE) -> list[_Result]:
    """The results in order."""
    if len(items := list(items)) < 2:
        return list(map(function, items))
    with ThreadPoolExecutor(at_once, "feedline-store") as pool:
        return list(pool.map(function, items))
