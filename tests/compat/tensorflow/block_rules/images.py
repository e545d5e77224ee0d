import functools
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


def floats(rng):
    return rng.random((9, 12, 3), np.float32)


def batches(rng):
    return rng.integers(256, size=(2, 9, 12, 3), dtype=np.uint8)


def sometimes(change, image):
    return tf.cond(tf.random.uniform([]) < 0.5, lambda: change(image), lambda: image)


def as_image(value):
    return tf.io.decode_jpeg(value, 3) if value.dtype == tf.string else value


def lowered(value):
    """As the graphs of TensorFlow's own functions have it."""
    image = sometimes(lambda each: tf.reverse(each, [1]), as_image(value))
    image = tf.squeeze(tf.image.resize(tf.expand_dims(image, 0), tf.shape(image)[:2] + 2, "bicubic"), [0])
    image = sometimes(lambda each: tf.image.resize([each], (10, 11))[0], image)
    return tf.slice(image, tf.random.uniform([3], 0, 2, tf.int32) * [1, 1, 0], [8, 9, -1]), image[None], tf.shape(image)


def round_trips(value):
    image = tf.image.resize(as_image(value), (11, 13), "lanczos3") * 1.3 - 20
    clipped = tf.cast(tf.clip_by_value(image, 0, 255), tf.uint8)
    again = tf.cast(tf.image.random_flip_left_right(clipped[1:-1, 2:]), tf.float32)
    limited = tf.maximum(3.0, tf.minimum(image, [200, 100, 50]))
    return (
        clipped,
        tf.cast(image, tf.uint8),
        1 - again / 255,
        tf.saturate_cast(image, tf.uint8),
        limited,
        tf.image.resize(clipped, (4, 4)),
    )


def subscripted(value):
    image, at = as_image(value), tf.random.uniform([], -4, 5, tf.int32)
    return image[at:], image[:, :at], image[..., ::-1, :], image[::-1, at : at + 3], image[..., ::-1], image[::2]


def padded(value):
    image, margin = as_image(value), tf.random.uniform([], 0, 9, tf.int32)
    widths = [*[[0, 0]] * (len(image.shape) - 3), [margin, 2], [0, margin], [0, 0]]
    flipped = tf.image.random_flip_left_right(image)
    return [tf.pad(flipped, widths, mode, 7)[..., 1:, :, :] for mode in ("CONSTANT", "REFLECT", "SYMMETRIC")]


def overpadded(value):
    return tf.pad(as_image(value), [[tf.random.uniform([], 8, 11, tf.int32), 0], [0, 0], [0, 0]], "REFLECT")


def jittered(value):
    image = tf.image.convert_image_dtype(as_image(value), tf.float32)
    for change in (
        lambda each: tf.image.random_hue(each, 0.3),
        lambda each: tf.image.random_contrast(each, 0.5, 1.5),
        tf.image.flip_left_right,
        lambda each: each * tf.random.uniform([3]),
        lambda each: tf.image.random_saturation(each, 0.5, 1.5),
        lambda each: tf.image.grayscale_to_rgb(tf.image.rgb_to_grayscale(each)),
    ):
        image = tf.clip_by_value(sometimes(change, image), 0, 1)
    return image - tf.broadcast_to([0.1, 0.2, 0.3], tf.shape(image))


def scaled_by_place(image):
    image = tf.cast(image, tf.float32)
    each = tf.random.uniform([*image.shape[:-3], 1, 1, 3])
    return image * each, image - np.ones((9, 12, 3), np.float32).cumsum(0), image / np.full((12, 3), 3, np.float32)


def filtered(value):
    image = tf.cast(as_image(value), tf.float32)[None]
    patches = tf.image.extract_patches(image, [1, 3, 2, 1], [1, 2, 2, 1], [1, 1, 2, 1], "SAME")
    return tf.nn.depthwise_conv2d(image, tf.random.uniform([2, 3, 3, 2]), [1, 2, 2, 1], "SAME"), patches


def paired(value):
    image = tf.cast(as_image(value), tf.float32)
    halves = [tf.image.resize(half, (10, 11), "nearest") for half in (image[:, :4], image[:, 4:])]
    pair = sometimes(tf.image.flip_left_right, tf.image.random_crop(tf.stack(halves), (2, 8, 9, 3)))
    return pair[0] - 1, pair[-1, 2:], pair, tf.stack([image, image * 2])[1], tf.concat(halves, -1)


def turned(value):
    image = tf.image.rot90(as_image(value), tf.random.uniform([], -2, 6, tf.int32))
    grey = tf.image.rgb_to_grayscale(image)
    return image, tf.image.transpose(image), tf.image.rot90(image, 3), tf.concat([image, grey], 2)


def looped(value):
    def step(turn, image):
        changes = tf.image.flip_up_down, lambda each: each[1:] * 0.5, lambda each: tf.image.resize(each, (9, 8))
        branches = [functools.partial(change, image) for change in changes]
        return turn + 1, tf.switch_case(tf.random.uniform([], 0, 3, tf.int32), branches)

    first, turns = tf.cast(as_image(value), tf.float32), tf.random.uniform([], 0, 4, tf.int32)
    return tf.while_loop(lambda turn, _: turn < turns, step, [0, first])[1], first


CASES = [
    *(
        (function, make)
        for function in (
            lowered,
            round_trips,
            subscripted,
            padded,
            overpadded,
            jittered,
            filtered,
            paired,
            turned,
            looped,
        )
        for make in (even, uneven, floats, encoded, mixed)
    ),
    *((function, batches) for function in (subscripted, padded, jittered, coloured, scaled_by_place)),
    (scaled_by_place, even),
    *((function, encoded) for function in (normalized, distorted, two_views, too_large)),
    *((function, mixed) for function in (normalized, two_views)),
    *((function, make) for function in (reshaped, moved, coloured) for make in (even, uneven)),
]
