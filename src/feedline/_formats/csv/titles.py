"""Telling the header of a CSV file from a title or comments above it."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection
from typing import NamedTuple

from feedline._formats.csv.header_detection import heads_numbers, looks_like_names, looks_like_values
from feedline._formats.csv.scanner import Place

# Values such as #fff begin with the mark too, but have no space after it.
_SPACED_MARK = re.compile(rb'"?(#+|//)([ \r\n]|$)|##')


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


def below_comments(rows: list[Row]) -> Top:
    """For a file with no header, where only a comment that cannot be a row is passed over."""
    comments = list(itertools.takewhile(lambda row: _SPACED_MARK.match(row.text), rows[:-1]))
    width = len(rows[len(comments)].cells)
    return Top(0 if any(len(row.cells) == width for row in comments) else len(comments))


def _by_shape(rows: list[Row]) -> Top:
    if not (number := _rows_above(rows)):
        return Top(0)
    header, above, below = rows[number], rows[number - 1], cells_below(rows, number)
    width, titles = len(header.cells), [row for row in rows[:number] if not row.is_comment]
    several = [row for row in titles if row.filled > 1]
    told = heads_numbers(header.cells, below)
    named = looks_like_names([cell.strip() for cell in header.cells]) or (told and all(map(_is_prose, several)))
    if not named and (several or (titles and not below)):
        # More likely a header over rows that do not fit it, which are refused when they are due.
        return Top(0)
    if looks_like_values(header.cells, below):
        # One filled cell is as likely a row whose other values are missing.
        if above.filled == 1 and width > 1 and not above.is_comment:
            return Top(number, False)
        # NumPy and others write the header as a comment.
        if len(above.cells) == width or (above.filled > 1 and not above.is_comment and not _is_prose(above)):
            return Top(number - 1)
        return Top(number, not titles)
    if not titles:
        could_name = len(above.cells) == width and (width > 1 or (number == 1 and len(above.text.split()) < 3))
        if told or not could_name:
            return Top(number)
        return Top(number - 1) if number > 1 and not _is_prose(above) else Top(number, False)
    if width == 1:
        return Top(number, False) if told and not several else Top(0)
    if told:
        return Top(number, all(row.filled != width or _is_prose(row) for row in several))
    plain = all(len(row.cells) != width and (_is_apart(rows, number) or _is_prose(row)) for row in several)
    # A lone word in lower case is as likely the name of one column, whose values hold the delimiter.
    name = any(row.filled == 1 and re.fullmatch(r"[a-z_]+", row.cells[0]) for row in titles)
    return Top(number, plain and not name and looks_like_names(header.cells))


def _rows_above(rows: list[Row]) -> int:
    """How many rows come before a table that most of the others belong to."""
    body = list(itertools.dropwhile(lambda row: row.is_comment, rows)) or rows
    widths = [len(row.cells) for row in reversed(body)]
    width = max(widths, key=widths.count)
    # A title may have more lines than a short table, which must then stand out.
    last = len(rows) - len(list(itertools.takewhile(widths[0].__eq__, widths)))
    if width == 1 and widths[0] > 1 and 0 < last < len(rows) - 1 and _stands_out(rows, last):
        return last
    wide = any(row.filled > 1 for row in body if len(row.cells) == width)
    for number, row in enumerate(rows if width else ()):
        outside = len(row.cells) != width or (wide and row.filled == 1 and row.cells[0].strip())
        if not outside and (row is rows[-1] or not _is_remark(rows, number)):
            return number if 2 * sum(len(row.cells) == width for row in rows[number:]) > len(rows) - number else 0
    return 0


def _stands_out(rows: list[Row], number: int) -> bool:
    """Whether a row is names, with numbers below it or a blank line above."""
    cells = rows[number].cells
    return looks_like_names(cells) and (heads_numbers(cells, cells_below(rows, number)) or _is_apart(rows, number))


def _is_apart(rows: list[Row], number: int) -> bool:
    return rows[number - 1].end.line < rows[number].place.line


def _is_prose(row: Row) -> bool:
    """Whether it was cut where a sentence has a comma, or after a label such as `Source:`."""
    labelled = [cell.endswith(":") for cell in row.cells] == [True, False]
    return labelled or any(cell.startswith(" ") for cell in row.cells[1:])


def _is_remark(rows: list[Row], number: int) -> bool:
    """Whether a row that has the table's width by chance seems to be none of it."""
    row, following, below = rows[number], rows[number + 1], cells_below(rows, number + 1)
    if looks_like_values(row.cells, [following.cells, *below]) and not _is_prose(row):
        return False
    if _SPACED_MARK.match(row.text):
        return True
    if following.is_comment and len(following.cells) == len(row.cells):
        return False
    if looks_like_values(following.cells, below):
        return False
    if len(row.cells) < 2:
        return number == 0 and len(row.text.split()) > 2 and heads_numbers(following.cells, below)
    if len(following.cells) != len(row.cells):
        return row.is_comment or (_is_prose(row) and not _is_prose(following))
    if heads_numbers(following.cells, below) and looks_like_names(following.cells):
        # A header may have a row of units below it, or a first row with a word among its numbers.
        return row.is_comment or _is_prose(row) or row.filled < following.filled - 1 or _has_date(row)
    worded = not all(re.fullmatch(r" ?[a-z_\d]*", cell) for cell in row.cells)
    return worded and _is_prose(row) and looks_like_names(following.cells)


def _has_date(row: Row) -> bool:
    return any(re.search(r"\b(19|20)\d\d\b", cell) for cell in row.cells)
