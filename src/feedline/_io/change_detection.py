"""Holding a pass to the files that it began with.

Each read checks the file that it has open. That leaves two ways to mix versions: a later file is replaced before the
pass reaches it, or the pass opens a file again, as it does after an error or a fork.
"""

from __future__ import annotations

from collections.abc import Iterable

from feedline._io.files import find_versions
from feedline._io.versions import changed_error


class ChangeDetector:
    def __init__(self, paths: Iterable[str], *, needed: bool = False) -> None:
        """Unless the files are `needed`, a store may be out of reach: the rows may all come from a cache."""
        try:
            self._began = find_versions(list(paths))
        except OSError:
            if needed:
                raise
            self._began = {}

    def check(self, *paths: str) -> None:
        """A file that is gone passes, as reading it fails by itself."""
        for path, now in find_versions(paths).items():
            if now and not now.is_same_file(self._began[path]):
                raise changed_error(path)

    def check_all(self) -> None:
        self.check(*self._began)
