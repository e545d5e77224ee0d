"""Parquet files as a source of rows."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator
from functools import partial

from feedline._columns.arrow_types import describe_type
from feedline._columns.block import Block, State
from feedline._columns.schema import Field, Schema, no_such_column, select_fields, type_string
from feedline._formats.parquet.chunks import open_file
from feedline._formats.parquet.decoder import Batch, Decoder
from feedline._formats.parquet.index import RowGroups, Types
from feedline._formats.parquet.partitions import partition_values
from feedline._formats.parquet.sizes import Leaves, Samples
from feedline._formats.parquet.table import ParquetTable
from feedline._io.discovery import find_files
from feedline._io.files import ScanFiles, Snapshot, file_version
from feedline._io.index_cache import Memo
from feedline._io.paths import Files, describe_files
from feedline._io.store import changed_error
from feedline._protocols.block_sizer import BlockSizer
from feedline._protocols.file_sources import ProjectingSource
from feedline._protocols.source import Chunk, Scan, ScanSource, TableSource, counting_from
from feedline._protocols.table import Table
from feedline.errors import SchemaError

_ERRORS_A_CHUNK = 256


class ParquetSource(ProjectingSource, TableSource, ScanSource):
    """Takes the checked arguments of `read_parquet`. A part is a row group, and a cursor is a row within it."""

    name = "read_parquet"
    seekable, has_spans = False, True
    _index_memo: Memo[RowGroups]

    def __init__(self, files: Files, schema: Schema | None, columns: tuple[str, ...] | None) -> None:
        self.paths = find_files(files, records=True)
        self.schema = schema and select_fields(schema, columns or schema)
        self._columns = self._asked = columns
        self._whole = frozenset(self.schema or columns or ())
        self._partitions = partition_values(self.paths, self.schema)
        self._refresh()

    def _refresh(self) -> RowGroups:
        self._groups = self._index_memo.current(self.paths, self._find_groups)
        return self._groups

    def _find_groups(self, snapshot: Snapshot) -> RowGroups:
        groups = RowGroups(snapshot, self._whole, self._partitions)
        seen: dict[str, str] = {}
        for file, path in enumerate(snapshot.paths):
            seen |= (types := dict(self._types(groups, file)))
            for name, field in (self.schema or {}).items():
                if (
                    name not in types
                    and field.default is None
                    and groups.first_rows[file + 1] > groups.first_rows[file]
                ):
                    raise SchemaError(f"{path}: {no_such_column(name, types)}")
        for name in () if self.schema else self._asked or ():
            if name not in seen:
                raise SchemaError(f"{describe_files(self.paths)}: {no_such_column(name, seen)}")
        return groups

    def _types(self, groups: RowGroups, file: int) -> Types:
        """With the partition columns."""
        types, partitions = groups.types[file], self._partitions[file]
        own = dict(types) if partitions else ()
        return types + tuple((name, describe_type(value.type)) for name, value in partitions.items() if name not in own)

    def _decoder(self, groups: RowGroups) -> Decoder:
        return Decoder(groups, self.schema, self._columns, self._partitions)

    def count_parts(self) -> int:
        return max(len(self._refresh().rows), 1)

    def options(self) -> str:
        return repr(self.schema or self._columns)

    def _known_columns(self) -> Collection[str]:
        return self.schema or self._columns or dict(self._types(self._groups, 0))

    def _choose(self, columns: tuple[str, ...]) -> None:
        self.schema = self.schema and select_fields(self.schema, columns)

    def stored_schema(self) -> Schema | None:
        """The footers' types, where the files agree. Rows may lack a column, and lists may hold nulls."""
        types: dict[str, str] = {}
        chosen, groups = set(self._columns or ()), self._refresh()
        distinct = dict.fromkeys(self._types(groups, file) for file in dict.fromkeys(groups.files.tolist()))
        for name, kind in itertools.chain.from_iterable(distinct):
            if (not chosen or name in chosen) and types.setdefault(name, kind) != kind:
                return None
        try:
            return {name: _with_nulls(Field(types[name])) for name in self._columns or types} or None
        except (KeyError, SchemaError):
            return None

    def count(self) -> int:
        return int(self._refresh().bounds[-1])

    def open_table(self) -> Table:
        return ParquetTable(self._decoder(self._refresh()))

    def open_scan(self) -> Scan:
        # Those of `count_parts`. They hold their files' versions, and another pass may take up others meanwhile.
        groups = self._groups
        return partial(self._scan, self._decoder(groups), ScanFiles(dict(zip(groups.paths, groups.versions))), {})

    def slow_to_scan(self, part: int) -> bool:
        return True

    def scan(self, part: int, cursor: State, sizer: BlockSizer) -> Iterator[Chunk]:
        return self.open_scan()(part, cursor, sizer)

    def _scan(
        self, decoder: Decoder, files: ScanFiles, samples: Samples, part: int, cursor: State, sizer: BlockSizer
    ) -> Iterator[Chunk]:
        groups = decoder.groups
        if part >= len(groups.rows):
            return
        file = int(groups.files[part])
        first = int(groups.bounds[part] - groups.first_rows[file])
        if not first and file_version(groups.paths[file]) != groups.versions[file]:  # Its old bytes may be cached.
            raise changed_error(groups.paths[file])
        with files.opening():
            source = open_file(groups.paths[file], groups.versions[file])
        with source:
            footer = decoder.footer(source)
            if groups.has_sizes:
                row_bytes = decoder.row_bytes(part, part + 1)
            else:
                leaves, number = Leaves(footer, decoder.select(footer).leaves), part - int(groups.first_groups[file])
                row_bytes = int(leaves.sizes(source, number, samples).sum()) / max(int(groups.rows[part]), 1)
            record, size = first + (cursor or 0), BlockSizer(sizer.batch_hint, urgent=False).next_rows(row_bytes)
            for batch in decoder.batches(source, footer, part, size):
                nbytes = 0 if batch.damage else batch.stored.get_total_buffer_size()
                while record < batch.stop:
                    some = batch.cut(record, record + (_ERRORS_A_CHUNK if batch.damage else sizer.next_rows(row_bytes)))
                    load = partial(self._load, decoder, some)
                    yield Chunk(some.rows, load, counting_from(record - first), nbytes * some.rows // batch.rows)
                    record = some.stop

    def _load(self, decoder: Decoder, batch: Batch) -> list[Block]:
        if batch.damage:
            return [Block.error_row(decoder.error(batch, record)) for record in range(batch.first, batch.stop)]
        return decoder.blocks(decoder.arrow(batch), self.row_ids(batch.file, batch.first, batch.rows))


def _with_nulls(field: Field) -> Field:
    return Field(type_string(f"{field.type}?", field.shape)) if field.shape and not field.nested else field
