"""The step that turns pixels into the bytes of an image file."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from feedline import _arguments as arguments
from feedline._columns.column import Array, Column, object_column
from feedline._columns.schema import Field
from feedline.errors import Hint, SchemaError
from feedline.image._fusion import PerImage
from feedline.image._lazy_images import DECODE_8_BITS
from feedline.image._pillow import encode_image

_LONGEST_SIDES = {"jpeg": 65500, "png": 2**31 - 1, "webp": 16383}
_DEFAULT_QUALITY = 95


@dataclasses.dataclass(frozen=True)
class Encode(PerImage):
    """Turn uint8 pixels into the bytes of an image file.

    An image is height x width, with or without an axis of channels: grey, grey and alpha, RGB or RGBA.

    Args:
        format: "jpeg", "png" or "webp". JPEG cannot hold alpha.
        quality: From 1 to 100. Without it, JPEG takes 95 and WebP is lossless. PNG is always lossless.
    """

    format: str = "jpeg"
    quality: int | None = None

    _moves_pixels = False

    def __post_init__(self) -> None:
        format = self.format.lower().replace("jpg", "jpeg") if isinstance(self.format, str) else self.format
        object.__setattr__(self, "format", arguments.choice("format", format, tuple(_LONGEST_SIDES)))
        if self.quality is None:
            return
        if format == "png":
            raise ValueError("PNG loses nothing, so it takes no quality")
        object.__setattr__(self, "quality", arguments.whole("quality", self.quality, 1))
        if self.quality > 100:
            raise ValueError(f"quality must be at most 100; got {self.quality}")

    def _apply(self, column: Column, keys: Array) -> Column:
        return object_column(self._encode(np.atleast_3d(checked_pixels("Encode", value))) for value in column)

    def _field(self, given: Field) -> Field:
        return Field("bytes")

    def _encode(self, pixels: Array) -> bytes:
        if max(pixels.shape) > (longest := _LONGEST_SIDES[self.format]):
            raise SchemaError(f"{self.format} holds at most {longest} pixels a side; found {pixels.shape}", "Use png")
        if self.format == "jpeg":
            return _jpeg(pixels, self.quality or _DEFAULT_QUALITY)
        # Without `exact`, WebP alters the colours of transparent pixels.
        options: dict[str, Any] = {"quality": self.quality} if self.quality else {"lossless": True, "exact": True}
        return encode_image(pixels, self.format, **options)


def _jpeg(pixels: Array, quality: int) -> bytes:
    import simplejpeg

    if pixels.shape[2] in (2, 4):
        raise SchemaError(
            "JPEG cannot hold alpha",
            Hint('Use Encode("png") or Encode("webp"), or decode the image as RGB', "no_alpha"),
        )
    colorspace, subsampling = ("RGB", "420") if pixels.shape[2] == 3 else ("GRAY", "Gray")
    return bytes(simplejpeg.encode_jpeg(pixels.copy(), quality, colorspace, subsampling))


def checked_pixels(step: str, value: Any) -> Array:
    if not isinstance(value, np.ndarray):
        raise SchemaError(f"{step} takes pixels; found {type(value).__name__}", "Put Decode() before it")
    if value.dtype == np.uint16:
        raise SchemaError(f"{step} takes 8-bit pixels; found uint16", DECODE_8_BITS)
    if value.dtype != np.uint8 or value.ndim not in (2, 3) or not value.size or np.atleast_3d(value).shape[2] > 4:
        raise SchemaError(
            f"{step} takes uint8 pixels of height x width x 1 to 4 channels; found {value.dtype} {value.shape}",
            Hint("Put it before Rescale, Normalize and ChannelsFirst", "step_order"),
        )
    return value
