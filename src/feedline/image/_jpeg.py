"""JPEG through simplejpeg, which releases the GIL.

libjpeg paints over damage with a warning, and tells only of its first warning. So every warning is an error here, but
for stray bytes before a marker; and oddities in the header are tidied away, lest their warnings hide a later one.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from feedline._columns.column import Array, new_array
from feedline.image import _pillow
from feedline.image._header import EXIF_PREFIX, check_size, damaged, exif_orientation, upright
from feedline.image._lazy_images import UINT8

START, _END = b"\xff\xd8", b"\xff\xd9"
_SCAN, _RESTART_INTERVAL, _JFIF, _EXIF, _ADOBE = 0xDA, 0xDD, 0xE0, 0xE1, 0xEE
_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_SEQUENTIAL_FRAMES = 0xC0, 0xC1
# Restart markers and stuffed zeros are part of a scan's data.
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")
# simplejpeg passes on libjpeg's text alone, without its code, and only decoding the scan could find such bytes.
_STRAY_BYTES = "extraneous bytes before marker"
_STRAY_BYTES_AT_END = _STRAY_BYTES + " 0xd9"

_COLORSPACES = {"RGB": ("RGB", 3), "L": ("GRAY", 1), "RGBA": ("RGBA", 4), "CMYK": ("CMYK", 4)}
# Upsampled chroma leans on the chroma row below, which stands for two rows of pixels.
_MARGIN_ROWS = 2
# simplejpeg infers the scale from the size, and with fewer rows two scales could give the same size.
_FEWEST_ROWS = 8


class Frame(NamedTuple):
    height: int
    width: int
    components: int
    orientation: int
    height_at: int | None
    """Where the height is stored, if the image is one unbroken scan from top to bottom."""


def read_frame(data: bytes, orient: bool, max_pixels: int) -> Frame:
    frame = orientation = 0
    unbroken = True
    for marker, start, end in _segments(data):
        if marker == _SCAN:
            if not frame or end - start < 8:
                break
            height, width = data[frame + 5] << 8 | data[frame + 6], data[frame + 7] << 8 | data[frame + 8]
            check_size("JPEG", height, width, max_pixels)
            components = data[frame + 9]
            unbroken = unbroken and data[frame + 1] in _SEQUENTIAL_FRAMES and data[start + 4] == components
            return Frame(height, width, components, orientation or 1, frame + 5 if unbroken else None)
        if marker in _FRAMES and not frame and end - start >= 10:
            frame = start
        elif marker == _RESTART_INTERVAL:
            unbroken = not any(data[start + 4 : end])
        elif marker == _EXIF and orient and not orientation and data.startswith(EXIF_PREFIX, start + 4):
            orientation = exif_orientation(data[start + 4 : end])
    raise damaged("JPEG", "its header is incomplete")


def _segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """The marker, start and end of each segment before the end marker. It is an error if there is no such marker."""
    end, size = len(START), len(data)
    while found := _MARKER.search(data, end):
        start = found.start()
        marker = data[start + 1]
        if marker == _END[1]:
            return
        if start + 4 > size or (end := start + 2 + max(data[start + 2] << 8 | data[start + 3], 2)) > size:
            break
        yield marker, start, end
    raise damaged("JPEG", "it stops before its end marker")


def decode(
    data: bytes, frame: Frame, mode: str | None, rows: int | None, shrink: int, fast: tuple[bool, bool]
) -> Array:
    """`fast` is for the DCT, and for the upsampling of colour."""
    mode = mode or ("L" if frame.components == 1 else "RGB")
    if rows is not None and frame.height_at and frame.orientation <= 2 and data.endswith(_END):
        height = max((rows + _MARGIN_ROWS) * shrink, _FEWEST_ROWS)
        if height < frame.height:
            lowered = bytearray(data)
            lowered[frame.height_at : frame.height_at + 2] = height.to_bytes(2, "big")
            # libjpeg takes the unwanted rows for stray bytes, and searches them for a marker: it must be the last.
            pixels, problem = _decompress(lowered, frame, height, mode, shrink, fast)
            if not problem or problem.endswith(_STRAY_BYTES_AT_END):
                return upright(pixels, frame.orientation)
    pixels, problem = _decompress(data, frame, frame.height, mode, shrink, fast)
    if problem and not problem.endswith(_STRAY_BYTES_AT_END):
        data = _tidy(data)
        pixels, problem = _decompress(data, frame, frame.height, mode, shrink, fast)
        if problem and not _reads_header(data):
            # The ratio of chroma may be legal, but none of the few that simplejpeg has a name for.
            pixels = _pillow.decode_jpeg(data, mode, shrink)
        elif problem and _STRAY_BYTES not in problem:
            raise damaged("JPEG", problem)
    return upright(pixels, frame.orientation)


def _reads_header(data: bytes) -> bool:
    import simplejpeg

    try:
        return bool(simplejpeg.decode_jpeg_header(data, strict=False))
    except ValueError:
        return False


def _decompress(
    data: bytes | bytearray, frame: Frame, height: int, mode: str, shrink: int, fast: tuple[bool, bool]
) -> tuple[Array, str]:
    """The pixels, and libjpeg's complaint if it has one. They are complete if that is of stray bytes after a scan."""
    import simplejpeg

    cmyk = frame.components == 4
    colorspace, channels = _COLORSPACES["CMYK" if cmyk else mode]
    height, width = -(-height // shrink), -(-frame.width // shrink)
    pixels = new_array((height, width, channels), UINT8)
    problem = ""
    try:
        simplejpeg.decode_jpeg(data, colorspace, *fast, height, width, shrink, pixels)
    except ValueError as error:
        problem = str(error)
    return _pillow.from_cmyk(pixels, mode) if cmyk else pixels, problem


def _tidy(data: bytes) -> bytes:
    """The same image, without the oddities that libjpeg warns of although they change no pixel."""
    parts = [START]
    scan = None
    sequential = False
    for marker, start, end in _segments(data):
        if scan is not None:
            parts.append(data[scan:start])
        segment = data[start:end]
        scan = end if marker == _SCAN else None
        sequential |= marker in _SEQUENTIAL_FRAMES
        if marker == _SCAN and sequential:
            segment = segment[:-3] + b"\0\x3f\0"  # Some cameras leave the range of coefficients blank.
        elif marker == _JFIF and segment.startswith(b"JFIF\0", 4) and len(segment) > 9:
            segment = segment[:9] + b"\1" + segment[10:]  # The major version.
        elif marker > _JFIF and marker != _ADOBE:
            continue
        parts.append(segment)
    return b"".join([*parts, _END if scan is None else data[scan:]])
