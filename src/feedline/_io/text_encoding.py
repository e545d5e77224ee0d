"""Turning the bytes of a text file into text and back: encodings, and line endings."""

from __future__ import annotations

import io
import re
from collections.abc import Callable

from feedline._io.compression import DecompressingReader
from feedline._io.limits import LONGEST_LINE, amount
from feedline.errors import FeedlineError, Hint, SchemaError

NAME_ENCODING = Hint(
    "Pass the encoding that it was saved in, as in encoding='gbk', encoding='utf-16' or encoding='cp1252'", "encoding"
)
_READ_BYTES = 64 << 10
_MOST_READS = 64
_RETURNS_TO_A_FEED = 100


def check_encoding(encoding: str) -> str:
    """Check an `encoding=` argument."""
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
    except (LookupError, TypeError):
        pass
    else:
        # None would mean the locale's encoding, and so other text on another machine.
        if encoding is not None:
            return encoding
    raise ValueError(f"encoding must name a text encoding, such as 'utf-8' or 'gbk'; got {encoding!r}")


def decode_text(data: bytes, encoding: str, path: str) -> str:
    """The text of a file, less any byte order mark, and with LF for every line ending. A stray CR stays."""
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding, newline="").read().removeprefix("\ufeff")
    except UnicodeError as error:
        raise encoding_error(path, encoding, str(error)) from None
    return re.sub(r"\r\n?" if ends_lines_with_cr(text) else r"(?<!\r)\r+\n", "\n", text) if "\r" in text else text


def encode_lines(lines: list[str], where: Callable[[int], str]) -> memoryview:
    """As UTF-8, in which a lone surrogate becomes its JSON escape. Refuses a line that no reader would take."""
    data = "".join(lines).encode(errors="backslashreplace")
    for number, line in enumerate(lines if len(data) > LONGEST_LINE else ()):
        if len(line.encode(errors="backslashreplace")) > LONGEST_LINE:
            cause = f"{where(number)}: its line would be longer than the limit of {amount(LONGEST_LINE)}"
            raise SchemaError(cause, "write TFRecord or Parquet")
    return memoryview(data)


def encoding_error(where: str, encoding: str, reason: str) -> FeedlineError:
    return FeedlineError(f"{where}: this is not {encoding} text ({reason})", NAME_ENCODING)


def first_text(path: str, compression: str | None, encoding: str) -> str:
    """The start of a file: 64 KiB, or more if that has no LF."""
    with DecompressingReader(path, compression) as content:
        pieces = [content.read(_READ_BYTES)]
        while len(pieces[-1]) == _READ_BYTES and b"\n" not in pieces[-1] and len(pieces) < _MOST_READS:
            pieces.append(content.read(_READ_BYTES))
    return b"".join(pieces).decode(encoding, "replace")


def ends_lines_with_cr(text: str) -> bool:
    """Whether nearly all the line breaks are lone CRs. An editor may have added one LF at the end."""
    if "\r" not in text:
        return False
    returns = sum(len(run) for run, feed in re.findall(r"(\r+)(\n?)", text) if not feed)
    return returns > max(text.count("\n"), _RETURNS_TO_A_FEED * text.rstrip("\n").count("\n"))
