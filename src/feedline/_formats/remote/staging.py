"""Writing objects: staged on the local disk, and uploaded once all are complete."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Sequence

from feedline._formats.files import NoFilesError
from feedline._formats.remote import store
from feedline._formats.staging import ExistsError, Staging


class RemoteStaging(Staging):
    """A store cannot rename, so several objects go up under hidden names and are then copied within the store."""

    def _prepare(self) -> str:
        self._replaced()
        self._local = tempfile.mkdtemp(prefix="feedline-")
        return os.path.join(self._local, "shard")

    def commit(self) -> None:
        try:
            self._upload(self._replaced())
        finally:
            self.discard()

    def discard(self) -> None:
        if os.getpid() == self._owner:
            shutil.rmtree(self._local, ignore_errors=True)

    def _replaced(self) -> list[str]:
        if self._folder.endswith(":"):
            raise ValueError(f"{self.targets[0]} names no object; add a file's name to it")
        if "//" in self.targets[0].partition("://")[2]:
            # A listing would show the objects of the folder with one slash, and those would be replaced.
            raise ValueError(f"{self.targets[0]} has two slashes in a row; remove one")
        try:
            present = store.listing(self._folder)
        except NoFilesError:
            store.kind(self.targets[0])  # Raises if the bucket is what is missing.
            present = {}
        for target in self.targets:
            if present.get(target) == "directory":
                raise ExistsError(f"{target} is a folder; give the name of a file to write")
        files = [url for url, kind in present.items() if kind == "file"]
        related = (url for url in files if self._family and re.fullmatch(self._family, os.path.basename(url)))
        return self._if_allowed({*related, *(present.keys() & self.targets)})

    def _upload(self, old: list[str]) -> None:
        if len(self.targets) == 1 and old in ([], self.targets) and store.uploads_whole(self._folder):
            store.upload(self.temporaries[0], self.targets[0])
            return
        hidden = [f"{self._stem}-{number}.tmp" for number in range(len(self.targets))]
        try:
            store.together(lambda pair: store.upload(*pair), zip(self.temporaries, hidden))
            # Uploading takes long enough for another writer to have finished meanwhile.
            self._swap(self._replaced(), hidden)
        except BaseException:
            self._remove(hidden)
            raise

    def _move(self, source: str, destination: str) -> None:
        store.move(source, destination)

    def _undo(self, moves: Sequence[tuple[str, str]]) -> None:
        # Waiting out a dead server once is enough.
        with contextlib.suppress(store.StoreError):
            for source, destination in reversed(moves):
                with contextlib.suppress(NoFilesError):
                    store.move(destination, source)

    def _remove(self, paths: Sequence[str]) -> None:
        with contextlib.suppress(store.StoreError):
            store.together(store.remove, paths)
