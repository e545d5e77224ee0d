"""What an encoded image says of itself: its format, size and orientation."""

from __future__ import annotations

import struct

from feedline._columns.column import Array
from feedline.errors import FeedlineError, Hint

EXIF_PREFIX = b"Exif\0\0"
ORIENTATION_TAG = 0x0112


def damaged(format: str, problem: object) -> FeedlineError:
    return FeedlineError(f"the {format} image is cut short or damaged ({problem})")


def check_size(format: str, height: int, width: int, max_pixels: int) -> None:
    if height <= 0 or width <= 0:
        raise damaged(format, f"it claims {height} x {width} pixels")
    if height * width > max_pixels:
        raise FeedlineError(
            f"the {format} image claims {height} x {width} pixels, more than the limit of {max_pixels:,}",
            Hint("If it really is that large, raise max_pixels", "max_pixels"),
        )


def exif_orientation(exif: bytes) -> int:
    """From 1 (upright) to 8. Unreadable EXIF data counts as upright, since the pixels are none the worse for it."""
    exif = exif.removeprefix(EXIF_PREFIX)
    order = "<" if exif.startswith(b"II") else ">"
    try:
        (directory,) = struct.unpack_from(order + "I", exif, 4)
        (count,) = struct.unpack_from(order + "H", exif, directory)
        for entry in range(directory + 2, directory + 2 + 12 * count, 12):
            tag, kind = struct.unpack_from(order + "HH", exif, entry)
            if tag == ORIENTATION_TAG:
                (value,) = struct.unpack_from(order + ("I" if kind == 4 else "H"), exif, entry + 8)
                return int(value) if 1 <= value <= 8 else 1
    except struct.error:
        pass
    return 1


def upright(pixels: Array, orientation: int) -> Array:
    """The pixels as they are meant to be seen."""
    if orientation == 1:
        return pixels
    if orientation > 4:
        pixels = pixels.swapaxes(0, 1)
    down = -1 if orientation in (3, 4, 7, 8) else 1
    across = -1 if orientation in (2, 3, 6, 7) else 1
    return pixels[::down, ::across].copy()
