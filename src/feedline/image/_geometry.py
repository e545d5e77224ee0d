"""Steps that resize, crop, flip and pad."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Final

import numpy as np

from feedline._arguments import choice, flag, interval, listed, per_channel, whole, within
from feedline._columns.schema import Shape
from feedline.errors import SchemaError
from feedline.image._fusion import ImageStep, Size
from feedline.image._lazy_images import UINT8, Draws, LazyImages, Numbers, Sampling

_METHODS: Final = "nearest", "bilinear", "bicubic"
_PAD_MODES = "constant", "edge", "reflect", "symmetric"
_MOST_RESIZED_PIXELS = 1 << 28
_TRIES = 10


class Resample(ImageStep):
    """`Resize`, with every filter and grid that the core has. It is not public."""

    def __init__(self, size: int | Sequence[int], sampling: Sampling) -> None:
        self.size = _height_and_width(size) if np.ndim(size) else whole("size", size, 1)
        self._sampling = sampling

    def _edit(self, images: LazyImages, draws: Draws) -> LazyImages:
        return images.resize(self._sizes(images), self._sampling)

    def _sizes(self, images: LazyImages) -> Numbers:
        if isinstance(self.size, tuple):
            return self.size
        if images.shape:
            return _checked_size(self.size, *images.size)
        heights, widths = images.sizes.T
        thinnest = np.maximum(heights / widths, widths / heights).argmax()
        _checked_size(self.size, int(heights[thinnest]), int(widths[thinnest]))
        return np.stack(_with_shorter_side(self.size, heights, widths, np.minimum), axis=1)

    def _type_after(self, element: str, shape: Shape) -> tuple[str, Shape]:
        return super()._type_after("float32" if self._sampling.to_float else element, shape)

    def _size_after(self, size: Size) -> Size:
        if isinstance(self.size, tuple):
            return self.size
        height, width = size
        return _with_shorter_side(self.size, height, width) if height and width else (None, None)

    def __repr__(self) -> str:
        return f"Resample({self.size}, {self._sampling})" if type(self) is Resample else super().__repr__()


def _with_shorter_side(side: int, height: Any, width: Any, minimum: Any = min) -> tuple[Any, Any]:
    """Of numbers, or of arrays."""
    shorter = minimum(height, width)
    return height * side // shorter, width * side // shorter


def _checked_size(side: int, rows: int, columns: int) -> tuple[int, int]:
    height, width = _with_shorter_side(side, rows, columns)
    # A small file can hold a very thin image.
    if height * width > _MOST_RESIZED_PIXELS:
        raise SchemaError(f"an image of {rows} x {columns} would grow to {height} x {width}", "Crop it first")
    return height, width


class Resize(Resample):
    """Resize the image. Pixel centres lie at half-integers, and a uint8 image is rounded to uint8.

    Args:
        size: The new `(height, width)`. One number is the length of the shorter side, and keeps the aspect ratio.
        method: The filter: "nearest", "bilinear" or "bicubic".
        antialias: Widen the filter when shrinking, as Pillow does. Without it, bilinear is that of `tf.image.resize`.
    """

    _moves_pixels = True

    def __init__(self, size: int | Sequence[int], method: str = "bilinear", *, antialias: bool = True) -> None:
        super().__init__(size, _sampling(method, antialias))
        self.method, self.antialias = method, self._sampling.antialias


def _sampling(method: str, antialias: bool) -> Sampling:
    return Sampling(choice("method", method, _METHODS), antialias=flag("antialias", antialias))


class _ToSize(ImageStep):
    _moves_pixels = True

    def __init__(self, size: int | Sequence[int]) -> None:
        self.size = _height_and_width(size)

    def _size_after(self, size: Size) -> Size:
        return self.size


class CenterCrop(_ToSize):
    """Keep the middle of the image. An odd pixel left over is cut from the bottom or the right.

    Args:
        size: The `(height, width)` to keep, or one number for a square.
    """

    def _edit(self, images: LazyImages, draws: Draws) -> LazyImages:
        return images.center_crop(self.size)


class RandomCrop(_ToSize):
    """Keep a random part of the image, which is equally likely at every place.

    Args:
        size: The `(height, width)` to keep, or one number for a square.
        padding: A border to add first: one width, `(vertical, horizontal)` or `(top, bottom, left, right)`.
        fill: The value of a constant border: one number, or one for each channel.
        mode: How the border is filled: "constant", "edge", "reflect" or "symmetric", as in `np.pad`.
    """

    _random = True

    def __init__(
        self,
        size: int | Sequence[int],
        padding: int | Sequence[int] = 0,
        *,
        fill: float | Sequence[float] = 0,
        mode: str = "constant",
    ) -> None:
        super().__init__(size)
        self._pad = Pad(padding, fill=fill, mode=mode)

    def _edit(self, images: LazyImages, draws: Draws) -> LazyImages:
        return self._pad._edit(images, ()).random_crop(self.size, draws)

    def __repr__(self) -> str:
        return f"RandomCrop(size={self.size}, {repr(self._pad).removeprefix('Pad(')}"


class RandomResizedCrop(_ToSize):
    """Keep a random part of the image, and resize it as `Resize` does.

    If ten tries give no part that fits, it takes the largest central part whose ratio is allowed.

    Args:
        size: The `(height, width)` of the result, or one number for a square.
        scale: The range of the part's share of the image's area, from which it is drawn uniformly.
        ratio: The range of the part's width over its height, from which it is drawn log-uniformly.
        method: The filter: "nearest", "bilinear" or "bicubic".
        antialias: Widen the filter when shrinking, as Pillow does. Without it, bilinear is that of `tf.image.resize`.
    """

    _random = True

    def __init__(
        self,
        size: int | Sequence[int],
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        method: str = "bilinear",
        *,
        antialias: bool = True,
    ) -> None:
        super().__init__(size)
        self.scale, self.ratio = interval("scale", scale), interval("ratio", ratio)
        self._sampling = _sampling(method, antialias)
        self.method, self.antialias = method, self._sampling.antialias

    def _edit(self, images: LazyImages, draws: Draws) -> LazyImages:
        return images.random_area_crop(self.scale, self.ratio, _TRIES, draws).resize(self.size, self._sampling)


class RandomFlip(ImageStep):
    """Mirror the image at random.

    Args:
        probability: The chance that an image is mirrored.
        vertical: Mirror top to bottom, instead of left to right.
        p: Another name for `probability`, which is what torchvision and the other augmentations call it.
    """

    _random = _moves_pixels = True

    def __init__(self, probability: float = 0.5, *, vertical: bool = False, p: float | None = None) -> None:
        if p is not None:
            if probability != 0.5:
                raise TypeError("RandomFlip takes probability or p, but not both")
            probability = within("p", p, 0, 1)
        self.probability, self.vertical = within("probability", probability, 0, 1), flag("vertical", vertical)

    def _edit(self, images: LazyImages, draws: Draws) -> LazyImages:
        return images.flip(self.vertical, self.probability, draws)


class Pad(ImageStep):
    """Add a border around the image.

    Args:
        padding: One width in pixels, `(vertical, horizontal)` or `(top, bottom, left, right)`.
        fill: The value of a constant border: one number, or one for each channel.
        mode: How the border is filled: "constant", "edge", "reflect" or "symmetric", as in `np.pad`.
    """

    _moves_pixels = True

    def __init__(
        self, padding: int | Sequence[int], *, fill: float | Sequence[float] = 0, mode: str = "constant"
    ) -> None:
        self.padding = _margins(padding)
        self._value = per_channel("fill", fill)
        self.mode = choice("mode", mode, _PAD_MODES)
        self._fits_uint8 = all(value.is_integer() and 0 <= value <= 255 for value in self._value)

    def _edit(self, images: LazyImages, draws: Draws) -> LazyImages:
        if not any(self.padding):
            return images
        if self.mode == "constant":
            images.require_channels(len(self._value))
            if not self._fits_uint8 and images.dtype == UINT8:
                raise SchemaError(f"fill must be whole numbers from 0 to 255 for a uint8 image; got {self._value}")
        return images.pad(self.padding, self._value * (images.channels // len(self._value)), self.mode)

    def _size_after(self, size: Size) -> Size:
        (height, width), (top, bottom, left, right) = size, self.padding
        return height and top + height + bottom, width and left + width + right

    def __repr__(self) -> str:
        return f"Pad(padding={self.padding}, fill={self._value}, mode={self.mode!r})"


def _height_and_width(value: Any) -> tuple[int, int]:
    sides = [whole("size", side, 1) for side in listed(value)]
    if len(sides) not in (1, 2):
        raise ValueError(f"size must be one number or (height, width); got {value!r:.60}")
    return sides[0], sides[-1]


def _margins(value: Any) -> tuple[int, int, int, int]:
    """Top, bottom, left and right."""
    match [whole("padding", margin) for margin in listed(value)]:
        case [every]:
            return every, every, every, every
        case [vertical, horizontal]:
            return vertical, vertical, horizontal, horizontal
        case [top, bottom, left, right]:
            return top, bottom, left, right
    raise ValueError(
        f"padding must be one number, (vertical, horizontal) or (top, bottom, left, right); got {value!r:.60}"
    )
