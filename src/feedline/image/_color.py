"""Changes of brightness, contrast, saturation and hue.

The functions take height x width, with or without an axis of 1 to 4 channels, and leave alpha alone. They clip uint8
to its range and never clip floats.
"""

from __future__ import annotations

import dataclasses
import math
import numbers
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from feedline._columns import counter_rng
from feedline._columns.column import Array, Column, new_array, object_column
from feedline._columns.schema import Field
from feedline._core import image as core_image
from feedline.image._encode import checked_pixels
from feedline.image._fusion import PerImage

_NEUTRAL = {"brightness": 1, "contrast": 1, "saturation": 1, "hue": 0}
# ITU-R BT.601, in 65536ths.
_LUMA_WEIGHTS = 19595, 38470, 7471


def adjust_brightness(image: Array, factor: float) -> Array:
    """0 gives black, and 1 the same image."""
    return _bytes_adjusted(image, 0, factor) if image.dtype == np.uint8 else _blend(image, lambda planes: 0, factor)


def adjust_contrast(image: Array, factor: float) -> Array:
    """0 gives the image's mean grey all over, and 1 the same image."""
    if image.dtype == np.uint8:
        return _bytes_adjusted(image, 1, factor)
    return _blend(image, lambda planes: float(luma(planes).mean()), factor)


def adjust_saturation(image: Array, factor: float) -> Array:
    """0 gives shades of grey, and 1 the same image."""
    return _bytes_adjusted(image, 2, factor) if image.dtype == np.uint8 else _blend(image, luma, factor)


def adjust_hue(image: Array, turns: float) -> Array:
    """Turn the colour wheel of HSV: a third of a turn takes red to green."""
    if image.dtype == np.uint8:
        return _bytes_adjusted(image, 3, turns)
    planes = _color_planes(image)
    if len(planes) == 1:
        return image.copy()
    planes = planes.astype(np.result_type(planes, np.float32))
    value = planes.max(axis=0)
    chroma = value - planes.min(axis=0)
    angle = hue_angle(planes, value, chroma)
    for plane, primary in zip(planes, (0, 2, 4)):
        away = np.abs(angle + ((6 * turns - primary + 1) % 6 - 1) * chroma)
        away = np.minimum(np.minimum(away, np.abs(away - 6 * chroma)), np.abs(away - 12 * chroma))
        plane[...] = value - np.minimum(np.maximum(away - chroma, 0), chroma)
    return _with_planes(image, planes)


def hue_angle(planes: Iterable[Array], value: Array, chroma: Array) -> Array:
    """In sixths of a turn, times the chroma, which avoids dividing by it."""
    red, green, blue = planes
    others = np.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    return np.where(value == red, green - blue, others)


def luma(planes: Array) -> Array:
    """The grey of each pixel, from 1 or 3 planes of height x width."""
    if len(planes) == 1:
        return planes
    if planes.dtype != np.uint8:
        return np.asarray(sum(plane * (weight / 65536) for plane, weight in zip(planes, _LUMA_WEIGHTS)))
    total = sum(np.multiply(plane, weight, dtype=np.uint32) for plane, weight in zip(planes, _LUMA_WEIGHTS))
    return np.asarray((total + 32768) >> 16, np.uint8)


def _bytes_adjusted(image: Array, change: int, amount: float) -> Array:
    """`change` counts along `_NEUTRAL`."""
    amounts, out = [math.nan] * len(_NEUTRAL), new_array(image.shape, image.dtype)
    amounts[change] = float(amount)
    if image.size:
        core_image.adjust_colors([np.ascontiguousarray(image)], amounts, [out])
    return out


def _blend(image: Array, base_of: Callable[[Array], Array | float], factor: float) -> Array:
    planes = _color_planes(image)
    dtype = np.result_type(planes, np.float32)
    base = np.asarray(base_of(planes), dtype)
    blended = planes.astype(dtype)
    blended -= base
    blended *= dtype.type(factor)
    blended += base
    return _with_planes(image, blended)


def _color_planes(image: Array) -> Array:
    """The colour channels, first: NumPy is slow along an axis of three."""
    planes = np.atleast_3d(image).transpose(2, 0, 1)
    return np.ascontiguousarray(planes[: 3 if len(planes) >= 3 else 1])


def _with_planes(image: Array, planes: Array) -> Array:
    result = image.copy()
    for channel, plane in enumerate(planes):
        np.atleast_3d(result)[..., channel] = plane
    return result


@dataclasses.dataclass(frozen=True)
class ColorJitter(PerImage):
    """Change the brightness, contrast, saturation and hue of uint8 images, in that order, by random amounts.

    Each argument is a range `(low, high)` from which every row draws uniformly. The first three are factors, as for
    Pillow's enhancers, and one number `x` means `(max(1 - x, 0), 1 + x)`. `hue` is in turns of the colour wheel, from
    -0.5 to 0.5, and one number means `(-x, x)`. Alpha is left as it is.
    """

    brightness: float | Sequence[float] = 0
    contrast: float | Sequence[float] = 0
    saturation: float | Sequence[float] = 0
    hue: float | Sequence[float] = 0

    _random = _writes_into = True

    def __post_init__(self) -> None:
        for name, neutral in _NEUTRAL.items():
            object.__setattr__(self, name, _range(name, getattr(self, name), neutral))

    @property
    def _ranges(self) -> dict[int, tuple[float, float]]:
        """Of the adjustments that change anything, by their places in the order."""
        ranges = ((getattr(self, name), neutral) for name, neutral in _NEUTRAL.items())
        return {number: ends for number, (ends, neutral) in enumerate(ranges) if ends != (neutral, neutral)}

    def _apply(self, column: Column, keys: Array) -> Column:
        return self._apply_into(column, keys, None)

    def _apply_into(self, column: Column, keys: Array, out: Array | None) -> Column:
        amounts = np.full((len(keys), len(_NEUTRAL)), math.nan)
        for number, (low, high) in self._ranges.items():
            amounts[:, number] = low + (high - low) * counter_rng.uniform(keys, number)
        if isinstance(column, np.ndarray) and column.ndim > 2 and len(column):
            checked_pixels("ColorJitter", column[0])
            if out is None or (out.shape, out.dtype) != (column.shape, column.dtype):
                out = new_array(column.shape, column.dtype)
            core_image.adjust_colors(np.ascontiguousarray(column), amounts, out)
            return out
        images = [np.ascontiguousarray(checked_pixels("ColorJitter", value)) for value in column]
        core_image.adjust_colors(images, amounts, results := [new_array(each.shape, each.dtype) for each in images])
        return object_column(results)

    def _field(self, given: Field) -> Field:
        return given


def _range(name: str, given: Any, neutral: int) -> tuple[float, float]:
    least, most = (0, math.inf) if neutral else (-0.5, 0.5)
    ends = given
    if isinstance(given, numbers.Real):
        ends = max(neutral - float(given), least), neutral + float(given)
    if not (isinstance(ends, Sequence) and len(ends) == 2 and all(isinstance(end, numbers.Real) for end in ends)):
        raise TypeError(f"{name} must be a number or a pair (low, high); got {given!r:.60}")
    low, high = map(float, ends)
    if not (least <= low <= high <= most and math.isfinite(high)):
        bounds = "0 <= low <= high" if neutral else "-0.5 <= low <= high <= 0.5"
        raise ValueError(f"{name} must give a range with {bounds}; got {given!r:.60}")
    return low, high
