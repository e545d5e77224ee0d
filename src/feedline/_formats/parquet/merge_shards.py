"""Making one dataset of Parquet files that were written apart."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from feedline._columns.arrow_types import cast_table, common_type, type_conflict
from feedline.errors import SchemaError


def share_columns(paths: Sequence[str], codec: str) -> None:
    """Write again those temporary files that lack a column, or its type, because none of their rows has a value."""
    schemas = list(map(pq.read_schema, paths))
    fields: dict[str, Any] = {}
    for path, schema in zip(paths, schemas):
        for field in schema:
            known = fields.get(field.name, field)
            if (kind := common_type(known.type, field.type)) is None:
                where = f"{os.path.basename(path)}: column {field.name!r}"
                raise SchemaError.at(where, type_conflict(field.type, known.type))
            fields[field.name] = pa.field(field.name, kind, metadata=known.metadata or field.metadata)
    shared = pa.schema(fields.values())
    for path in (path for path, schema in zip(paths, schemas) if schema != shared):
        options = {"compression": codec, "write_page_checksum": True}
        with pq.ParquetFile(path) as old, pq.ParquetWriter(path + ".new", shared, **options) as writer:
            for group in map(old.read_row_group, range(old.num_row_groups)):
                writer.write_table(cast_table(group, shared, lambda _: os.path.basename(path)), len(group))  # noqa: B023
        os.replace(path + ".new", path)
