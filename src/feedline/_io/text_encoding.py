"""Turning the bytes of a text file into text, and back."""

from __future__ import annotations

import io
import re
from collections.abc import Callable

from feedline._io.limits import LONGEST_LINE, amount
from feedline._io.line_endings import ends_lines_with_cr
from feedline.errors import FeedlineError, Hint, SchemaError

NAME_ENCODING = Hint(
    "Pass the encoding that it was saved in, as in encoding='gbk', encoding='utf-16' or encoding='cp1252'", "encoding"
)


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
