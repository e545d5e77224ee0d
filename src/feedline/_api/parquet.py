"""Parquet files."""

from __future__ import annotations

from collections.abc import Sequence

from feedline._api.dataset import Dataset
from feedline._columns.schema import UserSchema, column_names, optional_schema
from feedline._io.paths import Files
from feedline._plan.nodes import Read


def read_parquet(files: Files, schema: UserSchema | None = None, columns: str | Sequence[str] | None = None) -> Dataset:
    """The rows of Parquet files, in order, with several row groups decoded at once and page checksums verified.

    Without a schema, columns keep their types, and a null is a key that the row lacks. With one, only its columns
    are read, a null takes the field's default, and a cast that would change a value raises SchemaError. Folders such
    as `year=2024` give their files' rows a column.
    """
    from feedline._formats.parquet.source import ParquetSource

    names = None if columns is None else column_names(columns)
    return Dataset(Read(ParquetSource(files, optional_schema(schema), names)))
