"""What the sources of lines and of fixed-length records share: files whose content is plain or compressed."""

from __future__ import annotations

import abc
import functools
from collections.abc import Iterator

import numpy as np

from feedline._columns.block import State
from feedline._io import index_cache
from feedline._io.compression import HEAD_BYTES, BrokenStreamError, Inflater, detect, parse_codec
from feedline._io.discovery import find_files
from feedline._io.file_names import USUAL_SUFFIXES
from feedline._io.files import File, file_version
from feedline._io.paths import Files, describe_files
from feedline._protocols.block_sizer import BlockSizer
from feedline._protocols.source import Chunk, Source
from feedline.errors import CorruptRecordError

_PIECE_BYTES = 16 << 20
_ENDED = "ended"


class DecompressingReader:
    """Reads a file's content forwards, inflating it if need be."""

    def __init__(self, path: str, compression: str | None) -> None:
        self._file = File(path)
        self.codec = compression
        if compression == "auto":
            # zlib's header is too short to tell from data.
            self.codec = "gzip" if detect(self._file.read_at(0, HEAD_BYTES)) == "gzip" else None
        self._stream = Inflater(self._file, self.codec) if self.codec else self._file
        self._file.seek(0)
        self.offset = 0
        self.broken: str | None = None
        """Why the compressed stream ended where it did, if that is not its proper end."""

    def __enter__(self) -> DecompressingReader:
        return self

    def __exit__(self, *details: object) -> None:
        self._stream.close()

    def read(self, size: int) -> bytes:
        """Short only at the end."""
        pieces, stop = [], self.offset + size
        try:
            while self.offset < stop and (piece := self._read_some(min(stop - self.offset, _PIECE_BYTES))):
                pieces.append(piece)
                self.offset += len(piece)
        except BrokenStreamError as error:
            self.broken = error.problem
        return b"".join(pieces)

    def _read_some(self, size: int) -> bytes:
        return self._stream.read(size) or b"" if self.codec else self._file.read_at(self.offset, size)

    def move_to(self, offset: int) -> None:
        """Go forward to there, or to the end if that comes first."""
        if not self.codec:
            self.offset = max(self.offset, min(offset, self._file.size))
        while self.read(min(offset - self.offset, _PIECE_BYTES)):
            pass


class ContentSource(Source):
    """Files that seek if they are all plain, and in which nothing after damage can be read.

    A cursor is [record, offset].
    """

    framing: str
    """The format, its version, and the options that decide where rows lie. It keys what is cached."""

    def __init__(self, files: Files, compression: str | None, *, records: bool) -> None:
        self.compression = parse_codec(compression, auto=True)
        self.paths = find_files(files, records=records, suffixes=USUAL_SUFFIXES.get(self.name, ()))
        self.parts = len(self.paths)
        self._compressed: dict[int, bool] = {}

    @abc.abstractmethod
    def walk(self, part: int, cursor: State, sizer: BlockSizer) -> Iterator[tuple[int, Chunk]]:
        """The chunks of a file, each with its number of rows. Raises CorruptRecordError at damage."""

    def describe(self) -> str:
        return describe_files(self.paths)

    def slow_to_scan(self, part: int) -> bool:
        if part not in self._compressed:
            with DecompressingReader(self.paths[part], self.compression) as content:
                self._compressed[part] = content.codec is not None
        return self._compressed[part]

    @functools.cached_property
    def seekable(self) -> bool:
        return not any(map(self.slow_to_scan, range(self.parts)))

    def scan(self, part: int, cursor: State, sizer: BlockSizer) -> Iterator[Chunk]:
        try:
            for rows, chunk in self.walk(part, cursor, sizer) if cursor != _ENDED else ():
                sizer.advance(rows)
                yield chunk
        except CorruptRecordError as error:
            yield Chunk.damaged(error.with_traceback(None), [error.record, error.offset], _ENDED)

    def count(self) -> int | None:
        return super().count() if self.seekable else sum(map(self._count_part, range(self.parts)))

    def _count_part(self, part: int) -> int:
        def build() -> index_cache.Entry:
            return np.empty(0, np.int64), sum(rows for rows, _ in self.walk(part, None, BlockSizer(1)))

        path = self.paths[part]
        return int(index_cache.cached(path, file_version(path), f"count {self.framing} {self.compression}", build)[1])
