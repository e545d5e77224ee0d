"""All that the command prints. Nothing from a file or a file's name can act on the terminal."""

from __future__ import annotations

import base64
import json
import math
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from feedline._internal import aligned, as_text
from feedline.errors import printable


def say(line: str = "") -> None:
    # Flushing meets a closed pipe here, where it is handled, rather than as the interpreter exits.
    print(printable(line), flush=True)


def say_json(value: Any) -> None:
    print(json.dumps(value, allow_nan=False), flush=True)


def say_table(rows: Iterable[Sequence[str]], header: Sequence[str] = ()) -> None:
    for line in aligned(rows, header, styled=True):
        print(line, flush=True)


def complain(message: str) -> None:
    print(f"feedline: {printable(message)}", file=sys.stderr)


def span(least: int, most: int) -> str:
    return f"{least:,}" if least == most else f"{least:,} to {most:,}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def plain(value: Any) -> Any:
    """The value in strict JSON's types, with nothing lost."""
    if isinstance(value, list | tuple | np.ndarray):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, bytes):
        text = as_text(value)
        return text if isinstance(text, str) else {"base64": base64.b64encode(value).decode()}
    if isinstance(value, float | np.floating):
        number = float(str(value))  # So that a float32's 0.1 is not 0.10000000149011612.
        return number if math.isfinite(number) else json.dumps(number)
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, int | str | None) else str(value)
