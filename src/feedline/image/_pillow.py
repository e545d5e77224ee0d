"""The formats that Pillow decodes. Each goes straight to its own reader, so Pillow never guesses at a format."""

from __future__ import annotations

import contextlib
import importlib
import io
import struct
import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from feedline._columns.column import Array
from feedline.errors import FeedlineError, Hint
from feedline.image._header import ORIENTATION_TAG, check_size, damaged, exif_orientation, upright

if TYPE_CHECKING:
    from PIL.Image import Image

_READERS = {"JPEG": "Jpeg", "PNG": "Png", "GIF": "Gif", "BMP": "Bmp", "WEBP": "WebP", "TIFF": "Tiff", "PPM": "Ppm"}
_GRAY_MODES = "1", "L", "LA", "I", "I;16", "I;16B", "I;16L"
_PNG_METADATA = b"tEXt", b"zTXt", b"iTXt", b"iCCP"
_SAMPLE_FORMAT, _SIGNED = 339, 2


def verify(data: bytes, format: str, max_pixels: int) -> None:
    """Decoding a PNG checks neither the checksums of the pixels nor that the file is complete."""
    if format == "PNG":
        with opened(data, format, max_pixels) as image:
            image.verify()


def decode(data: bytes, format: str, mode: str | None, orient: bool, max_pixels: int) -> Array:
    verify(data, format, max_pixels)
    with opened(data, format, max_pixels) as image:
        orientation = remaining_orientation(image, orient)
        return upright(pixels(image, mode or stored_mode(image, data)), orientation)


def decode_jpeg(data: bytes, mode: str, shrink: int) -> Array:
    """For a JPEG whose size has been checked."""
    with opened(data, "JPEG", 1 << 32) as image:
        return pixels(image.reduce(shrink), mode)


def from_cmyk(cmyk: Array, mode: str) -> Array:
    """The colours of a JPEG's CMYK samples, which are stored inverted."""
    from PIL import Image

    return pixels(Image.frombytes("CMYK", (cmyk.shape[1], cmyk.shape[0]), cmyk.data, "raw", "CMYK;I"), mode)


def frames(data: bytes, format: str, mode: str, max_pixels: int) -> Array:
    with opened(data, format, max_pixels) as image:
        count = getattr(image, "n_frames", 1)
        found = []
        for number in range(count):
            image.seek(number)
            check_size(format, count * image.height, image.width, max_pixels)
            found.append(pixels(image, mode))
        return np.stack(found)


def encode_image(pixels: Array, format: str, **options: Any) -> bytes:
    """Of height x width x channels. The options are Pillow's."""
    from PIL import Image

    Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def png_16_bit(data: bytes) -> Array:
    """The samples of a sound 16-bit PNG. Pillow keeps 8 bits of a colour, so the other 8 take a second pass."""
    from PIL import Image

    width, height, color_type, interlaced = struct.unpack_from(">IIxBxxB", data, 16)
    stream = b"".join(data[start + 8 : end - 4] for kind, start, end in png_chunks(data) if kind == b"IDAT")

    def unpacked(mode: str, layout: str) -> Array:
        return np.atleast_3d(np.asarray(Image.frombytes(mode, (width, height), stream, "zip", layout, interlaced)))

    if color_type == 0:
        return unpacked("I;16", "I;16B").astype(np.uint16)
    if color_type == 4:
        return unpacked("RGBA", "RGBA").view(">u2").astype(np.uint16)
    mode = "RGB" if color_type == 2 else "RGBA"
    return np.asarray(unpacked(mode, f"{mode};16B").astype(np.uint16) << 8 | unpacked(mode, f"{mode};16L"))


@contextlib.contextmanager
def opened(data: bytes, format: str, max_pixels: int) -> Iterator[Any]:
    name = _READERS[format]
    reader = getattr(importlib.import_module(f"PIL.{name}ImagePlugin"), f"{name}ImageFile")
    try:
        if size := _canvas(data, format):
            check_size(format, size[1], size[0], max_pixels)
        with reader(io.BytesIO(_without_metadata(data) if format == "PNG" else data)) as image:
            check_size(format, image.height, image.width, max_pixels)
            yield image
    except (FeedlineError, MemoryError):
        raise
    except Exception as error:  # Pillow's readers meet bad data with errors of many types.
        raise damaged(format, error) from error


def png_chunks(png: bytes) -> Iterator[tuple[bytes, int, int]]:
    """The type, start and end of each chunk."""
    kind, start = b"", 8
    while start + 12 <= len(png) and kind != b"IEND":
        length, kind = struct.unpack_from(">I4s", png, start)
        yield kind, start, (start := start + 12 + length)


def _without_metadata(png: bytes) -> bytes:
    """The PNG less its text and colour profile, which change no pixel, and which Pillow refuses if they are large."""
    view, kept, start = memoryview(png), [], 0
    for kind, at, end in png_chunks(png):
        # Some writers put the orientation in a text chunk. A damaged chunk stays, to be reported.
        unused = kind in _PNG_METADATA and not png.startswith(b"tEXtexif\0", at + 4)
        if unused and zlib.crc32(view[at + 4 : end - 4]).to_bytes(4, "big") == png[end - 4 : end]:
            kept.append(view[start:at])
            start = end
    return b"".join([*kept, view[start:]]) if kept else png


def _canvas(data: bytes, format: str) -> tuple[int, ...] | None:
    """The width and height, for the formats that may be animated: their readers set up a canvas as they open."""
    if format == "PNG":
        return struct.unpack_from(">II", data, 16)
    if format == "GIF":
        return struct.unpack_from("<HH", data, 6)
    if format != "WEBP":
        return None
    if data.startswith(b"VP8X", 12):
        return int.from_bytes(data[24:27], "little") + 1, int.from_bytes(data[27:30], "little") + 1
    if data.startswith(b"VP8L", 12):
        (bits,) = struct.unpack_from("<I", data, 21)
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    return tuple(side & 0x3FFF for side in struct.unpack_from("<HH", data, 26))


def remaining_orientation(image: Image, orient: bool) -> int:
    """The orientation that is left to apply to what Pillow gives."""
    if image.format != "TIFF":
        return exif_orientation(image.info.get("exif", b"")) if orient else 1
    # Pillow turns a TIFF upright unasked. Every orientation but the two quarter turns undoes itself.
    return 1 if orient else {6: 8, 8: 6}.get(applied := tiff_orientation(image), applied)


def tiff_orientation(image: Image) -> int:
    orientation = image.getexif().get(ORIENTATION_TAG, 1)
    return int(orientation) if orientation in range(1, 9) else 1


def stored_mode(image: Image, data: bytes) -> str:
    # Pillow opens a 16-bit PNG of grey and alpha as RGBA.
    gray = image.mode in _GRAY_MODES or (image.format == "PNG" and data[25] == 4)
    return ("L" if gray else "RGB") + ("A" if image.has_transparency_data else "")


def pixels(image: Image, mode: str) -> Array:
    from PIL import Image

    deep = image.mode.startswith("I;16") or (image.mode == "I" and image.format == "PPM")
    signed = _SIGNED in getattr(image, "tag_v2", {}).get(_SAMPLE_FORMAT, ())
    if signed or (image.mode in ("I", "F") and not deep):
        raise FeedlineError(
            f"the {image.format} image holds signed, 32-bit or floating-point samples, which have no set range",
            Hint("Decode it in a map, with the scale that suits it", "decode_in_map"),
        )
    if deep:
        samples, clear = np.asarray(image), image.info.get("transparency")
        image = Image.fromarray((samples >> 8).astype(np.uint8))
        if clear is not None:
            image.putalpha(Image.fromarray(samples != clear))
    elif "transparency" in image.info or image.mode == "LAB":
        image = image.convert("RGB" if image.mode == "LAB" else "RGBA")
    return np.atleast_3d(np.array(image if image.mode == mode else image.convert(mode)))
