"""The index of a compressed file: its access points, their histories, and checksums of its stored bytes."""

from __future__ import annotations

import array
import functools
from collections.abc import Callable
from typing import NamedTuple, TypeAlias, cast

import numpy as np

from feedline._core import compressed
from feedline._io import index_adoption, index_store, sidecars
from feedline._io.decompressors import zstd
from feedline._io.deflate_blocks import HISTORY_BYTES, needs_history
from feedline._io.files import File, Snapshot
from feedline._io.index_store import IndexWriter, StoredIndex
from feedline._io.store import FileVersion, changed_error
from feedline._io.stored_bytes import GRANULE_BYTES, StoredBytes
from feedline._io.streams import Chunks, Demand, Point, Stream
from feedline._settings import settings

_MEMBER, _PLAIN_HISTORY, _PACKED_HISTORY = range(3)
_CHECKSUM_BYTES, _PAGE_BYTES = 4, 8 << 10
_FETCH_BYTES = 1 << 20
# Some files are one block, and searching all of one would double the time that it takes.
_LONGEST_BLOCK, _SEARCHED_ONE_IN = 512 << 10, 32


class Mismatch(Exception):
    """The file is not as it was when it was indexed."""


class _Entry(NamedTuple):
    """A line of the head. The last has the sizes of the content and of the file, and the checksums as its body."""

    offset: int
    bit: int
    kind: int
    body: int
    body_bytes: int


def index_kind(codec: str) -> str:
    return f"access points 1 {codec} {settings.span_bytes}"


class AccessIndex:
    """Span i has the content from `offsets[i]` to `offsets[i + 1]`, and starts at `bits[i]` in the file."""

    def __init__(self, path: str, index: StoredIndex, codec: str) -> None:
        self._path, self._index, self.codec = path, index, codec
        self._read_history: Callable[[int, int], memoryview] = index.read
        self._points = index.numbers.reshape(-1, len(_Entry._fields))
        self.offsets, self.bits = self._points[:, 0].copy(), self._points[:, 1]
        self.count, self.size = len(self.offsets) - 1, int(self.offsets[-1])
        self.broken: str | None = index.notes["broken"]

    @classmethod
    def find(cls, file: File, codec: str) -> AccessIndex | None:
        """For one reader that goes in order. It fetches many histories at once, as they may lie in a bucket."""
        if not (found := index_store.find(file.path, file.version, index_kind(codec))):
            return None

        def fill(offset: int, out: memoryview) -> None:
            out[:] = found.read(offset, len(out))

        index, body = cls(file.path, found, codec), StoredBytes(found.size, fill, step=_FETCH_BYTES)
        index._read_history = lambda offset, size: body.at(offset, size, size)
        return index

    @classmethod
    def find_or_build(cls, path: str, version: FileVersion, codec: str) -> AccessIndex:
        def build(part: int, writer: IndexWriter) -> StoredIndex:
            with File(path) as file:
                if not file.version.is_same_file(version):
                    raise changed_error(path)
                for _ in (recorder := Recorder(file, writer)).chunks(codec, Demand()):
                    pass
            return cast(StoredIndex, recorder.index)

        return cls(path, index_store.find_or_build(Snapshot([path], [version]), index_kind(codec), build)[0], codec)

    def span_at(self, offset: int) -> int:
        """`count` past the end."""
        return int(self.offsets.searchsorted(offset, "right")) - 1

    def point(self, span: int, before: bytes) -> Point:
        """The content just `before` it, if that is at hand, spares reading the history."""
        entry = _Entry(*self._points[span].tolist())
        if entry.body_bytes and len(before) == HISTORY_BYTES:
            return Point(entry.offset, entry.bit, before)
        history = bytes(self._read_history(entry.body, entry.body_bytes)) if entry.body_bytes else b""
        if entry.kind == _PACKED_HISTORY:
            history = zstd().decompress(history)
        return Point(entry.offset, entry.bit, None if entry.kind == _MEMBER else history)

    def checksum_page(self, number: int) -> memoryview:
        last = _Entry(*self._points[-1].tolist())
        return self._index.read(last.body + number * _PAGE_BYTES, _PAGE_BYTES)

    def stored_bytes(self, fill: Callable[[int, memoryview], None], page: Pages, step: int = 0) -> StoredBytes:
        """They raise `Mismatch` rather than differ from those that were indexed."""

        def check(start: int, data: memoryview) -> None:
            found = compressed.checksums(data, GRANULE_BYTES)
            first, within = divmod(start // GRANULE_BYTES * _CHECKSUM_BYTES, _PAGE_BYTES)
            numbers = range(first, first + (within + len(found) - 1) // _PAGE_BYTES + 1)
            if not b"".join(page(self, number) for number in numbers).startswith(found, within):
                # A sidecar may be another file's. An index from this machine stays, or the damage would pass for data.
                for version in sidecars.versions([self._path]).values():
                    index_adoption.refuse(self._path, version)
                raise Mismatch

        return StoredBytes(int(self.bits[-1]) // 8, fill, check, step)


Pages: TypeAlias = Callable[[AccessIndex, int], memoryview]


def cached_pages(count: int) -> Pages:
    """`checksum_page` for one pass. Reading one may be a request to a bucket, and it serves 32 MiB of a file."""
    return functools.lru_cache(count)(AccessIndex.checksum_page)


class Recorder:
    """Indexes a file as it is read from its start.

    An access point is the first start of a member, frame or deflate block that is far enough from the last. Seeded
    orders rest on this rule, so it depends on nothing but the file and `settings.span_bytes`.
    """

    def __init__(self, file: File, writer: IndexWriter) -> None:
        self._writer, self._stored = writer, StoredBytes(file.size, file.fill, self._note_checksums, _FETCH_BYTES)
        self._spacing = max(min(max(file.size // 16, settings.span_bytes // 4), settings.span_bytes), 1)
        self._points, self._checksums, self._history = array.array("q"), bytearray(), b""
        self.index: StoredIndex | None = None
        """Once the last chunk has been taken."""
        self.due = 0
        self._add(0, 0, _MEMBER, b"")

    def chunks(self, codec: str, demand: Demand) -> Chunks:
        size, stored = 0, self._stored
        try:
            for offset, chunk in Stream(stored, codec, demand, observer=self).chunks(Point()):
                size = max(size, offset + len(chunk))
                yield offset, chunk
        finally:
            del self._stored  # It refers to this, and a cycle would keep an unfinished index until a collection.
        if 0 < self._last.offset >= size:
            del self._points[-len(_Entry._fields) :]
        covered = min(len(self._checksums) // _CHECKSUM_BYTES * GRANULE_BYTES, stored.size)
        self._add(size, 8 * covered, _MEMBER, bytes(self._checksums))
        self.index = self._writer.finish(np.array(self._points, np.int64), {"broken": demand.broken})

    def _note_checksums(self, start: int, data: memoryview) -> None:
        found, offset = compressed.checksums(data, GRANULE_BYTES), start // GRANULE_BYTES * _CHECKSUM_BYTES
        self._checksums[offset : offset + len(found)] = found

    def _add(self, offset: int, bit: int, kind: int, body: bytes) -> None:
        self._last = _Entry(offset, bit, kind, self._writer.append(body), len(body))
        self._points.extend(self._last)
        self.due = offset + self._spacing

    def searches(self, position: int) -> tuple[bool, int]:
        stretch = self._spacing + _LONGEST_BLOCK
        number, passed = divmod(position - self._last.bit // 8, stretch)
        return number % _SEARCHED_ONE_IN == 0, stretch - passed

    def member(self, offset: int, position: int) -> None:
        self._history = b""
        if offset >= self.due:
            self._add(offset, 8 * position, _MEMBER, b"")

    def content(self, chunk: bytes) -> None:
        self._history = (chunk if len(chunk) >= HISTORY_BYTES else self._history + chunk)[-HISTORY_BYTES:]

    def block(self, offset: int, bit: int, pending: bytes) -> None:
        if offset < self.due:
            return
        ahead = self._stored.at(bit // 8, wanted := HISTORY_BYTES + GRANULE_BYTES, wanted)
        history = (self._history + pending)[-HISTORY_BYTES:] if needs_history(bit, ahead) else b""
        # Where the content packs well, histories would be large beside the file, and they pack well too.
        if history and offset - self._last.offset > 2 * (bit - self._last.bit) // 8:
            self._add(offset, bit, _PACKED_HISTORY, zstd().compress(history, 1))
        else:
            self._add(offset, bit, _PLAIN_HISTORY, history)
