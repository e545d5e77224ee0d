"""`tf.data`."""

from feedline.compat.tensorflow._data.base import AUTOTUNE, DatasetSpec
from feedline.compat.tensorflow._data.base import INFINITE as INFINITE_CARDINALITY
from feedline.compat.tensorflow._data.base import UNKNOWN as UNKNOWN_CARDINALITY
from feedline.compat.tensorflow._data.dataset import Dataset
from feedline.compat.tensorflow._data.files import FixedLengthRecordDataset, TextLineDataset, TFRecordDataset
from feedline.compat.tensorflow._data.iterators import NumpyIterator
from feedline.compat.tensorflow._data.iterators import OwnedIterator as Iterator
from feedline.compat.tensorflow._data.options import Options, ThreadingOptions
from feedline.compat.tensorflow._graph.failures import missing_from
from feedline.compat.tensorflow.data import experimental

__all__ = [
    "AUTOTUNE",
    "INFINITE_CARDINALITY",
    "UNKNOWN_CARDINALITY",
    "Dataset",
    "DatasetSpec",
    "FixedLengthRecordDataset",
    "Iterator",
    "NumpyIterator",
    "Options",
    "TFRecordDataset",
    "TextLineDataset",
    "ThreadingOptions",
    "experimental",
]
__getattr__ = missing_from("tf.data")
