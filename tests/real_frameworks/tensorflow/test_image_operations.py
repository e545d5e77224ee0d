"""Filters, patches and colours against real TensorFlow."""

import itertools

import numpy as np
import pytest
import tensorflow as real

import feedline.compat.tensorflow as tf

RNG = np.random.default_rng(0)
BATCH = RNG.normal(size=(2, 11, 23, 3)).astype(np.float32)
PIXELS = RNG.integers(256, size=(40, 50, 3), dtype=np.uint8)
PIXELS[:10] //= 86  # Many ties and greys.


def assert_agree(function, *arrays, tolerance=0):
    """Eagerly, and in a traced map, with the static shape."""
    expected = function(real, *map(real.constant, arrays)).numpy()
    dataset = tf.data.Dataset.from_tensors(arrays).repeat(3).map(lambda *each: function(tf, *each))
    assert dataset.element_spec.shape.as_list() == list(expected.shape)
    for found in [function(tf, *map(tf.constant, arrays)).numpy(), *dataset.as_numpy_iterator()]:
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("padding", ["SAME", "VALID", [[0, 0], [1, 4], [3, 0], [0, 0]]], ids=str)
def test_depthwise_conv2d(padding):
    shapes, steps = [(1, 7, 3, 1), (4, 1, 3, 1), (3, 2, 3, 2)], [(1, None), (2, None), (3, [1, 1]), (1, [2, 3])]
    for shape, (stride, dilations) in itertools.product(shapes, steps):

        def filtered(tf, images, taps):
            return tf.nn.depthwise_conv2d(images, taps, [1, stride, stride, 1], padding, dilations=dilations)  # noqa: B023

        assert_agree(filtered, BATCH, np.random.default_rng(1).normal(size=shape).astype(np.float32), tolerance=1e-5)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float16, 0.05)])
def test_depthwise_conv2d_of_other_floats(dtype, tolerance):
    arrays = BATCH.astype(dtype), BATCH[0, :3, :3, :, None].astype(dtype)
    assert_agree(lambda tf, *both: tf.nn.depthwise_conv2d(*both, [1] * 4, "SAME"), *arrays, tolerance=tolerance)


def test_depthwise_conv2d_with_the_channels_first():
    taps = BATCH[0, :3, :2, :, None]
    found = tf.nn.depthwise_conv2d(BATCH.transpose(0, 3, 1, 2), taps, [1, 1, 2, 2], "SAME", "NCHW").numpy()
    expected = real.nn.depthwise_conv2d(BATCH, taps, [1, 2, 2, 1], "SAME").numpy()
    np.testing.assert_allclose(found, expected.transpose(0, 3, 1, 2), atol=1e-5)


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_extract_patches(padding):
    for sizes, strides, rates in itertools.product([(1, 1), (4, 3), (6, 5)], [(1, 1), (4, 3)], [(1, 1), (2, 3)]):
        arguments = [[1, *each, 1] for each in (sizes, strides, rates)]
        for images in BATCH, PIXELS[None]:
            assert_agree(lambda tf, each: tf.image.extract_patches(each, *arguments, padding), images)  # noqa: B023


@pytest.mark.parametrize("pixels", [PIXELS, PIXELS / np.float32(255), BATCH], ids=["bytes", "floats", "any floats"])
def test_colours(pixels):
    for turns in -1, -0.3, 0, 0.01, 0.5, 1:
        assert_agree(lambda tf, image: tf.image.adjust_hue(image, turns), pixels)  # noqa: B023
    for factor in 0, 0.4, 1, 1.7:
        assert_agree(lambda tf, image: tf.image.adjust_saturation(image, factor), pixels)  # noqa: B023
    # These add up many values, or multiply matrices, in an order that TensorFlow leaves to the machine.
    level = 1 if pixels.dtype == np.uint8 else 1e-5
    assert_agree(lambda tf, image: tf.image.adjust_contrast(image, 1.6), pixels, tolerance=level)
    assert_agree(lambda tf, image: tf.image.grayscale_to_rgb(tf.image.rgb_to_grayscale(image)), pixels, tolerance=level)
    assert_agree(lambda tf, image: tf.image.per_image_standardization(image), pixels, tolerance=1e-5)


@pytest.mark.parametrize("pixels", [PIXELS / np.float32(255), BATCH, PIXELS / 255], ids=["floats", "any", "doubles"])
def test_hsv(pixels):
    assert_agree(lambda tf, image: tf.image.rgb_to_hsv(image), pixels, tolerance=1e-7)
    assert_agree(lambda tf, image: tf.image.hsv_to_rgb(image), pixels, tolerance=1e-7)


def test_casts_of_values_that_overshoot():
    def sharpened(tf, image):
        return tf.cast(tf.image.resize(image, (64, 64), "bicubic"), tf.uint8)

    assert_agree(sharpened, PIXELS)
    beyond = np.tile(np.float32([-3.5, -300, 260.7, 1000, -40000, 7e4, np.nan, 3e9]), 12).reshape(4, 8, 3)
    for dtype in "uint8", "int8", "uint16", "int16":
        assert_agree(lambda tf, values: tf.cast(values, dtype), beyond)  # noqa: B023
