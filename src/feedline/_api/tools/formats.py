"""The one table of the formats that these functions know."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from feedline._api.csv import read_csv, read_csv_typed_by_all_rows
from feedline._api.folders import read_text_folder
from feedline._api.images import read_cifar, read_image_folder, read_mnist
from feedline._api.lines import read_jsonl, read_text
from feedline._api.parquet import read_parquet
from feedline._api.records import read_mindrecord, read_tfrecord
from feedline._formats.cifar.adapter import CifarAdapter
from feedline._formats.csv.adapter import CsvAdapter
from feedline._formats.folders.adapter import ImageFolderAdapter, TextFolderAdapter
from feedline._formats.lines.adapter import JsonlAdapter, TextAdapter
from feedline._formats.mindrecord.adapter import MindRecordAdapter
from feedline._formats.mnist.adapter import MnistAdapter
from feedline._formats.parquet.adapter import ParquetAdapter
from feedline._formats.tfrecord.adapter import TFRecordAdapter
from feedline._io.paths import name_of
from feedline._protocols.adapter import FormatAdapter, Reader, RecordAdapter
from feedline.errors import InvalidValueError


class Format(NamedTuple):
    adapter: type[FormatAdapter]
    read: Reader

    @property
    def has_records(self) -> bool:
        return issubclass(self.adapter, RecordAdapter)


@functools.wraps(read_csv)
def _read_csv(files: Any, schema: Any, columns: Any, *, typed_by_all_rows: bool = False, **options: Any) -> Any:
    if typed_by_all_rows:
        return read_csv_typed_by_all_rows(files, columns, **options)
    return read_csv(files, schema, columns, **options)


# The first to claim a file has it.
FORMATS = {
    "mindrecord": Format(MindRecordAdapter, read_mindrecord),
    "tfrecord": Format(TFRecordAdapter, read_tfrecord),
    "parquet": Format(ParquetAdapter, read_parquet),
    "mnist": Format(MnistAdapter, read_mnist),
    "cifar": Format(CifarAdapter, read_cifar),
    "image-folder": Format(ImageFolderAdapter, read_image_folder),
    "text-folder": Format(TextFolderAdapter, read_text_folder),
    "jsonl": Format(JsonlAdapter, read_jsonl),
    "text": Format(TextAdapter, read_text),
    "csv": Format(CsvAdapter, _read_csv),
}
FALLBACK = FORMATS["tfrecord"]
"""For a file that no format claims. It may be damaged at its start, and if not, this reader says what it looks like."""
WRITABLE = [name for name, format in FORMATS.items() if format.adapter.target]


def by_name(name: str, verb: str, choices: Sequence[str]) -> Format:
    if str(name).lower() not in choices:
        raise InvalidValueError(f"the format to {verb} must be one of {', '.join(choices)}; got {name!r}")
    return FORMATS[name.lower()]


def by_suffix(path: str) -> Format | None:
    name = name_of(path).lower().removesuffix(".gz")
    return next((format for format in FORMATS.values() if name.endswith(format.adapter.suffixes)), None)
