"""Fast, exact training data from TFRecord and MindRecord files, without the frameworks.

The names here are the whole public API, with the `feedline` command.
"""

import importlib as _importlib
import typing as _typing

from feedline._api.combining import concat, interleave, mix, zip
from feedline._api.dataset import Dataset
from feedline._api.memory import from_arrays, from_source, range
from feedline._api.readers import (
    infer_schema,
    read_cifar,
    read_csv,
    read_files,
    read_fixed_length,
    read_image_folder,
    read_jsonl,
    read_mindrecord,
    read_mnist,
    read_parquet,
    read_text,
    read_text_folder,
    read_tfrecord,
    read_webdataset,
)
from feedline._api.tfds import read_tfds
from feedline._columns.ragged import Ragged
from feedline._columns.schema import Field
from feedline._expr.expr import Expr, col, lit, stack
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
    from feedline import ext, image, text
    from feedline._api.tools.conversion import convert
    from feedline._api.tools.indexing import build_index
    from feedline._api.tools.inspection import inspect, read, stats
    from feedline._api.tools.recovery import repair, verify
    from feedline._api.tools.results import ConvertResult, InspectResult, RepairResult, StatsResult, VerifyResult
    from feedline._formats.mindrecord.writer import MindRecordWriter
    from feedline._formats.tfrecord.writer import TFRecordWriter
    from feedline._protocols.recovery import Fault

    __version__: str
else:
    # These load on first use, so that a process gets its first batch of records soon after NumPy has loaded.
    _HOMES = {
        "MindRecordWriter": "_formats.mindrecord.writer",
        "TFRecordWriter": "_formats.tfrecord.writer",
        "convert": "_api.tools.conversion",
        **dict.fromkeys(["inspect", "read", "stats"], "_api.tools.inspection"),
        **dict.fromkeys(["repair", "verify"], "_api.tools.recovery"),
        "build_index": "_api.tools.indexing",
        **{f"{tool}Result": "_api.tools.results" for tool in ("Convert", "Inspect", "Repair", "Stats", "Verify")},
        "Fault": "_protocols.recovery",
    }

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return _importlib.import_module("importlib.metadata").version("feedline")
        if name not in __all__:
            hint = ". Use fl.from_source or fl.from_arrays" if name.startswith("from_") else ""
            raise AttributeError(f"module 'feedline' has no attribute {name!r}{hint}")
        module = _importlib.import_module(f"feedline.{_HOMES.get(name, name)}")
        return getattr(module, name) if name in _HOMES else module

    def __dir__() -> list[str]:
        return list(__all__)


__all__ = [
    "ConvertResult",
    "CorruptRecordError",
    "Dataset",
    "ExistsError",
    "Expr",
    "Fault",
    "FeedlineError",
    "FeedlineWarning",
    "Field",
    "InspectResult",
    "InvalidValueError",
    "MindRecordWriter",
    "MissingColumnWarning",
    "MissingExtraError",
    "NoFilesError",
    "NotAFolderError",
    "PlanError",
    "Ragged",
    "RefusedError",
    "RepairResult",
    "SchemaError",
    "StatsResult",
    "StoreError",
    "TFRecordWriter",
    "VerifyResult",
    "build_index",
    "col",
    "concat",
    "convert",
    "ext",
    "from_arrays",
    "from_source",
    "image",
    "infer_schema",
    "inspect",
    "interleave",
    "lit",
    "mix",
    "range",
    "read",
    "read_cifar",
    "read_csv",
    "read_files",
    "read_fixed_length",
    "read_image_folder",
    "read_jsonl",
    "read_mindrecord",
    "read_mnist",
    "read_parquet",
    "read_text",
    "read_text_folder",
    "read_tfds",
    "read_tfrecord",
    "read_webdataset",
    "repair",
    "stack",
    "stats",
    "text",
    "verify",
    "zip",
]
