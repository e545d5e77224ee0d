"""Random access to the lines of plain files."""

from __future__ import annotations

from functools import partial

import numpy as np

from feedline._columns.block import Block
from feedline._columns.column import Array, object_column, offsets_of
from feedline._columns.row_ids import file_ids, make_row_ids
from feedline._formats.lines.decoding import LineDecoder, Lines
from feedline._formats.lines.scanner import scan_lines
from feedline._io import files, index_cache
from feedline._protocols.source import Table


def _build_index(path: str, encoding: str | None, keep_spaces: bool) -> index_cache.Entry:
    """The bounds of every line, followed by the numbers of the blank ones."""
    bounds, blanks, end = [], [], 0
    settled = encoding
    for run in scan_lines(path, None, encoding, keep_spaces=keep_spaces):
        bounds.append(run.bounds[:-1] + run.offset)
        blanks.append(np.flatnonzero(run.blank) + run.line)
        end, settled = run.offset + int(run.bounds[-1]), run.encoding
    return np.concatenate([*bounds, [end], *blanks]), {"slots": sum(map(len, bounds)) + 1, "encoding": settled}


class LineIndex:
    """The lines of several files, end to end. Each line has a slot in `bounds`, and each file one more for its end."""

    def __init__(self, snapshot: files.Snapshot, encoding: str | None, keep_blank: bool, keep_spaces: bool) -> None:
        self.snapshot, self.places = snapshot, file_ids(snapshot.paths)
        bounds, rowless, encodings, slots = [], [], [], 0
        for path, version in zip(snapshot.paths, snapshot.versions):
            build = partial(_build_index, path, encoding, keep_spaces)
            numbers, notes = index_cache.cached(path, version, f"lines 2 {encoding} {keep_spaces}", build)
            own, blanks = np.split(numbers, [notes["slots"]])
            bounds.append(own)
            rowless.append(slots + np.append(blanks[: 0 if keep_blank else None], len(own) - 1))
            encodings.append(notes["encoding"])
            slots += len(own)
        self.bounds, self.encodings = np.concatenate(bounds), object_column(encodings)
        self.first_slots = offsets_of(list(map(len, bounds)))
        self.rows_before = np.concatenate(rowless)
        """For each slot that is no row, the rows that come before it."""
        self.rows_before -= np.arange(len(self.rows_before))


class LineTable(Table):
    def __init__(self, index: LineIndex, decoder: LineDecoder) -> None:
        self._index, self._decoder = index, decoder
        self.length = len(index.bounds) - len(index.rows_before)
        self.row_bytes = row_bytes(sum(version.size for version in index.snapshot.versions), self.length)

    def read(self, positions: Array) -> list[Block]:
        if not len(positions):
            return []
        index = self._index
        slots = positions + index.rows_before.searchsorted(positions, "right")
        parts = index.first_slots[1:].searchsorted(slots, "right")
        sizes = index.bounds[slots + 1] - index.bounds[slots]
        data, starts = index.snapshot.gather(parts, index.bounds[slots], sizes)
        row_ids = make_row_ids(index.places[parts], parts, slots - index.first_slots[parts])
        encodings = index.encodings[parts].tolist()
        return self._decoder.decode(Lines(data.tobytes(), starts, starts + sizes, encodings, row_ids))


def row_bytes(size: int, lines: int) -> float:
    """About what a line takes in memory, as a Python object with its origin."""
    return size / max(lines, 1) + 80
