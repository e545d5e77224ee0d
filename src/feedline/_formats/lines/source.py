"""Files with a row on each line as a source, and the simplest ways to make rows of the lines."""

from __future__ import annotations

import abc
import codecs
import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from feedline._columns.block import Block, State, with_error_rows
from feedline._columns.column import Array, object_column
from feedline._columns.row_ids import file_id, make_row_ids, name_of_file_id
from feedline._columns.schema import Field, Schema
from feedline._columns.text import Stored, Text
from feedline._core.positions import odd_lines
from feedline._io import index_store
from feedline._io.files import file_version
from feedline._io.line_scanner import LineSpan, scan_lines
from feedline._io.paths import Files
from feedline._io.text_encoding import encoding_error
from feedline._protocols.block_sizer import BlockSizer
from feedline._protocols.file_index import FileIndex
from feedline._protocols.file_sources import ProjectingSource, ends_at_damage
from feedline._protocols.record_index import RecordIndex, Records
from feedline._protocols.record_source import CompressibleRecordSource
from feedline._protocols.record_table import RecordTable
from feedline._protocols.source import Chunk
from feedline._protocols.table import Table
from feedline.errors import CorruptRecordError, PlanError


@dataclass(slots=True)
class Lines:
    """Undecoded lines, with their endings. The record in a row id is the line's number, from 0."""

    data: bytes
    starts: Array
    stops: Array
    encodings: Sequence[str]
    row_ids: Array

    def where(self, row: int) -> str:
        file, line, _ = self.row_ids[row].tolist()
        return f"{name_of_file_id(file)}: line {line + 1}"

    def take(self, rows: slice) -> Lines:
        return Lines(self.data, self.starts[rows], self.stops[rows], self.encodings[rows], self.row_ids[rows])

    def raw(self) -> list[bytes]:
        return [self.data[start:stop] for start, stop in zip(self.starts.tolist(), self.stops.tolist())]

    def stripped(self) -> Text | None:
        """Each line without its ending, as a view. None unless all are sound UTF-8 and have a usual ending."""
        if set(self.encodings) != {"utf-8"}:
            return None
        data, stops = np.frombuffer(self.data, np.uint8), self.stops
        for _ in range(3):
            last = data[stops - 1]
            if not (endings := ((last == 10) | (last == 13)) & (stops > self.starts)).any():
                text = Text(data, np.stack([self.starts, stops - self.starts], axis=1), is_str=True)
                return text if text.is_utf8().all() else None
            stops = stops - endings
        return None

    def texts(self) -> tuple[list[str], dict[int, Exception]]:
        """Each line without its ending, and the errors of those that do not decode, whose text is empty."""
        if (text := self.stripped()) is not None:
            return np.asarray(text.objects()).tolist(), {}
        texts: list[str] = []
        errors: dict[int, Exception] = {}
        for row, (line, encoding) in enumerate(zip(self.raw(), self.encodings)):
            try:
                texts.append(line.decode(encoding).rstrip("\r\n"))
            except UnicodeError as error:
                texts.append("")
                errors[row] = encoding_error(self.where(row), encoding, str(error))
        return texts, errors

    def blocks(self, columns: Mapping[str, Stored], errors: dict[int, Exception]) -> list[Block]:
        """Given columns with a value for every line, put error rows in the place of those that failed."""
        block = Block(columns, self.row_ids)
        good = block.take(np.delete(np.arange(len(block)), list(errors))) if errors else block
        return with_error_rows(good, errors)


class LineDecoder(abc.ABC):
    schema: Schema | None = None
    columns: tuple[str, ...] | None = None
    """The columns that were chosen, if any were."""

    @abc.abstractmethod
    def decode(self, lines: Lines) -> list[Block]:
        """A row or an error row for each line, whichever lines are beside it."""

    def project(self, columns: tuple[str, ...]) -> LineDecoder:
        return self


class TextDecoder(LineDecoder):
    schema = {"text": Field("str")}  # noqa: RUF012

    def decode(self, lines: Lines) -> list[Block]:
        if (text := lines.stripped()) is not None:
            return lines.blocks({"text": Text.within(text.data, lines.starts, text.flat[:, 1], is_str=True)}, {})
        texts, errors = lines.texts()
        return lines.blocks({"text": object_column(texts)}, errors)


class BytesDecoder(LineDecoder):
    """For a source with no encoding: every byte of the line but its LF."""

    schema = {"text": Field("bytes")}  # noqa: RUF012

    def decode(self, lines: Lines) -> list[Block]:
        data, sizes = np.frombuffer(lines.data, np.uint8), lines.stops - lines.starts
        return lines.blocks({"text": Text.within(data, lines.starts, sizes - (data[lines.stops - 1] == 10))}, {})


class LineSource(ProjectingSource, CompressibleRecordSource):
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
            if line := index_store.cached_value(path, file_version(path), f"gap {self.index_key}", find):
                keep = "keep_blank=True to read_text to keep blank lines, or keep_blank=False"
                return PlanError(
                    f"{path}: line {line} is blank and is passed over, so the lines after it would be paired with the "
                    "wrong rows",
                    f"Pass {keep if self.name == 'read_text' else 'strict=False to zip'} if they are to be left out",
                )
        return None

    def _find_gap(self, path: str) -> int:
        """The line, from 1. 0 if there is none."""
        first = None
        # Damage is raised when its row is due.
        with contextlib.suppress(CorruptRecordError):
            for span in self._spans(path):
                if first is None and span.blank.any():
                    first = span.line + int(span.blank.argmax())
                if first is not None and not span.blank[max(first - span.line, 0) :].all():
                    return first + 1
        return 0

    def _index_kind(self, part: int) -> str:
        return f"lines 4 {self._encoding} {self._keep_blank or ('empty' if self._keep_spaces else 'blank')}"

    def index_file(self, part: int, index: FileIndex) -> None:
        """Its notes are the encoding, and where the lines start and end."""
        index.notes = [None, 0, 0]
        with index.until_damage():
            for span in self._spans(self.paths[part]):
                index.extend(bounds := span.bounds + span.offset, omit=None if self._keep_blank else span.blank)
                index.notes = [span.encoding, index.notes[1] if span.line else int(bounds[0]), int(bounds[-1])]

    def open_table(self) -> Table:
        index = self.record_index()
        encodings = object_column(notes[0] for notes in index.notes)
        return RecordTable(index, partial(self._decode, index, encodings), _row_bytes, leads=True)

    def _decode(self, index: RecordIndex, encodings: Array, records: Records) -> list[Block]:
        data, stops = records.data.tobytes(), records.starts + records.sizes
        leads = index.leads(records.parts, records.offsets)
        if rows := odd_lines(records.data, records.starts, records.sizes, leads):
            numbers = (each[rows].tolist() for each in (leads, records.starts, stops, records.offsets, records.parts))
            for row, lead, start, stop, offset, part in zip(rows, *numbers):
                if not _is_line(data[start - lead : start], data[start:stop], offset, *index.notes[part]):
                    raise index.misplaced(records, row)
        lines = Lines(data, records.starts, stops, encodings[records.parts].tolist(), records.row_ids)
        return self._decoder.decode(lines)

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


def _is_line(lead: bytes, line: bytes, offset: int, encoding: str | None, start: int, end: int) -> bool:
    """Whether some bytes can be one line of a file whose lines lie from `start` to `end`. `lead` comes before them."""
    lf, cr = endings = _endings(encoding)
    inner = line.find(lf, 0, -len(lf))
    while inner > 0 and inner % len(lf):
        inner = line.find(lf, inner + 1, -len(lf))
    begins = lf.endswith(lead) or cr.endswith(lead) or offset == start
    return begins and inner < 0 and (line.endswith(endings) or offset + len(line) == end)


@cache
def _endings(encoding: str | None) -> tuple[bytes, bytes]:
    return ("\n".encode(encoding), "\r".encode(encoding)) if encoding else (b"\n", b"\n")


def _row_bytes(line_bytes: float) -> float:
    """About what a line takes in memory, as a Python object with its row id."""
    return line_bytes + 80


def _cursor(line: int, offset: int, bounds: Array, rows: Array, delivered: int) -> State:
    following = int(rows[delivered - 1] + 1 if delivered else rows[0])
    return [line + following, offset + int(bounds[following])]
