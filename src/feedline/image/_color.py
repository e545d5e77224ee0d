"""Changes of brightness, contrast, saturation and hue.

The functions take height x width, with or without an axis of 1 to 4 channels, and leave alpha alone. They clip uint8
to its range and never clip floats.
"""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from feedline._arguments import flag, within
from feedline._columns import counter_rng
from feedline._columns.column import Array
from feedline._core import image as core_image
from feedline.image._changes import CHANGE_NUMBERS, Kind, OnBytes, apply_changes, changed, empty_like
from feedline.image._lazy_images import LazyImages

_NEUTRAL = {"brightness": 1, "contrast": 1, "saturation": 1, "hue": 0}
_SALT_OF_CHANCE = 1 << 20
# ITU-R BT.601, in 65536ths.
_LUMA_WEIGHTS = 19595, 38470, 7471


def adjust_brightness(image: Array, factor: float) -> Array:
    """0 gives black, and 1 the same image."""
    if image.dtype == np.uint8:
        return changed(image, Kind.BRIGHTNESS, factor)
    return _blend(image, lambda planes: 0, factor)


def adjust_contrast(image: Array, factor: float) -> Array:
    """0 gives the image's mean grey all over, and 1 the same image."""
    if image.dtype == np.uint8:
        return changed(image, Kind.CONTRAST, factor)
    return _blend(image, lambda planes: float(luma(planes).mean()), factor)


def adjust_saturation(image: Array, factor: float) -> Array:
    """0 gives shades of grey, and 1 the same image."""
    return changed(image, Kind.SATURATION, factor) if image.dtype == np.uint8 else _blend(image, luma, factor)


def adjust_hue(image: Array, turns: float) -> Array:
    """Turn the colour wheel of HSV: a third of a turn takes red to green."""
    if image.dtype == np.uint8:
        return changed(image, Kind.HUE, turns)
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


class ColorJitter(OnBytes):
    """Change the brightness, contrast, saturation and hue of uint8 images by random amounts.

    Every image draws each amount uniformly from its range. Channels come last, and alpha is left as it is.

    Args:
        brightness: A range `(low, high)` of factors, where 0 gives black and 1 changes nothing. One number `x` means
            `(max(1 - x, 0), 1 + x)`.
        contrast: The same for contrast, where 0 gives the image's mean grey.
        saturation: The same for saturation, where 0 gives shades of grey.
        hue: A range of turns of the colour wheel, within -0.5 to 0.5. One number `x` means `(-x, x)`.
        random_order: Whether each image gets the four changes in a random order, as in torchvision. Otherwise they
            come in the order above, which is quicker.
        p: The probability that an image is changed at all.
    """

    _moves_pixels = False

    def __init__(
        self,
        brightness: float | Sequence[float] | None = 0,
        contrast: float | Sequence[float] | None = 0,
        saturation: float | Sequence[float] | None = 0,
        hue: float | Sequence[float] | None = 0,
        *,
        random_order: bool = False,
        p: float = 1.0,
    ) -> None:
        given = zip(_NEUTRAL.items(), (brightness, contrast, saturation, hue))
        ranges = [_range(name, 0 if ends is None else ends, neutral) for (name, neutral), ends in given]
        self.brightness, self.contrast, self.saturation, self.hue = ranges
        self.random_order, self.p = flag("random_order", random_order), within("p", p, 0, 1)
        # Of the adjustments that change anything, by their places in the order.
        self._ranges = {
            at: ends for at, (ends, neutral) in enumerate(zip(ranges, _NEUTRAL.values())) if ends != (neutral, neutral)
        }

    def _edit(self, images: LazyImages, draws: Any) -> LazyImages:
        self._require_bytes(images)
        spared = counter_rng.uniform(draws, _SALT_OF_CHANCE) >= self.p
        if self.random_order:
            return self._in_random_order(images, counter_rng.uniform_draws(draws, 2 * len(_NEUTRAL)), spared)
        amounts = np.full((len(images), len(_NEUTRAL)), math.nan)
        for number, (low, high) in self._ranges.items():
            amounts[:, number] = low + (high - low) * counter_rng.uniform(draws, number)
        amounts[spared] = math.nan
        core_image.adjust_colors(pixels := images.contiguous(), amounts, out := empty_like(pixels))
        return LazyImages.runs(out)[0]

    def _ordered_amounts(self, draws: Array) -> tuple[Array, Array]:
        """The adjustments that each image gets in turn, and their amounts. Four draws give each of the two."""
        count, (lows, highs) = len(self._ranges), np.reshape(list(self._ranges.values()), (-1, 2)).T
        order = draws[:, :count].argsort(axis=1, kind="stable")
        amounts = lows + (highs - lows) * draws[:, len(_NEUTRAL) :][:, :count]
        return np.array(list(self._ranges), np.int64)[order], np.take_along_axis(amounts, order, axis=1)

    def _in_random_order(self, images: LazyImages, draws: Array, spared: Array | bool = False) -> LazyImages:
        if not self._ranges:
            return images
        numbers, amounts = self._ordered_amounts(draws)
        changes = np.zeros((*amounts.shape, CHANGE_NUMBERS))
        changes[..., 0], changes[..., 1] = Kind.BRIGHTNESS + numbers, amounts
        changes[spared] = Kind.NONE
        return apply_changes(images, changes)

    def __repr__(self) -> str:
        # Saved states hold this text, and those of 0.1.0 have neither argument.
        return super().__repr__().replace(", random_order=False", "").replace(", p=1.0", "")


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
