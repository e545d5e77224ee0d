"""Fast, exact training data from TFRecord and MindRecord files, without the frameworks.

The names here are the whole public API, with the `feedline` command.
"""

from feedline import image, text
from feedline._columns.schema import Field
from feedline._formats.mindrecord.writer import MindRecordWriter
from feedline._formats.tfrecord.writer import TFRecordWriter
from feedline.dataset import Dataset
from feedline.errors import CorruptRecordError, FeedlineError, FeedlineWarning, SchemaError
from feedline.sources.combining import concat, interleave, mix, zip
from feedline.sources.folders import read_text_folder
from feedline.sources.images import read_cifar, read_image_folder, read_mnist
from feedline.sources.lines import read_fixed_length, read_jsonl, read_text
from feedline.sources.memory import from_arrays, from_source, range
from feedline.sources.records import infer_schema, read_mindrecord, read_tfrecord
from feedline.sources.tables import read_csv, read_parquet

__all__ = [
    "CorruptRecordError",
    "Dataset",
    "FeedlineError",
    "FeedlineWarning",
    "Field",
    "MindRecordWriter",
    "SchemaError",
    "TFRecordWriter",
    "concat",
    "from_arrays",
    "from_source",
    "image",
    "infer_schema",
    "interleave",
    "mix",
    "range",
    "read_cifar",
    "read_csv",
    "read_fixed_length",
    "read_image_folder",
    "read_jsonl",
    "read_mindrecord",
    "read_mnist",
    "read_parquet",
    "read_text",
    "read_text_folder",
    "read_tfrecord",
    "text",
    "zip",
]
