"""`tf.data`."""

from feedline.compat.tensorflow._data.base import INFINITE as INFINITE_CARDINALITY
from feedline.compat.tensorflow._data.base import UNKNOWN as UNKNOWN_CARDINALITY
from feedline.compat.tensorflow._data.dataset import AUTOTUNE, Dataset
from feedline.compat.tensorflow._data.files import FixedLengthRecordDataset, TextLineDataset, TFRecordDataset
from feedline.compat.tensorflow._graph.failures import missing_from

__all__ = [
    "AUTOTUNE",
    "INFINITE_CARDINALITY",
    "UNKNOWN_CARDINALITY",
    "Dataset",
    "FixedLengthRecordDataset",
    "TFRecordDataset",
    "TextLineDataset",
]
__getattr__ = missing_from("tf.data")
