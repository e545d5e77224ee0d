"""Any files, each as a row of its path and its bytes."""

from __future__ import annotations

import os
from collections.abc import Iterable

from feedline._columns.column import Array, Column, object_column
from feedline._columns.schema import Field
from feedline._formats.folders.file_rows import FileRows
from feedline._io.discovery import find_loose_files
from feedline._io.paths import Files, PathLike, is_url, locate, split_query
from feedline.errors import InvalidValueError


class LooseFiles(FileRows):
    name, column = "read_files", "bytes"

    def __init__(self, pattern: Files, relative_to: PathLike | None) -> None:
        self.schema = {"path": Field("str"), "bytes": Field("bytes")}
        paths, self._is_relative = find_loose_files(pattern), relative_to is not None
        self.urls = list(filter(is_url, paths))
        if relative_to is None:
            shared = os.path.commonprefix([split_query(path)[0] for path in paths])  # noqa: RUF071
            self.folder = shared[: shared.rfind("/") + 1]
        else:
            self.folder = os.path.join(split_query(locate(relative_to))[0], "")
            if outside := next((path for path in paths if not path.startswith(self.folder)), None):
                hint = "give relative_to a folder that holds every file, spelled as in the pattern"
                raise InvalidValueError(f"{outside} is not in {self.folder}", hint)
        self.files = [path[len(self.folder) :] for path in paths]

    def path(self, position: int) -> str:
        return self.folder + self.files[position]

    def describe(self) -> str:
        return f"{self.folder!r}, {len(self.files)} files"

    def options(self) -> str:
        return "relative paths" if self._is_relative else ""

    def _fingerprinted(self) -> Iterable[str]:
        # A signed URL has another query each time.
        return (split_query(self.folder + file)[0][len(self.folder) :] for file in self.files)

    def _columns(self, positions: Array, contents: dict[str, Column]) -> dict[str, Column]:
        path_of = self.files.__getitem__ if self._is_relative else self.path
        return {"path": object_column(map(path_of, positions.tolist()))} | contents
