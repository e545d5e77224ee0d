"""What the built-in sources of files share: a choice of columns, and compression."""

from __future__ import annotations

import abc
import copy
import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TypeVar, cast

from feedline._columns.block import State
from feedline._io.compression import DecompressingReader, parse_codec
from feedline._io.decompressors import CODECS
from feedline._io.discovery import find_files
from feedline._io.file_names import USUAL_SUFFIXES
from feedline._io.files import for_each_head
from feedline._io.paths import Files, describe_files
from feedline._protocols.block_sizer import BlockSizer
from feedline._protocols.source import Chunk, ScanSource, Source, TableSource
from feedline.errors import CorruptRecordError

_Self = TypeVar("_Self", bound="ProjectingSource")
_ENDED = "ended"
_Scan = TypeVar("_Scan", bound=Callable[..., Iterator[Chunk]])


class _Compressed(Exception):
    """Ends a look through the files at the first that is compressed."""


class ProjectingSource(Source):
    """Files of which only some columns need be decoded. A projection is a shallow copy, and so shares every cache."""

    _columns: tuple[str, ...] | None = None

    @abc.abstractmethod
    def _choose(self, columns: tuple[str, ...]) -> None:
        """Narrow `schema`, and whatever decodes rows, to these columns."""

    def _known_columns(self) -> Collection[str] | None:
        return self._columns if self.schema is None else self.schema

    def project(self: _Self, columns: Sequence[str]) -> _Self:
        known = self._known_columns()
        # A name that is not there is left for its user to complain of.
        if not columns or (known is not None and not set(columns) < set(known)):
            return self
        narrower = copy.copy(self)
        narrower._columns = tuple(columns)
        narrower._choose(narrower._columns)
        return narrower

    def describe(self, *details: str) -> str:
        columns = [f"columns={list(self._columns)}"] if self._columns else []
        return ", ".join([describe_files(self.paths), *columns, *details, *["on_corrupt='skip'"] * self.skips_damage])


class CompressibleSource(TableSource, ScanSource):
    """Files that can always be scanned, and that seek if they are all plain."""

    def __init__(self, files: Files, compression: str | None, *, records: bool) -> None:
        self.compression = parse_codec(compression, "auto", *CODECS)
        self.paths = self._find_files(files, records)
        self._codecs: dict[int, str | None] = {}

    def _find_files(self, files: Files, records: bool) -> tuple[str, ...]:
        return find_files(files, records=records, suffixes=USUAL_SUFFIXES.get(self.name, ()))

    def codec(self, part: int) -> str | None:
        """One of `CODECS`, or None for a plain file."""
        if part not in self._codecs:
            self._codecs[part] = self._detect_codec(self.paths[part])
        return self._codecs[part]

    def _detect_codec(self, path: str) -> str | None:
        with DecompressingReader(path, self.compression) as content:
            return content.codec

    def slow_to_scan(self, part: int) -> bool:
        return self.codec(part) is not None

    @functools.cached_property
    def seekable(self) -> bool:
        def require_plain(part: int) -> None:
            if self.codec(part):
                raise _Compressed

        try:
            for_each_head(require_plain, self.paths)
        except _Compressed:
            return False
        return True


def ends_at_damage(scan: _Scan) -> _Scan:
    """For the `scan` of a format in which nothing after damage can be read. It raises CorruptRecordError there."""

    def until_damage(source: ScanSource, part: int, cursor: State, sizer: BlockSizer) -> Iterator[Chunk]:
        try:
            yield from () if cursor == _ENDED else scan(source, part, cursor, sizer)
        except CorruptRecordError as error:
            yield Chunk.damaged(error.with_traceback(None), _ENDED)

    return cast(_Scan, until_damage)
