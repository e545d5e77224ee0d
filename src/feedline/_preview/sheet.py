"""Drawing rows as tiles, and tiles as a contact sheet."""

from __future__ import annotations

import functools
import io
import math
import textwrap
import zlib
from collections.abc import Sequence
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

from feedline._columns.block import Row
from feedline._preview.image_columns import Box, ImageColumns
from feedline.errors import FeedlineError, printable

_PAPER, _INK, _BACKDROP, _ALARM = "white", "black", "#e8e8e8", "#c00000"
_BOX_COLOURS = ("#00e000", "#ffd700", "#00e0ff", "#ff70ff", "#ff9030", "#a0b0ff")
_GAP, _FONT_SIZE, _LINE = 8, 13, 18


class Tile(NamedTuple):
    image: Image.Image
    caption: str
    error: FeedlineError | None
    """Why the row has no image, if so."""


class Painter:
    """Draws square tiles of `size` pixels. `font` is the path of a font file, or None for Pillow's own."""

    def __init__(self, size: int, font: str | None = None) -> None:
        self._size = size
        try:
            self._font = ImageFont.truetype(font, _FONT_SIZE) if font else ImageFont.load_default(_FONT_SIZE)
        except OSError as error:
            raise FeedlineError(f"{font} cannot be read as a font ({error})") from None
        self._glyph = functools.cache(lambda character: bytes(self._font.getmask(character)))

    def tile(self, row: Row, columns: ImageColumns) -> Tile:
        canvas, failure = Image.new("RGB", (self._size, self._size), _BACKDROP), None
        try:
            pixels = columns.pixels(row)
        except FeedlineError as error:
            failure = error.with_traceback(None)
            self._draw_error(canvas, error.cause)
        else:
            image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
            self._draw_image(canvas, image, columns.boxes_of(row))
        return Tile(canvas, printable(columns.caption(row)), failure)

    def sheet(self, tiles: Sequence[Tile]) -> Image.Image:
        across = math.ceil(math.sqrt(len(tiles)))
        width, height = self._size + _GAP, self._size + _LINE + _GAP
        sheet = Image.new("RGB", (across * width + _GAP, math.ceil(len(tiles) / across) * height + _GAP), _PAPER)
        draw = ImageDraw.Draw(sheet)
        for number, tile in enumerate(tiles):
            left, top = _GAP + number % across * width, _GAP + number // across * height
            sheet.paste(tile.image, (left, top))
            draw.text((left, top + self._size + 1), self._line(tile.caption), _INK, self._font)
        return sheet

    def _draw_image(self, canvas: Image.Image, image: Image.Image, boxes: Sequence[Box]) -> None:
        scale = self._size / max(image.size)
        size = max(round(image.width * scale), 1), max(round(image.height * scale), 1)
        corner = (self._size - size[0]) // 2, (self._size - size[1]) // 2
        # Enlarged pixels stay square, so that the sheet shows what is there.
        shown = image.resize(size, Image.Resampling.NEAREST if scale > 2 else Image.Resampling.LANCZOS)
        canvas.paste(shown, corner, shown if shown.mode.endswith("A") else None)

        draw = ImageDraw.Draw(canvas)
        for box in boxes:
            units = size if box.normalized else (scale, scale)
            (left, right), (top, bottom) = (
                sorted(corner[axis] + min(max(at * units[axis], 0), size[axis] - 1) for at in box.corners[axis::2])
                for axis in (0, 1)
            )
            colour = _BOX_COLOURS[zlib.crc32(ascii(box.text).encode()) % len(_BOX_COLOURS)]
            draw.rectangle((left, top, right, bottom), outline=colour, width=2)
            if text := self._line(box.text):
                length = self._font.getlength(text) + 4
                left, top = max(min(left, self._size - length), 0), max(top - _LINE + 2, 0)
                draw.rectangle((left, top, left + length, top + _LINE - 2), colour)
                draw.text((left + 2, top), text, _INK, self._font)

    def _draw_error(self, canvas: Image.Image, problem: str) -> None:
        draw = ImageDraw.Draw(canvas)
        draw.rectangle((0, 0, self._size - 1, self._size - 1), outline=_ALARM, width=3)
        for number, line in enumerate(["Cannot be shown:", *textwrap.wrap(printable(problem), self._size // 8)]):
            draw.text((_GAP, _GAP + number * _LINE), self._line(line), _ALARM, self._font)

    def _line(self, text: str) -> str:
        """The text, cut to a tile's width. What the font lacks is spelled as an escape, as blanks all look alike."""
        lacking = self._glyph("\uffff")
        text = "".join(
            each if each.isascii() or self._glyph(each) != lacking else ascii(each)[1:-1] for each in printable(text)
        )[: self._size // 2]
        while len(text) > 3 and self._font.getlength(text) > self._size:
            text = f"{text[:-4]}..."
        return text


def encoded(image: Image.Image, format: str = "PNG") -> bytes:
    file = io.BytesIO()
    image.save(file, format)
    return file.getvalue()
