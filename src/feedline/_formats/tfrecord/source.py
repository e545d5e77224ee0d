"""TFRecord files as a source of rows."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from feedline._columns.block import Block, State
from feedline._columns.column import Array
from feedline._columns.schema import Schema, UserSchema, column_names, parse_schema, refuse_nested
from feedline._core import framing
from feedline._formats.tfrecord.damage import BAD_PAYLOAD, FRAME_BYTES, HEADER_BYTES, damage_error
from feedline._formats.tfrecord.decode import PackedDecoder, make_decoder
from feedline._formats.tfrecord.index import decode_indexed, index_file
from feedline._formats.tfrecord.read_buffer import codec_of
from feedline._formats.tfrecord.scanner import Damage, RecordSpan, scan_file
from feedline._io.files import File, store_for
from feedline._io.paths import Files, PathLike
from feedline._protocols.block_sizer import BlockSizer
from feedline._protocols.compressible import CompressibleSource
from feedline._protocols.projection import ProjectingSource
from feedline._protocols.record_index import FileIndex, RecordSource, RecordTable
from feedline._protocols.records import Records
from feedline._protocols.source import Chunk, Source, Table, skips

if TYPE_CHECKING:
    from feedline._formats.tfrecord.infer_schema import SchemaInference


class TFRecordSource(ProjectingSource, CompressibleSource, RecordSource):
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
        self._payload = payload
        self.row_limit: int | None = None
        """The most rows to give, where a schema file sets that. The source itself does not apply it."""
        self._given: Schema | None = None
        if isinstance(schema, str | bytes | os.PathLike):
            from feedline._formats.tfrecord.schema_file import load_schema_file

            self._given, self.row_limit = load_schema_file(os.fsdecode(schema))
        elif schema is not None:
            self._given = refuse_nested(parse_schema(schema), "TFRecord")
        self._columns = None if columns is None else column_names(columns)
        self._choose(self._columns)
        super().__init__(files, compression, records=True)
        self.index_key = f"tfrecord 3 {self.compression} {self.skips_damage}"

    def _choose(self, columns: tuple[str, ...] | None) -> None:
        self._decoder = make_decoder(self._payload, self._given, columns)
        self.schema = self._decoder.schema

    def describe(self, *details: str) -> str:
        return super().describe(*[f"payload={self._payload!r}"] * (self._payload not in ("auto", "example")))

    def options(self) -> str:
        payload = "example" if self._payload == "auto" else self._payload
        return repr((payload, self.schema or self._columns, self.skips_damage))

    def packed(self) -> Source | None:
        """If it gives raw records, a source that gives them as arrays of uint8."""
        if self._payload != "raw":
            return None
        other = copy.copy(self)
        other._decoder = PackedDecoder()
        other.schema = other._decoder.schema
        return other

    def _detect_codec(self, path: str) -> str | None:
        with File(path) as file:
            return codec_of(file)

    def slow_to_scan(self, part: int) -> bool:
        return store_for(self.paths[part]).slow_requests or self.codec(part) is not None

    def index_file(self, part: int, index: FileIndex) -> None:
        index_file(self.paths[part], self.compression, index, verify=self.skips_damage)

    def open_table(self) -> Table:
        index = self.record_index()
        return RecordTable(index, partial(decode_indexed, index, self._decoder), self._decoder.row_bytes)

    def scan(self, part: int, cursor: State, sizer: BlockSizer) -> Iterator[Chunk]:
        def rows_wanted(record_bytes: float) -> int:
            return sizer.next_rows(self._decoder.row_bytes(record_bytes))

        path = self.paths[part]
        for found in scan_file(path, self.compression, rows_wanted, *(cursor or ())):
            if isinstance(found, Damage):
                error = damage_error(path, found.record, found.offset, found.problem)
                yield Chunk.damaged(error, [found.record + 1, found.end])
            else:
                after = partial(_cursor, found.record, found.offset, found.starts, found.sizes)
                yield Chunk(len(found.starts), partial(self._load, part, found), after, len(found.data))

    def _payloads(self, part: int, span: RecordSpan) -> Records:
        row_ids = self.row_ids(part, span.record, len(span.starts))
        return Records(span.data, span.starts, span.sizes, row_ids, span.starts + (span.offset - HEADER_BYTES))

    def _load(self, part: int, span: RecordSpan) -> list[Block]:
        return self._decoder.verify_and_decode(self._payloads(part, span))

    def _spans(self, part: int) -> Iterator[RecordSpan]:
        """Damage between the spans is raised or skipped."""
        for found in scan_file(self.paths[part], self.compression):
            if isinstance(found, RecordSpan):
                yield found
            elif not self.skips_damage:
                raise damage_error(self.paths[part], found.record, found.offset, found.problem)

    def _count_part(self, part: int) -> int:
        verify = framing.verify if self.skips_damage else lambda *_: ()
        return sum(len(span.starts) - len(verify(span.data, span.starts, span.sizes)) for span in self._spans(part))

    def infer_schema(
        self, limit: int | None = None, advance: Callable[[int], None] = lambda rows: None
    ) -> SchemaInference:
        """What the features of the first `limit` records, or of all, are like. Damage is raised or skipped."""
        from feedline._formats.tfrecord.infer_schema import SchemaInference

        inference, left = SchemaInference(), 1 << 63 if limit is None else limit
        for part in range(len(self.paths)):
            for span in self._spans(part) if left else ():
                damaged = framing.verify(span.data, span.starts, span.sizes)
                if damaged and damaged[0] < left and not self.skips_damage:
                    raise self._payloads(part, span).corrupt(damaged[0], BAD_PAYLOAD.text, *BAD_PAYLOAD.hints)
                rows = np.delete(np.arange(len(span.starts)), damaged)[:left]
                inference.add(span.data, span.starts[rows], span.sizes[rows])
                advance(len(rows))
                if not (left := left - len(rows)):
                    break
        return inference


def _cursor(record: int, offset: int, starts: Array, sizes: Array, rows: int) -> State:
    passed = int(starts[rows - 1] + sizes[rows - 1]) + FRAME_BYTES - HEADER_BYTES if rows else 0
    return [record + int(rows), offset + passed]
