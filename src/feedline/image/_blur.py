"""The step that blurs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline._arguments import interval, listed, whole, within
from feedline._columns.column import Array
from feedline._columns.counter_rng import uniform_draws
from feedline._core import augment as core_augment
from feedline.errors import Hint, SchemaError
from feedline.image._changes import empty_like
from feedline.image._fusion import MOST_CHANNELS, ImageStep
from feedline.image._lazy_images import LazyImages
from feedline.image._tone import gaussian_weights

# Further out than this many sigmas, all the weights together are lost in float32's rounding.
_REACH = 5.5


class GaussianBlur(ImageStep):
    """Blur with a Gaussian kernel whose standard deviation is drawn for each image.

    It takes uint8 or float32 images with their channels last, and reflects them at their edges.

    Args:
        kernel_size: The odd side of the kernel in pixels, or `(width, height)` as in torchvision.
        sigma: The standard deviation in pixels, or a range `(low, high)` from which it is drawn uniformly.
        p: The probability that an image is blurred.
    """

    _random, _moves_pixels = True, False

    def __init__(
        self, kernel_size: int | Sequence[int], sigma: float | Sequence[float] = (0.1, 2.0), *, p: float = 1.0
    ) -> None:
        sides = [whole("kernel_size", side, 1) for side in listed(kernel_size)]
        if len(sides) not in (1, 2) or not all(side % 2 for side in sides):
            raise ValueError(f"kernel_size must be one odd number, or two; got {kernel_size!r:.60}")
        self.kernel_size = sides[0], sides[-1]
        self.sigma = interval("sigma", ends * 2 if len(ends := listed(sigma)) == 1 else ends)
        self.p = within("p", p, 0, 1)

    def _draws_from(self, keys: Array) -> Array:
        return uniform_draws(keys, 2)

    def _edit(self, images: LazyImages, draws: Any) -> LazyImages:
        if images.channels > MOST_CHANNELS >= (rows := images.sizes[0, 0]):
            raise SchemaError(
                f"GaussianBlur takes H x W x C; found {rows} rows and {images.channels} channels",
                Hint("Put it before ChannelsFirst", "step_order"),
            )
        low, high = self.sigma
        sigmas = np.where(draws[:, 0] < self.p, low + (high - low) * draws[:, 1], 0)
        across, down = (_kernels(side, sigmas) for side in self.kernel_size)
        pixels = images.contiguous()
        out = empty_like(pixels)
        for arguments in zip(pixels, down, across, out):
            core_augment.filter(*arguments)
        return LazyImages.runs(out)[0]


def _kernels(size: int, sigmas: Array) -> list[list[float]]:
    """The weights for each sigma, without the outer ones that would only cost time. A sigma of 0 changes nothing."""
    middle, lines = size // 2, gaussian_weights(size, np.maximum(sigmas, 1e-3)[:, np.newaxis]).tolist()
    reaches = (min(math.ceil(_REACH * sigma), middle) for sigma in sigmas.tolist())
    return [line[middle - reach : middle + reach + 1] for line, reach in zip(lines, reaches)]
