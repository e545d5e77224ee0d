"""Datasets of record files."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from feedline._api.column_check import warn_of_missing
from feedline._api.dataset import Dataset
from feedline._columns.schema import Field, UserSchema, column_names, user_schema
from feedline._formats.tfrecord.source import TFRecordSource
from feedline._io.paths import Files, PathLike
from feedline._plan.nodes import Read


def read_tfrecord(
    files: Files,
    schema: UserSchema | PathLike | None = None,
    columns: str | Sequence[str] | None = None,
    *,
    payload: str = "auto",
    compression: str | None = "auto",
    on_corrupt: str = "raise",
) -> Dataset:
    """The records of TFRecord files, in order, decoded on all cores with every checksum verified.

    `files` is a path, a folder, a glob or a list of those. `schema` is a dict such as `{"ids": "int64[800]"}` or
    the path of a MindSpore JSON schema; without one, each feature is a 1-D array as stored. `payload` is "example",
    "sequence_example", "auto" for whichever a record is, or "raw". Damage raises CorruptRecordError after the good rows
    before it, or with `on_corrupt="skip"` is passed over and counted.
    """
    columns = None if columns is None else column_names(columns)
    source = TFRecordSource(files, schema, columns, payload, compression, on_corrupt)
    if columns is not None and source.schema is None:
        warn_of_missing(source, columns, lambda records: source.infer_schema(records).names)
    dataset = Dataset(Read(source))
    return dataset if source.row_limit is None else dataset.take(source.row_limit)


def read_mindrecord(
    files: Files,
    columns: str | Sequence[str] | None = None,
    *,
    where: Mapping[str, Any] | None = None,
    key: str | bytes | None = None,
    on_corrupt: str = "raise",
) -> Dataset:
    """The rows of MindRecord files, shard after shard, decoded on all cores. The `.db` files are not needed.

    One shard's path opens its whole set, even after renaming; a list opens exactly those files.
    `where={"label": [3, 4]}` keeps the rows whose scalars have one of the given values, and the result still seeks.
    `key` opens AES-GCM files. Damage raises CorruptRecordError after the good rows before it, or with
    `on_corrupt="skip"` is passed over and counted. The format has no checksum, so a changed value goes unnoticed.
    """
    from feedline._formats.mindrecord.source import MindRecordSource

    return Dataset(Read(MindRecordSource(files, columns, where, key, on_corrupt)))


def infer_schema(files: Files) -> dict[str, str | Field]:
    """Scan every record of TFRecord files, and return a schema under which they all read without loss."""
    return user_schema(TFRecordSource(files).infer_schema().schema())
