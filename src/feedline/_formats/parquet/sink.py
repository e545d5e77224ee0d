"""Writing Parquet files."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from feedline._columns.arrow_types import (
    BINARIES,
    NO_ENTRIES,
    TEXTS,
    arrow_type,
    cast_table,
    common_type,
    is_list,
    type_conflict,
)
from feedline._columns.block import Block
from feedline._columns.column import OBJECT_BYTES, Array
from feedline._columns.nested import stored_size
from feedline._columns.row_ids import describe_row
from feedline._columns.schema import Schema
from feedline._columns.to_arrow import block_to_arrow
from feedline._io.compression import parse_codec
from feedline._io.paths import PathLike
from feedline._protocols.sink import ShardedSink
from feedline._settings import settings
from feedline.errors import SchemaError

_PENDING_BYTES = 32 << 20
# A shuffle's window should draw on 100 row groups or more. But each column of each group costs a dictionary and some
# calls, and a line in the footer, which every reader of the file must parse.
_GROUPS_IN_A_WINDOW, _LEAST_CHUNK_BYTES, _MOST_EVEN_CHUNKS = 128, 16 << 10, 16_384
# pyarrow's own limit is most of a group, so that even floats would get a dictionary and grow by 40%.
_DICTIONARY_BYTES = 16 << 10


class ParquetSink(ShardedSink):
    """A file's first 32 MiB of rows decide its columns. A column has one type in every shard.

    `schema` gives the types of nested columns, which their first rows may not show.
    """

    def __init__(
        self,
        path: PathLike,
        *,
        shards: int = 1,
        compression: str | None = "zstd",
        overwrite: bool = False,
        schema: Schema | None = None,
    ) -> None:
        self._codec = parse_codec(compression, "zstd", "snappy", "gzip", "lz4", "brotli")
        self._nested = {name: field for name, field in (schema or {}).items() if field.nested}
        self._fields: dict[str, Any] = {}
        self._written: dict[str, Any] = {}
        self._writer: Any = None
        self._pending: list[tuple[Any, Array]] = []
        self._room = _PENDING_BYTES
        self._file_bytes = 0
        super().__init__(path, shards, overwrite, suffix=r"\.parquet|\.parq|\.pq")

    def encode(self, block: Block) -> tuple[Any, Array, Array]:
        """A table, its row ids, and the size of each row."""
        table = block_to_arrow(block, self._nested)
        for name, field in self._nested.items():
            if name not in block.stored:
                table = table.append_column(name, pa.nulls(len(block), arrow_type(field)))
        sizes = block.row_sizes()
        for name, column in block.stored.items():
            # Those sizes do not look into dicts.
            if _has_members(table[name].type):
                sizes += np.fromiter(map(stored_size, column), np.int64)
        return table, block.row_ids, sizes

    def _add(self, encoded: tuple[Any, Array, Array]) -> None:
        table, row_ids, sizes = encoded
        while len(sizes):
            ends = np.cumsum(sizes)
            rows = min(int(ends.searchsorted(self._room)) + 1, len(sizes))
            self._admit(table[:rows], row_ids)
            self._pending.append((table[:rows], row_ids))
            self._room -= int(ends[rows - 1])
            if self._room <= 0:
                self._flush()
            table, row_ids, sizes = table[rows:], row_ids[rows:], sizes[rows:]

    def _admit(self, table: Any, row_ids: Array) -> None:
        """Widen the file's types for these rows, while that is possible. Raises if they do not fit then."""
        for field, array in zip(table.schema, table.columns) if self._writer is None else ():
            if array.null_count == len(array) and field.name not in self._nested:
                continue
            known = self._fields.get(field.name, pa.field(field.name, pa.null()))
            kind = common_type(known.type, field.type)
            # Earlier shards have fixed the types of their numbers.
            if kind is not None and common_type(self._written.get(field.name, kind), kind, widen=False) is not None:
                self._fields[field.name] = pa.field(field.name, kind, metadata=known.metadata or field.metadata)
        cast_table(table, pa.schema(self._fields.values()), partial(describe_row, row_ids))

    def _flush(self) -> None:
        if self._pending and not self._fields:
            raise SchemaError(f"{self.paths[0]} cannot be written, as the first rows have no columns")
        schema = pa.schema(field.with_type(_storable(field.type)) for field in self._fields.values())
        if self._writer is None:
            self._written = {name: field.type for name, field in self._fields.items()}
            self._writer = _writer(self._output, schema, self._codec)
        if self._pending:
            tables = (cast_table(table, schema, partial(describe_row, row_ids)) for table, row_ids in self._pending)
            rows, nbytes = pa.concat_tables(tables).combine_chunks(), _PENDING_BYTES - self._room
            # A window holds a string with an offset, and not as an object.
            texts = sum(len(each) - each.null_count for each in rows.columns if each.type in TEXTS + BINARIES)
            nbytes = max(nbytes - texts * (OBJECT_BYTES - 8), 1)
            self._file_bytes += nbytes
            groups = -(-nbytes // _group_bytes(len(schema), self._file_bytes))
            self._writer.write_table(rows, -(-len(rows) // groups))
        self._pending, self._room = [], _PENDING_BYTES

    def _finish(self) -> None:
        self._flush()
        writer, self._writer, self._file_bytes = self._writer, None, 0
        writer.close()

    def discard(self) -> None:
        # Left open, the writer would add its footer when it is collected.
        with contextlib.suppress(Exception):
            if self._writer is not None:
                self._writer.close()
        super().discard()


def _group_bytes(columns: int, file_bytes: int) -> int:
    """Groups grow with a large file, so that its footer stays small."""
    chunk_bytes = max(_LEAST_CHUNK_BYTES, file_bytes // _MOST_EVEN_CHUNKS)
    return max(settings.window_bytes // _GROUPS_IN_A_WINDOW, columns * chunk_bytes)


def _writer(file: Any, schema: Any, codec: str | None) -> Any:
    options = {"write_page_checksum": True, "dictionary_pagesize_limit": _DICTIONARY_BYTES}
    return pq.ParquetWriter(file, schema, compression=codec or "none", **options)


def _has_members(kind: Any) -> bool:
    return _has_members(kind.value_type) if is_list(kind) else bool(pa.types.is_nested(kind))


def _storable(kind: Any) -> Any:
    """Parquet has no struct without members, so a dict that is always empty is stored as a map."""
    if pa.types.is_struct(kind):
        members = {field.name: _storable(field.type) for field in kind}
        return pa.struct(members) if members else NO_ENTRIES
    if pa.types.is_map(kind):
        return pa.map_(kind.key_type, _storable(kind.item_type))
    return pa.large_list(_storable(kind.value_type)) if is_list(kind) else kind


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
        with pq.ParquetFile(path) as old, _writer(path + ".new", shared, codec) as writer:
            for group in map(old.read_row_group, range(old.num_row_groups)):
                writer.write_table(cast_table(group, shared, lambda _: os.path.basename(path)), len(group))  # noqa: B023
        os.replace(path + ".new", path)
