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
    from feedline import ext, image, text
    from feedline._api.csv import read_csv
    from feedline._api.folders import read_text_folder
    from feedline._api.images import read_cifar, read_image_folder, read_mnist
    from feedline._api.lines import read_fixed_length, read_jsonl, read_text
    from feedline._api.parquet import read_parquet
    from feedline._api.tools.contact_sheets import contact_sheet
    from feedline._api.tools.conversion import convert
    from feedline._api.tools.indexing import build_index
    from feedline._api.tools.inputs import read
    from feedline._api.tools.inspection import inspect, stats
    from feedline._api.tools.recovery import repair
    from feedline._api.tools.results import (
        ColumnStats,
        ConvertResult,
        IndexResult,
        InspectResult,
        RepairResult,
        SheetResult,
        StatsResult,
        VerifyResult,
    )
    from feedline._api.tools.verification import verify
    from feedline._formats.mindrecord.writer import MindRecordWriter
    from feedline._formats.tfrecord.writer import TFRecordWriter
    from feedline._protocols.adapter import FeatureInfo
    from feedline._protocols.recovery import Fault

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
        "build_index": "_api.tools.indexing",
        "contact_sheet": "_api.tools.contact_sheets",
        "convert": "_api.tools.conversion",
        **dict.fromkeys(["inspect", "stats"], "_api.tools.inspection"),
        "read": "_api.tools.inputs",
        "repair": "_api.tools.recovery",
        "verify": "_api.tools.verification",
        **dict.fromkeys(["ColumnStats", "ConvertResult", "IndexResult", "InspectResult"], "_api.tools.results"),
        **dict.fromkeys(["RepairResult", "SheetResult", "StatsResult", "VerifyResult"], "_api.tools.results"),
        "Fault": "_protocols.recovery",
        "FeatureInfo": "_protocols.adapter",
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
    "ColumnStats",
    "ConvertResult",
    "CorruptRecordError",
    "Dataset",
    "ExistsError",
    "Fault",
    "FeatureInfo",
    "FeedlineError",
    "FeedlineWarning",
    "Field",
    "IndexResult",
    "InspectResult",
    "InvalidValueError",
    "MindRecordWriter",
    "MissingColumnWarning",
    "MissingExtraError",
    "NoFilesError",
    "NotAFolderError",
    "PlanError",
    "RefusedError",
    "RepairResult",
    "SchemaError",
    "SheetResult",
    "StatsResult",
    "StoreError",
    "TFRecordWriter",
    "VerifyResult",
    "build_index",
    "concat",
    "contact_sheet",
    "convert",
    "ext",
    "from_arrays",
    "from_source",
    "image",
    "infer_schema",
    "inspect",
    "interleave",
    "mix",
    "range",
    "read",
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
    "repair",
    "stats",
    "text",
    "verify",
    "zip",
]
