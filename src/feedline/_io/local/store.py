"""The `Store` of paths."""

from __future__ import annotations

import contextlib
import errno
import glob
import os
import re
import shutil
import stat
from collections.abc import Iterator, Sequence

from feedline._io.local.reading import LocalGatherer, LocalReader
from feedline._io.locks import soft_lock
from feedline._io.paths import absolute
from feedline._io.store import Listing, Store
from feedline._io.temp_files import clear_abandoned, remove_files
from feedline._io.versions import FileVersion, changed_error
from feedline.errors import FeedlineError, NoFilesError, NotAFolderError


class LocalStore(Store):
    slow_requests = exact_versions = False
    can_rename = True

    is_link = staticmethod(os.path.islink)
    gatherer = LocalGatherer
    clear_abandoned = staticmethod(clear_abandoned)
    try_remove = staticmethod(remove_files)
    lock = staticmethod(soft_lock)

    def kind(self, path: str) -> str | None:
        if os.path.isfile(path):
            return "file"
        if os.path.exists(path):
            return "directory" if os.path.isdir(path) else "device"
        return "other" if os.path.lexists(path) else None

    def names(self, folder: str) -> list[str]:
        if not os.path.isdir(folder):
            raise NoFilesError(f"there is no folder {folder}")
        return os.listdir(folder)

    def listing(self, folder: str) -> Listing:
        # A broken link counts as a file, so that reading it fails rather than a shard going missing.
        return {path: os.path.isdir(path) for path in (os.path.join(folder, name) for name in self.names(folder))}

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

    def uploads_atomically(self, path: str) -> bool:
        return False

    def put(self, temporaries: Sequence[str], paths: Sequence[str]) -> None:
        for temporary in temporaries:
            sync(temporary)

    def write_bytes(self, path: str, content: bytes) -> None:
        folder = os.path.dirname(path)
        while not os.path.exists(path):
            with contextlib.suppress(FileExistsError):
                os.mkdir(folder)
                with contextlib.suppress(OSError):
                    shutil.copymode(os.path.dirname(folder), folder)  # Other users may write here at the same time.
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

    def remove_empty_folder(self, folder: str) -> None:
        os.rmdir(folder)

    def sync_folder(self, folder: str) -> None:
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
