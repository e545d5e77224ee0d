"""Keras's sliding windows over an array."""

from __future__ import annotations

from typing import Any

import numpy as np

from feedline.compat import tensorflow as tf
from feedline.compat.tensorflow._data import elements
from feedline.compat.tensorflow._graph import nest
from feedline.compat.tensorflow.keras._listing import buffer_size, check_format, drawn_seed


def timeseries_dataset_from_array(
    data: Any,
    targets: Any,
    sequence_length: int,
    sequence_stride: int = 1,
    sampling_rate: int = 1,
    batch_size: int | None = 128,
    shuffle: bool = False,
    seed: int | None = None,
    start_index: int | None = None,
    end_index: int | None = None,
    format: str = "tf",
) -> Any:
    """Batches of windows of `data`. The window that starts at row `i` has the target `targets[i]`."""
    check_format(format)
    start, end = start_index or 0, len(data) if end_index is None else end_index
    for name, value, least in (
        ("start_index", start_index or None, 0),
        ("end_index", end_index or None, start + 1),
        ("sampling_rate", sampling_rate, 1),
        ("sequence_stride", sequence_stride, 1),
    ):
        if value is not None and not least <= value < len(data):
            raise ValueError(f"{name} must be at least {least} and below the data's length, {len(data)}; got {value}")
    count = end - start - (sequence_length - 1) * sampling_rate
    starts = np.arange(0, count if targets is None else min(count, len(targets)), sequence_stride)
    if shuffle:
        seed = drawn_seed(seed)
        starts = np.random.RandomState(seed).permutation(starts)
    steps = np.arange(sequence_length) * sampling_rate
    values, labels = (None if each is None else elements.normalized(each[start:end]) for each in (data, targets))

    def windows(first: Any) -> Any:
        taken = nest.map_leaves(lambda each: tf.gather(each, first[..., None] + steps), values)
        return taken if labels is None else (taken, nest.map_leaves(lambda each: tf.gather(each, first), labels))

    dataset = tf.data.Dataset.from_tensor_slices(starts)
    if shuffle:
        dataset = dataset.shuffle(buffer_size(batch_size), seed)
    dataset = dataset.map(windows)
    return dataset if batch_size is None else dataset.batch(batch_size)
