"""Augmentations that choose among others. The first three are feedline's own, with MindSpore's arguments."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from feedline import image as native
from feedline._internal import (
    Affine,
    Array,
    Kind,
    LazyImages,
    Policy,
    adjust_brightness,
    adjust_contrast,
    adjust_saturation,
    adjust_sharpness,
    changed,
    equalize,
    posterize,
    solarize,
    stretch_contrast,
    uniform_draws,
    within,
)
from feedline.compat.mindspore.dataset._operation import Implementation, finishing_released, is_pil
from feedline.compat.mindspore.dataset.transforms._lists import Operations, RandomList
from feedline.compat.mindspore.dataset.vision._arguments import AutoAugmentPolicy, Inter, member
from feedline.compat.mindspore.dataset.vision._base import Draws
from feedline.compat.mindspore.dataset.vision._images import for_channels
from feedline.compat.mindspore.dataset.vision._warping import Warping

# For images that are not uint8. The last three only say that they refuse them.
_ON_ANY_TYPE: dict[Kind, Callable[[Array, Any], Array]] = {
    Kind.NONE: lambda pixels, _: pixels,
    Kind.BRIGHTNESS: adjust_brightness,
    Kind.CONTRAST: adjust_contrast,
    Kind.SATURATION: adjust_saturation,
    Kind.SHARPNESS: lambda pixels, share: adjust_sharpness(pixels, 1 - share),
    Kind.SOLARIZE: lambda pixels, lowest: solarize(pixels, lowest, 255),
    Kind.POSTERIZE: posterize,
    Kind.STRETCH: stretch_contrast,
    Kind.EQUALIZE_FULLY: lambda pixels, _: equalize(pixels),
}


class _AsMindSpore(Policy):
    """MindSpore shears about the centre and by an angle, and equalizes as OpenCV does."""

    _equalize = Kind.EQUALIZE_FULLY

    @classmethod
    def _sheared(cls, factor: float, along_x: bool, height: int, width: int) -> Affine:
        angles = (math.degrees(factor), 0) if along_x else (0, math.degrees(factor))
        return Affine.about(((width - 1) / 2, (height - 1) / 2), 0, shear=angles)


class _RandAugment(_AsMindSpore, native.RandAugment):
    pass


class _TrivialAugment(_AsMindSpore, native.TrivialAugment):
    pass


class _AutoAugment(_AsMindSpore, native.AutoAugment):
    pass


class _Policy(Warping):
    _keeps_pil = False

    def _use(self, policy: Callable[..., Policy], *arguments: Any) -> None:
        self._policy = policy(*arguments, self._method)
        self._draws = self._policy._draws

    def _all_pixels(self, images: LazyImages, draws: Sequence[Draws]) -> LazyImages:
        if images.dtype != np.uint8 or finishing_released.get():
            return super()._all_pixels(images, draws)
        return self._policy._augmented(images, draws, list(map(int, for_channels(self._fill, images.channels))))

    def _pixels(self, pixels: Array, draws: Draws) -> Array:
        """A change at a time, which serves every type of number, and the warps that 0.1.0 made with Pillow."""
        for name, strength in self._policy._choices(draws):
            if move := self._policy._move(name, strength, *pixels.shape[:2]):
                pixels = self._warped(pixels, move, pixels.shape[:2])
            elif pixels.dtype == np.uint8:
                pixels = changed(pixels, *self._policy._tone(name, strength))
            else:
                kind, amount = self._policy._tone(name, strength)
                pixels = 255 - pixels if name == "invert" else _ON_ANY_TYPE[kind](pixels, amount)
        return pixels


class RandAugment(_Policy):
    """Several of fourteen changes, all of one strength."""

    def __init__(
        self,
        num_ops: int = 2,
        magnitude: int = 9,
        num_magnitude_bins: int = 31,
        interpolation: Inter = Inter.NEAREST,
        fill_value: int | Sequence[int] = 0,
    ) -> None:
        super().__init__(interpolation, fill_value)
        self._use(_RandAugment, num_ops, magnitude, num_magnitude_bins)


class TrivialAugmentWide(_Policy):
    """One of fourteen changes, of any strength."""

    def __init__(
        self, num_magnitude_bins: int = 31, interpolation: Inter = Inter.NEAREST, fill_value: int | Sequence[int] = 0
    ) -> None:
        super().__init__(interpolation, fill_value)
        self._use(_TrivialAugment, num_magnitude_bins)


class AutoAugment(_Policy):
    """One of 25 pairs of changes that were learned on a data set."""

    def __init__(
        self,
        policy: AutoAugmentPolicy = AutoAugmentPolicy.IMAGENET,
        interpolation: Inter = Inter.NEAREST,
        fill_value: int | Sequence[int] = 0,
    ) -> None:
        super().__init__(interpolation, fill_value)
        self._use(_AutoAugment, member("policy", policy, AutoAugmentPolicy).value)


class RandomSelectSubpolicy(RandomList):
    """Picks one list of (transform, probability), and applies each of its transforms by its probability."""

    implementation = Implementation.C

    def __init__(self, policy: Sequence[Sequence[tuple[Callable[..., Any], float]]]) -> None:
        if not isinstance(policy, list) or not all(isinstance(each, list) for each in policy):
            raise TypeError(f"policy must be a list of lists of (transform, probability); got {policy!r:.60}")
        if not policy or not all(policy):
            raise ValueError("policy needs at least one list, and each list at least one (transform, probability)")
        if not all(isinstance(entry, tuple | list) and len(entry) == 2 for each in policy for entry in each):
            raise TypeError(f"each entry of a policy must be (transform, probability); got {policy!r:.60}")
        super().__init__([transform for each in policy for transform, _ in each])
        self._keeps_pil = False
        self._policy = [[(transform, within("prob", prob, 0, 1)) for transform, prob in each] for each in policy]

    def _apply(self, *values: Any) -> Any:
        return super()._apply(*(np.array(value) if is_pil(value) else value for value in values))

    def _chosen(self, key: int) -> Operations:
        entries = self._policy[key % len(self._policy)]
        draws = uniform_draws(np.array([key], np.uint64), len(entries))[0].tolist()
        return [transform for (transform, prob), draw in zip(entries, draws) if draw < prob]
