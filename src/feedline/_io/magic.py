"""Telling by its first bytes what a file is, so that a refusal can say so."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TypeAlias

from feedline.errors import Hint

Kind: TypeAlias = tuple[str, Hint | str]
"""What a file is, and what to do about it."""

VARINT = rb"[\x80-\xff]{0,9}[\0-\x7f]"
"""A regular expression for a variable-length integer of protobuf or Snappy."""

_DECOMPRESS = "it is damaged or was compressed twice, so see what its own program makes of it"
_SNAPPY = "Snappy data", "decompress it first, or have it written with zstd or gzip"
# Hadoop's and TensorFlow's Snappy files have no magic number. A block has its packed size, its own, and a literal.
_SNAPPY_BLOCK = rb"(?s)(\0...)(%b)(.)" % VARINT

WRAPPERS: dict[bytes, Kind] = {
    rb"PK\x03\x04": ("a zip archive", "unpack it first"),
    rb"\x28\xb5\x2f\xfd": ("zstd data", _DECOMPRESS),
    rb"BZh[1-9]1AY&SY.{0,64}[\0-\x08]": ("bzip2 data", _DECOMPRESS),
    rb"\xfd7zXZ\0": ("xz data", _DECOMPRESS),
    rb"\x04\x22\x4d\x18": ("lz4 data", _DECOMPRESS),
    rb"\x02\x21\x4c\x18": ("lz4 data in the legacy format", "decompress it first"),
    rb"\xff\x06\0\0sNaPpY|\x82SNAPPY\0": _SNAPPY,
    rb"version https://git-lfs": ("a Git LFS pointer", "run `git lfs pull` to fetch the data"),
}
"""Files that hold or point to the data, and that no reader opens. No real text starts like one."""


def identify(head: bytes, kinds: Mapping[bytes, Kind]) -> Kind | None:
    found = next((kind for pattern, kind in kinds.items() if re.match(pattern, head, re.DOTALL)), None)
    return found or (_SNAPPY if _is_bare_snappy(head) else None)


def _is_bare_snappy(head: bytes) -> bool:
    """Hadoop puts the size of what was written before the blocks that hold it, and TensorFlow puts nothing."""
    for start, most in (4, int.from_bytes(head[:4], "big")), (0, 1 << 24):
        if block := re.match(_SNAPPY_BLOCK, head[start:]):
            packed, size = int.from_bytes(block[1], "big"), varint_value(block[2])
            # Snappy shrinks nothing 32 times, and adds at most a sixth.
            if 0 < size <= most and size / 32 < packed <= 32 + size * 7 / 6 and not block[3][0] & 3:
                return True
    return False


def varint_value(data: bytes) -> int:
    return sum((byte & 0x7F) << 7 * index for index, byte in enumerate(data))
