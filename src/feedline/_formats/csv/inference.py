"""Choosing the types of CSV columns from their cells. This imports pyarrow."""

from __future__ import annotations

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from feedline._columns.schema import Field
from feedline._formats.csv.cells import PLAIN, all_match, parse_values, without
from feedline._formats.csv.header_detection import MISSING, NUMBER

# Both int64 and float64 keep these, so they need no parsing.
_SHORT_WHOLE = r"0|-?[1-9]\d{0,14}"
_PROBED_CELLS = 64


def odd_one_out(pieces: list[Any], decimal: str) -> str | None:
    """The first cell that is not a number, if at least half of those that are filled are."""
    texts = without(_joined(pieces), MISSING).drop_null()
    number = NUMBER.replace(r"\.", f"[{decimal}]")
    odd = texts.filter(pc.invert(pc.match_substring_regex(texts, rf"^\s*{number}\s*$")))
    return str(odd[0].as_py().decode(errors="replace")) if 0 < 2 * len(odd) <= len(texts) else None


def has_decimal_commas(pieces: list[Any]) -> bool:
    """Whether the cells are numbers such as 1,5 or 1.234,5."""
    seen = Inference(",")
    seen.add([pc.replace_substring_regex(piece, r"\.(\d{3})", r"\1") for piece in pieces])
    return seen.type == "float64"


class Inference:
    """The type of a column, as its cells come in."""

    def __init__(self, decimal: str) -> None:
        self._decimal = decimal
        self.possible = list(PLAIN)
        """The types other than str that keep every cell so far."""
        self._blank, self._missing = True, True

    @property
    def type(self) -> str | None:
        """The first of int64, float64, bool and str that keeps all the cells. None if they are all empty."""
        return None if self._blank else self.possible[0] if self.possible and not self._missing else "str"

    def add(self, pieces: list[Any]) -> None:
        if not self.possible:
            return
        try:
            texts = _joined(pieces).cast(pa.string())
        except pa.ArrowInvalid:
            self.possible, self._blank = [], False
            return
        # A few cells rule most types out.
        for some in texts[:_PROBED_CELLS], texts:
            self._blank = self._blank and all_match(some, r"\s*")
            if len(some) and self.possible and all_match(some, _SHORT_WHOLE):
                self.possible, self._missing = [name for name in self.possible if name != "bool"], False
            else:
                self.possible = [name for name in self.possible if self._keeps(name, some)]

    def _keeps(self, name: str, texts: Any) -> bool:
        try:
            values = parse_values(texts, Field(name), self._decimal, plain=True)
        except ValueError:
            return False
        self._missing = self._missing and values.null_count == len(texts)
        return True


def _joined(pieces: list[Any]) -> Any:
    return pa.chunked_array([chunk for piece in pieces for chunk in piece.chunks], pa.binary())
