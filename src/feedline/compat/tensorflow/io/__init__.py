"""`tf.io`."""

from feedline.compat.tensorflow._graph.failures import missing_from as _missing_from
from feedline.compat.tensorflow._image.codecs import *  # noqa: F403
from feedline.compat.tensorflow._ops.csv_lines import decode_csv as decode_csv
from feedline.compat.tensorflow._ops.files import matching_files as matching_files
from feedline.compat.tensorflow._ops.files import read_file as read_file
from feedline.compat.tensorflow._ops.files import write_file as write_file
from feedline.compat.tensorflow._ops.parsing import *  # noqa: F403
from feedline.compat.tensorflow._ops.record_files import TFRecordOptions as TFRecordOptions
from feedline.compat.tensorflow._ops.record_files import TFRecordWriter as TFRecordWriter
from feedline.compat.tensorflow._ops.serialization import *  # noqa: F403
from feedline.compat.tensorflow.io import gfile as gfile

__getattr__ = _missing_from("tf.io")
