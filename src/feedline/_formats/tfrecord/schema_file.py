"""MindSpore's JSON schema files."""

from __future__ import annotations

import json
import os
from typing import Any

from feedline._columns.schema import NUMBER_TYPES, Field, Schema, type_string
from feedline._io.limits import LARGEST_LISTING, read_whole
from feedline.errors import SchemaError

_TYPES = {name: name for name in NUMBER_TYPES} | {"string": "str", "bytes": "bytes"}


def load_schema_file(path: str | os.PathLike[str]) -> tuple[Schema, int | None]:
    """The schema in a file, and the most rows to read (`numRows`), if it sets a limit."""
    content = read_whole(os.fspath(path), LARGEST_LISTING, "a schema file is JSON; give several data files as a list")
    try:
        return parse_schema_json(json.loads(content, object_pairs_hook=without_repeats))
    except (ValueError, RecursionError) as error:
        raise SchemaError.at(f"{path}: a schema file must be JSON in UTF-8, and this is not", error) from None
    except SchemaError as error:
        raise SchemaError.at(os.fspath(path), error) from None


def parse_schema_json(content: Any) -> tuple[Schema, int | None]:
    """As in MindSpore, a dict of columns is sorted by name, and a list keeps its order."""
    columns = content.get("columns") if isinstance(content, dict) else None
    if not columns or not isinstance(columns, dict | list):
        raise SchemaError('a schema file needs columns, as in {"columns": {"label": {"type": "int64", "rank": 0}}}')
    if isinstance(columns, list):
        if not all(isinstance(column, dict) and isinstance(column.get("name"), str) for column in columns):
            raise SchemaError('each column in a list needs a "name"')
        columns = without_repeats([(column["name"], column) for column in columns])
    else:
        columns = dict(sorted(columns.items()))
    limit = _whole(content.get("numRows", 0), 0, '"numRows"')
    return {name: _field(name, column) for name, column in columns.items()}, limit or None


def _field(name: str, column: Any) -> Field:
    given = column.get("type") if isinstance(column, dict) else None
    if not isinstance(given, str) or given not in _TYPES:
        raise SchemaError(f'column {name!r}: "type" must be one of {", ".join(_TYPES)}; found {given!r}')
    shape = column.get("shape")
    if shape is None:
        shape = [-1] if _whole(column.get("rank", 1), 0, f'column {name!r}: "rank"') else []
    if not isinstance(shape, list):
        raise SchemaError(f'column {name!r}: "shape" must be a list such as [28, 28] or [-1]; found {shape!r}')
    axes = [_whole(axis, -1, f'column {name!r}: each axis of "shape"') for axis in shape]
    return Field(type_string(_TYPES[given], [None if axis == -1 else axis for axis in axes]))


def _whole(value: Any, least: int, what: str) -> int:
    if type(value) not in (int, float) or value % 1 != 0 or value < least:
        raise SchemaError(f"{what} must be a whole number of at least {least}; found {value!r}")
    return int(value)


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An `object_pairs_hook`. By itself `json` keeps the last of two equal keys, in silence."""
    found = {}
    for name, value in pairs:
        if name in found:
            raise SchemaError(f"{name!r} is given twice", "remove one")
        found[name] = value
    return found
