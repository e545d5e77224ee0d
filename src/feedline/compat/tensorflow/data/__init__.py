"""`tf.data`."""

from feedline.compat.tensorflow._data.base import AUTOTUNE as AUTOTUNE
from feedline.compat.tensorflow._data.base import INFINITE as _INFINITE
from feedline.compat.tensorflow._data.base import UNKNOWN as _UNKNOWN
from feedline.compat.tensorflow._data.base import DatasetSpec as DatasetSpec
from feedline.compat.tensorflow._data.dataset import Dataset as Dataset
from feedline.compat.tensorflow._data.files import FixedLengthRecordDataset as FixedLengthRecordDataset
from feedline.compat.tensorflow._data.files import TextLineDataset as TextLineDataset
from feedline.compat.tensorflow._data.files import TFRecordDataset as TFRecordDataset
from feedline.compat.tensorflow._data.iterators import NumpyIterator as NumpyIterator
from feedline.compat.tensorflow._data.iterators import OwnedIterator as _OwnedIterator
from feedline.compat.tensorflow._data.options import Options as Options
from feedline.compat.tensorflow._data.options import ThreadingOptions as ThreadingOptions
from feedline.compat.tensorflow._graph.failures import missing_from as _missing_from
from feedline.compat.tensorflow.data import experimental as experimental

INFINITE_CARDINALITY = _INFINITE
Iterator = _OwnedIterator
UNKNOWN_CARDINALITY = _UNKNOWN
__getattr__ = _missing_from("tf.data")
