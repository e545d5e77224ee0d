"""Indexes that are too large to load whole. Each has a small head, and a body that is read by range."""

from __future__ import annotations

import contextlib
import errno
import os
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np

from feedline._columns.column import Array
from feedline._io import index_adoption as adoption
from feedline._io import index_bundles, index_cache, index_folder, sidecars
from feedline._io.files import Snapshot, file_versions, store_for
from feedline._io.index_body import PIECE, BadGranule, Bodies, Body
from feedline._io.index_file import Index, crc32, encode_body
from feedline._io.index_folder import SMALL, Entry
from feedline._io.local import LOCAL
from feedline._io.parallel import for_each_file
from feedline._io.spill_buffer import SpillBuffer
from feedline._io.store import FileVersion, changed_error, together
from feedline._io.temp_files import clear_abandoned, hidden_name, remove_files
from feedline.errors import FeedlineError, StoreError

_Value = TypeVar("_Value")
_UNREADABLE = BadGranule, FeedlineError, OSError
_HEADS_AT_ONCE = 32

_recorded: dict[str, dict[str, StoredIndex]] = {}
"""For each file whose sidecar is being made, the indexes that have been built so far."""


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

    def read(self, offset: int, size: int, *, by_all: bool = False) -> memoryview:
        """Some of the body. Raises `IndexLost` rather than give other bytes than were written.

        A range that is read `by_all` ranks is downloaded only once for a machine.
        """
        try:
            if by_all and store_for(self._body.path).slow_requests:
                return adoption.read_once(self._body, offset, size)
            return self._body.read(offset, size)
        except _UNREADABLE as error:
            if _is_passing(error):
                raise
            if self._body.path == sidecars.location(self._path):
                adoption.refuse(self._path, self._body.version)
            # If the file is another by now, someone else has built the index again already.
            elif self._kind and LOCAL.find_version(self._body.path) == self._body.version:
                remove_files([self._body.path])
            raise IndexLost(f"the index of {self._path} was deleted or damaged while in use") from error


def _is_passing(error: Exception) -> bool:
    """Whether it says nothing against the index."""
    return isinstance(error, StoreError) or getattr(error, "errno", 0) in (errno.EMFILE, errno.ENFILE, errno.ENOMEM)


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
    except _UNREADABLE as error:
        if _is_passing(error):
            raise
        # Each that is at fault must be dropped, or building again would meet the next.
        for number in np.unique(which).tolist():
            with contextlib.suppress(IndexLost):
                for row in np.flatnonzero(which == number):
                    indexes[number].read(int(offsets[row]), int(sizes[row]))
        raise IndexLost("an index was deleted or damaged while in use") from error


class IndexWriter:
    """Collects an index as its file is read, in bounded memory. Dropping it unfinished leaves nothing behind."""

    def __init__(
        self, path: str, version: FileVersion, kind: str | None, *, is_locked: bool = False, in_memory: bool = False
    ) -> None:
        """`is_locked` says that no other process is building this index, and `in_memory` that it is surely small."""
        self._in_memory = in_memory
        self._path, self._version, self._kind, self._is_locked = path, version, kind, is_locked
        self._entry = Entry(path, version, kind) if kind and index_cache.settle([version]) else None
        self._buffer, self._checksum = SpillBuffer(index_folder.folder(), PIECE), 0

    def append(self, data: bytes | memoryview) -> int:
        """Add to the body. Gives the offset."""
        offset, self._checksum = len(self._buffer), crc32(data, self._checksum)
        self._buffer.append(data)
        return offset

    def _granules(self) -> Iterator[bytes]:
        return encode_body(self._buffer.pieces(), self._checksum)

    def finish(self, numbers: Array, notes: Any) -> StoredIndex:
        """Keep it for every process of the machine. The result serves even where nothing can be kept."""
        index = Index(np.ascontiguousarray(numbers, np.int64), notes, Body(len(self._buffer), self._checksum))
        (now,) = store_for(self._path).versions([self._path]) if self._kind else [None]
        if now and not now.is_same_file(self._version):
            raise changed_error(self._path)
        if self._entry and now == self._version and (body := self._keep(self._entry, index)):
            stored = StoredIndex(self._path, self._kind, index._replace(body=body))
        else:
            stored = self._unshared(index)
        if self._kind and (recorded := _recorded.get(self._path)) is not None:
            recorded[self._kind] = stored
        return stored

    def _keep(self, entry: Entry, index: Index) -> Body | None:
        def kept() -> Body | None:
            found = entry.load()
            return found[0].body if found and not found[1] and found[0].body[:2] == index.body[:2] else None

        if len(self._buffer) <= SMALL:
            entry.save(index, [granules := b"".join(self._granules())])
            return index.body._replace(granules=granules)
        # Others may be reading the same body from an entry that they have just made.
        lock = index_folder.lock(self._path, f"keeping {self._kind}", wait=True)
        with contextlib.nullcontext() if self._is_locked else lock:
            if not kept():
                entry.save(index, self._granules())
            return kept()

    def _unshared(self, index: Index) -> StoredIndex:
        """In a temporary file that lasts as long as the result, or else in memory."""
        if len(self._buffer) > SMALL and not self._in_memory:
            with contextlib.suppress(OSError):
                clear_abandoned(folder := tempfile.gettempdir())
                index_folder.write_new(path := os.path.join(folder, f"{hidden_name()}.index"), self._granules())
                body = index.body._replace(path=path, version=LOCAL.version(path))
                stored = StoredIndex(self._path, None, index._replace(body=body))
                weakref.finalize(stored, _remove, path, os.getpid())
                return stored
        body = index.body._replace(granules=b"".join(self._granules()))
        return StoredIndex(self._path, None, index._replace(body=body))


_Build: TypeAlias = Callable[[int, IndexWriter], StoredIndex]


def _remove(path: str, owner: int) -> None:
    if os.getpid() == owner:
        remove_files([path])


def find(path: str, version: FileVersion, kind: str) -> StoredIndex | None:
    """From this machine's cache, or from beside the file. `kind` names the index, its version and its options."""
    return find_all([(path, version)], kind)[0]


def find_all(files: Sequence[tuple[str, FileVersion]], kind: str) -> list[StoredIndex | None]:
    found = for_each_file(lambda file: _cached(*file, kind), files)
    missing = {part: path for part, (path, _) in enumerate(files) if not found[part] and path not in _recorded}
    beside = sidecars.versions(missing.values())

    def adopt(part: int) -> None:
        path, version = files[part]
        if not (index := _cached(path, version, kind)) and (taken := adoption.adopt(path, version, beside[path], kind)):
            index = StoredIndex(path, kind, taken)
        found[part] = index

    is_remote = any(store_for(path).slow_requests for path in beside)
    each = partial(together, at_once=_HEADS_AT_ONCE) if is_remote else for_each_file
    _share({part: path for part, path in missing.items() if path in beside}, "adopting", adopt, each)
    return found


def _cached(path: str, version: FileVersion, kind: str) -> StoredIndex | None:
    if (recorded := _recorded.get(path)) is not None:
        return recorded.get(kind)
    index = adoption.cached(path, version, kind)
    return index and StoredIndex(path, kind, index)


def find_or_build(snapshot: Snapshot, kind: str | None, build: _Build) -> Indexes:
    """The index of each file. Threads, and the processes of a machine, share the building. No `kind` keeps none."""
    files = list(zip(snapshot.paths, snapshot.versions))
    if kind is None:
        return Indexes(for_each_file(lambda part: build(part, IndexWriter(*files[part], None)), range(len(files))))
    found: dict[int, StoredIndex | None] = {}
    bundles = index_bundles.choose(files)

    def make_bundle(number: int) -> None:
        found.update(zip(parts := bundles[number], _bundled(files, parts, kind, build)))

    def make(part: int, is_locked: bool = True) -> None:
        found[part] = _cached(*files[part], kind) or build(part, IndexWriter(*files[part], kind, is_locked=is_locked))

    _share({number: files[parts[0]][0] for number, parts in enumerate(bundles)}, f"bundle {kind}", make_bundle, map)
    others = [part for part in range(len(files)) if part not in found]
    found.update(zip(others, find_all([files[part] for part in others], kind)))
    if len(files) == 1 and not found[0] and index_bundles.is_tiny(*files[0]):
        make(0, is_locked=False)
    _share({part: files[part][0] for part in others if not found[part]}, kind, make, for_each_file)
    return Indexes(cast(StoredIndex, found[part]) for part in range(len(files)))


def _bundled(files: Sequence[tuple[str, FileVersion]], parts: list[int], kind: str, build: _Build) -> list[StoredIndex]:
    """The indexes of some tiny files, which are kept as an entry of the first."""
    paths, versions = zip(*(own := [files[part] for part in parts]))
    settled, key, kind = index_cache.settle(versions), index_bundles.key_of(own), f"bundle {kind}"
    with contextlib.suppress(IndexLost):
        kept = _cached(*own[0], kind)
        if kept and (indexes := index_bundles.unpack(key, kept.read(0, kept.size), kept.numbers, kept.notes)):
            return [StoredIndex(path, None, index) for path, index in zip(paths, indexes)]
    built = for_each_file(lambda part: build(part, IndexWriter(*files[part], None, in_memory=True)), parts)
    for path, version, now in zip(paths, versions, file_versions(paths)):
        if not now.is_same_file(version):
            raise changed_error(path)
    if settled:
        body, *head = index_bundles.pack(key, [Index(each.numbers, each.notes, each._body) for each in built])
        (writer := IndexWriter(*own[0], kind, is_locked=True)).append(body)
        writer.finish(*head)
    return built


def _share(paths: dict[int, str], job: str, work: Callable[[int], None], each: Callable[..., Iterable[bool]]) -> None:
    """`work(part)` for each, under the lock of its file. Those that another has locked are left until the end."""

    def attempt(part: int, wait: bool = False) -> bool:
        with index_folder.lock(paths[part], job, wait=wait) as is_mine:
            if is_mine:
                work(part)
            return is_mine

    left = [part for part, is_done in zip(paths, each(attempt, paths)) if not is_done]
    list(each(partial(attempt, wait=True), left))


def write_sidecar(path: str, use: Callable[[], _Value], *, keeps_others: bool) -> tuple[str, _Value]:
    """Store beside a file each index that `use` asks for. They are built afresh, as other machines rely on them."""
    version = store_for(path).version(path)
    recorded = _recorded[path] = dict[str, StoredIndex]()
    try:
        result = use()
    finally:
        _recorded.pop(path, None)
    if not recorded:
        raise FeedlineError(f"the reader of {path} keeps no index")
    indexes = {kind: Index(each.numbers, each.notes, each._body) for kind, each in sorted(recorded.items())}
    try:
        return sidecars.save(path, version, indexes, keeps_others=keeps_others), result
    except BadGranule:
        raise FeedlineError(f"the new index of {path} was damaged before it was stored", "index it again") from None


def cached_value(path: str, version: FileVersion, kind: str, build: Callable[[], _Value]) -> _Value:
    """What `build` gives for a version of a file, which is plain JSON. It is kept for the machine, and nowhere else."""
    settled, entry = index_cache.settle([version]), Entry(path, version, kind)
    if found := entry.load():
        return cast(_Value, found[0].notes)
    with index_folder.lock(path, kind, wait=True):
        if found := entry.load():
            return cast(_Value, found[0].notes)
        value = build()
        if store_for(path).version(path) != version:
            raise changed_error(path)
        if settled:
            entry.save_value(value)
        return value


def forget(path: str, kind: str) -> None:
    """Stop trusting an index that has proved wrong, wherever it came from."""
    if own := sidecars.versions([path]).get(path):
        adoption.refuse(path, own)
    remove_files([index_folder.location(path, kind)])
