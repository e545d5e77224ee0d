"""Files with a row on each line, as a source."""

from __future__ import annotations

import codecs
import contextlib
from collections.abc import Iterator
from functools import partial

import numpy as np

from feedline._columns.block import Block, State
from feedline._columns.column import Array, object_column
from feedline._columns.row_ids import file_id, make_row_ids
from feedline._formats.lines.decoding import LineDecoder, Lines
from feedline._io import index_cache
from feedline._io.files import file_version
from feedline._io.line_scanner import LineSpan, scan_lines
from feedline._io.paths import Files
from feedline._protocols.block_sizer import BlockSizer
from feedline._protocols.compressible import CompressibleSource, ends_at_damage
from feedline._protocols.projection import ProjectingSource
from feedline._protocols.record_index import FileIndex, RecordSource, RecordTable
from feedline._protocols.records import Records
from feedline._protocols.source import Chunk, Table
from feedline.errors import CorruptRecordError, PlanError


class LineSource(ProjectingSource, CompressibleSource, RecordSource):
    """With no encoding, lines stay bytes, which only a `BytesDecoder` takes. A cursor is [line, offset]."""

    def __init__(
        self,
        name: str,
        files: Files,
        decoder: LineDecoder,
        encoding: str | None,
        *,
        keep_blank: bool = False,
        keep_spaces: bool = False,
        compression: str | None = "auto",
        reports_gaps: bool = False,
    ) -> None:
        self.name, self.schema, self._columns = name, decoder.schema, decoder.columns
        super().__init__(files, compression, records=False)
        self._decoder, self._keep_blank, self._keep_spaces = decoder, keep_blank, keep_spaces
        self._encoding = encoding and codecs.lookup(encoding).name
        self._reports_gaps = reports_gaps
        self._arguments = f"{self._encoding} {keep_blank} {keep_spaces}"
        self.index_key = f"lines 3 {self._arguments} {self.compression}"

    def options(self) -> str:
        # Saved states hold this text, so its number stays when that of the index moves on.
        return repr((f"lines 1 {self._arguments}", self.schema or self._decoder.columns))

    def _choose(self, columns: tuple[str, ...]) -> None:
        self._decoder = self._decoder.project(columns)
        self.schema = self._decoder.schema

    def _spans(self, path: str, line: int = 0, offset: int = 0) -> Iterator[LineSpan]:
        return scan_lines(path, self.compression, self._encoding, line, offset, self._keep_spaces)

    def gap(self) -> PlanError | None:
        """Why the rows are not the files' lines, one for one: the first blank line that has a row after it."""
        for path in self.paths if self._reports_gaps else ():
            find = partial(self._find_gap, path)
            if line := index_cache.cached(path, file_version(path), f"gap {self.index_key}", find)[1]:
                keep = "keep_blank=True to read_text to keep blank lines, or keep_blank=False"
                return PlanError(
                    f"{path}: line {line} is blank and is passed over, so the lines after it would be paired with the "
                    "wrong rows",
                    f"Pass {keep if self.name == 'read_text' else 'strict=False to zip'} if they are to be left out",
                )
        return None

    def _find_gap(self, path: str) -> index_cache.Entry:
        """The line, from 1. 0 if there is none."""
        nothing, first = np.empty(0, np.int64), None
        # Damage is raised when its row is due.
        with contextlib.suppress(CorruptRecordError):
            for span in self._spans(path):
                if first is None and span.blank.any():
                    first = span.line + int(span.blank.argmax())
                if first is not None and not span.blank[max(first - span.line, 0) :].all():
                    return nothing, first + 1
        return nothing, 0

    def index_file(self, part: int, index: FileIndex) -> None:
        for span in self._spans(self.paths[part]):
            index.extend(span.bounds + span.offset, omit=None if self._keep_blank else span.blank)
            index.notes = span.encoding

    def open_table(self) -> Table:
        index = self.record_index()
        return RecordTable(index, partial(self._decode, object_column(index.notes)), _row_bytes)

    def _decode(self, encodings: Array, records: Records) -> list[Block]:
        data, stops = records.data.tobytes(), records.starts + records.sizes
        return self._decoder.decode(
            Lines(data, records.starts, stops, encodings[records.parts].tolist(), records.row_ids)
        )

    @ends_at_damage
    def scan(self, part: int, cursor: State, sizer: BlockSizer) -> Iterator[Chunk]:
        for span in self._spans(self.paths[part], *(cursor or ())):
            left = np.flatnonzero(~span.blank | self._keep_blank)
            # A waiting chunk keeps its whole span alive, blank lines included.
            share = (len(span.data) + 2 * span.bounds.nbytes) / max(len(left), 1)
            while len(left):
                most = sizer.next_rows(_row_bytes(len(span.data) / len(span.blank)))
                rows, left = left[:most], left[most:]
                after = partial(_cursor, span.line, span.offset, span.bounds, rows)
                yield Chunk(len(rows), partial(self._load, part, span, rows), after, int(share * len(rows)))

    def _load(self, part: int, span: LineSpan, rows: Array) -> list[Block]:
        row_ids = make_row_ids(file_id(self.paths[part]), part, span.line + rows)
        encodings = [span.encoding or ""] * len(rows)
        return self._decoder.decode(Lines(span.data, span.bounds[rows], span.bounds[rows + 1], encodings, row_ids))


def _row_bytes(line_bytes: float) -> float:
    """About what a line takes in memory, as a Python object with its row id."""
    return line_bytes + 80


def _cursor(line: int, offset: int, bounds: Array, rows: Array, delivered: int) -> State:
    following = int(rows[delivered - 1] + 1 if delivered else rows[0])
    return [line + following, offset + int(bounds[following])]
