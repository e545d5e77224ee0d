"""Augmentations that choose among others, as their papers describe them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from feedline._internal import (
    Array,
    adjust_brightness,
    adjust_contrast,
    adjust_saturation,
    adjust_sharpness,
    equalize,
    posterize,
    solarize,
    stretch_contrast,
    uniform_draws,
    whole,
    within,
)
from feedline.compat.mindspore.dataset._operation import Implementation, is_pil
from feedline.compat.mindspore.dataset.transforms._lists import Operations, RandomList
from feedline.compat.mindspore.dataset.vision._arguments import AutoAugmentPolicy, Inter, member
from feedline.compat.mindspore.dataset.vision._autoaugment_policies import POLICIES
from feedline.compat.mindspore.dataset.vision._base import Draws
from feedline.compat.mindspore.dataset.vision._warping import Warping

_ENHANCERS = {
    "brightness": adjust_brightness,
    "color": adjust_saturation,
    "contrast": adjust_contrast,
    "sharpness": adjust_sharpness,
}
_OPERATIONS = (
    *("identity", "shear_x", "shear_y", "shift_x", "shift_y", "rotate"),
    *(*_ENHANCERS, "posterize", "solarize", "stretch", "equalize"),
)


class _Policy(Warping):
    _keeps_pil = False
    # The changes at full strength.
    _shear, _degrees, _enhancement, _lost_bits = 0.3, 30, 0.9, 4

    def _longest_shift(self, side: int) -> float:
        return side * 150 / 331

    def _augmented(self, pixels: Array, change: str, strength: float, sign_draw: float) -> Array:
        signed = strength if sign_draw < 0.5 else -strength
        order = 1 if change.endswith("x") else -1
        match change:
            case "shear_x" | "shear_y":
                return self._moved(pixels, shear=(math.degrees(self._shear * signed), 0)[::order])
            case "shift_x" | "shift_y":
                return self._moved(
                    pixels, shift=(int(self._longest_shift(pixels.shape[order > 0]) * signed), 0)[::order]
                )
            case "rotate":
                return self._moved(pixels, self._degrees * signed)
            case "posterize":
                return posterize(pixels, 8 - round(self._lost_bits * strength))
            case "solarize":
                return solarize(pixels, 255 * (1 - strength), 255)
            case "stretch":
                return stretch_contrast(pixels)
            case "equalize":
                return equalize(pixels)
            case "invert":
                return 255 - pixels
            case "identity":
                return pixels
        return _ENHANCERS[change](pixels, 1 + self._enhancement * signed)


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
        self._draws = 2 * whole("num_ops", num_ops)
        self._strength = whole("magnitude", magnitude) / (whole("num_magnitude_bins", num_magnitude_bins, 2) - 1)
        if self._strength > 1:
            raise ValueError(f"magnitude must be less than num_magnitude_bins; got {magnitude}")

    def _pixels(self, pixels: Array, draws: Draws) -> Array:
        for which, sign in zip(draws[::2], draws[1::2]):
            pixels = self._augmented(pixels, _OPERATIONS[int(which * len(_OPERATIONS))], self._strength, sign)
        return pixels


class TrivialAugmentWide(_Policy):
    """One of fourteen changes, of any strength."""

    _draws = 3
    _shear, _degrees, _enhancement, _lost_bits = 0.99, 135, 0.99, 6

    def __init__(
        self, num_magnitude_bins: int = 31, interpolation: Inter = Inter.NEAREST, fill_value: int | Sequence[int] = 0
    ) -> None:
        super().__init__(interpolation, fill_value)
        self._bins = whole("num_magnitude_bins", num_magnitude_bins, 2)

    def _longest_shift(self, side: int) -> float:
        return 32

    def _pixels(self, pixels: Array, draws: Draws) -> Array:
        strength = int(draws[1] * self._bins) / (self._bins - 1)
        return self._augmented(pixels, _OPERATIONS[int(draws[0] * len(_OPERATIONS))], strength, draws[2])


class AutoAugment(_Policy):
    """One of 25 pairs of changes that were learned on a data set."""

    _draws = 5

    def __init__(
        self,
        policy: AutoAugmentPolicy = AutoAugmentPolicy.IMAGENET,
        interpolation: Inter = Inter.NEAREST,
        fill_value: int | Sequence[int] = 0,
    ) -> None:
        super().__init__(interpolation, fill_value)
        self._pairs = [pair.split() for pair in POLICIES[member("policy", policy, AutoAugmentPolicy).value].split(",")]

    def _pixels(self, pixels: Array, draws: Draws) -> Array:
        pair = self._pairs[int(draws[0] * len(self._pairs))]
        for entry, draw, sign in zip(pair, draws[1::2], draws[2::2]):
            change, tenths, level = entry.split(":")
            if draw < int(tenths) / 10:
                pixels = self._augmented(pixels, change, int(level or 0) / 9, sign)
        return pixels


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
