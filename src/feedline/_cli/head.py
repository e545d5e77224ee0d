"""`feedline head`."""

import base64
import json
import math
from typing import Annotated, Any

import numpy as np
import typer

from feedline._cli.arguments import AsJson, Files, Reading
from feedline._cli.formats import open_records
from feedline._cli.terminal import say, say_json, say_table

_SHOWN_VALUES, _SHOWN_STEPS, _SHOWN_CHARACTERS, _SHOWN_BYTES = 8, 3, 60, 16


def head(
    files: Files,
    reading: Reading,
    count: Annotated[int, typer.Option("--rows", "-n", metavar="N", min=0, help="How many rows to show.")] = 5,
    as_json: AsJson = False,
) -> None:
    """Show the first rows, with long values cut short. With --json, each row is a line and nothing is cut.

    Example: feedline head 'train-*' -n 2
    """
    for number, row in enumerate(open_records(files, reading).first_rows(count)):
        if as_json:
            say_json({name: plain(value) for name, value in row.items()})
        else:
            say(f"row {number}")
            say_table((f"  {name}", brief(value)) for name, value in row.items())


def _as_text(value: bytes) -> str | bytes:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value


def brief(value: Any) -> str:
    if isinstance(value, list | np.ndarray):
        most, noun = (_SHOWN_STEPS, "steps") if isinstance(value, list) else (_SHOWN_VALUES, "values")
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
    if isinstance(value, list | np.ndarray):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, bytes):
        text = _as_text(value)
        return text if isinstance(text, str) else {"base64": base64.b64encode(value).decode()}
    if isinstance(value, float | np.floating):
        # Going through str keeps a float32's 0.1 from becoming 0.10000000149011612.
        number = float(str(value))
        return number if math.isfinite(number) else json.dumps(number)
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, int | str | None) else str(value)
