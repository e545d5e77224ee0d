"""Reading data files. Every reader reaches its files through here."""

from __future__ import annotations

import errno
import hashlib
import io
import os
import re
import stat
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeAlias, TypeVar

import numpy as np

from feedline._columns.column import Array, offsets_of
from feedline._core import empty, framing
from feedline._io.commit_journal import JOURNAL_SUFFIX, UNFINISHED, CommitJournal
from feedline._io.mounts import keeps_inodes
from feedline.errors import FeedlineError, NoFilesError

if TYPE_CHECKING:
    from feedline._io.remote.reading import Gatherer, Reader

PathLike: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Files: TypeAlias = PathLike | Iterable[PathLike]
_Found = TypeVar("_Found")

INDEX_SUFFIXES = (".idx", ".tfindex")
_MOST_DESCRIPTORS = 64
_SAMPLE_BYTES = 16 << 10
_SYNONYMS = {"s3a": "s3", "gcs": "gs"}
_BEFORE_QUERY = re.compile(
    r"https?://[^?#]*"
    r"|(s3|gs|hf|memory)://.*?(?=\?versionId=|$)"  # Any other "?" is a wildcard or part of a name.
    r"|.*?://.*?(?=\?\w+=[^/]*$|::\w+://|$)",  # After "::" comes the URL of the archive that holds the file.
    re.DOTALL,
)


def is_url(path: str) -> bool:
    return "://" in path and not os.path.isabs(path) and not os.path.exists(path.partition("://")[0] + ":")


def split_query(path: str) -> tuple[str, str]:
    """A path, and what follows it in a URL, such as "?download=true". That is no part of a name or a pattern."""
    found = _BEFORE_QUERY.match(path) if is_url(path) else None
    return (found[0], path[found.end() :]) if found else (path, "")


def name_of(path: str) -> str:
    return os.path.basename(split_query(path)[0])


def suffixed(path: str, suffix: str) -> str:
    """The path or URL whose name is longer by a suffix."""
    return suffix.join(split_query(path))


def sibling(path: str, name: str) -> str:
    """The path or URL of another name in the same folder. With no name, of the folder."""
    base, query = split_query(path)
    return os.path.join(os.path.dirname(base), name) + query


def locate(path: PathLike) -> str:
    """An absolute path, or a URL with one spelling for each store, so that a target can be told from a source."""
    name = os.fsdecode(path).removeprefix("file://")
    if not is_url(name):
        return absolute(name)
    protocol, _, rest = name.partition("://")
    return f"{_SYNONYMS.get(protocol, protocol)}://{rest}"


def absolute(path: PathLike) -> str:
    """A local path, in a form that a later change of working folder does not affect."""
    name = os.path.expanduser(os.fsdecode(path))
    if is_url(name):
        raise FeedlineError(f"{name} is a URL, and only local paths are supported here")
    # Dropping ".." would lead elsewhere after a symbolic link.
    return os.path.join(os.getcwd(), name) if ".." in name.split(os.sep) else os.path.abspath(name)


def kind_of(path: str) -> str | None:
    """Whether a path or a URL is a "file", a "directory", something "other" such as a broken link, or nothing."""
    if is_url(path):
        from feedline._io.remote import store

        return store.kind(path)
    if os.path.isfile(path):
        return "file"
    return "directory" if os.path.isdir(path) else "other" if os.path.lexists(path) else None


def names_in(folder: str) -> list[str]:
    """The names in a folder or under a prefix, sorted."""
    if is_url(folder):
        from feedline._io.remote import store

        return sorted(filter(None, map(name_of, store.listing(folder))))
    return sorted(os.listdir(folder))


def journals_in(folder: str) -> list[CommitJournal]:
    """The writes whose files are taking their names in a folder, or were when they were killed."""
    notes = suffixed(folder, "/" * (not split_query(folder)[0].endswith("/")) + UNFINISHED)
    try:
        names = names_in(notes) if is_url(notes) or os.path.isdir(notes) else []
    except (FileNotFoundError, PermissionError):
        return []
    return list(filter(None, (journal_at(suffixed(notes, f"/{n}")) for n in names if n.endswith(JOURNAL_SUFFIX))))


def journal_at(note: str) -> CommitJournal | None:
    """None if the note is gone, still being written, or private to another user."""
    try:
        with File(note) as file:
            return CommitJournal.parse(note, file.readall())
    except (FileNotFoundError, PermissionError):
        return None
    except OSError:
        raise
    except FeedlineError:
        return None


def describe_files(paths: Sequence[str]) -> str:
    return paths[0] if len(paths) == 1 else f"{len(paths)} files, {paths[0]} to {name_of(paths[-1])}"


class FileVersion(NamedTuple):
    """What tells, without reading a file, that it has changed."""

    size: int
    mtime_ns: int
    ctime_ns: int
    inode: int
    """0 where the file system does not keep its numbers. Of an object, a digest of its version."""

    @classmethod
    def of(cls, status: os.stat_result) -> FileVersion:
        inode = status.st_ino if keeps_inodes(status.st_dev) else 0
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns, inode)

    def is_same_file(self, other: FileVersion | None) -> bool:
        """Like equality, but where there are inode numbers a new link or a change of owner does not count."""
        return other is not None and (self._replace(ctime_ns=other.ctime_ns) if self.inode else self) == other


def file_version(path: str) -> FileVersion:
    if is_url(path):
        from feedline._io.remote import store

        return store.file_version(path)
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        raise NoFilesError(f"{path} does not exist") from None
    if not stat.S_ISREG(status.st_mode):
        raise FeedlineError(f"{path} is not a regular file")
    return FileVersion.of(status)


def file_versions(
    paths: Sequence[str],
    ask: Callable[[str], _Found] = file_version,  # type: ignore[assignment]
) -> list[FileVersion | _Found]:
    if not (urls := list(filter(is_url, paths))):
        return list(map(ask, paths))
    from feedline._io.remote import store

    listed = store.listed_versions(urls)
    return store.together(lambda path: listed.get(path) or ask(path), paths)


def deleted_error(path: str) -> FeedlineError:
    return NoFilesError(f"{path} was deleted or moved while it was being read; put it back, or build the dataset again")


def changed_error(path: str) -> FeedlineError:
    return FeedlineError(f"{path} changed while it was being read; start again once nothing is writing to it")


def _read_error(path: str, code: int) -> Exception:
    if code in (errno.ENOENT, errno.ENOTDIR):
        return deleted_error(path)
    # NFS calls a file stale once another machine has replaced or deleted it.
    if code in (framing.CHANGED, errno.EISDIR, errno.ESTALE):
        return changed_error(path)
    return OSError(code, os.strerror(code), path)


def _open(path: str) -> int:
    try:
        return os.open(path, os.O_RDONLY)
    except OSError as error:
        raise _read_error(path, error.errno or errno.EIO) from None


class File(io.RawIOBase):
    """A binary file open for reading. A read is short only at the end, and fails if the content has changed."""

    _descriptors: ClassVar[set[int]] = set()
    """Those held between reads. Hundreds of interleaved files must not use up the process's allowance."""

    def __init__(self, path: str, *, hold: bool = False) -> None:
        """With `hold` it stays readable after it has lost its name, however many files are open."""
        self.path = path
        self._position = 0
        self._descriptor = -1
        self._remote: Reader | None = None
        self.version = file_version(path)  # Refuses a pipe, which would take for ever to open.
        if is_url(path):
            from feedline._io.remote import reading

            self._remote = reading.Reader(path, self.version)
        elif hold or len(self._descriptors) < _MOST_DESCRIPTORS:
            self._descriptor = _open(path)
            self._descriptors.add(self._descriptor)
            self.version = FileVersion.of(os.fstat(self._descriptor))
        self.size = self.version.size

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")[: max(self.size - self._position, 0)]
        if self._remote:
            self._remote.read_into(self._position, view)
        elif self._descriptor >= 0 or self.closed:
            self._read_from(self._descriptor, view)
        else:
            descriptor = _open(self.path)
            try:
                if not self.version.is_same_file(FileVersion.of(os.fstat(descriptor))):
                    raise changed_error(self.path)
                self._read_from(descriptor, view)
            finally:
                os.close(descriptor)
        self._position += len(view)
        return len(view)

    def _read_from(self, descriptor: int, view: memoryview) -> None:
        if code := framing.read_at(descriptor, self.size, self.version.mtime_ns, self._position, view):
            raise _read_error(self.path, code)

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
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            self._descriptors.discard(descriptor)
            os.close(descriptor)
        if self._remote:
            self._remote.close()
        super().close()


def fingerprint(path: str) -> str:
    """A digest of a file's size and of its first, middle and last bytes. It survives copying."""
    digest = hashlib.blake2b(digest_size=8)
    with File(path) as file:
        for offset in (0, file.size // 2, max(file.size - _SAMPLE_BYTES, 0)):
            digest.update(file.read_at(offset, _SAMPLE_BYTES))
        return f"{file.size}:{digest.hexdigest()}"


class Snapshot:
    """Files as they stood at one moment, for random access. It holds none of them open."""

    def __init__(self, paths: Sequence[str], versions: Sequence[FileVersion] | None = None) -> None:
        self.paths = paths
        self.versions = file_versions(paths) if versions is None else list(versions)
        self.remote: Gatherer | None = None
        if any(urls := list(map(is_url, paths))):
            from feedline._io.remote import reading

            self.remote = reading.Gatherer(paths, self.versions, urls)
        names = [os.fsencode(path) + b"\0" for path in paths]
        self._names = b"".join(names)
        self._name_starts = offsets_of(np.array([len(name) for name in names], np.int64))[:-1]
        wrapped = [[number % 2**64 for number in fields] for fields in self.versions]
        self._versions = np.array(wrapped, np.uint64).view(np.int64)

    def gather(self, files: Array, offsets: Array, sizes: Array) -> tuple[Array, Array]:
        """Read ranges, given by file number, into one buffer: (buffer, where each range starts in it).

        Raises if one of those files is no longer as it stood. Several threads may call this at once.
        """
        if self.remote:
            return self.remote.gather(files, offsets, sizes)
        buffer, starts = empty(int(sizes.sum())), np.empty(len(sizes), np.int64)
        code, file = framing.gather(
            self._names, self._name_starts, self._versions, files, offsets, sizes, buffer, starts
        )
        if code:
            raise _read_error(self.paths[file], code)
        return buffer, starts
