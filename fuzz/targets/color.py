"""Channels, a change and its amount, then pixels. The core's uint8 must be NumPy's result for the same floats."""

import itertools
import math
import struct

import numpy as np
from common import fenced, on_both_paths

from feedline.image import _color

ARGUMENTS = struct.Struct("<BBd")
CHANGES = _color.adjust_brightness, _color.adjust_contrast, _color.adjust_saturation, _color.adjust_hue


def seeds():
    for channels, change, amount in itertools.product(range(4), range(4), [-0.3, 0.45, 1.7]):
        yield ARGUMENTS.pack(channels, change, amount) + np.random.default_rng(change).bytes(1200)


def check_core(data):
    channels, change, amount = ARGUMENTS.unpack_from(data.ljust(ARGUMENTS.size, b"\0"))
    channels, adjust, values = channels % 5 + 1, CHANGES[change % 4], data[ARGUMENTS.size :]
    if len(values) < channels:
        return
    pixels = fenced(values[: len(values) // channels * channels]).reshape(1, -1, channels)
    found = on_both_paths(lambda: adjust(pixels, amount).tobytes())
    if not abs(amount) < 1e30:
        return
    if adjust is _color.adjust_hue:
        expected = np.rint(adjust(pixels.astype(np.float32), amount))
    else:
        grey = _color.luma(_color._color_planes(pixels))
        base = [0, math.floor(grey.mean() + 0.5), grey][change % 4]
        expected = _color._blend(pixels.astype(np.float32), lambda planes: base, amount)
    assert found == expected.clip(0, 255).astype(np.uint8).tobytes()
