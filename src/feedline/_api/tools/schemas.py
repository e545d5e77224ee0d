"""The forms of schema that `convert` takes."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from feedline._columns.schema import Field, Schema
from feedline._formats.tfrecord.schema_file import parse_schema_json, without_repeats
from feedline._io.paths import PathLike
from feedline.errors import SchemaError

_EXAMPLE = '{"label": "int64", "ids": {"type": "int32[?]", "default": []}}'


def load_schema(given: Mapping[str, Any] | PathLike) -> Schema:
    """A dict, JSON text or the path of a JSON file, in our form or either of MindSpore's."""
    content = dict(given) if isinstance(given, Mapping) else _parse_json(os.fsdecode(given))
    if not isinstance(content, dict) or not content:
        raise SchemaError(f"the schema must give a type for each column, as in '{_EXAMPLE}'")
    try:
        columns = content.get("columns")
        if isinstance(columns, list) or (isinstance(columns, dict) and not isinstance(columns.get("type"), str)):
            return parse_schema_json(content)[0]
        return {name: spec if isinstance(spec, Field) else _field(name, spec) for name, spec in content.items()}
    except SchemaError as error:
        raise SchemaError.at("in the schema", error) from None


def _parse_json(given: str) -> Any:
    try:
        text = given if given.lstrip().startswith("{") else Path(given).expanduser().read_bytes()
        return json.loads(text, object_pairs_hook=without_repeats)
    except (OSError, ValueError, RecursionError, SchemaError) as error:
        raise SchemaError.at(f"the schema must be a JSON file, or JSON such as '{_EXAMPLE}'", error) from None


def _field(name: str, spec: Any) -> Field:
    spec = spec if isinstance(spec, dict) else {"type": spec}
    if unknown := spec.keys() - {"type", "shape", "default"}:
        raise SchemaError(f'column {name!r} has {min(unknown)!r}, but takes only "type", "shape" and "default"')
    kind: Any = spec.get("type")
    if "shape" in spec or kind == "string":
        kind = str(parse_schema_json({"columns": {name: {"rank": 0, **spec}}})[0][name])
    try:
        return Field(kind, spec.get("default"))
    except SchemaError as error:
        raise SchemaError.at(f"column {name!r}", error) from None
