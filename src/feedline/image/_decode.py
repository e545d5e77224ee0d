"""The step that turns encoded images into pixels."""

from __future__ import annotations

from typing import Any

import numpy as np

from feedline._columns.column import Array, Column, loose
from feedline._columns.schema import Shape
from feedline._plan.arguments import choice, whole
from feedline.image import _codec
from feedline.image._arguments import flag
from feedline.image._fusion import ImageStep
from feedline.image._picture import UINT8, Picture

_CHANNELS = {"RGB": 3, "L": 1, "RGBA": 4}


class Decode(ImageStep):
    """JPEG, PNG, GIF, BMP, WebP or TIFF bytes to a uint8 array of H x W x C. The content decides the format.

    `mode` is "RGB", "L" (one grey channel), "RGBA", or None for the channels as stored. The EXIF orientation is
    ignored unless `orient` is set. An image that claims more than `max_pixels` is refused before it is decoded.

    With `min_side`, a JPEG is decoded at 1/2, 1/4 or 1/8 of its size: the smallest that leaves its shorter side at
    least that long. That is quicker, and changes the pixels.
    """

    _goes_first = True
    _fast = False

    def __init__(
        self,
        mode: str | None = "RGB",
        *,
        orient: bool = False,
        min_side: int | None = None,
        max_pixels: int = _codec.MAX_PIXELS,
    ) -> None:
        self.mode = None if mode is None else choice("mode", mode, tuple(_CHANNELS))
        self.orient = flag("orient", orient)
        self.min_side = None if min_side is None else whole("min_side", min_side, 1)
        self.max_pixels = whole("max_pixels", max_pixels, 1)

    def apply(self, column: Column, keys: Array) -> Column:
        return loose(self._open(value).array() for value in column)

    def _open(self, value: Any) -> Picture:
        if isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype == UINT8:
            value = value.tobytes()
        format, height, width = _codec.probe(value, orient=self.orient, max_pixels=self.max_pixels)
        shrink = self._shrink(min(height, width)) if format == "JPEG" else 1

        def top_rows(rows: int | None) -> Array:
            return _codec.decode(
                value,
                mode=self.mode,
                orient=self.orient,
                max_pixels=self.max_pixels,
                rows=rows,
                shrink=shrink,
                fast=self._fast,
            )

        if self.mode is None:
            return Picture.of(top_rows(None))
        return Picture((-(-height // shrink), -(-width // shrink), _CHANNELS[self.mode]), UINT8, top_rows)

    def _shrink(self, side: int) -> int:
        return next((factor for factor in (8, 4, 2) if self.min_side and side // factor >= self.min_side), 1)

    def _type_after(self, element: str, shape: Shape) -> tuple[str, Shape]:
        return "uint8", (None, None, self.mode and _CHANNELS[self.mode])
