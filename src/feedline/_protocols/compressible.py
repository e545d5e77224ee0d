"""What the sources of plain or compressed files share."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import TypeVar, cast

from feedline._columns.block import State
from feedline._io.compression import parse_codec
from feedline._io.discovery import find_files
from feedline._io.file_names import USUAL_SUFFIXES
from feedline._io.paths import Files
from feedline._protocols.block_sizer import BlockSizer
from feedline._protocols.source import Chunk, ScanSource, TableSource
from feedline.errors import CorruptRecordError

_ENDED = "ended"
_Scan = TypeVar("_Scan", bound=Callable[..., Iterator[Chunk]])


class CompressibleSource(TableSource, ScanSource):
    """Files that can always be scanned, and that seek if they are all plain."""

    def __init__(self, files: Files, compression: str | None, *, records: bool) -> None:
        self.compression = parse_codec(compression, auto=True)
        self.paths = find_files(files, records=records, suffixes=USUAL_SUFFIXES.get(self.name, ()))
        self._codecs: dict[int, str | None] = {}

    def codec(self, part: int) -> str | None:
        """Whether a file is "gzip", "zlib" or plain."""
        if part not in self._codecs:
            self._codecs[part] = self._detect_codec(self.paths[part])
        return self._codecs[part]

    def _detect_codec(self, path: str) -> str | None:
        from feedline._io.decompression import DecompressingReader

        with DecompressingReader(path, self.compression) as content:
            return content.codec

    def slow_to_scan(self, part: int) -> bool:
        return self.codec(part) is not None

    @functools.cached_property
    def seekable(self) -> bool:
        return not any(map(self.codec, range(len(self.paths))))


def ends_at_damage(scan: _Scan) -> _Scan:
    """For the `scan` of a format in which nothing after damage can be read. It raises CorruptRecordError there."""

    def until_damage(source: ScanSource, part: int, cursor: State, sizer: BlockSizer) -> Iterator[Chunk]:
        try:
            yield from () if cursor == _ENDED else scan(source, part, cursor, sizer)
        except CorruptRecordError as error:
            yield Chunk.damaged(error.with_traceback(None), _ENDED)

    return cast(_Scan, until_damage)
