"""All that the command prints. Nothing from a file or a file's name can act on the terminal."""

from __future__ import annotations

import base64
import json
import math
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from rich.console import Console
from rich.table import Table
from rich.text import Text

from feedline.errors import printable

_SHOWN_VALUES, _SHOWN_STEPS, _SHOWN_CHARACTERS, _SHOWN_BYTES = 8, 3, 60, 16


def say(line: str = "") -> None:
    # Flushing meets a closed pipe here, where it is handled, rather than as the interpreter exits.
    print(printable(line), flush=True)


def say_json(value: Any) -> None:
    print(json.dumps(value, allow_nan=False), flush=True)


def say_table(rows: Iterable[Sequence[str]], header: Sequence[str] = ()) -> None:
    """Aligned columns. No cell is wrapped or cut, so that a name can be copied or searched for."""
    table = Table(*header, box=None, pad_edge=False, show_header=bool(header))
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(width=1_000_000)
    with console.capture() as capture:
        console.print(table)
    for line in capture.get().splitlines():
        print(line.rstrip(), flush=True)


def complain(message: str) -> None:
    print(f"feedline: {printable(message)}", file=sys.stderr)


def span(least: int, most: int) -> str:
    return f"{least:,}" if least == most else f"{least:,} to {most:,}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _as_text(value: bytes) -> str | bytes:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value


def brief(value: Any) -> str:
    if isinstance(value, list | np.ndarray):
        has_steps = isinstance(value, list) and all(isinstance(step, np.ndarray) for step in value)
        most, noun = (_SHOWN_STEPS, "steps") if has_steps else (_SHOWN_VALUES, "values")
        shown = ", ".join(map(brief, value[:most]))
        return f"[{shown}]" if len(value) <= most else f"[{shown}, ...] ({len(value):,} {noun})"
    if isinstance(value, bytes | str):
        text = _as_text(value) if isinstance(value, bytes) else value
        most, noun = (_SHOWN_CHARACTERS, "characters") if isinstance(text, str) else (_SHOWN_BYTES, "bytes")
        return repr(text) if len(text) <= most else f"{text[:most]!r}... ({len(text):,} {noun})"
    shown = str(value)
    return shown if len(shown) <= _SHOWN_CHARACTERS else f"{shown[:_SHOWN_CHARACTERS]}..."


def plain(value: Any) -> Any:
    """The value in strict JSON's types, with nothing lost."""
    if isinstance(value, list | tuple | np.ndarray):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, bytes):
        text = _as_text(value)
        return text if isinstance(text, str) else {"base64": base64.b64encode(value).decode()}
    if isinstance(value, float | np.floating):
        number = float(str(value))  # So that a float32's 0.1 is not 0.10000000149011612.
        return number if math.isfinite(number) else json.dumps(number)
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, int | str | None) else str(value)
