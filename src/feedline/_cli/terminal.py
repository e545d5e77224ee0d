"""All that the command prints. Nothing from a file or a file's name can act on the terminal."""

from __future__ import annotations

import contextlib
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from rich.console import Console
from rich.progress import DownloadColumn, MofNCompleteColumn, Progress
from rich.table import Table
from rich.text import Text

from feedline.errors import printable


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


@contextlib.contextmanager
def progress(activity: str, total: int | None = None, *, in_bytes: bool = False) -> Iterator[Callable[[int], None]]:
    """A function to call with each number of rows, or bytes, done. It moves a bar, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    columns = *Progress.get_default_columns(), DownloadColumn() if in_bytes else MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True, soft_wrap=True), transient=True) as bar:
        task = bar.add_task(activity, total=total)
        yield lambda done: bar.advance(task, done)


def warn(message: str) -> None:
    complain(f"warning: {message}")
