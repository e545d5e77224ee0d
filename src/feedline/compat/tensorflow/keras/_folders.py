"""Keras's readers of folders that have a subfolder for each class."""

from __future__ import annotations

import sys
from typing import Any

from feedline.compat import tensorflow as tf
from feedline.compat.tensorflow.keras._listing import Listing, check_choice, check_format

_CHANNELS = {"grayscale": 1, "rgb": 3, "rgba": 4}
_METHODS = "bilinear", "nearest", "bicubic", "area", "lanczos3", "lanczos5", "gaussian", "mitchellcubic"


def image_dataset_from_directory(
    directory: Any,
    labels: Any = "inferred",
    label_mode: str | None = "int",
    class_names: Any = None,
    color_mode: str = "rgb",
    batch_size: int | None = 32,
    image_size: Any = (256, 256),
    shuffle: bool = True,
    seed: int | None = None,
    validation_split: float | None = None,
    subset: str | None = None,
    interpolation: str = "bilinear",
    follow_links: bool = False,
    crop_to_aspect_ratio: bool = False,
    pad_to_aspect_ratio: bool = False,
    data_format: str | None = None,
    format: str = "tf",
    verbose: bool = True,
) -> Any:
    """Batches of resized images and their labels. The dataset has `class_names` and `file_paths`."""
    size, method = (image_size,) * 2 if isinstance(image_size, int) else image_size, interpolation.lower()
    if not isinstance(size, list | tuple) or len(size) != 2:
        raise ValueError(f"image_size must be (height, width); got {image_size!r}")
    if crop_to_aspect_ratio and pad_to_aspect_ratio:
        raise ValueError("set only one of crop_to_aspect_ratio and pad_to_aspect_ratio")
    keras = sys.modules.get("keras")
    layout = str(data_format or (keras.config.image_data_format() if keras else "channels_last")).lower()
    check_choice("color_mode", color_mode, list(_CHANNELS))
    check_choice("interpolation", method, _METHODS)
    check_choice("data_format", layout, ("channels_last", "channels_first"))
    check_format(format)

    def load_image(name: Any) -> Any:
        image = tf.io.decode_image(tf.io.read_file(name), _CHANNELS[color_mode], expand_animations=False)
        if pad_to_aspect_ratio:
            image = tf.image.resize_with_pad(image, size[0], size[1], method)
        else:
            image = tf.image.resize(_centre(image, *size) if crop_to_aspect_ratio else image, size, method)
        image.set_shape((*size, _CHANNELS[color_mode]))
        return tf.transpose(image, (2, 0, 1)) if layout == "channels_first" else image

    made = Listing(
        directory, labels, label_mode, class_names, batch_size, shuffle, seed, validation_split, subset, follow_links,
        verbose,
    ).datasets("images", (".bmp", ".gif", ".jpeg", ".jpg", ".png"), load_image)  # fmt: skip
    return made if subset == "both" else made[0]


def _centre(image: Any, height: int, width: int) -> Any:
    """The largest window in the middle that has these proportions."""
    rows, columns = tf.shape(image)[0], tf.shape(image)[1]
    tall = tf.clip_by_value(tf.cast(tf.cast(columns * height, "float32") / width, "int32"), 1, rows)
    wide = tf.clip_by_value(tf.cast(tf.cast(rows * width, "float32") / height, "int32"), 1, columns)
    return tf.slice(image, [(rows - tall) // 2, (columns - wide) // 2, 0], [tall, wide, -1])


def text_dataset_from_directory(
    directory: Any,
    labels: Any = "inferred",
    label_mode: str | None = "int",
    class_names: Any = None,
    batch_size: int | None = 32,
    max_length: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    validation_split: float | None = None,
    subset: str | None = None,
    follow_links: bool = False,
    format: str = "tf",
    verbose: bool = True,
) -> Any:
    """Batches of the bytes of .txt files, cut to `max_length`, and their labels. The dataset has `class_names`."""
    check_format(format)

    def load_text(name: Any) -> Any:
        text = tf.io.read_file(name)
        return text if max_length is None else tf.strings.substr(text, 0, max_length)

    made = Listing(
        directory, labels, label_mode, class_names, batch_size, shuffle, seed, validation_split, subset, follow_links,
        verbose,
    ).datasets("text files", (".txt",), load_text)  # fmt: skip
    return made if subset == "both" else made[0]


def audio_dataset_from_directory(
    directory: Any,
    labels: Any = "inferred",
    label_mode: str | None = "int",
    class_names: Any = None,
    batch_size: int | None = 32,
    sampling_rate: int | None = None,
    output_sequence_length: int | None = None,
    ragged: bool = False,
    shuffle: bool = True,
    seed: int | None = None,
    validation_split: float | None = None,
    subset: str | None = None,
    follow_links: bool = False,
    format: str = "tf",
    verbose: bool = True,
) -> Any:
    """Batches of the samples of .wav files, [samples, channels], and their labels. The dataset has `class_names`.

    Nothing is resampled: a file whose rate is not `sampling_rate` is an error.
    """
    check_format(format)
    if ragged and output_sequence_length is not None:
        raise ValueError("set only one of ragged and output_sequence_length")
    if sampling_rate is not None and (not isinstance(sampling_rate, int) or sampling_rate <= 0):
        raise ValueError(f"sampling_rate must be an integer above 0; got {sampling_rate!r}")

    def load_audio(name: Any) -> Any:
        audio, rate = tf.audio.decode_wav(tf.io.read_file(name), desired_samples=output_sequence_length or -1)
        if sampling_rate is not None:
            remedy = "feedline does not resample, so convert the file or call this function of real Keras"
            tf.debugging.Assert(tf.equal(rate, sampling_rate), [name, "has the sampling rate", rate, remedy])
        return tf.RaggedTensor.from_tensor(audio) if ragged else audio

    made = Listing(
        directory, labels, label_mode, class_names, batch_size, shuffle, seed, validation_split, subset, follow_links,
        verbose,
    ).datasets("audio files", (".wav",), load_audio, padded=output_sequence_length is None and not ragged)  # fmt: skip
    return tuple(made) if subset == "both" else made[0]
