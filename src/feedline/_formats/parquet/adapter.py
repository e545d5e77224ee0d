"""Parquet, for `inspect`, `convert` and the like. pyarrow loads only once the format is in use."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline._columns.cast import cast_exactly
from feedline._columns.column import FeatureList
from feedline._columns.schema import NUMBER_TYPES, TEXT_TYPES, Field, Schema, type_string
from feedline._columns.schema_inference import ColumnProfile
from feedline._io.files import File
from feedline._protocols.adapter import FormatAdapter, Sample
from feedline._protocols.target import Target


class ParquetTarget(Target):
    codecs = ("zstd", "none", "snappy", "gzip", "lz4", "brotli")

    def open(self, schema: Schema) -> Any:
        from feedline._formats.parquet.sink import ParquetSink

        return ParquetSink(self.path, schema=schema, **self.sink_options())

    def merge(self, shards: list[str]) -> list[str]:
        from feedline._formats.parquet.sink import share_columns

        share_columns(shards, str(self.compression))
        return shards

    def holds(self, column: ColumnProfile) -> bool:
        return column.field is not None

    def needs_one_type(self, column: ColumnProfile) -> bool:
        # The sink gives nested values their type.
        return column.kinds <= {*NUMBER_TYPES, *TEXT_TYPES}


class ParquetAdapter(FormatAdapter):
    title, suffixes, target = "Parquet", (".parquet", ".parq", ".pq"), ParquetTarget

    @classmethod
    def claims(cls, sample: Sample) -> object:
        return re.match(rb"PAR1[\0-\x19]", sample.head)

    def rows(self, schema: Schema | None = None, columns: Sequence[str] | None = None) -> Any:
        """The reader never rounds, but a float32 in the schema is how the user of `convert` asks for that."""
        stored = self.read().schema if schema else {}
        wide = {
            name: Field(type_string("float64", field.shape), field.default)
            for name, field in (schema or {}).items()
            if field.type == "float32" and "float64" in str(stored.get(name))
        }
        rows = self.read(schema and schema | wide, columns)
        for name in wide:
            rows = rows.transform(name, _rounded)
        return rows

    def codecs(self, path: str) -> set[str]:
        from feedline._formats.parquet.footers import footer_of

        with File(path) as file:
            footer = footer_of(file)
        groups, leaves = range(footer.metadata.num_row_groups), range(len(footer.leaves))
        found = {chunk.compression for group in groups for chunk in footer.chunks(group, leaves)}
        return {"none" if codec == "UNCOMPRESSED" else codec.lower() for codec in found}


def _rounded(value: Any) -> Any:
    if isinstance(value, FeatureList):
        return FeatureList(map(_rounded, value))
    return cast_exactly(np.asarray(value), np.dtype(np.float32), round_floats=True)[()]
