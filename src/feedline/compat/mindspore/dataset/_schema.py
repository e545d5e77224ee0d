"""The Schema of a TFRecordDataset."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from feedline import Field
from feedline._internal import load_schema_file, parse_schema_json, whole
from feedline.compat.mindspore._failures import running
from feedline.compat.mindspore.common.dtype import Type, pytype_to_dtype


class Schema:
    """The columns to read, in order, with their types and shapes. A shape may have one axis of -1."""

    def __init__(self, schema_file: str | os.PathLike[str] | None = None) -> None:
        self.schema_file = "" if schema_file is None else os.fspath(schema_file)
        self._content: dict[str, Any] = {"columns": None}
        if self.schema_file:
            if not os.path.isfile(self.schema_file):
                raise ValueError(f"the schema file {self.schema_file} does not exist")
            with running():
                self._adopt(*load_schema_file(self.schema_file))

    def _adopt(self, fields: Mapping[str, Field], num_rows: int | None) -> None:
        for name, field in fields.items():
            kind = "string" if field.type in ("str", "bytes") else field.type
            self.add_column(name, kind, [-1 if axis is None else axis for axis in field.shape])
        if num_rows:
            self._content["numRows"] = num_rows

    def _parse(self) -> tuple[dict[str, Field], int | None]:
        with running():
            return parse_schema_json(self._content)

    def add_column(self, name: str, de_type: Type | str, shape: Sequence[int] | None = None) -> None:
        """Without a shape, the column is a vector of any length."""
        if not isinstance(name, str) or not isinstance(shape, list | tuple | None):
            raise TypeError(f"add_column takes a str, a type and a list; got {name!r:.60} and the shape {shape!r:.60}")
        column = {"name": name, "rank": 1, "type": pytype_to_dtype(de_type)._name}
        if shape is not None:
            column |= {"rank": len(shape), "shape": [whole("an axis", axis, -1) for axis in shape]}
        self._content["columns"] = [*(self._content["columns"] or ()), column]

    def parse_columns(self, columns: Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> None:
        """Replace the columns by those of a list, or of a dict, which is sorted by name."""
        self.from_json({"columns": columns})

    def from_json(self, json_obj: Mapping[str, Any]) -> None:
        """Take the columns and `numRows` from the content of a schema file."""
        with running():
            parsed = parse_schema_json(json_obj)
        self._content["columns"] = None
        self._adopt(*parsed)

    def to_json(self) -> str:
        """The text of a schema file."""
        return json.dumps(self._content, indent=2, sort_keys=True, ensure_ascii=False)

    __str__ = to_json

    @staticmethod
    def get_num_rows(schema: Schema | str | os.PathLike[str]) -> int:
        """`numRows`, or 0 if it is not set."""
        return int((schema if isinstance(schema, Schema) else Schema(schema))._content.get("numRows", 0))
