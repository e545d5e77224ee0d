"""Files with a row on each line, as a source."""

from __future__ import annotations

import codecs
import contextlib
import copy
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from feedline._columns.block import Block, State
from feedline._columns.column import Array
from feedline._columns.row_ids import file_id, make_row_ids
from feedline._formats.lines.decoding import LineDecoder, Lines
from feedline._formats.lines.scanner import RecordSpan, scan_lines
from feedline._formats.lines.table import LineIndex, LineTable, row_bytes
from feedline._io import index_cache
from feedline._io.files import file_version
from feedline._io.index_cache import Memo
from feedline._io.paths import Files
from feedline._protocols.block_sizer import BlockSizer
from feedline._protocols.content import ContentSource
from feedline._protocols.source import Chunk, Table
from feedline.errors import CorruptRecordError


class LineSource(ContentSource):
    """With no encoding, lines stay bytes, which only a `BytesDecoder` takes."""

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
        self.name, self.schema = name, decoder.schema
        super().__init__(files, compression, records=False)
        self._decoder, self._keep_blank, self._keep_spaces = decoder, keep_blank, keep_spaces
        self._encoding = encoding and codecs.lookup(encoding).name
        self._reports_gaps = reports_gaps
        self._arguments = f"{self._encoding} {keep_blank} {keep_spaces}"
        self.framing = f"lines 2 {self._arguments}"
        self._memo: Memo[LineIndex] = Memo()

    def describe(self) -> str:
        columns = self._decoder.columns
        return super().describe() + (f", columns={list(columns)}" if columns else "")

    def options(self) -> str:
        # Saved states hold this text, so its number stays when that of the framing moves on.
        return repr((f"lines 1 {self._arguments}", self.schema or self._decoder.columns))

    def gap(self) -> str | None:
        """Why the rows are not the files' lines, one for one: the first blank line that has a row after it."""
        for path in self.paths if self._reports_gaps else ():
            kind = f"gap {self.framing} {self.compression}"
            if line := index_cache.cached(path, file_version(path), kind, partial(self._find_gap, path))[1]:
                keep = "keep_blank=True to read_text to keep blank lines, or keep_blank=False"
                return (
                    f"{path}: line {line} is blank and is passed over, so the lines after it would be paired with the "
                    f"wrong rows. Pass {keep if self.name == 'read_text' else 'strict=False to zip'} if they are to be "
                    "left out"
                )
        return None

    def _find_gap(self, path: str) -> index_cache.Entry:
        """The line, from 1. 0 if there is none."""
        nothing, first = np.empty(0, np.int64), None
        # Damage is raised when its row is due.
        with contextlib.suppress(CorruptRecordError):
            for run in scan_lines(path, self.compression, self._encoding, keep_spaces=self._keep_spaces):
                if first is None and run.blank.any():
                    first = run.line + int(run.blank.argmax())
                if first is not None and not run.blank[max(first - run.line, 0) :].all():
                    return nothing, first + 1
        return nothing, 0

    def project(self, columns: Sequence[str]) -> LineSource:
        known = self.schema or self._decoder.columns
        if not columns or (known and not set(columns) < set(known)):
            return self
        narrower = copy.copy(self)
        narrower._decoder = self._decoder.project(tuple(columns))
        narrower.schema = narrower._decoder.schema
        return narrower

    def open_table(self) -> Table:
        if not self.seekable:
            return super().open_table()
        build = partial(LineIndex, encoding=self._encoding, keep_blank=self._keep_blank, keep_spaces=self._keep_spaces)
        return LineTable(self._memo.current(self.paths, build), self._decoder)

    def walk(self, part: int, cursor: State, sizer: BlockSizer) -> Iterator[tuple[int, Chunk]]:
        line, offset = cursor or (0, 0)
        for run in scan_lines(self.paths[part], self.compression, self._encoding, line, offset, self._keep_spaces):
            left = np.flatnonzero(~run.blank | self._keep_blank)
            # A waiting chunk keeps its whole run alive, blank lines included.
            share = (len(run.data) + 2 * run.bounds.nbytes) / max(len(left), 1)
            while len(left):
                most = sizer.next_rows(row_bytes(len(run.data), len(run.blank)))
                rows, left = left[:most], left[most:]
                after = partial(_cursor, run.line, run.offset, run.bounds, rows)
                yield len(rows), Chunk(partial(self._load, part, run, rows), after, int(share * len(rows)))

    def _load(self, part: int, run: RecordSpan, rows: Array) -> list[Block]:
        row_ids = make_row_ids(file_id(self.paths[part]), part, run.line + rows)
        encodings = [run.encoding or ""] * len(rows)
        return self._decoder.decode(Lines(run.data, run.bounds[rows], run.bounds[rows + 1], encodings, row_ids))


def _cursor(line: int, offset: int, bounds: Array, rows: Array, delivered: int) -> State:
    following = int(rows[delivered - 1] + 1 if delivered else rows[0])
    return [line + following, offset + int(bounds[following])]
