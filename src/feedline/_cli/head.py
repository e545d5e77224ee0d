"""`feedline head`."""

from typing import Annotated

import typer

import feedline as fl
from feedline._cli.arguments import AsJson, Files, ReadOptions
from feedline._cli.terminal import say, say_json, say_table
from feedline._cli.values import brief, plain


def head(
    files: Files,
    options: ReadOptions,
    count: Annotated[int, typer.Option("--rows", "-n", metavar="N", min=0, help="How many rows to show.")] = 5,
    as_json: AsJson = False,
) -> None:
    """Show the first rows, with long values cut short. With --json, each row is a line and nothing is cut.

    Example: feedline head 'train-*' -n 2
    """
    for number, row in enumerate(fl.read(files, limit=count, **options)):
        if as_json:
            say_json({name: plain(value) for name, value in row.items()})
        else:
            say(f"row {number}")
            say_table((f"  {name}", brief(value)) for name, value in row.items())
