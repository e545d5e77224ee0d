"""Turning the bytes of a text file into text."""

from __future__ import annotations

import io

from feedline.errors import FeedlineError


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
    """The text of a file, less any byte order mark, and with LF for every line ending."""
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding).read().removeprefix("\ufeff")
    except UnicodeError as error:
        raise encoding_error(path, encoding, str(error)) from None


def encoding_error(where: str, encoding: str, reason: str) -> FeedlineError:
    return FeedlineError(
        f"{where}: this is not {encoding} text ({reason}). "
        "Pass the encoding that it was saved in, as in encoding='gbk', encoding='utf-16' or encoding='cp1252'"
    )
