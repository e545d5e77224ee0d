"""TFRecord files as a source of rows."""

from __future__ import annotations

import copy
import os
from array import array
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from feedline._columns.block import Block, State
from feedline._columns.column import Array
from feedline._columns.schema import Schema, UserSchema, column_names, parse_schema, refuse_nested
from feedline._core import framing
from feedline._core.positions import trim
from feedline._formats.tfrecord.damage import BAD_PAYLOAD, FRAME_BYTES, HEADER_BYTES, damage_error
from feedline._formats.tfrecord.decode import Decoder, PackedDecoder, make_decoder
from feedline._formats.tfrecord.read_buffer import codec_of, open_buffer
from feedline._formats.tfrecord.scanner import Damage, RecordSpan, scan_file
from feedline._io.file_names import INDEX_SUFFIXES
from feedline._io.files import File, Snapshot, store_for
from feedline._io.limits import LARGEST_RECORD
from feedline._io.paths import Files, PathLike, suffixed
from feedline._protocols.block_sizer import BlockSizer
from feedline._protocols.file_index import FileIndex
from feedline._protocols.file_sources import ProjectingSource
from feedline._protocols.record_index import RecordIndex, Records
from feedline._protocols.record_source import CompressibleRecordSource
from feedline._protocols.record_table import RecordTable
from feedline._protocols.source import Chunk, Source, skips
from feedline._protocols.table import Table
from feedline.errors import CorruptRecordError, FeedlineError

if TYPE_CHECKING:
    from feedline._formats.tfrecord.infer_schema import SchemaInference
# With records smaller than this, reading the whole file is as quick as reading only their headers.
_LARGE_RECORD = 16 << 10
_UNCHECKED = "unchecked"
"""The notes of an index that was copied from a text index, without a look at the headers."""


class TFRecordSource(ProjectingSource, CompressibleRecordSource):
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

    _auto_codec = _detect_codec

    def _index_kind(self, part: int) -> str:
        return "tfrecord 4" + " verified" * self.skips_damage

    def slow_to_scan(self, part: int) -> bool:
        return store_for(self.paths[part]).slow_requests or self.codec(part) is not None

    def index_file(self, part: int, index: FileIndex) -> None:
        """A record is indexed with its frame. Only where damage is skipped are payloads verified here."""
        path, verify = self.paths[part], self.skips_damage
        if not verify and _from_headers(path, self.compression, index):
            return
        for found in scan_file(path, self.compression):
            if isinstance(found, Damage):
                index.add_damage(found.offset, found.problem.text, *found.problem.hints, rows=found.problem.rows)
                continue
            bounds, first = np.append(found.starts + (found.offset - HEADER_BYTES), found.end), 0
            for row in framing.verify(found.data, found.starts, found.sizes) if verify else ():
                index.extend(bounds[first : row + 1])
                index.add_damage(bounds[row], BAD_PAYLOAD.text, *BAD_PAYLOAD.hints, rows=1)
                first = row + 1
            index.extend(bounds[first:])

    def open_table(self) -> Table:
        index = self.record_index()
        return RecordTable(index, partial(_decode_indexed, index, self._decoder), self._decoder.row_bytes)

    def scan(self, part: int, cursor: State, sizer: BlockSizer) -> Iterator[Chunk]:
        def rows_wanted(record_bytes: float) -> int:
            return sizer.next_rows(self._decoder.row_bytes(record_bytes))

        path = self.paths[part]
        for found in self._walk(part, cursor, rows_wanted):
            if isinstance(found, Damage):
                error = damage_error(path, found.record, found.offset, found.problem)
                yield Chunk.damaged(error, [found.record + 1, found.end])
            else:
                after = partial(_cursor, found.record, found.offset, found.starts, found.sizes)
                yield Chunk(len(found.starts), partial(self._load, part, found), after, len(found.data))

    def _walk(self, part: int, cursor: State, rows_wanted: Callable[[float], int]) -> Iterator[RecordSpan | Damage]:
        return scan_file(self.paths[part], self.compression, rows_wanted, *(cursor or ()))

    def _payloads(self, part: int, span: RecordSpan) -> Records:
        row_ids = self.row_ids(part, span.record, len(span.starts))
        return Records(span.data, span.starts, span.sizes, row_ids, span.starts, span.offset - HEADER_BYTES)

    def _load(self, part: int, span: RecordSpan) -> list[Block]:
        return self._decoder.verify_and_decode(self._payloads(part, span))

    def _spans(self, part: int) -> Iterator[RecordSpan]:
        """Damage between the spans is raised or skipped."""
        for found in scan_file(self.paths[part], self.compression):
            if isinstance(found, RecordSpan):
                yield found
            elif not self.skips_damage:
                raise damage_error(self.paths[part], found.record, found.offset, found.problem)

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


def _decode_indexed(index: RecordIndex, decoder: Decoder, frames: Records) -> list[Block]:
    starts, sizes = trim(frames.starts, frames.sizes, HEADER_BYTES, FRAME_BYTES - HEADER_BYTES)
    blocks = decoder.verify_and_decode(payloads := Records(frames.data, starts, sizes, frames.row_ids, frames.offsets))
    # A record that passes its checksums lies where the index says.
    if not any(isinstance(block.error, CorruptRecordError) for block in blocks):
        return blocks
    for row in (wrong := _misframed(frames.data, frames.starts, frames.sizes)):
        # Only a header that indexing did not see can be damage. Skipping any other could drop sound rows uncounted.
        sound = framing.stated_length(frames.data.data[frames.starts[row] :][:HEADER_BYTES]) is not None
        if sound or index.notes[frames.parts[row]] != _UNCHECKED:
            raise index.misplaced(frames, row)
    return decoder.verify_and_decode(payloads, wrong) if wrong else blocks


def _from_headers(path: str, compression: str | None, index: FileIndex) -> bool:
    """Index a sound, plain file of large records without reading their payloads. False if it is not one."""
    with File(path) as file:
        if open_buffer(file, compression).codec:
            return False
        for suffix in INDEX_SUFFIXES:
            if (listed := _from_sidecar(file, suffixed(path, suffix))) is not None:
                index.extend(listed)
                index.notes = _UNCHECKED if store_for(path).slow_requests else None
                return True
        bounds = array("q", [0])
        while bounds[-1] < file.size:
            length = framing.stated_length(file.read_at(bounds[-1], HEADER_BYTES))
            if length is None or length > LARGEST_RECORD or bounds[-1] < (len(bounds) - 32) * _LARGE_RECORD:
                return False
            bounds.append(bounds[-1] + length + FRAME_BYTES)
        if bounds[-1] == file.size:
            index.extend(np.array(bounds))
        return bounds[-1] == file.size


def _from_sidecar(file: File, sidecar: str) -> Array | None:
    """The bounds in a text index ("offset size" on each line), if every header in the file agrees with it.

    To check them all would be to download an object, so there the first must agree, and the rest when they are read.
    """
    slow = store_for(file.path).slow_requests
    try:
        with File(sidecar) as text:
            # A line takes some 16 bytes.
            if not 0 < text.size <= (file.size * 2 if slow else file.size * 16 // _LARGE_RECORD):
                return None
            offsets, sizes = np.array(text.readall().split(), np.int64).reshape(-1, 2).T.copy()
    except (OSError, FeedlineError, ValueError, OverflowError):
        return None
    bounds = np.append(offsets, file.size)
    if bounds[0] or (offsets < 0).any() or (sizes < FRAME_BYTES).any() or (np.diff(bounds) != sizes).any():
        return None
    if sizes.max() > LARGEST_RECORD + FRAME_BYTES:
        return None
    if slow:
        return bounds if framing.stated_length(file.read_at(0, HEADER_BYTES)) == sizes[0] - FRAME_BYTES else None
    snapshot = Snapshot([file.path], [file.version])
    data, starts = snapshot.gather(np.zeros_like(offsets), offsets, np.full_like(offsets, HEADER_BYTES))
    return None if _misframed(data, starts, sizes) else bounds


def _misframed(data: Array, starts: Array, sizes: Array) -> set[int]:
    """The records, frames included, whose headers are damaged or state another size."""
    view, records = data.data, enumerate(zip(starts.tolist(), (sizes - FRAME_BYTES).tolist()))
    return {row for row, (at, size) in records if framing.stated_length(view[at : at + HEADER_BYTES]) != size}
