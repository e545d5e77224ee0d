"""The cells of CSV rows: parsing them, and choosing their types. This imports pyarrow."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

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

_BLOCK_BYTES = 256 << 10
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


def _parse(text: bytes, dialect: Dialect, width: int, types: dict[int, Any], longest: int, **converting: Any) -> Any:
    """Some columns of rows that `join_rows` has passed, named by their numbers."""
    # Small blocks stay in the CPU's cache, but each must hold a whole row, and is cut fastest at line breaks.
    quoted, delimiter, escape = dialect.quoting and b'"' in text, dialect.separator[0], ""
    if b"\r" in text:
        # No row ends with one here, but pyarrow would end a row at any CR outside quotes.
        quoted, escape = True, "\x1c" if delimiter == "\x1b" else "\x1b"
        text = text.replace(escape.encode(), 2 * escape.encode()).replace(b"\r", escape.encode() + b"\r")
    block_size = len(text) + 1 if quoted else max(_BLOCK_BYTES, 2 * longest + 2)
    read = partial(
        pyarrow.csv.read_csv,
        pa.BufferReader(pa.py_buffer(text)),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=block_size, column_names=list(map(str, range(width)))),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            quote_char='"' if dialect.quoting else False,
            escape_char=escape or False,
            newlines_in_values=quoted,
        ),
        pyarrow.csv.ConvertOptions(
            column_types={str(cell): kind for cell, kind in types.items()},
            include_columns=list(map(str, types)),
            null_values=MISSING,
            **converting,
        ),
    )
    if threading.current_thread() is not threading.main_thread():
        return read().combine_chunks()
    # On the main thread, pyarrow would take over Ctrl-C with a thread that never ends.
    with ThreadPoolExecutor(1) as aside:
        return aside.submit(read).result().combine_chunks()


def split_row(text: Array, dialect: Dialect) -> list[str]:
    """The cells of one row, with bytes that do not decode as surrogates. None at all if its quotes are bad."""
    join = partial(csv.join_rows, text, np.zeros(1, np.int64), np.array([len(text)]), dialect)
    if (width := int(join(0)[1][0])) == csv.BAD_QUOTES:
        return []
    if width > MOST_CSV_COLUMNS:
        return [""] * (MOST_CSV_COLUMNS + 1)  # Only their number matters.
    # Not by pyarrow, whose cost for each call would be paid for every sampled row of every file.
    row, delimiter = join(width)[0][1:-1].tobytes().decode("utf-8", "surrogateescape"), dialect.separator[0]
    if not dialect.quoting or '"' not in row:
        return row.split(delimiter)
    mark = re.escape(delimiter)
    cells = re.findall(f'(?:"([^"]*(?:""[^"]*)*)")?([^{mark}]*){mark}', row + delimiter)
    return [quoted.replace('""', '"') + plain for quoted, plain in cells]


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
        text, widths = csv.join_rows(data, starts, sizes, self.dialect, self.width)
        good = np.flatnonzero(widths == self.width)
        blocks = []
        if len(good):
            blocks = self._convert(text.tobytes(), int(sizes.max()), row_ids[good], lambda row: where(int(good[row])))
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
        text, widths = csv.join_rows(data, starts, sizes, self.dialect, self.width)
        if not (widths == self.width).any():
            return {}
        return self._columns(text.tobytes(), int(sizes.max()), lambda name: pa.binary())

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

    def _columns(self, text: bytes, longest: int, type_of: Callable[[str], Any]) -> dict[str, Any]:
        types = {cell: type_of(name) for name, cell in self.cells.items()}
        table = _parse(text, self.dialect, self.width, types, longest, decimal_point=self.decimal)
        return {name: table[str(cell)] for name, cell in self.cells.items()}

    def _convert(self, text: bytes, longest: int, row_ids: Array, where: Callable[[int], str]) -> list[Block]:
        arrays = self._typed(text, longest) or self._columns(text, longest, lambda name: pa.binary())
        fitters = {name: (arrays.get(name, pa.nulls(len(row_ids))), partial(self._fit, name)) for name in self.schema}
        return coerce_columns(fitters, row_ids, where)

    def _typed(self, text: bytes, longest: int) -> dict[str, Any] | None:
        """The quick way, in which pyarrow parses the numbers. None where it fails, or might take what we refuse."""
        # pyarrow reads 0xFF as a number, and wraps it around.
        if self.inferred or any(letter in text and b"0" + letter in text for letter in (b"x", b"X")):
            return None
        try:
            arrays = self._columns(text, longest, lambda name: _arrow_type(self.schema[name]))
        except pa.ArrowInvalid:
            return None
        floats = (array for array in arrays.values() if pa.types.is_floating(array.type))
        return None if any(np.isinf(array.to_numpy()).any() for array in floats) else arrays

    def _fit(self, name: str, array: Any) -> Stored:
        field = self.schema[name]
        if array.type == pa.binary():
            array = self._from_text(field, array, padded=len(self.dialect.separator) > 1 and self.cells[name] > 0)
        return stored_from_arrow(array) if self.inferred else coerce_column(array, field)

    def _from_text(self, field: Field, array: Any, *, padded: bool) -> Any:
        try:
            array = array if field.type == "bytes" else array.cast(pa.string())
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


def _arrow_type(field: Field) -> Any:
    if field.type in TEXT_TYPES:
        return pa.binary()
    return pa.float64() if field.type == "float16" else pa.from_numpy_dtype(field.dtype)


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
    values = texts.cast(_arrow_type(field))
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
            texts = _joined(pieces).cast(pa.string())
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
    return pa.chunked_array([chunk for piece in pieces for chunk in piece.chunks], pa.binary())
