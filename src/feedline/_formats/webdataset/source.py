"""Tar shards as a source."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from feedline._columns.block import State
from feedline._columns.column import Array
from feedline._columns.row_ids import describe_row
from feedline._formats.webdataset.decode import decode
from feedline._formats.webdataset.scanner import Damage, scan_archive
from feedline._io.file_names import TEXT_SUFFIXES, USUAL_SUFFIXES, suffix_of
from feedline._io.paths import Files
from feedline._protocols.block_sizer import BlockSizer
from feedline._protocols.file_index import FileIndex
from feedline._protocols.file_sources import ProjectingSource, ends_at_damage
from feedline._protocols.record_index import Records
from feedline._protocols.record_source import CompressibleRecordSource
from feedline._protocols.record_table import RecordTable
from feedline._protocols.source import Chunk, skips
from feedline._protocols.table import Table
from feedline.errors import FeedlineError

SUFFIXES = USUAL_SUFFIXES["read_webdataset"]
_COMPANIONS = (".parquet", ".npy", ".npz", ".jsonl", *TEXT_SUFFIXES)


class WebDatasetSource(ProjectingSource, CompressibleRecordSource):
    """It has no schema, as any sample may lack a suffix or bring a new one."""

    name = "read_webdataset"
    index_key = "webdataset 1"

    def __init__(self, files: Files, columns: Sequence[str] | None, on_corrupt: str) -> None:
        self.skips_damage = skips(on_corrupt)
        super().__init__(files, "auto", records=True)
        self.paths = without_companions(self.paths)
        self._columns = None if columns is None else tuple(columns)

    def options(self) -> str:
        return repr((self._columns, self.skips_damage))

    def _choose(self, columns: tuple[str, ...]) -> None:
        """`decode` is given the columns each time."""

    def unprojected(self) -> WebDatasetSource:
        source = copy.copy(self)
        source._columns = None
        return source

    def _index_kind(self, part: int) -> str:
        return self.index_key

    def index_file(self, part: int, index: FileIndex) -> None:
        with index.until_damage():
            for found in scan_archive(self.paths[part]):
                if isinstance(found, Damage):
                    index.add_damage(found.error.offset, found.error.problem, *found.error.hints, rows=found.error.rows)
                elif np.array_equal(found.starts[1:], found.stops[:-1]):
                    index.extend(np.append(found.starts, found.stops[-1]))
                else:
                    for start, stop in zip(found.starts.tolist(), found.stops.tolist()):
                        index.add(start, stop - start)

    def open_table(self) -> Table:
        index = self.record_index()
        return RecordTable(index, partial(decode, self._columns, index.misplaced), lambda stored: stored)

    @ends_at_damage
    def scan(self, part: int, cursor: State, sizer: BlockSizer) -> Iterator[Chunk]:
        for found in scan_archive(self.paths[part], cursor, sizer.next_rows):
            if isinstance(found, Damage):
                yield Chunk.damaged(found.error, found.after)
                continue
            record, starts, stops, data, offset = found
            row_ids = self.row_ids(part, record, len(starts))
            records = Records(data, starts - offset, stops - starts, row_ids, starts)
            after = partial(_cursor, record, np.append(starts[0], stops))
            yield Chunk(len(starts), partial(decode, self._columns, _unsteady, records), after, len(data))


def without_companions(paths: Sequence[str]) -> Sequence[str]:
    """Tools such as img2dataset put a table of metadata beside each shard."""
    if not any(suffix_of(path) in SUFFIXES for path in paths):
        return paths
    return tuple(path for path in paths if suffix_of(path) not in _COMPANIONS)


def _cursor(record: int, ends: Array, rows: int) -> State:
    return [record + int(rows), int(ends[rows])]


def _unsteady(records: Records, row: int) -> Exception:
    return FeedlineError(f"{describe_row(records.row_ids, row)} changed while it was being read")
