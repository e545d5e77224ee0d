"""Converters from other formats. Each is a native reader and a native writer."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import feedline as fl
from feedline._internal import Array, PathLike, encode_image, read_csv_typed_by_all_rows
from feedline.compat.mindspore._failures import running, unsupported
from feedline.compat.mindspore.mindrecord import config


class _Converter:
    def __init__(self, source: PathLike, destination: PathLike, partition_number: int = 1) -> None:
        if not isinstance(partition_number, int) or partition_number < 1:
            raise ValueError(f"partition_number must be a positive whole number; got {partition_number!r:.60}")
        self.source, self.destination = os.fsdecode(source), os.fsdecode(destination)
        self.partition_number = partition_number

    def _convert(self) -> None:
        raise NotImplementedError

    def _write(self, rows: fl.Dataset, suffix: str = "", **options: Any) -> None:
        rows.write_mindrecord(self.destination + suffix, shards=self.partition_number, **options)

    def transform(self) -> None:
        """Write the MindRecord files."""
        config._refuse_encrypting()
        with running():
            self._convert()

    run = transform


class CsvToMR(_Converter):
    """The columns of a CSV file that has a header, as int64, float64, int32 (for True and False) or string."""

    def __init__(
        self, source: PathLike, destination: PathLike, columns_list: list[str] | None = None, partition_number: int = 1
    ) -> None:
        super().__init__(source, destination, partition_number)
        self.columns_list = columns_list

    def _convert(self) -> None:
        self._write(read_csv_typed_by_all_rows(self.source, self.columns_list or None, delimiter=","))


class ImageNetToMR(_Converter):
    """`file_name`, `label` and `image` for each JPEG file. A line of `map_file` is a folder's name and its label."""

    def __init__(
        self, map_file: PathLike, image_dir: PathLike, destination: PathLike, partition_number: int = 1
    ) -> None:
        super().__init__(image_dir, destination, partition_number)
        self.map_file = os.fsdecode(map_file)

    def _convert(self) -> None:
        schema = {"file_name": "str", "label": "int32", "image": "bytes"}
        files = list(self._files())
        if not files:
            raise fl.FeedlineError(f"{self.source} has no JPEG file in any folder that {self.map_file} names")
        rows = fl.from_source(files).map(lambda row: {**row, "image": Path(row["file_name"]).read_bytes()})
        self._write(rows, schema=schema, index=["label", "file_name"])

    def _files(self) -> Iterator[dict[str, Any]]:
        absent = []
        for number, line in enumerate(Path(self.map_file).read_text("utf-8-sig").splitlines(), 1):
            if not (words := line.split()):
                continue
            if len(words) < 2 or not words[1].removeprefix("-").isdecimal():
                raise fl.SchemaError(f"{self.map_file}: line {number} must be a folder's name and then a whole number")
            if not os.path.isdir(folder := os.path.join(self.source, words[0])):
                absent.append(folder)
                continue
            for name in sorted(os.listdir(folder)):
                if name.lower().endswith((".jpg", ".jpeg")) and not name.startswith("."):
                    yield {"file_name": os.path.join(folder, name), "label": int(words[1])}
        if absent:
            message = f"{len(absent)} of the folders that {self.map_file} names do not exist, such as {absent[0]}"
            warnings.warn(message, fl.FeedlineWarning, stacklevel=1)


class MnistToMR(_Converter):
    """`label`, and `data` as JPEG, in DESTINATION_train.mindrecord and DESTINATION_test.mindrecord."""

    def _convert(self) -> None:
        for split, rows in {split: fl.read_mnist(self.source, split) for split in ("train", "test")}.items():
            self._write(rows.transform("image", _as_jpeg).rename(image="data"), f"_{split}.mindrecord")


def _as_jpeg(pixels: Array) -> bytes:
    """`fl.image.Encode` takes a less exact DCT, so its pixels would not be those that 0.1.0 stored."""
    return encode_image(pixels.reshape(*pixels.shape[:2], 1), "JPEG", quality=95)


class TFRecordToMR(_Converter):
    """The features of `feature_dict`, whose values are FixedLenFeatures. A `/` in a name becomes `_`."""

    def __init__(
        self,
        source: PathLike,
        destination: PathLike,
        feature_dict: Mapping[str, Any],
        bytes_fields: list[str] | None = None,
    ) -> None:
        super().__init__(source, destination)
        self._schema = {name: _field(name, each, name in (bytes_fields or ())) for name, each in feature_dict.items()}
        for name in bytes_fields or ():
            if name not in self._schema or self._schema[name].type != "bytes":
                raise ValueError(f"bytes_fields has {name!r}, which is not a string feature in feature_dict")

    def _convert(self) -> None:
        names = {name: name.replace("/", "_") for name in self._schema}
        self._write(fl.read_tfrecord(self.source, self._schema).rename(names))


def _field(name: str, feature: Any, is_bytes: bool) -> fl.Field:
    if type(feature).__name__ != "FixedLenFeature":
        raise unsupported(f"converting {name!r}, which is not a FixedLenFeature,")
    kind = feature.dtype.name
    if kind == "string":
        kind = "bytes" if is_bytes else "str"
    return fl.Field(f"{kind}{list(map(int, feature.shape))}", feature.default_value)
