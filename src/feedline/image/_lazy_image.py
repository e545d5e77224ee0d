"""An image together with the work that is still to be done on it, so that all of it can be done in one pass."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from feedline._columns.column import Array, new_array
from feedline._core import image as core_image
from feedline.errors import Hint, SchemaError

Operation: TypeAlias = tuple[Literal["+", "-", "*", "/"], tuple[float, ...]]
"""Done in float32, with one constant or one for each channel."""

UINT8, FLOAT32 = np.dtype(np.uint8), np.dtype(np.float32)
DECODE_8_BITS = Hint('For 8 bits, give Decode a mode such as "RGB"', "decode_8_bits")


class Sampling(NamedTuple):
    """How to resize. cpp/resample.h describes the filters and the grids."""

    filter: Literal[
        "nearest", "bilinear", "bicubic", "sharp_bicubic", "area", "lanczos3", "lanczos5", "gaussian", "mitchellcubic"
    ]
    grid: Literal["half_pixel", "origin", "corners"] = "half_pixel"
    antialias: bool = False
    to_float: bool = False
    """Whether uint8 becomes float32, rather than being rounded to uint8 again."""


_COPY = Sampling("nearest")


class LazyImage:
    """Its edits are always applied in this order: crop, resize, crop and flip, arithmetic, layout.

    An edit that would change the result by moving to its place in that order has the earlier ones applied first.
    """

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any], part: Callable[[range, range], Array]) -> None:
        """`part(rows, columns)` gives those pixels, as H x W x C."""
        self._part, self._channel_axis = part, shape[2:]
        self._rows, self._columns = range(shape[0]), range(shape[1])
        # The source's rows and columns that are resized, and their new height and width.
        self._resized: tuple[range, range, int, int] | None = None
        self._sampling = _COPY
        self._rounded = dtype == UINT8
        self._arithmetic: tuple[Operation, ...] = ()
        self.channels_first = False
        self.indexed = False
        """Whether its values are known to be indices into a palette."""

    @classmethod
    def of(cls, value: Any) -> LazyImage:
        if isinstance(value, bytes):
            raise SchemaError("the image is still encoded", Hint("put fl.image.Decode() before this step", "decode"))
        pixels = np.asarray(value)
        if pixels.ndim not in (2, 3) or not pixels.size:
            raise SchemaError(f"an image is H x W or H x W x C, with at least one pixel; got the shape {pixels.shape}")
        if pixels.dtype not in (UINT8, FLOAT32):
            raise SchemaError(
                f"an image is uint8 or float32; got {pixels.dtype}",
                Hint('To keep its values, put lambda image: image.astype("float32") before this step', "as_float"),
                DECODE_8_BITS,
            )
        return cls(pixels.shape, pixels.dtype, partial(cut, np.atleast_3d(np.require(pixels, requirements=["C", "A"]))))

    def replaced(self, pixels: Array) -> LazyImage:
        """An image of pixels that were made from these, and mean the same."""
        image = LazyImage.of(pixels)
        image.indexed = self.indexed
        return image

    @property
    def size(self) -> tuple[int, int]:
        return len(self._rows), len(self._columns)

    @property
    def channels(self) -> int:
        return self._channel_axis[0] if self._channel_axis else 1

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.channels, *self.size) if self.channels_first else self.size + self._channel_axis

    @property
    def dtype(self) -> np.dtype[Any]:
        return UINT8 if self._rounded and not self._arithmetic else FLOAT32

    def crop(self, top: int, left: int, height: int, width: int) -> LazyImage:
        if min(top, left) < 0 or top + height > len(self._rows) or left + width > len(self._columns):
            raise SchemaError(
                f"a crop of {height} x {width} does not fit in an image of {len(self._rows)} x {len(self._columns)}",
                "Resize or Pad it first",
            )
        self._rows, self._columns = self._rows[top : top + height], self._columns[left : left + width]
        return self

    def center_crop(self, height: int, width: int) -> LazyImage:
        rows, columns = self.size
        return self.crop((rows - height) // 2, (columns - width) // 2, height, width)

    def random_crop(self, height: int, width: int, draws: Sequence[float]) -> LazyImage:
        """The first two draws, uniform in [0, 1), choose the top and the left."""
        rows, columns = self.size
        return self.crop(int(draws[0] * (rows - height + 1)), int(draws[1] * (columns - width + 1)), height, width)

    def flip(self, vertically: bool) -> LazyImage:
        if vertically:
            self._rows = self._rows[::-1]
        else:
            self._columns = self._columns[::-1]
        return self

    def resize(self, height: int, width: int, sampling: Sampling) -> LazyImage:
        if self.indexed and sampling.filter != "nearest":
            raise SchemaError(
                f"{sampling.filter} resizing would blend the indices of a palette image",
                Hint('Pass method="nearest" for a mask, or use Decode("RGB") for its colours', "palette"),
            )
        if not self._only_cropped:
            return self.replaced(self.array()).resize(height, width, sampling)
        self._resized, self._sampling = (self._rows, self._columns, height, width), sampling
        self._rows, self._columns = range(height), range(width)
        self._rounded &= not sampling.to_float
        return self

    def as_float(self) -> LazyImage:
        if self._resized:
            return self.calculate((("*", (1.0,)),))
        self._rounded = False
        return self

    def calculate(self, operations: tuple[Operation, ...]) -> LazyImage:
        for _, constants in operations:
            self.require_channels(constants)
        self._arithmetic += operations
        return self

    def require_channels(self, constants: tuple[float, ...]) -> None:
        if len(constants) not in (1, self.channels):
            raise SchemaError(
                f"there are values for {len(constants)} channels, but the image has {self.channels}",
                "Give one for each channel, and keep the channels last until this step is done",
            )

    @property
    def _only_cropped(self) -> bool:
        return not (self._resized or self._arithmetic) and self._rows.step == self._columns.step == 1

    def array(self) -> Array:
        """The result, which may share memory with the source."""
        if self._only_cropped and not self.channels_first:
            return self._part(self._rows, self._columns).reshape(self.shape).astype(self.dtype, copy=False)
        return self.render(new_array(self.shape, self.dtype))

    def render(self, out: Array) -> Array:
        """Write the result into `out`."""
        if self._resized:
            rows, columns, height, width = self._resized
            down, across = _axis(len(rows), height, self._rows), _axis(len(columns), width, self._columns)
            if len(self._rows) < height:
                rows = rows[: core_image.reach(down, self._sampling[:3])]
        else:
            rows, columns = (kept[:: kept.step] for kept in (self._rows, self._columns))
            down, across = (
                _axis(len(kept), len(kept), range(len(kept))[:: kept.step]) for kept in (self._rows, self._columns)
            )
        pixels, sampling = self._part(rows, columns), self._sampling[:3]
        core_image.render(pixels, down, across, sampling, self._rounded, self._arithmetic, self.channels_first, out)
        return out


def _axis(source: int, target: int, kept: range) -> tuple[int, int, int, int, int]:
    return source, target, kept.start, kept.step, len(kept)


def cut(pixels: Array, rows: range, columns: range) -> Array:
    return pixels[rows.start : rows.stop, columns.start : columns.stop]


def padded(image: Array, margins: Sequence[int], fill: Sequence[float], mode: Any = "constant") -> Array:
    """Margins are top, bottom, left and right. `fill` is cut to the channels, and further channels get 0."""
    top, bottom, left, right = margins
    if mode != "constant":
        return np.pad(image, [(top, bottom), (left, right), (0, 0)][: image.ndim], mode)
    height, width = image.shape[:2]
    result = np.empty((top + height + bottom, left + width + right, *image.shape[2:]), image.dtype)
    channels = math.prod(image.shape[2:])
    result[0] = [*fill, *[0] * channels][:channels]
    result[1:] = result[0]
    result[top : top + height, left : left + width] = image
    return result
