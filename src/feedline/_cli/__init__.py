"""The `feedline` command."""

import io
import sys
import warnings

from feedline._cli.commands import app as app
from feedline._cli.error_hints import WORDINGS
from feedline._cli.terminal import complain
from feedline.errors import FeedlineError, describe


def main() -> None:
    """Run the command. Typer itself deals with wrong usage, Ctrl-C and a closed pipe."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.showwarning = lambda message, *_, **__: complain(f"warning: {describe(message, WORDINGS)}")
    try:
        app(prog_name="feedline")
    except (FeedlineError, ImportError, OSError, ValueError) as error:
        # The library notes which of its arguments a ValueError is about.
        names = vars(error).get("_feedline_arguments", ())
        flags = ", ".join("--from" if name == "format" else f"--{name.replace('_', '-')}" for name in names)
        complain(f"{flags}: " * bool(flags) + describe(error, WORDINGS))
        sys.exit(1)
