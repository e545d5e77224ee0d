"""Small files in the formats of labelled images, written without feedline."""

import gzip
import io
import struct

import numpy as np
from PIL import Image

from tests.support.paths import SHARED_SAMPLES

SAMPLES = SHARED_SAMPLES


def picture(colour, size=(40, 30), format="PNG"):
    file = io.BytesIO()
    Image.new("RGB", size, colour).save(file, format)
    return file.getvalue()


def fill(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.astype(np.uint8).tobytes()


def digits(count, seed=0):
    rng = np.random.default_rng(seed)
    return rng.integers(0, 256, (count, 28, 28), np.uint8), rng.integers(0, 10, count)


def write_mnist(folder, images, labels, name="train-{}-idx{}-ubyte"):
    pack = gzip.compress if name.endswith(".gz") else bytes
    fill(folder, {name.format("images", 3): pack(idx(images)), name.format("labels", 1): pack(idx(labels))})
    return folder / name.format("images", 3), folder / name.format("labels", 1)


def colour_images(count, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (count, 32, 32, 3), np.uint8)


def cifar(images, *labels):
    planes = (b"".join(image[..., channel].tobytes() for channel in range(3)) for image in images)
    return b"".join(bytes(map(int, head)) + pixels for *head, pixels in zip(*labels, planes))
