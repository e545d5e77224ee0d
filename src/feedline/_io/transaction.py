"""Writing files so that a failure leaves the old data or nothing, never half a file."""

from __future__ import annotations

import contextlib
import io
import os
import shutil
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from feedline._core import framing
from feedline._io import sidecars
from feedline._io.commit import Folder
from feedline._io.files import store_for
from feedline._io.interrupts import complete, ending_with
from feedline._io.local import sync, sync_folder
from feedline._io.locks import named_lock
from feedline._io.temp_files import hidden_name, remove_files
from feedline.errors import ExistsError, Hint

_WRITEBACK_BYTES = 2 << 20


@contextlib.contextmanager
def scratch_folder(target: str) -> Iterator[str]:
    """Beside the output where that is local, as the system's temporary folder is often small, or is memory."""
    path = os.path.join(store_for(target).prepare(target), hidden_name())
    with ending_with(partial(_discard, [], path, os.getpid())):
        os.mkdir(path, 0o700)
        yield path


class Transaction(contextlib.AbstractContextManager["Transaction"]):
    """Temporary files that take the names of the targets, which share a folder, once all are complete and synced.

    As a context manager it commits on a clean exit, and otherwise discards. Files whose names match the regular
    expression `family` count as the same dataset: they too need `overwrite`, and committing removes them.
    Where those names depend on what is in the folder, `family` is a function that gives the expression.
    `dataset` is the path that the user gave, where that is not the first target.
    """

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
        self._folder = Folder(self.targets[0])
        self._store = self._folder.store
        local = self._store.prepare(dataset or self.targets[0])
        existing = self._existing()
        self._store.clear_abandoned(self._folder.path)
        self._replaced(existing)
        stem = hidden_name()
        names = [f"{stem}-{number}.tmp" for number in range(len(self.targets))]
        self._staged = [os.path.join(self._folder.path, name) for name in names]
        # Files that must be uploaded wait in the system's temporary folder, which other users can read.
        private = None if self._store.can_rename else os.path.join(local, stem)
        self.temporaries = [os.path.join(private or local, name) for name in names]
        """Where to write each target. The caller makes every one, and closes it before committing."""
        self.discard = partial(_discard, self.temporaries, private, os.getpid())
        weakref.finalize(self, self.discard)  # For a Ctrl-C that falls just before or after the caller's `with`.
        if private:
            os.mkdir(private, 0o700)

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        self.discard() if kind else self.commit()

    @contextlib.contextmanager
    def syncing(self, finished: str) -> Iterator[None]:
        """Sync a large temporary file meanwhile, as `commit` would have to wait for the disk."""
        if not self._store.can_rename or os.path.getsize(finished) < _WRITEBACK_BYTES:
            yield
            return
        errors: list[OSError] = []

        def work() -> None:
            try:
                sync(finished)
            except OSError as error:
                errors.append(error)

        thread = threading.Thread(target=work, name="feedline", daemon=True)
        thread.start()
        try:
            yield
        finally:
            thread.join()
        if errors:  # The system reports a failed write only once.
            raise errors[0]

    def commit(self) -> None:
        with ending_with(self.discard):
            is_atomic = self._store.uploads_atomically(self.targets[0])
            if is_atomic and self._changes_one_file(self._replaced(self._existing())):
                sidecars.remove(self.targets)
                self._store.put(self.temporaries, self.targets)
                return
            try:
                self._store.put(self.temporaries, self._staged)
                # Two writers of one dataset that renamed at once would leave some files of each.
                name = os.path.join(self._store.real_path(self._folder.path), self._dataset)
                with named_lock("committing", name), self._folder.locking(self._dataset):
                    # Another writer may have finished, or been killed, since this one began.
                    self._rename(self._replaced(self._existing()))
            except BaseException:
                self._store.try_remove(self._staged)
                raise

    def _existing(self) -> dict[str, bool]:
        """What `Store.existing` gives, once any killed write has been rolled back."""
        # One look answers both questions, as in an object store each is a listing.
        found = self._store.existing([*self.targets, self._folder.unfinished], family := self._find_family())
        if self._folder.unfinished in found:
            self._folder.recover([self._dataset, *map(os.path.basename, self.targets)], family)
            found = self._store.existing(self.targets, self._find_family())
        return found

    def _replaced(self, found: dict[str, bool]) -> list[str]:
        """The files that committing replaces or removes. Raises if it may not."""
        if obstacles := [path for path, is_not_file in found.items() if is_not_file]:
            raise ExistsError(f"{obstacles[0]} is a folder or a device", "give the name of a file to write")
        if found and not self._overwrite:
            raise ExistsError(f"{min(found)} already exists", Hint("pass overwrite=True to replace it", "overwrite"))
        return sorted(found)

    def _changes_one_file(self, old: list[str]) -> bool:
        return len(self.targets) == 1 and old in ([], self.targets)

    def _rename(self, old: list[str]) -> None:
        sidecars.remove([*self.targets, *old])
        if self._changes_one_file(old) and self._store.can_rename:
            self._store.move(self._staged[0], self.targets[0])
            sync_folder(self._folder.path)
        else:
            self._folder.publish(self._dataset, old, list(zip(self._staged, self.targets)), self.temporaries)


def _discard(files: Sequence[str], folder: str | None, owner: int) -> None:
    # A forked child that exits must leave its parent's work alone.
    if os.getpid() == owner and any(map(os.path.lexists, [folder] if folder else files)):
        complete(partial(shutil.rmtree, folder, ignore_errors=True) if folder else partial(remove_files, files))


class Output(io.FileIO):
    """A new file, unbuffered, that starts on its way to the disk as it grows. Its errors name the target."""

    def __init__(self, temporary: str, target: str, mode: str = "x", unsent: int = 0) -> None:
        self._target, self.unsent = target, unsent
        try:
            super().__init__(temporary, mode)
        except OSError as error:
            error.filename = target
            raise

    def write(self, data: Any) -> int:
        size = len(rest := memoryview(data))
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError as error:
            error.filename = self._target
            raise
        self.unsent += size
        if self.unsent >= _WRITEBACK_BYTES:
            framing.start_writeback(self.fileno())
            self.unsent = 0
        return size
