"""Every filter and grid against real TensorFlow, to the last bit."""

import itertools

import numpy as np
import pytest
import tensorflow as real

import feedline.compat.tensorflow as tf

SIZES = [((13, 17), (5, 40)), ((37, 22), (11, 7)), ((1, 1), (3, 3)), ((9, 8), (1, 1)), ((75, 100), (51, 68))]
SIZES += [((20, 30), (20, 30)), ((20, 30), (20, 47)), ((14, 14), (28, 28))]
METHODS = ["nearest", "bilinear", "bicubic", "area", "lanczos3", "lanczos5", "gaussian", "mitchellcubic"]


def images():
    rng = np.random.default_rng(0)
    for (old, new), channels in zip(SIZES * 3, itertools.cycle([3, 1, 4, 3, 6])):
        yield rng.integers(256, size=(*old, channels), dtype=np.uint8), new
        yield rng.normal(size=(*old, channels)).astype(np.float32), new


@pytest.mark.parametrize("antialias", [False, True])
@pytest.mark.parametrize("method", METHODS)
def test_resizing(method, antialias):
    for pixels, size in images():
        found, expected = (each.image.resize(pixels, size, method, antialias=antialias) for each in (tf, real))
        np.testing.assert_array_equal(found.numpy(), expected.numpy(), strict=True)


@pytest.mark.parametrize("corners", [False, True])
@pytest.mark.parametrize("method", METHODS[:4])
def test_resizing_on_the_old_grids(method, corners):
    for pixels, size in images():
        found, expected = (each.compat.v1.image.resize(pixels, size, method, corners).numpy() for each in (tf, real))
        # At an edge, the bicubic's weights for the repeated pixel are added up first.
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4 if method == "bicubic" else 0)


@pytest.mark.parametrize("method", ["bilinear", "nearest"])
def test_crop_and_resize(method):
    rng = np.random.default_rng(0)
    boxes, indices = rng.uniform(-0.1, 1.1, (20, 4)).astype(np.float32), np.zeros(20, np.int32)
    for pixels, size in images():
        found, expected = (
            each.image.crop_and_resize(pixels[None], boxes, indices, size, method) for each in (tf, real)
        )
        np.testing.assert_array_equal(found.numpy(), expected.numpy())


@pytest.mark.parametrize("method", METHODS[:4])
def test_a_whole_pipeline_over_jpegs(method):
    """Here the steps are fused into a pass or two, for several images at once."""
    rng = np.random.default_rng(0)
    sizes = rng.integers(20, 90, (12, 2))
    files = [real.io.encode_jpeg(rng.integers(256, size=(*size, 3), dtype=np.uint8)).numpy() for size in sizes]

    def rows(tf):
        def prepare(number, data):
            seed = tf.stack([number, 7])
            image = tf.image.stateless_random_flip_left_right(tf.io.decode_jpeg(data, 3)[2:, 1:-3], seed)
            image = tf.cast(tf.image.resize(image, (40, 45), method), tf.uint8)
            image = tf.image.rot90(tf.image.stateless_random_crop(image, (32, 32, 3), seed), tf.cast(number, tf.int32))
            return tf.cast(tf.pad(image, [[2, 0], [0, 3], [0, 0]], "REFLECT"), tf.float32) / 128 - 1

        return next(tf.data.Dataset.from_tensor_slices(files).enumerate().map(prepare).batch(12).as_numpy_iterator())

    np.testing.assert_array_equal(rows(tf), rows(real), strict=True)
