"""Indexes that are too large to load whole. Each has a small head, and a body that is read by range."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from feedline._columns.column import Array
from feedline._io import index_cache
from feedline._io.files import Snapshot
from feedline._io.parallel import for_each_file
from feedline._io.store import FileVersion


class StoredIndex:
    """One kind of index of one version of a file. It holds nothing open, and threads may share it."""

    def __init__(self, numbers: Array, notes: Any, body: memoryview) -> None:
        self.numbers, self.notes = numbers, notes
        """The head: a 1-D int64 array, and plain JSON."""
        self._body = body

    def read(self, offset: int, size: int) -> memoryview:
        """Some of the body. Raises `IndexLost` rather than give other bytes than were written."""
        return self._body[offset : offset + size]


class IndexLost(Exception):
    """An index was deleted or damaged while in use. `find` no longer gives it, so it can be built again."""


class IndexWriter:
    """Collects an index as its file is read, in bounded memory. Dropping it unfinished leaves nothing behind."""

    def __init__(self, path: str, version: FileVersion, kind: str | None) -> None:
        self._key, self._body = (path, version, kind), bytearray()

    def append(self, data: bytes | memoryview) -> int:
        """Add to the body. Gives the offset."""
        offset = len(self._body)
        self._body += data
        return offset

    def finish(self, numbers: Array, notes: Any) -> StoredIndex:
        """Keep it for every process of the machine. The result serves even where nothing can be kept."""
        body = np.frombuffer(self._body + bytes(-len(self._body) % 8), np.int64)
        (path, version, kind), entry = self._key, (np.concatenate([numbers, body]), [len(numbers), notes])
        return _stored(index_cache.cached(path, version, kind, lambda: entry) if kind else entry)


def find(path: str, version: FileVersion, kind: str) -> StoredIndex | None:
    """From this machine's cache, or from beside the file. `kind` names the index, its version and its options."""

    def missing() -> index_cache.Entry:
        raise IndexLost

    with contextlib.suppress(IndexLost):
        return _stored(index_cache.cached(path, version, kind, missing))
    return None


def find_or_build(
    snapshot: Snapshot, kind: str | None, build: Callable[[int, IndexWriter], StoredIndex]
) -> list[StoredIndex]:
    """The index of each file. Threads, and the processes of a machine, share the building. No `kind` keeps none."""

    def one(part: int) -> StoredIndex:
        key = snapshot.paths[part], snapshot.versions[part]
        return (kind and find(*key, kind)) or build(part, IndexWriter(*key, kind))

    return for_each_file(one, range(len(snapshot.paths)))


def forget(path: str, kind: str) -> None:
    """Stop trusting an index that has proved wrong, wherever it came from."""
    index_cache.forget(path, kind)


def _stored(entry: index_cache.Entry) -> StoredIndex:
    numbers, (count, notes) = entry
    return StoredIndex(numbers[:count], notes, numbers[count:].data.cast("B"))
