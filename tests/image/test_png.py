"""The core's own decoder of PNGs, against Pillow."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline import image
from feedline.image import _pillow
from tests.support.png_files import SAMPLES, png_of


def chunks_of(rng, color_type, longest=40):
    """Random bytes under every filter, in two chunks."""
    height, width = rng.integers(1, longest, 2)
    rows = (bytes([rng.integers(5)]) + rng.bytes(width * SAMPLES[color_type]) for _ in range(height))
    stream = zlib.compress(b"".join(rows), rng.integers(10))
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, color_type, 0, 0, 0)
    other = b"PLTE" + rng.bytes(768) if color_type == 3 else b"tEXtTitle\0noise"
    return [header, other, b"IDAT" + stream[:5], b"IDAT" + stream[5:], b"IEND"]


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA"])
@pytest.mark.parametrize("color_type", SAMPLES)
def test_every_filter_and_colour_type_gives_pillows_pixels(color_type, mode, monkeypatch):
    if (color_type, mode) != (3, "L"):
        monkeypatch.delattr(_pillow, "opened")
    rng = np.random.default_rng(color_type)
    for longest in [40] * 15 + [300]:
        data = png_of(chunks_of(rng, color_type, longest))
        expected = np.atleast_3d(Image.open(io.BytesIO(data)).convert(mode))
        np.testing.assert_array_equal(image.Decode(mode)(data), expected, strict=True)


def test_a_damaged_png_ends_as_it_does_with_pillow():
    def outcome(decode, data):
        try:
            return decode(data).tobytes()
        except fl.FeedlineError as error:
            return str(error)

    rng, limit = np.random.default_rng(0), 10**4
    for case in range(600):
        chunks = list(map(bytearray, chunks_of(rng, list(SAMPLES)[case % 5], 8)))
        # Damage within a chunk gets a right checksum, so that the checks beyond it are reached.
        damaged = chunks[rng.integers(len(chunks))] if case % 3 else bytearray(png_of(chunks))
        damaged[rng.integers(0 if case % 3 else 8, len(damaged))] ^= 1 << rng.integers(8)
        data = png_of(chunks) if case % 3 else bytes(damaged)
        expected = outcome(lambda data: _pillow.decode(data, "PNG", "RGB", False, limit), data)
        assert outcome(image.Decode(max_pixels=limit), data) == expected


@pytest.mark.parametrize("side", [3, 50])
def test_a_png_with_two_headers_has_the_size_that_pillow_gives(side):
    first = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    data = png_of([first, *chunks_of(np.random.default_rng(0), 2)])
    np.testing.assert_array_equal(image.Decode()(data), np.asarray(Image.open(io.BytesIO(data))), strict=True)
