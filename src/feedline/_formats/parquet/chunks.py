"""The bytes of a Parquet file for pyarrow. From an object store, just the wanted column chunks are fetched."""

from __future__ import annotations

import bisect
import contextlib
import io
import itertools
import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

import numpy as np

from feedline._io.files import File, Snapshot, store_for
from feedline._io.store import FileVersion, changed_error
from feedline._settings import settings

# A gap of up to this part of a request is cheaper to download than to leave out.
_GAPS_IN_A_REQUEST = 32
_TRAILER_BYTES = 8


def open_file(path: str, version: FileVersion) -> File:
    if (opened := File(path)).version != version:
        opened.close()
        raise changed_error(path)
    return opened


def open_chunks(snapshot: Snapshot, file: int) -> File | RemoteChunks:
    """Like `open_file`, for reading a small part of it."""
    path = snapshot.paths[file]
    return RemoteChunks(snapshot, file) if store_for(path).slow_requests else open_file(path, snapshot.versions[file])


class RemoteChunks(io.RawIOBase):
    """An object that is never read ahead. Each read is a request, except within the chunks that it expects."""

    waiting: Callable[[], AbstractContextManager[object]] = contextlib.nullcontext
    """It is entered for the time of each request."""

    def __init__(self, snapshot: Snapshot, file: int) -> None:
        self._snapshot, self._file, self._position = snapshot, file, 0
        self.path, self.version = snapshot.paths[file], snapshot.versions[file]
        self.expect([], 1)

    def expect(self, chunks: Sequence[tuple[int, int]], streams: int) -> None:
        """Plan the requests for some (start, size), of which `streams` are read side by side, each from its start."""
        usual = max(settings.remote_block_bytes // max(streams, 1), settings.span_bytes)
        requests: list[list[int]] = []
        # A damaged footer may name bytes that are not there, which pyarrow refuses to read.
        for offset, size in sorted(each for each in chunks if 0 <= each[0] < sum(each) <= self.version.size):
            parts = max(size // usual, 1)
            for start, stop in itertools.pairwise(offset + size * part // parts for part in range(parts + 1)):
                requests.append([start, stop, stop - start])
                _join_last(requests, -2, usual)
        _join_last(requests, -1, usual)
        self._starts, self._stops, self._unread = ([each[field] for each in requests] for field in range(3))
        self._fetched: dict[int, memoryview] = {}

    def read(self, size: int = -1) -> memoryview:
        start = min(self._position, self.version.size)
        self._position = stop = self.version.size if size < 0 else min(start + size, self.version.size)
        parts = []
        while start < stop:
            parts.append(self._part(start, stop))
            start += len(parts[-1])
        return parts[0] if len(parts) == 1 else memoryview(b"".join(parts))

    def _part(self, start: int, stop: int) -> memoryview:
        request = bisect.bisect(self._starts, start) - 1
        if request < 0 or start >= self._stops[request]:
            return self._fetch(start, stop)
        first = self._starts[request]
        data = self._fetched.pop(request, None) or self._fetch(first, self._stops[request])
        part = data[start - first : stop - first]
        self._unread[request] -= len(part)
        # It falls below 0 where bytes are read twice, and then they stay.
        if self._unread[request]:
            self._fetched[request] = data
        return part

    def _fetch(self, start: int, stop: int) -> memoryview:
        out = np.empty(stop - start, np.uint8).data
        with self.waiting():
            # Only a few parsed footers stay in memory, so the spans of many files read theirs again and again.
            self._snapshot.read_span(self._file, start, out, often=stop >= self.version.size - _TRAILER_BYTES)
        return out

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self.version.size)[whence]
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True


def _join_last(requests: list[list[int]], which: int, usual: int) -> None:
    """Join the last two, if they lie together and `which` is small. Each is a start, a stop and its wanted bytes."""
    if len(requests) > 1:
        (start, stop, wanted), (next_start, next_stop, more) = requests[-2:]
        if 0 <= next_start - stop <= settings.span_bytes // _GAPS_IN_A_REQUEST and requests[which][2] < usual:
            requests[-2:] = [[start, next_stop, wanted + more]]
