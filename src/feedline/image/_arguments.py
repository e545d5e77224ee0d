"""Checks of the image steps' arguments."""

from __future__ import annotations

from typing import Any

import numpy as np

from feedline._arguments import number, whole


def _listed(value: Any) -> list[Any]:
    value = value.tolist() if isinstance(value, np.ndarray) else value
    return list(value) if isinstance(value, list | tuple) else [value]


def height_and_width(value: Any) -> tuple[int, int]:
    sides = [whole("size", side, 1) for side in _listed(value)]
    if len(sides) not in (1, 2):
        raise ValueError(f"size must be one number or (height, width); got {value!r:.60}")
    return sides[0], sides[-1]


def margins(value: Any) -> tuple[int, int, int, int]:
    """Top, bottom, left and right."""
    match [whole("padding", margin) for margin in _listed(value)]:
        case [every]:
            return every, every, every, every
        case [vertical, horizontal]:
            return vertical, vertical, horizontal, horizontal
        case [top, bottom, left, right]:
            return top, bottom, left, right
    raise ValueError(
        f"padding must be one number, (vertical, horizontal) or (top, bottom, left, right); got {value!r:.60}"
    )


def per_channel(name: str, value: Any) -> tuple[float, ...]:
    if not (found := tuple(number(name, each) for each in _listed(value))):
        raise ValueError(f"{name} must be one number, or one for each channel; got {value!r:.60}")
    return found


def interval(name: str, value: Any) -> tuple[float, float]:
    ends = [number(name, end) for end in _listed(value)]
    if len(ends) != 2 or not 0 < ends[0] <= ends[1]:
        raise ValueError(f"{name} must be (low, high), with 0 < low <= high; got {value!r:.60}")
    return ends[0], ends[1]
