"""The samples of an image as its file holds them: a palette's indices, and all of 16 bits."""

from __future__ import annotations

import math
import re
import struct
from typing import Any

import numpy as np

from feedline._columns.column import Array
from feedline.errors import FeedlineError
from feedline.image import _codec, _pillow
from feedline.image._header import damaged, upright

_NETPBM_HEADER = re.compile(rb"P\d(?:(?:\s|#[^\r\n]*[\r\n])+(\d+)){3}(?:#[^\r\n]*[\r\n])*\s")

# TIFF's tags.
_WIDTH, _BITS_PER_SAMPLE, _COMPRESSION, _PHOTOMETRIC, _SAMPLES_PER_PIXEL = 256, 258, 259, 262, 277
_PLANAR_CONFIGURATION, _PREDICTOR, _TILE_WIDTH, _EXTRA_SAMPLES = 284, 317, 322, 338
# The height, the compression, and the sizes and offsets of strips or tiles.
_DATA_LAYOUT = 257, _COMPRESSION, 273, 278, 279, 323, 324, 325
_RAW, _PACKBITS = 1, 32773


def decode(data: bytes, format: str, orient: bool, max_pixels: int) -> tuple[Array, bool]:
    """Height x width x channels of uint8 or uint16, and whether they are indices into a palette. Not for JPEG."""
    _pillow.verify(data, format, max_pixels)
    with _pillow.opened(data, format, max_pixels) as image:
        orientation, indexed = (
            _pillow.remaining_orientation(image, orient),
            image.mode in ("P", "PA") or format == "GIF",
        )
        if format == "PNG" and data[24] == 16:
            samples = _codec.decode_16_bit(data, max_pixels=max_pixels)
        elif format == "PPM" and image.mode != "1":
            samples = _netpbm(image, data)
        elif indexed or image.mode.startswith("I;16"):
            samples = np.array(image, np.uint8 if indexed else np.uint16)
        elif format == "TIFF" and image.mode != "I" and 16 in image.tag_v2.get(_BITS_PER_SAMPLE, ()):
            samples = _color_tiff_16_bit(image, data)
        else:
            samples = _pillow.pixels(image, _pillow.stored_mode(image, data))
        return upright(np.atleast_3d(samples), orientation), indexed


def _netpbm(image: Any, data: bytes) -> Array:
    """Pillow would stretch the samples from the file's maximum to the full range."""
    if not (header := _NETPBM_HEADER.match(data)):
        raise damaged("PPM", "its header is not three whole numbers")
    dtype = np.dtype(np.uint16 if int(header[1]) > 255 else np.uint8)
    shape = image.height, image.width, len(image.getbands())
    count = math.prod(shape)
    if data.startswith((b"P5", b"P6")):
        return np.frombuffer(data, dtype.newbyteorder(">"), count, header.end()).astype(dtype).reshape(shape)
    image.load()  # It checks each number against the maximum.
    words = b" ".join(line.partition(b"#")[0] for line in data[header.end() :].splitlines()).split()
    return np.fromiter(map(int, words), dtype, count).reshape(shape)


def _color_tiff_16_bit(image: Any, data: bytes) -> Array:
    """Pillow keeps all 16 bits of grey only, so the samples of each row are read as one row of grey pixels."""
    tags = image.tag_v2
    if (
        image.mode not in ("RGB", "RGBA")
        or tags.get(_PLANAR_CONFIGURATION, 1) != 1
        or 1 in tags.get(_EXTRA_SAMPLES, ())
    ):
        raise FeedlineError(
            "the 16-bit samples of a TIFF in CMYK, in separate planes or with premultiplied alpha cannot be "
            "given as stored",
            'Decode it in a map with a TIFF library, or use Decode("RGB") for 8 bits',
        )
    channels, width = tags[_SAMPLES_PER_PIXEL], tags[_WIDTH]
    gray = {tag: tags[tag] for tag in _DATA_LAYOUT if tag in tags} | {_BITS_PER_SAMPLE: 16, _PHOTOMETRIC: 1}
    gray |= {tag: tags[tag] * channels for tag in (_WIDTH, _TILE_WIDTH) if tag in tags}
    with _pillow.opened(_with_tags(data, gray), "TIFF", image.height * image.width * channels) as wide:
        samples = np.array(wide, np.uint16).reshape(-1, width, channels)
    if tags.get(_PREDICTOR) == 2 and tags.get(_COMPRESSION, _RAW) not in (_RAW, _PACKBITS):
        # Each sample is stored less that of the pixel to its left, within a tile.
        for left in range(0, width, tile_width := tags.get(_TILE_WIDTH, width)):
            tile = samples[:, left : left + tile_width]
            tile.cumsum(axis=1, out=tile)
    # As Pillow gives any other TIFF: upright, and without a channel that has no stated meaning.
    return upright(samples[..., : len(image.getbands())], _pillow.tiff_orientation(image))


def _with_tags(tiff: bytes, tags: dict[int, Any]) -> bytes:
    """The same data under a new directory, in which every value is a 32-bit number."""
    order = "<" if tiff.startswith(b"II") else ">"
    file, directory = bytearray(tiff), struct.pack(order + "H", len(tags))
    for tag in sorted(tags):
        values = np.array(tags[tag], order + "u4")
        directory += struct.pack(order + "HHII", tag, 4, values.size, values.item() if values.size == 1 else len(file))
        file += values.tobytes()
    struct.pack_into(order + "HI", file, 2, 42, len(file))
    return bytes(file + directory + bytes(4))
