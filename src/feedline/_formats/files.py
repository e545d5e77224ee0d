"""Reading data files. Every reader reaches its files through here."""

from __future__ import annotations

import hashlib
import io
import os
import stat
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from feedline import _core
from feedline._columns.column import Array, offsets_of
from feedline._core import framing
from feedline._formats.publication import NOTE_SUFFIX, UNFINISHED, Publication
from feedline.errors import FeedlineError

if TYPE_CHECKING:
    from feedline._formats.remote.reading import Gatherer, Reader

PathLike: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Files: TypeAlias = PathLike | Iterable[PathLike]

INDEX_SUFFIXES = (".idx", ".tfindex")
_MOST_DESCRIPTORS = 64
_SAMPLE_BYTES = 16 << 10
_SYNONYMS = {"s3a": "s3", "gcs": "gs"}


class NoFilesError(FeedlineError, FileNotFoundError):
    """A path, folder or pattern leads to no data."""


def is_url(path: str) -> bool:
    return "://" in path and not os.path.isabs(path) and not os.path.exists(path.partition("://")[0] + ":")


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
        from feedline._formats.remote import store

        return store.kind(path)
    if os.path.isfile(path):
        return "file"
    return "directory" if os.path.isdir(path) else "other" if os.path.lexists(path) else None


def names_in(folder: str) -> list[str]:
    """The names in a folder or under a prefix, sorted."""
    if is_url(folder):
        from feedline._formats.remote import store

        return sorted(map(os.path.basename, store.listing(folder)))
    return sorted(os.listdir(folder))


def publications_in(folder: str) -> list[Publication]:
    """The writes whose files are taking their names in a folder, or were when they were killed."""
    notes = os.path.join(folder, UNFINISHED)
    try:
        names = names_in(notes) if is_url(notes) or os.path.isdir(notes) else []
    except (FileNotFoundError, PermissionError):
        return []
    return list(filter(None, (publication_at(os.path.join(notes, n)) for n in names if n.endswith(NOTE_SUFFIX))))


def publication_at(note: str) -> Publication | None:
    """None if the note is gone, still being written, or private to another user."""
    try:
        with File(note) as file:
            return Publication.parse(note, file.readall())
    except (FileNotFoundError, PermissionError):
        return None
    except OSError:
        raise
    except FeedlineError:
        return None


def describe_files(paths: Sequence[str]) -> str:
    return paths[0] if len(paths) == 1 else f"{len(paths)} files, {paths[0]} to {os.path.basename(paths[-1])}"


class Signature(NamedTuple):
    """What tells, without reading a file, that it has changed."""

    size: int
    mtime_ns: int
    ctime_ns: int
    inode: int

    @classmethod
    def of(cls, status: os.stat_result) -> Signature:
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


def signatures_of(paths: Sequence[str]) -> list[Signature]:
    if any(map(is_url, paths)):
        from feedline._formats.remote import store

        return store.together(signature, paths)
    return list(map(signature, paths))


def signature(path: str) -> Signature:
    if is_url(path):
        from feedline._formats.remote import store

        return store.signature(path)
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        raise NoFilesError(f"{path} does not exist") from None
    if not stat.S_ISREG(status.st_mode):
        raise FeedlineError(f"{path} is not a regular file")
    return Signature.of(status)


def changed_error(path: str) -> FeedlineError:
    return FeedlineError(f"{path} changed while it was being read; start again once nothing is writing to it")


def _read_error(path: str, code: int) -> Exception:
    return changed_error(path) if code == framing.CHANGED else OSError(code, os.strerror(code), path)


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
        self.signature = signature(path)  # Refuses a pipe, which would take for ever to open.
        if is_url(path):
            from feedline._formats.remote import reading

            self._remote = reading.Reader(path, self.signature)
        elif hold or len(self._descriptors) < _MOST_DESCRIPTORS:
            self._descriptor = os.open(path, os.O_RDONLY)
            self._descriptors.add(self._descriptor)
            self.signature = Signature.of(os.fstat(self._descriptor))
        self.size = self.signature.size

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")[: max(self.size - self._position, 0)]
        if self._remote:
            self._remote.read_into(self._position, view)
        elif self._descriptor >= 0 or self.closed:
            self._read_from(self._descriptor, view)
        else:
            with open(self.path, "rb", buffering=0) as file:
                if os.fstat(file.fileno()).st_ino != self.signature.inode:
                    raise changed_error(self.path)
                self._read_from(file.fileno(), view)
        self._position += len(view)
        return len(view)

    def _read_from(self, descriptor: int, view: memoryview) -> None:
        if code := framing.read_at(descriptor, self.size, self.signature.mtime_ns, self._position, view):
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

    def __init__(self, paths: Sequence[str], signatures: Sequence[Signature] | None = None) -> None:
        self.paths = paths
        self.signatures = signatures_of(paths) if signatures is None else list(signatures)
        self.remote: Gatherer | None = None
        if any(urls := list(map(is_url, paths))):
            from feedline._formats.remote import reading

            self.remote = reading.Gatherer(paths, self.signatures, urls)
        names = [os.fsencode(path) + b"\0" for path in paths]
        self._names = b"".join(names)
        self._name_starts = offsets_of(np.array([len(name) for name in names], np.int64))[:-1]
        wrapped = [[number % 2**64 for number in fields] for fields in self.signatures]
        self._signatures = np.array(wrapped, np.uint64).view(np.int64)

    def gather(self, files: Array, offsets: Array, sizes: Array) -> tuple[Array, Array]:
        """Read ranges, given by file number, into one buffer: (buffer, where each range starts in it).

        Raises if one of those files is no longer as it stood. Several threads may call this at once.
        """
        if self.remote:
            return self.remote.gather(files, offsets, sizes)
        buffer, starts = _core.empty(int(sizes.sum())), np.empty(len(sizes), np.int64)
        code, file = framing.gather(
            self._names, self._name_starts, self._signatures, files, offsets, sizes, buffer, starts
        )
        if code:
            raise _read_error(self.paths[file], code)
        return buffer, starts
