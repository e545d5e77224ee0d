"""Reading the content of a compressed file in order. A whole pass may index it, and later ones use that."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

import numpy as np

from feedline._io import small_gzip
from feedline._io.access_index import AccessIndex, Mismatch, Recorder, cached_pages, index_kind
from feedline._io.decompressors import HEAD_BYTES, detect
from feedline._io.file_names import split_codec
from feedline._io.files import File
from feedline._io.index_store import IndexLost, IndexWriter
from feedline._io.span_reading import one_ahead, read_spans
from feedline._io.store import FileVersion
from feedline._io.stored_bytes import StoredBytes
from feedline._io.streams import CHUNK_BYTES, Chunks, Demand, Point, Stream
from feedline._settings import settings

_SMALL_READ_BYTES = 64 << 10
_MOST_THREADS = 16
_in_progress: set[object] = set()
"""The passes that share the cores."""
os.register_at_fork(after_in_child=_in_progress.clear)
_read_through: dict[str, FileVersion] = {}
"""Indexing takes a fifth more time than reading, so it waits for a second epoch."""
_indexing = ContextVar("indexing", default=False)


@contextmanager
def indexing() -> Iterator[None]:
    """Meanwhile, a whole pass over a file also finds its access points, which spares a second."""
    token = _indexing.set(True)
    try:
        yield
    finally:
        _indexing.reset(token)


def parse_codec(compression: str | None, *names: str) -> str | None:
    """Check a `compression` argument: gives one of the names, or None."""
    name = compression.lower() if isinstance(compression, str) else compression
    if name in (None, "", "none"):
        return None
    if name not in names:
        raise ValueError(f"compression must be {', '.join(map(repr, names))} or None; got {compression!r:.60}")
    return name


class ChunkReader:
    """Bytes from chunks, which are made to its `demand`."""

    def __init__(self, chunks: Chunks, demand: Demand) -> None:
        self._chunks, self._demand, self._chunk = chunks, demand, memoryview(b"")
        self.offset = self.earliest = 0
        """`earliest` is where the chunk starts that is held."""
        self.broken: str | None = None
        """Why the stream ended where it did, if that is not its proper end."""

    def take(self, size: int) -> Iterator[memoryview]:
        """The next bytes, which are fewer only at the end."""
        stop = self._demand.stop = self.offset + size
        while self.offset < stop:
            if taken := self._chunk[self.offset - self.earliest : stop - self.earliest]:
                self.offset += len(taken)
                yield taken
                continue
            self._demand.start, end = self.offset, self.earliest + len(self._chunk)
            self.earliest, self._chunk = end, memoryview(b"")
            if (found := next(self._chunks, None)) is None:
                self.offset, self.broken = min(self.offset, end), self._demand.broken
                return
            if found[0] + len(found[1]) > end:
                self.earliest, self._chunk = found[0], memoryview(found[1])

    def extend(self, held: int, size: int) -> memoryview | None:
        """`size` writable bytes that begin with the last `held` taken. None, taking nothing, if that needs a copy."""
        start = self.offset - held - self.earliest
        if start < 0 or start + size > len(self._chunk) or self._chunk.readonly:
            return None
        self.offset += size - held
        return self._chunk[start : start + size]

    def readinto(self, out: memoryview) -> int:
        """Like `take`, into a buffer. Gives the number of bytes."""
        done = 0
        for chunk in self.take(len(out)):
            # NumPy copies without the GIL.
            np.frombuffer(out, np.uint8, len(chunk), done)[:] = chunk
            done += len(chunk)
        return done

    def move_to(self, offset: int) -> int:
        """Go forward to there, or to the end if that comes first. Gives the offset."""
        if offset > self.offset:
            self.offset = offset - 1
            next(self.take(1), None)
        return self.offset

    def close(self) -> None:
        """Dropping it does the same."""
        self._chunks = iter(())


class Inflater(ChunkReader):
    """The content of a compressed file, whose members or frames read as one, up to any damage."""

    def __init__(self, file: File, codec: str) -> None:
        super().__init__(_in_order(file, codec, demand := Demand()), demand)


def _in_order(file: File, codec: str, demand: Demand) -> Chunks:
    def streamed() -> Chunks:
        demand.broken = None
        return Stream(StoredBytes(file.size, file.fill), codec, demand).chunks(Point())

    # An index is no gain for a small file, nor for the many readers that want just the first bytes.
    first = streamed()
    while file.size <= settings.span_bytes // 4 or demand.stop <= min(_SMALL_READ_BYTES, settings.span_bytes):
        if (chunk := next(first, None)) is None:
            return
        yield chunk
    # glibc maps each large chunk afresh, at a page fault for every 4 KiB, until something larger has been freed.
    np.empty(6 * CHUNK_BYTES, np.uint8)
    cores = settings.threads

    def share() -> tuple[int, int]:
        passes = max(len(_in_progress), 1)
        return min(max(cores // passes, 1), _MOST_THREADS), settings.ahead_bytes // 2 // passes

    _in_progress.add(token := object())
    try:
        if index := AccessIndex.find(file, codec):
            yield from read_spans(index, index.stored_bytes(file.fill, cached_pages(2), 256 << 10), demand, share)
        elif not _indexing.get() and codec == "gzip" and (yield from small_gzip.at_once(file)):
            return
        elif _indexing.get() or _read_through.get(file.path) == file.version:
            recorder = Recorder(file, IndexWriter(file.path, file.version, index_kind(codec)))
            yield from one_ahead(recorder.chunks(codec, everything := Demand()), lambda: share()[0] > 1)
            demand.broken = everything.broken
        else:
            yield from first
            _read_through[file.path] = file.version
    except (Mismatch, IndexLost):
        # Only a pass from the start can verify the stream's own checksum, and so say what is wrong.
        yield from streamed()
    finally:
        _in_progress.discard(token)


def auto_codec(file: File) -> str | None:
    """By its first bytes. None if it is plain."""
    found = detect(file.read_at(0, HEAD_BYTES), file.path)
    # zlib's header is too short to tell from data, so the name must agree.
    return None if found == "zlib" != split_codec(file.path)[1] else found


class DecompressingReader(AbstractContextManager["DecompressingReader"]):
    """Reads a file's content forwards, decompressing it if need be."""

    def __init__(self, path: str, compression: str | None) -> None:
        self._file = File(path)
        self.codec = auto_codec(self._file) if compression == "auto" else compression
        self._inflater = Inflater(self._file, self.codec) if self.codec else None
        self.offset = 0

    @property
    def broken(self) -> str | None:
        return self._inflater.broken if self._inflater else None

    def __exit__(self, *details: object) -> None:
        if self._inflater:
            self._inflater.close()
        self._file.close()

    def read(self, size: int) -> bytes:
        """Short only at the end."""
        data = b"".join(self._inflater.take(size)) if self._inflater else self._file.read_at(self.offset, size)
        self.offset += len(data)
        return data

    def readinto(self, out: memoryview) -> int:
        """Like `read`, without a copy."""
        self._file.seek(self.offset)
        self.offset += (size := (self._inflater or self._file).readinto(out))
        return size

    def move_to(self, offset: int) -> None:
        """Go forward to there, or to the end if that comes first."""
        if self._inflater:
            self.offset = self._inflater.move_to(offset)
        else:
            self.offset = max(self.offset, min(offset, self._file.size))
