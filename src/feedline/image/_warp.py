"""Affine maps of an image of any numeric type, and Pillow's resizing. Centres lie at whole numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline._columns.column import Array, new_array
from feedline._core import augment as core_augment
from feedline.image._changes import METHODS
from feedline.image._tone import rounded

# As far as a bicubic filter reaches, so that the image's edge fades into the fill.
_MARGIN = 3


class Affine(NamedTuple):
    """Takes (x, y) to (xx * x + xy * y + x0, yx * x + yy * y + y0)."""

    xx: float
    xy: float
    x0: float
    yx: float
    yy: float
    y0: float

    @classmethod
    def about(
        cls,
        center: Sequence[float],
        degrees: float,
        shift: Sequence[float] = (0, 0),
        scale: float = 1,
        shear: Sequence[float] = (0, 0),
    ) -> Affine:
        """It shears (in degrees), scales and turns clockwise about `center`, and then shifts."""
        cos, sin = scale * math.cos(math.radians(degrees)), scale * math.sin(math.radians(degrees))
        across, down = -math.tan(math.radians(shear[0])), -math.tan(math.radians(shear[1]))
        xx, yx = cos - sin * down, sin + cos * down
        xy, yy = xx * across - sin, yx * across + cos
        x, y = center
        return cls(xx, xy, x + shift[0] - xx * x - xy * y, yx, yy, y + shift[1] - yx * x - yy * y)

    def inverse(self) -> Affine:
        area = self.xx * self.yy - self.xy * self.yx
        xx, xy, yx, yy = self.yy / area, -self.xy / area, -self.yx / area, self.xx / area
        return Affine(xx, xy, -xx * self.x0 - xy * self.y0, yx, yy, -yx * self.x0 - yy * self.y0)


def resize_exactly(image: Array, size: Sequence[int], *, bicubic: bool) -> Array:
    """Of uint8 without alpha, with the very pixels of Pillow's bilinear or bicubic `resize`."""
    import PIL

    # From version 13, Pillow first resizes downwards if that takes away many more lines.
    fewer_rows, fewer_columns = image.shape[0] - size[0], image.shape[1] - size[1]
    if fewer_columns and fewer_rows > max(2 * fewer_columns, 0) and int(PIL.__version__.partition(".")[0]) >= 13:
        image = resize_exactly(image, (size[0], image.shape[1]), bicubic=bicubic)
    out = new_array((*size, *image.shape[2:]), image.dtype)
    core_augment.resize_exactly(np.ascontiguousarray(image), bicubic, out)
    return out


def warp(image: Array, move: Affine, size: Sequence[int], method: str, fill: Sequence[float]) -> Array:
    """`size` is the height and width. `method` is "nearest", "bilinear" or "bicubic". `fill` has each channel."""
    if method != "nearest" and image.dtype != np.uint8:
        return warp_with_pillow(image, move, size, method, fill)
    out, color = new_array((*size, *image.shape[2:]), image.dtype), np.array(fill).astype(image.dtype)
    core_augment.warp(_as_bytes(image), move.inverse(), METHODS.index(method), color.tobytes(), _as_bytes(out))
    return out


def warp_with_pillow(image: Array, move: Affine, size: Sequence[int], method: str, fill: Sequence[float]) -> Array:
    """Like `warp`, but slower, and it rounds as Pillow does."""
    back, color = move.inverse(), np.array(fill).astype(image.dtype).tolist()
    if image.dtype == np.uint8 and image.shape[2:] == (3,):
        return _with_pillow(image, back, size, method, tuple(color)).copy()
    planes = np.atleast_3d(image).transpose(2, 0, 1).astype(np.float32)
    moved = [_with_pillow(plane, back, size, method, level) for plane, level in zip(planes, color)]
    return rounded(np.dstack(moved), image.dtype).reshape(*size, *image.shape[2:])


def _as_bytes(image: Array) -> Array:
    return np.ascontiguousarray(image).reshape(*image.shape[:2], -1).view(np.uint8)


def _with_pillow(pixels: Array, back: Affine, size: Sequence[int], method: str, fill: Any) -> Array:
    from PIL import Image, ImageOps

    # Pillow puts centres at half-integers.
    x0, y0 = back.x0 + _MARGIN + (1 - back.xx - back.xy) / 2, back.y0 + _MARGIN + (1 - back.yx - back.yy) / 2
    arguments = Image.Transform.AFFINE, back._replace(x0=x0, y0=y0), Image.Resampling[method.upper()]
    source = ImageOps.expand(Image.fromarray(pixels), _MARGIN, fill)
    return np.asarray(source.transform((size[1], size[0]), *arguments, fillcolor=fill))
