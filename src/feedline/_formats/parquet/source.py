"""Parquet files as a source of rows."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from feedline._columns.block import Block, State
from feedline._columns.origins import origins_of, place_id
from feedline._columns.schema import Schema, no_such_column, select_fields
from feedline._formats.arrow import fit_table
from feedline._formats.discovery import find_files
from feedline._formats.files import (
    File,
    Files,
    Signature,
    Snapshot,
    changed_error,
    describe_files,
    signature,
)
from feedline._formats.index_cache import Memo
from feedline._formats.pace import Pace, rows_in_bulk
from feedline._formats.source import Chunk, Source, counting_from
from feedline.errors import CorruptRecordError, FeedlineError, SchemaError

_MAGIC = b"PAR1"
_BUFFER_BYTES = 64 << 10
_FIRST_ROWS = 64
_FAULTS_A_CHUNK = 256


class _Group(NamedTuple):
    file: int
    signature: Signature
    number: int
    first_row: int
    rows: int


class ParquetSource(Source):
    """Takes the checked arguments of `read_parquet`. A part is a row group, and a cursor is a row within it."""

    name = "read_parquet"
    seekable = False

    def __init__(self, files: Files, schema: Schema | None, columns: tuple[str, ...] | None) -> None:
        self.paths = find_files(files, records=True)
        self.schema = schema and select_fields(schema, columns or schema)
        self._columns = self._asked = columns
        self._memo: Memo[list[_Group]] = Memo()
        self._refresh()

    def _refresh(self) -> list[_Group]:
        self._groups = self._memo.current(self.paths, self._survey)
        return self._groups

    def _survey(self, snapshot: Snapshot) -> list[_Group]:
        groups: list[_Group] = []
        seen: dict[str, None] = {}
        for file, (path, state) in enumerate(zip(snapshot.paths, snapshot.signatures)):
            footer, first_row = _footer(path, state), 0
            seen |= (names := dict.fromkeys(_names(path, footer)))
            for name, field in (self.schema or {}).items():
                if name not in names and field.default is None and footer.num_rows:
                    raise SchemaError(f"{path}: {no_such_column(name, names)}")
            for number in range(footer.num_row_groups):
                groups.append(_Group(file, state, number, first_row, footer.row_group(number).num_rows))
                first_row += groups[-1].rows
        for name in () if self.schema else self._asked or ():
            if name not in seen:
                raise SchemaError(f"{describe_files(self.paths)}: {no_such_column(name, seen)}")
        return groups

    @property
    def parts(self) -> int:  # type: ignore[override]
        # The engine asks as each pass begins, which is when a changed file may be taken up.
        return max(len(self._refresh()), 1)

    def describe(self) -> str:
        return describe_files(self.paths) + (f", columns={list(self._columns)}" if self._columns else "")

    def options(self) -> str:
        return repr(self.schema or self._columns)

    def project(self, columns: Sequence[str]) -> ParquetSource:
        known = self.schema or self._columns or _names(self.paths[0], _footer(self.paths[0], signature(self.paths[0])))
        if not columns or not set(columns) < set(known):
            return self
        narrower = copy.copy(self)
        narrower._columns, narrower.schema = tuple(columns), self.schema and select_fields(self.schema, columns)
        return narrower

    def count(self) -> int:
        return sum(group.rows for group in self._refresh())

    def scanner(self) -> Callable[[int, State, Pace], Iterator[Chunk]]:
        # The groups hold their files' signatures. Another pass may take up other groups meanwhile.
        return copy.copy(self).scan

    def slow_to_scan(self, part: int) -> bool:
        return True

    def scan(self, part: int, cursor: State, pace: Pace) -> Iterator[Chunk]:
        if not self._groups:
            return
        group, row = self._groups[part], cursor or 0
        # A batch that meets damage is lost whole, so the second try closes in on it a row at a time.
        for careful in False, True:
            try:
                for batch in self._batches(group, row, None if careful else pace):
                    yield Chunk(partial(self._load, group, row, batch), counting_from(row), batch.nbytes)
                    row += len(batch)
                problem = "it has fewer rows than the footer says"
            except (pa.ArrowException, OSError) as error:
                if isinstance(error, MemoryError) or getattr(error, "errno", None):
                    raise
                problem = " ".join(str(error).split())
            if row >= group.rows:
                return
        for start in range(row, group.rows, _FAULTS_A_CHUNK):
            lost = range(start, min(start + _FAULTS_A_CHUNK, group.rows))
            yield Chunk(partial(self._faults, group, lost, problem), counting_from(start), 0)

    def _batches(self, group: _Group, start: int, pace: Pace | None) -> Iterator[Any]:
        """The rows of a group from `start` on. With no pace, singly."""
        path = self.paths[group.file]
        with File(path) as file:
            if file.signature != group.signature:
                raise changed_error(path)
            footer = _footer(path, group.signature)
            parquet = pq.ParquetFile(
                file, metadata=footer, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
            )
            wanted = self.schema or self._columns
            columns = wanted and [name for name in _names(path, footer) if name in wanted]
            batches = parquet.iter_batches(1, [group.number], columns, use_threads=False)
            row, row_bytes = 0, None
            stated = footer.row_group(group.number).total_byte_size / max(group.rows, 1)
            while row < group.rows:
                if row < start:
                    rows = min(start - row, rows_in_bulk(max(row_bytes or stated, 32)))
                else:
                    rows = pace.next_rows(row_bytes or stated) if pace else 1
                # Repeated values can be far larger in memory than the footer says, so the first batch is a trial.
                parquet.reader.set_batch_size(rows if row_bytes else min(rows, _FIRST_ROWS))
                if (batch := next(batches, None)) is None:
                    return
                row_bytes = max(batch.nbytes / max(len(batch), 1), stated, 1)
                if row + len(batch) > start:
                    yield batch[max(start - row, 0) :]
                    if pace:
                        pace.advance(len(batch))
                row += len(batch)

    def _load(self, group: _Group, row: int, batch: Any) -> list[Block]:
        first = group.first_row + row
        origins = origins_of(place_id(self.paths[group.file]), group.file, np.arange(first, first + len(batch)))
        table = _flattened(pa.Table.from_batches([batch]))
        if self._columns and not self.schema:
            table = table.select([name for name in self._columns if name in table.column_names])
        return fit_table(table, self.schema, origins, round_floats=False)

    def _faults(self, group: _Group, rows: range, problem: str) -> list[Block]:
        path = self.paths[group.file]
        column = _footer(path, group.signature).row_group(group.number).column(0)
        offset = column.dictionary_page_offset or column.data_page_offset
        problem = f"row group {group.number} cannot be read from this row on: {problem}"
        return [Block.fault(CorruptRecordError(path, group.first_row + row, offset, problem)) for row in rows]


def _flattened(table: Any) -> Any:
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _names(path: str, footer: Any) -> list[str]:
    """The columns, with a struct's fields as `struct.field`."""
    fields, names = list(footer.schema.to_arrow_schema())[::-1], []
    while fields:
        if pa.types.is_struct((field := fields.pop()).type):
            fields += field.flatten()[::-1]
        else:
            names.append(field.name)
    if len(set(names)) < len(names):
        raise SchemaError(f"{path} has two columns called {max(names, key=names.count)!r}; rename one of them")
    return names


@functools.lru_cache(maxsize=16)
def _footer(path: str, signature: Signature) -> Any:
    with File(path) as file:
        if not (head := file.read_at(0, len(_MAGIC))).startswith(_MAGIC[:3]):
            found = f"it begins with {head!r}, not {_MAGIC!r}" if head else "it is empty"
            raise FeedlineError(f"{path} is not a Parquet file: {found}")
        try:
            footer = pq.ParquetFile(file, pre_buffer=False).metadata
        except (pa.ArrowException, OSError, UnicodeError) as error:
            if getattr(error, "errno", None):
                raise
            problem = f"the Parquet footer is damaged, encrypted or cut off, so no row can be found ({error})"
            raise CorruptRecordError(path, 0, file.size, problem) from None
        if file.signature != signature:
            raise changed_error(path)
        return footer
