"""CSV files as a source of rows."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import itertools
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from feedline._columns.block import Block, State
from feedline._columns.column import Array
from feedline._columns.row_ids import file_id, make_row_ids
from feedline._columns.schema import Field, Schema, select_fields
from feedline._formats.csv.cells import RowParser, decimal_hint
from feedline._formats.csv.header import CsvLayout, Options, locate, own_names, read_layout
from feedline._formats.csv.inference import Inference, has_decimal_commas, odd_one_out
from feedline._formats.csv.scanner import Place, RecordSpan, place_after, scan_rows
from feedline._formats.csv.table import CsvIndex, CsvTable, row_bytes
from feedline._io.files import FileVersion, file_version
from feedline._io.index_cache import Memo
from feedline._io.paths import Files
from feedline._protocols.block_sizer import BlockSizer, rows_in_bulk
from feedline._protocols.content import ContentSource
from feedline._protocols.source import Chunk, Table
from feedline.errors import CorruptRecordError, FeedlineWarning, Hint, SchemaError

_INFERENCE_BYTES = 8 << 20


class CsvSource(ContentSource):
    """Takes the checked arguments of `read_csv`. A cursor is a Place."""

    name = "read_csv"
    schema: Schema

    def __init__(
        self,
        files: Files,
        schema: Schema | None,
        columns: tuple[str, ...] | None,
        options: Options,
        *,
        typed_by_all_rows: bool = False,
    ) -> None:
        super().__init__(files, "auto", records=False)
        self._options, self._columns, self._inferred = options, columns, schema is None
        self._expected = tuple(schema or columns or ())
        self.framing = f"csv 2 {dataclasses.astuple(options)} {self._expected}"
        # Projections share these.
        self._layouts: dict[int, tuple[FileVersion, CsvLayout | None]] = {}
        self._memo: Memo[CsvIndex] = Memo()
        self._known: set[str] | None = None
        """All the names that a file may have, where no others were chosen."""
        self.schema = self._infer(typed_by_all_rows) if schema is None else select_fields(schema, columns or schema)
        if layout := self._layout(0):
            self._parser(0, layout)

    def describe(self) -> str:
        return super().describe() + (f", columns={list(self._columns)}" if self._columns else "")

    def options(self) -> str:
        return repr((self._options, self.schema)) + (
            f" escape={self._options.escape!r}" if self._options.escape else ""
        )

    def project(self, columns: Sequence[str]) -> CsvSource:
        if not columns or not set(columns) < set(self.schema):
            return self
        narrower = copy.copy(self)
        narrower._columns, narrower.schema = tuple(columns), select_fields(self.schema, columns)
        return narrower

    def _layout(self, part: int) -> CsvLayout | None:
        current = file_version(self.paths[part])
        if part not in self._layouts or self._layouts[part][0] != current:
            self._layouts[part] = current, read_layout(self.paths[part], self._options, self._expected)
        return self._layouts[part][1]

    def _parser(self, part: int, layout: CsvLayout) -> RowParser:
        path, options = self.paths[part], self._options
        optional = {name for name, field in self.schema.items() if field.default is not None}
        # A header with none of the columns is more likely not the header than a file of defaults.
        cells = locate(
            path, layout, self.schema, optional if locate(path, layout, self._expected, set(self._expected)) else ()
        )
        if self._known is not None:
            known = set(locate(path, layout, self._known, self._known).values())
            if extra := [name for cell, name in enumerate(layout.names) if name and cell not in known]:
                raise SchemaError(
                    f"{path} has a column {extra[0]!r} that the first file lacks",
                    Hint("choose with columns=", "choose_columns"),
                )
        width = len(layout.names)
        return RowParser(layout.dialect, options.decimal, options.encoding, width, cells, self.schema, self._inferred)

    def _runs(
        self, part: int, layout: CsvLayout, sizer: BlockSizer | None = None, cursor: State = None
    ) -> Iterator[RecordSpan]:
        def rows_wanted(text_bytes: float) -> int:
            return sizer.next_rows(row_bytes(self.schema, text_bytes)) if sizer else rows_in_bulk(text_bytes)

        start = Place(*cursor) if cursor else layout.start
        return scan_rows(self.paths[part], layout.encoding, layout.dialect, start, rows_wanted)

    def _infer(self, all_rows: bool) -> Schema:
        """Types that keep every cell of the first rows, or of all. They depend on the files alone."""
        if not (layout := next(filter(None, map(self._layout, range(self.parts))), None)):
            return {}
        self.schema = dict.fromkeys(self._columns or own_names(layout), Field("str"))
        self._known = None if self._columns else set(self.schema)
        seen = {name: Inference(self._options.decimal) for name in self.schema}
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
        for part in range(self.parts):
            if not (layout := self._layout(part)):
                continue
            parser = self._parser(part, layout)
            # Damage is raised when its row is due.
            with contextlib.suppress(CorruptRecordError):
                for run in self._runs(part, layout):
                    starts, taken = run.starts, 0
                    while len(starts) > 1:
                        rows = max(int(starts[:-1].searchsorted(taken + left)), 1)
                        for name, texts in parser.texts(run.data, starts[:rows], np.diff(starts[: rows + 1])).items():
                            cells[name].append(texts)
                        starts = starts[rows:]
                        left, taken = left - (int(starts[0]) - taken), int(starts[0])
                        if left <= 0:
                            yield cells
                            cells, left = defaultdict(list), _INFERENCE_BYTES
        yield cells

    @functools.cached_property
    def seekable(self) -> bool:
        return self._options.encoding == "utf-8" and not any(map(self.slow_to_scan, range(self.parts)))

    def open_table(self) -> Table:
        if not self.seekable:
            return super().open_table()
        index = self._memo.current(self.paths, partial(CsvIndex, kind=self.framing, runs_of=self._all_runs))
        layouts = map(self._layout, range(self.parts))
        parsers = [self._parser(part, layout) if layout else None for part, layout in enumerate(layouts)]
        return CsvTable(index, parsers, self.schema)

    def _all_runs(self, part: int) -> Iterator[RecordSpan]:
        if layout := self._layout(part):
            yield from self._runs(part, layout)

    def walk(self, part: int, cursor: State, sizer: BlockSizer) -> Iterator[tuple[int, Chunk]]:
        if layout := self._layout(part):
            parser = self._parser(part, layout)
            for run in self._runs(part, layout, sizer, cursor):
                after = partial(_cursor, run.place, run.starts, run.lines)
                yield run.rows, Chunk(partial(self._load, part, parser, run), after, len(run.data))

    def _load(self, part: int, parser: RowParser, run: RecordSpan) -> list[Block]:
        path, (record, _, line) = self.paths[part], run.place
        row_ids = make_row_ids(file_id(path), part, np.arange(record, record + run.rows))
        return parser.parse(
            run.data,
            run.starts[:-1],
            np.diff(run.starts),
            row_ids,
            lambda row: f"{path}: line {line + run.lines[row] + 1}",
        )


def _cursor(first: Place, starts: Array, lines: Array, rows: int) -> State:
    return list(place_after(first, starts, lines, rows))
