"""The values in a Tensor's repr, laid out as MindSpore lays them out."""

from __future__ import annotations

from typing import Any

import numpy as np

from feedline._internal import Array

_EDGE, _LONGEST_VECTOR = 3, 1000


def value_text(array: Array, borrowed: bool) -> str:
    """A Tensor that shares NumPy's memory lets NumPy print it."""
    lead = "\n" if array.ndim > 1 else " "
    if borrowed:
        return lead + np.array2string(array, separator=", ")
    if not array.size:
        return lead
    if not array.ndim:
        return f" {array.item():g}" if array.dtype.kind == "f" else f" {_item_text(array[()], 0).strip()}"
    longest = _LONGEST_VECTOR if array.ndim == 1 else 2 * _EDGE
    cut = [size > longest for size in array.shape]
    edges = [*range(_EDGE), *range(-_EDGE, 0)]
    shown = array[np.ix_(*(edges if is_cut else range(size) for size, is_cut in zip(array.shape, cut)))]
    width = max(len(str(item)) for item in shown.flat)

    def nested(part: Array, depth: int) -> str:
        if part.ndim > 1:
            items, gap = [nested(each, depth + 1) for each in part], "\n" + " " * (depth + 1)
        else:
            items, gap = [_item_text(item, width) for item in part], " "
        if cut[depth]:
            return (
                f"[{f',{gap}'.join(items[:_EDGE])}{',' * (part.ndim > 1)}{gap}...{gap}{f',{gap}'.join(items[_EDGE:])}]"
            )
        each_line = len(items) if array.ndim > 1 else 24 if array.dtype.kind in "iu" else 12
        lines = (f",{gap}".join(items[start : start + each_line]) for start in range(0, len(items), each_line))
        return "[" + ", \n ".join(lines) + "]"

    return lead + nested(shown, 0)


def _item_text(item: Any, width: int) -> str:
    if item.dtype.kind == "f":
        return format(item, "11.4e" if item.itemsize == 2 else "15.8e")
    if item.dtype.kind in "iub":
        return str(item).rjust(5 if item.dtype.kind == "b" else width)
    return repr(item.item())
