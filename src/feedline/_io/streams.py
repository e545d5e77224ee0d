"""Decompressing from an access point on, through members and frames, in bounded memory and up to any damage."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

from feedline._core import compressed
from feedline._io.decompressors import HEAD_BYTES, by_magic, decompressor, detect
from feedline._io.deflate_blocks import LONGEST_HEADER, content_before, lead_in
from feedline._io.stored_bytes import StoredBytes

Chunks: TypeAlias = Iterator[tuple[int, bytes | memoryview]]
"""Content, with the offset of each chunk. They may overlap, and leave out what is no longer wanted."""

ENDLESS = 1 << 62
# A call must win the GIL back each time that its output doubles, so large ones are quicker, but hold more memory.
CHUNK_BYTES = 2 << 20
_LEAST_CHUNK, _SEARCH_BYTES = 8 << 10, 16 << 10
# More content than the bits can hold that zlib takes in before it needs them.
_MARGIN_BYTES = 2 << 10
_FRAME_INPUT, _QUICK_REPLAY = 256 << 10, 4 << 20
# bzip2 checks a block after giving it, so each must come out in one call.
_BZIP2_INPUT, _BZIP2_OUTPUT = 16 << 10, 48 << 20
TRAILER_BYTES = {"gzip": 8, "zlib": 4}
"""Of the codecs that hold deflate blocks."""


@dataclass
class Demand:
    """What a reader waits for, by which chunks are sized and skipped."""

    start: int = 0
    stop: int = ENDLESS
    broken: str | None = None
    """Set if the chunks end before the stream's proper end, to say why."""


class Point(NamedTuple):
    """An access point. With no history, a member or frame starts there."""

    offset: int = 0
    bit: int = 0
    history: bytes | None = None


class Observer(Protocol):
    """Collects the access points of a stream that is read from its start."""

    due: int
    """The least offset in the content at which the next can lie."""

    def searches(self, position: int) -> tuple[bool, int]:
        """Whether deflate blocks count at this place in the file, and for how many bytes that holds."""

    def member(self, offset: int, position: int) -> None: ...

    def content(self, chunk: bytes) -> None: ...

    def block(self, offset: int, bit: int, pending: bytes) -> None:
        """`pending` is the content before it that has not been shown yet."""


class _Broken(Exception):
    """What is wrong with a stream."""


class Stream:
    """Gives chunks up to `end` in the content."""

    def __init__(
        self, stored: StoredBytes, codec: str, demand: Demand, end: int = ENDLESS, observer: Observer | None = None
    ) -> None:
        self._stored, self._codec, self._demand, self._end, self._observer = stored, codec, demand, end, observer
        self._position = self._offset = self._searched = 0
        self._ratio = 1.0

    def chunks(self, point: Point) -> Chunks:
        self._offset, self._position = point.offset, point.bit // 8
        try:
            if point.history is not None:
                start, (member, damage) = 0, decompressor("deflate")
                member.decompress(lead_in(point.history, point.bit, self._stored.at(self._position, 1)[0]))
                self._position += 1
                yield from self._inflate(member, damage)
                self._position += TRAILER_BYTES[self._codec]
            while self._offset < self._end and (start := self._pass_zeros()) < self._stored.size:
                if self._observer:
                    self._observer.member(self._offset, start)
                yield from (self._inflate if self._codec in TRAILER_BYTES else self._frame)(*decompressor(self._codec))
        except _Broken as error:
            self._demand.broken = f"the {self._codec} stream {self._other_bytes(start) or error}"

    def _pass_zeros(self) -> int:
        """Tapes, `dd conv=sync` and some archivers pad a member with them."""
        while self._position and bytes(self._stored.at(self._position, 1)) == b"\0":
            padded = bytes(self._stored.at(self._position, 64 << 10))
            self._position += len(padded) - len(padded.lstrip(b"\0"))
        return self._position

    def _other_bytes(self, start: int) -> str | None:
        head = bytes(self._stored.at(start, HEAD_BYTES, HEAD_BYTES)) if start else b""
        if not head or (by_magic(head) or detect(head)) == self._codec:
            return None
        return f"is followed by {self._stored.size - start} bytes that are not {self._codec}"

    def _room(self) -> int:
        return min(max(self._demand.stop - self._offset, _LEAST_CHUNK), CHUNK_BYTES, self._end - self._offset)

    def _input_for(self, room: int) -> int:
        """Input that is left over is copied, so take about what fills the output."""
        return int(room * self._ratio) + 1024

    def _inflate(self, member: Any, damage: Any) -> Generator[tuple[int, bytes], None, None]:
        most, start = ENDLESS, (self._position, self._offset)
        while not member.eof and (room := self._room()) > 0:
            room, size, bit = self._next_step(self._observer, room) if self._observer else (room, ENDLESS, None)
            # A member may be tiny, and all that follows it is copied too.
            size = min(size, most, self._input_for(room), 8 * (self._position - start[0]) + (64 << 10))
            data, before = self._stored.at(self._position, size), member.copy()
            try:
                chunk = member.decompress(data, room)
            except damage as error:
                # A call that fails takes its output with it, so close in on the damage by halves.
                member, most = before, len(data) // 2
                if most:
                    continue
                raise _Broken(f"is damaged ({error}), and nothing after that can be read") from None
            if not (chunk or data or member.eof) and self._position >= self._stored.size:
                raise _Broken("is cut short")
            self._position += len(data) - len(member.unused_data if member.eof else member.unconsumed_tail)
            self._offset += len(chunk)
            self._ratio = (self._position - start[0] + 1) / (self._offset - start[1] + 1)
            if self._observer:
                self._observer.content(chunk)
                if bit is not None and bit // 8 == self._position and len(chunk) < room and not member.eof:
                    self._searched = bit + 1
                    if (pending := content_before(member, bit, self._stored.at(self._position, 2, 2))) is not None:
                        self._observer.block(self._offset + len(pending), bit, pending)
            yield self._offset - len(chunk), chunk

    def _next_step(self, observer: Observer, room: int) -> tuple[int, int, int | None]:
        """The most output and input that pass no access point, and a bit where one may follow that input."""
        if (gap := observer.due - _MARGIN_BYTES - self._offset) > 0:
            return min(room, gap), ENDLESS, None
        searches, size = observer.searches(self._position)
        if not searches:
            return room, size, None
        wanted, base = (size := min(size, _SEARCH_BYTES)) + LONGEST_HEADER, 8 * self._position
        data = self._stored.at(self._position, wanted, wanted)
        bit = compressed.find_block(data, max(self._searched - base, 0), stop := 8 * min(size, len(data)))
        self._searched = max(self._searched, base + bit)
        return room, bit // 8, base + bit if bit < stop else None

    def _frame(self, frame: Any, damage: Any) -> Generator[tuple[int, bytes], None, None]:
        start, fed, suspect, step = (self._position, self._offset), self._position, ENDLESS, ENDLESS
        while not frame.eof and (room := self._room()) > 0:
            size = min(self._input_for(room), 8 * (self._position - start[0]) + (64 << 10), _FRAME_INPUT)
            size, room = (_BZIP2_INPUT, _BZIP2_OUTPUT) if self._codec == "bzip2" else (size, room)
            size = min(size, suspect - self._position if self._position < suspect else step)
            if data := self._stored.at(self._position, size if frame.needs_input else 0):
                fed, self._position = self._position, self._position + len(data)
            try:
                chunk = frame.decompress(data, room)
            except damage as error:
                if step == 1:
                    raise _Broken(f"is damaged ({error}), and nothing after that can be read") from None
                # That call's output is lost, and these cannot be copied. So start again, and take smaller steps there.
                step = max(min(step, self._position - fed) // 32, 1) if fed - start[0] < _QUICK_REPLAY else 1
                frame, suspect, (self._position, self._offset) = decompressor(self._codec)[0], fed, start
                continue
            if not (chunk or data or frame.eof) and frame.needs_input and self._position >= self._stored.size:
                raise _Broken("is cut short")
            self._offset += len(chunk)
            if chunk:
                self._ratio = min((self._position - start[0]) / (self._offset - start[1]), 1)
                yield self._offset - len(chunk), chunk
        self._position -= len(frame.unused_data or b"")
