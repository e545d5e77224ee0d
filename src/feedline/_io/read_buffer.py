"""A moving view of the content of a file of records, compressed or not."""

from __future__ import annotations

from feedline._core import empty
from feedline._io.compression import Inflater
from feedline._io.files import File
from feedline._io.limits import LARGEST_RECORD

# A few bytes of the other codecs can hold almost any number of zeros.
_MOST_INFLATION, _ANY_SIZE = {None: 1, "gzip": 1032, "zlib": 1032}, 1 << 60
_TRUSTED_BYTES = 16 << 20


class ReadBuffer:
    """`data` is the content from `offset` on, as far as it has been read. Views of it stay valid for ever."""

    def __init__(self, file: File, codec: str | None, most_held: int) -> None:
        """`most_held` is enough for the largest record, and for the headers around it."""
        self.codec, self._most_held = codec, most_held
        self.data = self._room = memoryview(b"")
        """`_room` starts with `data`, and goes on to the end of its buffer."""
        self.offset = 0
        self.broken: str | None = None
        """Why the compressed stream ended where it did, if that is not its proper end."""
        self._file = file
        self._inflater = Inflater(file, self.codec) if self.codec else None
        self._ended = False
        self.most_content = file.size * _MOST_INFLATION[self.codec] if self.codec in _MOST_INFLATION else _ANY_SIZE
        """No file of this size holds more."""

    def close(self) -> None:
        """Stop the threads that decompress ahead."""
        if self._inflater:
            self._inflater.close()

    def may_reach(self, offset: int) -> bool:
        """False if the content is surely shorter than this."""
        if self._ended:
            return offset <= self.offset + len(self.data)
        return offset <= self.most_content

    def fill(self, size: int) -> bool:
        """Read on until `data` has this many bytes. False if the content ends first, or no record takes so many."""
        while (held := len(self.data)) < size and not self._ended:
            # A length is no reason to allocate: only bytes that are really there are.
            most = max(2 * held, _TRUSTED_BYTES) if self._inflater else self.most_content - self.offset
            if (wanted := min(size, most, self._most_held)) <= held:
                break
            if self._inflater and (in_place := self._inflater.extend(held, wanted)):
                self.data = self._room = in_place
                continue
            if len(room := self._room) < wanted:
                # With room to spare, reading a little more needs no copy.
                self._room = room = empty(min(wanted + wanted // 4, most)).data
                room[:held] = self.data
            if self._inflater:
                held += self._inflater.readinto(room[held:wanted])
                self.data, self._ended, self.broken = room[:held], held < wanted, self._inflater.broken
            else:
                self._file.fill(self.offset + held, room[held:wanted])
                self.data = room[:wanted]
        return len(self.data) >= size

    def move_to(self, offset: int) -> None:
        """Go forward. A compressed file whose content is shorter is left at its end."""
        if self._inflater and offset > (end := self.offset + len(self.data)):
            reached = end if self._ended else self._inflater.move_to(offset)
            offset, self._ended, self.broken = reached, reached < offset, self._inflater.broken
        self._drop(offset)

    def _drop(self, offset: int) -> None:
        passed = min(offset - self.offset, len(self.data))
        self.offset, self.data, self._room = offset, self.data[passed:], self._room[passed:]

    def peek(self, offset: int, size: int) -> bytes:
        """Bytes from `offset` or later, without moving. In a compressed file, it sees one largest record far."""
        start = offset - self.offset
        if not self.may_reach(offset):
            return b""
        if not self._inflater:
            return self._file.read_at(offset, size)
        if len(self.data) < start + size <= self._most_held:
            # Filling copies what is held, so the steps grow with it.
            self.fill(start + size + max(1 << 20, len(self.data) // 8))
        return bytes(self.data[start : start + size])

    def ends_at(self, offset: int) -> bool:
        """Whether the content ends exactly there, which must be past `offset`."""
        return len(self.peek(offset - 1, 2)) == 1

    def move_to_end(self) -> None:
        """Pass the rest of the content. Inflating it only tells its size, which is not worth a long wait."""
        self.move_to(min(self.most_content, self.offset + LARGEST_RECORD))
        if self.fill(1):
            self._drop(self.most_content)
            self._ended = True
