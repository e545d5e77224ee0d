"""Decompressing an indexed file by its spans: only those that are wanted, and several at once."""

from __future__ import annotations

import contextlib
import threading
from collections import deque
from collections.abc import Callable

from feedline._io.access_index import AccessIndex, Mismatch
from feedline._io.deflate_blocks import HISTORY_BYTES, lead_in, lead_out
from feedline._io.parallel import stop_if_abandoned
from feedline._io.stored_bytes import StoredBytes
from feedline._io.streams import CHUNK_BYTES, Chunks, Demand, Point, Stream

_LONGEST_HELD = 8 << 20
"""A longer span is streamed."""


class _Task(threading.Thread):
    """Decompresses a few spans and ends, so there is no pool to close, or to lose in a fork."""

    def __init__(self, chunks: Chunks, end: int = 0) -> None:
        super().__init__(name="feedline", daemon=False)
        self.end, self._chunks = end, chunks
        self._error: Exception | None = None
        self.start()

    def run(self) -> None:
        try:
            self._chunks = iter(list(self._chunks))
        except Exception as error:
            self._error = error

    def finish(self) -> None:
        """The collector may close a reader on any thread."""
        if self is not threading.current_thread():
            self.join()

    def result(self) -> Chunks:
        self.join()
        if self._error:
            raise self._error
        return self._chunks


def one_ahead(chunks: Chunks, has_spare_core: Callable[[], bool]) -> Chunks:
    """The same chunks. Where a core is idle, it makes the next few while the reader works on the last."""
    while not has_spare_core():
        if (chunk := next(chunks, None)) is None:
            return
        yield chunk
        del chunk
    task = _Task(_some(chunks))
    try:
        while made := list(task.result()):
            stop_if_abandoned()
            task = _Task(_some(chunks))
            yield from made
    finally:
        task.finish()


def _some(chunks: Chunks) -> Chunks:
    size = 0
    while size < CHUNK_BYTES and (chunk := next(chunks, None)):
        size += len(chunk[1]) + 1024  # Empty ones count too, so that it soon ends.
        yield chunk


def read_spans(
    index: AccessIndex, stored: StoredBytes, demand: Demand, share: Callable[[], tuple[int, int]] | None = None
) -> Chunks:
    """With a `share` of threads and memory, the reader is taken to want all that follows."""
    tasks: deque[_Task] = deque()
    span, reached, history = 0, 0, b""

    def point() -> Point:
        return index.point(span, history if reached == index.offsets[span] else b"")

    try:
        while True:
            span = max(span, first := index.span_at(demand.start))
            while tasks and tasks[0].end <= first:
                tasks.popleft().join()
            stop, (width, memory) = (index.size, share()) if share else (demand.stop, (1, CHUNK_BYTES))
            # Long runs spare calls and copies, and short ones keep threads evenly busy.
            most = min(memory // width, CHUNK_BYTES if width > 1 else _LONGEST_HELD)
            # One more than the cores, as the first has ended by the time that its chunks are read.
            while width > 1 and len(tasks) <= width and (end := _run_end(index, span, stop, most)) > span:
                tasks.append(_Task(_held_run(index, stored, point(), end), end))
                span = end
            if tasks:
                yield from tasks[0].result()
                tasks.popleft()
                continue
            if span == index.count:
                break
            if (end := _run_end(index, span, stop, most)) > span:
                chunks = _held_run(index, stored, point(), end)
            else:
                chunks = _streamed(index.codec, stored, demand, point(), int(index.offsets[end := span + 1]))
            for offset, chunk in chunks:
                # A copy, as the reader may write to the chunk.
                reached, history = offset + len(chunk), bytes(chunk[-HISTORY_BYTES:])
                yield offset, chunk
                del chunk
                if demand.start >= index.offsets[end]:
                    break
            span = end
    finally:
        for task in tasks:
            task.finish()
    # The stream's own checksum was verified when it was indexed, and must still be the same.
    stored.at(max(stored.size - 1, 0), 1)
    yield index.size, b""
    demand.broken = index.broken


def _run_end(index: AccessIndex, first: int, stop: int, most: int) -> int:
    """The end of the spans from `first` on to decompress at once. Nearly all of each is before `stop`."""
    if first == index.count:
        return first
    start, end = index.offsets[first : first + 2].tolist()
    if max(end - start, (index.bits[first + 1] - index.bits[first]) // 8) > _LONGEST_HELD:
        return first
    if stop < end - (end - start) // 8:
        return first
    # libdeflate cannot enter at a member's header, so the file's first span goes alone.
    last = index.span_at(min(stop, start + most + most // 8)) if first else 0
    return last if last > first and index.bits[last] - index.bits[first] <= 8 * _LONGEST_HELD else first + 1


def _held_run(index: AccessIndex, stored: StoredBytes, point: Point, end: int) -> Chunks:
    """This reads the file now, so any thread may take the chunks."""
    bit = int(index.bits[end])
    held = stored.until(point.bit // 8, min(bit // 8 + 1, stored.size))
    return _at_once(index.codec, held, point, bit, int(index.offsets[end]))


def _at_once(codec: str, stored: StoredBytes, point: Point, bit: int, end: int) -> Chunks:
    """By libdeflate where it can, as that is the quickest. It cannot stream, nor go on to another member."""
    if point.history is not None:
        import deflate

        data = stored.at(point.bit // 8, stored.size)
        whole: list[bytes | memoryview] = [lead_in(point.history, point.bit, data[0]), data[1:]]
        if bit // 8 < stored.size:
            whole[1:] = data[1:-1], lead_out(bit, data[-1])
        with contextlib.suppress(deflate.DeflateError):
            content = deflate.deflate_decompress(b"".join(whole), size := len(point.history) + end - point.offset)
            if len(content) == size:
                yield point.offset, memoryview(content)[len(point.history) :]
                return
    yield from _streamed(codec, stored, Demand(), point, end)


def _streamed(codec: str, stored: StoredBytes, demand: Demand, point: Point, end: int) -> Chunks:
    reached = point.offset
    for offset, chunk in Stream(stored, codec, demand, end).chunks(point):
        reached = offset + len(chunk)
        yield offset, chunk
    if reached < end:
        raise Mismatch
