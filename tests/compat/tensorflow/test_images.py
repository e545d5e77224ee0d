"""What the TensorFlow layer does with images, beyond the recorded programs."""

import io

import numpy as np
import pytest
import simplejpeg
from PIL import Image

import feedline as fl
import feedline.compat.tensorflow as tf
from feedline import _core


def jpeg(seed):
    rng, file = np.random.default_rng(seed), io.BytesIO()
    Image.fromarray(rng.integers(256, size=(*rng.integers(60, 120, 2), 3), dtype=np.uint8)).save(file, "JPEG")
    return file.getvalue()


def load(data):
    image = tf.image.central_crop(tf.io.decode_jpeg(data, channels=3), 0.7)
    image = tf.image.resize(tf.image.convert_image_dtype(image, tf.uint8), (48, 48))
    return (tf.cast(tf.image.flip_left_right(image), tf.float32) * 0.5 + 1 - [123.7, 116.3, 103.5]) / [58.4, 57.1, 57.4]


def test_a_pipeline_takes_one_pass_over_each_image_and_gives_the_eager_bits(monkeypatch):
    files = [jpeg(seed) for seed in range(6)]
    expected = np.stack([load(data).numpy() for data in files])
    job, passes = _core.image.Job, []
    monkeypatch.setattr(_core.image, "Job", lambda *given: passes.append((len(given[0]), len(given[5]))) or job(*given))
    (batch,) = tf.data.Dataset.from_tensor_slices(files).map(load).batch(6).as_numpy_iterator()
    np.testing.assert_array_equal(batch, expected)
    assert sum(images for images, _ in passes) == 6
    assert {operations for _, operations in passes} == {4}


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: b"", lambda data: b"<html>"])
def test_a_damaged_image_fails_alone(damage):
    images = tf.data.Dataset.from_tensor_slices([jpeg(0), damage(jpeg(1)), jpeg(2)]).map(load)
    with pytest.raises(tf.errors.InvalidArgumentError):
        list(images.batch(3))
    with pytest.warns(fl.FeedlineWarning, match="record 1"):
        (batch,) = images.ignore_errors().batch(3)
    np.testing.assert_array_equal(batch, [load(jpeg(0)).numpy(), load(jpeg(2)).numpy()])


def test_a_truncated_jpeg_is_never_painted_over():
    data = jpeg(0)
    np.testing.assert_array_equal(tf.io.decode_jpeg(data, try_recover_truncated=True), tf.io.decode_jpeg(data))
    with pytest.raises(NotImplementedError, match="try_recover_truncated"):
        tf.io.decode_jpeg(data[:-500], try_recover_truncated=True, acceptable_fraction=0.5)


def test_any_part_of_a_jpeg_has_the_pixels_of_libjpegs_fast_dct():
    rng = np.random.default_rng(0)
    for case in range(150):
        size, channels = rng.integers(1, 70, 2), 1 + 2 * (case % 4 > 0)
        picture = Image.fromarray(rng.integers(0, 256, (*size, 3), np.uint8)).convert("L" if case % 5 == 0 else "RGB")
        picture.save(file := io.BytesIO(), "JPEG", quality=int(rng.integers(1, 101)), subsampling=case % 3)
        top, left = rng.integers(0, size).tolist()
        height, width = rng.integers(1, size - (top, left) + 1).tolist()
        whole = simplejpeg.decode_jpeg(file.getvalue(), "RGB" if channels == 3 else "GRAY", fastdct=True)
        files = tf.data.Dataset.from_tensor_slices([file.getvalue()] * 2)
        parts = files.map(
            lambda data, box=(top, left, height, width), c=channels: tf.io.decode_and_crop_jpeg(data, box, c)
        )
        for part in parts:
            np.testing.assert_array_equal(part, whole[top : top + height, left : left + width])
