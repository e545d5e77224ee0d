"""Inflating a small gzip file at once, which takes less time than streaming it and far less than indexing it."""

from __future__ import annotations

from collections.abc import Generator

from feedline._core import empty
from feedline._io.decompressors import HEAD_BYTES
from feedline._io.files import File
from feedline._settings import settings

_MAGIC, _GZIP_HEADER_BYTES, _HAS_NAME = b"\x1f\x8b\x08", 10, 8
_CRC_NEUTRAL = b"\x9d\x0a\xd9\x6d" * 65
"""Their CRC-32 is 0, so putting them first leaves that of any content as it is.

No damage to one byte of a member's size can add their number to it.
"""
_HEADER_AND_STORED_BLOCK = _MAGIC + bytes(7) + b"\0\x04\x01\xfb\xfe" + _CRC_NEUTRAL
_held_whole: set[File] = set()
"""The files whose content is in memory. Hundreds of interleaved ones must not all be."""


def at_once(file: File) -> Generator[tuple[int, memoryview], None, bool]:
    """The content as one chunk, if the file is one sound member that is small enough to hold."""
    if not HEAD_BYTES < file.size <= settings.ahead_bytes or len(_held_whole) >= 2 * settings.threads:
        return False
    _held_whole.add(file)
    try:
        if (content := _inflate_whole(file)) is None:
            return False
        yield 0, content
        return True
    finally:
        _held_whole.discard(file)


def _inflate_whole(file: File) -> memoryview | None:
    """By libdeflate, which takes a third less time than zlib-ng. It cannot stream, nor tell where damage lies."""
    import deflate

    size, head = int.from_bytes(file.read_at(file.size - 4, 4), "little"), file.read_at(0, HEAD_BYTES)
    start = {0: _GZIP_HEADER_BYTES, _HAS_NAME: head.find(0, _GZIP_HEADER_BYTES) + 1}.get(head[3])
    if not (start and head.startswith(_MAGIC)) or not 0 < size <= settings.ahead_bytes:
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
