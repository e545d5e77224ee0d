"""Sources whose records one pass finds, and that are then read through a `RecordIndex`."""

from __future__ import annotations

import abc
from collections.abc import Sequence

from feedline._io import index_cache
from feedline._io.compression import DecompressingReader
from feedline._io.files import Snapshot
from feedline._protocols.file_index import FileIndex
from feedline._protocols.file_sources import CompressibleSource
from feedline._protocols.record_index import RecordIndex
from feedline._protocols.source import TableSource


class RecordSource(TableSource):
    """Files of records that one pass finds, and that are then read by position through a `RecordIndex`.

    Subclass it, and write `index_file` and `open_table`.

    Args:
        paths: The files, as `find_files` returns them.
    """

    _index_memo: index_cache.Memo[RecordIndex]

    def __init__(self, paths: Sequence[str]) -> None:
        self.paths = paths

    @property
    def has_spans(self) -> bool:
        """Plain local files have them too, so that a state from a store resumes on a copy."""
        return True

    @abc.abstractmethod
    def index_file(self, part: int, index: FileIndex) -> None:
        """Find the records of one file. Threads call this for several files at once.

        Args:
            part: The file's position in `paths`.
            index: What to add each record to.
        """

    def record_index(self) -> RecordIndex:
        """The index of the files as they stand. It is built or loaded once, and again only if a file changes."""
        return self._index_memo.current(self.paths, self._make_index)

    def _make_index(self, snapshot: Snapshot) -> RecordIndex:
        return RecordIndex(snapshot, self.index_file, lambda part: self.index_key, skips_damage=self.skips_damage)


class CompressibleRecordSource(CompressibleSource, RecordSource):
    """Its `index_file` gives offsets in the content of each file, which may be compressed."""

    @abc.abstractmethod
    def _index_kind(self, part: int) -> str:
        """Just what decides a file's index, compression aside. A stored one serves every reader that agrees in it."""

    def _auto_codec(self, path: str) -> str | None:
        """What compression="auto" takes the file for."""
        with DecompressingReader(path, "auto") as content:
            return content.codec

    def _make_index(self, snapshot: Snapshot) -> RecordIndex:
        def kind_of(part: int) -> str:
            usual = self.compression == "auto" or self.compression == self._auto_codec(self.paths[part])
            return self._index_kind(part) + ("" if usual else f" {self.compression}")

        def codec_of(part: int) -> str | None:
            # Not `codec`, which may remember a file that has since been replaced.
            return self._detect_codec(self.paths[part])

        return RecordIndex(snapshot, self.index_file, kind_of, codec_of, skips_damage=self.skips_damage)
