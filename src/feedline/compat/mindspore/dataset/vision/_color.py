"""Transforms of colour, tone and sharpness."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from feedline._internal import (
    Array,
    LazyImages,
    adjust_brightness,
    adjust_contrast,
    adjust_gamma,
    adjust_hue,
    adjust_saturation,
    adjust_sharpness,
    choice,
    equalize,
    gaussian_blur,
    listed,
    map_levels,
    number,
    posterize,
    rounded,
    solarize,
    stretch_contrast,
    whole,
    within,
)
from feedline.compat.mindspore.dataset._operation import Implementation, is_pil, to_pil
from feedline.compat.mindspore.dataset.vision._arguments import lerp, pair, sides, value_range
from feedline.compat.mindspore.dataset.vision._base import Draws, RandomApply, Transform, VisionOp
from feedline.image import ColorJitter

__all__ = [
    "AdjustBrightness", "AdjustContrast", "AdjustGamma", "AdjustHue", "AdjustSaturation", "AdjustSharpness",
    "AutoContrast", "Equalize", "GaussianBlur", "Grayscale", "Invert", "Posterize", "RandomAdjustSharpness",
    "RandomAutoContrast", "RandomColor", "RandomColorAdjust", "RandomEqualize", "RandomGrayscale", "RandomInvert",
    "RandomLighting", "RandomPosterize", "RandomSharpness", "RandomSolarize", "Solarize",
]  # fmt: skip

Range = float | Sequence[float]


class _KernelTransform(Transform):
    def __init__(self, function: Callable[..., Array], *arguments: Any) -> None:
        self._function, self._arguments = function, arguments

    def _pixels(self, pixels: Array, draws: Draws) -> Array:
        return self._function(pixels, *self._arguments)


class AdjustBrightness(_KernelTransform):
    def __init__(self, brightness_factor: float) -> None:
        super().__init__(adjust_brightness, within("brightness_factor", brightness_factor))


class AdjustContrast(_KernelTransform):
    def __init__(self, contrast_factor: float) -> None:
        super().__init__(adjust_contrast, within("contrast_factor", contrast_factor))


class AdjustSaturation(_KernelTransform):
    def __init__(self, saturation_factor: float) -> None:
        super().__init__(adjust_saturation, within("saturation_factor", saturation_factor))


class AdjustHue(_KernelTransform):
    def __init__(self, hue_factor: float) -> None:
        super().__init__(adjust_hue, within("hue_factor", hue_factor, -0.5, 0.5))


class AdjustGamma(_KernelTransform):
    def __init__(self, gamma: float, gain: float = 1) -> None:
        super().__init__(adjust_gamma, within("gamma", gamma), number("gain", gain))


class AdjustSharpness(_KernelTransform):
    _keeps_pil = False

    def __init__(self, sharpness_factor: float) -> None:
        super().__init__(adjust_sharpness, within("sharpness_factor", sharpness_factor))


class GaussianBlur(_KernelTransform):
    """The kernel's size and sigma are one number, or (across, down)."""

    _keeps_pil = False

    def __init__(self, kernel_size: int | Sequence[int], sigma: Range | None = None) -> None:
        sizes = sides("kernel_size", kernel_size)
        if not all(size % 2 for size in sizes):
            raise ValueError(f"kernel_size must be odd; got {kernel_size}")
        across, down = (within("sigma", each) for each in pair("sigma", sigma or 0))
        across = across or 0.15 * sizes[0] + 0.35
        super().__init__(gaussian_blur, sizes[::-1], (down or across, across))


class Invert(Transform):
    def _pixels(self, pixels: Array, draws: Draws) -> Array:
        return 255 - pixels


class Equalize(Transform):
    _pillow_differs = True

    def _pixels(self, pixels: Array, draws: Draws) -> Array:
        return equalize(pixels)

    def _on_value(self, value: Any, draws: Draws) -> Any:
        from PIL import ImageOps

        return ImageOps.equalize(value) if is_pil(value) else super()._on_value(value, draws)


class AutoContrast(_KernelTransform):
    def __init__(self, cutoff: float = 0.0, ignore: int | Sequence[int] | None = None) -> None:
        levels = [] if ignore is None else listed(ignore)
        ignored = [int(within("ignore", whole("ignore", level), 0, 255)) for level in levels]
        super().__init__(stretch_contrast, within("cutoff", cutoff, 0, 50), ignored)


def _solarized(pixels: Array, low: float, high: float) -> Array:
    return solarize(pixels, low, math.inf if low == high else high)


class Solarize(_KernelTransform):
    """Inverts the values in a range, or those from one number up."""

    _keeps_pil = False

    def __init__(self, threshold: Range) -> None:
        super().__init__(_solarized, *value_range("threshold", threshold, 0, 255))


class Posterize(_KernelTransform):
    _keeps_pil = False

    def __init__(self, bits: int) -> None:
        super().__init__(posterize, int(within("bits", whole("bits", bits), 0, 8)))


class RandomInvert(RandomApply):
    def __init__(self, prob: float = 0.5) -> None:
        super().__init__(Invert(), prob)


class RandomEqualize(RandomApply):
    def __init__(self, prob: float = 0.5) -> None:
        super().__init__(Equalize(), prob)


class RandomAutoContrast(RandomApply):
    def __init__(self, cutoff: float = 0.0, ignore: int | Sequence[int] | None = None, prob: float = 0.5) -> None:
        super().__init__(AutoContrast(cutoff, ignore), prob)


class RandomAdjustSharpness(RandomApply):
    def __init__(self, degree: float, prob: float = 0.5) -> None:
        super().__init__(AdjustSharpness(degree), prob)


def _whole_between(ends: tuple[float, float], draw: float) -> int:
    return int(lerp((ends[0], ends[1] + 1), draw))


class RandomSolarize(Transform):
    """Inverts a random part of the range."""

    _keeps_pil = False
    _draws = 2

    def __init__(self, threshold: Sequence[int] = (0, 255)) -> None:
        self._range = value_range("threshold", threshold, 0, 255)

    def _pixels(self, pixels: Array, draws: Draws) -> Array:
        return _solarized(pixels, *sorted(_whole_between(self._range, draw) for draw in draws))


class RandomPosterize(Transform):
    _keeps_pil = False
    _draws = 1

    def __init__(self, bits: int | Sequence[int] | None = (8, 8)) -> None:
        self._range = value_range("bits", sides("bits", 8 if bits is None else bits), 1, 8)

    def _pixels(self, pixels: Array, draws: Draws) -> Array:
        return posterize(pixels, _whole_between(self._range, draws[0]))


class RandomColor(Transform):
    """A random saturation."""

    _draws = 1
    _adjust = staticmethod(adjust_saturation)

    def __init__(self, degrees: Sequence[float] = (0.1, 1.9)) -> None:
        self._range = value_range("degrees", degrees)

    def _pixels(self, pixels: Array, draws: Draws) -> Array:
        return self._adjust(pixels, lerp(self._range, draws[0]))


class RandomSharpness(RandomColor):
    _adjust = staticmethod(adjust_sharpness)


class RandomColorAdjust(Transform):
    """Four adjustments by random amounts, in a random order."""

    _draws = 8

    def __init__(
        self, brightness: Range = (1, 1), contrast: Range = (1, 1), saturation: Range = (1, 1), hue: Range = (0, 0)
    ) -> None:
        self._jitter = ColorJitter(brightness, contrast, saturation, hue, random_order=True)

    def _all_pixels(self, images: LazyImages, draws: Sequence[Draws]) -> LazyImages:
        if images.dtype != np.uint8:
            return super()._all_pixels(images, draws)
        return self._jitter._in_random_order(images, np.array(draws))

    def _pixels(self, pixels: Array, draws: Draws) -> Array:
        functions = adjust_brightness, adjust_contrast, adjust_saturation, adjust_hue
        for at, amount in zip(*(each[0].tolist() for each in self._jitter._ordered_amounts(np.array([draws])))):
            pixels = functions[at](pixels, amount)
        return pixels


class RandomLighting(Transform):
    """Noise along the principal components of ImageNet's colours, as in AlexNet."""

    _draws = 3
    _COMPONENTS = np.array([[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.814], [-0.5836, -0.6948, 0.4203]])
    _WEIGHTS = 55.46, 4.794, 1.148

    def __init__(self, alpha: float = 0.05) -> None:
        self._alpha = within("alpha", alpha)

    def _pixels(self, pixels: Array, draws: Draws) -> Array:
        from statistics import NormalDist  # Slow to import.

        noise = [self._alpha * NormalDist().inv_cdf(draw or 0.5) for draw in draws]
        shifts = self._COMPONENTS @ np.multiply(noise, self._WEIGHTS)
        if pixels.dtype == np.uint8 and pixels.shape[2:] == (3,):
            return map_levels(pixels, np.rint(np.arange(256) + shifts[:, None]))
        return rounded(pixels + shifts, pixels.dtype)


class Grayscale(VisionOp):
    _gives_pil = True

    def __init__(self, num_output_channels: int = 1) -> None:
        self._mode = "L" if choice("num_output_channels", str(num_output_channels), ("1", "3")) == "1" else "RGB"

    def _on_value(self, value: Any, draws: Draws) -> Any:
        return to_pil(value).convert("L").convert(self._mode)


class RandomGrayscale(RandomApply):
    _keeps_pil = True
    implementation = Implementation.PY

    def __init__(self, prob: float = 0.1) -> None:
        super().__init__(AdjustSaturation(0), prob)
