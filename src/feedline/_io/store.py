"""What feedline asks of a place that holds files, and the versions of files. `files.store_for` chooses a store."""

from __future__ import annotations

import concurrent.futures
import functools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

from feedline._columns.column import Array
from feedline._settings import settings
from feedline.errors import FeedlineError, NoFilesError

# These file systems may number a file anew on each mount, and whenever the kernel has forgotten it.
_RENUMBERING = ("fuse", "virtiofs", "cifs", "smb", "9p", "vboxsf", "vfat", "exfat")
Listing: TypeAlias = dict[str, bool]
"""Paths, and whether each is a folder."""
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_FEWEST_REQUESTS, _FEWEST_PARTS = 32, 8


class FileVersion(NamedTuple):
    size: int
    mtime_ns: int
    ctime_ns: int
    inode: int
    """0 where the file system does not keep its numbers. Of an object, a digest of its version."""

    @classmethod
    def of(cls, status: os.stat_result) -> FileVersion:
        inode = status.st_ino if _keeps_inodes(status.st_dev) else 0
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns, inode)

    def is_same_file(self, other: FileVersion | None) -> bool:
        """Like equality, but where there are inode numbers a new link or a change of owner does not count."""
        return other is not None and (self._replace(ctime_ns=other.ctime_ns) if self.inode else self) == other


@functools.cache
def _keeps_inodes(device: int) -> bool:
    """Whether a file on this device has the same inode number for as long as it exists. False where none can say."""
    number = f"{os.major(device)}:{os.minor(device)}"
    try:
        with open("/proc/self/mountinfo", errors="replace") as table:
            kinds = [line.partition(" - ")[2] for line in table if line.split()[2] == number]
    except OSError:
        return False
    return not any(kind.startswith(_RENUMBERING) for kind in kinds)


def deleted_error(path: str) -> FeedlineError:
    cause = f"{path} was deleted or moved while it was being read"
    return NoFilesError(cause, "put it back, or build the dataset again")


def changed_error(path: str) -> FeedlineError:
    return FeedlineError(f"{path} changed while it was being read", "start again once nothing is writing to it")


class Reader(Protocol):
    """One version of an open file."""

    version: FileVersion

    def read_into(self, offset: int, out: memoryview) -> None:
        """Fill all of `out`. Raises if the file has changed."""

    def close(self) -> None: ...


class Gatherer(Protocol):
    """Random access to some versions of files."""

    def __call__(self, files: Array, offsets: Array, sizes: Array) -> tuple[Array, Array]:
        """Read ranges, given by file number, into one buffer: (buffer, where each range starts in it)."""

    def hold_open(self) -> object:
        """While the result lives, files may stay open between calls."""
        return None


class Store(Protocol):
    """A missing file or folder is a NoFilesError, unless a method says otherwise."""

    slow_requests: bool
    """Whether each request waits on a network, so that they should be few, large and made at once."""
    exact_versions: bool
    """Whether a version names the content, as an ETag does. Times can miss a change."""
    can_rename: bool
    """Whether a file that is made on this machine can take its final name in one step. If not, the store has no
    locks either, and no folders to sync or remove."""

    def kind(self, path: str) -> str | None:
        """One of "file", "directory", "device" (or pipe) and "other", such as a broken link. None if it is missing."""

    def listing(self, folder: str) -> Listing: ...

    def glob(self, pattern: str) -> Listing: ...

    def real_path(self, folder: str) -> str:
        """The same for every path that leads to this folder."""
        return folder.rstrip("/")

    def version(self, path: str) -> FileVersion: ...

    def versions(self, paths: Sequence[str]) -> list[FileVersion | None]:
        """None for each that is not there."""

    def open(self, path: str, hold: bool) -> Reader: ...

    def scan_opener(self, versions: Mapping[str, FileVersion]) -> Callable[[str], Reader] | None:
        """An `open` for a scan that reads these versions in turn, if knowing that saves the store time."""
        return None

    def read_ranges(self, path: str, version: FileVersion, starts: Sequence[int], size: int) -> Iterable[bytearray]:
        """Just these bytes, with no cache and no reading ahead."""

    def read_span(self, path: str, version: FileVersion, offset: int, out: memoryview, total: int) -> None:
        """Fill `out` with no reading ahead, in one request or a few large ones. Threads call it at once.

        `total` is the size of all the dataset's files, by which a store judges whether to keep these bytes.
        """

    def gatherer(self, paths: Sequence[str], versions: Sequence[FileVersion]) -> Gatherer: ...

    def prepare(self, target: str) -> str:
        """Check a path to write, and make its folder. Gives the local folder in which to make its content."""

    def existing(self, targets: Sequence[str], family: str | None) -> dict[str, bool]:
        """The targets that exist, and the files beside them whose names match a regex: whether each is not a file."""

    def clear_abandoned(self, folder: str) -> None:
        """Remove the temporary files of killed writers."""

    def uploads_atomically(self, path: str) -> bool:
        """Whether `put` may be given a final name, as nothing shows there until the content is whole."""
        return False

    def put(self, temporaries: Sequence[str], paths: Sequence[str]) -> None:
        """Make local files durable under these paths. With `can_rename`, they lie there already."""

    def write_bytes(self, path: str, content: bytes) -> None:
        """Make a small, durable file, and its folder."""

    def move(self, source: str, destination: str) -> None: ...

    def remove(self, path: str) -> None:
        """It may be gone already."""

    def try_remove(self, paths: Sequence[str]) -> None: ...


def requests_at_once() -> int:
    """Requests mostly wait, so even one core makes many: 32 of a megabyte, at 30 ms each, bring 1 GB a second."""
    return max(_FEWEST_REQUESTS, settings.threads)


def parts_at_once() -> int:
    """For requests that each hold several megabytes in memory, such as the parts of an upload."""
    return max(_FEWEST_PARTS, settings.threads)


def together(function: Callable[[_Item], _Result], items: Iterable[_Item], at_once: int = 0) -> list[_Result]:
    """Make several requests at once. The results are in order."""
    if len(items := list(items)) < 2:
        return list(map(function, items))
    with concurrent.futures.ThreadPoolExecutor(at_once or requests_at_once(), "feedline-store") as pool:
        return list(pool.map(function, items))
