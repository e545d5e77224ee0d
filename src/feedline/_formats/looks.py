"""Telling by its first bytes what a file is, so that a refusal can say so."""

from __future__ import annotations

import re

WRAPPERS = {
    rb"PK\x03\x04": "a zip archive; unpack it first",
    rb"\x28\xb5\x2f\xfd": "zstd data; decompress it first",
    rb"BZh[1-9]1AY&SY": "bz2 data; decompress it first",
    rb"\xfd7zXZ\0": "xz data; decompress it first",
    rb"\x04\x22\x4d\x18": "lz4 data; decompress it first",
    rb"version https://git-lfs": "a Git LFS pointer; run `git lfs pull` to fetch the data",
}
"""Files that hold or point to the data, and that no reader opens. No real text starts like one."""


def look_of(head: bytes, looks: dict[bytes, str]) -> str | None:
    return next((look for pattern, look in looks.items() if re.match(pattern, head, re.DOTALL)), None)
