"""What the rest of feedline asks of a place that holds files. `files.store_for` chooses one from a path."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Protocol, TypeAlias

from feedline._columns.column import Array
from feedline._io.versions import FileVersion

Listing: TypeAlias = dict[str, bool]
"""Paths, and whether each is a folder."""
Gather: TypeAlias = Callable[[Array, Array, Array], tuple[Array, Array]]
"""Reads ranges (file numbers, offsets, sizes) into one buffer. Gives that, and where each range starts in it."""


class Reader(Protocol):
    """One version of an open file."""

    version: FileVersion

    def read_into(self, offset: int, out: memoryview) -> None:
        """Fill all of `out`. Raises if the file has changed."""

    def close(self) -> None: ...


class Store(Protocol):
    """A missing file or folder is a NoFilesError, unless a method says otherwise."""

    slow_requests: bool
    """Whether each request waits on a network, so that they should be few, large and made at once."""
    exact_versions: bool
    """Whether a version names the content, as an ETag does. Times can miss a change."""
    can_rename: bool
    """Whether a file that is made on this machine can take its final name in one step."""

    def kind(self, path: str) -> str | None:
        """One of "file", "directory", "device" (or pipe) and "other", such as a broken link. None if it is missing."""

    def names(self, folder: str) -> list[str]: ...

    def listing(self, folder: str) -> Listing: ...

    def glob(self, pattern: str) -> Listing: ...

    def is_link(self, path: str) -> bool: ...

    def real_path(self, folder: str) -> str:
        """The same for every path that leads to this folder."""

    def version(self, path: str) -> FileVersion: ...

    def versions(self, paths: Sequence[str]) -> list[FileVersion | None]:
        """None for each that is not there."""

    def open(self, path: str, hold: bool) -> Reader: ...

    def read_ranges(self, path: str, version: FileVersion, starts: Sequence[int], size: int) -> Iterable[bytearray]:
        """Just these bytes, with no cache and no reading ahead."""

    def gatherer(self, paths: Sequence[str], versions: Sequence[FileVersion]) -> Gather: ...

    def prepare(self, target: str) -> str:
        """Check a path to write, and make its folder. Gives the local folder in which to make its content."""

    def existing(self, targets: Sequence[str], family: str | None) -> dict[str, bool]:
        """The targets that exist, and the files beside them whose names match a regex: whether each is not a file."""

    def clear_abandoned(self, folder: str) -> None:
        """Remove the temporary files of killed writers."""

    def uploads_atomically(self, path: str) -> bool:
        """Whether `put` may be given a final name, as nothing shows there until the content is whole."""

    def put(self, temporaries: Sequence[str], paths: Sequence[str]) -> None:
        """Make local files durable under these paths. With `can_rename`, they lie there already."""

    def write_bytes(self, path: str, content: bytes) -> None:
        """Make a small, durable file, and its folder."""

    def move(self, source: str, destination: str) -> None: ...

    def remove(self, path: str) -> None:
        """It may be gone already."""

    def try_remove(self, paths: Sequence[str]) -> None: ...

    def remove_empty_folder(self, folder: str) -> None: ...

    def sync_folder(self, folder: str) -> None: ...

    def lock(self, folder: str, name: str) -> AbstractContextManager[Callable[[], None]]:
        """Keep out other machines' writers, where the store can. Long work must call the result to keep the lock."""
