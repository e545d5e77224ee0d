"""Steps that change the values of pixels, or their layout."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

import numpy as np

from feedline._arguments import per_channel
from feedline._columns.schema import Shape
from feedline.errors import FeedlineWarning
from feedline.image._fusion import ImageStep
from feedline.image._lazy_images import UINT8, Draws, LazyImages, Operation


class _Arithmetic(ImageStep):
    """Operations with constants, each rounded to float32."""

    _moves_pixels = False

    def __init__(self, *operations: Operation) -> None:
        self._operations = operations
        self._takes_any_layout = all(len(constants) == 1 for _, constants in operations)

    def _edit(self, images: LazyImages, draws: Draws) -> LazyImages:
        return images.calculate(self._operations)

    def _type_after(self, element: str, shape: Shape) -> tuple[str, Shape]:
        return "float32", shape


class Rescale(_Arithmetic):
    """Compute `pixel * scale + offset`, in float32. By default, that takes 0 to 255 to the range 0 to 1.

    Args:
        scale: The factor: one number, or one for each channel.
        offset: What to add afterwards: one number, or one for each channel.
    """

    def __init__(self, scale: float | Sequence[float] = 1 / 255, offset: float | Sequence[float] = 0) -> None:
        self.scale, self.offset = per_channel("scale", scale), per_channel("offset", offset)
        _check_lengths(scale=self.scale, offset=self.offset)
        super().__init__(("*", self.scale), ("+", self.offset))


class Normalize(_Arithmetic):
    """Compute `(pixel - mean) / std`, in float32.

    Both arguments are in the units of the pixels: 0 to 255 after `Decode`, and 0 to 1 after `Rescale()`.

    Args:
        mean: What to subtract: one number, or one for each channel.
        std: What to divide by: one number, or one for each channel.
    """

    _warned = False

    def __init__(self, mean: float | Sequence[float], std: float | Sequence[float]) -> None:
        self.mean, self.std = per_channel("mean", mean), per_channel("std", std)
        _check_lengths(mean=self.mean, std=self.std)
        if np.float32(min(self.std)) <= 0:
            raise ValueError(f"std must be above 0; got {std!r:.60}")
        super().__init__(("-", self.mean), ("/", self.std))

    def _edit(self, images: LazyImages, draws: Draws) -> LazyImages:
        if images.dtype == UINT8 and 0 < max(self.mean) < 1 and max(self.std) < 1 and not self._warned:
            self._warned = True
            cause = f"{self!r} has numbers for pixels from 0 to 1, but these pixels are uint8, from 0 to 255"
            warnings.warn(FeedlineWarning(cause, "Put fl.image.Rescale() before it"), stacklevel=1)
        return super()._edit(images, draws)


def _check_lengths(**constants: tuple[float, ...]) -> None:
    if len({len(values) for values in constants.values()} - {1}) > 1:
        raise ValueError(f"{' and '.join(constants)} must be for the same number of channels; got {constants}")


class ChannelsFirst(ImageStep):
    """Move the channels to the first axis, as PyTorch expects.

    H x W x C becomes C x H x W, and H x W becomes 1 x H x W. Most other steps take the channels last, so put this after
    them.
    """

    _puts_channels_first, _moves_pixels = True, False

    def _edit(self, images: LazyImages, draws: Draws) -> LazyImages:
        images.channels_first = True
        return images

    def _type_after(self, element: str, shape: Shape) -> tuple[str, Shape]:
        return element, (*(shape[2:] or (1,)), *shape[:2])
