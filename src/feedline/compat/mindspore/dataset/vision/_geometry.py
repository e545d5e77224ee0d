"""Cropping, flipping and padding."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline._internal import (
    Array,
    LazyImages,
    flag,
    whole,
)
from feedline.compat.mindspore.dataset._operation import TensorOperation, to_pil
from feedline.compat.mindspore.dataset.vision._arguments import Border, fill_color, member, sides
from feedline.compat.mindspore.dataset.vision._base import Draws, RandomApply, Transform, VisionOp
from feedline.compat.mindspore.dataset.vision._images import PilImage, for_channels
from feedline.errors import SchemaError

__all__ = [
    "CenterCrop",
    "Crop",
    "FiveCrop",
    "HorizontalFlip",
    "Pad",
    "PadToSize",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomVerticalFlip",
    "TenCrop",
    "VerticalFlip",
]

Sides = int | Sequence[int]


class HasPillowForm(Transform):
    """It can give Pillow's pixels for a block of arrays."""

    _like_pillow = False

    def _on_arrays(self) -> TensorOperation | None:
        copied = copy.copy(self)
        copied._like_pillow = True
        return copied


class ToSize(Transform):
    _size: tuple[int, int]
    _takes_blocks = True

    def __init__(self, size: Sides) -> None:
        self._size = sides("size", size)


class Crop(ToSize):
    """The coordinates are (top, left)."""

    _keeps_pil = False

    def __init__(self, coordinates: Sequence[int], size: Sides) -> None:
        super().__init__(size)
        self._corner = sides("coordinates", coordinates, 0)

    def _edit(self, image: LazyImages, draws: Draws) -> LazyImages:
        return image.crop((*self._corner, *self._size))


class CenterCrop(ToSize, HasPillowForm):
    """An image that is too small is padded with black."""

    def _edit(self, image: LazyImages, draws: Draws) -> LazyImages:
        (height, width), spare = self._size, image.sizes - self._size
        like_pillow = self._like_pillow or isinstance(image, PilImage)
        corners = np.rint(spare / 2).astype(np.int64) if like_pillow else spare // 2
        if isinstance(image, PilImage):
            top, left = corners[0].tolist()
            return PilImage(image.pil.crop((left, top, left + width, top + height)))
        boxes = np.empty((len(image), 4), np.int64)
        boxes[:, :2], boxes[:, 2:] = np.maximum(corners, 0), self._size
        if spare.min() < 0:
            margins: Array = np.stack([-corners, corners - spare], axis=2).clip(0).reshape(-1, 4)
            image = image.pad(margins if len(image) > 1 else margins[0].tolist(), [0] * image.channels)
        return image.crop(boxes)


class _Border:
    def __init__(self, fill_value: Sides, padding_mode: Border) -> None:
        self._fill, self._mode = fill_color(fill_value), member("padding_mode", padding_mode, Border).value

    def around(self, image: LazyImages, margins: Sequence[int]) -> LazyImages:
        return image.pad(margins, for_channels(self._fill, image.channels), self._mode) if any(margins) else image


def _margins(padding: Sides) -> list[int]:
    widths = list(padding) if isinstance(padding, list | tuple) else [padding] * 2
    if len(widths) not in (2, 4):
        raise ValueError(f"padding must be one number, (across, down) or (left, top, right, bottom); got {padding}")
    left, top, right, bottom = (whole("padding", width) for width in (widths * 2)[:4])
    return [top, bottom, left, right]


class Pad(Transform):
    """The padding is one width, (left and right, top and bottom) or (left, top, right, bottom)."""

    _keeps_size = False
    _takes_blocks = True

    def __init__(self, padding: Sides, fill_value: Sides = 0, padding_mode: Border = Border.CONSTANT) -> None:
        self._margins, self._border = _margins(padding), _Border(fill_value, padding_mode)

    def _edit(self, image: LazyImages, draws: Draws) -> LazyImages:
        return self._border.around(image, self._margins)


class PadToSize(ToSize):
    """The offset is (top, left). Without it the image is centred."""

    _keeps_pil = _takes_blocks = False

    def __init__(
        self, size: Sides, offset: Sides | None = None, fill_value: Sides = 0, padding_mode: Border = Border.CONSTANT
    ) -> None:
        super().__init__(size)
        self._offset = None if offset in (None, [], ()) else sides("offset", offset, 0)
        self._border = _Border(fill_value, padding_mode)

    def _edit(self, image: LazyImages, draws: Draws) -> LazyImages:
        down, across = (wanted - side for wanted, side in zip(self._size, image.size))
        top, left = self._offset or (down // 2, across // 2)
        if min(margins := (top, down - top, left, across - left)) < 0:
            raise SchemaError(f"an image of {image.size} does not fit in {self._size} at the offset {top, left}")
        return self._border.around(image, margins)


class RandomCrop(ToSize):
    _draws = 2

    def __init__(
        self,
        size: Sides,
        padding: Sides | None = None,
        pad_if_needed: bool = False,
        fill_value: Sides = 0,
        padding_mode: Border = Border.CONSTANT,
    ) -> None:
        super().__init__(size)
        self._margins, self._border = _margins(0 if padding is None else padding), _Border(fill_value, padding_mode)
        self._grows = flag("pad_if_needed", pad_if_needed)
        self._takes_blocks = not self._grows

    def _edit(self, image: LazyImages, draws: Draws) -> LazyImages:
        image = self._border.around(image, self._margins)
        if self._grows:
            down, across = (max(wanted - side, 0) for wanted, side in zip(self._size, image.size))
            image = self._border.around(image, (down, down, across, across))
        return image.random_crop(self._size, draws)


class HorizontalFlip(Transform):
    _keeps_pil = _vertically = False
    _takes_blocks = True

    def _edit(self, image: LazyImages, draws: Draws) -> LazyImages:
        return image.flip(self._vertically)


class VerticalFlip(HorizontalFlip):
    _vertically = True


class RandomHorizontalFlip(RandomApply):
    _flip = HorizontalFlip
    _keeps_pil = _takes_blocks = True

    def __init__(self, prob: float = 0.5) -> None:
        super().__init__(self._flip(), prob)

    def _edit(self, image: LazyImages, draws: Draws) -> LazyImages:
        return image.flip(self._flip._vertically, self.prob, draws)


class RandomVerticalFlip(RandomHorizontalFlip):
    _flip = VerticalFlip


class FiveCrop(VisionOp):
    """A tuple of PIL images: the top corners, the bottom corners, and the centre."""

    _gives_pil = True
    _steps = None

    def __init__(self, size: Sides) -> None:
        self._center = CenterCrop(size)

    def _on_value(self, value: Any, draws: Draws) -> Any:
        full, (height, width) = to_pil(value), self._center._size
        corners = [(top, left) for top in (0, full.height - height) for left in (0, full.width - width)]
        crops = [PilImage(full).crop((*corner, height, width)) for corner in corners]
        return *(to_pil(crop.array()) for crop in crops), self._center._on_value(full, ())


class TenCrop(FiveCrop):
    """Five crops of the image, then five of its mirror image."""

    def __init__(self, size: Sides, use_vertical_flip: bool = False) -> None:
        super().__init__(size)
        self._flip = VerticalFlip() if flag("use_vertical_flip", use_vertical_flip) else HorizontalFlip()

    def _on_value(self, value: Any, draws: Draws) -> Any:
        return super()._on_value(value, ()) + super()._on_value(self._flip._on_value(value, ()), ())
