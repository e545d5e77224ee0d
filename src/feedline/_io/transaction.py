"""Writing files so that a failure leaves the old data or nothing, never half a file."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence

from feedline._core import framing
from feedline._io.commit import Folder, sync, sync_folder
from feedline._io.files import PathLike, is_url, locate
from feedline._io.index_cache import turn_at
from feedline._io.interrupts import complete, ending_with
from feedline._io.temp_files import clear_abandoned, hidden_name, remove_files
from feedline.errors import ExistsError, Hint, NotAFolderError

_WRITEBACK_BYTES = 2 << 20


def target_path(path: PathLike) -> str:
    """Check the argument that says where to write, and make it absolute unless it is a URL."""
    if os.path.basename(name := os.fsdecode(path)) in ("", ".", ".."):
        raise ValueError(f"the path to write must end in a file's name; got {name!r}")
    return locate(name)


@contextlib.contextmanager
def scratch_folder(target: str) -> Iterator[str]:
    """Beside the output where that is local, as the system's temporary folder is often small, or is memory."""
    if folder := None if is_url(target) else os.path.dirname(target):
        _make_folder(target)
    path, owner = os.path.join(folder or tempfile.gettempdir(), hidden_name()), os.getpid()

    def remove() -> None:
        if os.getpid() == owner:
            shutil.rmtree(path, ignore_errors=True)

    with ending_with(remove):
        os.mkdir(path, 0o700)
        yield path


def _make_folder(target: str) -> None:
    try:
        os.makedirs(obstacle := os.path.dirname(target), exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        while not os.path.lexists(obstacle):
            obstacle = os.path.dirname(obstacle)
        raise NotAFolderError(
            f"{target} cannot be written, as {obstacle} is not a folder; choose another path"
        ) from None


def shard_paths(path: str, shards: int) -> list[str]:
    """`path` for one shard, else `path-00000-of-00008` and so on."""
    if isinstance(shards, bool) or not hasattr(shards, "__index__") or shards < 1:
        raise ValueError(f"shards must be a whole number of at least 1; got {shards!r:.60}")
    return [path] if shards == 1 else [f"{path}-{shard:05}-of-{shards:05}" for shard in range(shards)]


def shard_family(path: str) -> str:
    """A regular expression for the names that `shard_paths` gives, whatever the count."""
    return re.escape(os.path.basename(path)) + r"(-\d{5,}-of-\d{5,})?"


class Transaction:
    """Temporary files that take the names of the targets, which share a folder, once all are complete and synced.

    As a context manager it commits on a clean exit, and otherwise discards. Files whose names match the regular
    expression `family` count as the same dataset: they too need `overwrite`, and committing removes them.
    Where those names depend on what is in the folder, `family` is a function that gives the expression.
    `dataset` is the path that the user gave, where that is not the first target.
    """

    def __new__(cls, targets: Sequence[str], **options: object) -> Transaction:
        if cls is Transaction and is_url(targets[0]):
            from feedline._io.remote.upload import RemoteTransaction

            return object.__new__(RemoteTransaction)
        return object.__new__(cls)

    def __init__(
        self,
        targets: Sequence[str],
        *,
        overwrite: bool,
        family: str | Callable[[], str] | None = None,
        dataset: str | None = None,
    ) -> None:
        self.targets = list(targets)
        self._overwrite = overwrite
        self._find_family: Callable[[], str | None] = family if callable(family) else lambda: family
        self._dataset = os.path.basename(dataset or self.targets[0])
        self._folder = Folder.of(self.targets[0])
        self._stem = os.path.join(self._folder.path, hidden_name())
        self._family = self._find_family()
        stem = self._prepare()
        self.temporaries = [f"{stem}-{number}.tmp" for number in range(len(self.targets))]
        """Where to write each target. The caller makes every one, and closes it before committing."""
        self._owner = os.getpid()
        # For a Ctrl-C that falls just before or after the caller's `with`.
        weakref.finalize(self, _discard, self.temporaries, self._owner)

    def _prepare(self) -> str:
        """Check the targets, and give the start of the temporaries' names."""
        _make_folder(os.path.join(self._folder.path, self._dataset))
        self._recover()
        clear_abandoned(self._folder.path)
        self._replaced()
        return self._stem

    def _recover(self) -> None:
        self._folder.recover([self._dataset, *map(os.path.basename, self.targets)], self._family)

    def __enter__(self) -> Transaction:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        self.discard() if kind else self.commit()

    def commit(self) -> None:
        with ending_with(self.discard):
            for temporary in self.temporaries:
                sync(temporary)
            with self._turn():
                self._rename()

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        """Two writers of one dataset that renamed at once would leave some files of each."""
        folder = self._folder.path if is_url(self._folder.path) else os.path.realpath(self._folder.path)
        with turn_at("committing", os.path.join(folder, self._dataset)), self._folder.claiming(self._dataset):
            # Another writer may have finished, or been killed, since this one began.
            self._recover()
            self._family = self._find_family()
            yield

    def discard(self) -> None:
        _discard(self.temporaries, self._owner)

    def _replaced(self) -> list[str]:
        """The files that committing replaces or removes. Raises if it may not."""
        found = {target for target in self.targets if os.path.lexists(target)}
        for target in found:
            if os.path.exists(target) and not os.path.isfile(target):
                raise ExistsError(f"{target} is a folder or a device; give the name of a file to write")
        if self._family:
            names = filter(re.compile(self._family).fullmatch, os.listdir(self._folder.path))
            found.update(filter(os.path.isfile, (os.path.join(self._folder.path, name) for name in names)))
        return self._if_allowed(found)

    def _if_allowed(self, found: set[str]) -> list[str]:
        if found and not self._overwrite:
            raise ExistsError(f"{min(found)} already exists", Hint("pass overwrite=True to replace it", "overwrite"))
        return sorted(found)

    def _rename(self) -> None:
        old = self._replaced()
        if len(self.targets) == 1 and old in ([], self.targets):
            os.replace(self.temporaries[0], self.targets[0])
            sync_folder(self._folder.path)
        else:
            self._folder.publish(self._dataset, old, list(zip(self.temporaries, self.targets)))


def _discard(temporaries: Sequence[str], owner: int) -> None:
    # A forked child that exits must leave its parent's work alone.
    if os.getpid() == owner and any(map(os.path.lexists, temporaries)):
        complete(lambda: remove_files(temporaries))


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
