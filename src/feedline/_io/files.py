"""Reading data files, in whichever store they are. Every reader reaches its files through here."""

from __future__ import annotations

import contextlib
import hashlib
import io
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np

from feedline._columns.column import Array
from feedline._io.local import LOCAL
from feedline._io.parallel import for_each_file, stop_if_abandoned
from feedline._io.paths import is_url, name_of
from feedline._io.store import FileVersion, Reader, Store, changed_error, requests_at_once

_Result = TypeVar("_Result")

_SAMPLE_BYTES = 16 << 10
_scanned: ContextVar[Mapping[str, tuple[FileVersion, Callable[[str], Reader]]]] = ContextVar("scanned")


def store_for(path: str) -> Store:
    """The one place that chooses a store. fsspec loads when the first URL is met."""
    if not is_url(path):
        return LOCAL
    from feedline._io.remote.store import REMOTE

    return REMOTE


def _by_store(paths: Sequence[str]) -> dict[Store, list[int]]:
    """The numbers of the paths in each store."""
    numbers = defaultdict(list)
    for number, path in enumerate(paths):
        numbers[store_for(path)].append(number)
    return numbers


def kind_of(path: str) -> str | None:
    """See `Store.kind`."""
    return store_for(path).kind(path)


def names_in(folder: str) -> list[str]:
    """The names in a folder or under a prefix, sorted."""
    return sorted(filter(None, map(name_of, store_for(folder).listing(folder))))


def file_version(path: str) -> FileVersion:
    known = _scanned.get({}).get(path)
    return known[0] if known else store_for(path).version(path)


def find_versions(paths: Sequence[str]) -> dict[str, FileVersion | None]:
    """In as few requests as may be. None for a file that is not there."""
    found: dict[str, FileVersion | None] = {}
    for store, numbers in _by_store(paths).items():
        own = [paths[number] for number in numbers]
        found.update(zip(own, store.versions(own)))
    return found


def file_versions(paths: Sequence[str]) -> list[FileVersion]:
    found = find_versions(paths)
    return [found[path] or file_version(path) for path in paths]  # Asking again raises the reason.


class File(io.RawIOBase):
    """A binary file open for reading. A read is short only at the end, and fails if the content has changed."""

    _reader: Reader

    def __init__(self, path: str, *, hold: bool = False) -> None:
        """With `hold` it stays readable after it has lost its name, however many files are open."""
        self.path, self._position = path, 0
        known = _scanned.get({}).get(path)
        self._reader = known[1](path) if known else store_for(path).open(path, hold)
        self.version = self._reader.version
        self.size = self.version.size

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")[: max(self.size - self._position, 0)]
        self.fill(self._position, view)
        self._position += len(view)
        return len(view)

    def fill(self, offset: int, out: memoryview) -> None:
        """Read bytes that the file has, without moving."""
        stop_if_abandoned()
        self._reader.read_into(offset, out)

    def readall(self) -> bytes:
        return self.read_at(self._position, self.size)

    def read_at(self, offset: int, size: int) -> bytes:
        """Seek, then read."""
        self._position = offset
        return self.read(max(min(size, self.size - offset), 0)) or b""

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self.size)[whence]
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        if hasattr(self, "_reader"):  # A file that failed to open is closed too.
            self._reader.close()
        super().close()


class ScanFiles:
    """Tells the stores what one scan will read, so that they can read ahead from one file into the next."""

    def __init__(self, versions: Mapping[str, FileVersion | None]) -> None:
        self._openers: dict[str, tuple[FileVersion, Callable[[str], Reader]]] = {}
        for store, numbers in _by_store(paths := list(versions)).items():
            own = {paths[n]: version for n in numbers if (version := versions[paths[n]])}
            if opener := store.scan_opener(own):
                self._openers |= {path: (version, opener) for path, version in own.items()}

    @contextlib.contextmanager
    def opening(self) -> Iterator[None]:
        """A `File` that this thread opens meanwhile belongs to the scan. Formats know their files only by path."""
        token = _scanned.set(self._openers)
        try:
            yield
        finally:
            _scanned.reset(token)


def for_each_head(
    function: Callable[[int], _Result], paths: Sequence[str], versions: Sequence[FileVersion] | None = None
) -> list[_Result]:
    """`for_each_file` by number, for work that reads only a file's start. No object is asked for its version alone."""
    if not (remote := [path for path in paths if store_for(path).slow_requests]):
        return for_each_file(function, range(len(paths)))
    known = find_versions(remote) if versions is None else dict(zip(paths, versions))

    def look(part: int) -> _Result:
        with ScanFiles({paths[part]: known.get(paths[part])}).opening():
            return function(part)

    return for_each_file(look, range(len(paths)), requests_at_once())


def fingerprint(path: str) -> str:
    """A digest of a file's size and of its first, middle and last bytes. It survives copying."""
    digest = hashlib.blake2b(digest_size=8)
    with File(path) as file:
        for offset in (0, file.size // 2, max(file.size - _SAMPLE_BYTES, 0)):
            digest.update(file.read_at(offset, _SAMPLE_BYTES))
        return f"{file.size}:{digest.hexdigest()}"


class Snapshot:
    """Files as they stood at one moment, for random access. It holds none of them open by itself."""

    def __init__(self, paths: Sequence[str], versions: Sequence[FileVersion] | None = None) -> None:
        self.paths = paths
        self.versions = file_versions(paths) if versions is None else list(versions)
        self.total = sum(version.size for version in self.versions)
        stores = _by_store(paths) or {LOCAL: []}
        self.slow_requests = any(store.slow_requests for store in stores)
        self._gatherers = [
            (np.array(own), store.gatherer([paths[n] for n in own], [self.versions[n] for n in own]))
            for store, own in stores.items()
        ]

    def hold_open(self) -> object:
        """While the result lives, files stay open between reads, as far as the limit on open files allows."""
        return [gatherer.hold_open() for _, gatherer in self._gatherers]

    def read_span(self, file: int, offset: int, out: memoryview, *, often: bool = False) -> None:
        """See `Store.read_span`. Raises if the file is no longer as it stood. What is read `often` is always kept."""
        stop_if_abandoned()
        total = len(out) if often else self.total
        store_for(self.paths[file]).read_span(self.paths[file], self.versions[file], offset, out, total)

    def gather(self, files: Array, offsets: Array, sizes: Array) -> tuple[Array, Array]:
        """Read ranges, given by file number, into one buffer: (buffer, where each range starts in it).

        Raises if one of those files is no longer as it stood. Several threads may call this at once.
        """
        if len(self._gatherers) == 1:
            return self._gatherers[0][1](files, offsets, sizes)
        buffers: list[Array] = []
        starts = np.empty(len(sizes), np.int64)
        for own, gather in self._gatherers:
            rows = np.isin(files, own)
            buffer, within = gather(own.searchsorted(files[rows]), offsets[rows], sizes[rows])
            starts[rows] = within + sum(map(len, buffers))
            buffers.append(buffer)
        return np.concatenate(buffers), starts


class ChangeDetector:
    """Holds a pass to the files that it began with.

    Each read checks the file that it has open. That leaves two ways to mix versions: a later file is replaced before
    the pass reaches it, or the pass opens a file again, as it does after an error or a fork.
    """

    def __init__(self, paths: Iterable[str], *, needed: bool = False) -> None:
        """Unless the files are `needed`, a store may be out of reach: the rows may all come from a cache."""
        try:
            self.began = find_versions(list(paths))
        except OSError:
            if needed:
                raise
            self.began = {}

    def check(self, *paths: str) -> None:
        """A file that is gone passes, as reading it fails by itself."""
        for path, now in find_versions(paths).items():
            if now and not now.is_same_file(self.began[path]):
                raise changed_error(path)

    def check_all(self) -> None:
        self.check(*self.began)
