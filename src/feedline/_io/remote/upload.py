"""Writing objects: staged on the local disk, and uploaded once all are complete."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Sequence

from feedline._io.commit import Folder
from feedline._io.commit_journal import UNFINISHED, CommitJournal
from feedline._io.files import split_query
from feedline._io.remote import store
from feedline._io.remote.concurrency import AT_ONCE
from feedline._io.temp_files import abandoned, clear_abandoned, hidden_name
from feedline._io.transaction import Transaction
from feedline.errors import ExistsError, NoFilesError, printable


class RemoteFolder(Folder):
    """A store has no folders to make, sync or remove. Only writers on this machine can wait for each other."""

    def _write_note(self, publication: CommitJournal) -> None:
        with tempfile.NamedTemporaryFile(prefix=hidden_name()) as file:
            file.write(publication.to_bytes())
            file.flush()
            store.upload(file.name, publication.note)

    def _sync_names(self) -> None:
        pass

    def _tidy(self) -> None:
        with contextlib.suppress(NoFilesError, store.StoreError):
            self._clear_spent()

    def _move(self, source: str, destination: str) -> None:
        store.move(source, destination)

    def _delete(self, path: str) -> None:
        store.remove(path)

    def remove(self, paths: Sequence[str]) -> None:
        with contextlib.suppress(store.StoreError):
            store.together(store.remove, paths)


class RemoteTransaction(Transaction):
    """A store cannot rename, so several objects go up under hidden names and are then copied within the store."""

    def _prepare(self) -> str:
        self._folder.remove(abandoned(self._listing()))
        self._replaced()
        clear_abandoned(tempfile.gettempdir())
        self._local = tempfile.mkdtemp(prefix=hidden_name())
        return os.path.join(self._local, "shard")

    def commit(self) -> None:
        try:
            self._upload(self._replaced())
        finally:
            self.discard()

    def discard(self) -> None:
        if os.getpid() == self._owner:
            shutil.rmtree(self._local, ignore_errors=True)

    def _listing(self) -> dict[str, str]:
        if self._folder.path.endswith(":"):
            raise ValueError(f"{printable(self.targets[0])} names no object; add a file's name to it")
        if query := split_query(self.targets[0])[1]:
            raise ValueError(f"{printable(self.targets[0])} cannot be written; remove {query!r}")
        if "//" in self.targets[0].partition("://")[2]:
            # A listing would show the objects of the folder with one slash, and those would be replaced.
            raise ValueError(f"{printable(self.targets[0])} has two slashes in a row; remove one")
        try:
            return store.listing(self._folder.path)
        except NoFilesError:
            store.kind(self.targets[0])  # Raises if the bucket is what is missing.
            return {}

    def _replaced(self) -> list[str]:
        if os.path.join(self._folder.path, UNFINISHED) in (present := self._listing()):
            self._recover()
            present = self._listing()
        for target in self.targets:
            if present.get(target) == "directory":
                raise ExistsError(f"{target} is a folder; give the name of a file to write")
        files = [url for url, kind in present.items() if kind == "file"]
        related = (url for url in files if self._family and re.fullmatch(self._family, os.path.basename(url)))
        return self._if_allowed({*related, *(present.keys() & self.targets)})

    def _upload(self, old: list[str]) -> None:
        if len(self.targets) == 1 and old in ([], self.targets) and store.uploads_whole(self._folder.path):
            store.upload(self.temporaries[0], self.targets[0], AT_ONCE)
            return
        hidden = [f"{self._stem}-{number}.tmp" for number in range(len(self.targets))]
        try:
            at_once = max(AT_ONCE // len(hidden), 1)
            store.together(lambda pair: store.upload(*pair, at_once), zip(self.temporaries, hidden))
            # Uploading takes long enough for another writer to have finished meanwhile.
            with self._turn():
                moves = list(zip(hidden, self.targets))
                self._folder.publish(self._dataset, self._replaced(), moves, self.temporaries)
        except BaseException:
            self._folder.remove(hidden)
            raise
