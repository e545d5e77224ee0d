"""The columns that Hive, Spark and pyarrow keep in the names of folders, as in `year=2024/part-0.parquet`."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote_to_bytes

import pyarrow as pa

from feedline._columns.arrow_types import arrow_type
from feedline._columns.schema import CHANGE_TYPE, Field, Schema
from feedline._io.paths import split_query
from feedline.errors import SchemaError

_NULL = b"__HIVE_DEFAULT_PARTITION__"
_PLAIN_INTEGER = re.compile(rb"0|-?[1-9]\d{0,17}")


def partition_values(paths: Sequence[str], schema: Schema | None) -> list[dict[str, Any]]:
    """For each file, an array of one value for each of its partition columns."""
    folders = [split_query(path)[0].split(os.sep)[:-1] for path in paths]
    shared = len(list(itertools.takewhile(lambda level: len(set(level)) == 1, zip(*folders))))
    texts = [_texts(each, shared) for each in folders]
    words = {name for each in texts for name, text in each.items() if not _is_integer(text)}
    fields = {name: Field("str" if name in words else "int64") for each in texts for name in each} | (schema or {})
    return [
        {name: _value(path, name, text, fields[name]) for name, text in each.items()}
        for path, each in zip(paths, texts)
    ]


def _is_integer(text: bytes | None) -> bool:
    return text is None or bool(_PLAIN_INTEGER.fullmatch(text))


def _texts(folders: list[str], shared: int) -> dict[str, bytes | None]:
    # Above a plain folder that holds all the files, a name such as `lr=0.1` is no part of the dataset.
    while shared and "=" in folders[shared - 1][1:]:
        shared -= 1
    pairs = (
        unquote_to_bytes(os.fsencode(part))
        for each in folders[shared:]
        if "=" in each[1:]
        for part in each.split("=", 1)
    )
    return {os.fsdecode(name): None if text == _NULL else text for name, text in zip(pairs, pairs)}


def _value(path: str, name: str, text: bytes | None, field: Field) -> Any:
    value = pa.array([text], pa.binary()).view(pa.string())
    try:
        return value if field.dtype.hasobject or field.shape else value.cast(arrow_type(field))
    except pa.ArrowException:
        problem = f"expected {field}, found {text!r:.60} in its folder's name"
        raise SchemaError(f"{path}: column {name!r}: {problem}", CHANGE_TYPE) from None
