"""Changes of tone and sharpness, for H x W or H x W x C."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from feedline._internal import Array
from feedline.compat.mindspore.dataset.vision._base import rounded
from feedline.errors import SchemaError


def _require_uint8(image: Array, action: str) -> None:
    if image.dtype != np.uint8:
        raise SchemaError(f"only a uint8 image can be {action}; got {image.dtype}", "Do it before rescaling")


def posterize(image: Array, bits: int) -> Array:
    _require_uint8(image, "posterized")
    return image & np.uint8(256 - (256 >> bits))


def solarize(image: Array, low: float, high: float) -> Array:
    """Take the values from `low` to `high` away from 255."""
    return np.where((low <= image) & (image <= high), 255 - image, image)


def adjust_gamma(image: Array, gamma: float, gain: float) -> Array:
    if image.dtype == np.uint8:
        return (255 * gain * (np.arange(256) / 255) ** gamma).clip(0, 255).astype(np.uint8).take(image)
    if image.dtype.kind == "f":
        return np.asarray(((image * gain) ** gamma).clip(0, 1), np.float32)
    return np.asarray((255 * gain * (image / 255) ** gamma).clip(0, 255), image.dtype)


def equalize(image: Array) -> Array:
    """Flatten each channel's histogram, so that its darkest value becomes 0 and its lightest 255."""
    _require_uint8(image, "equalized")
    result = image.copy()
    for plane in np.atleast_3d(result).transpose(2, 0, 1):
        lighter = np.bincount(plane.ravel(), minlength=256).cumsum()
        lighter -= lighter[plane.min()]
        if lighter[-1]:
            plane[...] = rounded(lighter * (255 / lighter[-1]), image.dtype).take(plane)
    return result


def stretch_contrast(image: Array, cutoff: float = 0, ignore: Sequence[int] = ()) -> Array:
    """Stretch each channel from 0 to 255, leaving out `cutoff` percent at each end and the values in `ignore`."""
    from PIL import Image, ImageOps

    _require_uint8(image, "stretched in contrast")
    planes = np.atleast_3d(image).transpose(2, 0, 1)
    stretched = [np.asarray(ImageOps.autocontrast(Image.fromarray(plane), cutoff, ignore)) for plane in planes]
    return np.dstack(stretched).reshape(image.shape)


def adjust_sharpness(image: Array, factor: float) -> Array:
    """0 smooths, 1 gives the same image, and more sharpens. The outermost pixels stay."""
    values = image.astype(np.result_type(image, np.float32))
    inner, rows = values[1:-1, 1:-1], values[:-2] + values[1:-1] + values[2:]
    smooth = (rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:] + 4 * inner) / 13
    inner += (smooth - inner) * (1 - factor)
    return rounded(values, image.dtype)


def gaussian_blur(image: Array, sizes: Sequence[int], sigmas: Sequence[float]) -> Array:
    """Sizes are odd, and the vertical one is first. The image is reflected at its edges."""
    values = image.astype(np.result_type(image, np.float32))
    for size, sigma in zip(sizes, sigmas):
        reach, length = size // 2, len(values)
        weights = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
        padded = values[np.pad(np.arange(length), reach, "reflect")]
        taps = (padded[at : at + length] * weight for at, weight in enumerate((weights / weights.sum()).tolist()))
        values = np.asarray(sum(taps)).swapaxes(0, 1)
    return np.ascontiguousarray(rounded(values, image.dtype))
