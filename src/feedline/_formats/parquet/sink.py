"""Writing Parquet files."""

from __future__ import annotations

import contextlib
import io
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from feedline._columns.block import Block
from feedline._columns.column import Array
from feedline._columns.origins import describe_origin
from feedline._formats.arrow import block_to_arrow, common_type, describe_clash
from feedline._formats.files import PathLike
from feedline._formats.shards import ShardedSink
from feedline._formats.staging import Output
from feedline.errors import SchemaError

_CODECS = ("zstd", "snappy", "gzip", "lz4", "brotli")
_GROUP_BYTES = 32 << 20


class _Rows(NamedTuple):
    table: Any
    origins: Array
    sizes: Array


class _Stream(io.RawIOBase):
    def __init__(self, output: Output) -> None:
        self._output = output

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._output.write(memoryview(data))
        return len(data)


class ParquetSink(ShardedSink[_Rows]):
    """A file's first row group decides its columns. A column has one type in every shard."""

    def __init__(
        self, path: PathLike, *, shards: int = 1, compression: str | None = "zstd", overwrite: bool = False
    ) -> None:
        self._codec = compression.lower() if isinstance(compression, str) else compression
        if self._codec not in (*_CODECS, "none", None):
            raise ValueError(f"compression must be {', '.join(map(repr, _CODECS))} or None; got {compression!r:.60}")
        self._fields: dict[str, Any] = {}
        self._settled = False
        self._writer: Any = None
        self._pending: list[Any] = []
        self._room = _GROUP_BYTES
        super().__init__(path, shards, overwrite, suffix=r"\.parquet|\.parq|\.pq")

    def encode(self, block: Block) -> _Rows:
        table = block_to_arrow(block) if block.columns else pa.table({"": pa.nulls(len(block))})
        return _Rows(table, block.origins, block.row_sizes())

    def _add(self, encoded: _Rows) -> None:
        table, origins, sizes = encoded
        while len(sizes):
            ends = np.cumsum(sizes)
            rows = min(int(ends.searchsorted(self._room)) + 1, len(sizes))
            self._admit(table[:rows], origins)
            self._pending.append(table[:rows])
            self._room -= int(ends[rows - 1])
            if self._room <= 0:
                self._flush()
            table, origins, sizes = table[rows:], origins[rows:], sizes[rows:]

    def _admit(self, table: Any, origins: Array) -> None:
        for field, array in zip(table.schema, table.columns):
            if array.null_count == len(array):
                continue
            known = self._fields.get(field.name, pa.field(field.name, pa.null()))
            kind = common_type(known.type, field.type)
            if kind is not None and (kind == known.type or not self._settled):
                self._fields[field.name] = pa.field(field.name, kind, metadata=known.metadata or field.metadata)
                continue
            problem = describe_clash(field.type, known.type)
            if kind is not None:
                problem = "the first rows decide the file's types, and none of them has a value here; give them one"
            row = int(array.is_valid().to_numpy().argmax())
            raise SchemaError(f"{describe_origin(origins, row)}: column {field.name!r}: {problem}")

    def _flush(self) -> None:
        if self._pending and not self._fields:
            raise SchemaError(f"{self.paths[0]} cannot be written, as the first rows have no columns")
        schema = pa.schema(self._fields.values())
        self._settled = True
        if self._writer is None:
            self._writer = pq.ParquetWriter(
                _Stream(self._output), schema, compression=self._codec or "none", write_page_checksum=True
            )
        if self._pending:
            group = pa.concat_tables(conformed(table, schema) for table in self._pending)
            self._writer.write_table(group.combine_chunks(), len(group))
        self._pending, self._room = [], _GROUP_BYTES

    def _finish(self) -> None:
        self._flush()
        writer, self._writer, self._settled = self._writer, None, False
        writer.close()

    def discard(self) -> None:
        # Left open, the writer would add its footer when it is collected.
        with contextlib.suppress(Exception):
            if self._writer is not None:
                self._writer.close()
        super().discard()


def conformed(table: Any, schema: Any) -> Any:
    def column(field: Any) -> Any:
        if field.name in table.column_names and table[field.name].null_count < len(table):
            return table[field.name].cast(field.type)
        return pa.nulls(len(table), field.type)

    return pa.Table.from_arrays(list(map(column, schema)), schema=schema)
