"""A shape, a new size and a matrix, then pixels. Both paths must agree, and the resize must be Pillow's."""

import itertools
import struct

import numpy as np
from common import fenced, on_both_paths
from PIL import Image

from feedline._core import augment
from feedline.image import _changes, _mixing, _tone, _warp

ARGUMENTS = struct.Struct("<5B6d")


def seeds():
    for channels, matrix in itertools.product(range(4), [(1, 0.3, -2, 0, 1, 3), (0.8, -0.6, 9, 0.6, 0.8, -4)]):
        yield ARGUMENTS.pack(channels, 20, 33, 17, channels, *matrix) + np.random.default_rng(channels).bytes(2400)


def check_core(data):
    channels, width, *size, method = (arguments := ARGUMENTS.unpack_from(data.ljust(ARGUMENTS.size, b"\0")))[:5]
    channels, width, size, matrix = channels % 5 + 1, width % 70 + 1, [side % 70 + 1 for side in size], arguments[5:]
    values = data[ARGUMENTS.size :]
    if not (height := min(len(values) // (width * channels), 70)):
        return
    pixels = fenced(values[: height * width * channels]).reshape(height, width, channels)

    def warped():
        augment.warp(pixels, matrix, method % 3, bytes(channels), out := np.empty((*size, channels), np.uint8))
        return out.tobytes()

    on_both_paths(warped)
    on_both_paths(lambda: _tone.equalize(pixels).tobytes())
    on_both_paths(lambda: _tone.adjust_sharpness(pixels, matrix[0]).tobytes())
    on_both_paths(lambda: _tone.gaussian_blur(pixels, [side | 1 for side in size], (1, 9)).tobytes())

    def changed():
        kinds = [method % len(_changes.Kind), size[0] % len(_changes.Kind)]
        changes = np.array([[kind, *matrix] for kind in kinds]).ravel()
        augment.change([pixels], changes, size[1] % 3, bytes(channels), [out := np.empty_like(pixels)])
        return out.tobytes()

    on_both_paths(changed)
    on_both_paths(lambda: _tone.stretch_contrast(pixels, size[0] % 50, [method] * (method % 2)).tobytes())
    partners = np.arange(height)[::-1]
    on_both_paths(lambda: _mixing.blend_images(pixels, partners, method / 255, nearest=True).tobytes())
    resized = on_both_paths(lambda: _warp.resize_exactly(pixels, size, bicubic=bool(method % 2)).tobytes())
    if channels == 3:
        how = Image.Resampling.BICUBIC if method % 2 else Image.Resampling.BILINEAR
        assert resized == Image.fromarray(pixels).resize(size[::-1], how).tobytes()
