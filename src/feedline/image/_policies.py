"""RandAugment, TrivialAugment and AutoAugment, which draw a few changes for each image from a fixed menu."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from feedline._arguments import choice, per_channel, whole
from feedline._columns.column import Array
from feedline._columns.counter_rng import uniform_draws
from feedline.errors import Hint, SchemaError
from feedline.image._autoaugment_policies import POLICIES
from feedline.image._changes import METHODS, Kind, OnBytes, apply_changes, packed
from feedline.image._lazy_images import LazyImages
from feedline.image._moves import IDENTITY, Move, Warp
from feedline.image._warp import Affine

Choice: TypeAlias = tuple[str, float]
"""The name of a change, and its strength from -1 to 1. A change that has no direction ignores the sign."""

_ENHANCERS = {"brightness": Kind.BRIGHTNESS, "color": Kind.SATURATION, "contrast": Kind.CONTRAST}
_MENU = (
    *("identity", "shear_x", "shear_y", "shift_x", "shift_y", "rotate"),
    *(*_ENHANCERS, "sharpness", "posterize", "solarize", "stretch", "equalize"),
)
_NO_CHANGE: Choice = "identity", 0


class Policy(OnBytes):
    """A subclass says how draws become choices."""

    _moves_pixels = True
    _draws: int
    """How many numbers, uniform in [0, 1), it takes for each image."""

    # The changes at full strength.
    _shear, _degrees, _enhancement, _lost_bits = 0.3, 30, 0.9, 4
    _equalize = Kind.EQUALIZE

    def __init__(self, interpolation: str, fill: int | Sequence[int] | None) -> None:
        self.interpolation = choice("interpolation", _value_of(interpolation), METHODS)
        levels = per_channel("fill", 0 if fill is None else fill)
        if len(levels) not in (1, 3) or not all(level.is_integer() and 0 <= level <= 255 for level in levels):
            raise ValueError(f"fill must be one or three whole numbers from 0 to 255; got {fill!r:.60}")
        self.fill = tuple(map(int, levels))

    def _choices(self, draws: Sequence[float]) -> list[Choice]:
        """For one image, in order. Every image gets the same number."""
        raise NotImplementedError

    @classmethod
    def _longest_shift(cls, side: int) -> float:
        return side * 150 / 331

    @classmethod
    def _sheared(cls, factor: float, along_x: bool, height: int, width: int) -> Affine:
        """The top or the left edge stays where it is. It lies half a pixel before the first centres."""
        return Affine(1, -factor, -factor / 2, 0, 1, 0) if along_x else Affine(1, 0, 0, -factor, 1, -factor / 2)

    @classmethod
    def _move(cls, name: str, strength: float, height: int, width: int) -> Affine | None:
        """Where a change takes each point, if it moves any. The centres of pixels lie at whole numbers."""
        match name:
            case "shear_x" | "shear_y":
                return cls._sheared(cls._shear * strength, name == "shear_x", height, width)
            case "shift_x":
                return Affine(1, 0, int(cls._longest_shift(width) * strength), 0, 1, 0)
            case "shift_y":
                return Affine(1, 0, 0, 0, 1, int(cls._longest_shift(height) * strength))
            case "rotate":
                return Affine.about(((width - 1) / 2, (height - 1) / 2), cls._degrees * strength)
        return None

    @classmethod
    def _tone(cls, name: str, strength: float) -> tuple[Kind, float]:
        """The kind and the amount of a change that moves nothing."""
        factor = 1 + cls._enhancement * strength
        if name in _ENHANCERS:
            return _ENHANCERS[name], factor
        return {
            "sharpness": (Kind.SHARPNESS, 1 - factor),
            "posterize": (Kind.POSTERIZE, 8 - round(cls._lost_bits * abs(strength))),
            "solarize": (Kind.SOLARIZE, 255 * (1 - abs(strength))),
            "invert": (Kind.SOLARIZE, 0),
            "stretch": (Kind.STRETCH, 0),
            "equalize": (cls._equalize, 0),
            "identity": (Kind.NONE, 0),
        }[name]

    def _moves(self, sizes: Array, keys: Array) -> list[Move]:
        maps = [
            [self._move(*chosen, height, width) for chosen in self._choices(line)]
            for line, (height, width) in zip(self._draws_from(keys).tolist(), sizes.tolist())
        ]
        return [Warp(sizes, np.array([each.inverse() if each else IDENTITY for each in turn])) for turn in zip(*maps)]

    def _draws_from(self, keys: Array) -> Array:
        return uniform_draws(keys, self._draws)

    def _edit(self, images: LazyImages, draws: Any) -> LazyImages:
        self._require_bytes(images)
        if images.channels not in (1, 3):
            raise SchemaError(
                f"{type(self).__name__} takes grey or RGB images; found {images.channels} channels",
                Hint('Give Decode the mode "RGB" or "L"', "no_alpha"),
            )
        images.require_channels(len(self.fill))
        return self._augmented(images, draws.tolist(), self.fill * (images.channels // len(self.fill)))

    def _augmented(self, images: LazyImages, draws: Sequence[Sequence[float]], fill: Sequence[int]) -> LazyImages:
        policy: Any = type(self)
        changes = [
            _change(policy, chosen, height, width)
            for line, (height, width) in zip(draws, images.sizes.tolist())
            for chosen in self._choices(line)
        ]
        if not changes:
            return images
        return apply_changes(images, np.frombuffer(b"".join(changes)), self.interpolation, fill)


@functools.lru_cache(2048)
def _change(policy: type[Policy], chosen: Choice, height: int, width: int) -> bytes:
    move = policy._move(*chosen, height, width)
    return packed(Kind.WARP, *move.inverse()) if move else packed(*policy._tone(*chosen))


def _value_of(option: Any) -> Any:
    """torchvision's and MindSpore's enums hold the names that we take."""
    return getattr(option, "value", option)


class RandAugment(Policy):
    """Apply `num_ops` changes, each drawn from fourteen, all at one strength.

    The changes are shears, shifts, a rotation, brightness, saturation, contrast, sharpness, posterize, solarize,
    autocontrast, equalize and no change. It takes uint8 images, grey or RGB, with their channels last.

    Args:
        num_ops: How many changes each image gets.
        magnitude: The strength of the changes, from 0 to `num_magnitude_bins - 1`.
        num_magnitude_bins: How many strengths there are, from none to full.
        interpolation: How shears and rotations sample the image: "nearest", "bilinear" or "bicubic".
        fill: The value of the pixels that a shear, shift or rotation uncovers. One number, or one for each channel.
    """

    def __init__(
        self,
        num_ops: int = 2,
        magnitude: int = 9,
        num_magnitude_bins: int = 31,
        interpolation: str = "nearest",
        fill: int | Sequence[int] | None = 0,
    ) -> None:
        self.num_ops, self.magnitude = whole("num_ops", num_ops), whole("magnitude", magnitude)
        self.num_magnitude_bins = whole("num_magnitude_bins", num_magnitude_bins, 2)
        if self.magnitude >= self.num_magnitude_bins:
            raise ValueError(f"magnitude must be less than num_magnitude_bins; got {magnitude}")
        super().__init__(interpolation, fill)
        self._draws, self._strength = 2 * self.num_ops, self.magnitude / (self.num_magnitude_bins - 1)

    def _choices(self, draws: Sequence[float]) -> list[Choice]:
        return [_from_menu(which, self._strength, sign) for which, sign in zip(draws[::2], draws[1::2])]


def _from_menu(which: float, strength: float, sign: float) -> Choice:
    return _MENU[int(which * len(_MENU))], strength if sign < 0.5 else -strength


class TrivialAugment(Policy):
    """Apply one of RandAugment's fourteen changes, at a random strength. This is torchvision's `TrivialAugmentWide`.

    It takes uint8 images, grey or RGB, with their channels last.

    Args:
        num_magnitude_bins: How many strengths there are to draw from, evenly spaced from none to full.
        interpolation: How shears and rotations sample the image: "nearest", "bilinear" or "bicubic".
        fill: The value of the pixels that a shear, shift or rotation uncovers. One number, or one for each channel.
    """

    _draws = 3
    _shear, _degrees, _enhancement, _lost_bits = 0.99, 135, 0.99, 6

    def __init__(
        self, num_magnitude_bins: int = 31, interpolation: str = "nearest", fill: int | Sequence[int] | None = 0
    ) -> None:
        self.num_magnitude_bins = whole("num_magnitude_bins", num_magnitude_bins, 2)
        super().__init__(interpolation, fill)

    @classmethod
    def _longest_shift(cls, side: int) -> float:
        return 32

    def _choices(self, draws: Sequence[float]) -> list[Choice]:
        bins = self.num_magnitude_bins
        return [_from_menu(draws[0], int(draws[1] * bins) / (bins - 1), draws[2])]


class AutoAugment(Policy):
    """Apply one of the 25 pairs of changes that the AutoAugment paper learned on a dataset.

    Each change of the pair has its own probability and strength. It takes uint8 images, grey or RGB, with their
    channels last.

    Args:
        policy: The dataset whose pairs to use: "imagenet", "cifar10" or "svhn".
        interpolation: How shears and rotations sample the image: "nearest", "bilinear" or "bicubic".
        fill: The value of the pixels that a shear, shift or rotation uncovers. One number, or one for each channel.
    """

    _draws = 5

    def __init__(
        self, policy: str = "imagenet", interpolation: str = "nearest", fill: int | Sequence[int] | None = 0
    ) -> None:
        self.policy = choice("policy", _value_of(policy), tuple(POLICIES))
        super().__init__(interpolation, fill)
        self._pairs = [tuple(map(_entry, pair.split())) for pair in POLICIES[self.policy].split(",")]

    def _choices(self, draws: Sequence[float]) -> list[Choice]:
        (first, one), (second, other) = self._pairs[int(draws[0] * len(self._pairs))]
        return [
            one[draws[2] >= 0.5] if draws[1] < first else _NO_CHANGE,
            other[draws[4] >= 0.5] if draws[3] < second else _NO_CHANGE,
        ]


def _entry(text: str) -> tuple[float, tuple[Choice, Choice]]:
    """Its probability, and the change in each direction."""
    name, tenths, level = text.split(":")
    strength = int(level or 0) / 9
    return int(tenths) / 10, ((name, strength), (name, -strength))
