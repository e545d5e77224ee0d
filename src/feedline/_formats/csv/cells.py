"""The cells of CSV rows: parsing them, and choosing their types. This imports pyarrow."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from feedline._columns.arrow import coerce_column, coerce_columns, stored_from_arrow
from feedline._columns.block import Block, insert_error_rows
from feedline._columns.column import Array
from feedline._columns.schema import TEXT_TYPES, Field, Schema
from feedline._columns.text import Stored
from feedline._core import csv
from feedline._formats.csv.header_detection import MISSING, NUMBER
from feedline._formats.csv.scanner import Dialect
from feedline._io.limits import LONGEST_QUOTED_CELL, MOST_CSV_COLUMNS, amount
from feedline._io.text_encoding import NAME_ENCODING
from feedline.errors import Hint, InvalidValueError, SchemaError

_NOT_FINITE = r"(?i:[+-]?(nan|inf|infinity))"
_WHOLE = r"[+-]?\d+(\.0*)?"
_THOUSANDS = r"^\s*[+-]?[1-9]\d{0,2}\.000\s*$"
# What an inferred type takes: nothing that is more likely a code than a number, or that the type would round.
_PLAIN = {
    "int64": r"0|-?[1-9]\d*",
    "float64": rf"-?(0|[1-9]\d{{0,14}})|-?((0|[1-9]\d*)\.\d*|\.\d+)([eE][+-]?\d+)?|-?\d[eE][+-]?\d+|{_NOT_FINITE}",
    "bool": r"(?i:true|false)",
}
PLAIN_QUOTES = Hint("if the quotes in this file are plain text, pass quoting=False", "csv_plain_quotes")
# Both int64 and float64 keep these, so they need no parsing.
_SHORT_WHOLE = r"0|-?[1-9]\d{0,14}"
_PROBED_CELLS = 64
_TEXT = "S"


def split_row(text: Array, dialect: Dialect) -> list[str]:
    """The cells of one row, with bytes that do not decode as surrogates. None at all if its quotes are bad."""
    if (cells := csv.split_row(text, dialect, MOST_CSV_COLUMNS)) is None:
        return [""] * (MOST_CSV_COLUMNS + 1)  # Only their number matters.
    return [cell.decode("utf-8", "surrogateescape") for cell in cells]


@dataclass(frozen=True)
class RowParser:
    """Makes rows of the text of one file, or of several that are laid out alike."""

    dialect: Dialect
    decimal: str
    encoding: str
    width: int
    cells: dict[str, int]
    """Where each column is. Those of the schema that the file lacks are left out."""
    schema: Schema
    inferred: bool

    def parse(
        self, data: Array, starts: Array, sizes: Array, row_ids: Array, where: Callable[[int], str]
    ) -> list[Block]:
        """A row or an error row for each range of `data`, whichever rows are beside it."""
        widths, columns = self._columns(data, starts, sizes, self._core_types)
        good = np.flatnonzero(widths == self.width)
        if refused := [name for name, column in columns.items() if column is None]:
            columns |= self._columns(data, starts, sizes, dict.fromkeys(refused, _TEXT))[1]
        blocks = self._convert(columns, row_ids[good], lambda row: where(int(good[row]))) if len(good) else []
        if len(good) == len(starts):
            return blocks
        errors: dict[int, Exception] = {}
        for row in np.flatnonzero(widths != self.width).tolist():
            raw = data[starts[row] : starts[row] + sizes[row]].tobytes()
            shown = raw[:200].splitlines()[0].decode(errors="replace")
            problem, hints = self._misshapen(int(widths[row]), raw)
            errors[row] = SchemaError(f"{where(row)}: {problem}. The row begins {shown!r:.80}", *hints)
        return insert_error_rows(blocks, errors)

    def texts(self, data: Array, starts: Array, sizes: Array) -> dict[str, Any]:
        """The unparsed cells of the rows that have the right number of them."""
        widths, columns = self._columns(data, starts, sizes, dict.fromkeys(self.cells, _TEXT))
        return columns if (widths == self.width).any() else {}

    def _misshapen(self, width: int, row: bytes) -> tuple[str, list[Hint | str]]:
        if self.dialect.quoting and not self.dialect.backslash and b'\\"' in row:
            escape = "If a backslash escapes the quotes in this file, as Spark writes them, pass escape='\\\\'"
            return "the quotes do not pair up with the cells", [Hint(escape, "csv_escape")]
        if width == csv.BAD_QUOTES:
            return (
                f"a quoted cell is never closed within {amount(LONGEST_QUOTED_CELL)}, goes on after its closing "
                "quote, or takes in lines that look like rows"
            ), [
                'Write a quote within a cell as ""',
                PLAIN_QUOTES,
                Hint("If the cell does hold such lines, pass quoting=True", "csv_quoting"),
            ]
        hints: list[Hint | str] = []
        if b"\n" in row.strip():
            hints += ["It spans lines", PLAIN_QUOTES]
        elif b"\r" in row.strip():
            hints += ["If the CR in it is to end a line, save the file with one line ending"]
        if self.dialect.quoting and re.search(re.escape(self.dialect.separator.encode()) + b' {1,80}"', row):
            hints += ["If a quote is to open a cell, remove the spaces before it"]
        if width > self.width:
            layout = Hint("or check delimiter= and skip_rows=", "csv_layout")
            hints += [f"Put quotes around a cell that holds {self.dialect.separator[0]!r}", layout]
        else:
            hints += ["Fill in the empty cells", Hint("or leave such rows out with skip_errors()", "csv_short_row")]
        return f"expected {self.width} cells, found {width}", hints

    @cached_property
    def _core_types(self) -> dict[str, str]:
        return {name: _core_type(self.schema[name]) for name in self.cells}

    def _columns(self, data: Array, starts: Array, sizes: Array, types: dict[str, str]) -> tuple[Array, dict[str, Any]]:
        """The width of each row, and the columns of those that fit.

        A column is a NumPy array if it is finished, None if the core refused a cell, and otherwise an Arrow array.
        """
        cells, notation = [self.cells[name] for name in types], (self.decimal, self.inferred, MISSING)
        widths, found = csv.read_columns(
            data, starts, sizes, self.dialect, self.width, cells, "".join(types.values()), notation
        )
        return widths, {name: each and self._column(name, types[name], *each) for name, each in zip(types, found)}

    def _column(self, name: str, kind: str, values: Array, marks: Array | None) -> Any:
        field = self.schema[name]
        if marks is not None and kind == _TEXT:
            buffers = [None, pa.py_buffer(marks), pa.py_buffer(values)]
            return pa.Array.from_buffers(pa.large_binary(), len(marks) - 1, buffers)
        if field.type == "float16" or (marks is not None and field.default is None):
            return pa.array(values, mask=marks)
        if marks is not None:
            values[marks] = field.default
        return values

    def _convert(self, columns: dict[str, Any], row_ids: Array, where: Callable[[int], str]) -> list[Block]:
        finished = {name: column for name, column in columns.items() if isinstance(column, np.ndarray)}
        fitters = {
            name: (columns[name] if name in columns else pa.nulls(len(row_ids)), partial(self._fit, name))
            for name in self.schema
            if name not in finished
        }
        blocks, start = coerce_columns(fitters, row_ids, where), 0
        for number, block in enumerate(blocks):
            if block.error is None:
                rows = slice(start, start + len(block))
                own = {name: finished[name][rows] if name in finished else block.stored[name] for name in self.schema}
                blocks[number] = block.with_columns(own)
            start += len(block)
        return blocks

    def _fit(self, name: str, array: Any) -> Stored:
        field = self.schema[name]
        if array.type == pa.large_binary():
            array = self._from_text(field, array, padded=len(self.dialect.separator) > 1 and self.cells[name] > 0)
        return stored_from_arrow(array) if self.inferred else coerce_column(array, field)

    def _from_text(self, field: Field, array: Any, *, padded: bool) -> Any:
        try:
            array = array if field.type == "bytes" else array.cast(pa.large_string())
        except pa.ArrowInvalid:
            raise InvalidValueError(f"{array[0].as_py()!r:.60} is not {self.encoding} text", NAME_ENCODING) from None
        if field.type in TEXT_TYPES:
            array = pc.replace_substring_regex(array, "^ ", "", max_replacements=1) if padded else array
            return array if field.default is None else _without(array, [""])
        doubtful = field.dtype.kind in "iu" and (self.dialect.separator[0], self.decimal) == (";", ".")
        if doubtful and pc.any(pc.match_substring_regex(array, _THOUSANDS)).as_py():
            raise InvalidValueError(
                f"in {array[0].as_py()!r:.60}, the point may group thousands, as it often does between semicolons",
                "If so, save the numbers without it; if not, make the column's type a float",
            )
        try:
            return _parse_values(array, field, self.decimal, plain=self.inferred)
        except ValueError:
            value = array[0].as_py()
            hints = [Hint("Correct the cell, or change its type in the schema", "csv_cell_type")]
            if self.inferred:
                guessed = "that type was chosen from the first rows, so pass a schema with one that fits"
                hints = [Hint(guessed, "csv_guessed_type")]
            elif field.dtype.kind == "f" and (other := "." if self.decimal == "," else ",") in value:
                hints.insert(0, decimal_hint(other))
            raise InvalidValueError(f"{value!r:.60} does not fit {field}", *hints) from None


def decimal_hint(mark: str) -> Hint:
    return Hint(f"If {mark!r} is its decimal mark, pass decimal={mark!r}", "csv_decimal", mark=mark)


def _core_type(field: Field) -> str:
    """NumPy's character for the type in which a column is parsed."""
    return _TEXT if field.type in TEXT_TYPES else "d" if field.type == "float16" else field.dtype.char


def _without(texts: Any, missing: Collection[str]) -> Any:
    return pc.if_else(pc.is_in(texts, pa.array(missing, texts.type)), pa.scalar(None, texts.type), texts)


def _all_match(texts: Any, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(texts, f"^({pattern})$"), min_count=0).as_py())


def _parse_values(texts: Any, field: Field, decimal: str, *, plain: bool) -> Any:
    """Texts as numbers or bools, with nulls for the missing. Raises ValueError if any does not fit."""
    texts = _without(pc.utf8_trim_whitespace(texts), MISSING)
    if decimal != ".":
        texts = pc.replace_substring(pc.replace_substring(texts, ".", "?"), decimal, ".")
    pattern = {"b": rf"{_PLAIN['bool']}|0|1", "f": f"{NUMBER}|{_NOT_FINITE}"}.get(field.dtype.kind, _WHOLE)
    if not _all_match(texts, _PLAIN[field.type] if plain else pattern):
        raise ValueError("not a number")
    if field.dtype.kind in "iu" and not plain:
        texts = pc.replace_substring_regex(texts, r"^\+|\.0*$", "")
    values = texts.cast(pa.from_numpy_dtype(np.dtype(_core_type(field))))
    if field.dtype.kind == "f" and not _all_match(texts.filter(pc.is_inf(values)), _NOT_FINITE):
        raise ValueError("too large")
    return values


def odd_one_out(pieces: list[Any], decimal: str) -> str | None:
    """The first cell that is not a number, if at least half of those that are filled are."""
    texts = _without(_joined(pieces), MISSING).drop_null()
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
        self.possible = list(_PLAIN)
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
            texts = _joined(pieces).cast(pa.large_string())
        except pa.ArrowInvalid:
            self.possible, self._blank = [], False
            return
        # A few cells rule most types out.
        for some in texts[:_PROBED_CELLS], texts:
            self._blank = self._blank and _all_match(some, r"\s*")
            if len(some) and self.possible and _all_match(some, _SHORT_WHOLE):
                self.possible, self._missing = [name for name in self.possible if name != "bool"], False
            else:
                self.possible = [name for name in self.possible if self._keeps(name, some)]

    def _keeps(self, name: str, texts: Any) -> bool:
        try:
            values = _parse_values(texts, Field(name), self._decimal, plain=True)
        except ValueError:
            return False
        self._missing = self._missing and values.null_count == len(texts)
        return True


def _joined(pieces: list[Any]) -> Any:
    return pa.chunked_array(pieces, pa.large_binary())
