"""CSV files as a source of rows."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from feedline._columns.block import Block, State, scatter
from feedline._columns.column import Array, offsets_of
from feedline._columns.schema import Field, Schema, select_fields
from feedline._core.positions import odd_lines
from feedline._formats.csv.cells import Inference, RowParser, decimal_hint, has_decimal_commas, odd_one_out
from feedline._formats.csv.header import CsvLayout, Options, locate, own_names, read_layout
from feedline._formats.csv.scanner import Place, RecordSpan, find_rows, place_after, scan_rows
from feedline._io.files import file_version, for_each_head
from feedline._io.paths import Files
from feedline._io.store import FileVersion
from feedline._protocols.block_sizer import BlockSizer, rows_in_bulk
from feedline._protocols.file_index import FileIndex
from feedline._protocols.file_sources import ProjectingSource, ends_at_damage
from feedline._protocols.record_index import RecordIndex, Records
from feedline._protocols.record_source import CompressibleRecordSource
from feedline._protocols.record_table import RecordTable
from feedline._protocols.source import Chunk
from feedline._protocols.table import Table
from feedline.errors import CorruptRecordError, FeedlineWarning, Hint, SchemaError

_INFERENCE_BYTES = 8 << 20
_ENDINGS = tuple(b"\n\r")


class CsvSource(ProjectingSource, CompressibleRecordSource):
    """Takes the checked arguments of `read_csv`. A cursor is a Place."""

    name = "read_csv"
    schema: Schema

    def __init__(self, files: Files, schema: Schema | None, columns: tuple[str, ...] | None, options: Options) -> None:
        super().__init__(files, "auto", records=False)
        self._options, self._columns, self._inferred = options, columns, schema is None
        self._expected = tuple(schema or columns or ())
        self.index_key = f"csv 3 {dataclasses.astuple(options)} {self._expected}"
        self._layouts: dict[int, tuple[FileVersion, CsvLayout | None]] = {}
        self._known: set[str] | None = None
        """All the names that a file may have, where no others were chosen."""
        self._types: defaultdict[str, Inference] = defaultdict(partial(Inference, options.decimal))
        self.schema = self.infer_schema(all_rows=False) if schema is None else select_fields(schema, columns or schema)
        if layout := self._layout(0):
            self._parser(0, layout)

    def options(self) -> str:
        escape = f" escape={self._options.escape!r}" if self._options.escape else ""
        return repr((self._options, self.schema)) + escape

    def _choose(self, columns: tuple[str, ...]) -> None:
        self.schema = select_fields(self.schema, columns)

    def _layout(self, part: int) -> CsvLayout | None:
        current = file_version(self.paths[part])
        if part not in self._layouts or self._layouts[part][0] != current:
            self._layouts[part] = current, read_layout(self.paths[part], self._options, self._expected)
        return self._layouts[part][1]

    def _parser(self, part: int, layout: CsvLayout) -> RowParser:
        path, options = self.paths[part], self._options
        optional = {name for name, field in self.schema.items() if field.default is not None}
        # A header with none of the columns is more likely not the header than a file of defaults.
        has_some = locate(path, layout, self._expected, set(self._expected))
        cells = locate(path, layout, self.schema, optional if has_some else ())
        if self._known is not None:
            known = set(locate(path, layout, self._known, self._known).values())
            if extra := [name for cell, name in enumerate(layout.names) if name and cell not in known]:
                cause = f"{path} has a column {extra[0]!r} that the first file lacks"
                raise SchemaError(cause, Hint("choose with columns=", "choose_columns"))
        width = len(layout.names)
        return RowParser(layout.dialect, options.decimal, options.encoding, width, cells, self.schema, self._inferred)

    def _row_bytes(self, text_bytes: float) -> float:
        """About what a row takes in memory while it is parsed."""
        return text_bytes + sum(48 if field.dtype.hasobject else 8 for field in self.schema.values())

    def _spans(
        self, part: int, layout: CsvLayout, rows_wanted: Callable[[float], int] = rows_in_bulk, cursor: State = None
    ) -> Iterator[RecordSpan]:
        start = Place(*cursor) if cursor else layout.start
        return scan_rows(self.paths[part], layout.encoding, layout.dialect, start, rows_wanted, kept=layout.kept)

    def infer_schema(self, *, all_rows: bool) -> Schema:
        """Types that keep every cell of the first rows, or of all. They depend on the files alone."""
        if not (layout := next(filter(None, map(self._layout, range(len(self.paths)))), None)):
            return {}
        self.schema = dict.fromkeys(self._columns or own_names(layout), Field("str"))
        self._known = None if self._columns else set(self.schema)
        seen = {name: self._types[name] for name in self.schema}
        for cells in itertools.islice(self._samples(), None if all_rows else 1):
            for name, column in seen.items():
                if column.possible:
                    column.add(cells[name])
                    if not column.possible:
                        self._check_is_text(name, cells[name], layout.dialect.separator[0])
        # A delimiter at the end of every line makes a column with no name and nothing in it.
        named = set(self._columns or layout.names)
        return {name: Field(column.type or "str") for name, column in seen.items() if column.type or name in named}

    def _check_is_text(self, name: str, cells: list[Any], delimiter: str) -> None:
        if (delimiter, self._options.decimal) == (";", ".") and has_decimal_commas(cells):
            raise SchemaError(
                f"{self.paths[0]}: column {name!r} looks like numbers with decimal commas",
                decimal_hint(","),
                Hint("if not, pass a schema in which it is 'str'", "csv_is_text"),
            )
        for decimal in dict.fromkeys([self._options.decimal, *"," * (delimiter == ";")]):
            if (odd := odd_one_out(cells, decimal)) is not None:
                message = f"column {name!r} is mostly numbers, but is read as 'str' because of {odd!r:.60}"
                hint = Hint("a schema settles it", "schema_settles")
                warnings.warn(FeedlineWarning(f"{self.paths[0]}: {message}", hint), stacklevel=6)
                return

    def _samples(self) -> Iterator[dict[str, list[Any]]]:
        """The unparsed cells of each column, for 8 MiB of rows at a time."""
        cells: dict[str, list[Any]] = defaultdict(list)
        left = _INFERENCE_BYTES
        for part in range(len(self.paths)):
            if not (layout := self._layout(part)):
                continue
            parser = self._parser(part, layout)
            # Damage is raised when its row is due.
            with contextlib.suppress(CorruptRecordError):
                for span in self._spans(part, layout):
                    starts, taken = span.starts, 0
                    while len(starts) > 1:
                        rows = max(int(starts[:-1].searchsorted(taken + left)), 1)
                        for name, texts in parser.texts(span.data, starts[:rows], np.diff(starts[: rows + 1])).items():
                            cells[name].append(texts)
                        starts = starts[rows:]
                        left, taken = left - (int(starts[0]) - taken), int(starts[0])
                        if left <= 0:
                            yield cells
                            cells, left = defaultdict(list), _INFERENCE_BYTES
        yield cells

    @functools.cached_property
    def seekable(self) -> bool:
        return self._options.encoding == "utf-8" and super().seekable

    @property
    def has_spans(self) -> bool:
        return self._options.encoding == "utf-8" and super().has_spans

    def _sound_layout(self, part: int) -> CsvLayout | None:
        """Damage is raised when its row is due."""
        with contextlib.suppress(CorruptRecordError):
            return self._layout(part)
        return None

    def _index_kind(self, part: int) -> str:
        layout = self._sound_layout(part)
        return f"csv 4 {layout and (*layout.dialect, *map(int, layout.start))}" + " empty" * self._options.keep_empty

    def index_file(self, part: int, index: FileIndex) -> None:
        """Its notes are where the rows start and end."""
        with index.until_damage():
            for span in self._spans(part, layout) if (layout := self._layout(part)) else ():
                index.extend(bounds := span.place.offset + span.starts, lines=span.place.line + span.lines[:-1])
                index.notes = [index.notes[0] if index.notes else int(bounds[0]), int(bounds[-1])]

    def open_table(self) -> Table:
        layouts = for_each_head(self._sound_layout, self.paths)
        parsers = [self._parser(part, layout) if layout else None for part, layout in enumerate(layouts)]
        index, first_alike = self.record_index(), np.array(list(map(parsers.index, parsers)))
        parse = partial(_parse_indexed, index, layouts, parsers, first_alike)
        return RecordTable(index, parse, self._row_bytes, leads=True)

    @ends_at_damage
    def scan(self, part: int, cursor: State, sizer: BlockSizer) -> Iterator[Chunk]:
        if layout := self._layout(part):
            parser = self._parser(part, layout)
            for span in self._spans(part, layout, lambda size: sizer.next_rows(self._row_bytes(size)), cursor):
                after = partial(_cursor, span.place, span.starts, span.lines)
                yield Chunk(span.rows, partial(self._load, part, parser, span), after, len(span.data))

    def _load(self, part: int, parser: RowParser, span: RecordSpan) -> list[Block]:
        def where(row: int) -> str:
            return f"{self.paths[part]}: line {span.place.line + span.lines[row] + 1}"

        row_ids = self.row_ids(part, span.place.record, span.rows)
        return parser.parse(span.data, span.starts[:-1], np.diff(span.starts), row_ids, where)


def _check_places(index: RecordIndex, layout: CsvLayout, records: Records) -> None:
    """Raise unless each record can be one row. Their files have the dialect of `layout`."""
    leads = index.leads(records.parts, records.offsets)
    if not (rows := odd_lines(records.data, records.starts, records.sizes, leads)):
        return
    odd = records.take(np.array(rows))
    begins = (leads[rows] == 0) | np.isin(odd.data[odd.starts - 1], _ENDINGS)
    ends = np.isin(odd.data[odd.starts + odd.sizes - 1], _ENDINGS)
    for row in np.flatnonzero(~(begins & ends)).tolist():
        (start, end), offset = index.notes[odd.parts[row]], odd.offsets[row]
        if not ((begins[row] or offset == start) and (ends[row] or offset + odd.sizes[row] == end)):
            raise index.misplaced(odd, row)
    # Where quotes end a row may depend on the lines after it, so only the others are looked into.
    texts = {row: text + b"\n" for row, text in enumerate(odd) if b'"' not in text}
    joined = np.frombuffer(b"".join(texts.values()), np.uint8)
    found, _ = find_rows(joined, layout.dialect, True, len(texts) + 1, layout.kept)
    expected = offsets_of(list(map(len, texts.values())))
    for row, wanted, start in zip(texts, expected[1:].tolist(), [*found[1:].tolist(), None]):
        if start != wanted:
            raise index.misplaced(odd, row)


def _parse_indexed(
    index: RecordIndex, layouts: list[Any], parsers: list[Any], first_alike: Array, records: Records
) -> list[Block]:
    """The rows of files that are laid out alike are parsed together."""

    def parse(some: Records) -> list[Block]:
        def where(row: int) -> str:
            _, record, part = some.row_ids[row].tolist()
            return f"{index.snapshot.paths[part]}: line {index.line_of(part, record) + 1}"

        _check_places(index, layouts[some.parts[0]], some)
        parser: RowParser = parsers[some.parts[0]]
        return parser.parse(some.data, some.starts, some.sizes, some.row_ids, where)

    chosen = first_alike[records.parts]
    if (chosen == chosen[0]).all():
        return parse(records)
    groups = [np.flatnonzero(chosen == parser) for parser in np.unique(chosen)]
    blocks = [block for rows in groups for block in parse(records.take(rows))]
    return scatter(blocks, np.concatenate(groups))


def _cursor(first: Place, starts: Array, lines: Array, rows: int) -> State:
    return list(place_after(first, starts, lines, rows))
