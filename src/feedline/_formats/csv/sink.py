"""Writing CSV files."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from feedline._columns.block import Block
from feedline._columns.builder import as_value
from feedline._columns.column import ABSENT
from feedline._columns.schema import LEAVE_OUT
from feedline._io.compressing import WRITTEN_CODECS
from feedline._io.compression import parse_codec
from feedline._io.limits import LONGEST_QUOTED_CELL, MOST_CSV_COLUMNS, amount
from feedline._io.paths import PathLike
from feedline._io.text_encoding import encode_lines
from feedline._protocols.sink import StreamSink
from feedline.errors import FeedlineWarning, Hint, InvalidValueError, SchemaError

_NEEDS_QUOTES = re.compile(r'[,;|\t"\r\n\x1a\ufeff]|^\s|\s$|^sep=', re.IGNORECASE)
_FORMULA = re.compile(r"[\t\r]|\s*[=@]|\s*[+-](?!(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$)")


_Cells: TypeAlias = tuple[Block, dict[str, list[str | None]]]
"""A block of row ids alone, and the cells of each column, with None where a row has no value."""


class CsvSink(StreamSink):
    """UTF-8 with commas and LF. Each shard has a header, which the first row decides.

    Text that a spreadsheet would run as a formula gets a leading apostrophe, with a warning, as that changes it.
    With `escape_formulas=False` every text is written as it is.
    """

    def __init__(
        self,
        path: PathLike,
        *,
        shards: int = 1,
        compression: str | None = None,
        overwrite: bool = False,
        escape_formulas: bool = True,
    ) -> None:
        self._escape_formulas, self._escaped = escape_formulas, False
        self._names: list[str] | None = None
        super().__init__(path, shards, overwrite, parse_codec(compression, *WRITTEN_CODECS), suffix=r"\.csv")

    def _open(self, shard: int) -> None:
        super()._open(shard)
        if self._names:
            self._write_header(self._names)

    def encode(self, block: Block) -> _Cells:
        columns: dict[str, list[str | None]] = {}
        for name, column in block.columns.items():
            if isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype.kind in "biuf":
                columns[name] = list(map(str, column if column.dtype.kind == "f" else column.tolist()))
                continue
            columns[name] = cells = []
            try:
                for value in column:
                    cells.append(self._cell(value))
            except ValueError as error:
                raise SchemaError.at(f"{block.where(len(cells))}: column {name!r}", error) from None
        return Block({}, block.row_ids), columns

    def _cell(self, value: Any) -> str | None:
        value = as_value(value)
        if isinstance(value, np.ndarray) and value.shape == (1,):
            value = value[0]
        if value is ABSENT or value is None:
            return None
        if isinstance(value, np.generic) and value.dtype.kind in "biuf":
            return str(value)
        if not isinstance(value, bytes | str):
            found = f"an array of shape {value.shape}" if isinstance(value, np.ndarray) else f"a {type(value).__name__}"
            raise InvalidValueError(f"a CSV cell holds one number or text, not {found}", LEAVE_OUT, "or write Parquet")
        try:
            return self._text((value if isinstance(value, bytes) else value.encode()).decode())
        except UnicodeError:
            raise InvalidValueError(f"{value!r:.40} is not UTF-8 text", LEAVE_OUT, "or write Parquet") from None

    def _text(self, text: str) -> str:
        if self._escape_formulas and _FORMULA.match(text):
            text, self._escaped = f"'{text}", True
        if not _NEEDS_QUOTES.search(text):
            return text
        quoted = '"' + text.replace('"', '""') + '"'
        if len(quoted) > LONGEST_QUOTED_CELL // 4 and len(quoted.encode()) > LONGEST_QUOTED_CELL:
            cause = f"in quotes it is longer than the limit of {amount(LONGEST_QUOTED_CELL)}"
            raise InvalidValueError(cause, "write Parquet")
        return quoted

    def _add(self, encoded: _Cells) -> None:
        block, columns = encoded
        if not len(block):
            return
        if self._names is None:
            self._names = [name for name, cells in columns.items() if cells[0] is not None]
            if not self._names:
                raise SchemaError(f"{block.where(0)}: the first row decides the header, and has no columns")
            if len(self._names) > MOST_CSV_COLUMNS:
                raise SchemaError(f"{block.where(0)}: CSV is limited to {MOST_CSV_COLUMNS:,} columns", "write Parquet")
            self._write_header(self._names)
        for name in columns.keys() - self._names:
            for row in (row for row, cell in enumerate(columns[name]) if cell is not None):
                raise SchemaError(
                    f"{block.where(row)}: column {name!r} is not in the first row, which decides the header",
                    "give it a default, or write Parquet",
                )
        empty = [None] * len(block)
        self._write_lines(zip(*(columns.get(name, empty) for name in self._names)), block.where)

    def _write_header(self, names: list[str]) -> None:
        self._write_lines([list(map(self._text, names))], lambda row: f"the header of {self.paths[0]}")

    def _write_lines(self, rows: Any, where: Callable[[int], str]) -> None:
        # A line of nothing but commas would be taken for a blank one.
        lines = [("" if any(row) else '""') + ",".join([cell or "" for cell in row]) + "\n" for row in rows]
        super()._add(encode_lines(lines, where))

    def _finish(self) -> None:
        super()._finish()
        if self._escaped and self._shard == len(self.paths) - 1:
            name = os.path.basename(self.paths[0])  # On a cluster, its folder is a temporary one.
            message = f"{name}: text that a spreadsheet would run as a formula was given a leading apostrophe"
            hint = Hint("to keep it as it is, pass escape_formulas=False", "csv_formulas")
            warnings.warn(FeedlineWarning(message, hint), stacklevel=1)
