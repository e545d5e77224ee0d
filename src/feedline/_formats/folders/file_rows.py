"""What the sources share in which each file is a row."""

from __future__ import annotations

import abc
import copy
import functools
import hashlib
import os
import time
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from feedline._columns.block import Block, with_error_rows
from feedline._columns.column import Array, Column, object_column
from feedline._columns.row_ids import file_ids, make_row_ids
from feedline._io.files import find_versions, store_for
from feedline._io.limits import LARGEST_RECORD, check_size, read_whole
from feedline._io.paths import is_url
from feedline._io.store import FileVersion, changed_error, deleted_error, together
from feedline._protocols.source import Source, TableSource
from feedline._protocols.table import FunctionTable, Table
from feedline.errors import FeedlineError, Hint

_TOO_LARGE = (
    "each file is one row, so move it out of the folder",
    Hint("or leave it out with skip_errors()", "skip_errors"),
)


class FileRows(TableSource):
    """The files are listed once, by a subclass. Each is opened only when its row is wanted."""

    folder: str
    files: list[str]
    """Relative to `folder`."""
    column: str
    """The one that holds a file's content."""
    urls: Sequence[str] = ()
    """The paths that are URLs."""

    @abc.abstractmethod
    def _columns(self, positions: Array, contents: dict[str, Column]) -> dict[str, Column]:
        """The columns of those files, given that of their contents if it is wanted."""

    def _fingerprinted(self) -> Iterable[str]:
        """What a saved state must agree with for each file, beside its size."""
        return self.files

    def value(self, content: bytes, path: str) -> bytes | str:
        """What a row holds for a file. A FeedlineError makes it an error row."""
        return content

    def path(self, position: int) -> str:
        return os.path.join(self.folder, self.files[position])

    def folder_files(self) -> list[str]:
        return list(map(self.path, range(len(self.files))))

    def fingerprints(self) -> list[tuple[str, str]]:
        # One digest of names and sizes, since a saved state must stay small beside a million files.
        digest = hashlib.blake2b(digest_size=8)
        for position, name in enumerate(self._fingerprinted()):
            digest.update(os.fsencode(f"{name}\0{self._size(position)}\0"))
        return [(self.folder, digest.hexdigest())]

    def digests(self) -> list[tuple[str, str]]:
        from feedline._io.digests import folder_digest

        [(name, listing)] = self.fingerprints()
        return [(name, f"{listing}:{folder_digest(self.folder, self.files)}")]

    def project(self, columns: Sequence[str]) -> Source:
        others = {name: field for name, field in (self.schema or {}).items() if name != self.column}
        if list(columns) != list(others):
            return self
        unread = copy.copy(self)
        unread.schema = others
        return unread

    @functools.cached_property
    def _objects(self) -> dict[str, FileVersion | None]:
        """The version of each URL. A listing gives a thousand at once, which spares a request for each row."""
        return find_versions(self.urls)

    def _size(self, position: int) -> int:
        """0 for a file that is not there. Reading it reports the cause, at its row."""
        if (path := self.path(position)) in self._objects:
            return version.size if (version := self._objects[path]) else 0
        try:
            return os.path.getsize(path)
        except OSError:
            return 0

    def open_table(self) -> Table:
        sample = range(0, len(self.files), -(-len(self.files) // 16))
        row_bytes = 1 + sum(map(self._size, sample)) / len(sample)
        read = partial(self._read, time.time_ns(), int(row_bytes * len(self.urls)))
        return FunctionTable(len(self.files), read, row_bytes)

    def _read(self, began: int, remote_bytes: int, positions: Array) -> list[Block]:
        paths, contents, errors = list(map(self.path, positions.tolist())), dict[str, Column](), {}
        if self.column in (self.schema or ()):
            load = partial(self._load, began, remote_bytes)
            values = together(load, paths) if self.urls else list(map(load, paths))
            errors = {row: value for row, value in enumerate(values) if isinstance(value, Exception)}
            contents[self.column] = object_column(value for value in values if not isinstance(value, Exception))
        good, files = np.delete(positions, list(errors)), np.delete(file_ids(paths), list(errors))
        block = Block(self._columns(good, contents), make_row_ids(files, good, np.zeros_like(good)))
        return with_error_rows(block, errors)

    def _load(self, began: int, remote_bytes: int, path: str) -> bytes | str | Exception:
        """The row's value, or the error that costs only this row. Any other error is raised."""
        if is_url(path):
            return self._download(remote_bytes, path)
        try:
            return self.value(read_whole(path, LARGEST_RECORD, *_TOO_LARGE), path)
        except (OSError, FeedlineError) as error:
            return error
        finally:
            _check_unchanged(path, began)

    def _download(self, remote_bytes: int, url: str) -> bytes | str | Exception:
        if (version := self._objects[url]) is None:
            raise deleted_error(url)
        try:
            check_size(url, version.size, LARGEST_RECORD, *_TOO_LARGE)
        except FeedlineError as error:
            return error
        store_for(url).read_span(url, version, 0, memoryview(content := bytearray(version.size)), remote_bytes)
        return self.value(bytes(content), url)


def _check_unchanged(path: str, began: int) -> None:
    """By its time alone, as to take the versions of a million files would hold up the first row."""
    try:
        written = os.lstat(path).st_mtime_ns
    except (FileNotFoundError, NotADirectoryError):
        raise deleted_error(path) from None
    except OSError:  # Reading it has failed too, which made it an error row.
        return
    if began < written <= time.time_ns():
        raise changed_error(path)
