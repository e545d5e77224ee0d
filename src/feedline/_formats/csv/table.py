"""Random access to the rows of plain CSV files."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np

from feedline._columns.block import Block, reorder
from feedline._columns.column import Array, offsets_of
from feedline._columns.row_ids import file_ids, make_row_ids
from feedline._columns.schema import Schema
from feedline._formats.csv.cells import RowParser
from feedline._formats.csv.scanner import RecordSpan
from feedline._io import files, index_cache
from feedline._protocols.source import Table


def row_bytes(schema: Schema, text_bytes: float) -> float:
    """About what a row takes in memory while it is parsed."""
    return text_bytes + sum(48 if field.dtype.hasobject else 8 for field in schema.values())


def _build_index(runs_of: Callable[[int], Iterable[RecordSpan]], part: int) -> index_cache.Entry:
    """The bounds of the rows, then (record, line) of each row that is not on the line after the row before."""
    starts, jumps, end = [], [], 0
    for run in runs_of(part):
        record, offset, line = run.place
        starts.append(offset + run.starts[:-1])
        rows = np.flatnonzero(np.diff(run.lines[:-1], prepend=-2) != 1)
        jumps.append(np.stack([record + rows, line + run.lines[rows]], axis=1).ravel())
        end = offset + int(run.starts[-1])
    return np.concatenate([*starts, [end], *jumps]), sum(map(len, starts))


class CsvIndex:
    """The rows of several files, end to end. Each file has one bound more than it has rows."""

    def __init__(self, snapshot: files.Snapshot, kind: str, runs_of: Callable[[int], Iterable[RecordSpan]]) -> None:
        self.snapshot, self.places = snapshot, file_ids(snapshot.paths)
        bounds, self._jumps = [], []
        for part, (path, version) in enumerate(zip(snapshot.paths, snapshot.versions)):
            numbers, rows = index_cache.cached(path, version, kind, partial(_build_index, runs_of, part))
            bounds.append(numbers[: rows + 1])
            self._jumps.append(numbers[rows + 1 :].reshape(-1, 2).T.copy())
        self.bounds = np.concatenate(bounds)
        self.first_rows = offsets_of([len(own) - 1 for own in bounds])

    def where(self, part: int, record: int) -> str:
        records, lines = self._jumps[part]
        jump = records.searchsorted(record, "right") - 1
        return f"{self.snapshot.paths[part]}: line {lines[jump] + record - records[jump] + 1}"


class CsvTable(Table):
    def __init__(self, index: CsvIndex, parsers: Sequence[RowParser | None], schema: Schema) -> None:
        """There is a parser for each file that is not empty."""
        self._index = index
        self._parsers = [parser for number, parser in enumerate(parsers) if parser and parsers.index(parser) == number]
        self._parser_of = np.array([self._parsers.index(parser) if parser else -1 for parser in parsers])
        self.length = int(index.first_rows[-1])
        size = sum(version.size for version in index.snapshot.versions)
        self.row_bytes = row_bytes(schema, size / max(self.length, 1))

    def read(self, positions: Array) -> list[Block]:
        parts = self._index.first_rows[1:].searchsorted(positions, "right")
        chosen = self._parser_of[parts]
        groups = [np.flatnonzero(chosen == parser) for parser in np.unique(chosen)]
        blocks = [block for rows in groups for block in self._read_alike(positions[rows], parts[rows])]
        return reorder(blocks, np.argsort(np.concatenate(groups))) if len(groups) > 1 else blocks

    def _read_alike(self, positions: Array, parts: Array) -> list[Block]:
        index = self._index
        offsets = index.bounds[positions + parts]
        sizes = index.bounds[positions + parts + 1] - offsets
        data, starts = index.snapshot.gather(parts, offsets, sizes)
        records = positions - index.first_rows[parts]
        row_ids = make_row_ids(index.places[parts], parts, records)
        parser: RowParser = self._parsers[self._parser_of[parts[0]]]
        return parser.parse(data, starts, sizes, row_ids, lambda row: index.where(parts[row], records[row]))
