"""TFRecord files as a source of rows."""

from __future__ import annotations

import copy
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from feedline._columns.block import Block, State
from feedline._columns.column import Array
from feedline._columns.row_ids import file_id, make_row_ids
from feedline._columns.schema import Schema, UserSchema, column_names, parse_schema, refuse_nested
from feedline._core import framing
from feedline._formats.tfrecord.damage import BAD_PAYLOAD, FRAME_BYTES, HEADER_BYTES, Problem, damage_error
from feedline._formats.tfrecord.decode import PackedDecoder, make_decoder
from feedline._formats.tfrecord.index import count_records
from feedline._formats.tfrecord.infer_schema import SchemaInference
from feedline._formats.tfrecord.read_buffer import codec_of
from feedline._formats.tfrecord.scanner import Damage, RecordSpan, scan_file
from feedline._formats.tfrecord.schema_file import load_schema_file
from feedline._formats.tfrecord.table import Layout, TFRecordTable, load_records, row_bytes
from feedline._io.compression import parse_codec
from feedline._io.discovery import find_files
from feedline._io.files import File, Snapshot, store_for
from feedline._io.index_cache import Memo
from feedline._io.paths import Files, PathLike, describe_files
from feedline._protocols.block_sizer import BlockSizer
from feedline._protocols.source import Chunk, Source, Table, skips

# About what one takes while it waits to be read, so that endless damage cannot fill the memory.
_FAULT_BYTES = 4096


class TFRecordSource(Source):
    """Takes the arguments of `read_tfrecord`. A cursor is [record, offset]."""

    name = "read_tfrecord"

    def __init__(
        self,
        files: Files,
        schema: UserSchema | PathLike | None = None,
        columns: str | Iterable[str] | None = None,
        payload: str = "example",
        compression: str | None = "auto",
        on_corrupt: str = "raise",
    ) -> None:
        self.skips_damage = skips(on_corrupt)
        self._compression = parse_codec(compression, auto=True)
        self._payload = payload
        self.row_limit: int | None = None
        """The most rows to give, where a schema file sets that. The source itself does not apply it."""
        self._given: Schema | None = None
        if isinstance(schema, str | bytes | os.PathLike):
            self._given, self.row_limit = load_schema_file(os.fsdecode(schema))
        elif schema is not None:
            self._given = refuse_nested(parse_schema(schema), "TFRecord")
        self._choose(None if columns is None else column_names(columns))
        self.paths = find_files(files, records=True)
        self.parts = len(self.paths)
        # Projections share these.
        self._codecs: dict[int, str | None] = {}
        self._memo: Memo[Layout] = Memo()
        self._counted: Memo[int] = Memo()

    def _choose(self, columns: tuple[str, ...] | None) -> None:
        self._columns = columns
        self._decoder = make_decoder(self._payload, self._given, columns)
        self.schema = self._decoder.schema

    def describe(self) -> str:
        details = [describe_files(self.paths)]
        details += [f"payload={self._payload!r}"] * (self._payload not in ("auto", "example"))
        details += [f"columns={list(self._columns)}"] if self._columns else []
        return ", ".join(details + ["on_corrupt='skip'"] * self.skips_damage)

    def options(self) -> str:
        payload = "example" if self._payload == "auto" else self._payload
        return repr((payload, self.schema or self._columns, self.skips_damage))

    def project(self, columns: Sequence[str]) -> Source:
        known = self.schema or self._columns
        # A name that is not there is left for its user to complain of.
        if not columns or (known is not None and not set(columns) < set(known)):
            return self
        narrower = copy.copy(self)
        narrower._choose(tuple(columns))
        return narrower

    def packed(self) -> Source | None:
        """If it gives raw records, a source that gives them as arrays of uint8."""
        if self._payload != "raw":
            return None
        other = copy.copy(self)
        other._decoder = PackedDecoder()
        other.schema = other._decoder.schema
        return other

    def codec(self, part: int) -> str | None:
        """Whether a file is "gzip", "zlib" or plain, by its content."""
        if part not in self._codecs:
            with File(self.paths[part]) as file:
                self._codecs[part] = codec_of(file)
        return self._codecs[part]

    def slow_to_scan(self, part: int) -> bool:
        return store_for(self.paths[part]).slow_requests or self.codec(part) is not None

    @functools.cached_property
    def seekable(self) -> bool:
        return not any(map(self.codec, range(self.parts)))

    def _layout(self) -> Layout:
        return self._memo.current(self.paths, lambda files: Layout(files, self._compression, self.skips_damage))

    def open_table(self) -> Table:
        if not self.seekable:
            return super().open_table()
        return TFRecordTable(self._layout(), self._decoder)

    def count(self) -> int:
        if not self.seekable:
            return self._counted.current(self.paths, self._count_by_scanning)
        layout = self._layout()
        if layout.damage and not self.skips_damage:
            raise damage_error(*next(iter(layout.damage.values())))
        return layout.length

    def _count_by_scanning(self, files: Snapshot) -> int:
        return sum(
            count_records(path, version, self._compression, skips_damage=self.skips_damage)
            for path, version in zip(files.paths, files.versions)
        )

    def scan(self, part: int, cursor: State, sizer: BlockSizer) -> Iterator[Chunk]:
        def rows_wanted(record_bytes: float) -> int:
            return sizer.next_rows(row_bytes(self._decoder, record_bytes))

        path = self.paths[part]
        for found in scan_file(path, self._compression, rows_wanted, *(cursor or ())):
            if isinstance(found, Damage):
                error = damage_error(path, found.record, found.offset, found.problem)
                yield Chunk.damaged(error, [found.record, found.offset], [found.record + 1, found.end])
            else:
                sizer.advance(len(found.starts))
                after = functools.partial(_cursor, found.record, found.offset, found.starts, found.sizes)
                yield Chunk(functools.partial(self._load, part, found), after, len(found.data))

    def _load(self, part: int, run: RecordSpan) -> list[Block]:
        path = self.paths[part]
        row_ids = make_row_ids(file_id(path), part, np.arange(run.record, run.record + len(run.starts)))
        corrupt = functools.partial(_corrupt, path, run)
        return load_records(self._decoder, run.data, run.starts, run.sizes, row_ids, corrupt)

    def survey(self, limit: int | None = None, advance: Callable[[int], None] = lambda rows: None) -> SchemaInference:
        """What the features of the first `limit` records, or of all, are like. Damage is raised or skipped."""
        survey = SchemaInference()
        left = 1 << 63 if limit is None else limit
        for path in self.paths:
            for found in scan_file(path, self._compression) if left else ():
                if isinstance(found, Damage):
                    if self.skips_damage:
                        continue
                    raise damage_error(path, found.record, found.offset, found.problem)
                damaged = framing.verify(found.data, found.starts, found.sizes)
                if damaged and damaged[0] < left and not self.skips_damage:
                    raise _corrupt(path, found, damaged[0], BAD_PAYLOAD)
                rows = np.delete(np.arange(len(found.starts)), damaged)[:left]
                survey.add(found.data, found.starts[rows], found.sizes[rows])
                advance(len(rows))
                if not (left := left - len(rows)):
                    break
        return survey


def _corrupt(path: str, run: RecordSpan, row: int, problem: Problem) -> Exception:
    offset = run.offset + int(run.starts[row]) - HEADER_BYTES
    return damage_error(path, run.record + row, offset, problem._replace(rows=1))


def _cursor(record: int, offset: int, starts: Array, sizes: Array, rows: int) -> State:
    passed = int(starts[rows - 1] + sizes[rows - 1]) + FRAME_BYTES - HEADER_BYTES if rows else 0
    return [record + int(rows), offset + passed]
