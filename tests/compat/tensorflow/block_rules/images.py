import io

import numpy as np
from PIL import Image

import feedline.compat.tensorflow as tf


def even(rng):
    return rng.integers(256, size=(9, 12, 3), dtype=np.uint8)


def uneven(rng):
    return rng.integers(256, size=(*rng.integers(9, 40, 2), 3), dtype=np.uint8)


def encoded(rng, formats=("JPEG",)):
    file = io.BytesIO()
    Image.fromarray(uneven(rng)).save(file, rng.choice(formats))
    return file.getvalue()


def mixed(rng):
    return encoded(rng, ("JPEG", "PNG"))


def normalized(data):
    return (tf.image.resize(tf.io.decode_jpeg(data, 3), (7, 8)) - [120, 110, 100]) / [58.4, 57.1, 57.4]


def distorted(data):
    begin, size, _ = tf.image.sample_distorted_bounding_box(tf.io.extract_jpeg_shape(data), [[[0.0, 0, 1, 1]]])
    image = tf.io.decode_and_crop_jpeg(data, [begin[0], begin[1], size[0], size[1]], channels=3)
    image = tf.image.resize(tf.image.convert_image_dtype(image, tf.float32), (6, 6), "bicubic")
    return tf.image.random_brightness(tf.image.random_flip_left_right(image), 0.2), tf.io.is_jpeg(data)


def two_views(data):
    image = tf.io.decode_image(data, expand_animations=False)
    small = tf.image.resize(tf.image.flip_up_down(image), (5, 5), "nearest")
    floats = tf.cast(small, tf.float32)
    crop = tf.ensure_shape(tf.image.random_crop(image, (8, 8, 3)), (8, 8, 3))
    return image, crop, small + 1, 2 * floats, 1 - floats, floats * floats, tf.cast(image, tf.float32), image[..., :1]


def reshaped(image):
    small = tf.image.resize(image, (3, 3))
    by_row = tf.constant([[1.0], [2], [3]])
    return (
        small * by_row,
        tf.reshape(small, (3, 3, 3)),
        tf.reshape(small, (9, 3)),
        tf.slice(small, [0, 0, 1], [2, 2, 2]),
    )


def too_large(data):
    return tf.image.random_crop(tf.io.decode_jpeg(data), (20, 20, 3))


def moved(image):
    image = tf.image.random_crop(tf.image.resize_with_crop_or_pad(image, 12, 10), (8, 8, 3))
    return tf.image.rot90(tf.image.random_flip_left_right(image)), tf.image.random_flip_up_down([image, image])


def coloured(image):
    image = tf.image.convert_image_dtype(image, tf.float32)
    changed = tf.image.random_saturation(tf.image.random_contrast(image, 0.5, 1.5), 0.5, 2)
    return tf.image.per_image_standardization(changed), tf.image.hsv_to_rgb(
        tf.image.rgb_to_hsv(tf.image.rgb_to_yuv(image))
    )


CASES = [
    *((function, encoded) for function in (normalized, distorted, two_views, too_large)),
    *((function, mixed) for function in (normalized, two_views)),
    *((function, make) for function in (reshaped, moved, coloured) for make in (even, uneven)),
]
