"""Finding the lines of a file without decoding them."""

from __future__ import annotations

import codecs
import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from feedline._columns.column import Array
from feedline._io.compression import DecompressingReader
from feedline._io.decompressors import HEAD_BYTES
from feedline._io.limits import LONGEST_LINE, amount
from feedline._io.magic import WRAPPERS, identify
from feedline._io.text_encoding import encoding_error, ends_lines_with_cr, first_text
from feedline._settings import settings
from feedline.errors import CorruptRecordError, FeedlineError

_FIRST_BYTES = 64 << 10
_WIDEST_UNIT = 4
_TOO_LONG = f"the line is longer than the limit of {amount(LONGEST_LINE)}, and nothing after it can be read"
_BREAK_IT = "Break it into shorter lines; if it is one JSON array, `jq -c '.[]'` does that"
# UTF-32 comes first, as its mark begins like that of UTF-16.
_MARKS = {name: "\ufeff".encode(name) for name in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8")}


class LineSpan(NamedTuple):
    """Consecutive lines. Line i, with its ending, lies in `data` from bounds[i] to bounds[i + 1]."""

    data: bytes
    bounds: Array
    blank: Array
    line: int
    """The number of the first, from 0."""
    offset: int
    encoding: str | None
    """With its byte order settled, so that each line decodes alone."""


def scan_lines(
    path: str,
    compression: str | None,
    encoding: str | None,
    line: int = 0,
    offset: int = 0,
    keep_spaces: bool = False,
    returns: bool | None = None,
) -> Iterator[LineSpan]:
    """The lines from a given one on. With no encoding, only LF ends a line, and a byte order mark is data.

    `returns` says whether a lone CR ends a line. By default the start of the file tells, once such a CR is met.
    """

    @functools.cache
    def cr_ends_lines() -> bool:
        return ends_lines_with_cr(first_text(path, compression, encoding or "")) if returns is None else returns

    with DecompressingReader(path, compression) as content:
        data = content.read(HEAD_BYTES)
        if encoding and not data:
            encoding = "ascii"  # There is nothing to decode, and no mark to settle the byte order.
        elif encoding:
            if kind := identify(data, WRAPPERS):
                raise FeedlineError(f"{path}: it looks like {kind[0]}", kind[1])
            encoding, mark_bytes = _resolve_encoding(path, data, encoding)
            offset = max(offset, mark_bytes)
        content.move_to(offset)
        data, size, ended = data[offset:], _FIRST_BYTES, False
        while not ended:
            # A long line doubles the read, so that it is searched only a few times.
            wanted = min(max(min(size, settings.block_bytes), len(data)), LONGEST_LINE + _WIDEST_UNIT - len(data))
            held = len(data)
            data += content.read(wanted)
            size, ended = max(size, min(wanted * 4, settings.block_bytes)), len(data) - held < wanted
            bounds, blank = _split(
                data, encoding, cr_ends_lines, final=ended and not content.broken, keep_spaces=keep_spaces
            )
            if (bounds[1] if len(blank) else len(data)) > LONGEST_LINE:
                raise CorruptRecordError(path, line, offset, _TOO_LONG, _BREAK_IT)
            if len(blank):
                yield LineSpan(data, bounds, blank, line, offset, encoding)
            data, line, offset = data[bounds[-1] :], line + len(blank), offset + int(bounds[-1])
    if content.broken:
        raise CorruptRecordError(path, line, offset, content.broken)


def _resolve_encoding(path: str, head: bytes, encoding: str) -> tuple[str, int]:
    """The encoding with its byte order, and the size of the file's byte order mark."""
    name = codecs.lookup(encoding).name.removesuffix("-sig")
    for marked, mark in _MARKS.items():
        if head.startswith(mark):
            if marked.startswith(name):
                return marked, len(mark)
            raise encoding_error(f"{path}: line 1", encoding, f"it has the byte order mark of {marked[:6]}")
    if name in ("utf-16", "utf-32"):
        raise encoding_error(f"{path}: line 1", encoding, f"no byte order mark tells {name}-le from {name}-be")
    # UTF-16 with no mark often passes for UTF-8, with a NUL beside each letter.
    wide = b"\0\0" in (head[0:4:2], head[1:4:2]) or head.partition(b"\n")[2].startswith(b"\0")
    if wide and len("\n".encode(name)) == 1:
        raise encoding_error(f"{path}: line 1", encoding, "it has NUL bytes, as UTF-16 and binary files do")
    return name, 0


def _split(
    data: bytes, encoding: str | None, cr_ends_lines: Callable[[], bool], *, final: bool, keep_spaces: bool
) -> tuple[Array, Array]:
    """The bounds of the complete lines, and which are empty or, unless `keep_spaces`, hold only spaces and tabs."""
    width = len("\n".encode(encoding or "ascii"))
    lf, cr, space, tab = np.frombuffer("\n\r \t".encode(encoding or "ascii"), f"u{width}")
    # A file that ends in the middle of a unit still has a last line, which then fails to decode.
    padded = data + b"\xff" * (-len(data) % width) if final else data
    units = np.frombuffer(padded, f"u{width}", len(padded) // width)
    ending = units == lf
    if encoding and b"\r" in data:
        lone = (units[:-1] == cr) & ~ending[1:]
        if lone.any() and cr_ends_lines():
            ending[:-1] |= lone
    if final:
        ending[-1:] = True
    bounds = np.concatenate([[0], np.flatnonzero(ending) + 1])
    first = units[bounds[:-1]]
    blank = (first == lf) | (first == cr)
    spaces = (lf, cr) if keep_spaces else (lf, cr, space, tab)
    # A line that begins with CR is surely blank only if LF comes next.
    doubtful = (first == cr) & (units[np.minimum(bounds[:-1] + 1, bounds[1:] - 1)] != lf)
    if doubtful.any() or (not keep_spaces and ((first == space) | (first == tab)).any()):
        whole = units[: bounds[-1]]
        visible = functools.reduce(np.logical_and, (whole != unit for unit in spaces))
        blank = ~np.logical_or.reduceat(visible, bounds[:-1])
    return np.minimum(bounds * width, len(data)), blank
