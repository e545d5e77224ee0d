"""How a step moves the pixels of a block's images, so that masks and boxes can follow them.

A step states this with `_moves_pixels` and `_moves`, which `PerImage` describes. A move follows from the images' sizes
and keys alone, so the pixels take the same fused path with targets as without.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from feedline._columns.column import Array
from feedline._core import image as core_image
from feedline.image._lazy_images import FLOAT32, Draws, LazyImages, Numbers, Sampling


class Aligned(NamedTuple):
    """A crop, flip, resize or pad: the result shows at `place` what the input had at `offset + scale * place`.

    Each array has a line for each image, with the vertical axis first. Pixel `i` reaches from `i` to `i + 1`.
    """

    sizes: Array
    """The height and the width of each result."""
    scale: Array
    offset: Array
    """Whole numbers."""
    border: str = "edge"
    """What lies beyond the input, as a mode of `np.pad`."""

    @classmethod
    def flips(cls, sizes: Array, flipped: Array) -> Aligned:
        return cls(sizes, np.where(flipped, -1.0, 1.0), sizes * flipped)


class Warp(NamedTuple):
    """Any affine map. What lies beyond the input is filled."""

    sizes: Array
    """The height and the width of each result."""
    back: Array
    """For each image, the six numbers of the `Affine` from the result to the input. Centres lie at whole numbers."""


Move: TypeAlias = Aligned | Warp
IDENTITY = 1.0, 0.0, 0.0, 0.0, 1.0, 0.0


class MoveRecorder(LazyImages):
    """Images without pixels, which note the crops, flips, padding and resizing that a step's `_edit` asks for."""

    def __init__(self, sizes: Array) -> None:
        super().__init__([], len(sizes), sizes, (), FLOAT32)
        self.moves: list[Move] = []

    def _noted(self, move: Aligned) -> MoveRecorder:
        self.moves.append(move)
        self._geometries = core_image.Geometries(len(self), move.sizes)
        return self

    def _crop(self, method: Callable[..., None], *arguments: Any) -> LazyImages:
        super()._crop(method, *arguments)
        return self._noted(Aligned(self.sizes, np.ones((len(self), 2)), _corners(self._geometries)))

    def flip(self, vertically: bool, probability: float = 1, draws: Draws = (0,)) -> LazyImages:
        # The corner of an image that is one pixel wide would not show the flip.
        squares = core_image.Geometries(len(self), (2, 2))
        squares.flip(vertically, probability, draws)
        return self._noted(Aligned.flips(self.sizes, _corners(squares) > 0))

    def pad(self, margins: Numbers, fill: Sequence[float], mode: str = "constant") -> LazyImages:
        self._geometries.pad(margins)
        return self._noted(Aligned(self.sizes, np.ones((len(self), 2)), _corners(self._geometries), mode))

    def resize(self, sizes: Numbers, sampling: Sampling) -> LazyImages:
        before = self.sizes
        self._geometries.resize(sizes)
        after = self.sizes
        return self._noted(Aligned(after, before / after, np.zeros_like(after)))

    def require_channels(self, values: int) -> None:
        """The real images are checked for this."""


def _corners(geometries: core_image.Geometries) -> Array:
    return np.array(list(map(geometries.corner, range(len(geometries)))))


def reduced(sizes: Array, factors: Array) -> Aligned:
    """As a JPEG is decoded at a fraction of its size: each square becomes a pixel, even one that the edge cuts."""
    scale = np.stack([factors, factors], axis=1)
    return Aligned(-(-sizes // scale), scale.astype(np.float64), np.zeros_like(sizes))


def turned_upright(sizes: Array, orientations: Array) -> list[Move]:
    """What `upright` does with each EXIF orientation."""
    swapped = (orientations > 4)[:, None]
    sizes = np.where(swapped, sizes[:, ::-1], sizes)
    flipped = np.stack([np.isin(orientations, (3, 4, 7, 8)), np.isin(orientations, (2, 3, 6, 7))], axis=1)
    swap = [Warp(sizes, np.where(swapped, (0.0, 1.0, 0.0, 1.0, 0.0, 0.0), IDENTITY))] if swapped.any() else []
    return [*swap, Aligned.flips(sizes, flipped)]
