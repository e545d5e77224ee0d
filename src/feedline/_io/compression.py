"""gzip and zlib: knowing them by their content, and streaming through them in bounded memory."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from feedline._io.files import File

HEAD_BYTES = 4096
"""What `detect` should be shown."""

_WINDOW_BITS = {"gzip": 31, "zlib": 15}
_GZIP_MAGIC = b"\x1f\x8b\x08"
_USUAL_ZLIB_HEADERS = (b"\x78\x01", b"\x78\x9c", b"\x78\xda")
# Each call means winning the GIL back, so large ones are quicker.
_INPUT_BYTES, _OUTPUT_BYTES = 1 << 20, 2 << 20
_WRITTEN_BYTES = 1 << 20


class BrokenStreamError(Exception):
    """A compressed file can be read no further. Readers report it as damage to the record that it cuts."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.problem = problem


def _zlib_ng() -> Any:
    from zlib_ng import zlib_ng

    return zlib_ng


def parse_codec(compression: str | None, *, auto: bool) -> str | None:
    """Check a `compression` argument: gives "gzip", "zlib", None, or "auto" where that is allowed."""
    names = ["auto", *_WINDOW_BITS] if auto else list(_WINDOW_BITS)
    name = compression.lower() if isinstance(compression, str) else compression
    if name in (None, "", "none"):
        return None
    if name not in names:
        raise ValueError(f"compression must be {', '.join(map(repr, names))} or None; got {compression!r:.60}")
    return name


def detect(head: bytes) -> str | None:
    """The codec of a file that starts with these bytes."""
    if head.startswith(_GZIP_MAGIC):
        return "gzip"
    if head.startswith(_USUAL_ZLIB_HEADERS):
        return "zlib"
    if len(head) < 8 or head[0] & 0x8F != 8 or int.from_bytes(head[:2], "big") % 31:
        return None
    # Text can start like the rarer zlib headers ("x^", "HK"), so these must also inflate.
    zlib_ng = _zlib_ng()
    trial = zlib_ng.decompressobj()
    try:
        trial.decompress(head)
    except zlib_ng.error:
        return None
    return "zlib" if trial.eof or len(head) >= HEAD_BYTES else None


class Inflater(io.RawIOBase):
    """The content of a compressed file, whose members or joined streams read as one.

    It gives every byte that comes before any damage, and then raises BrokenStreamError. Closing it closes the file.
    """

    def __init__(self, file: File, codec: str) -> None:
        self._file = file
        self._chunks = _inflate(file, codec)
        self._chunk = memoryview(b"")

    def readinto(self, buffer: Any) -> int:
        if not self._chunk:
            self._chunk = memoryview(next(self._chunks, b""))
        view = memoryview(buffer).cast("B")[: len(self._chunk)]
        view[:] = self._chunk[: len(view)]
        self._chunk = self._chunk[len(view) :]
        return len(view)

    def readable(self) -> bool:
        return True

    def close(self) -> None:
        self._file.close()
        super().close()


def _inflate(file: File, codec: str) -> Iterator[bytes]:
    # glibc maps each large chunk afresh, at a page fault for every 4 KiB, until something larger has been freed.
    np.empty(4 * _OUTPUT_BYTES, np.uint8)
    position = given = 0
    if codec == "gzip" and file.read_at(3, 1) < b"\x20":  # GzipFile would overlook reserved flags, which zlib refuses.
        from zlib_ng import gzip_ng

        # This sizes its output at once, whereas decompressobj grows it, and must win the GIL back at every step.
        reader = gzip_ng.GzipFile(fileobj=file, mode="rb")  # type: ignore[no-untyped-call]
        with reader, contextlib.suppress(EOFError, gzip_ng.BadGzipFile, _zlib_ng().error):
            while True:
                file.seek(position)  # Others may read the file meanwhile.
                if not (chunk := reader.read1(_OUTPUT_BYTES)):
                    return
                position, given = file.tell(), given + len(chunk)
                yield chunk
    # After damage this starts again, as a call that fails takes its output with it.
    for chunk in _inflate_up_to_damage(file, codec):
        if len(chunk) > given:
            yield chunk[given:]
        given = max(given - len(chunk), 0)


def _inflate_up_to_damage(file: File, codec: str) -> Iterator[bytes]:
    zlib_ng = _zlib_ng()
    position, unused = 0, b""
    while (start := position - len(unused)) < file.size:
        member, step = zlib_ng.decompressobj(_WINDOW_BITS[codec]), _INPUT_BYTES
        while not member.eof:
            if not unused:
                unused = file.read_at(position, _INPUT_BYTES)
                position += len(unused)
            before = member.copy()
            try:
                chunk = member.decompress(unused[:step], _OUTPUT_BYTES)
            except zlib_ng.error as error:
                # Close in on the damage by halves.
                member, step = before, step // 2
                if step:
                    continue
                reason = f"is damaged ({error}), and nothing after that can be read"
                raise BrokenStreamError(_explain(file, codec, start, reason)) from None
            if not (chunk or unused or member.eof):
                raise BrokenStreamError(_explain(file, codec, start, "is cut short"))
            unused = (member.unused_data if member.eof else member.unconsumed_tail) + unused[step:]
            yield chunk
        # Tapes, `dd conv=sync` and some archivers pad a member with zeros.
        unused = unused.lstrip(b"\0")
        while not unused and (fed := file.read_at(position, _INPUT_BYTES)):
            position, unused = position + len(fed), fed.lstrip(b"\0")


def _explain(file: File, codec: str, start: int, reason: str) -> str:
    if start and detect(file.read_at(start, HEAD_BYTES)) != codec:
        return f"the {codec} stream is followed by {file.size - start} bytes that are not {codec}"
    return f"the {codec} stream {reason}"


class Deflater:
    """Passes bytes on to `write`, compressed unless the codec is None, and in few calls.

    The output depends on the bytes alone: not on the time, a name, or how they were split between calls.
    """

    def __init__(self, write: Callable[[memoryview], object], codec: str | None) -> None:
        self._write = write
        self._pending = bytearray()
        self._stream = _zlib_ng().compressobj(wbits=_WINDOW_BITS[codec]) if codec else None

    def write(self, data: memoryview) -> None:
        if not self._stream and not self._pending and len(data) >= _WRITTEN_BYTES // 16:
            self._write(data)
            return
        # What zlib-ng makes of its input depends on how that is split, so it is always split alike.
        while len(data) >= (room := _WRITTEN_BYTES - len(self._pending)):
            self._pending += data[:room]
            data = data[room:]
            self._pass_on()
        self._pending += data

    def finish(self) -> None:
        self._pass_on()
        if self._stream:
            self._write(memoryview(self._stream.flush()))

    def _pass_on(self) -> None:
        chunk, self._pending = self._pending, bytearray()
        self._write(memoryview(self._stream.compress(chunk) if self._stream else chunk))
