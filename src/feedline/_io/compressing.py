"""Compressing the files that we write."""

from __future__ import annotations

from collections.abc import Callable

from zlib_ng import zlib_ng

_WINDOW_BITS = {"gzip": 31, "zlib": 15}
_WRITTEN_BYTES = 1 << 20


class Deflater:
    """Passes bytes on to `write`, compressed unless the codec is None, and in few calls.

    The output depends on the bytes alone: not on the time, a name, or how they were split between calls.
    """

    def __init__(self, write: Callable[[memoryview], object], codec: str | None) -> None:
        self._write = write
        self._pending = bytearray()
        self._stream = zlib_ng.compressobj(wbits=_WINDOW_BITS[codec]) if codec else None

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
