"""Parquet files as a source of rows."""

from __future__ import annotations

import copy
import functools
import itertools
from collections.abc import Collection, Container, Hashable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from feedline._columns.arrow import coerce_table
from feedline._columns.arrow_types import describe_type
from feedline._columns.block import Block, State
from feedline._columns.schema import Field, Schema, no_such_column, select_fields, type_string
from feedline._formats.parquet.int96 import holders_of_int96, unwrapped
from feedline._formats.parquet.partitions import partition_values
from feedline._io.discovery import find_files
from feedline._io.files import File, Snapshot, file_version
from feedline._io.index_cache import Memo
from feedline._io.parallel import for_each_file
from feedline._io.paths import Files, describe_files
from feedline._io.store import FileVersion, changed_error
from feedline._protocols.block_sizer import BlockSizer
from feedline._protocols.file_sources import ProjectingSource
from feedline._protocols.source import Chunk, Scan, ScanSource, counting_from
from feedline.errors import CorruptRecordError, FeedlineError, SchemaError

_MAGIC = b"PAR1"
_BUFFER_BYTES = 64 << 10
_TRIAL_ROWS = 64
_MOST_ROWS_BY_TRY = 1 << 30, 256, 1
_ERRORS_A_CHUNK = 256
_Types: TypeAlias = tuple[tuple[str, str], ...]
"""A file's columns, each with its type string."""


class _Group(NamedTuple):
    file: int
    version: FileVersion
    number: int
    first_row: int
    rows: int
    types: _Types


class _Reading(NamedTuple):
    """What is the same for every row group of a file."""

    footer: Any
    columns: list[str] | None
    int96_columns: list[str]


class ParquetSource(ProjectingSource, ScanSource):
    """Takes the checked arguments of `read_parquet`. A part is a row group, and a cursor is a row within it."""

    name = "read_parquet"
    _index_memo: Memo[list[_Group]]

    def __init__(self, files: Files, schema: Schema | None, columns: tuple[str, ...] | None) -> None:
        self.paths = find_files(files, records=True)
        self.schema = schema and select_fields(schema, columns or schema)
        self._columns = self._asked = columns
        self._whole = frozenset(self._wanted)
        """A struct that is asked for by its own name is one column."""
        self._partitions = partition_values(self.paths, self.schema)
        self._row_bytes: dict[Hashable, float] = {}
        """What a row took in memory, by the columns read and the sizes in the footer of a group that was tried."""
        self._refresh()

    @property
    def _wanted(self) -> tuple[str, ...]:
        """Empty for all columns."""
        return tuple(self.schema or self._columns or ())

    def _refresh(self) -> list[_Group]:
        self._groups = self._index_memo.current(self.paths, self._find_groups)
        return self._groups

    def _find_groups(self, snapshot: Snapshot) -> list[_Group]:
        groups: list[_Group] = []
        seen: dict[str, str] = {}
        distinct: dict[_Types, _Types] = {}

        def summary(file: int) -> tuple[_Types, list[int]]:
            footer = _footer(path := snapshot.paths[file], snapshot.versions[file])
            names = {name: describe_type(kind) for name, kind in _types(path, footer, self._whole).items()}
            for name, value in self._partitions[file].items():
                names.setdefault(name, describe_type(value.type))
            for name, field in (self.schema or {}).items():
                if name not in names and field.default is None and footer.num_rows:
                    raise SchemaError(f"{path}: {no_such_column(name, names)}")
            sizes = [footer.row_group(number).num_rows for number in range(footer.num_row_groups)]
            # Thousands of files may share one copy.
            return distinct.setdefault(types := tuple(names.items()), types), sizes

        for file, (types, sizes) in enumerate(for_each_file(summary, range(len(snapshot.paths)))):
            seen.update(types)
            for number, (first_row, rows) in enumerate(zip(itertools.accumulate(sizes, initial=0), sizes)):
                groups.append(_Group(file, snapshot.versions[file], number, first_row, rows, types))
        for name in () if self.schema else self._asked or ():
            if name not in seen:
                raise SchemaError(f"{describe_files(self.paths)}: {no_such_column(name, seen)}")
        return groups

    def count_parts(self) -> int:
        return max(len(self._refresh()), 1)

    def options(self) -> str:
        return repr(self.schema or self._columns)

    def _known_columns(self) -> Collection[str]:
        first = self.paths[0]
        return self._wanted or {*_types(first, _footer(first, file_version(first)), ()), *self._partitions[0]}

    def _choose(self, columns: tuple[str, ...]) -> None:
        self.schema = self.schema and select_fields(self.schema, columns)

    def stored_schema(self) -> Schema | None:
        """The footers' types, where the files agree. Rows may lack a column, and lists may hold nulls."""
        types: dict[str, str] = {}
        chosen = set(self._columns or ())
        for name, kind in itertools.chain.from_iterable(dict.fromkeys(group.types for group in self._refresh())):
            if (not chosen or name in chosen) and types.setdefault(name, kind) != kind:
                return None
        try:
            return {name: _with_nulls(Field(types[name])) for name in self._columns or types} or None
        except (KeyError, SchemaError):
            return None

    def count(self) -> int:
        return sum(group.rows for group in self._refresh())

    def open_scan(self) -> Scan:
        # The groups hold their files' versions. Another pass may take up other groups meanwhile.
        return copy.copy(self).scan

    def slow_to_scan(self, part: int) -> bool:
        return True

    def scan(self, part: int, cursor: State, sizer: BlockSizer) -> Iterator[Chunk]:
        if not self._groups:
            return
        group, row = self._groups[part], cursor or 0
        # A batch that meets damage is lost whole, so each further try closes in on it with smaller ones.
        for most in _MOST_ROWS_BY_TRY:
            try:
                row_bytes = self._measure(group) if most > 1 else 1
                size = min(BlockSizer(sizer.batch_hint, urgent=False).next_rows(row_bytes), most)
                for first, batch, coarse in self._batches(group, size):
                    while (start := row - first) < len(batch):
                        rows = slice(start, min(start + sizer.next_rows(row_bytes), len(batch)))
                        load = partial(self._load, group, row, some := batch[rows], coarse and coarse[rows])
                        nbytes = batch.get_total_buffer_size() * len(some) // len(batch)
                        yield Chunk(len(some), load, counting_from(row), nbytes)
                        row += len(some)
                problem = "it has fewer rows than the footer says"
            except (pa.ArrowException, OSError) as error:
                if not _is_damage(error):
                    raise
                problem = " ".join(str(error).split())
            if row >= group.rows:
                return
        cost = f"{group.rows - row:,} of its {group.rows:,} rows"
        problem = f"row group {group.number} cannot be read to its end, which costs {cost}: {problem}"
        for start in range(row, group.rows, _ERRORS_A_CHUNK):
            lost = range(start, min(start + _ERRORS_A_CHUNK, group.rows))
            yield Chunk(len(lost), partial(self._error_rows, group, lost, problem), counting_from(start), 0)

    def _measure(self, group: _Group) -> float:
        """About what a row takes in memory. Repeated values can be far larger there than the footer says.

        So some rows are decoded as a trial, unless that was done for a group whose columns have about these sizes.
        """
        stored = _footer(self.paths[group.file], group.version).row_group(group.number)
        columns = map(stored.column, range(stored.num_columns))
        sizes = [(each.total_uncompressed_size.bit_length(), each.num_values.bit_length()) for each in columns]
        if (key := (self._wanted, group.rows.bit_length(), *sizes)) not in self._row_bytes:
            trial = itertools.islice(self._batches(group, _TRIAL_ROWS), 1)
            self._row_bytes[key] = sum(batch.nbytes / max(len(batch), 1) for _, batch, _ in trial)
        return float(max(self._row_bytes[key], stored.total_byte_size / max(group.rows, 1)))

    def _batches(self, group: _Group, size: int) -> Iterator[tuple[int, Any, Any]]:
        """The number of each batch's first row, the batch, and any INT96 columns again in microseconds."""
        path = self.paths[group.file]
        with File(path) as file:
            if file.version != group.version:
                raise changed_error(path)
            footer, columns, stamps = _reading(path, group.version, self._whole, self._wanted)
            options = {"buffer_size": _BUFFER_BYTES, "pre_buffer": False, "page_checksum_verification": True}
            first = 0

            def read(names: list[str] | None, unit: str) -> Any:
                parquet = pq.ParquetFile(file, metadata=footer, coerce_int96_timestamp_unit=unit, **options)
                return parquet.iter_batches(size, [group.number], names, use_threads=False)

            for batch, coarse in zip(read(columns, "ns"), read(stamps, "us") if stamps else itertools.repeat(None)):
                yield first, batch, coarse
                first += len(batch)

    def _load(self, group: _Group, row: int, batch: Any, coarse: Any) -> list[Block]:
        row_ids = self.row_ids(group.file, group.first_row + row, len(batch))
        is_as_stored = coarse is None and not self._partitions[group.file] and (self.schema or not self._columns)
        if is_as_stored and not any(map(pa.types.is_struct, batch.schema.types)):
            return coerce_table(batch, self.schema, row_ids, round_floats=False)
        columns = {field.name: (field, array) for field, array in _flattened(batch.schema, batch.columns, self._whole)}
        for field, array in () if coarse is None else _flattened(coarse.schema, coarse.columns, self._whole):
            wanted = (self.schema or {}).get(field.name)
            exact = unwrapped(columns[field.name][1], array, as_count=bool(wanted and not wanted.dtype.hasobject))
            columns[field.name] = field.with_type(exact.type), exact
        for name, value in self._partitions[group.file].items():
            columns.setdefault(name, (pa.field(name, value.type), value.take(np.zeros(len(batch), np.int32))))
        schema = pa.schema(field for field, _ in columns.values())
        table = pa.Table.from_arrays([array for _, array in columns.values()], schema=schema)
        if self._columns and not self.schema:
            table = table.select([name for name in self._columns if name in columns])
        return coerce_table(table, self.schema, row_ids, round_floats=False)

    def _error_rows(self, group: _Group, rows: range, problem: str) -> list[Block]:
        path = self.paths[group.file]
        column = _footer(path, group.version).row_group(group.number).column(0)
        offset = column.dictionary_page_offset or column.data_page_offset
        # Each lost row has an error row of its own, so that the later rows keep their positions.
        return [
            Block.error_row(CorruptRecordError(path, group.first_row + row, offset, problem, rows=1)) for row in rows
        ]


def _with_nulls(field: Field) -> Field:
    return Field(type_string(f"{field.type}?", field.shape)) if field.shape and not field.nested else field


def _is_damage(error: Exception) -> bool:
    """Arrow reports damage as its own errors, or as a bare OSError. Others come from the file or its store."""
    if isinstance(error, OSError):
        return type(error) is OSError and not error.errno
    return not isinstance(error, MemoryError)


def _flattened(fields: Any, arrays: Sequence[Any], whole: Container[str]) -> Iterator[tuple[Any, Any]]:
    """The columns, with a struct's members as `struct.member` unless it is wanted whole."""
    for field, array in zip(fields, arrays):
        if pa.types.is_struct(field.type) and field.name not in whole:
            yield from _flattened(field.flatten(), array.flatten(), whole)
        else:
            yield field, array


def _types(path: str, footer: Any, whole: Container[str]) -> dict[str, Any]:
    """The names and types that `_flattened` gives."""
    fields, types = list(footer.schema.to_arrow_schema())[::-1], {}
    while fields:
        if pa.types.is_struct((field := fields.pop()).type) and field.name not in whole:
            fields += field.flatten()[::-1]
        elif field.name in types:
            raise SchemaError(f"{path} has two columns called {field.name!r}", "rename one of them")
        else:
            types[field.name] = field.type
    return types


@functools.lru_cache(maxsize=16)
def _reading(path: str, version: FileVersion, whole: frozenset[str], wanted: tuple[str, ...]) -> _Reading:
    footer = _footer(path, version)
    stored = list(_types(path, footer, whole))
    columns = list(filter(set(wanted).__contains__, stored)) if wanted else None
    return _Reading(footer, columns, holders_of_int96(footer, stored if columns is None else columns))


@functools.lru_cache(maxsize=16)
def _footer(path: str, version: FileVersion) -> Any:
    with File(path) as file:
        if not (head := file.read_at(0, len(_MAGIC))).startswith(_MAGIC[:3]):
            found = f"it begins with {head!r}, not {_MAGIC!r}" if head else "it is empty"
            raise FeedlineError(f"{path} is not a Parquet file: {found}")
        try:
            footer = pq.ParquetFile(file, pre_buffer=False).metadata
        except (pa.ArrowException, OSError, UnicodeError) as error:
            if not _is_damage(error):
                raise
            problem = f"the Parquet footer is damaged, encrypted or cut off, so no row can be found ({error})"
            raise CorruptRecordError(path, 0, file.size, problem) from None
        if file.version != version:
            raise changed_error(path)
        return footer
