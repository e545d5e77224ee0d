"""The samples of an image as its file holds them: a palette's indices, and all of 16 bits."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from feedline._columns.column import Array
from feedline.errors import FeedlineError
from feedline.image import _codec, _pillow
from feedline.image._header import upright

_BITS_PER_SAMPLE, _PLANAR_CONFIGURATION = 258, 284


def decode(data: bytes, format: str, orient: bool, max_pixels: int) -> tuple[Array, bool]:
    """Height x width x channels of uint8 or uint16, and whether they are indices into a palette. Not for JPEG."""
    _pillow.verify(data, format, max_pixels)
    with _pillow.opened(data, format, max_pixels) as image:
        turn, indexed = _pillow.pending_turn(image, orient), image.mode in ("P", "PA") or format == "GIF"
        if format == "PNG" and data[24] == 16:
            samples = _codec.decode_16_bit(data, max_pixels=max_pixels)
        elif format == "PPM" and image.mode != "1":
            samples = _netpbm(image, data)
        elif indexed or image.mode.startswith("I;16"):
            samples = np.array(image, np.uint8 if indexed else np.uint16)
        elif format == "TIFF" and image.mode != "I" and 16 in image.tag_v2.get(_BITS_PER_SAMPLE, ()):
            samples = _deep_colour_tiff(data, max_pixels)
        else:
            samples = _pillow.pixels(image, _pillow.own_mode(image, data))
        return upright(np.atleast_3d(samples), turn), indexed


def _netpbm(image: Any, data: bytes) -> Array:
    """Pillow would stretch the samples from the file's maximum to the full range."""
    (tile,) = image.tile
    deep = image.mode == "I" or (tile.codec_name != "raw" and tile.args[1] > 255)
    dtype, shape = np.dtype(np.uint16 if deep else np.uint8), (image.height, image.width, len(image.getbands()))
    count = shape[0] * shape[1] * shape[2]
    if data.startswith((b"P5", b"P6")):
        return np.frombuffer(data, dtype.newbyteorder(">"), count, tile.offset).astype(dtype).reshape(shape)
    image.load()  # It checks each number against the maximum.
    words = b" ".join(line.partition(b"#")[0] for line in data[tile.offset :].splitlines()).split()
    return np.fromiter(map(int, words), dtype, count).reshape(shape)


def _deep_colour_tiff(data: bytes, max_pixels: int) -> Array:
    """Pillow keeps one byte of each sample, so it is read once in each byte order."""

    def unpacked(swap: bool) -> Array:
        with _pillow.opened(data, "TIFF", max_pixels) as image:
            channels, _, order = image.tile[0].args[0].partition(";16")
            if channels not in ("RGB", "RGBA", "RGBX") or image.tag_v2.get(_PLANAR_CONFIGURATION, 1) != 1:
                raise FeedlineError(
                    "the 16-bit samples of a TIFF in CMYK, in separate planes or with premultiplied alpha cannot be "
                    'given as stored. Decode it in a map with a TIFF library, or use Decode("RGB") for 8 bits'
                )
            little = order == "L" or (order == "N" and sys.byteorder == "little")
            layout = f"{channels};16{'L' if little != swap else 'B'}"
            image.tile = [tile._replace(args=(layout, *tile.args[1:])) for tile in image.tile]
            return np.array(image, np.uint16)

    return np.asarray(unpacked(False) << 8 | unpacked(True))
