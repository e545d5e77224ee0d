"""Arguments for rendering, a list of edits, then the bytes that the pixels repeat. The core may refuse them."""

import itertools
import struct

import numpy as np
from common import fenced, on_both_paths

from feedline._core import image

FILTERS = ["nearest", "area", "bilinear", "bicubic", "sharp_bicubic", "mitchellcubic"]
FILTERS += ["gaussian", "lanczos3", "lanczos5"]
GRIDS = ["half_pixel", "origin", "corners"]
SIGNS = "+-*/<>#"
BORDERS = ["constant", "edge", "reflect", "symmetric"]
# Options, filter or border, grid, height, width, channels, operations; then five edits.
ARGUMENTS, EDIT, EDITS = struct.Struct("<7B"), struct.Struct("<B4b"), 5
FLOATS_IN, FLOATS_OUT, ROUNDED, ANTIALIAS, CHANNELS_FIRST, UPSIDE_DOWN, GAPS, WRONG_SIZE = (1 << n for n in range(8))
NOTHING, CROP, FLIP, PAD, RESIZE, CENTER, RANDOM, AREA = range(8)


def seeds():
    kinds = [ROUNDED | ANTIALIAS, FLOATS_IN | FLOATS_OUT | GAPS, ROUNDED | FLOATS_OUT | CHANNELS_FIRST | UPSIDE_DOWN]
    for number, (options, filter) in enumerate(itertools.product(kinds, range(len(FILTERS)))):
        arguments = ARGUMENTS.pack(options, filter, number, 9, 14, number % 4 + 1, 2 if options & FLOATS_OUT else 0)
        for first, middle in (AREA, (RESIZE, 7, 20, 0, 0)), (CROP, (PAD, 1, 12, 3, 2)):
            edits = (first, 1, 2, 7, 9), middle, (CROP, 0, 1, 5, 12), (FLIP, number, 0, 0, 0), (NOTHING, 0, 0, 0, 0)
            yield arguments + b"".join(EDIT.pack(*edit) for edit in edits) + bytes(range(7, 66))


def edit(geometries, kind, numbers):
    draws = [number % 128 / 128 for number in numbers] * 2
    {
        NOTHING: lambda: None,
        CROP: lambda: geometries.crop(numbers),
        FLIP: lambda: geometries.flip(bool(numbers[0] % 2), 1, draws),
        PAD: lambda: geometries.pad(numbers),
        RESIZE: lambda: geometries.resize(numbers),
        CENTER: lambda: geometries.center_crop(numbers),
        RANDOM: lambda: geometries.random_crop(numbers, draws),
        AREA: lambda: geometries.random_area_crop((0.1, 1.0), (0.5, 2.0), 3, draws),
    }[kind]()


def by_numpy(pixels, edits, border):
    for kind, (top, left, height, width) in edits:
        if kind == CROP:
            pixels = pixels[top : top + height, left : left + width]
        elif kind == FLIP:
            pixels = np.flip(pixels, 1 - top % 2)
        elif kind == PAD:
            # NumPy's reflections repeat evenly only where both margins are the same.
            most = max(top, left, height, width)
            wide = np.pad(pixels, [(most, most), (most, most), (0, 0)], border)
            pixels = wide[most - top : most + len(pixels) + left, most - height : most + pixels.shape[1] + width]
    return pixels


def calculated(values, sign, numbers):
    if sign == "#":
        return np.where((values > 0) & (values < 2**31), np.trunc(values).clip(0, 255), 0)
    if sign in "<>":
        return np.where(numbers < values if sign == "<" else numbers > values, numbers, values)
    return {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}[sign](values, numbers)


def check_core(data):
    data = data.ljust(99, b"\1")
    options, filter, grid, height, width, channels, operations = ARGUMENTS.unpack_from(data)
    end = ARGUMENTS.size + EDITS * EDIT.size
    edits = [(kind % 8, numbers) for kind, *numbers in EDIT.iter_unpack(data[ARGUMENTS.size : end])]
    height, width, channels, filling = height % 32, width % 48, channels % 7, data[end:]
    dtype, pitch = np.dtype("f4" if options & FLOATS_IN else "u1"), width * channels + bool(options & GAPS) * 3
    size = height * pitch * dtype.itemsize
    pixels = fenced((filling * (size // len(filling) + 1))[:size]).view(dtype).reshape(height, pitch)
    pixels = pixels[:: -1 if options & UPSIDE_DOWN else 1, : width * channels].reshape(height, width, channels)
    constants = struct.unpack_from("<8f", filling)
    arithmetic = [
        (SIGNS[(operations // 4 + n) % 7], constants[n : n + 1 + operations // 16 % 4]) for n in range(operations % 4)
    ]
    kinds = [kind for kind, _ in edits]
    sampling = FILTERS[filter % len(FILTERS)], GRIDS[grid % len(GRIDS)], bool(options & ANTIALIAS), grid % 6 > 2
    border = BORDERS[filter % len(BORDERS)]
    channels_first, out_type = bool(options & CHANNELS_FIRST), np.dtype("f4" if options & FLOATS_OUT else "u1")
    settings = sampling if RESIZE in kinds else None, (border, [0] * channels) if PAD in kinds else None

    def render(*more):
        try:
            geometries = image.Geometries(1, (height, width))
            for kind, numbers in [*edits, *more]:
                edit(geometries, kind, numbers)
            geometries = geometries.take([0])
            count = int(np.prod(geometries.sizes())) * channels + bool(options & WRONG_SIZE)
            out = fenced(bytes(count * out_type.itemsize)).view(out_type)
            job = image.Job(
                geometries, channels, *settings, bool(options & ROUNDED), arithmetic, channels_first, [out[np.newaxis]]
            )
            job.from_pixels([pixels], None)
        except (ValueError, IndexError) as error:
            return str(error)
        return bits_of(out)

    def bits_of(values):
        # Which NaN a sum of two gives is up to the compiler.
        return (np.where(np.isnan(values), np.nan, values) if options & FLOATS_OUT else values).tobytes()

    whole = on_both_paths(render)
    if not isinstance(whole, bytes):
        return
    # A pixel does not depend on which others are asked for.
    values = np.frombuffer(whole, out_type)
    assert (
        render((CROP, (0, 0, 1, 1))) == values[:: len(values) // channels if channels_first else 1][:channels].tobytes()
    )
    if max(kinds) <= PAD and kinds.count(PAD) <= 1:
        expected = by_numpy(pixels, edits, border).astype(np.float32)
        with np.errstate(all="ignore"):
            for sign, numbers in arithmetic:
                expected = calculated(expected, sign, np.float32(numbers))
        expected = expected.astype(out_type)
        assert whole == bits_of(expected.transpose(2, 0, 1) if channels_first else expected)
