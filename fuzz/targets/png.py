"""The chunks of a PNG, with its pixels not yet compressed. What the core does not decline must be Pillow's pixels."""

import itertools
import struct
import zlib

import numpy as np
from common import SEPARATOR, decoded_part

from feedline.image import _pillow
from tests.support.png_files import SAMPLES, png_of

MOST_PIXELS = 1 << 16


def seeds():
    rng = np.random.default_rng(0)
    for color_type, compressed in itertools.product(SAMPLES, [False, True]):
        rows = b"".join(bytes([row % 5]) + rng.bytes(7 * SAMPLES[color_type]) for row in range(6))
        header = b"IHDR" + struct.pack(">IIBBBBB", 7, 6, 8, color_type, 0, 0, 0)
        other = b"PLTE" + rng.bytes(768) if color_type == 3 else b"gAMA\0\0\1\0"
        pixels = b"IDAT" + zlib.compress(rows) if compressed else b"rows" + rows
        yield SEPARATOR.join([header, other, pixels, b"IEND"])


def check_core(data):
    chunks = [b"IDAT" + zlib.compress(each[4:]) if each[:4] == b"rows" else each for each in data.split(SEPARATOR)]
    file = png_of(chunks)
    for mode in "L", "RGB", "RGBA":
        for given in file, file[:-1], file[:8] + data:
            found = decoded_part(given, None, len(mode), MOST_PIXELS)
            assert found is None or np.array_equal(found, _pillow.decode(given, "PNG", mode, False, MOST_PIXELS))
