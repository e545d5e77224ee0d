"""Holding a pass to the files that it began with.

Each read checks the file that it has open. That leaves two ways to mix versions: a later file is replaced before the
pass reaches it, or the pass opens a file again, as it does after an error or a fork.
"""

from __future__ import annotations

import os
from collections.abc import Iterable

from feedline._formats.files import changed_error, is_url


class Versions:
    """Of local files only: to ask a store about every object would hold up the first row."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._began = {path: _version(path) for path in paths if not is_url(path)}

    def check(self, path: str) -> None:
        """A file that is gone passes, as it can give no rows."""
        if path in self._began and _version(path) not in (None, self._began[path]):
            raise changed_error(path)

    def check_all(self) -> None:
        for path in self._began:
            self.check(path)


def _version(path: str) -> tuple[int, int, int] | None:
    # Not the whole signature, which a new link or a change of owner alters too.
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ino
