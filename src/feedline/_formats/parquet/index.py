"""What is known of every row group without its footer. It is kept as an index, so a rank opens only its own files."""

from __future__ import annotations

import itertools
import json
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from feedline._columns.column import Array, offsets_of, spans
from feedline._formats.parquet.chunks import open_chunks
from feedline._formats.parquet.footers import Footer, column_types, footer_of, leaves_of
from feedline._formats.parquet.sizes import file_sizes
from feedline._io.files import Snapshot
from feedline._io.index_store import IndexWriter, StoredIndex, find_all, find_or_build
from feedline._io.parallel import for_each_file
from feedline._protocols.spans import Spans
from feedline._settings import settings
from feedline.errors import CorruptRecordError, FeedlineError

_KIND = "parquet row groups 1"
_MAGIC = b"PAR1"
# What a window needs for each row beside its values, and for each value of a partition column.
_ROW_BYTES = _PARTITION_BYTES = 16

Types: TypeAlias = tuple[tuple[str, str], ...]
"""A file's columns, each with its type string."""


class _Sizes(NamedTuple):
    """The bytes of each group in memory and in its file, and for each file those of its leaves in memory."""

    decoded: Array
    stored: Array
    by_leaf: list[Array]

    @classmethod
    def of(cls, indexes: Sequence[StoredIndex]) -> _Sizes:
        pairs = [(index.numbers, index.notes["groups"]) for index in indexes]
        decoded, stored = np.concatenate([numbers[n : 3 * n].reshape(2, n) for numbers, n in pairs], axis=1)
        return cls(decoded, stored, [numbers[3 * n :].copy() for numbers, n in pairs])


class RowGroups:
    """Those of all the files, end to end, and so numbered."""

    def __init__(self, snapshot: Snapshot, whole: frozenset[str], partitions: Sequence[dict[str, Any]]) -> None:
        self.paths, self.versions = snapshot.paths, snapshot.versions
        self.whole = whole
        """The columns that the reader was given. A struct that is asked for by its own name is one column."""
        files = list(zip(self.paths, self.versions))
        # Reading in order needs only the footers. An index spares reading them, which from a bucket is always a gain.
        indexes = _indexes(snapshot) if snapshot.slow_requests else find_all(files, _KIND)

        def outline(file: int) -> tuple[Array, str]:
            if index := indexes[file]:
                return index.numbers[: index.notes["groups"]], index.notes["columns"]
            with open_chunks(snapshot, file) as opened:
                return _outline(opened)[1:]

        rows, columns = zip(*for_each_file(outline, range(len(files))))
        counts = list(map(len, rows))
        self.first_groups = offsets_of(counts)
        self.files = np.repeat(np.arange(len(counts)), counts)
        self.rows = np.concatenate(rows)
        self.bounds = offsets_of(self.rows)
        self.first_rows = self.bounds[self.first_groups]
        """Of each file."""
        self._partition_bytes = np.repeat([_PARTITION_BYTES * len(each) for each in partitions], counts)
        self._sizes = _Sizes.of(cast(list[StoredIndex], indexes)) if all(indexes) else None
        self._nbytes: dict[frozenset[str], Array] = {}
        # Thousands of files may share their columns.
        known: dict[str, tuple[Types, list[str]]] = {}
        for path, text in zip(self.paths, columns):
            if text not in known:
                tree, leaves = json.loads(text)
                known[text] = tuple(column_types(path, tree, whole).items()), leaves
        self.types = [known[text][0] for text in columns]
        self._leaves = [known[text][1] for text in columns]

    @property
    def has_sizes(self) -> bool:
        """Whether `nbytes` would answer without indexing any file."""
        return self._sizes is not None

    def _indexed_sizes(self) -> _Sizes:
        self._sizes = self._sizes or _Sizes.of(_indexes(Snapshot(self.paths, self.versions)))
        return self._sizes

    def nbytes(self, columns: frozenset[str]) -> Array:
        """About the memory of each group. Some columns count by their share of the file, and none means all."""
        if columns not in self._nbytes:
            decoded, _, by_leaf = self._indexed_sizes()
            if columns:
                distinct = {id(leaves): leaves for leaves in self._leaves}
                chosen = {key: leaves_of(leaves, columns) for key, leaves in distinct.items()}
                pairs = zip(by_leaf, self._leaves)
                shares = np.array([sizes[chosen[id(leaves)]].sum() / max(sizes.sum(), 1) for sizes, leaves in pairs])
                decoded = (decoded * shares[self.files]).astype(np.int64)
            self._nbytes[columns] = decoded + self.rows * (_ROW_BYTES + self._partition_bytes)
        return self._nbytes[columns]

    def runs(self) -> Array:
        """The bounds of the groups that are decoded together: one, or small ones that lie together in a file."""
        nbytes = self.nbytes(self.whole)
        offsets = offsets_of(nbytes)
        places = (offsets[:-1] - offsets[self.first_groups][self.files]) // settings.span_bytes
        is_large = nbytes > settings.span_bytes // 2
        begins = np.ones(len(nbytes) + 1, bool)
        begins[1:-1] = (np.diff(places) != 0) | (np.diff(self.files) != 0) | is_large[1:] | is_large[:-1]
        return np.flatnonzero(begins)

    def spans(self, request_bytes: int) -> Spans:
        """A span for each of the `runs`, cut evenly."""
        runs = self.runs()
        rows, nbytes, stored = (
            np.diff(offsets_of(each)[runs])
            for each in (self.rows, self.nbytes(self.whole), self._indexed_sizes().stored)
        )
        counts = np.clip((nbytes + settings.span_bytes // 2) // settings.span_bytes, 1, np.maximum(rows, 1))
        places, among = spans(np.zeros_like(counts), counts), np.repeat(counts, counts)

        def shared(totals: Array) -> Array:
            each, extra = np.divmod(np.repeat(totals, counts), among)
            return each + extra * (places + 1) // among - extra * places // among  # type: ignore[no-any-return]

        found = Spans(offsets_of(shared(rows)), shared(nbytes), places == 0)
        if request_bytes:
            stored = shared(stored)
            for first, stop in itertools.pairwise(offsets_of(counts)[runs.searchsorted(self.first_groups)].tolist()):
                own = Spans(found.bounds[first : stop + 1], found.nbytes[first:stop], found.begins[first:stop])
                found.begins[first:stop] = own.for_requests(stored[first:stop], request_bytes).begins
        return found


def _outline(file: Any) -> tuple[Footer, Array, str]:
    """An open file's footer, the rows of each group, and its columns as JSON."""
    if not (head := bytes(file.read(len(_MAGIC)) or b"")).startswith(_MAGIC[:3]):
        found = f"it begins with {head!r}, not {_MAGIC!r}" if head else "it is empty"
        raise FeedlineError(f"{file.path} is not a Parquet file: {found}")
    footer = footer_of(file)
    rows = [footer.metadata.row_group(group).num_rows for group in range(footer.metadata.num_row_groups)]
    if min(rows, default=0) < 0:
        problem = f"the Parquet footer is damaged, as it gives a row group {min(rows):,} rows"
        raise CorruptRecordError(file.path, 0, file.version.size, problem)
    return footer, np.array(rows, np.int64), json.dumps([footer.tree, footer.leaves])


def _indexes(snapshot: Snapshot) -> Sequence[StoredIndex]:
    def build(part: int, writer: IndexWriter) -> StoredIndex:
        with open_chunks(snapshot, part) as file:
            footer, rows, columns = _outline(file)
            by_group, by_leaf, starts = file_sizes(footer, file)
        stored = np.maximum(np.diff([*starts, file.version.size - footer.metadata.serialized_size]), 0)
        notes = {"groups": len(rows), "columns": columns}
        return writer.finish(np.concatenate([rows, by_group, stored, by_leaf]), notes)

    return find_or_build(snapshot, _KIND, build)
