"""`tf.keras` with no framework: its readers work, and the rest says what is missing."""

import importlib.util

import numpy as np
import pytest

import feedline.compat.tensorflow as tf
from feedline.compat.tensorflow.keras import utils


@pytest.fixture
def folder(tmp_path):
    for number in range(10):
        name = tmp_path / ("odd" if number % 2 else "even") / str(number)
        name.parent.mkdir(exist_ok=True)
        name.with_suffix(".txt").write_text(str(number))
        name.with_suffix(".png").write_bytes(tf.io.encode_png(np.full((4, 6, 3), number, np.uint8)).numpy())
        name.with_suffix(".wav").write_bytes(tf.audio.encode_wav(np.full((number + 1, 1), 0.5), 8000).numpy())
    return tmp_path


def test_a_split_has_every_file_once_with_its_label(folder):
    parts = utils.image_dataset_from_directory(folder, image_size=2, validation_split=0.3, subset="both", seed=1)
    rows = [[(int(image.max()), label) for image, label in part.unbatch().as_numpy_iterator()] for part in parts]
    assert list(map(len, rows)) == [7, 3]
    assert sorted(rows[0] + rows[1]) == [(number, number % 2) for number in range(10)]
    assert parts[0].class_names == ["even", "odd"]
    assert [int(path[-5]) for path in parts[1].file_paths] == [number for number, _ in rows[1]]


def test_given_labels_follow_their_files_through_the_shuffle(folder):
    labels = [0, 2, 4, 6, 8, 1, 3, 5, 7, 9]
    texts, found = next(utils.text_dataset_from_directory(folder, labels).as_numpy_iterator())
    assert list(map(int, texts)) == found.tolist() != labels


def test_sounds_are_padded_and_never_taken_at_the_wrong_rate(folder):
    sounds, _ = next(utils.audio_dataset_from_directory(folder, sampling_rate=8000).as_numpy_iterator())
    assert sorted(sounds.sum(axis=(1, 2))) == [count / 2 for count in range(1, 11)]
    with pytest.raises(tf.errors.InvalidArgumentError, match="does not resample"):
        list(utils.audio_dataset_from_directory(folder, sampling_rate=16000))


def test_windows():
    windows, targets = next(iter(tf.keras.preprocessing.timeseries_dataset_from_array(range(7), range(9), 2, 2, 3)))
    assert (windows.numpy().tolist(), targets.numpy().tolist()) == ([[0, 3], [2, 5]], [0, 2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"validation_split": 0.2, "subset": "training"}, "needs a seed"),
        ({"subset": "training"}, "both validation_split and subset"),
        ({"labels": [0]}, "1 labels, but 10 files"),
        ({"class_names": ["odd", "prime"]}, "among the subfolders"),
        ({"class_names": ["odd"], "label_mode": "binary"}, "exactly 2 classes"),
        ({"validation_split": 0.01, "subset": "both", "seed": 0}, "No validation text files"),
    ],
)
def test_wrong_arguments(folder, options, message):
    with pytest.raises(ValueError, match=message):
        utils.text_dataset_from_directory(folder, **options)


@pytest.mark.skipif(importlib.util.find_spec("tensorflow") is not None, reason="TensorFlow is installed")
def test_the_rest_of_keras_needs_tensorflow():
    assert not hasattr(tf.keras, "layers") and not hasattr(tf, "Variable")
    with pytest.raises(NotImplementedError, match="pip install tensorflow"):
        tf.keras.Sequential()
    with pytest.raises(ImportError, match="pip install tensorflow"):
        from feedline.compat.tensorflow.keras import layers  # noqa: F401
