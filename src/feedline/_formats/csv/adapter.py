"""CSV, for `inspect`, `convert` and the like. pyarrow loads only once the format is in use."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from feedline._columns.schema import NUMBER_TYPES, TEXT_TYPES, Schema
from feedline._columns.schema_inference import ColumnProfile
from feedline._protocols.adapter import FormatAdapter, Sample
from feedline._protocols.target import Target
from feedline.errors import FeedlineWarning, Hint


class CsvTarget(Target):
    missing_value = ""

    def open(self, schema: Schema) -> Any:
        from feedline._formats.csv.sink import CsvSink

        return CsvSink(self.path, escape_formulas=self.escape_formulas, **self.sink_options())

    def holds(self, column: ColumnProfile) -> bool:
        flat = not any(column.shapes) and not (column.field and column.field.shape) and not column.empty
        return flat and column.kinds <= {*NUMBER_TYPES, *TEXT_TYPES}

    def warning(self, name: str, column: ColumnProfile, lacking: str | None) -> FeedlineWarning | None:
        if lacking and column.kinds & set(TEXT_TYPES):
            cause = f"column {name!r} has no value in {lacking}, and CSV cannot tell that from empty text"
            return FeedlineWarning(cause, Hint("To mark them, give it a default in schema=", "mark_missing"))
        return None


class CsvAdapter(FormatAdapter):
    title, suffixes, target = "CSV", (".csv",), CsvTarget

    @classmethod
    def claims(cls, sample: Sample) -> object:
        return (sample.text or "").strip()

    def rows(self, schema: Schema | None = None, columns: Sequence[str] | None = None) -> Any:
        return super().rows(schema, columns) if schema else self.read(columns=columns, typed_by_all_rows=True)

    def first_rows(self, count: int) -> Any:
        return self.read().take(count)
