"""Fast, exact training data from TFRecord and MindRecord files, without the frameworks.

The names here are the whole public API, with the `feedline` command.
"""

import importlib as _importlib
import typing as _typing

from feedline._api.combining import concat, interleave, mix, zip
from feedline._api.dataset import Dataset
from feedline._api.memory import from_arrays, from_source, range
from feedline._api.records import infer_schema, read_mindrecord, read_tfrecord
from feedline._columns.schema import Field
from feedline.errors import (
    CorruptRecordError,
    ExistsError,
    FeedlineError,
    FeedlineWarning,
    InvalidValueError,
    MissingColumnWarning,
    MissingExtraError,
    NoFilesError,
    NotAFolderError,
    PlanError,
    RefusedError,
    SchemaError,
    StoreError,
)

if _typing.TYPE_CHECKING:
    from feedline import image, text
    from feedline._api.csv import read_csv
    from feedline._api.folders import read_text_folder
    from feedline._api.images import read_cifar, read_image_folder, read_mnist
    from feedline._api.lines import read_fixed_length, read_jsonl, read_text
    from feedline._api.parquet import read_parquet
    from feedline._formats.mindrecord.writer import MindRecordWriter
    from feedline._formats.tfrecord.writer import TFRecordWriter

    __version__: str
else:
    # These load on first use, so that a process gets its first batch of records soon after NumPy has loaded.
    _HOMES = {
        "MindRecordWriter": "_formats.mindrecord.writer",
        "TFRecordWriter": "_formats.tfrecord.writer",
        "read_text_folder": "_api.folders",
        **dict.fromkeys(["read_cifar", "read_image_folder", "read_mnist"], "_api.images"),
        **dict.fromkeys(["read_fixed_length", "read_jsonl", "read_text"], "_api.lines"),
        "read_csv": "_api.csv",
        "read_parquet": "_api.parquet",
    }

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return _importlib.import_module("importlib.metadata").version("feedline")
        if name not in __all__:
            raise AttributeError(f"module 'feedline' has no attribute {name!r}")
        module = _importlib.import_module(f"feedline.{_HOMES.get(name, name)}")
        return getattr(module, name) if name in _HOMES else module

    def __dir__() -> list[str]:
        return list(__all__)


__all__ = [
    "CorruptRecordError",
    "Dataset",
    "ExistsError",
    "FeedlineError",
    "FeedlineWarning",
    "Field",
    "InvalidValueError",
    "MindRecordWriter",
    "MissingColumnWarning",
    "MissingExtraError",
    "NoFilesError",
    "NotAFolderError",
    "PlanError",
    "RefusedError",
    "SchemaError",
    "StoreError",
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
