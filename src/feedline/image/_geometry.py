"""Steps that resize, crop, flip and pad."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Final

import numpy as np

from feedline._arguments import choice, flag, interval, listed, per_channel, whole, within
from feedline._columns.schema import Shape
from feedline.errors import SchemaError
from feedline.image._fusion import ImageStep, Size
from feedline.image._lazy_image import UINT8, LazyImage, Sampling, padded

_METHODS: Final = "nearest", "bilinear", "bicubic"
_PAD_MODES = "constant", "edge", "reflect", "symmetric"
_MOST_RESIZED_PIXELS = 1 << 28


class Resample(ImageStep):
    """`Resize`, with every filter and grid that the core has. It is not public."""

    def __init__(self, size: int | Sequence[int], sampling: Sampling) -> None:
        self.size = _height_and_width(size) if np.ndim(size) else whole("size", size, 1)
        self._sampling = sampling

    def _edit(self, image: LazyImage, draws: Sequence[float]) -> LazyImage:
        if isinstance(self.size, tuple):
            return image.resize(*self.size, self._sampling)
        height, width = _with_shorter_side(self.size, *image.size)
        # A small file can hold a very thin image.
        if height * width > _MOST_RESIZED_PIXELS:
            raise SchemaError(f"an image of the shape {image.shape} would grow to {height} x {width}", "Crop it first")
        return image.resize(height, width, self._sampling)

    def _type_after(self, element: str, shape: Shape) -> tuple[str, Shape]:
        return super()._type_after("float32" if self._sampling.to_float else element, shape)

    def _size_after(self, size: Size) -> Size:
        if isinstance(self.size, tuple):
            return self.size
        height, width = size
        return _with_shorter_side(self.size, height, width) if height and width else (None, None)

    def __repr__(self) -> str:
        return f"Resample({self.size}, {self._sampling})" if type(self) is Resample else super().__repr__()


def _with_shorter_side(side: int, height: int, width: int) -> tuple[int, int]:
    return height * side // min(height, width), width * side // min(height, width)


class Resize(Resample):
    """Resize to `(height, width)`, or, given one number, until the shorter side is that long.

    `method` is "nearest", "bilinear" or "bicubic". Pixel centres lie at half-integers. `antialias` widens the filter
    when shrinking, as Pillow does; without it, bilinear is that of `tf.image.resize`. uint8 is rounded to uint8.
    """

    def __init__(self, size: int | Sequence[int], method: str = "bilinear", *, antialias: bool = True) -> None:
        super().__init__(size, _sampling(method, antialias))
        self.method, self.antialias = method, self._sampling.antialias


def _sampling(method: str, antialias: bool) -> Sampling:
    return Sampling(choice("method", method, _METHODS), antialias=flag("antialias", antialias))


class _ToSize(ImageStep):
    def __init__(self, size: int | Sequence[int]) -> None:
        self.size = _height_and_width(size)

    def _size_after(self, size: Size) -> Size:
        return self.size


class CenterCrop(_ToSize):
    """The middle `(height, width)`, or a square. An odd pixel left over is cut from the bottom or the right."""

    def _edit(self, image: LazyImage, draws: Sequence[float]) -> LazyImage:
        return image.center_crop(*self.size)


class RandomCrop(_ToSize):
    """A crop of `(height, width)`, or a square, equally likely at every place. It first pads, as `Pad` does."""

    _random = True
    _draws = 2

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

    def _edit(self, image: LazyImage, draws: Sequence[float]) -> LazyImage:
        return self._pad._edit(image, ()).random_crop(*self.size, draws)

    def __repr__(self) -> str:
        return f"RandomCrop(size={self.size}, {repr(self._pad).removeprefix('Pad(')}"


class RandomResizedCrop(_ToSize):
    """A random part of the image, resized to `(height, width)` or a square, as `Resize` does it.

    The part's share of the area is uniform in `scale`, and its width over its height log-uniform in `ratio`. If ten
    tries do not fit, it is the largest central part whose ratio is allowed.
    """

    _random = True
    _draws = 2 + 2 * 10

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

    def _edit(self, image: LazyImage, draws: Sequence[float]) -> LazyImage:
        return self._cropped(image, draws).resize(*self.size, self._sampling)

    def _cropped(self, image: LazyImage, draws: Sequence[float]) -> LazyImage:
        rows, columns = image.size
        (least, most), (narrowest, widest) = self.scale, self.ratio
        for at in range(2, len(draws), 2):
            area = rows * columns * (least + (most - least) * draws[at])
            ratio = narrowest * (widest / narrowest) ** draws[at + 1]
            height, width = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
            if 0 < height <= rows and 0 < width <= columns:
                return image.random_crop(height, width, draws)
        height, width = min(rows, round(columns / narrowest)), min(columns, round(rows * widest))
        return image.center_crop(max(height, 1), max(width, 1))


class RandomFlip(ImageStep):
    """Mirror the image with this probability: left to right, or top to bottom if `vertical`."""

    _random = True
    _draws = 1

    def __init__(self, probability: float = 0.5, *, vertical: bool = False) -> None:
        self.probability, self.vertical = within("probability", probability, 0, 1), flag("vertical", vertical)

    def _edit(self, image: LazyImage, draws: Sequence[float]) -> LazyImage:
        return image.flip(self.vertical) if draws[0] < self.probability else image


class Pad(ImageStep):
    """Add a border. `padding` is one width, `(vertical, horizontal)` or `(top, bottom, left, right)`.

    `mode` is "constant", "edge", "reflect" or "symmetric", as in `np.pad`. A constant border has the value `fill`,
    which is one number or one for each channel.
    """

    def __init__(
        self, padding: int | Sequence[int], *, fill: float | Sequence[float] = 0, mode: str = "constant"
    ) -> None:
        self.padding = _margins(padding)
        self._value = per_channel("fill", fill)
        self.mode = choice("mode", mode, _PAD_MODES)
        self._fits_uint8 = all(value.is_integer() and 0 <= value <= 255 for value in self._value)

    def _edit(self, image: LazyImage, draws: Sequence[float]) -> LazyImage:
        if not any(self.padding):
            return image
        if self.mode == "constant":
            image.require_channels(self._value)
            if image.dtype == UINT8 and not self._fits_uint8:
                raise SchemaError(f"fill must be whole numbers from 0 to 255 for a uint8 image; got {self._value}")
        return image.replaced(padded(image.array(), self.padding, self._value * image.channels, self.mode))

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
