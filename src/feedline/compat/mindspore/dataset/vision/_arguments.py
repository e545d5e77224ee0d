"""The enumerations, and the checks of arguments."""

from __future__ import annotations

import enum
import math
from typing import Any, TypeVar

from feedline._internal import whole, within

_Member = TypeVar("_Member", bound=enum.Enum)


class Inter(enum.IntEnum):
    NEAREST = 0
    ANTIALIAS = 1
    BILINEAR = LINEAR = 2
    BICUBIC = CUBIC = 3
    AREA = 4
    PILCUBIC = 5


class Border(str, enum.Enum):
    CONSTANT = "constant"
    EDGE = "edge"
    REFLECT = "reflect"
    SYMMETRIC = "symmetric"


class ImageBatchFormat(enum.IntEnum):
    NHWC = 0
    NCHW = 1


class ImageReadMode(enum.IntEnum):
    UNCHANGED = 0
    GRAYSCALE = 1
    COLOR = 2


class AutoAugmentPolicy(str, enum.Enum):
    IMAGENET = "imagenet"
    CIFAR10 = "cifar10"
    SVHN = "svhn"


class ConvertMode(enum.IntEnum):
    COLOR_BGR2BGRA = COLOR_RGB2RGBA = 0
    COLOR_BGRA2BGR = COLOR_RGBA2RGB = 1
    COLOR_BGR2RGBA = COLOR_RGB2BGRA = 2
    COLOR_RGBA2BGR = COLOR_BGRA2RGB = 3
    COLOR_BGR2RGB = COLOR_RGB2BGR = 4
    COLOR_BGRA2RGBA = COLOR_RGBA2BGRA = 5
    COLOR_BGR2GRAY = 6
    COLOR_RGB2GRAY = 7
    COLOR_GRAY2BGR = COLOR_GRAY2RGB = 8
    COLOR_GRAY2BGRA = COLOR_GRAY2RGBA = 9
    COLOR_BGRA2GRAY = 10
    COLOR_RGBA2GRAY = 11


def member(name: str, value: Any, kind: type[_Member]) -> _Member:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be a member of {kind.__name__}; got {value!r:.60}")
    return value


def pair(name: str, value: Any) -> tuple[Any, Any]:
    """One value stands for both."""
    both = value if isinstance(value, list | tuple) else (value, value)
    if len(both) != 2:
        raise TypeError(f"{name} must be one number or two; got {value!r:.60}")
    return both[0], both[1]


def sides(name: str, value: Any, least: int = 1) -> tuple[int, int]:
    first, second = pair(name, value)
    return whole(name, first, least), whole(name, second, least)


def value_range(name: str, value: Any, least: float = 0, most: float = math.inf) -> tuple[float, float]:
    first, second = pair(name, value)
    low, high = within(name, first, least, most), within(name, second, least, most)
    if low > high:
        raise ValueError(f"{name} must be (low, high), in that order; got {value!r:.60}")
    return low, high


def symmetric_range(name: str, value: Any) -> tuple[float, float]:
    """A range, where one number `x` means `(-x, x)`."""
    return value_range(name, value if isinstance(value, list | tuple) else (-within(name, value), value), -math.inf)


def lerp(ends: tuple[float, float], draw: float) -> float:
    return ends[0] + (ends[1] - ends[0]) * draw


def fill_color(value: Any) -> tuple[int, ...]:
    levels = tuple(value) if isinstance(value, list | tuple) else (value,) * 3
    if len(levels) != 3:
        raise TypeError(f"fill_value must be one number or three; got {value!r:.60}")
    return tuple(int(within("fill_value", whole("fill_value", level), 0, 255)) for level in levels)
