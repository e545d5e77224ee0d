"""The resize kernel's arguments, then the bytes that its pixels repeat. It may refuse them, with ValueError."""

import itertools
import struct

import numpy as np
from common import fenced, on_both_paths

from feedline._core import image

FILTERS = ["nearest", "area", "bilinear", "bicubic", "sharp_bicubic", "mitchellcubic"]
FILTERS += ["gaussian", "lanczos3", "lanczos5"]
GRIDS = ["half_pixel", "origin", "corners"]
# Options, filter, grid, height, width, channels, operations; then source, target, first, step and count, twice.
ARGUMENTS = struct.Struct("<7B" + "qqqbB" * 2)
FLOATS_IN, FLOATS_OUT, ROUNDED, ANTIALIAS, CHANNELS_FIRST, UPSIDE_DOWN, GAPS, WRONG_SIZE = (1 << n for n in range(8))
# Weights take memory in proportion to the shrinking, and callers only give the sides of an image that they hold.
MOST_SHRINKING = 256


def seeds():
    kinds = [ROUNDED | ANTIALIAS, FLOATS_IN | FLOATS_OUT | GAPS, ROUNDED | FLOATS_OUT | CHANNELS_FIRST | UPSIDE_DOWN]
    for number, (options, filter) in enumerate(itertools.product(kinds, range(len(FILTERS)))):
        operations = 2 if options & FLOATS_OUT else 0
        axes = (9, 5, 0, 1, 5), (14, 20, 17, -1, 12)
        yield ARGUMENTS.pack(options, filter, number, 9, 14, 3, operations, *axes[0], *axes[1]) + bytes(range(7, 66))


def check_core(data):
    options, filter, grid, height, width, channels, operations, *axes = ARGUMENTS.unpack_from(data.ljust(99, b"\1"))
    rows, columns = ((*axis[:4], axis[4] % 32) for axis in (axes[:5], axes[5:]))
    if any(0 < target * MOST_SHRINKING < source < 2**31 for source, target, *_ in (rows, columns)):
        return
    height, width, channels = height % 32, width % 48, channels % 7
    filling = data[ARGUMENTS.size :] or b"\x80"
    dtype, pitch = np.dtype("f4" if options & FLOATS_IN else "u1"), width * channels + bool(options & GAPS) * 3
    size = height * pitch * dtype.itemsize
    pixels = fenced((filling * (size // len(filling) + 1))[:size]).view(dtype).reshape(height, pitch)
    pixels = pixels[:: -1 if options & UPSIDE_DOWN else 1, : width * channels].reshape(height, width, channels)
    constants = struct.unpack_from("<8f", filling.ljust(32, b"\x3f"))
    arithmetic = [
        ("+-*/"[(operations // 4 + n) % 4], constants[n : n + 1 + operations // 16 % 4]) for n in range(operations % 4)
    ]
    sampling = FILTERS[filter % len(FILTERS)], GRIDS[grid % len(GRIDS)], bool(options & ANTIALIAS)
    channels_first, out_type = bool(options & CHANNELS_FIRST), np.dtype("f4" if options & FLOATS_OUT else "u1")

    def render(rows, columns):
        count = rows[4] * columns[4] * channels + bool(options & WRONG_SIZE)
        out = fenced(bytes(count * out_type.itemsize)).view(out_type)
        try:
            image.render(pixels, rows, columns, sampling, bool(options & ROUNDED), arithmetic, channels_first, out)
        except ValueError as error:
            return str(error)
        if options & FLOATS_OUT:
            out[np.isnan(out)] = np.nan  # Which NaN a sum of two gives is up to the compiler.
        return out.tobytes()

    whole = on_both_paths(lambda: render(rows, columns))
    if isinstance(whole, bytes):  # A pixel does not depend on which others are asked for.
        first = np.frombuffer(whole, out_type)[:: rows[4] * columns[4] if channels_first else 1][:channels]
        assert render((*rows[:4], 1), (*columns[:4], 1)) == first.tobytes()
