"""`tf.io`."""

from feedline.compat.tensorflow._graph.failures import missing_from as _missing_from
from feedline.compat.tensorflow._image.codecs import decode_and_crop_jpeg as decode_and_crop_jpeg
from feedline.compat.tensorflow._image.codecs import decode_bmp as decode_bmp
from feedline.compat.tensorflow._image.codecs import decode_gif as decode_gif
from feedline.compat.tensorflow._image.codecs import decode_image as decode_image
from feedline.compat.tensorflow._image.codecs import decode_jpeg as decode_jpeg
from feedline.compat.tensorflow._image.codecs import decode_png as decode_png
from feedline.compat.tensorflow._image.codecs import decode_webp as decode_webp
from feedline.compat.tensorflow._image.codecs import encode_jpeg as encode_jpeg
from feedline.compat.tensorflow._image.codecs import encode_png as encode_png
from feedline.compat.tensorflow._image.codecs import extract_jpeg_shape as extract_jpeg_shape
from feedline.compat.tensorflow._image.codecs import is_jpeg as is_jpeg
from feedline.compat.tensorflow._ops.csv_lines import decode_csv as decode_csv
from feedline.compat.tensorflow._ops.features import FixedLenFeature as FixedLenFeature
from feedline.compat.tensorflow._ops.features import FixedLenSequenceFeature as FixedLenSequenceFeature
from feedline.compat.tensorflow._ops.features import RaggedFeature as RaggedFeature
from feedline.compat.tensorflow._ops.features import SparseFeature as SparseFeature
from feedline.compat.tensorflow._ops.features import VarLenFeature as VarLenFeature
from feedline.compat.tensorflow._ops.files import matching_files as matching_files
from feedline.compat.tensorflow._ops.files import read_file as read_file
from feedline.compat.tensorflow._ops.files import write_file as write_file
from feedline.compat.tensorflow._ops.parsing import parse_example as parse_example
from feedline.compat.tensorflow._ops.parsing import parse_sequence_example as parse_sequence_example
from feedline.compat.tensorflow._ops.parsing import parse_single_example as parse_single_example
from feedline.compat.tensorflow._ops.parsing import parse_single_sequence_example as parse_single_sequence_example
from feedline.compat.tensorflow._ops.record_files import TFRecordOptions as TFRecordOptions
from feedline.compat.tensorflow._ops.record_files import TFRecordWriter as TFRecordWriter
from feedline.compat.tensorflow._ops.serialization import decode_base64 as decode_base64
from feedline.compat.tensorflow._ops.serialization import decode_compressed as decode_compressed
from feedline.compat.tensorflow._ops.serialization import decode_raw as decode_raw
from feedline.compat.tensorflow._ops.serialization import encode_base64 as encode_base64
from feedline.compat.tensorflow._ops.serialization import parse_tensor as parse_tensor
from feedline.compat.tensorflow._ops.serialization import serialize_tensor as serialize_tensor
from feedline.compat.tensorflow.io import gfile as gfile

__getattr__ = _missing_from("tf.io")
