"""Compressing the files that we write, in spans that can each be read without those before."""

from __future__ import annotations

import struct
import sys
from collections.abc import Callable

from zlib_ng import zlib_ng

from feedline._io.parallel import for_each_file
from feedline._settings import settings

WRITTEN_CODECS = ("gzip", "zstd")
"""Those that every writer of a stream offers. A repaired file keeps any codec that is read."""

_HEADERS = {"gzip": b"\x1f\x8b\x08\0\0\0\0\0\0\x03", "zlib": b"\x78\x9c"}
_CHECKSUMS = {"gzip": zlib_ng.crc32, "zlib": zlib_ng.adler32}
_LARGE_WRITE_BYTES = 64 << 10


class Compressor:
    """Passes bytes on to `write`, compressed unless the codec is None, and in few calls.

    gzip and zlib are one stream with a full flush after each span, as some readers stop after one member. The others
    have a frame for each span. The output depends on the bytes alone: not on the time, a name, the threads, or how
    they were split between calls.
    """

    def __init__(self, write: Callable[[memoryview], object], codec: str | None) -> None:
        self._write, self._codec, self._span_bytes = write, codec or "", settings.span_bytes
        self._pending, self._size = bytearray(), 0
        self._update_checksum = _CHECKSUMS.get(self._codec)
        self._checksum = self._update_checksum(b"") if self._update_checksum else 0

    def write(self, data: memoryview) -> None:
        if not self._codec and not self._pending and len(data) >= _LARGE_WRITE_BYTES:
            self._write(data)
            return
        spans = []
        while len(data) > (room := self._span_bytes - len(self._pending)):
            spans.append(memoryview(self._pending + data[:room]) if self._pending else data[:room])
            self._pending, data = bytearray(), data[room:]
        self._pending += data
        if spans:
            self._pass_on(spans, last=False)

    def finish(self) -> None:
        self._pass_on([memoryview(self._pending)], last=True)
        if self._codec == "gzip":
            self._write(memoryview(struct.pack("<II", self._checksum, self._size % (1 << 32))))
        elif self._codec == "zlib":
            self._write(memoryview(struct.pack(">I", self._checksum)))

    def _pass_on(self, spans: list[memoryview], *, last: bool) -> None:
        if self._update_checksum:
            header = b"" if self._size else _HEADERS[self._codec]
            self._write(memoryview(b"".join([header, *for_each_file(lambda span: _deflate(span, last), spans)])))
            for span in spans:
                self._checksum, self._size = self._update_checksum(span, self._checksum), self._size + len(span)
        elif self._codec:
            self._write(memoryview(b"".join(for_each_file(lambda span: _frame(span, self._codec), spans))))
        else:
            for span in spans:
                self._write(span)


def _deflate(span: memoryview, last: bool) -> bytes:
    stream = zlib_ng.compressobj(wbits=-zlib_ng.MAX_WBITS)
    return stream.compress(span) + stream.flush(zlib_ng.Z_FINISH if last else zlib_ng.Z_FULL_FLUSH)


def _frame(span: memoryview, codec: str) -> bytes:
    """With a checksum, and with its size where the format has one."""
    if codec == "bzip2":
        import bz2

        return bz2.compress(span)
    if codec == "xz":
        import lzma

        return lzma.compress(span)
    if codec == "lz4":
        import lz4.frame

        return bytes(lz4.frame.compress(span, content_checksum=True))
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    return zstd.compress(span, options={zstd.CompressionParameter.checksum_flag: True})
