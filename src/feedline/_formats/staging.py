"""Writing files so that a failure leaves the old data or nothing, never half a file."""

from __future__ import annotations

import contextlib
import errno
import os
import re
import tempfile
from collections.abc import Sequence
from typing import Any

from feedline._core import framing
from feedline._formats.files import PathLike, is_url, locate
from feedline.errors import FeedlineError

_WRITEBACK_BYTES = 2 << 20


class ExistsError(FeedlineError, FileExistsError):
    """A write would replace something."""


def target_path(path: PathLike) -> str:
    """Check the argument that says where to write, and make it absolute unless it is a URL."""
    if os.path.basename(name := os.fsdecode(path)) in ("", ".", ".."):
        raise ValueError(f"the path to write must end in a file's name; got {name!r}")
    return locate(name)


def scratch_folder(target: str) -> tempfile.TemporaryDirectory[str]:
    """Beside the output where that is local, as the system's temporary folder is often small, or is memory."""
    if folder := None if is_url(target) else os.path.dirname(target):
        os.makedirs(folder, exist_ok=True)
    return tempfile.TemporaryDirectory(prefix=".feedline-", dir=folder)


def shard_paths(path: str, shards: int) -> list[str]:
    """`path` for one shard, else `path-00000-of-00008` and so on."""
    if isinstance(shards, bool) or not hasattr(shards, "__index__") or shards < 1:
        raise ValueError(f"shards must be a whole number of at least 1; got {shards!r:.60}")
    return [path] if shards == 1 else [f"{path}-{shard:05}-of-{shards:05}" for shard in range(shards)]


def shard_family(path: str) -> str:
    """A regular expression for the names that `shard_paths` gives, whatever the count."""
    return re.escape(os.path.basename(path)) + r"(-\d{5,}-of-\d{5,})?"


class Staging:
    """Temporary files that take the names of the targets, which share a folder, once all are complete and synced.

    As a context manager it commits on a clean exit, and otherwise discards. Files whose names match the regular
    expression `family` count as the same dataset: they too need `overwrite`, and committing removes them.
    """

    def __new__(cls, targets: Sequence[str], **options: Any) -> Staging:
        if cls is Staging and is_url(targets[0]):
            from feedline._formats.remote.staging import RemoteStaging

            return object.__new__(RemoteStaging)
        return object.__new__(cls)

    def __init__(self, targets: Sequence[str], *, overwrite: bool, family: str | None = None) -> None:
        self.targets = list(targets)
        self._overwrite, self._family = overwrite, family
        self._folder = os.path.dirname(self.targets[0])
        self._stem = os.path.join(self._folder, f".feedline-{os.urandom(8).hex()}")
        stem = self._prepare()
        self.temporaries = [f"{stem}-{number}.tmp" for number in range(len(self.targets))]
        """Where to write each target. The caller makes every one, and closes it before committing."""
        self._owner = os.getpid()

    def _prepare(self) -> str:
        """Check the targets, and give the start of the temporaries' names."""
        os.makedirs(self._folder, exist_ok=True)
        self._replaced()
        return self._stem

    def __enter__(self) -> Staging:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        self.discard() if kind else self.commit()

    def commit(self) -> None:
        try:
            for temporary in self.temporaries:
                _sync(temporary)
            self._rename()
            _sync_folder(self._folder)
        finally:
            self.discard()

    def discard(self) -> None:
        # A forked child that exits must leave its parent's work alone.
        if os.getpid() == self._owner:
            self._remove(self.temporaries)

    def _replaced(self) -> list[str]:
        """The files that committing replaces or removes. Raises if it may not."""
        found = {target for target in self.targets if os.path.lexists(target)}
        for target in found:
            if os.path.exists(target) and not os.path.isfile(target):
                raise ExistsError(f"{target} is a folder or a device; give the name of a file to write")
        if self._family:
            names = filter(re.compile(self._family).fullmatch, os.listdir(self._folder))
            found.update(filter(os.path.isfile, (os.path.join(self._folder, name) for name in names)))
        return self._if_allowed(found)

    def _if_allowed(self, found: set[str]) -> list[str]:
        if found and not self._overwrite:
            raise ExistsError(f"{min(found)} already exists; pass overwrite=True to replace it")
        return sorted(found)

    def _rename(self) -> None:
        old = self._replaced()
        if len(self.targets) == 1 and old in ([], self.targets):
            os.replace(self.temporaries[0], self.targets[0])
        else:
            self._swap(old, self.temporaries)

    def _swap(self, old: Sequence[str], new: Sequence[str]) -> None:
        # All the old files step aside first, so that old and new shards are never seen together.
        aside = [f"{self._stem}-{number}.old" for number in range(len(old))]
        moves = [*zip(old, aside), *zip(new, self.targets)]
        begun = 0
        try:
            for source, destination in moves:
                begun += 1
                self._move(source, destination)
        except BaseException:
            self._undo(moves[:begun])
            raise
        self._remove(aside)

    def _move(self, source: str, destination: str) -> None:
        os.replace(source, destination)

    def _undo(self, moves: Sequence[tuple[str, str]]) -> None:
        for source, destination in reversed(moves):
            with contextlib.suppress(OSError):
                os.replace(destination, source)

    def _remove(self, paths: Sequence[str]) -> None:
        for path in paths:
            with contextlib.suppress(OSError):
                os.unlink(path)


class Output:
    """A new file, unbuffered, that starts on its way to the disk as it grows."""

    def __init__(self, temporary: str, target: str) -> None:
        self._target = target
        self._unsent = 0
        try:
            self._file = open(temporary, "xb", buffering=0)  # noqa: SIM115
        except OSError as error:
            error.filename = target
            raise

    def write(self, data: memoryview) -> None:
        self._unsent += len(data)
        try:
            while data:
                data = data[self._file.write(data) :]
        except OSError as error:
            error.filename = self._target
            raise
        if self._unsent >= _WRITEBACK_BYTES:
            framing.start_writeback(self._file.fileno())
            self._unsent = 0

    def close(self) -> None:
        self._file.close()


def _sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _sync_folder(folder: str) -> None:
    try:
        _sync(folder)
    except OSError as error:
        # Some network and user-space file systems cannot sync a folder.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS, errno.EACCES):
            raise
