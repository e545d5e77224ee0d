"""Rotations and other affine maps, of images of any numeric type. Pixel centres lie at whole numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline._internal import Array, LazyImages, flag, number, positive, within
from feedline.compat.mindspore._failures import unsupported
from feedline.compat.mindspore.dataset.vision._arguments import (
    Inter,
    fill_color,
    lerp,
    member,
    pair,
    symmetric_range,
    value_range,
)
from feedline.compat.mindspore.dataset.vision._base import Draws, PilImage, Transform, as_lazy_image, padded, rounded

Fill = int | Sequence[int]
_METHODS = {Inter.NEAREST: "nearest", Inter.BILINEAR: "bilinear", Inter.AREA: "bilinear", Inter.BICUBIC: "bicubic"}


# As far as a bicubic filter reaches, so that the image's edge fades into the fill.
_MARGIN = 3


def _affine(
    center: Sequence[float],
    degrees: float,
    shift: Sequence[float] = (0, 0),
    scale: float = 1,
    shear: Sequence[float] = (0, 0),
) -> Array:
    """The 3 x 3 matrix that shears (in degrees), scales and turns clockwise about `center`, then shifts. x is first."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    across, down = (-math.tan(math.radians(angle)) for angle in shear)
    matrix = np.eye(3)
    matrix[:2, :2] = scale * np.array([[cos, -sin], [sin, cos]]) @ [[1, 0], [down, 1]] @ [[1, across], [0, 1]]
    matrix[:2, 2] = np.add(center, shift) - matrix[:2, :2] @ center
    return matrix


def _warp(image: Array, matrix: Array, size: Sequence[int], method: str, fill: Sequence[float]) -> Array:
    """Move each pixel where `matrix` takes it. `method` is "nearest", "bilinear" or "bicubic"."""
    from PIL import Image

    back = np.linalg.inv(matrix)[:2]
    # Pillow puts centres at half-integers.
    back[:, 2] += _MARGIN + 0.5 - back[:, :2].sum(axis=1) / 2
    source = np.atleast_3d(padded(image, [_MARGIN] * 4, fill))

    def moved(pixels: Array, outside: Any) -> Array:
        arguments = Image.Transform.AFFINE, back.ravel().tolist(), Image.Resampling[method.upper()]
        return np.array(Image.fromarray(pixels).transform((size[1], size[0]), *arguments, fillcolor=outside))

    if source.dtype == np.uint8 and source.shape[2] == 3:
        return moved(source, tuple(source[0, 0].tolist()))
    planes = [moved(plane, float(plane[0, 0])) for plane in source.transpose(2, 0, 1).astype(np.float32)]
    return rounded(np.dstack(planes), image.dtype).reshape(*size, *image.shape[2:])


class Warping(Transform):
    def __init__(self, resample: Inter, fill_value: Fill) -> None:
        if member("resample", resample, Inter) not in _METHODS:
            raise unsupported(f"Inter.{resample.name} in {type(self).__name__}")
        self._method, self._fill = _METHODS[resample], fill_color(fill_value)

    def _moved(self, pixels: Array, degrees: float = 0, **how: Any) -> Array:
        height, width = pixels.shape[:2]
        matrix = _affine(((width - 1) / 2, (height - 1) / 2), degrees, **how)
        return _warp(pixels, matrix, (height, width), self._method, self._fill)


class RandomRotation(Warping):
    """Anticlockwise, about the centre (x, y)."""

    _draws = 1

    def __init__(
        self,
        degrees: float | Sequence[float],
        resample: Inter = Inter.NEAREST,
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill_value: Fill = 0,
    ) -> None:
        super().__init__(resample, fill_value)
        self._degrees, self._keeps_size = self._range(degrees), not flag("expand", expand)
        self._center = None if center is None else tuple(number("center", each) for each in pair("center", center))

    def _range(self, degrees: Any) -> tuple[float, float]:
        return symmetric_range("degrees", degrees)

    def _edit(self, image: LazyImages, draws: Draws) -> LazyImages:
        if not (isinstance(image, PilImage) and self._keeps_pil):
            return super()._edit(image, draws)
        from PIL import Image

        how = Image.Resampling[self._method.upper()], not self._keeps_size, self._center
        fill = self._fill if image.channels >= 3 else self._fill[0]
        return PilImage(image.pil.rotate(lerp(self._degrees, draws[0]), *how, fillcolor=fill))

    def _pixels(self, pixels: Array, draws: Draws) -> Array:
        size = np.array(pixels.shape[1::-1])
        matrix = _affine(self._center or ((size - 1) / 2).tolist(), -lerp(self._degrees, draws[0] if draws else 0))
        if not self._keeps_size:
            grown = np.abs(matrix[:2, :2]) @ size
            matrix[:2, 2] += (grown - size) / 2
            size = np.rint(grown).astype(int)
        return _warp(pixels, matrix, size.tolist()[::-1], self._method, self._fill)


class Rotate(RandomRotation):
    _keeps_pil = False
    _draws = 0

    def _range(self, degrees: Any) -> tuple[float, float]:
        return number("degrees", degrees), degrees


class RandomAffine(Warping):
    """Clockwise. The translation is a share of the width and the height."""

    _draws = 6

    def __init__(
        self,
        degrees: float | Sequence[float],
        translate: Sequence[float] | None = None,
        scale: Sequence[float] | None = None,
        shear: float | Sequence[float] | None = None,
        resample: Inter = Inter.NEAREST,
        fill_value: Fill = 0,
    ) -> None:
        super().__init__(resample, fill_value)
        shears = shear if isinstance(shear, list | tuple) else symmetric_range("shear", shear or 0)
        self._ranges = [
            symmetric_range("degrees", degrees),
            *_across_and_down("translate", translate or (0, 0), 1),
            value_range("scale", scale or 1),
            *_across_and_down("shear", shears, 180),
        ]

    def _edit(self, image: LazyImages, draws: Draws) -> LazyImages:
        if not (isinstance(image, PilImage) and self._keeps_pil):
            return super()._edit(image, draws)
        # For a PIL image, MindSpore reads the first two numbers as the furthest shifts across and down.
        (height, width), (across, down) = image.size, self._ranges[1]
        degrees, _, _, scale, *shear = map(lerp, self._ranges, draws)
        shift = round((2 * draws[1] - 1) * across * width), round((2 * draws[2] - 1) * down * height)
        matrix = _affine((width / 2, height / 2), degrees, shift, scale, shear)
        return as_lazy_image(_warp(image.array(), matrix, image.size, self._method, self._fill))

    def _pixels(self, pixels: Array, draws: Draws) -> Array:
        degrees, across, down, scale, *shear = map(lerp, self._ranges, draws or [0] * 6)
        shift = across * pixels.shape[1], down * pixels.shape[0]
        return self._moved(pixels, degrees, shift=shift, scale=scale, shear=shear)


def _across_and_down(name: str, ends: Sequence[float], most: float) -> list[tuple[float, float]]:
    if len(ends) not in (2, 4):
        raise TypeError(f"{name} must be (least x, most x), with or without (least y, most y); got {ends!r:.60}")
    return [value_range(name, part, -most, most) for part in (ends[:2], ends[2:] or 0)]


class Affine(RandomAffine):
    _keeps_pil = False
    _draws = 0

    def __init__(
        self,
        degrees: float,
        translate: Sequence[float],
        scale: float,
        shear: float | Sequence[float],
        resample: Inter = Inter.NEAREST,
        fill_value: Fill = 0,
    ) -> None:
        (across, down), (x, y) = pair("translate", translate), shear if isinstance(shear, list | tuple) else (shear, 0)
        angle, scale = within("degrees", degrees, -180, 180), positive("scale", scale)
        super().__init__(
            (angle, angle), (across, across, down, down), (scale, scale), (x, x, y, y), resample, fill_value
        )
