"""gzip and zlib: knowing them by their content, and streaming through them in bounded memory."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from feedline._core import empty
from feedline._io.decompressors import HEAD_BYTES as HEAD_BYTES
from feedline._io.decompressors import decompressor, detect
from feedline._io.files import File
from feedline._settings import settings

_WINDOW_BITS = {"gzip": 31, "zlib": 15}
_GZIP_MAGIC = b"\x1f\x8b\x08"
# A call must win the GIL back each time that its output doubles, so large ones are quicker, but hold more memory.
_FIRST_INPUT_BYTES, _OUTPUT_BYTES = 256 << 10, 4 << 20
_GZIP_HEADER_BYTES, _HAS_NAME = 10, 8
_CRC_NEUTRAL = b"\x9d\x0a\xd9\x6d" * 65
"""Their CRC-32 is 0, so putting them first leaves that of any content as it is.

No damage to one byte of a member's size can add their number to it.
"""
_HEADER_AND_STORED_BLOCK = _GZIP_MAGIC + bytes(7) + b"\0\x04\x01\xfb\xfe" + _CRC_NEUTRAL
_held_whole: set[File] = set()
"""The files whose content is in memory. Hundreds of interleaved ones must not all be."""


def _zlib_ng() -> Any:
    from zlib_ng import zlib_ng

    return zlib_ng


def parse_codec(compression: str | None, *names: str) -> str | None:
    """Check a `compression` argument: gives one of the names, or None."""
    name = compression.lower() if isinstance(compression, str) else compression
    if name in (None, "", "none"):
        return None
    if name not in names:
        raise ValueError(f"compression must be {', '.join(map(repr, names))} or None; got {compression!r:.60}")
    return name


class Inflater:
    """The content of a compressed file, whose members or joined streams read as one, up to any damage."""

    def __init__(self, file: File, codec: str) -> None:
        self._chunks = (_inflate if codec in _WINDOW_BITS else _decompress)(file, codec)
        self._chunk, self._taken = memoryview(b""), 0
        self.broken: str | None = None
        """Why the stream ended where it did, if that is not its proper end."""

    def take(self, size: int) -> Iterator[memoryview]:
        """The next bytes, which are fewer only at the end."""
        while size > 0:
            try:
                if self._taken == len(self._chunk):
                    self._chunk, self._taken = memoryview(b""), 0
                    self._chunk = memoryview(next(self._chunks))
            except StopIteration as end:
                self.broken = self.broken or end.value
                return
            taken = self._chunk[self._taken : self._taken + size]
            self._taken, size = self._taken + len(taken), size - len(taken)
            yield taken

    def extend(self, held: int, size: int) -> memoryview | None:
        """`size` writable bytes that begin with the last `held` taken. None, taking nothing, if that needs a copy."""
        start = self._taken - held
        if start < 0 or start + size > len(self._chunk) or self._chunk.readonly:
            return None
        self._taken = start + size
        return self._chunk[start : self._taken]

    def readinto(self, out: memoryview) -> int:
        """Like `take`, into a buffer. Gives the number of bytes."""
        done = 0
        for chunk in self.take(len(out)):
            # NumPy copies without the GIL.
            np.frombuffer(out, np.uint8, len(chunk), done)[:] = chunk
            done += len(chunk)
        return done


def _inflate(file: File, codec: str) -> Generator[bytes | memoryview, None, str | None]:
    """Returns what is wrong, if it stops at damage."""
    # glibc maps each large chunk afresh, at a page fault for every 4 KiB, until something larger has been freed.
    np.empty(3 * _OUTPUT_BYTES, np.uint8)
    zlib_ng, position, buffer = _zlib_ng(), 0, np.empty(min(file.size, _OUTPUT_BYTES), np.uint8).data
    while (start := position) < file.size:
        member, step, most = zlib_ng.decompressobj(_WINDOW_BITS[codec]), _FIRST_INPUT_BYTES, _OUTPUT_BYTES
        while not member.eof:
            file.seek(position)
            data, before = buffer[: file.readinto(buffer[: min(step, most)])], member.copy()
            try:
                chunk = member.decompress(data, _OUTPUT_BYTES)
            except zlib_ng.error as error:
                # A call that fails takes its output with it, so close in on the damage by halves.
                member, most = before, len(data) // 2
                if most:
                    continue
                return _explain(file, codec, start, f"is damaged ({error}), and nothing after that can be read")
            if not (chunk or data or member.eof):
                return _explain(file, codec, start, "is cut short")
            used = len(data) - len(member.unused_data if member.eof else member.unconsumed_tail)
            # Input that is left over is read again, so take about what fills the output.
            position, step = position + used, min(8 * step, used * _OUTPUT_BYTES // (len(chunk) + 1) + HEAD_BYTES)
            yield chunk
            # Only now, as many readers want just the first bytes.
            if (
                0 < position == used
                and codec == "gzip"
                and not member.eof
                and (yield from _rest_at_once(file, len(chunk)))
            ):
                return None
        # Tapes, `dd conv=sync` and some archivers pad a member with zeros.
        while file.read_at(position, 1) == b"\0":
            padded = file.read_at(position, _FIRST_INPUT_BYTES)
            position += len(padded) - len(padded.lstrip(b"\0"))
    return None


def _decompress(file: File, codec: str) -> Generator[bytes | memoryview, None, str | None]:
    position = 0
    while (start := position) < file.size:
        (stream, damage), made, given, careful = decompressor(codec), 0, 0, file.size
        while not stream.eof:
            size = 1 if position >= careful else min(careful - position, 64 << 10)
            data = file.read_at(position, size) if stream.needs_input else b""
            if data:
                fed, position = position, position + len(data)
            try:
                chunk = stream.decompress(data, 1 << 20)
            except damage as error:
                if careful < file.size:
                    return _explain(file, codec, start, f"is damaged ({error}), and nothing after that can be read")
                stream, made, careful, position = decompressor(codec)[0], 0, fed, start
                continue
            if not (chunk or data or stream.eof) and stream.needs_input and position == file.size:
                return _explain(file, codec, start, "is cut short")
            if (made := made + len(chunk)) > given:
                yield chunk[given - made :]
                given = made
        position -= len(stream.unused_data or b"")
        while file.read_at(position, 1) == b"\0":
            padded = file.read_at(position, _FIRST_INPUT_BYTES)
            position += len(padded) - len(padded.lstrip(b"\0"))
    return None


def _rest_at_once(file: File, start: int) -> Generator[memoryview, None, bool]:
    """The content from `start` on, if the file is one sound gzip member that is small enough to hold."""
    if not _FIRST_INPUT_BYTES < file.size <= settings.ahead_bytes or len(_held_whole) >= 2 * settings.threads:
        return False
    _held_whole.add(file)
    try:
        if (content := _inflate_whole(file)) is None:
            return False
        yield content[start:]
        return True
    finally:
        _held_whole.discard(file)


def _inflate_whole(file: File) -> memoryview | None:
    """By libdeflate, which takes a third less time than zlib-ng. It cannot stream, nor tell where damage lies."""
    import deflate

    size, head = int.from_bytes(file.read_at(file.size - 4, 4), "little"), file.read_at(0, HEAD_BYTES)
    start = {0: _GZIP_HEADER_BYTES, _HAS_NAME: head.find(0, _GZIP_HEADER_BYTES) + 1}.get(head[3])
    if not start or not 0 < size <= settings.ahead_bytes:
        return None
    # It ignores whatever follows the first member. So the content gets some more bytes, which only the size at the
    # file's very end is made to count: a member that ends anywhere else then fails.
    data, size = empty(len(_HEADER_AND_STORED_BLOCK) + file.size - start).data, size + len(_CRC_NEUTRAL)
    data[: len(_HEADER_AND_STORED_BLOCK)] = _HEADER_AND_STORED_BLOCK
    file.seek(start)
    file.readinto(data[len(_HEADER_AND_STORED_BLOCK) :])
    data[-4:] = size.to_bytes(4, "little")
    try:
        return memoryview(deflate.gzip_decompress(data, size))[len(_CRC_NEUTRAL) :]
    except deflate.DeflateError:
        return None


def _explain(file: File, codec: str, start: int, reason: str) -> str:
    if start and detect(file.read_at(start, HEAD_BYTES)) != codec:
        return f"the {codec} stream is followed by {file.size - start} bytes that are not {codec}"
    return f"the {codec} stream {reason}"


class DecompressingReader(AbstractContextManager["DecompressingReader"]):
    """Reads a file's content forwards, inflating it if need be."""

    def __init__(self, path: str, compression: str | None) -> None:
        self._file = File(path)
        self.codec = compression
        if compression == "auto":
            # zlib's header is too short to tell from data.
            found = detect(self._file.read_at(0, HEAD_BYTES), path)
            self.codec = None if found == "zlib" else found
        self._inflater = Inflater(self._file, self.codec) if self.codec else None
        self.offset = 0

    @property
    def broken(self) -> str | None:
        return self._inflater.broken if self._inflater else None

    def __exit__(self, *details: object) -> None:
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
            self.offset += sum(map(len, self._inflater.take(offset - self.offset)))
        else:
            self.offset = max(self.offset, min(offset, self._file.size))
