"""Indexes that are too large to load whole. Each has a small head, and a body that is read by range."""

from __future__ import annotations

import contextlib
import os
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from feedline._columns.column import Array
from feedline._io import index_cache, index_folder
from feedline._io.files import Snapshot, store_for
from feedline._io.index_body import PIECE, BadGranule, Bodies, Body
from feedline._io.index_file import Index, crc32, encode_body
from feedline._io.index_folder import SMALL, Entry
from feedline._io.local import LOCAL
from feedline._io.parallel import for_each_file
from feedline._io.store import FileVersion, changed_error
from feedline._io.temp_files import clear_abandoned, hidden_name, remove_files
from feedline.errors import FeedlineError, StoreError

_Value = TypeVar("_Value")
_UNREADABLE = BadGranule, FeedlineError, OSError


class IndexLost(Exception):
    """An index was deleted or damaged while in use. `find` no longer gives it, so it can be built again."""


class StoredIndex:
    """One kind of index of one version of a file. It holds nothing open, and threads may share it."""

    def __init__(self, path: str, kind: str | None, index: Index) -> None:
        self.numbers, self.notes = index.numbers, index.notes
        """The head: a 1-D int64 array, and plain JSON."""
        self.size = index.body.size
        """That of the body."""
        self._path, self._kind, self._body = path, kind, index.body

    def read(self, offset: int, size: int) -> memoryview:
        """Some of the body. Raises `IndexLost` rather than give other bytes than were written."""
        try:
            return self._body.read(offset, size)
        except StoreError:
            raise
        except _UNREADABLE as error:
            # If the file is another by now, someone else has built the index again already.
            if self._kind and LOCAL.find_version(self._body.path) == self._body.version:
                forget(self._path, self._kind)
            raise IndexLost(f"the index of {self._path} was deleted or damaged while in use") from error


class Indexes(list[StoredIndex]):
    """A list that remembers what `gather` has prepared for it."""

    _prepared: tuple[list[StoredIndex], Bodies] | None = None

    def hold_open(self) -> object:
        """While the result lives, the files stay open between calls of `gather`, as far as the limit allows."""
        return self._bodies().snapshot.hold_open()

    def _bodies(self) -> Bodies:
        if (prepared := self._prepared) is None or prepared[0] != self:
            indexes = list(self)
            self._prepared = prepared = indexes, Bodies([index._body for index in indexes])
        return prepared[1]


def gather(indexes: Sequence[StoredIndex], which: Array, offsets: Array, sizes: Array) -> tuple[Array, Array]:
    """Read small ranges of many bodies into one buffer: (buffer, where each starts in it). Raises as `read` does.

    A start is a multiple of 8 if its offset is. Pass an `Indexes`, as any other sequence is prepared for each call.
    """
    indexes = indexes if isinstance(indexes, Indexes) else Indexes(indexes)
    try:
        return indexes._bodies().gather(which, offsets, sizes)
    except StoreError:
        raise
    except _UNREADABLE as error:
        # Each that is at fault must be dropped, or building again would meet the next.
        for number, offset, size in zip(which.tolist(), offsets.tolist(), sizes.tolist()):
            with contextlib.suppress(IndexLost):
                indexes[number].read(offset, size)
        raise IndexLost("an index was deleted or damaged while in use") from error


class IndexWriter:
    """Collects an index as its file is read, in bounded memory. Dropping it unfinished leaves nothing behind."""

    def __init__(self, path: str, version: FileVersion, kind: str | None) -> None:
        self._path, self._version, self._kind = path, version, kind
        self._entry = Entry(path, version, kind) if kind and index_cache.settle([version]) else None
        self._size = self._checksum = 0
        self._spool: int | None = None
        """A file with no name, which has the first `_spooled` bytes. The rest are `_pending`."""
        self._spooled, self._pending, self._can_spool = 0, bytearray(), True

    def append(self, data: bytes | memoryview) -> int:
        """Add to the body. Gives the offset."""
        offset = self._size
        self._pending += data
        self._size, self._checksum = self._spooled + len(self._pending), crc32(data, self._checksum)
        while self._can_spool and len(self._pending) >= PIECE:
            self._can_spool = self._spool_piece()
        return offset

    def _spool_piece(self) -> bool:
        with contextlib.suppress(OSError):
            if self._spool is None:
                self._spool = _nameless_file()
                weakref.finalize(self, os.close, self._spool)
            if os.pwrite(self._spool, self._pending[:PIECE], self._spooled) == PIECE:
                del self._pending[:PIECE]
                self._spooled += PIECE
                return True
        return False

    def _granules(self) -> Iterator[bytes]:
        def piece(offset: int) -> bytes:
            if self._spool is not None and offset < self._spooled:
                return os.pread(self._spool, PIECE, offset)
            return bytes(self._pending[offset - self._spooled : offset - self._spooled + PIECE])

        return encode_body(map(piece, range(0, self._size, PIECE)), self._checksum)

    def finish(self, numbers: Array, notes: Any) -> StoredIndex:
        """Keep it for every process of the machine. The result serves even where nothing can be kept."""
        index = Index(np.ascontiguousarray(numbers, np.int64), notes, Body(self._size, self._checksum))
        (now,) = store_for(self._path).versions([self._path]) if self._kind else [None]
        if now and not now.is_same_file(self._version):
            raise changed_error(self._path)
        if self._entry and now == self._version and (body := self._keep(self._entry, index)):
            return StoredIndex(self._path, self._kind, index._replace(body=body))
        return self._unshared(index)

    def _keep(self, entry: Entry, index: Index) -> Body | None:
        def kept() -> Body | None:
            found = entry.load()
            return found[0].body if found and not found[1] and found[0].body[:2] == index.body[:2] else None

        if self._size <= SMALL:
            entry.save(index, [granules := b"".join(self._granules())])
            return index.body._replace(granules=granules)
        # Others may be reading the same body from an entry that they have just made.
        with index_folder.lock(self._path, f"keeping {self._kind}", wait=True):
            if not kept():
                entry.save(index, self._granules())
            return kept()

    def _unshared(self, index: Index) -> StoredIndex:
        """In a temporary file that lasts as long as the result, or else in memory."""
        if self._size > SMALL:
            with contextlib.suppress(OSError):
                clear_abandoned(folder := tempfile.gettempdir())
                index_folder.write_new(path := os.path.join(folder, f"{hidden_name()}.index"), self._granules())
                body = index.body._replace(path=path, version=LOCAL.version(path))
                weakref.finalize(
                    stored := StoredIndex(self._path, None, index._replace(body=body)), _remove, path, os.getpid()
                )
                return stored
        body = index.body._replace(granules=b"".join(self._granules()))
        return StoredIndex(self._path, None, index._replace(body=body))


def _nameless_file() -> int:
    """In the cache folder if that can be, as the system's temporary folder is often small, or is memory."""
    with contextlib.suppress(OSError):
        os.makedirs(folder := index_folder.folder(), exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as file:
            return os.dup(file.fileno())
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def _remove(path: str, owner: int) -> None:
    if os.getpid() == owner:
        remove_files([path])


def find(path: str, version: FileVersion, kind: str) -> StoredIndex | None:
    """From this machine's cache, or from beside the file. `kind` names the index, its version and its options."""
    return _cached(path, version, kind)


def _cached(path: str, version: FileVersion, kind: str) -> StoredIndex | None:
    found = Entry(path, version, kind).load()
    return found and StoredIndex(path, kind, found[0])


def find_or_build(snapshot: Snapshot, kind: str | None, build: Callable[[int, IndexWriter], StoredIndex]) -> Indexes:
    """The index of each file. Threads, and the processes of a machine, share the building. No `kind` keeps none."""
    files = list(zip(snapshot.paths, snapshot.versions))
    if kind is None:
        return Indexes(for_each_file(lambda part: build(part, IndexWriter(*files[part], None)), range(len(files))))
    found = dict(enumerate(for_each_file(lambda file: _cached(*file, kind), files)))

    def make(part: int) -> StoredIndex:
        return _cached(*files[part], kind) or build(part, IndexWriter(*files[part], kind))

    found |= _shared({part: files[part][0] for part in found if not found[part]}, kind, make)
    return Indexes(cast(Iterable[StoredIndex], found.values()))


def _shared(paths: dict[int, str], job: str, work: Callable[[int], _Value]) -> dict[int, _Value]:
    """`work(part)` for each, under the lock of its file. Those that another has locked are left until the end."""
    done: dict[int, _Value] = {}

    def attempt(part: int, wait: bool) -> None:
        with index_folder.lock(paths[part], job, wait=wait) as is_mine:
            if is_mine:
                done[part] = work(part)

    for_each_file(lambda part: attempt(part, False), paths)
    for_each_file(lambda part: attempt(part, True), [part for part in paths if part not in done])
    return done


def cached_value(path: str, version: FileVersion, kind: str, build: Callable[[], _Value]) -> _Value:
    """What `build` gives for a version of a file, which is plain JSON. It is kept for the machine, and nowhere else."""
    if found := Entry(path, version, kind).load():
        return cast(_Value, found[0].notes)
    with index_folder.lock(path, kind, wait=True):
        if found := Entry(path, version, kind).load():
            return cast(_Value, found[0].notes)
        return cast(_Value, IndexWriter(path, version, kind).finish(np.empty(0, np.int64), build()).notes)


def forget(path: str, kind: str) -> None:
    """Stop trusting an index that has proved wrong, wherever it came from."""
    remove_files([index_folder.location(path, kind)])
