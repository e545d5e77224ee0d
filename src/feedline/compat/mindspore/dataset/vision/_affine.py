"""Rotations and other affine maps, of images of any numeric type. Pixel centres lie at whole numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline._internal import Array, padded
from feedline.compat.mindspore.dataset.vision._base import rounded

# As far as a bicubic filter reaches, so that the image's edge fades into the fill.
_MARGIN = 3


def affine(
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


def warp(image: Array, matrix: Array, size: Sequence[int], method: str, fill: Sequence[float]) -> Array:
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
