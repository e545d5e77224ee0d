"""The record that lies in a folder while several files take their names there, which cannot happen in one step.

Readers refuse the files that a journal names. After a crash, the next writer of that dataset rolls back using it.
"""

from __future__ import annotations

import json
import os
from typing import NamedTuple

from feedline._io.files import File, names_in
from feedline._io.paths import child
from feedline.errors import FeedlineError

UNFINISHED = ".feedline-unfinished"
"""The subfolder for journals and for backups of the old files. A fixed name spares readers a large listing."""
JOURNAL_SUFFIX = ".json"


class CommitJournal(NamedTuple):
    path: str
    dataset: str
    """The name that the writer was given."""
    old: list[str]
    new: dict[str, str]
    """With their fingerprints."""

    def to_bytes(self) -> bytes:
        return json.dumps([self.dataset, self.old, self.new]).encode()

    @property
    def backups(self) -> dict[str, str]:
        """Where each old file waits."""
        return {name: f"{self.path.removesuffix(JOURNAL_SUFFIX)}-{number}.old" for number, name in enumerate(self.old)}


def journals_in(folder: str) -> list[CommitJournal]:
    """Of the commits that are under way in a folder, or were when they were killed."""
    try:
        names = names_in(unfinished := child(folder, UNFINISHED))
    except (FileNotFoundError, PermissionError):
        return []
    return list(filter(None, (read_journal(child(unfinished, n)) for n in names if n.endswith(JOURNAL_SUFFIX))))


def read_journal(path: str) -> CommitJournal | None:
    """None if it is gone, private to another user, or still being written: no file moves until it is whole."""
    try:
        with File(path) as file:
            dataset, old, new = json.loads(file.readall())
        names = {os.path.basename(name): fingerprint for name, fingerprint in dict(new).items()}
        return CommitJournal(path, dataset, list(map(os.path.basename, old)), names)
    except (FileNotFoundError, PermissionError):
        return None
    except OSError:
        raise
    except (FeedlineError, ValueError, TypeError):
        return None
