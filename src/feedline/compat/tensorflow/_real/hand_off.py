"""The layer's datasets as real ones."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from feedline.compat.tensorflow._data.base import UNKNOWN, DatasetNode
from feedline.compat.tensorflow._real.conversion import to_real


def real_dataset(dataset: DatasetNode) -> Any:
    """A `tf.data.Dataset` with the same elements, specs and cardinality. Each of its passes is one of `dataset`."""
    real = tf.data.Dataset.from_generator(lambda: map(to_real, dataset), output_signature=to_real(dataset.element_spec))
    count = dataset._now().count()
    return real if count == UNKNOWN else real.apply(tf.data.experimental.assert_cardinality(count))
