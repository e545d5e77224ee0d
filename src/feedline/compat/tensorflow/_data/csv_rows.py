"""The text of each row of CSV files, as the native scanner finds them, and the blank rows that it passes over."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

import feedline as fl
from feedline._internal import Array, Dialect, Place, State, ends_at_damage, migration, object_column, scan_rows
from feedline._internal import nodes as n
from feedline.ext import Block, BlockSizer, Chunk, ScanSource, find_files

_BOM = b"\xef\xbb\xbf"
_RELEASED_OPTIONS = repr(("lines 1 None True False", {"text": fl.Field("bytes")}))
_OBJECT_BYTES = 80


def row_texts(
    paths: list[str], compression: str, *, delimiter: str, quoting: bool, header: bool, literal: bool = False
) -> fl.Dataset:
    """With `literal`, as in TensorFlow, a byte order mark is data and no quotes are doubted."""
    # No argument here could vouch for quotes, so they are doubted only where they take in tabs.
    dialect = Dialect(delimiter, quoting, backslash=False, returns=True, wary=delimiter == "\t" and not literal)
    source = partial(_CsvRows, find_files(paths), compression.lower() or None, dialect, header, literal)
    plan = n.Read(source(repr((delimiter, quoting, header))))
    # In the states of 0.1.0, a source gave lines and a second stage joined them.
    migration.note_released_form(plan, n.Scan(n.Read(source(_RELEASED_OPTIONS)), iter, "csv_rows"))
    return fl.Dataset(plan)


@dataclass(eq=False)
class _CsvRows(ScanSource):
    """A cursor is an offset and a line. The record in a row id is the line on which the row ends."""

    name = "read_csv"
    paths: Sequence[str] = field()
    codec: str | None
    dialect: Dialect
    header: bool
    keeps_mark: bool
    arguments: str

    def options(self) -> str:
        return self.arguments

    def slow_to_scan(self, part: int) -> bool:
        return self.codec is not None

    @ends_at_damage
    def scan(self, part: int, cursor: State, sizer: BlockSizer) -> Iterator[Chunk]:
        spans = partial(scan_rows, self.paths[part], "utf-8", self.dialect, compression=self.codec, keep_blank=True)
        unwanted = int(self.header and cursor is None)
        if cursor is None:
            first = next(spans(Place(0, 0, 0), lambda _: 1), None)
            marked = first and first.data[: len(_BOM)].tobytes() == _BOM
            cursor = len(_BOM) if marked and not self.keeps_mark else 0, 0
        for span in spans(Place(0, *cursor), lambda row_bytes: sizer.next_rows(row_bytes + _OBJECT_BYTES)):
            data, offsets, lines = span.data.tobytes(), span.starts, span.lines
            if lines[-1] > span.rows:
                offsets, lines = self._with_blank_rows(data, offsets)
            offsets, lines, unwanted = offsets[unwanted:], span.place.line + lines[unwanted:], 0
            if rows := len(offsets) - 1:
                after = partial(_cursor, span.place.offset + offsets, lines)
                yield Chunk(rows, partial(self._texts, part, data, offsets, lines), after, len(data))

    def _with_blank_rows(self, data: bytes, starts: Array) -> tuple[Array, Array]:
        """The offset and the line at which each row begins, and then those of the end."""
        filler, rows = self.dialect.separator.encode() + b" \t\r\n\x1a", list[bytes]()
        for start, stop in itertools.pairwise([0, *starts.tolist()]):
            end = start + len(data[start:stop].rstrip(filler))
            rest, *blank = data[end:stop].splitlines(keepends=True) or [b""]
            rows += filter(None, [data[start:end] + rest, *blank])
        return np.cumsum([0, *map(len, rows)]), np.cumsum([0, *(len(row.splitlines()) for row in rows)])

    def _texts(self, part: int, data: bytes, offsets: Array, lines: Array) -> list[Block]:
        empty = b'""' * self.dialect.quoting  # One empty cell, where `decode_csv` would find none.
        texts = [data[start:stop].rstrip(b"\r\n") or empty for start, stop in itertools.pairwise(offsets.tolist())]
        row_ids = self.row_ids(part, 0, len(texts))
        row_ids[:, 1] = lines[1:] - 1
        return [Block({"0": object_column(texts)}, row_ids)]


def _cursor(offsets: Array, lines: Array, rows: int) -> State:
    return [int(offsets[rows]), int(lines[rows])]
