"""Lists of changes to uint8 images, which one native call applies to a whole block."""

from __future__ import annotations

import enum
import math
import struct
from collections.abc import Sequence
from typing import Any, Final

import numpy as np

from feedline._columns.column import Array, new_array
from feedline._core import augment as core_augment
from feedline.image._encode import checked_pixels
from feedline.image._fusion import ImageStep
from feedline.image._lazy_images import LazyImages

METHODS: Final = "nearest", "bilinear", "bicubic"
CHANGE_NUMBERS = 7
"""A change is its `Kind`, and then its amount or the matrix of a warp."""
_CHANGE = struct.Struct(f"{CHANGE_NUMBERS}d")


class Kind(enum.IntEnum):
    """cpp/changes.h has the same numbers, and describes them."""

    NONE, WARP, BRIGHTNESS, CONTRAST, SATURATION, HUE = range(6)
    SHARPNESS, POSTERIZE, SOLARIZE, STRETCH, EQUALIZE, EQUALIZE_FULLY = range(6, 12)


def packed(kind: Kind, *values: float) -> bytes:
    return _CHANGE.pack(kind, *values, *[0] * (CHANGE_NUMBERS - 1 - len(values)))


def changed(image: Array, kind: Kind, amount: float = 0) -> Array:
    """One image after one change, other than a warp."""
    out, fill = new_array(image.shape, image.dtype), bytes(math.prod(image.shape[2:]))
    if image.size:
        core_augment.change([np.ascontiguousarray(image)], np.frombuffer(packed(kind, amount)), 0, fill, [out])
    return out


def apply_changes(images: LazyImages, changes: Array, method: str = "nearest", fill: Sequence[int] = ()) -> LazyImages:
    """`changes` has a line for each image. `method` and `fill`, which has each channel, are for the warps."""
    pixels = images.contiguous()
    out = empty_like(pixels)
    color = bytes(fill or images.channels)
    core_augment.change(pixels, changes.reshape(len(images), -1), METHODS.index(method), color, out)
    return LazyImages.runs(out)[0]


def empty_like(pixels: Array | list[Array]) -> Array | list[Array]:
    if isinstance(pixels, list):
        return [new_array(each.shape, each.dtype) for each in pixels]
    return new_array(pixels.shape, pixels.dtype)


class OnBytes(ImageStep):
    """A random step that takes only uint8."""

    _random = True

    def _open(self, column: Any) -> list[LazyImages]:
        for value in column[:1]:
            checked_pixels(type(self).__name__, np.asarray(value) if hasattr(value, "__array_interface__") else value)
        return super()._open(column)

    def _require_bytes(self, images: LazyImages) -> None:
        """For when it follows other steps in one pass, and so has not opened the images."""
        if images.dtype != np.uint8 or images.channels > 4:
            shape = *images.sizes[0].tolist(), *[images.channels] * images.has_channel_axis
            checked_pixels(type(self).__name__, np.broadcast_to(images.dtype.type(0), shape))
