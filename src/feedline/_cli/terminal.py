"""All that the command prints. Nothing from a file or a file's name can act on the terminal."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

import feedline as fl
from feedline._cli.error_hints import WORDINGS
from feedline.errors import printable, with_hints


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


def fault_line(fault: fl.Fault) -> str:
    return with_hints(fault.cause, fault.hints, WORDINGS)


def fault_json(fault: fl.Fault) -> dict[str, Any]:
    return fields(fault, "path problem record offset rows bytes") | {
        "problem": with_hints(fault.problem, fault.hints, WORDINGS)
    }


def fields(result: object, names: str) -> dict[str, Any]:
    """Scripts rely on the keys of `--json`, so each is named, and a result may gain others."""
    return {name: getattr(result, name) for name in names.split()}
