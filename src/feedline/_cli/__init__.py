"""The `feedline` command. Each subcommand parses its arguments, calls a public function, and prints the result."""

from __future__ import annotations

import io
import sys
import warnings
from typing import Annotated

import typer

import feedline as fl
from feedline._cli.arguments import with_read_options
from feedline._cli.convert import convert
from feedline._cli.error_hints import WORDINGS
from feedline._cli.head import head
from feedline._cli.index import index
from feedline._cli.inspect import inspect
from feedline._cli.repair import repair
from feedline._cli.show import show
from feedline._cli.stats import stats
from feedline._cli.terminal import complain, say
from feedline._cli.verify import verify
from feedline.errors import FeedlineError, describe

app = typer.Typer(
    help="""Look inside record files, check them, mend them and convert them. No file that is read is changed.

    \b
    Examples:
      feedline inspect 'train-*'
      feedline verify 'train-*'
      feedline convert 'train-*' train.mindrecord
    """,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in inspect, head, show, stats, convert, verify:
    app.command()(with_read_options(command))
app.command()(repair)
app.command()(index)


def _say_version(wanted: bool) -> None:
    if wanted:
        say(f"feedline {fl.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_say_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run the command. Typer itself deals with wrong usage, Ctrl-C and a closed pipe."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.showwarning = lambda message, *_, **__: complain(f"warning: {describe(message, WORDINGS)}")
    try:
        app(prog_name="feedline")
    except (FeedlineError, ImportError, OSError, ValueError) as error:
        complain(describe(error, WORDINGS))
        sys.exit(1)
