"""Entering and leaving a deflate stream at a block, which starts at any bit, with libraries that take only bytes."""

from __future__ import annotations

import functools
import struct
from typing import Any

HISTORY_BYTES = 32 << 10
"""How far back a block can refer."""
LONGEST_HEADER = 1024

# A dynamic block with no content. Its length is odd, so some number of them ends at any bit of a byte.
_EMPTY_BLOCK, _EMPTY_BITS = 0x4D5FF10000000000081C004, 91
_LAST_BLOCK = b"\x03\0"
_MARK = bytes(b"\xa7\x13\xe2\x5c"[byte * byte // 7 % 4] for byte in range(128))


def _stored(content: bytes) -> bytes:
    """A stored block, from its length on."""
    return struct.pack("<HH", len(content), len(content) ^ 0xFFFF) + content


def _spliced(before: int, bits: int, after: int, size: int) -> bytes:
    return (before & (1 << bits) - 1 | after << bits).to_bytes(size, "little")


def lead_in(history: bytes, bit: int, byte: int) -> bytes:
    """To stand for the `byte` in which a block starts. It makes a raw stream whose content begins with the history."""
    count = bit * pow(_EMPTY_BITS, -1, 8) % 8
    blocks, bits = sum(_EMPTY_BLOCK << _EMPTY_BITS * number for number in range(count)), _EMPTY_BITS * count
    return b"\0" + _stored(history) + _spliced(blocks, bits, byte >> bit % 8, bits // 8 + 1)


def lead_out(bit: int, byte: int) -> bytes:
    """To stand for the `byte` in which a block starts. It ends the stream before that block."""
    return _spliced(byte, bit % 8, 0, 1 + (bit % 8 > 5)) + _stored(b"") + _LAST_BLOCK


@functools.cache
def _dynamic_mark() -> bytes:
    from zlib_ng import zlib_ng

    stream = zlib_ng.compressobj(wbits=-15, strategy=zlib_ng.Z_HUFFMAN_ONLY)
    return stream.compress(_MARK) + stream.flush()


def content_before(member: Any, bit: int, data: memoryview) -> bytes | None:
    """If a block does start at this bit, the content before it that `member` has yet to give.

    `member` has been fed all before `data`, whose first byte has the bit. A copy of it is fed a block of ours of the
    same type in that place, and only a decompressor that awaits a block makes of that what it holds.
    """
    from zlib_ng import zlib_ng

    is_dynamic = int.from_bytes(data[:2], "little") >> bit % 8 & 4
    # A stored block may have been marked final before its padding, and then no second one comes out.
    block = _dynamic_mark() if is_dynamic else _stored(_MARK[:-1]) + b"\0" + _stored(_MARK[-1:])
    bits = int.from_bytes(block, "little") << (0 if is_dynamic else 3)
    try:
        content: bytes = member.copy().decompress(_spliced(data[0], bit % 8, bits, len(block) + 1))
    except zlib_ng.error:  # type: ignore[misc]
        return None
    # Within a stored block, our length comes out as content.
    return content[: -len(_MARK)] if content.endswith(_MARK) and not content.endswith(block[:4] + _MARK) else None


def needs_history(bit: int, data: memoryview) -> bool:
    """False at a full flush, if `data` goes on for long enough to show that."""
    from zlib_ng import zlib_ng

    if data[1:5] != _stored(b""):
        return True
    try:
        content = zlib_ng.decompressobj(-15).decompress(lead_in(b"", bit, data[0]) + data[1:], HISTORY_BYTES)
    except zlib_ng.error:  # type: ignore[misc]
        return True
    return len(content) < HISTORY_BYTES
