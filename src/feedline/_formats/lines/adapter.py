"""JSON Lines and plain text, for `inspect`, `convert` and the like."""

from __future__ import annotations

import base64
import contextlib
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline._columns.column import FeatureList, object_column
from feedline._columns.schema import Schema
from feedline._formats.lines.json_objects import BASE64_KEY
from feedline._formats.lines.writer import JsonlSink
from feedline._protocols.adapter import CSV_OPTIONS, FormatAdapter, Sample
from feedline._protocols.target import Target


class TextAdapter(FormatAdapter):
    title = "text"

    @classmethod
    def claims(cls, sample: Sample) -> bool:
        """Spreadsheets save tables as .txt too. Most lines of those have the same number of one delimiter."""
        lines = [line for line in (sample.text or "").splitlines() if line.strip()]
        if not lines or sample.suffix != ".txt" or sample.options.keys() & CSV_OPTIONS:
            return False
        cells = Counter(
            (delimiter, line.count(delimiter)) for line in lines for delimiter in "\t;,|" if delimiter in line
        )
        return 2 * max(cells.values(), default=0) <= max(len(lines), 2)


class JsonlTarget(Target):
    def open(self, schema: Schema) -> JsonlSink:
        return JsonlSink(self.path, **self.sink_options())


class JsonlAdapter(FormatAdapter):
    title, suffixes, target = "JSON Lines", (".jsonl", ".ndjson", ".json"), JsonlTarget

    @classmethod
    def claims(cls, sample: Sample) -> object:
        """The name counts too, so that a stray first line is not explained as a CSV file's title."""
        return (text := sample.text) and (
            re.match(r'\s*(\{\s*["}]|\[\s*[\[\]{])', text) or sample.suffix in cls.suffixes
        )

    def rows(self, schema: Schema | None = None, columns: Sequence[str] | None = None) -> Any:
        rows = super().rows(schema, columns)
        return rows if schema else rows.map(lambda row: {name: _with_bytes(value) for name, value in row.items()})


def _with_bytes(value: Any) -> Any:
    """Undo the form in which bytes that are not UTF-8 are written. Any other object is the user's own."""
    if isinstance(value, FeatureList):
        return FeatureList(map(_with_bytes, value))
    if isinstance(value, np.ndarray) and value.dtype.hasobject:
        return object_column(map(_with_bytes, value.flat)).reshape(value.shape)
    if isinstance(value, dict) and len(value) == 1 and isinstance(text := value.get(BASE64_KEY), str):
        with contextlib.suppress(ValueError):
            data = base64.b64decode(text, validate=True)
            if data.decode(errors="ignore").encode() != data:
                return data
    return value
