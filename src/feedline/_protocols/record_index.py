"""Where the records of many files lie. `file_index.py` describes what is stored for each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from feedline._columns.column import Array, offsets_of
from feedline._columns.row_ids import describe_row, file_ids, name_of_file_id
from feedline._core.positions import locate
from feedline._io import index_store
from feedline._io.compression import indexing
from feedline._io.contents import access_points
from feedline._io.files import ScanFiles, Snapshot, for_each_head
from feedline._io.index_store import IndexLost, IndexWriter, StoredIndex
from feedline._io.store import together
from feedline._protocols import file_index as form
from feedline._protocols.file_index import FIRST, ORIGIN, PART, STRIDE, FileIndex
from feedline._settings import settings
from feedline.errors import CorruptRecordError, FeedlineError, Hint

_Result = TypeVar("_Result")

_LAYOUT_VERSION = 3
_READ_BYTES = 4 << 20
# Entries that are at most this far apart on average have their lines read as one range.
_DENSE = 32
# Reading one entry's line holds over 600 bytes, as the store checks a few hundred at a time.
_LOOKUPS_AT_ONCE = 4096
_RECORD_BASE = form.COLUMNS + 2 * form.RECORD_COLUMN


@dataclass(slots=True)
class Records:
    """Record i is `data[starts[i] : starts[i] + sizes[i]]`. Iterating gives the bytes of each."""

    data: Array
    starts: Array
    sizes: Array
    row_ids: Array
    """The id of each record, to make blocks with."""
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
        """Return the `CorruptRecordError` for one damaged record, for you to raise.

        Args:
            row: The record's position among these records.
            problem: What is wrong with it.
            *hints: What the user can do about it.
        """
        file, record, _ = self.row_ids[row].tolist()
        return CorruptRecordError(
            name_of_file_id(file), record, self.offsets[row] + self.shift, problem, *hints, rows=1
        )


class RecordIndex:
    """Where each record of several files lies. `RecordSource.record_index` returns one, for a `RecordTable` to read.

    An entry gives a file, a record number, an offset and a size. Only a small index is loaded whole.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        index_file: Callable[[int, FileIndex], object],
        kind_of: Callable[[int], str | None],
        codec_of: Callable[[int], str | None] = lambda part: None,
        *,
        skips_damage: bool = False,
        streams: int = 1,
    ) -> None:
        """`index_file(part, index)` fills a file's index, which is stored if `kind_of(part)` names it.

        Offsets are in the content, if `codec_of(part)` says that the file is compressed.
        """
        self.snapshot, self.skips_damage, self._streams = snapshot, skips_damage, streams
        self._index_file, self._codec_of, parts = index_file, codec_of, range(len(snapshot.paths))
        kinds = for_each_head(kind_of, snapshot.paths, snapshot.versions)
        self._kinds = [kind and f"records {_LAYOUT_VERSION} {settings.span_bytes} {kind}" for kind in kinds]
        self._stored = index_store.Indexes(self._find_or_build(parts))
        heads = [stored.notes for stored in self._stored]
        self.notes: list[Any] = [head["notes"] for head in heads]
        self.codecs: list[str | None] = [head["codec"] for head in heads]
        self.plain = np.array([codec is None for codec in self.codecs], np.int64)
        self.has_spans = snapshot.slow_requests or not self.plain.all()
        self.stream_bytes = np.sum([head["stream_bytes"] for head in heads], axis=0).tolist()
        self.firsts = offsets_of([head["entries"] for head in heads])
        """The first entry of each file, and then the number of entries."""
        self.damage: dict[int, CorruptRecordError] = {}
        """By entry, in rising order."""
        for path, first, head in zip(snapshot.paths, self.firsts.tolist(), heads):
            for entry, record, offset, problem, hints, rows in head["damage"]:
                hints = [Hint(text, code, **values) for text, code, values in hints]
                self.damage[first + entry] = CorruptRecordError(path, record, offset, problem, *hints, rows=rows)
        self.length = int(self.firsts[-1]) - len(self.damage) * skips_damage
        self.pages = self._joined_pages()
        self.page_firsts = self.pages[:, FIRST].copy()
        self._pieces: tuple[Array, Array] | None = None
        self._whole: tuple[Array, Array] | None = None
        bodies = offsets_of([head["page_bytes"] for head in heads])
        # Spans read their own parts of the index, and need the memory for their windows.
        if bodies[-1] <= settings.window_bytes // (32 if self.has_spans else 2) and not snapshot.slow_requests:
            pages, body = self.pages.copy(), np.empty(bodies[-1], np.uint8)
            for part in parts:
                self.read_body(part, 0, body[bodies[part] : bodies[part + 1]])
            pages[:, ORIGIN] += bodies[pages[:, PART]]
            self._whole = pages, body

    def _find_or_build(self, parts: Sequence[int]) -> list[StoredIndex]:
        paths, versions = self.snapshot.paths, self.snapshot.versions
        files = ScanFiles({paths[part]: versions[part] for part in parts})

        def of_kind(kind: str | None, own: list[int]) -> list[StoredIndex]:
            def build(number: int, writer: IndexWriter) -> StoredIndex:
                with files.opening(), indexing():
                    index = FileIndex(writer, self._streams, codec := self._codec_of(part := own[number]))
                    returned = self._index_file(part, index)
                if returned is not None:
                    raise TypeError("index_file must add each record to its index, and neither yield nor return them")
                return index._finish(access_points(paths[part], versions[part], codec) if codec else None)

            some = self.snapshot
            if len(own) < len(paths):
                some = Snapshot([paths[part] for part in own], [versions[part] for part in own])
            return index_store.find_or_build(some, kind, build)

        by_kind = defaultdict(list)
        for part in parts:
            by_kind[self._kinds[part]].append(part)
        found = {part: stored for kind, own in by_kind.items() for part, stored in zip(own, of_kind(kind, own))}
        return [found[part] for part in parts]

    def _joined_pages(self) -> Array:
        width = form.COLUMNS + 2 * (form.START_COLUMN + 2 * self._streams)
        pages = np.concatenate([stored.numbers for stored in self._stored]).reshape(-1, width)
        parts = np.repeat(np.arange(len(self._stored)), [len(stored.numbers) // width for stored in self._stored])
        pages[:, PART], pages[:, form.FILE_ID] = parts, file_ids(self.snapshot.paths)[parts]
        return renumbered(pages, pages[:, FIRST].copy(), pages[:, FIRST] + self.firsts[parts])

    def _with_body(self, parts: Sequence[int] | Array, read: Callable[[], _Result]) -> _Result:
        """The cache may be cleared at any time. Each index is then built again, and must come out as it was."""
        try:
            return read()
        except IndexLost:
            own = np.unique(parts).tolist()
            for part, stored in zip(own, self._find_or_build(own)):
                before = self._stored[part]
                if stored.notes["entries"] != before.notes["entries"] or not np.array_equal(
                    stored.numbers, before.numbers
                ):
                    cause = f"the index of {self.snapshot.paths[part]} was lost, and the new one differs from it"
                    raise FeedlineError(cause, "Make the dataset again") from None
                self._stored[part] = stored
            return read()

    def read_body(self, part: int, offset: int, out: Array, by_all: bool = False) -> None:
        def read(start: int) -> memoryview:
            return self._stored[part].read(offset + start, min(len(out) - start, _READ_BYTES), by_all=by_all)

        for start in range(0, len(out), _READ_BYTES):
            out.data[start : start + _READ_BYTES] = self._with_body([part], partial(read, start))

    def hold_open(self) -> object:
        return self.snapshot.hold_open(), self._whole is None and self._stored.hold_open()

    def misplaced(self, records: Records, row: int) -> FeedlineError:
        """The error for a record that is not where the index says. That index is not used again."""
        if kind := self._kinds[part := records.parts[row]]:
            index_store.forget(self.snapshot.paths[part], kind)
        cause = f"{describe_row(records.row_ids, row)} is not where the index beside the file says"
        return FeedlineError(cause, "Write that index again or delete it, and make the dataset again")

    def pieces(self) -> tuple[Array, Array]:
        """A line for each piece of each file, and the first entry of each. They are loaded on first use."""
        if self._pieces is None:
            width, heads = form.EXTENTS + 2 * self._streams, [stored.notes for stored in self._stored]
            bounds = offsets_of([head["piece_bytes"] for head in heads])
            data = np.empty(bounds[-1], np.uint8)

            def load(part: int) -> None:
                self.read_body(part, heads[part]["page_bytes"], data[bounds[part] : bounds[part + 1]], by_all=True)

            together(load, range(len(heads)), 0 if self.snapshot.slow_requests else 1)
            pieces = data.view(np.int64).reshape(-1, width)
            self._pieces = pieces, pieces[:, FIRST] + np.repeat(self.firsts[:-1], np.diff(bounds) // (8 * width))
        return self._pieces

    def pieces_of(self, entries: Array) -> Array:
        return self.pieces()[1].searchsorted(entries, "right") - 1

    def leads(self, parts: Array | int, offsets: Array | int) -> Array:
        """1 for each record that is read with the byte before it. In a compressed file that would mean going back."""
        return np.minimum(self.plain[parts], offsets)

    def locate(self, entries: Array, columns: list[int]) -> tuple[Array, Array, list[tuple[Array, Array]]]:
        """The part and the row id of each entry, and their offsets and sizes by each of some columns."""
        if self._whole:
            pages, body = self._whole
        elif (end := entries.max() + 1) - (start := entries.min()) <= _DENSE * len(entries):
            firsts = np.append(start, self.page_firsts[slice(*self.page_firsts.searchsorted([start + 1, end]))])
            pages, body = self._load(firsts, np.diff(firsts, append=end))
        else:
            return self._locate_scattered(entries, columns)
        return locate(entries, pages, pages.shape[1], body, columns)[1:]

    def _locate_scattered(self, entries: Array, columns: list[int]) -> tuple[Array, Array, list[tuple[Array, Array]]]:
        row_ids, ranges = np.empty((len(entries), 3), np.int64), np.empty((len(columns), 2, len(entries)), np.int64)
        # In order, so that each file is opened once.
        for rows in np.array_split(entries.argsort(), len(entries) // _LOOKUPS_AT_ONCE + 1):
            pages, body = self._load(own := entries[rows], 1)
            pages = renumbered(pages, own, numbers := np.arange(len(rows)))
            _, _, row_ids[rows], ranges[:, :, rows] = locate(numbers, pages, pages.shape[1], body, columns)
        return row_ids[:, 2].copy(), row_ids, [(offsets, sizes) for offsets, sizes in ranges]

    def slices(self, firsts: Array, counts: Array | int) -> tuple[Array, Array, Array]:
        """For some runs of entries that each lie in one page: a copy of it, and their lines' offset and size."""
        pages = self.pages[self.page_firsts.searchsorted(firsts, "right") - 1]
        # An entry may end where the next line starts.
        return pages, pages[:, ORIGIN] + firsts * pages[:, STRIDE], (counts + 1) * pages[:, STRIDE]

    def _load(self, firsts: Array, counts: Array | int) -> tuple[Array, Array]:
        """The pages of `slices`, and a body that has just their lines."""
        pages, offsets, sizes = self.slices(firsts, counts)
        parts = pages[:, PART].copy()
        body, starts = self._with_body(parts, partial(index_store.gather, self._stored, parts, offsets, sizes))
        pages[:, ORIGIN] += starts - offsets
        return pages, body

    def line_of(self, part: int, record: int) -> int:
        """The line, from 0, on which a record starts. For a file in which each record has an entry."""
        return record + int(self.locate(self.firsts[part : part + 1] + record, [form.LINE_COLUMN])[2][0][0][0])

    def gather(self, stream: int, entries: Array, parts: Array, offsets: Array, sizes: Array) -> tuple[Array, Array]:
        """Ranges of plain files, as a buffer and where each starts in it."""
        return self.snapshot.gather(parts, offsets, sizes)


def renumbered(pages: Array, old: Array, new: Array) -> Array:
    """Change the pages so that each begins with its entry `old`, and calls that `new`."""
    pages[:, FIRST] = new
    pages[:, ORIGIN] += (old - new) * pages[:, STRIDE]
    pages[:, _RECORD_BASE] += old - new
    return pages
