"""The step that turns encoded images into pixels."""

from __future__ import annotations

from typing import Any

import numpy as np

from feedline._arguments import choice, flag, whole
from feedline._columns.column import Array, Column, new_array, object_column
from feedline._columns.schema import Field, Shape
from feedline._core import image as core_image
from feedline.errors import SchemaError
from feedline.image import _codec, _jpeg, _stored
from feedline.image._fusion import ImageStep
from feedline.image._lazy_image import UINT8, LazyImage, cut

_CHANNELS = {"RGB": 3, "L": 1, "RGBA": 4}


class Decode(ImageStep):
    """JPEG, PNG, GIF, BMP, WebP, TIFF or PPM bytes to an array of H x W x C. The content decides the format.

    `mode` is "RGB", "L" (one grey channel) or "RGBA", which give uint8. None gives what is stored: the image's own
    channels, the indices of an image with a palette, and uint16 for 16-bit samples. The EXIF orientation is ignored
    unless `orient` is set. An image that claims more than `max_pixels` is refused before it is decoded.

    With `min_side`, a JPEG is decoded at 1/2, 1/4 or 1/8 of its size: the smallest that leaves its shorter side at
    least that long. That is quicker, and changes the pixels.
    """

    _takes_encoded = True
    _fast = False, False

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

    def _apply(self, column: Column, keys: Array) -> Column:
        if self.mode is None:
            return object_column(self._as_stored(encoded_bytes(value))[0] for value in column)
        return object_column(self._open(value).array() for value in column)

    def _as_stored(self, data: bytes) -> tuple[Array, bool]:
        """The samples, and whether they are indices into a palette."""
        format, height, width = _codec.probe(data, orient=self.orient, max_pixels=self.max_pixels)
        if format == "JPEG":
            return self._decode(data, self._shrink(min(height, width)), None), False
        return _stored.decode(data, format, self.orient, self.max_pixels)

    def _open(self, value: Any) -> LazyImage:
        value = encoded_bytes(value)
        if self.mode is None:
            samples, indexed = self._as_stored(value)
            image = LazyImage.of(samples)
            image.indexed = indexed
            return image
        format, height, width = _codec.probe(value, orient=self.orient, max_pixels=self.max_pixels)
        shrink = self._shrink(min(height, width)) if format == "JPEG" else 1
        plain = format == "JPEG" and self.mode == "RGB" and shrink == 1 and not any(self._fast)
        plain = plain and not (self.orient and _jpeg.read_frame(value, True, self.max_pixels).orientation > 1)

        def part(rows: range, columns: range) -> Array:
            if plain:
                # Memory comes in few sizes, or parts of every size would pile up in the free list.
                size = len(rows) * len(columns) * 3
                pixels = new_array([1 << size.bit_length()], UINT8)[:size].reshape(len(rows), len(columns), 3)
                if core_image.decode_jpeg_region(value, rows.start, columns.start, pixels):
                    return pixels
            return cut(self._decode(value, shrink, rows.stop), rows, columns)

        return LazyImage((-(-height // shrink), -(-width // shrink), _CHANNELS[self.mode]), UINT8, part)

    def _decode(self, data: bytes, shrink: int, rows: int | None) -> Array:
        return _codec.decode(
            data,
            mode=self.mode,
            orient=self.orient,
            max_pixels=self.max_pixels,
            rows=rows,
            shrink=shrink,
            fast=self._fast,
        )

    def _shrink(self, side: int) -> int:
        return next((factor for factor in (8, 4, 2) if self.min_side and side // factor >= self.min_side), 1)

    def _is_batch(self, shape: tuple[int, ...], size: int, certain: bool) -> bool:
        return len(shape) > 1

    def _field(self, given: Field) -> Field | None:
        return super()._field(given) if self.mode else None  # Only the file tells uint8 from uint16.

    def _type_after(self, element: str, shape: Shape) -> tuple[str, Shape]:
        return "uint8", (None, None, _CHANNELS[self.mode] if self.mode else None)


def encoded_bytes(value: Any) -> Any:
    """The bytes in an array of uint8, or in a list of one, which is what a TFRecord gives without a schema."""
    if not isinstance(value, np.ndarray):
        return value
    if value.ndim == 1 and value.dtype == UINT8:
        return value.tobytes()
    if value.dtype != object:
        raise SchemaError(f"an encoded image must be bytes; got an array of {value.dtype}", "Is it decoded already?")
    if value.size != 1:
        raise SchemaError(f"Decode takes one encoded image in each row; got a list of {value.size}")
    return value.item()
