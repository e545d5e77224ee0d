"""The text of each row of CSV files. The native source would pass over blank rows, which TensorFlow keeps."""

from __future__ import annotations

import bisect
import functools
import re
from typing import Any, NamedTuple

import numpy as np

import feedline as fl
from feedline._internal import (
    Block,
    BytesDecoder,
    CheckpointFn,
    Dialect,
    LazyState,
    LineSource,
    Read,
    ScanInput,
    State,
    Stream,
    drop_rows,
    fixed,
    object_column,
    state_after,
)
from feedline._internal import csv as core_csv
from feedline.compat._bridge import scan

_BOM = b"\xef\xbb\xbf"


class _Position(NamedTuple):
    """The last end of a line that was also the end of a row, and the rows since."""

    line: LazyState
    rows: int

    def state(self, more: int) -> State:
        return {**(self.line() or {}), "carry": self.rows + more}


class _Lines(NamedTuple):
    """Where the rows of a block of lines end."""

    start: _Position
    checkpoint: CheckpointFn
    ends: list[int]
    """The line in which each row ends."""
    quoted: set[int]
    """The lines that end within quotes."""

    def position(self, lines: int, rows: int) -> _Position:
        while lines - 1 in self.quoted:
            lines -= 1
        if not lines:
            return _Position(self.start.line, self.start.rows + rows)
        return _Position(functools.partial(self.checkpoint, lines), rows - bisect.bisect_left(self.ends, lines))

    def state(self, rows: int) -> State:
        line = self.ends[rows - 1]
        return self.position(line + (self.ends[rows : rows + 1] != [line]), rows).state(0)


def row_texts(paths: list[str], compression: str, *, delimiter: str, quoting: bool, header: bool) -> fl.Dataset:
    opens_quote = re.compile(b'(?:^|%s)"(?:[^"]|"")*$' % re.escape(delimiter.encode())).search

    def rows(blocks: ScanInput) -> Stream:
        held: list[bytes] = []
        unwanted, start, row_ids = False, _Position(fixed(blocks.state), 0), Block.empty().row_ids

        def unclosed() -> Stream:
            """A quote that was never closed stays in its row, which then fails to parse."""
            if held:
                yield Block({"0": object_column([b"".join(held)])}, row_ids[-1:], start.state)
                held.clear()

        for block in blocks:
            if block.error is not None:
                yield from unclosed()
                yield block
                start = _Position(state_after(block), 0) if len(block) else start
                continue
            lines: Any = block.columns["text"]
            texts: list[bytes] = []
            found, row_ids = _Lines(start, block.checkpoint, [], set()), block.row_ids
            ends = found.ends
            for place, (line, number) in enumerate(zip(lines, row_ids[:, 1].tolist())):
                if not number:
                    texts += [b"".join(held)] * bool(held)
                    line, held, unwanted = line.removeprefix(_BOM), [], header
                for piece in (line + b"\n").splitlines(keepends=True):
                    odd = quoting and piece.count(b'"') % 2
                    if (held and not odd) or (odd and not held and opens_quote(piece)):
                        held.append(piece)
                        continue
                    if held and delimiter == "\t":
                        _check_is_one_row(b"".join(held) + piece, block.where(place))
                    if not unwanted:
                        texts.append(b"".join(held) + piece.rstrip(b"\r\n") or b'""' * quoting)
                    held, unwanted = [], False
                ends += [place] * (len(texts) - len(ends))
                if held:
                    found.quoted.add(place)
            if texts:
                yield Block({"0": object_column(texts)}, row_ids[ends], found.state)
            start = found.position(len(block), len(texts))
        yield from unclosed()

    source = LineSource("read_csv", paths, BytesDecoder(), None, keep_blank=True, compression=compression)
    return scan(fl.Dataset(Read(source)), "csv_rows", lambda blocks: drop_rows(rows(blocks), blocks.carry or 0))


def _check_is_one_row(text: bytes, where: str) -> None:
    dialect = Dialect("\t", quoting=True, backslash=False, returns=True, wary=True)
    data = np.frombuffer(text, np.uint8)
    if len(core_csv.find_rows(data, dialect, True, 2)[0]) > len(
        core_csv.find_rows(data, dialect._replace(wary=False), True, 2)[0]
    ):
        raise fl.SchemaError(
            f"{where}: a quoted cell that ends here takes in lines that look like rows",
            "Pass use_quote_delim=False if the quotes in this file are plain text",
        )
