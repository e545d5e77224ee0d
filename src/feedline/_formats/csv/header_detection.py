"""Telling the header of a CSV file from the values below it, and from a title or comments above it."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from feedline._formats.csv.scanner import Place

Cells: TypeAlias = Sequence[str]

MISSING = ["", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "\\N"]
NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
_KINDS = {
    "number": re.compile(rf"{NUMBER}|[+-]?\d[\d.]*,\d+|(?i:[+-]?(nan|inf|infinity)|true|false)"),
    "date or code": re.compile(
        r"[\d\W]*\d(T\d[\d\W]*Z?|[\W])?|(?=.*\d)[0-9a-fA-F-]{8,}"
        r"|[\d\W]*\d:\d\d(\s?[AaPp][Mm])?( [A-Z]{3,4}([+-][\d:]+)?)?"
    ),
    "address": re.compile(r"\S+@\S+|\w+://\S+|\S+\.(?i:jpe?g|png|tiff?|bmp|wav|flac|mp[34]|txt|npy|json|xml)"),
    "sentence": re.compile(r"(?s:(\S+\s+){3}.+)"),
}
_YEAR = r"(1[89]|20)\d\d"
_ENDED = r"(?s:.+)[.!?。！？]"
# More than these would only take time.
_MOST_CHARACTERS = 200
_MOST_COLUMNS = 64
# Values seldom count up from 0 for this long.
_LONG_COUNT = 9
# Values such as #fff begin with the mark too, but have no space after it.
_SPACED_MARK = re.compile(rb'"?(#+|//)([ \r\n]|$)|##')


def _kind(cell: str) -> str | None:
    """None for a plain word or two, as most names are. Texts such as `img_12` that differ in digits are one kind."""
    cell = cell[:_MOST_CHARACTERS]
    known = next((kind for kind, pattern in _KINDS.items() if pattern.fullmatch(cell)), None)
    return known or (shape if "0" in (shape := re.sub(r"\d+", "0", cell)) else None)


def _columns(row: Cells, below: Sequence[Cells]) -> Iterator[tuple[str, list[str], str | None]]:
    """Each filled cell, the filled cells below it, and the kind that most of those are."""
    # Files that were joined repeat their header.
    others = [other for other in below if len(other) == len(row) and other != row]
    for cell, *column in ([text.strip() for text in texts] for texts in zip(row[:_MOST_COLUMNS], *others)):
        column = [text for text in column if text not in MISSING and text != "?"]
        if column and cell not in MISSING and cell != "?":
            kinds = list(map(_kind, column))
            usual = max(kinds, key=kinds.count)
            yield cell, column, usual if 2 * kinds.count(usual) > len(kinds) else None


def heads_numbers(row: Cells, below: Sequence[Cells]) -> bool:
    """Whether a word stands over a column of numbers or dates."""
    return any(
        usual in ("number", "date or code") and _kind(cell) not in ("number", "date or code") and _has_letter(cell)
        for cell, _, usual in _columns(row, below)
    )


def _has_letter(cell: str) -> bool:
    return any(map(str.isalpha, cell))


def _mostly(pattern: str, column: Cells) -> bool:
    return 2 * sum(bool(re.fullmatch(pattern, text)) for text in column) > len(column)


def looks_like_values(row: Cells, below: Sequence[Cells]) -> bool:
    """False where nothing tells, as among columns of words that never recur."""
    cells, columns = [cell.strip() for cell in row], list(_columns(row, below))
    numbers = [cell for cell in cells if re.fullmatch(NUMBER, cell)]
    counted = [text for cell, column, _ in columns if cell in numbers for text in column]
    # pandas numbers the columns that have no names, and leaves its index's name empty.
    if numbers == list(map(str, range(len(numbers)))) and (
        cells == ["", *numbers]
        or (len(numbers) > 2 and not all(map(str.isdigit, counted)))
        or _LONG_COUNT < len(numbers) < len(cells)
    ):
        return False
    if len(numbers) == len(cells):
        return True
    # An amount under a year may lie among the years by chance.
    years = all(re.fullmatch(_YEAR, cell) for cell in numbers) and not any(
        _mostly(_YEAR, column) for cell, column, _ in columns if cell in numbers
    )
    if not columns:
        return bool(numbers) and not years
    if all(re.fullmatch(_ENDED, cell) and _mostly(_ENDED, column) for cell, column, _ in columns):
        return True
    return not heads_numbers(row, below) and any(
        cell in column or (usual is not None and _kind(cell) == usual)
        for cell, column, usual in columns
        if not (years and cell in numbers)
    )


def looks_like_names(row: Cells) -> bool:
    """Whether the cells are short, different words, with nothing of a sentence's punctuation."""
    names = [cell for cell in row if cell]
    return len(set(names)) == len(names) and all(
        re.fullmatch(r"[^\s,;|!]+( [^\s,;|!]+){0,3} ?", name) and _has_letter(name) for name in names
    )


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
