"""Holding a pass to the files that it began with.

Each read checks the file that it has open. That leaves two ways to mix versions: a later file is replaced before the
pass reaches it, or the pass opens a file again, as it does after an error or a fork.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Sequence

from feedline._io.files import FileVersion, changed_error, file_version, file_versions, is_url
from feedline.errors import NoFilesError


class Versions:
    def __init__(self, paths: Iterable[str], *, needed: bool = False) -> None:
        """Unless the files are `needed`, a store may be out of reach: the rows may all come from a cache."""
        self._began: dict[str, FileVersion | None] = {}
        try:
            self._began = _versions(list(paths))
        except OSError:
            if needed:
                raise

    def check(self, path: str) -> None:
        self._check([path])

    def check_all(self) -> None:
        self._check(list(self._began))

    def _check(self, paths: Sequence[str]) -> None:
        """A file that is gone passes, as reading it fails by itself."""
        for path, now in _versions(paths).items():
            if now and not now.is_same_file(self._began[path]):
                raise changed_error(path)


def _versions(paths: Sequence[str]) -> dict[str, FileVersion | None]:
    return dict(zip(paths, file_versions(paths, _version)))


def _version(path: str) -> FileVersion | None:
    remote = is_url(path)
    with contextlib.suppress(NoFilesError if remote else OSError):
        return file_version(path) if remote else FileVersion.of(os.stat(path))
    return None
