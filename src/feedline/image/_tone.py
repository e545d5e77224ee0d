"""Changes of tone and sharpness, for one image of H x W or H x W x C. Each gives a new array."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline._columns.column import Array, new_array
from feedline._core import augment as core_augment
from feedline.errors import SchemaError
from feedline.image._changes import Kind, changed

_LEVELS = np.arange(256)


def rounded(values: Array, dtype: np.dtype[Any]) -> Array:
    """Floats as this type. Whole numbers are the nearest that it holds."""
    if dtype.kind in "iu":
        values = np.rint(values).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype, copy=False)


def _require_uint8(image: Array, action: str) -> None:
    if image.dtype != np.uint8:
        raise SchemaError(f"only a uint8 image can be {action}; got {image.dtype}", "Do it before rescaling")


def map_levels(image: Array, tables: Array) -> Array:
    """Of uint8. There are 256 new values, or a line of them for each channel. They are clipped, then truncated."""
    lines, out = np.empty((math.prod(image.shape[2:]), len(_LEVELS)), np.uint8), new_array(image.shape, image.dtype)
    lines[:] = np.minimum(np.maximum(tables, 0), 255)
    core_augment.map_levels(np.ascontiguousarray(image), lines, out)
    return out


def posterize(image: Array, bits: int) -> Array:
    _require_uint8(image, "posterized")
    return changed(image, Kind.POSTERIZE, bits)


def solarize(image: Array, low: float, high: float) -> Array:
    """Take the values from `low` to `high` away from 255."""
    values = _LEVELS if image.dtype == np.uint8 else image
    inverted = np.where((low <= values) & (values <= high), 255 - values, values)
    return inverted if values is image else map_levels(image, inverted)


def adjust_gamma(image: Array, gamma: float, gain: float) -> Array:
    if image.dtype == np.uint8:
        return map_levels(image, 255 * gain * (_LEVELS / 255) ** gamma)
    if image.dtype.kind == "f":
        return np.asarray(((image * gain) ** gamma).clip(0, 1), np.float32)
    return np.asarray((255 * gain * (image / 255) ** gamma).clip(0, 255), image.dtype)


def equalize(image: Array) -> Array:
    """Flatten each channel's histogram, so that its darkest value becomes 0 and its lightest 255."""
    _require_uint8(image, "equalized")
    return changed(image, Kind.EQUALIZE_FULLY)


def stretch_contrast(image: Array, cutoff: float = 0, ignore: Sequence[int] = ()) -> Array:
    """Stretch each channel from 0 to 255, leaving out `cutoff` percent at each end and the values in `ignore`."""
    _require_uint8(image, "stretched in contrast")
    core_augment.stretch(np.ascontiguousarray(image), cutoff, ignore, out := new_array(image.shape, image.dtype))
    return out


def adjust_sharpness(image: Array, factor: float) -> Array:
    """0 smooths, 1 gives the same image, and more sharpens. The outermost pixels stay."""
    if image.dtype == np.uint8:
        core_augment.smooth(np.ascontiguousarray(image), 1 - factor, out := new_array(image.shape, image.dtype))
        return out
    values = image.astype(np.result_type(image, np.float32))
    inner, rows = values[1:-1, 1:-1], values[:-2] + values[1:-1] + values[2:]
    smooth = (rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:] + 4 * inner) / 13
    inner += (smooth - inner) * (1 - factor)
    return rounded(values, image.dtype)


def gaussian_weights(size: int, sigma: float | Array) -> Array:
    """A line of `size` that adds up to 1, or such a line for each of a column of sigmas."""
    weights = np.exp(-0.5 * ((np.arange(size) - size // 2) / sigma) ** 2)
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


@functools.lru_cache(16)
def _gaussian(size: int, sigma: float) -> tuple[float, ...]:
    return tuple(gaussian_weights(size, sigma).tolist())


def gaussian_blur(image: Array, sizes: Sequence[int], sigmas: Sequence[float]) -> Array:
    """Sizes are odd, and the vertical one is first. The image is reflected at its edges."""
    down, across = map(_gaussian, sizes, sigmas)
    if image.dtype in (np.uint8, np.float32):
        out = new_array(image.shape, image.dtype)
        core_augment.filter(np.require(image, requirements=["C", "A"]), down, across, out)
        return out
    values = image.astype(np.result_type(image, np.float32))
    for weights in down, across:
        padded = values[np.pad(np.arange(length := len(values)), len(weights) // 2, "reflect")]
        values = np.asarray(sum(padded[at : at + length] * weight for at, weight in enumerate(weights))).swapaxes(0, 1)
    return np.ascontiguousarray(rounded(values, image.dtype))
