"""Images: exact pixels from the decoders, every resize method, colours, and shapes in a trace."""

import io
import zlib

import numpy as np
import tensorflow as tf
from PIL import Image

Dataset = tf.data.Dataset
NOISE = (np.arange(37 * 45 * 4, dtype=np.uint64) ** 3 // 7 % 256).astype(np.uint8).reshape(37, 45, 4)
RGB = NOISE[..., :3]
SMALL = NOISE[20:22, :3, :3]
REAL = SMALL / np.float32(255)
GREY = NOISE[10:15, :6, :1]


def encode(pixels, kind, mode=None, **options):
    image, file = Image.fromarray(pixels), io.BytesIO()
    image.convert(mode or image.mode).save(file, kind, **options)
    return file.getvalue()


def digest(image):
    return image.shape.as_list(), image.dtype.name, zlib.crc32(image.numpy().tobytes())


def flat(image):
    return image.shape.as_list(), tf.reshape(image, [-1])


def outcome(function, *arguments, **options):
    try:
        return digest(function(*arguments, **options))
    except (tf.errors.OpError, ValueError) as error:
        return type(error).__name__


def case_jpeg_pixels_are_exact():
    data = encode(RGB, "JPEG")
    options = [{}, {"channels": 1}, {"ratio": 2}, {"ratio": 8}, {"dct_method": "INTEGER_ACCURATE"}]
    return [digest(tf.io.decode_jpeg(data, **each)) for each in [*options, {"fancy_upscaling": False}]]


def case_jpeg_windows_and_shapes():
    data = encode(RGB, "JPEG", subsampling=0)
    crops = [outcome(tf.io.decode_and_crop_jpeg, data, box, channels=3) for box in ([3, 17, 9, 11], [30, 0, 9, 9])]
    return crops, tf.io.extract_jpeg_shape(data), tf.io.extract_jpeg_shape(encode(RGB, "JPEG", "L"), tf.int64)


def case_png_in_every_layout():
    files = [encode(NOISE, "PNG", mode) for mode in ("RGBA", "RGB", "LA", "L")]
    return [[outcome(tf.io.decode_png, data, channels) for channels in (0, 1, 3, 4)] for data in files]


def case_png_widened_to_sixteen_bits():
    files = [encode(NOISE, "PNG", mode) for mode in ("RGBA", "RGB", "L")]
    return [[outcome(tf.io.decode_png, data, channels, tf.uint16) for channels in (0, 1, 3, 4)] for data in files]


def case_which_decoder_takes_which_format():
    files = [encode(RGB, kind) for kind in ("JPEG", "PNG", "BMP", "TIFF")]
    files.append(encode(RGB[..., 0], "GIF"))
    decoders = tf.io.decode_jpeg, tf.io.decode_png, tf.io.decode_bmp, tf.io.decode_gif, tf.io.decode_image
    webp = tf.io.decode_image(encode(RGB, "WEBP", lossless=True))
    return [[outcome(decode, data) for data in files] for decode in decoders], digest(webp)


def case_decode_image_scales_to_the_dtype():
    files = encode(SMALL, "JPEG"), encode(SMALL, "PNG")
    return [flat(tf.io.decode_image(data, dtype=dtype)) for data in files for dtype in (tf.uint16, tf.float32)]


def case_jpeg_round_trips():
    files = tf.io.encode_jpeg(RGB), tf.io.encode_jpeg(RGB, quality=60, chroma_downsampling=False, progressive=True)
    decoded = [tf.io.decode_jpeg(data).numpy().astype(float) for data in files]
    return [
        round(np.abs(each - RGB).mean() / 4) for each in [*decoded, tf.image.adjust_jpeg_quality(RGB, 30).numpy() * 1.0]
    ]


def case_every_resize_method():
    methods = "bilinear", "nearest", "area", "lanczos3", "lanczos5", "gaussian", "mitchellcubic"
    image = GREY / np.float32(255) + 1
    return [flat(tf.image.resize(image, [2, 7], m, antialias=a)) for m in methods for a in (False, True)]


def case_resize_of_other_dtypes_and_to_the_same_size():
    labels = GREY.astype(np.int64) << 40
    return (
        flat(tf.image.resize(labels, [3, 4], "nearest")),
        flat(tf.image.resize(GREY.astype(np.float64), [2, 2], "bicubic", antialias=True)),
        flat(tf.image.resize(GREY[:2, :3], [2, 3], "gaussian")),
        flat(tf.image.resize_with_pad(GREY[None], 3, 7, "nearest")),
    )


def case_colour_changes():
    image = tf.image
    changes = [(image.adjust_hue, 0.3), (image.adjust_hue, -0.8), (image.adjust_gamma, 0.7)]
    changes += [(image.adjust_saturation, 0.4), (image.adjust_saturation, 3), (image.adjust_contrast, 0.6)]
    changes += [(image.adjust_brightness, -0.2)]
    return [[flat(change(pixels, amount)) for change, amount in changes] for pixels in (REAL, SMALL)]


def case_colour_spaces():
    names = "rgb_to_hsv", "hsv_to_rgb", "rgb_to_yuv", "yuv_to_rgb", "rgb_to_yiq", "yiq_to_rgb"
    return [flat(getattr(tf.image, name)(REAL)) for name in names], digest(tf.image.rgb_to_grayscale(RGB))


def case_crop_and_resize():
    boxes = [[0.1, 0.2, 0.9, 0.7], [1, 1, 0, 0], [-0.3, 0.5, 0.6, 1.4]]
    images = np.stack([GREY, GREY[::-1]])
    requests = ([3, 2], "bilinear"), ([1, 3], "nearest")
    return [flat(tf.image.crop_and_resize(images, boxes, [0, 1, 1], *each, -1)) for each in requests]


def case_boxes_that_do_not_fit():
    image = tf.image
    return [
        outcome(image.crop_to_bounding_box, GREY, 3, 0, 3, 1),
        outcome(image.pad_to_bounding_box, GREY, 1, 0, 5, 6),
        outcome(image.central_crop, GREY, 0),
        outcome(image.random_crop, GREY, [6, 6, 1]),
        outcome(image.resize, GREY, [0, 2]),
        outcome(image.resize, GREY[..., 0], [2, 2]),
        outcome(image.resize, GREY, [2.0, 2.0]),
        outcome(image.flip_left_right, GREY[..., 0]),
    ]


def case_shapes_known_in_a_trace():
    def load(data):
        image = tf.io.decode_jpeg(data, channels=3)
        square = tf.image.resize(image, [8, 8])
        begin, size, _ = tf.image.sample_distorted_bounding_box(tf.shape(image), [[[0.0, 0, 1, 1]]])
        return (
            *(image, square, tf.io.decode_image(data, 3, expand_animations=False), tf.io.decode_gif(data)),
            *(tf.image.random_crop(image, [4, 5, 3]), tf.image.resize_with_pad(image, 4, 5)),
            *(tf.image.resize_with_crop_or_pad(image, 4, 5), tf.image.central_crop(square, 0.5)),
            *(tf.image.central_crop(image, 0.5), tf.image.rgb_to_grayscale(image)),
        )

    return [spec.shape.as_list() for spec in Dataset.from_tensors(b"").map(load).element_spec]


def case_a_pipeline_over_images_of_several_sizes():
    def load(data):
        image = tf.image.central_crop(tf.io.decode_jpeg(data, channels=3), 0.8)
        image = tf.image.resize(tf.image.convert_image_dtype(image, tf.float32), [2, 2])
        return (tf.image.flip_left_right(image) - [0.1, 0.2, 0.3]) / 0.25 + 2

    files = [encode(RGB, "JPEG"), encode(RGB[:20, :9], "JPEG", "L"), encode(RGB[:11], "JPEG")]
    return [flat(batch) for batch in Dataset.from_tensor_slices(files).map(load).batch(3)]


def case_distorted_boxes_keep_to_their_limits():
    def sample(_):
        box = [[[0.4, 0.4, 0.6, 0.6]]]
        return tf.image.sample_distorted_bounding_box([100, 200, 3], box, min_object_covered=1.0, area_range=[0.2, 0.5])

    begin, size, box = next(Dataset.range(400).map(sample).batch(400).as_numpy_iterator())
    area, end = size[:, 0] * size[:, 1], begin + size
    facts = (
        4000 <= area.min() < 5000 and 9000 < area.max() <= 10000,
        (begin[:, :2] <= [40, 80]).all() and (end[:, :2] >= [60, 120]).all() and (end[:, :2] <= [100, 200]).all(),
        np.allclose(box[:, 0, 0, :2] * [100, 200], begin[:, :2], atol=1e-3),
    )
    return [bool(fact) for fact in facts], begin[0, 2], size[0, 2]


def case_stateless_changes_follow_their_seed():
    changes = [
        lambda seed: tf.image.stateless_random_crop(RGB, [4, 4, 3], seed),
        lambda seed: tf.image.stateless_random_flip_up_down(np.stack([SMALL] * 20), seed),
        lambda seed: tf.image.stateless_random_hue(RGB, 0.4, seed),
        lambda seed: tf.image.stateless_random_contrast(RGB, 0.2, 0.9, seed),
        lambda seed: tf.image.stateless_random_jpeg_quality(RGB, 10, 90, seed),
    ]
    return [[digest(change((1, 2))) == digest(change(seed)) for seed in ((1, 2), (5, 3))] for change in changes]


def case_stateless_changes_give_the_same_values():
    image, seed = tf.image, (3, 4)
    return (
        digest(image.stateless_random_crop(RGB, [4, 4, 3], seed)),
        digest(image.stateless_random_flip_left_right(np.stack([SMALL] * 20), seed)),
        [digest(image.stateless_random_flip_up_down(SMALL, (number, 1))) for number in range(8)],
        [
            image.stateless_sample_distorted_bounding_box([375, 500, 3], [[[0.2, 0, 1, 0.5]]], (n, 1), 0.5)[:2]
            for n in range(9)
        ],
        flat(image.stateless_random_brightness(REAL, 0.3, seed)),
        flat(image.stateless_random_saturation(REAL, 0.5, 1.5, seed)),
    )
