"""Rotations and other affine maps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline._internal import Affine as AffineMap
from feedline._internal import Array, LazyImages, flag, number, positive, warp, warp_with_pillow, within
from feedline.compat.mindspore._failures import unsupported
from feedline.compat.mindspore.dataset._operation import finishing_released
from feedline.compat.mindspore.dataset.vision._arguments import (
    Inter,
    fill_color,
    lerp,
    member,
    pair,
    symmetric_range,
    value_range,
)
from feedline.compat.mindspore.dataset.vision._base import Draws, Transform
from feedline.compat.mindspore.dataset.vision._images import PilImage, as_lazy_image, for_channels

Fill = int | Sequence[int]
_METHODS = {Inter.NEAREST: "nearest", Inter.BILINEAR: "bilinear", Inter.AREA: "bilinear", Inter.BICUBIC: "bicubic"}


class Warping(Transform):
    _pillow_differs = True

    def __init__(self, resample: Inter, fill_value: Fill) -> None:
        if member("resample", resample, Inter) not in _METHODS:
            raise unsupported(f"Inter.{resample.name} in {type(self).__name__}")
        self._method, self._fill = _METHODS[resample], fill_color(fill_value)

    def _warped(self, pixels: Array, move: AffineMap, size: Sequence[int]) -> Array:
        kernel = warp_with_pillow if finishing_released.get() else warp
        return kernel(pixels, move, size, self._method, for_channels(self._fill, np.atleast_3d(pixels).shape[2]))

    def _moved(self, pixels: Array, degrees: float = 0, **how: Any) -> Array:
        height, width = pixels.shape[:2]
        return self._warped(
            pixels, AffineMap.about(((width - 1) / 2, (height - 1) / 2), degrees, **how), (height, width)
        )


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
        height, width = pixels.shape[:2]
        center = self._center or ((width - 1) / 2, (height - 1) / 2)
        move = AffineMap.about(center, -lerp(self._degrees, draws[0] if draws else 0))
        if not self._keeps_size:
            wide, high = abs(move.xx) * width + abs(move.xy) * height, abs(move.yx) * width + abs(move.yy) * height
            move = move._replace(x0=move.x0 + (wide - width) / 2, y0=move.y0 + (high - height) / 2)
            height, width = round(high), round(wide)
        return self._warped(pixels, move, (height, width))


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
        move = AffineMap.about((width / 2, height / 2), degrees, shift, scale, shear)
        return as_lazy_image(self._warped(image.array(), move, image.size))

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
