"""Encoded images to pixels. The content decides the format, and bad data is always a `FeedlineError`."""

from __future__ import annotations

import re

import numpy as np

from feedline._columns.column import Array
from feedline.errors import FeedlineError, SchemaError
from feedline.image import _jpeg, _pillow

MAX_PIXELS = 80_000_000
"""The default limit on an image's height times its width."""

_SIGNATURES = re.compile(
    rb"(?P<JPEG>\xff\xd8)|(?P<PNG>\x89PNG\r\n\x1a\n)|(?P<GIF>GIF8[79]a)|(?P<BMP>BM)|(?P<WEBP>RIFF....WEBP)"
    rb"|(?P<TIFF>II[*+]\0|MM\0[*+])|(?P<PPM>P[1-6]\s+[#\d])",
    re.DOTALL,
)


def format_of(data: bytes) -> str:
    """What the first bytes announce: "JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF" or "PPM" (also for PGM and PBM)."""
    if not isinstance(data, bytes):
        raise SchemaError(f"an encoded image must be bytes; got {type(data).__name__}")
    if found := _SIGNATURES.match(data):
        return str(found.lastgroup)
    if not data:
        raise FeedlineError("the image is empty (0 bytes)")
    raise FeedlineError(f"not a JPEG, PNG, GIF, BMP, WebP, TIFF or PPM image: it starts with {data[:16]!r}")


def probe(data: bytes, *, orient: bool = False, max_pixels: int = MAX_PIXELS) -> tuple[str, int, int]:
    """The format, and the height and width that `decode` gives at full scale. It reads the header alone."""
    if (format := format_of(data)) == "JPEG":
        height, width, _, orientation, _ = _jpeg.read_frame(data, orient, max_pixels)
    else:
        with _pillow.opened(data, format, max_pixels) as image:
            height, width, orientation = image.height, image.width, _pillow.remaining_orientation(image, orient)
    return (format, width, height) if orientation > 4 else (format, height, width)


def orientation_of(data: bytes, max_pixels: int) -> int:
    """The EXIF orientation, from 1 to 8."""
    if (format := format_of(data)) == "JPEG":
        return _jpeg.read_frame(data, True, max_pixels).orientation
    with _pillow.opened(data, format, max_pixels) as image:
        return _pillow.tiff_orientation(image) if format == "TIFF" else _pillow.remaining_orientation(image, True)


def read_jpeg_shape(data: bytes) -> tuple[int, int, int]:
    """The height, width and number of components that a JPEG's header states, however large."""
    if (format := format_of(data)) != "JPEG":
        raise FeedlineError(f"the image is a {format}, not a JPEG")
    return _jpeg.read_frame(data, False, 1 << 32)[:3]


def decode(
    data: bytes,
    *,
    mode: str | None = "RGB",
    orient: bool = False,
    max_pixels: int = MAX_PIXELS,
    rows: int | None = None,
    shrink: int = 1,
    fast: tuple[bool, bool] = (False, False),
) -> Array:
    """The first frame, as a new, contiguous uint8 array of height x width x channels.

    `mode` is "RGB", "L", "RGBA", or None for its own colours: grey or RGB, then alpha if any. `orient` applies the
    EXIF orientation. `rows` gives only that many rows of the result, which spares a baseline JPEG the rest. For a JPEG
    alone, `shrink` (1, 2, 4 or 8) divides each side, rounding up, and `fast` says whether to take the less exact
    integer DCT, and whether to repeat the colour samples rather than blend them.
    """
    format = format_of(data)
    if format == "JPEG":
        frame = _jpeg.read_frame(data, orient, max_pixels)
        return _jpeg.decode(data, frame, mode, rows, shrink, fast)[:rows]
    return _pillow.decode(data, format, mode, orient, max_pixels)[:rows]


def decode_16_bit(data: bytes, *, max_pixels: int = MAX_PIXELS) -> Array:
    """The channels as stored, in uint16. A 16-bit PNG keeps every bit; other images' 8 bits are scaled to 16."""
    pixels = decode(data, mode=None, max_pixels=max_pixels)
    if format_of(data) != "PNG" or data[24] != 16:
        return pixels * np.uint16(257)
    samples = _pillow.png_16_bit(data)
    # A colour that is marked as transparent adds a channel that is not among the samples.
    return np.dstack([samples, pixels[..., samples.shape[2] :] * np.uint16(257)])


def decode_frames(data: bytes, *, mode: str = "RGB", max_pixels: int = MAX_PIXELS) -> Array:
    """Frames x height x width x channels. Each frame of a GIF or WebP is as it is shown; other formats give one.

    `max_pixels` counts all the frames together.
    """
    format = format_of(data)
    if format in ("GIF", "WEBP"):
        return _pillow.frames(data, format, mode, max_pixels)
    return decode(data, mode=mode, max_pixels=max_pixels)[np.newaxis]
