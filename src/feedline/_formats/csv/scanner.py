"""Finding the rows of a CSV file without parsing their cells."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from feedline._columns.column import Array
from feedline._core import csv, empty
from feedline._io.compression import DecompressingReader
from feedline._io.limits import LONGEST_LINE, amount
from feedline.errors import CorruptRecordError

_LEAST_BYTES = 64 << 10
_LETTER = b"\xff"
_TOO_LONG = f"the row is longer than the limit of {amount(LONGEST_LINE)}, and nothing after it can be read"
_SHORTEN = "Shorten it, or keep such data in TFRecord or Parquet"
# Bytes that do not decode become bytes that are not UTF-8, so that only their own row fails.
KEEP_INVALID = "feedline-keep-invalid"
codecs.register_error(KEEP_INVALID, lambda error: ("\udcff", getattr(error, "end", 0)))


class Dialect(NamedTuple):
    """How the text is cut into rows and cells. The core takes these in this order."""

    separator: str
    """The delimiter, and then a space if one follows each delimiter. A quote after that space opens a cell too."""
    quoting: bool
    backslash: bool
    """Whether a backslash within quotes escapes a quote or a backslash."""
    returns: bool
    """Whether a lone CR ends a line."""
    wary: bool
    """Whether quotes count as bad where they would make one row of lines that look like rows."""


class Place(NamedTuple):
    """Where a row begins. All count from 0, and the offset is in the text as UTF-8."""

    record: int
    offset: int
    line: int


class RecordSpan(NamedTuple):
    """Consecutive rows. `starts` and `lines` count from `place`, and end with where the next span begins."""

    data: Array
    starts: Array
    lines: Array
    place: Place

    @property
    def rows(self) -> int:
        return len(self.starts) - 1


def place_after(first: Place, starts: Array, lines: Array, rows: int) -> Place:
    return Place(first.record + int(rows), first.offset + int(starts[rows]), first.line + int(lines[rows]))


class Utf8Text:
    """A file's text from an offset on, as UTF-8."""

    def __init__(self, content: DecompressingReader, encoding: str, offset: int) -> None:
        self._content = content
        self._decoder = None if encoding == "utf-8" else codecs.getincrementaldecoder(encoding)(KEEP_INVALID)
        self._unwanted = offset if self._decoder else 0
        self.ended = False
        content.move_to(offset - self._unwanted)

    def append_to(self, held: Array, size: int) -> Array:
        """A copy of `held`, and then what the next `size` bytes of the file give, which may be nothing."""
        data = empty(len(held) + size)
        data[: len(held)] = held
        count = self._content.readinto(data[len(held) :].data)
        self.ended, data = count < size, data[: len(held) + count]
        if not self._decoder:
            return data
        text = self._decoder.decode(data[len(held) :].tobytes(), self.ended).encode("utf-8", "surrogatepass")
        wanted, self._unwanted = text[self._unwanted :], max(self._unwanted - len(text), 0)
        return np.concatenate([held, np.frombuffer(wanted, np.uint8)])


def empty_rows(dialect: Dialect, columns: int) -> re.Pattern[bytes]:
    """Finds, with the line end before it, a line that has a cell for each column and only spaces in them."""
    delimiter, end = re.escape(dialect.separator[0]), r"[\r\n]" if dialect.returns else r"\n"
    spaces = "[" + " \t".replace(dialect.separator[0], "") + "]"
    cells = f"{spaces}+" if columns == 1 else f"(?:{spaces}*{delimiter}){{{columns - 1}}}{spaces}*"
    return re.compile(rf"({end}){cells}(?=\r*(?:{end}|\Z))".encode())


def find_rows(
    data: Array, dialect: Dialect, last: bool, most: int, kept: re.Pattern[bytes] | None
) -> tuple[Array, Array]:
    """The core's `find_rows`, but the `empty_rows` that are `kept` do not count as blank."""
    starts, lines = csv.find_rows(data, dialect, last, most)
    if kept is None or lines[-1] == len(starts) - 1:
        return starts, lines
    # The core is shown a copy in which they have a letter.
    text, count = kept.subn(lambda found: found[1].ljust(len(found[0]), _LETTER), b"\n" + data.tobytes())
    return csv.find_rows(np.frombuffer(text, np.uint8)[1:], dialect, last, most) if count else (starts, lines)


def scan_rows(
    path: str,
    encoding: str,
    dialect: Dialect,
    place: Place,
    rows_wanted: Callable[[float], int],
    compression: str | None = "auto",
    keep_blank: bool = False,
    kept: re.Pattern[bytes] | None = None,
) -> Iterator[RecordSpan]:
    """The rows from `place` on. `rows_wanted` is told about how many bytes a row has.

    Blank lines are no rows, and lie in the data between those. With `keep_blank`, a span may hold nothing else.
    """
    with DecompressingReader(path, compression) as content:
        text = Utf8Text(content, encoding, place.offset)
        data, row_bytes, stuck = np.empty(0, np.uint8), None, False
        while len(data) or not text.ended:
            most = rows_wanted(row_bytes or 256)
            # A long row doubles the read, so that it is searched only a few times.
            short = len(data) + 1 if stuck else int(most * (row_bytes or 0) * 1.03) + 1 - len(data)
            if short > 0 and not text.ended:
                wanted = max(min(short, LONGEST_LINE - len(data)), _LEAST_BYTES)
                data = text.append_to(data, wanted)
            last = text.ended and len(data) <= LONGEST_LINE
            starts, lines = find_rows(data[:LONGEST_LINE], dialect, last and not content.broken, most, kept)
            span = RecordSpan(data[: starts[-1]], starts, lines, place)
            if span.rows or (keep_blank and len(span.data)):
                yield span
            if span.rows:
                row_bytes = int(starts[-1] - starts[0]) / span.rows
            elif last:
                break
            elif not starts[-1] and len(data) > LONGEST_LINE:
                raise CorruptRecordError(path, place.record, place.offset, _TOO_LONG, _SHORTEN)
            data, place, stuck = data[starts[-1] :], place_after(place, starts, lines, span.rows), not span.rows
    if content.broken:
        raise CorruptRecordError(path, place.record, place.offset, content.broken)
