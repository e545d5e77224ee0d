"""Where the records of many files lie, and the table that reads them by position.

An *entry* is a record, or a damaged stretch that counts as one. A *run* is some entries that lie end to end in a file.
Each entry has a line in the bounds, and each run one more for its end. Where a row is stored as several records, as
in MindRecord, the bounds have a column for each such *stream*.
"""

from __future__ import annotations

import abc
import copy
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from feedline._columns.block import Block, insert_error_rows
from feedline._columns.column import Array, offsets_of
from feedline._columns.row_ids import file_ids, name_of_file_id
from feedline._core.positions import locate
from feedline._io import index_cache
from feedline._io.files import Snapshot
from feedline._io.parallel import for_each_file
from feedline._protocols.source import TableSource
from feedline._protocols.table import Table
from feedline.errors import CorruptRecordError, FeedlineError, Hint

_LAYOUT_VERSION = 2


@dataclass(slots=True)
class Records:
    """Record i is `data[starts[i] : starts[i] + sizes[i]]`. Iterating gives the bytes of each."""

    data: Array
    starts: Array
    sizes: Array
    row_ids: Array
    offsets: Array
    """Where each lies in its file, once `shift` is added."""
    shift: int = 0

    def __len__(self) -> int:
        return len(self.starts)

    def __iter__(self) -> Iterator[bytes]:
        view = self.data.data
        return (bytes(view[start : start + size]) for start, size in zip(self.starts.tolist(), self.sizes.tolist()))

    def take(self, rows: slice | Array) -> Records:
        starts, sizes = self.starts[rows], self.sizes[rows]
        return Records(self.data, starts, sizes, self.row_ids[rows], self.offsets[rows], self.shift)

    @property
    def parts(self) -> Array:
        """The number of each one's file among the source's paths."""
        return self.row_ids[:, 2]

    def corrupt(self, row: int, problem: str, *hints: Hint | str) -> CorruptRecordError:
        """The error for one damaged record."""
        file, record, _ = self.row_ids[row].tolist()
        return CorruptRecordError(
            name_of_file_id(file), record, self.offsets[row] + self.shift, problem, *hints, rows=1
        )


class FileIndex:
    """Collects where the records of one file lie, in the order of their numbers."""

    def __init__(self, streams: int = 1) -> None:
        self.notes: Any = None
        """Plain JSON that the format wants back when it decodes."""
        self.extra = array("q")
        """Likewise, for many numbers."""
        self._streams, self._entries, self._next_record = streams, 0, 0
        self._bounds, self._runs, self._omitted = array("q"), array("q"), array("q")
        self._damage: list[Any] = []

    def add(self, offset: int, size: int) -> None:
        """Add the next record."""
        self._add_bounds(array("q", (offset, offset + size)), self._next_record)

    def extend(self, bounds: Array, first: int | None = None, omit: Array | None = None) -> None:
        """Add records that lie end to end, record i from `bounds[i]` to `bounds[i + 1]`.

        `first` is the number of the first, if some were lost before it. Those in the mask `omit` are not rows.
        """
        if omit is not None:
            self._omitted.frombytes((np.flatnonzero(omit) + self._entries).tobytes())
        first = self._next_record if first is None else first
        self._add_bounds(array("q", np.asarray(bounds, np.int64).tobytes()), first)

    def add_damage(
        self, offset: int, problem: str, *hints: Hint | str, rows: int | None = None, record: int | None = None
    ) -> None:
        """Add a stretch that cannot be read, by default as the next record. It costs `rows` rows, if that is known."""
        record = self._next_record if record is None else record
        stored = [[hint.text, hint.code, hint.values] for hint in FeedlineError(problem, *hints).hints]
        self._damage.append([self._entries, record, int(offset), problem, stored, rows])
        self._add_bounds(array("q", [0, 0] * self._streams), record)

    def _add_bounds(self, bounds: array[int], first: int) -> None:
        streams = self._streams
        if first == self._next_record and self._bounds[-streams:] == bounds[:streams]:
            del self._bounds[-streams:]
        else:
            self._runs.extend((self._entries, first))
        self._bounds += bounds
        count = len(bounds) // streams - 1
        self._entries, self._next_record = self._entries + count, first + count

    def _entry(self) -> index_cache.Entry:
        arrays = [np.frombuffer(each, np.int64) for each in (self._bounds, self._runs, self._omitted, self.extra)]
        cuts = offsets_of(list(map(len, arrays)))[1:-1].tolist()
        return np.concatenate(arrays), [cuts, self._entries, self._damage, self.notes]


class RecordIndex:
    """The indexes of several files, end to end: a position gives a file, a record number, an offset and a size.

    `index_file(part, index)` fills a file's index. With a `key`, the result is kept in the cache folder.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        index_file: Callable[[int, FileIndex], object],
        key: str | None,
        *,
        skips_damage: bool = False,
        streams: int = 1,
    ) -> None:
        def build(part: int) -> index_cache.Entry:
            if index_file(part, found := FileIndex(streams)) is not None:
                raise TypeError("index_file must add each record to its index, and neither yield nor return them")
            return found._entry()

        self.snapshot = snapshot
        self._key = key and f"records {_LAYOUT_VERSION} {key}"
        self.notes: list[Any] = []
        self.extra: list[Array] = []
        self.damage: dict[int, CorruptRecordError] = {}
        """By entry, in rising order."""
        bounds, runs, omitted, entries = [], [], [], 0
        loaded = for_each_file(lambda part: self._load(part, partial(build, part)), range(len(snapshot.paths)))
        for part, (numbers, (cuts, count, damage, notes)) in enumerate(loaded):
            own_bounds, own_runs, own_omitted, extra = np.split(numbers, cuts)
            bounds.append(own_bounds)
            runs.append(np.stack([own_runs[::2] + entries, own_runs[1::2], np.full(len(own_runs) // 2, part)]))
            omitted.append(own_omitted + entries)
            for entry, record, offset, problem, hints, rows in damage:
                path, hints = snapshot.paths[part], [Hint(text, code, **values) for text, code, values in hints]
                self.damage[entries + entry] = CorruptRecordError(path, record, offset, problem, *hints, rows=rows)
            self.notes.append(notes)
            self.extra.append(extra.copy())
            entries += count
        self._bounds = list(np.ascontiguousarray(np.concatenate(bounds).reshape(-1, streams).T))
        first_entries, first_records, self._run_parts = np.concatenate(runs, axis=1)
        ids = file_ids(snapshot.paths)[self._run_parts]
        self._runs = np.stack([first_entries, ids, first_records, self._run_parts], axis=1)
        self._first_entries = np.append(first_entries, entries)
        self._damaged = np.array(list(self.damage), np.int64)
        left_out = np.sort(np.concatenate([*omitted, self._damaged[: None if skips_damage else 0]]))
        self._rows_before = left_out - np.arange(len(left_out))
        """For each entry that is no row, the rows that come before it."""
        self.length = entries - len(left_out)
        self.stream_bytes = [int(self.run_ranges(stream)[1].sum()) for stream in range(streams)]

    def _load(self, part: int, build: Callable[[], index_cache.Entry]) -> index_cache.Entry:
        path, version = self.snapshot.paths[part], self.snapshot.versions[part]
        return index_cache.cached(path, version, self._key, build) if self._key else build()

    def forget(self, part: int) -> None:
        """Drop the cached index of a file, as it has proved wrong."""
        if self._key:
            index_cache.forget(self.snapshot.paths[part], self._key)

    def run_ranges(self, stream: int) -> tuple[Array, Array]:
        """The offset and the size of each run."""
        lines = self._first_entries + np.arange(len(self._first_entries))
        offsets = self._bounds[stream][lines[:-1]]
        return offsets, self._bounds[stream][lines[1:] - 1] - offsets

    def read(self, positions: Array, streams: Sequence[int]) -> tuple[list[Records], dict[int, Exception]]:
        """Each stream's records at those positions that are sound, and the errors of the others by their index."""
        entries = positions
        errors: dict[int, Exception] = {}
        if len(self._rows_before):
            entries = positions + self._rows_before.searchsorted(positions, "right")
        if self.damage:
            damaged = np.flatnonzero(np.isin(entries, self._damaged))
            errors = {row: copy.copy(self.damage[entries[row]]) for row in damaged.tolist()}
            entries = np.delete(entries, damaged)
        if not len(entries):
            return [], errors
        runs, parts, row_ids, ranges = locate(entries, self._runs, [self._bounds[stream] for stream in streams])
        found = [
            Records(*self._gather(stream, runs, parts, offsets, sizes), sizes, row_ids, offsets)
            for stream, (offsets, sizes) in zip(streams, ranges)
        ]
        return found, errors

    def _gather(self, stream: int, runs: Array, parts: Array, offsets: Array, sizes: Array) -> tuple[Array, Array]:
        """Ranges within runs, as a buffer and where each starts in it. All reading goes through here."""
        return self.snapshot.gather(parts, offsets, sizes)


class RecordTable(Table):
    """The rows of an index. `decode` gives a row or an error row for each of some `Records`.

    `row_bytes` gives about what a row takes in memory, from what it takes in the file.
    """

    def __init__(
        self,
        index: RecordIndex,
        decode: Callable[..., list[Block]],
        row_bytes: Callable[[float], float] = lambda stored: 2 * stored,
        streams: Sequence[int] = (0,),
    ) -> None:
        self._index, self._decode, self._streams = index, decode, streams
        self.length, self.damage = index.length, list(map(copy.copy, index.damage.values()))
        self.row_bytes = row_bytes(sum(index.stream_bytes[stream] for stream in streams) / max(index.length, 1))

    def read(self, positions: Array) -> list[Block]:
        records, errors = self._index.read(positions, self._streams)
        blocks = self._decode(*records) if records else []
        if not all(isinstance(block, Block) for block in blocks) or sum(map(len, blocks)) + len(errors) != len(
            positions
        ):
            raise TypeError("decode must give blocks, with a row or an error row for each record")
        return insert_error_rows(blocks, errors) if errors else blocks

    def hold_open(self) -> object:
        return self._index.snapshot.hold_open()


class RecordSource(TableSource):
    """Files of records that one pass finds, and that are then read by position through a `RecordIndex`."""

    _index_memo: index_cache.Memo[RecordIndex]

    def __init__(self, paths: Sequence[str]) -> None:
        self.paths = paths

    @abc.abstractmethod
    def index_file(self, part: int, index: FileIndex) -> None:
        """Add each record of the file `paths[part]` to `index`. Threads call it for several files at once."""

    def record_index(self) -> RecordIndex:
        """The index of the files as they stand. It is built or loaded once, and again only if a file changes."""
        build = partial(RecordIndex, index_file=self.index_file, key=self.index_key, skips_damage=self.skips_damage)
        return self._index_memo.current(self.paths, build)
