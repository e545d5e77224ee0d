"""A kernel, sizes and steps, then the bytes that the floats repeat. The core may refuse them."""

import itertools
import struct

import numpy as np
from common import fenced, on_both_paths

from feedline._core import counter_rng, float_images

# The kernel, a fault to make, images, height, width and channels; then for each direction the taps, the stride, the
# dilation, the zeros in front and the length of the result.
ARGUMENTS = struct.Struct("<16B")
LIMITS = 9, 8, 3, 12, 100, 6, *(5, 4, 4, 6, 12), *(25, 4, 4, 30, 100)
HUE, SATURATION, MIX, MEANS, COPY, CORRELATE, PHILOX, HSV, SAMPLE = range(9)
WRONG_WIDTH, WRONG_TYPE, DOUBLES = range(1, 4)


def seeds():
    values = np.random.default_rng(0).random(101, np.float32).tobytes()
    for kernel, fault, channels in itertools.product(range(9), range(4), [1, 3]):
        yield ARGUMENTS.pack(kernel, fault, 2, 7, 45, channels, 3, 2, 1, 1, 4, 5, 1, 2, 4, 45) + values


def filled(filling, shape, dtype):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return fenced((filling * (size // len(filling) + 1))[:size]).view(dtype).reshape(shape)


def correlated(pixels, taps, sweeps):
    (_, *down, height), (_, *across, width) = sweeps
    padded = np.pad(pixels, [(0, 0), (down[2], 100), (across[2], 400), (0, 0)])
    total = np.zeros((len(pixels), height, width, pixels.shape[3]), pixels.dtype)
    for y, x in np.ndindex(taps.shape[1:3]):
        total += padded[:, y * down[1] :: down[0], x * across[1] :: across[0]][:, :height, :width] * taps[0, y, x]
    return total


def bits_of(values):
    # Which NaN a sum of two gives is up to the compiler.
    return np.where(np.isnan(values), np.nan, values).tobytes()


def check_core(data):
    data = data.ljust(ARGUMENTS.size + 1, b"\1")
    kernel, fault, *numbers = (number % limit for number, limit in zip(ARGUMENTS.unpack_from(data), LIMITS))
    shape, sweeps, filling = numbers[:4], (numbers[4:9], numbers[9:]), data[ARGUMENTS.size :]
    (count, height, width, channels), dtype = shape, "f8" if fault == DOUBLES else "f4"
    pixels = filled(filling, shape, dtype)

    def room(height, width, channels):
        shape = count, height, width + (fault == WRONG_WIDTH), channels
        return filled(b"\0", shape, "u1" if fault == WRONG_TYPE else dtype)

    def run():
        amounts = filled(filling, (count, 1), "f4").astype(float)
        if kernel == PHILOX:
            return counter_rng.philox_words(filled(filling, height, "u8"), width)
        if kernel == MEANS:
            return float_images.channel_means(pixels, amounts if height % 2 else None)
        if kernel == MIX:
            out = room(height, width, sweeps[0][0])
            float_images.mix_channels(pixels, filled(filling, channels * sweeps[0][0], "f4").astype(float), out)
        elif kernel == HSV:
            out = room(height, width, channels)
            (float_images.rgb_to_hsv if height % 2 else float_images.hsv_to_rgb)(pixels, out)
        elif kernel == SAMPLE:
            down, across = (filled(filling, sweep[4], "f4") for sweep in sweeps)
            out, source = room(len(down), len(across), channels), filled(filling, shape, "u1") if count > 1 else pixels
            for image, target in zip(source, out):
                float_images.sample(image, down * height, across * width, -1, target)
        elif kernel == COPY:
            turned, out = pixels.swapaxes(1, 2)[:, ::-1], room(width, height, channels + 1)
            float_images.copy_pixels(turned, out[..., 1:])
            assert bits_of(out[..., 1:]) == bits_of(turned) and not out[..., 0].any()
        elif kernel == CORRELATE:
            taps = filled(filling, (1, sweeps[0][0], sweeps[1][0], channels), dtype)
            out = room(sweeps[0][4], sweeps[1][4], channels)
            float_images.correlate(pixels, taps, sweeps[0][1:4], sweeps[1][1:4], out)
            assert fault == WRONG_WIDTH or bits_of(out) == bits_of(correlated(pixels, taps, sweeps))
        else:
            out = room(height, width, channels)
            (float_images.turn_hue if kernel == HUE else float_images.scale_saturation)(pixels, amounts, out)
        return out

    def outcome():
        try:
            return bits_of(run())
        except ValueError as error:
            return str(error)

    with np.errstate(all="ignore"):
        on_both_paths(outcome)
