"""Lines that have been read, and the simplest ways to make rows of them."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from feedline._columns.block import Block, with_error_rows
from feedline._columns.column import Array, Column, object_column
from feedline._columns.row_ids import name_of_file_id
from feedline._columns.schema import Field, Schema
from feedline._io.text_encoding import encoding_error


@dataclass(slots=True)
class Lines:
    """Undecoded lines, with their endings. The record in a row id is the line's number, from 0."""

    data: bytes
    starts: Array
    stops: Array
    encodings: Sequence[str]
    row_ids: Array

    def where(self, row: int) -> str:
        file, line, _ = self.row_ids[row].tolist()
        return f"{name_of_file_id(file)}: line {line + 1}"

    def raw(self) -> list[bytes]:
        return [self.data[start:stop] for start, stop in zip(self.starts.tolist(), self.stops.tolist())]

    def joined(self) -> str | None:
        """The lines with LF between them, decoded in one call. None unless all are sound UTF-8 that ends with LF."""
        if set(self.encodings) != {"utf-8"} or (np.frombuffer(self.data, np.uint8)[self.stops[:-1] - 1] != 10).any():
            return None
        adjacent = (self.starts[1:] == self.stops[:-1]).all()
        data = memoryview(self.data)[self.starts[0] : self.stops[-1]] if adjacent else memoryview(b"".join(self.raw()))
        try:
            text = str(data[:-1] if data[-1] == 10 else data, "utf-8")
        except UnicodeError:
            return None
        if "\r" not in text:
            return text
        text = text.replace("\r\n", "\n").rstrip("\r")
        return "\n".join(line.rstrip("\r") for line in text.split("\n")) if "\r\n" in text else text

    def texts(self) -> tuple[list[str], dict[int, Exception]]:
        """Each line without its ending, and the errors of those that do not decode, whose text is empty."""
        if (joined := self.joined()) is not None:
            return joined.split("\n"), {}
        texts: list[str] = []
        errors: dict[int, Exception] = {}
        for row, (line, encoding) in enumerate(zip(self.raw(), self.encodings)):
            try:
                texts.append(line.decode(encoding).rstrip("\r\n"))
            except UnicodeError as error:
                texts.append("")
                errors[row] = encoding_error(self.where(row), encoding, str(error))
        return texts, errors

    def blocks(self, columns: dict[str, Column], errors: dict[int, Exception]) -> list[Block]:
        """Given columns with a value for every line, put error rows in the place of those that failed."""
        block = Block(columns, self.row_ids)
        good = block.take(np.delete(np.arange(len(block)), list(errors))) if errors else block
        return with_error_rows(good, errors)


class LineDecoder(abc.ABC):
    schema: Schema | None = None
    columns: tuple[str, ...] | None = None
    """The columns that were chosen, if any were."""

    @abc.abstractmethod
    def decode(self, lines: Lines) -> list[Block]:
        """A row or an error row for each line, whichever lines are beside it."""

    def project(self, columns: tuple[str, ...]) -> LineDecoder:
        return self


class TextDecoder(LineDecoder):
    def __init__(self) -> None:
        self.schema = {"text": Field("str")}

    def decode(self, lines: Lines) -> list[Block]:
        texts, errors = lines.texts()
        return lines.blocks({"text": object_column(texts)}, errors)


class BytesDecoder(LineDecoder):
    """For a source with no encoding: every byte of the line but its LF."""

    def __init__(self) -> None:
        self.schema = {"text": Field("bytes")}

    def decode(self, lines: Lines) -> list[Block]:
        return lines.blocks({"text": object_column(map(bytes.removesuffix, lines.raw(), repeat(b"\n")))}, {})
