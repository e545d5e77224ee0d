"""Giving several files their names as if in one step, by means of a commit journal."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Iterator, Sequence

from feedline._io.commit_journal import JOURNAL_SUFFIX, UNFINISHED, CommitJournal, journals_in, read_journal
from feedline._io.files import fingerprint, store_for
from feedline._io.interrupts import ending_with
from feedline._io.local import sync_folder
from feedline._io.locks import named_lock, soft_lock
from feedline._io.temp_files import abandoned, hidden_name
from feedline.errors import FeedlineError


class Folder:
    """The folder, or the prefix of an object store, that holds a target."""

    def __init__(self, target: str) -> None:
        self.store, self.path = store_for(target), os.path.dirname(target)
        self.unfinished = os.path.join(self.path, UNFINISHED)
        self._renewals: dict[str, Callable[[], None]] = {}

    @contextlib.contextmanager
    def locking(self, dataset: str) -> Iterator[None]:
        """Keep the dataset's other writers out, whatever their machine or cache folder, if the store can."""
        if dataset in self._renewals or not self.store.can_rename:
            yield
            return
        with soft_lock(self.path, dataset) as renew:
            try:
                self._renewals[dataset] = renew
                yield
            finally:
                self._renewals.pop(dataset, None)

    def publish(
        self, dataset: str, old: Sequence[str], moves: Sequence[tuple[str, str]], originals: Sequence[str] = ()
    ) -> None:
        """Remove the old files and make the moves, or else raise and leave the old files.

        `originals` are local files with the content of those to move, if those are costly to read.
        """
        contents = map(fingerprint, originals or [source for source, _ in moves])
        new = {os.path.basename(target): content for (_, target), content in zip(moves, contents)}
        path = os.path.join(self.unfinished, hidden_name() + JOURNAL_SUFFIX)
        journal = CommitJournal(path, dataset, list(map(os.path.basename, old)), new)
        published = False

        def finish() -> None:
            if published:
                # Were a power cut to bring the journal back without the backups, rolling back would mix old and new.
                with contextlib.suppress(OSError):
                    self._sync_names()
                self.store.try_remove(list(journal.backups.values()))
            else:
                # If this fails too, the journal stays for the next write.
                with contextlib.suppress(OSError, FeedlineError):
                    self._roll_back(journal)
            self._tidy()

        with _journal_lock(journal), ending_with(finish):
            self.store.write_bytes(journal.path, journal.to_bytes())
            self._sync_names()
            # All the old files move first, so that no program sees old and new shards together.
            for source, destination in [*zip(old, journal.backups.values()), *moves]:
                self._move(source, destination)
            self._sync_names()
            self.store.remove(journal.path)
            published = True

    def recover(self, names: Sequence[str], family: str | None = None) -> None:
        """Roll back any killed write that had to do with these names."""
        for journal in journals_in(self.path):
            involved = {journal.dataset, *journal.old, *journal.new}
            if involved.intersection(names) or (family and any(map(re.compile(family).fullmatch, involved))):
                with self.locking(journal.dataset), _journal_lock(journal):
                    # A writer that was alive has finished by now.
                    if read_journal(journal.path):
                        self._refuse_foreign_files(journal)
                        self._roll_back(journal)
        self._tidy()

    def _refuse_foreign_files(self, journal: CommitJournal) -> None:
        """Rolling back must not remove a file that was copied in, or made by another program, after the kill."""
        backups, kind = self._backups_made(journal), self.store.kind
        for name in sorted(backups.keys() | (journal.new.keys() - journal.old)):
            if kind(path := os.path.join(self.path, name)) != "file":
                continue
            # In an object store, an old file is in both places while it moves.
            old = name in backups and kind(backups[name]) == "file" and fingerprint(backups[name])
            if fingerprint(path) not in (journal.new.get(name), old):
                raise FeedlineError(
                    f"{path} has changed since a write of {journal.dataset} was killed, so that write cannot be undone",
                    f"To keep the files as they are, delete {journal.path}",
                )

    def _backups_made(self, journal: CommitJournal) -> dict[str, str]:
        return {name: path for name, path in journal.backups.items() if self.store.kind(path)}

    def _roll_back(self, journal: CommitJournal) -> None:
        """Undo as much as was done. Should this be cut short too, it can start again."""
        backups, old = self._backups_made(journal), set(journal.old)
        for name in journal.new:
            if name in backups or name not in old:
                self.store.remove(os.path.join(self.path, name))
        for name, path in backups.items():
            self._move(path, os.path.join(self.path, name))
        self._sync_names()
        self.store.remove(journal.path)

    def _sync_names(self) -> None:
        if self.store.can_rename:
            with contextlib.suppress(FileNotFoundError):
                sync_folder(self.unfinished)
            sync_folder(self.path)

    def _tidy(self) -> None:
        """Backups whose journal is still there are a dataset's only copy. An empty journal never took effect."""
        with contextlib.suppress(OSError):
            paths = abandoned(self.store.listing(self.unfinished))
            journals = [path for path in paths if path.endswith(JOURNAL_SUFFIX) and self.store.version(path).size]
            needed = tuple(path.removesuffix(JOURNAL_SUFFIX) for path in journals)
            self.store.try_remove([path for path in paths if not path.startswith(needed)])
            if self.store.can_rename:
                os.rmdir(self.unfinished)

    def _move(self, source: str, destination: str) -> None:
        for renew in self._renewals.values():
            renew()
        self.store.move(source, destination)


def _journal_lock(journal: CommitJournal) -> contextlib.AbstractContextManager[bool]:
    """Unlike the store's lock, this one does not lapse while its process is stopped."""
    return named_lock("noting", os.path.basename(journal.path))
