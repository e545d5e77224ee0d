"""Giving several files their names as if in one step, by means of the note that `publication` describes."""

from __future__ import annotations

import contextlib
import errno
import os
import re
import shutil
from collections.abc import Iterator, Sequence

from feedline._io.commit_journal import JOURNAL_SUFFIX, UNFINISHED, CommitJournal
from feedline._io.files import file_version, fingerprint, is_url, journal_at, journals_in, kind_of, names_in
from feedline._io.index_cache import turn_at
from feedline._io.interrupts import ending_with
from feedline._io.lock_files import claimed, renew
from feedline._io.temp_files import abandoned, hidden_name, remove_files
from feedline.errors import FeedlineError


class Folder:
    """A local folder. A subclass does the same under a prefix of an object store."""

    def __init__(self, path: str) -> None:
        self.path, self._unfinished = path, os.path.join(path, UNFINISHED)
        self._claims: dict[str, str] = {}

    @staticmethod
    def of(target: str) -> Folder:
        if is_url(target):
            from feedline._io.remote.upload import RemoteFolder

            return RemoteFolder(os.path.dirname(target))
        return Folder(os.path.dirname(target))

    @contextlib.contextmanager
    def claiming(self, dataset: str) -> Iterator[None]:
        """Keep the dataset's other writers out, whatever their machine or cache folder. A store has no such means."""
        if dataset in self._claims or is_url(self.path):
            yield
            return
        with claimed(self.path, dataset) as claim:
            try:
                self._claims[dataset] = claim
                yield
            finally:
                self._claims.pop(dataset, None)

    def publish(
        self, dataset: str, old: Sequence[str], moves: Sequence[tuple[str, str]], originals: Sequence[str] = ()
    ) -> None:
        """Remove the old files and make the moves, or else raise and leave the old files.

        `originals` are local files with the content of those to move, if those are costly to read.
        """
        contents = map(fingerprint, originals or [source for source, _ in moves])
        new = {os.path.basename(target): content for (_, target), content in zip(moves, contents)}
        note = os.path.join(self._unfinished, hidden_name() + JOURNAL_SUFFIX)
        publication = CommitJournal(note, dataset, list(map(os.path.basename, old)), new)
        published = False

        def settle() -> None:
            if published:
                # Were a power cut to bring the note back without the old files, following it would mix the two.
                with contextlib.suppress(OSError):
                    self._sync_names()
                self.remove(list(publication.asides.values()))
            else:
                # If this fails too, the note stays for the next write.
                with contextlib.suppress(OSError, FeedlineError):
                    self._put_back(publication)
            self._tidy()

        with self._holding(note), ending_with(settle):
            self._write_note(publication)
            # All the old files step aside first, so that no program sees old and new shards together.
            for source, destination in [*zip(old, publication.asides.values()), *moves]:
                self._move(source, destination)
            self._drop_note(note)
            published = True

    def recover(self, names: Sequence[str], family: str | None = None) -> None:
        """Put back the old files of any killed write that had to do with these names."""
        for found in journals_in(self.path):
            involved = {found.dataset, *found.old, *found.new}
            if involved.intersection(names) or (family and any(map(re.compile(family).fullmatch, involved))):
                with self.claiming(found.dataset), self._holding(found.note):
                    # A writer that was alive has finished by now.
                    if journal_at(found.note):
                        self._refuse_strangers(found)
                        self._put_back(found)
        self._tidy()

    def _refuse_strangers(self, publication: CommitJournal) -> None:
        """Putting back must not remove a file that was copied in, or made by another program, after the kill."""
        aside = _stepped_aside(publication)
        for name in sorted(aside.keys() | (publication.new.keys() - publication.old)):
            if kind_of(path := os.path.join(self.path, name)) != "file":
                continue
            # On a store, an old file is in both places while it moves.
            known = publication.new.get(name), kind_of(aside.get(name, "")) == "file" and fingerprint(aside[name])
            if fingerprint(path) not in known:
                raise FeedlineError(
                    f"{path} has changed since a write of {publication.dataset} was killed, so that write cannot be "
                    f"undone. To keep the files as they are, delete {publication.note}"
                )

    def _put_back(self, publication: CommitJournal) -> None:
        """Undo as much as was done. Should this be cut short too, it can start again."""
        aside, old = _stepped_aside(publication), set(publication.old)
        for name in publication.new:
            if name in aside or name not in old:
                self._delete(os.path.join(self.path, name))
        for name, path in aside.items():
            self._move(path, os.path.join(self.path, name))
        self._drop_note(publication.note)

    def _holding(self, note: str) -> contextlib.AbstractContextManager[None]:
        """Unlike a claim, this lock does not lapse while its process is stopped."""
        return turn_at("noting", os.path.basename(note))

    def _write_note(self, publication: CommitJournal) -> None:
        while not os.path.exists(publication.note):
            with contextlib.suppress(FileExistsError):
                os.mkdir(self._unfinished)
                with contextlib.suppress(OSError):
                    shutil.copymode(self.path, self._unfinished)  # Other users may write here at the same time.
            try:
                open(publication.note, "ab").close()
            except FileNotFoundError:
                # Otherwise another writer has just removed the subfolder, finding it empty.
                if os.path.islink(self._unfinished):
                    raise
        with open(publication.note, "wb") as file:
            file.write(publication.to_bytes())
        sync(publication.note)
        self._sync_names()

    def _drop_note(self, note: str) -> None:
        self._sync_names()
        self._delete(note)

    def _sync_names(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            sync_folder(self._unfinished)
        sync_folder(self.path)

    def _tidy(self) -> None:
        if os.path.isdir(self._unfinished):
            with contextlib.suppress(OSError):
                self._clear_spent()
                os.rmdir(self._unfinished)

    def _clear_spent(self) -> None:
        """Old files whose note is still there are a dataset's only copy. Notes that are empty never took effect."""
        paths = abandoned(os.path.join(self._unfinished, name) for name in names_in(self._unfinished))
        notes = [path for path in paths if path.endswith(JOURNAL_SUFFIX) and file_version(path).size]
        needed = tuple(note.removesuffix(JOURNAL_SUFFIX) for note in notes)
        self.remove([path for path in paths if not path.startswith(needed)])

    def _move(self, source: str, destination: str) -> None:
        for claim in self._claims.values():
            renew(claim)
        os.replace(source, destination)

    def _delete(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)

    def remove(self, paths: Sequence[str]) -> None:
        remove_files(paths)


def _stepped_aside(publication: CommitJournal) -> dict[str, str]:
    return {name: path for name, path in publication.asides.items() if kind_of(path)}


def sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sync_folder(folder: str) -> None:
    try:
        sync(folder)
    except OSError as error:
        # Some network and user-space file systems cannot sync a folder.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS, errno.EACCES):
            raise
