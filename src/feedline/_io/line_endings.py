"""Telling a file whose lines end with CR from a file of LFs that has stray CRs in its text."""

from __future__ import annotations

import re

from feedline._io.decompression import DecompressingReader

_READ_BYTES = 64 << 10
_MOST_READS = 64
_RETURNS_TO_A_FEED = 100


def first_text(path: str, compression: str | None, encoding: str) -> str:
    """The start of a file: 64 KiB, or more if that has no LF."""
    with DecompressingReader(path, compression) as content:
        pieces = [content.read(_READ_BYTES)]
        while len(pieces[-1]) == _READ_BYTES and b"\n" not in pieces[-1] and len(pieces) < _MOST_READS:
            pieces.append(content.read(_READ_BYTES))
    return b"".join(pieces).decode(encoding, "replace")


def ends_lines_with_cr(text: str) -> bool:
    """Whether nearly all the line breaks are lone CRs. An editor may have added one LF at the end."""
    if "\r" not in text:
        return False
    returns = sum(len(run) for run, feed in re.findall(r"(\r+)(\n?)", text) if not feed)
    return returns > max(text.count("\n"), _RETURNS_TO_A_FEED * text.rstrip("\n").count("\n"))
