"""Finding and reading data files. Every reader reaches its files through here."""

from __future__ import annotations

import fnmatch
import glob
import hashlib
import io
import os
import stat
from collections.abc import Callable, Iterable, Sequence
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
_BESIDE_RECORDS = (".crc", ".db", ".json", *INDEX_SUFFIXES)
_MARKERS = ("_SUCCESS", "_started_", "_committed_", "_metadata", "_common_metadata", "Thumbs.db", "desktop.ini")
_MOST_DESCRIPTORS = 64
_MOST_RELISTINGS = 3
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


def find_files(files: Files, *, records: bool) -> tuple[str, ...]:
    """The absolute paths or URLs meant by a path, a folder, a glob, or a list of those.

    A list keeps its order. Folders and globs are sorted, and pass over what is plainly not data; with `records`,
    that includes the indexes and schemas kept beside record files.
    """
    several = isinstance(files, Iterable) and not isinstance(files, str | bytes | os.PathLike)
    entries: list[Any] = list(files) if several else [files]  # type: ignore[arg-type]
    for entry in entries:
        if not isinstance(entry, str | bytes | os.PathLike):
            raise TypeError(f"files must be a path, a folder, a glob or a list of those; got {entry!r:.60}")
    if not entries:
        raise NoFilesError("the list of files is empty")
    names = list(map(os.fsdecode, entries))
    # A set's order differs from run to run.
    ordered = sorted(names) if isinstance(files, set | frozenset) else names
    return tuple(path for name in ordered for path in _expand(name, records))


def _expand(name: str, records: bool) -> list[str]:
    if not name:
        raise NoFilesError("the path is empty")
    path = locate(name := name.removeprefix("file://"))
    if is_url(path):
        return _expand_url(path, records)
    folder, pattern = os.path.split(path)
    if os.path.isfile(path):
        _refuse_unfinished([folder], glob.escape(pattern), records=False)
        return [path]
    if os.path.isdir(path):
        names = _listed(lambda: os.listdir(path), lambda: [path], "*", records)
        found = [os.path.join(path, entry) for entry in names]
    elif os.path.exists(path):
        raise FeedlineError(f"{path} is a pipe or a device; save its content to a file first")
    elif glob.escape(name) != name:
        found = _matches(os.path.expanduser(name), lambda each: map(absolute, glob.glob(each, recursive=True)), records)
    else:
        _refuse_unfinished([folder], glob.escape(pattern), records=False)
        raise _absent(name, bool(glob.glob(glob.escape(path) + "-*-of-*")))
    return _data_among(found, name, records, os.path.isdir)


def _expand_url(url: str, records: bool) -> list[str]:
    from feedline._formats.remote import store

    if (kind := store.kind(url)) == "file" and not url.endswith("/"):
        return [url]
    if not kind and glob.escape(url) == url:
        raise _absent(url, bool(store.matching(url + "-*-of-*")))
    kinds: dict[str, str] = {}

    def listing(each: str) -> dict[str, str]:
        kinds.update(entries := store.listing(each) if kind else store.matching(each))
        return entries

    found = _listed(lambda: listing(url), lambda: [url], "*", records) if kind else _matches(url, listing, records)
    return _data_among(found, url, records, lambda entry: kinds.get(entry, kind) == "directory")


def _matches(pattern: str, match: Callable[[str], Iterable[str]], records: bool) -> list[str]:
    folders, name = os.path.split(pattern)
    # A folder whose old files have all stepped aside has no match but its note.
    notes = os.path.join(pattern if name == "**" else folders, UNFINISHED)
    return _listed(lambda: match(pattern), lambda: map(os.path.dirname, match(notes)), name, records)


def _listed(
    listing: Callable[[], Iterable[str]], folders: Callable[[], Iterable[str]], pattern: str, records: bool
) -> list[str]:
    """A listing made while no write was renaming. One may have ended since, so a second listing must agree."""
    found = sorted(listing())
    for _ in range(_MOST_RELISTINGS):
        _refuse_unfinished(folders(), pattern, records)
        if found == (found := sorted(listing())):
            break
    return found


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


def _refuse_unfinished(folders: Iterable[str], pattern: str, records: bool) -> None:
    for folder in sorted(folders):
        for each in publications_in(folder):
            if any(_is_data(name, records) for name in fnmatch.filter([*each.old, *each.new], pattern)):
                raise FeedlineError(
                    f"{os.path.join(folder, each.dataset)} may lack some of its files, as a write is still renaming "
                    "them or was killed while it did. Wait for it, or write it again. To read the files as they "
                    f"are, delete {each.note}"
                )


def _absent(name: str, has_shards: bool) -> NoFilesError:
    return NoFilesError(f"{locate(name)} does not exist" + f"; for its shards, write {name + '-*'!r}" * has_shards)


def _data_among(found: list[str], name: str, records: bool, is_folder: Callable[[str], bool]) -> list[str]:
    path = locate(name)
    wanted = sorted({entry for entry in found if _is_data(os.path.basename(entry), records)})
    # A broken link stays in, so that reading it fails rather than a shard going missing.
    if data := [entry for entry in wanted if not is_folder(entry)]:
        return data
    if wanted:
        pattern = os.path.join(name, "*", "*") if is_folder(path) else os.path.join(name, "*")
        raise NoFilesError(f"{path} gives only folders, such as {wanted[0]}; for the files in them, write {pattern!r}")
    if found:
        raise NoFilesError(f"{path} gives no data files, only such as {min(found)}; name a file in full to read it")
    raise NoFilesError(f"the folder {path} is empty" if is_folder(path) else f"no files match {path}")


def _is_data(name: str, records: bool) -> bool:
    return not name.startswith((".", *_MARKERS)) and not (records and name.lower().endswith(_BESIDE_RECORDS))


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
