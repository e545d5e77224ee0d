"""The note that lies in a folder while several files take their names there, which cannot happen in one step.

Readers refuse the files that a note names. Should the writer be killed, the next write of that dataset follows the
note to put the old files back.
"""

from __future__ import annotations

import json
import os
from typing import NamedTuple

UNFINISHED = ".feedline-unfinished"
"""The subfolder for notes and for old files that have stepped aside. A fixed name spares readers a listing."""
JOURNAL_SUFFIX = ".json"


class CommitJournal(NamedTuple):
    note: str
    dataset: str
    """The name that the writer was given."""
    old: list[str]
    new: dict[str, str]
    """With their fingerprints."""

    @classmethod
    def parse(cls, note: str, content: bytes) -> CommitJournal | None:
        """None for an incomplete note: no file moves until it is whole."""
        try:
            dataset, old, new = json.loads(content)
            names = {os.path.basename(name): fingerprint for name, fingerprint in dict(new).items()}
            return cls(note, dataset, list(map(os.path.basename, old)), names)
        except (ValueError, TypeError):
            return None

    def to_bytes(self) -> bytes:
        return json.dumps([self.dataset, self.old, self.new]).encode()

    @property
    def asides(self) -> dict[str, str]:
        """Where each old file waits."""
        return {name: f"{self.note.removesuffix(JOURNAL_SUFFIX)}-{number}.old" for number, name in enumerate(self.old)}
