"""The step that turns encoded images into pixels."""

from __future__ import annotations

import itertools
from functools import partial
from typing import Any

import numpy as np

from feedline._arguments import choice, flag, whole
from feedline._columns.column import Array, Column, object_column
from feedline._columns.schema import Field, Shape
from feedline._columns.text import Stored, Text, plain
from feedline._core import image as core_image
from feedline.errors import SchemaError
from feedline.image import _codec, _jpeg, _stored
from feedline.image._fusion import ImageStep, Size
from feedline.image._lazy_images import UINT8, EncodedImages, LazyImages
from feedline.image._moves import Move, reduced, turned_upright

_CHANNELS = {"RGB": 3, "L": 1, "RGBA": 4}


class Decode(ImageStep):
    """Decode JPEG, PNG, GIF, BMP, WebP, TIFF or PPM bytes to an array of H x W x C. The content decides the format.

    Args:
        mode: "RGB", "L" (one grey channel) or "RGBA", which all give uint8. None gives what is stored: the image's own
            channels, the indices of an image with a palette, and uint16 for 16-bit samples.
        orient: Turn the image as its EXIF orientation says. By default, that is ignored.
        min_side: Decode a JPEG at 1/2, 1/4 or 1/8 of its size: the smallest that leaves its shorter side at least this
            long. That is quicker, and changes the pixels.
        max_pixels: An image that claims more pixels than this is refused before it is decoded.
    """

    _takes_encoded = _takes_text = True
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
        self._moves_pixels = self.orient or self.min_side is not None

    def _apply(self, column: Column, keys: Array) -> Column:
        if self.mode is None:
            return object_column(self._as_stored(encoded_bytes(value))[0] for value in plain(column))
        return super()._apply(column, keys)

    def _apply_into(self, column: Column, keys: Array, out: Array) -> Column:
        return super()._apply_into(column, keys, out) if self.mode else self._apply(column, keys)

    def _as_stored(self, data: bytes) -> tuple[Array, bool]:
        """The samples, and whether they are indices into a palette."""
        format, height, width = _codec.probe(data, orient=self.orient, max_pixels=self.max_pixels)
        if format == "JPEG":
            return self._decode(data, self._shrink(min(height, width)), None), False
        return _stored.decode(data, format, self.orient, self.max_pixels)

    def _open(self, column: Stored) -> list[LazyImages]:
        if self.mode is None:
            return self._open_as_stored(plain(column))
        if not (count := len(column)):
            return []
        files = _files(column)
        file = partial(_file, files)
        sizes, unusual = core_image.file_sizes(files, self.max_pixels)
        sizes = sizes.reshape(count, 2)
        if self.orient or self._fast[1] or self._shrink(_codec.MAX_PIXELS) > 1:
            unusual = list(range(count))
        shrinks = {}  # Of the images that the core cannot decode.
        for row in unusual:
            sizes[row], shrink = self._probe(file(row))
            if shrink:
                shrinks[row] = shrink
        for_core = [row for row in range(count) if row not in shrinks] if shrinks else None
        source = EncodedImages(
            files,
            for_core,
            list(shrinks),
            self._fast[0],
            lambda row, rows: self._decode(file(row), shrinks.get(row, 1), rows),
        )
        return [LazyImages(source, count, sizes, (_CHANNELS[self.mode],), UINT8)]

    def _stored_sizes(self, column: Stored) -> tuple[Array, list[Move]]:
        """The height and the width of each image as it is stored, and how decoding moves its pixels."""
        files, count = _files(column), len(column)
        sizes, unusual = core_image.file_sizes(files, self.max_pixels)
        sizes = sizes.reshape(count, 2)
        for row in unusual:
            sizes[row] = _codec.probe(_file(files, row), max_pixels=self.max_pixels)[1:]
        moves: list[Move] = []
        if self.min_side:
            is_jpeg = [_file(files, row).startswith(_jpeg.START) for row in range(count)]
            moves.append(reduced(sizes, np.where(is_jpeg, list(map(self._shrink, sizes.min(axis=1).tolist())), 1)))
        if self.orient:
            orientations = [_codec.orientation_of(_file(files, row), self.max_pixels) for row in range(count)]
            moves += turned_upright(moves[-1].sizes if moves else sizes, np.array(orientations))
        return sizes, moves

    def _size_after(self, size: Size) -> Size:
        return (None, None) if self._moves_pixels else size

    def _probe(self, data: bytes) -> tuple[tuple[int, int], int | None]:
        """The size once decoded, and how many times it is shrunk. That is None if the core may try to decode it."""
        format, height, width = _codec.probe(data, orient=self.orient, max_pixels=self.max_pixels)
        if format != "JPEG":
            return (height, width), 1 if self.orient else None
        shrink = self._shrink(min(height, width))
        turned = self.orient and _jpeg.read_frame(data, True, self.max_pixels).orientation > 1
        return (-(-height // shrink), -(-width // shrink)), shrink if shrink > 1 or turned or self._fast[1] else None

    def _open_as_stored(self, column: Column) -> list[LazyImages]:
        decoded, runs = (self._as_stored(encoded_bytes(value)) for value in column), []
        for indexed, group in itertools.groupby(decoded, lambda pair: pair[1]):
            for images in LazyImages.runs([samples for samples, _ in group]):
                images.indexed = indexed
                runs.append(images)
        return runs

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


def _file(files: list[bytes] | tuple[Array, Array], row: int) -> bytes:
    if isinstance(files, list):
        return files[row]
    start, size = files[1][row]
    return files[0][start : start + size].tobytes()


def _files(column: Stored) -> list[bytes] | tuple[Array, Array]:
    if isinstance(column, Text):
        spans, rows = column.spans, len(column)
        one_each = spans.shape[1:] in ((2,), (1, 2)) if isinstance(spans, np.ndarray) else (spans.lengths == 1).all()
        if one_each and not column.is_str and len(flat := column.flat) == rows:
            return column.data, flat
    values: list[Any] = list(plain(column))
    if set(map(type, values)) != {bytes}:
        values = list(map(encoded_bytes, values))
        for value in values:
            if not isinstance(value, bytes):
                _codec.format_of(value)  # It says what is wrong.
    return values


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
