"""An image of one level keeps it exactly, or a cast that truncates would lose a level."""

import io

import numpy as np
import pytest
from PIL import Image

import feedline.compat.tensorflow as tf
from feedline import image

SIZES = [(256, 341), (224, 224), (7, 600), (1, 1)]


@pytest.mark.parametrize("antialias", [False, True])
@pytest.mark.parametrize("method", ["nearest", "bilinear", "bicubic"])
def test_the_native_resize_keeps_floats_flat(method, antialias):
    for size in SIZES:
        for levels in [255], [1, 0.1, 1e-20], [255, 3, 1 / 3, -7, 0]:
            flat = np.broadcast_to(np.float32(levels), (75, 101, len(levels)))
            assert (image.Resize(size, method, antialias=antialias)(flat) == np.float32(levels)).all()


def test_the_native_resize_keeps_infinities():
    depths = np.full((20, 30, 1), np.inf, np.float32)
    assert (image.Resize((13, 47), "bilinear")(depths) == np.inf).all()


def test_bilinear_resizing_in_the_tensorflow_layer_keeps_white():
    white, file = np.full((375, 500, 3), 255, np.uint8), io.BytesIO()
    Image.fromarray(white).save(file, "JPEG")
    files = tf.data.Dataset.from_tensors(file.getvalue())
    for size in SIZES:
        results = [
            tf.image.resize(white, size),
            tf.compat.v1.image.resize(white, size, align_corners=True),
            tf.image.crop_and_resize(white[None], [[0.1, 0.2, 0.9, 0.7]], [0], size),
            *files.map(lambda data: tf.cast(tf.image.resize(tf.io.decode_jpeg(data, 3), size), tf.uint8)),  # noqa: B023
        ]
        assert all((each.numpy() == 255).all() for each in results)
