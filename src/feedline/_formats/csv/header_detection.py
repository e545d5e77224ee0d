"""Whether a row of cells looks like names or like values, going by the rows below it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TypeAlias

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
