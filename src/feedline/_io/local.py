"""The `Store` of paths. Each read checks that the file is still the version that was opened."""

from __future__ import annotations

import contextlib
import errno
import glob
import os
import re
import stat
import weakref
from collections.abc import Iterator, Sequence

import numpy as np

from feedline._columns.column import Array, offsets_of
from feedline._core import framing, positions
from feedline._io.paths import absolute
from feedline._io.store import FileVersion, Listing, Store, changed_error, deleted_error
from feedline._io.temp_files import clear_abandoned, remove_files
from feedline._settings import settings
from feedline.errors import FeedlineError, NoFilesError, NotAFolderError

_MOST_DESCRIPTORS = 64
_LARGE_READ = 1 << 20
_descriptors: set[int] = set()
"""Those held between reads. Hundreds of interleaved files must not use up the process's allowance."""


class LocalReader:
    def __init__(self, path: str, version: FileVersion, hold: bool) -> None:
        self._path, self.version = path, version
        self._descriptor: int | None = None
        self._threads = 0
        if hold or len(_descriptors) < _MOST_DESCRIPTORS:
            self._descriptor = _open(path)
            _descriptors.add(self._descriptor)
            self.version = FileVersion.of(os.fstat(self._descriptor))

    def read_into(self, offset: int, out: memoryview) -> None:
        if not self._threads and len(out) > _LARGE_READ:
            # A scan reads in turn, and that is about a quarter of its work, so other cores would wait for one.
            self._threads = 1 + settings.threads // 4
        _read(self._path, self._descriptor, self.version, offset, out, self._threads or 1)

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor is not None and descriptor >= 0:
            _descriptors.discard(descriptor)
            os.close(descriptor)


class LocalGatherer:
    def __init__(self, paths: Sequence[str], versions: Sequence[FileVersion]) -> None:
        names = [os.fsencode(path) + b"\0" for path in paths]
        self._paths, self._names = paths, b"".join(names)
        self._name_starts = offsets_of(np.array([len(name) for name in names], np.int64))[:-1]
        wrapped = [[number % 2**64 for number in fields] for fields in versions]
        self._versions = np.array(wrapped, np.uint64).view(np.int64)
        self._held: weakref.ref[positions.Descriptors] | None = None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_held": None}

    def hold_open(self) -> object:
        if (held := self._held and self._held()) is None:
            self._held = weakref.ref(held := positions.Descriptors(len(self._paths)))
        return held

    def __call__(self, files: Array, offsets: Array, sizes: Array) -> tuple[Array, Array]:
        known = self._names, self._name_starts, self._versions, self._held() if self._held else None
        buffer, starts, code, file = positions.gather(*known, files, offsets, sizes)
        if code:
            raise _read_error(self._paths[file], code)
        return buffer, starts


def _read(path: str, held: int | None, version: FileVersion, offset: int, out: memoryview, threads: int) -> None:
    """Unless a descriptor is `held`, the file is open only for this read."""
    descriptor = _open(path) if held is None else held
    try:
        if held is None and not version.is_same_file(FileVersion.of(os.fstat(descriptor))):
            raise changed_error(path)
        if code := framing.read_at(descriptor, version.size, version.mtime_ns, offset, out, threads):
            raise _read_error(path, code)
    finally:
        if held is None:
            os.close(descriptor)


def _open(path: str) -> int:
    try:
        return os.open(path, os.O_RDONLY)
    except OSError as error:
        raise _read_error(path, error.errno or errno.EIO) from None


def _read_error(path: str, code: int) -> Exception:
    if code in (errno.ENOENT, errno.ENOTDIR):
        return deleted_error(path)
    # NFS calls a file stale once another machine has replaced or deleted it.
    if code in (framing.CHANGED, errno.EISDIR, errno.ESTALE):
        return changed_error(path)
    return OSError(code, os.strerror(code), path)


class LocalStore(Store):
    slow_requests = exact_versions = False
    can_rename = True

    gatherer = LocalGatherer
    clear_abandoned = staticmethod(clear_abandoned)
    try_remove = staticmethod(remove_files)

    def kind(self, path: str) -> str | None:
        if os.path.isfile(path):
            return "file"
        if os.path.exists(path):
            return "directory" if os.path.isdir(path) else "device"
        return "other" if os.path.lexists(path) else None

    def listing(self, folder: str) -> Listing:
        if not os.path.isdir(folder):
            raise NoFilesError(f"there is no folder {folder}")
        with os.scandir(folder) as entries:
            # A broken link counts as a file, so that reading it fails rather than a shard going missing.
            return {each.path: os.path.isdir(each) if each.is_symlink() else each.is_dir() for each in entries}

    def glob(self, pattern: str) -> Listing:
        return {path: os.path.isdir(path) for path in map(absolute, glob.glob(pattern, recursive=True))}

    def real_path(self, folder: str) -> str:
        return os.path.realpath(folder)

    def version(self, path: str) -> FileVersion:
        try:
            status = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            raise NoFilesError(f"{path} does not exist") from None
        if not stat.S_ISREG(status.st_mode):
            raise FeedlineError(f"{path} is not a regular file")
        return FileVersion.of(status)

    def versions(self, paths: Sequence[str]) -> list[FileVersion | None]:
        return list(map(self.find_version, paths))

    def find_version(self, path: str) -> FileVersion | None:
        try:
            return self.version(path)
        except (OSError, FeedlineError):
            return None

    def open(self, path: str, hold: bool) -> LocalReader:
        return LocalReader(path, self.version(path), hold)  # `version` refuses a pipe, which would never open.

    def read_ranges(self, path: str, version: FileVersion, starts: Sequence[int], size: int) -> Iterator[bytearray]:
        with contextlib.closing(self.open(path, hold=True)) as reader:
            if reader.version != version:
                raise changed_error(path)
            for start in starts:
                reader.read_into(start, memoryview(data := bytearray(min(size, version.size - start))))
                yield data

    def read_span(self, path: str, version: FileVersion, offset: int, out: memoryview, total: int) -> None:
        _read(path, None, version, offset, out, 1)

    def prepare(self, target: str) -> str:
        try:
            os.makedirs(folder := os.path.dirname(target), exist_ok=True)
        except (FileExistsError, NotADirectoryError):
            while not os.path.lexists(folder):
                folder = os.path.dirname(folder)
            cause = f"{target} cannot be written, as {folder} is not a folder"
            raise NotAFolderError(cause, "choose another path") from None
        return folder

    def existing(self, targets: Sequence[str], family: str | None) -> dict[str, bool]:
        folder = os.path.dirname(targets[0])
        names = filter(re.compile(family).fullmatch, os.listdir(folder)) if family else ()
        found = dict.fromkeys(filter(os.path.isfile, (os.path.join(folder, name) for name in names)), False)
        return found | {path: kind in ("directory", "device") for path in targets if (kind := self.kind(path))}

    def put(self, temporaries: Sequence[str], paths: Sequence[str]) -> None:
        for temporary in temporaries:
            sync(temporary)

    def write_bytes(self, path: str, content: bytes) -> None:
        folder = os.path.dirname(path)
        while not os.path.exists(path):
            with contextlib.suppress(FileExistsError):
                os.mkdir(folder)
                with contextlib.suppress(OSError):
                    os.chmod(folder, os.stat(os.path.dirname(folder)).st_mode)  # Other users may write here too.
            try:
                with open(path, "wb") as file:
                    file.write(content)
            except FileNotFoundError:
                # Otherwise another writer has just removed the folder, finding it empty.
                if os.path.islink(folder):
                    raise
        sync(path)

    def move(self, source: str, destination: str) -> None:
        os.replace(source, destination)

    def remove(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)


def sync_folder(folder: str) -> None:
    try:
        sync(folder)
    except OSError as error:
        # Some network and user-space file systems cannot sync a folder.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS, errno.EACCES):
            raise


def sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


LOCAL = LocalStore()
