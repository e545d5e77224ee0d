"""Telling the header of a CSV file from a title or comments above it."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection
from typing import NamedTuple

from feedline._formats.csv.likeness import heads_numbers, looks_like_names, looks_like_values
from feedline._formats.csv.scanner import Place


class Row(NamedTuple):
    cells: list[str]
    """Empty if its quotes are bad."""
    text: bytes
    place: Place
    end: Place

    @property
    def is_comment(self) -> bool:
        return self.text.lstrip(b'"').startswith((b"#", b"//"))

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


class Top(NamedTuple):
    """Which of the first rows the table begins with."""

    row: int
    certain: bool = True


def folded(name: str) -> str:
    return " ".join(name.casefold().split())


def matches(row: Row, expected: Collection[str]) -> int:
    return len(set(map(folded, row.cells)) & set(map(folded, expected)))


def cells_below(rows: list[Row], number: int) -> list[list[str]]:
    return [row.cells for row in rows[number + 1 :]]


def find_top(rows: list[Row], expected: Collection[str]) -> Top:
    """By the names that are expected if any row has them, and otherwise by the shapes of the rows."""
    top, found = _by_shape(rows), [matches(row, expected) for row in rows]
    if not any(found):
        return top
    if found[top.row] == max(found) and (top.certain or not found[0]):
        return Top(top.row)
    number = found.index(max(found))
    # Rows of the table's width may be values, as in a file that was sorted with its header.
    full = [row for row in rows[:number] if not row.is_comment and row.filled >= rows[number].filled]
    plain = len(full) < 2 and not any(looks_like_values(row.cells, cells_below(rows, number)) for row in full)
    if found[0] and ((full and not plain) or found[number] == found[0]):
        return Top(0)
    return Top(number, plain and (not full or found[number] > 1 or rows[0].is_comment))


def _by_shape(rows: list[Row]) -> Top:
    if not (number := _rows_above(rows)):
        return Top(0)
    header, above, below = rows[number], rows[number - 1], cells_below(rows, number)
    width, titles = len(header.cells), [row for row in rows[:number] if not row.is_comment]
    several = [row for row in titles if row.filled > 1]
    if (several or (titles and not below)) and not looks_like_names([cell.strip() for cell in header.cells]):
        # More likely a header over rows that do not fit it, which are refused when they are due.
        if not (below and all(map(_is_prose, several)) and heads_numbers(header.cells, below)):
            return Top(0)
    if looks_like_values(header.cells, below):
        # NumPy and others write the header as a comment.
        if len(above.cells) == width or (above.filled > 1 and not above.is_comment and not _is_prose(above)):
            return Top(number - 1)
        return Top(number, not titles)
    told = heads_numbers(header.cells, below)
    if not titles:
        could_name = len(above.cells) == width and (width > 1 or (number == 1 and len(above.text.split()) < 3))
        if told or not could_name:
            return Top(number)
        return Top(number - 1) if number > 1 and not _is_prose(above) else Top(number, False)
    if width == 1:
        return Top(0)
    if told:
        return Top(number, all(row.filled != width or _is_prose(row) for row in several))
    apart = above.end.line < header.place.line
    plain = all(len(row.cells) != width and (apart or _is_prose(row)) for row in several)
    # A lone word in lower case is as likely the name of one column, whose values hold the delimiter.
    name = any(re.fullmatch(rb"[a-z_]+\s*", row.text) for row in titles)
    return Top(number, plain and not name and looks_like_names(header.cells))


def _rows_above(rows: list[Row]) -> int:
    """How many rows come before a table that most of the others belong to."""
    body = list(itertools.dropwhile(lambda row: row.is_comment, rows)) or rows
    widths = [len(row.cells) for row in reversed(body)]
    width = max(widths, key=widths.count)
    # A title may have more lines than a short table, which must then stand out.
    last = len(rows) - len(list(itertools.takewhile(widths[0].__eq__, widths)))
    if width == 1 and widths[0] > 1 and 0 < last < len(rows) - 1 and looks_like_names(rows[last].cells):
        if heads_numbers(rows[last].cells, cells_below(rows, last)) or rows[last - 1].end.line < rows[last].place.line:
            return last
    wide = any(row.filled > 1 for row in body if len(row.cells) == width)
    for number, row in enumerate(rows if width else ()):
        outside = len(row.cells) != width or (wide and row.filled == 1 and row.cells[0].strip())
        if not outside and (row is rows[-1] or not _is_remark(rows, number)):
            return number if 2 * sum(len(row.cells) == width for row in rows[number:]) > len(rows) - number else 0
    return 0


def _is_prose(row: Row) -> bool:
    """Whether it was cut where a sentence has a comma."""
    return any(cell.startswith(" ") for cell in row.cells[1:])


def _is_remark(rows: list[Row], number: int) -> bool:
    """Whether a row that has the table's width by chance seems to be none of it."""
    row, following, below = rows[number], rows[number + 1], cells_below(rows, number + 1)
    if looks_like_values(row.cells, [following.cells, *below]) and not _is_prose(row):
        return False
    if row.is_comment and re.match(rb'"?(#+|//)(\s|$)|##', row.text):
        return True
    if following.is_comment and len(following.cells) == len(row.cells):
        return False
    if len(row.cells) < 2 or looks_like_values(following.cells, below):
        return False
    if len(following.cells) != len(row.cells):
        return row.is_comment or (_is_prose(row) and not _is_prose(following))
    if heads_numbers(following.cells, below) and looks_like_names(following.cells):
        # A header may have a row of units below it, or a first row with a word among its numbers.
        return row.is_comment or _is_prose(row) or row.filled < following.filled - 1 or _has_date(row)
    worded = not all(re.fullmatch(r" ?[a-z_\d]*", cell) for cell in row.cells)
    return worded and _is_prose(row) and looks_like_names(following.cells)


def _has_date(row: Row) -> bool:
    return any(re.search(r"\b(19|20)\d\d\b", cell) for cell in row.cells)
