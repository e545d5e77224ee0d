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
from feedline._columns.column import Array, Column, object_column
from feedline._columns.schema import Field
from feedline.image._encode import checked_pixels
from feedline.image._fusion import PerImage

# ITU-R BT.601, in 65536ths.
_LUMA_WEIGHTS = 19595, 38470, 7471


def adjust_brightness(image: Array, factor: float) -> Array:
    """0 gives black, and 1 the same image."""
    return _blend(image, lambda planes: 0, factor)


def adjust_contrast(image: Array, factor: float) -> Array:
    """0 gives the image's mean grey all over, and 1 the same image."""

    def mean_gray(planes: Array) -> float:
        mean = float(luma(planes).mean())
        return math.floor(mean + 0.5) if image.dtype == np.uint8 else mean

    return _blend(image, mean_gray, factor)


def adjust_saturation(image: Array, factor: float) -> Array:
    """0 gives shades of grey, and 1 the same image."""
    return _blend(image, luma, factor)


def adjust_hue(image: Array, turns: float) -> Array:
    """Turn the colour wheel of HSV: a third of a turn takes red to green."""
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
    return _with_planes(image, np.rint(planes) if image.dtype == np.uint8 else planes)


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
    if image.dtype == np.uint8:
        planes = planes.clip(0, 255, out=planes).astype(np.uint8)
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

    _random = True

    def __post_init__(self) -> None:
        for name, _, neutral in _ADJUSTMENTS:
            object.__setattr__(self, name, _range(name, getattr(self, name), neutral))

    @property
    def _adjustments(self) -> list[tuple[int, Callable[[Array, float], Array], tuple[float, float]]]:
        """The salt, function and range of each that changes anything."""
        return [
            (salt, adjust, getattr(self, name))
            for salt, (name, adjust, neutral) in enumerate(_ADJUSTMENTS)
            if getattr(self, name) != (neutral, neutral)
        ]

    def _apply(self, column: Column, keys: Array) -> Column:
        images = [checked_pixels("ColorJitter", value) for value in column]
        for salt, adjust, (low, high) in self._adjustments:
            images = list(map(adjust, images, (low + (high - low) * counter_rng.uniform(keys, salt)).tolist()))
        return object_column(images)

    def _field(self, given: Field) -> Field:
        return given


_ADJUSTMENTS = (
    ("brightness", adjust_brightness, 1),
    ("contrast", adjust_contrast, 1),
    ("saturation", adjust_saturation, 1),
    ("hue", adjust_hue, 0),
)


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
