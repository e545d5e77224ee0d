"""The step that blanks out a random rectangle."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import cast

import numpy as np

from feedline._arguments import flag, interval, listed, per_channel, within
from feedline._columns.column import Array, Column
from feedline._columns.counter_rng import mix, uniform_draws
from feedline._columns.schema import Field
from feedline._columns.step import Step
from feedline.errors import SchemaError
from feedline.image._fusion import MOST_CHANNELS, ImageStep, PerImage, described

_TRIES = 10
_QUANTILE_BITS = 12


def erased_part(
    rows: int, columns: int, tries: Iterable[tuple[float, float]], place: Sequence[float]
) -> tuple[slice, slice] | None:
    """The first try that fits, if any. A try is a share of the area and a width over a height. `place` is two draws."""
    for share, ratio in tries:
        area = rows * columns * share
        height, width = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
        if height < rows and width < columns:
            top, left = int(place[0] * (rows - height + 1)), int(place[1] * (columns - width + 1))
            return slice(top, top + height), slice(left, left + width)
    return None


def has_channels_first(step: str, shape: Sequence[int], stated: bool | None) -> bool:
    """Of one image. Unless the user has stated the layout, the channels are the end of the shape that is short."""
    if len(shape) == 2:
        return False
    if stated is None and min(shape[0], shape[2]) > MOST_CHANNELS:
        raise SchemaError(
            f"{step} cannot tell which axis of an image of the shape {tuple(shape)} holds the channels",
            "Give it channels_first=True or channels_first=False",
        )
    return shape[2] > MOST_CHANNELS if stated is None else stated


class RandomErasing(PerImage):
    """Overwrite a random rectangle of the image. It usually goes last, after `Normalize`.

    It takes uint8 or float32 images, with their channels first or last. An image stays as it is if ten tries give no
    rectangle that fits.

    Args:
        p: The probability that an image has a rectangle erased.
        scale: The range from which the rectangle's share of the image's area is drawn uniformly.
        ratio: The range from which its height over its width is drawn, uniformly in the logarithm.
        value: What is written: one number, one for each channel, or "random". "random" is standard normal noise in a
            float32 image, and uniform noise from 0 to 255 in a uint8 one.
        channels_first: Whether images are C x H x W. By default they are taken to be H x W x C if the last axis is at
            most 4 long, and otherwise C x H x W if the first is.
    """

    _random = _writes_into = True
    _moves_pixels = False

    def __init__(
        self,
        p: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: float | Sequence[float] | str = 0,
        *,
        channels_first: bool | None = None,
    ) -> None:
        self.p = within("p", p, 0, 1)
        self.scale = tuple(within("scale", end, 0, 1) for end in listed(scale))
        if len(self.scale) != 2 or self.scale[0] > self.scale[1]:
            raise ValueError(f"scale must be (low, high), with 0 <= low <= high <= 1; got {scale!r:.60}")
        self.ratio = interval("ratio", ratio)
        if isinstance(value, str) and value != "random":
            raise ValueError(f'value must be a number, one for each channel, or "random"; got {value!r:.60}')
        self.value = value if isinstance(value, str) else per_channel("value", value)
        self.channels_first = None if channels_first is None else flag("channels_first", channels_first)

    def _apply(self, column: Column, keys: Array) -> Column:
        return self._erased(_COPY._apply(column, keys), keys)

    def _apply_into(self, column: Column, keys: Array, out: Array) -> Column:
        return self._erased(_COPY._apply_into(column, keys, out), keys)

    def _erased(self, column: Column, keys: Array) -> Column:
        """It changes the images that it is given."""
        images = cast(Array, column)
        draws = uniform_draws(keys, 3 + 2 * _TRIES)
        chosen = np.flatnonzero(draws[:, 0] < self.p)
        (least, most), (flattest, tallest) = self.scale, self.ratio
        shares = least + (most - least) * draws[chosen, 3::2]
        # Every form is checked, so that an error does not depend on the draws.
        forms = images[:1] if images.ndim > 1 else images
        writers = {form: self._writer(*form) for form in {(image.shape, image.dtype) for image in forms}}
        for row, line, own_shares in zip(chosen.tolist(), draws[chosen].tolist(), shares.tolist()):
            image = images[row]
            size, write = writers[image.shape, image.dtype]
            ratios = ((flattest / tallest) ** draw / flattest for draw in line[4::2])
            if part := erased_part(*size, zip(own_shares, ratios), line[1:3]):
                write(image, part, keys[row])
        return column

    def _writer(self, shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> tuple[tuple[int, int], _Writer]:
        """The height and width of such images, and what fills a part of one."""
        planar = has_channels_first("RandomErasing", shape, self.channels_first)
        channels, height, width = shape if planar else (math.prod(shape[2:]), shape[0], shape[1])
        before = (slice(None),) * planar
        if isinstance(self.value, str):
            return (height, width), lambda image, part, key: _fill_with_noise(image[before + part], key)
        if len(self.value) not in (1, channels):
            raise SchemaError(f"RandomErasing has values for {len(self.value)} channels, but the image has {channels}")
        if dtype == np.uint8 and not all(each.is_integer() and 0 <= each <= 255 for each in self.value):
            raise SchemaError(f"value must be whole numbers from 0 to 255 for a uint8 image; got {self.value}")
        value = np.array(self.value, dtype).reshape((-1, 1, 1) if planar else -1)
        return (height, width), lambda image, part, key: image.__setitem__(before + part, value)

    def _field(self, given: Field) -> Field:
        return given

    def _fuse_onto(self, earlier: ImageStep) -> Step:
        return _ThenErased(earlier, self)

    def __repr__(self) -> str:
        return described(self)


_Writer = Callable[[Array, tuple[slice, slice], np.uint64], None]
# A step with no edits checks the images and copies them.
_COPY = ImageStep()


@functools.cache
def _normal_quantiles() -> Array:
    from statistics import NormalDist  # Slow to import.

    count = 1 << _QUANTILE_BITS
    return np.array([NormalDist().inv_cdf((rank + 0.5) / count) for rank in range(count)], np.float32)


def _fill_with_noise(part: Array, key: np.uint64) -> None:
    words = mix(np.arange(part.size // 4 + 1), int(key)).astype("<u8", copy=False)
    bits = words.view("<u2")[: part.size].reshape(part.shape)
    part[...] = bits >> 8 if part.dtype == np.uint8 else _normal_quantiles().take(bits >> (16 - _QUANTILE_BITS))


class _ThenErased(Step):
    """An image step's results are new, so they can be erased where they lie."""

    _random = _writes_into = _takes_single_rows = True

    def __init__(self, first: ImageStep, erasing: RandomErasing) -> None:
        self._first, self._erasing = first, erasing
        self._fixed, self._takes_text = first._fixed, first._takes_text

    def _is_batch(self, shape: tuple[int, ...], size: int, certain: bool) -> bool:
        judge = self._first if self._first._parts[0]._takes_encoded else self._erasing
        return judge._is_batch(shape, size, certain)

    def _apply(self, column: Column, keys: Array) -> Column:
        return self._erasing._erased(self._first._apply(column, keys[:-1]), keys[-1])

    def _apply_into(self, column: Column, keys: Array, out: Array) -> Column:
        return self._erasing._erased(self._first._apply_into(column, keys[:-1], out), keys[-1])

    def _field(self, given: Field) -> Field | None:
        return self._first._field(given)

    def __repr__(self) -> str:
        return f"{self._first!r} + {self._erasing!r}"
