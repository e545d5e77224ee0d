"""Arguments that several commands take."""

import contextlib
import csv
import functools
import inspect
import sys
from collections.abc import Callable
from typing import Annotated, Any, TypeAlias

import typer
from typer import Option

Files: TypeAlias = Annotated[list[str], typer.Argument(help="Files, folders or globs.")]
AsJson: TypeAlias = Annotated[bool, Option("--json", help="Print JSON, for scripts.")]
ReadOptions: TypeAlias = dict[str, Any]
Seed: TypeAlias = Annotated[int | None, Option(metavar="N", help="Makes --shuffle repeatable.")]
RayAddress: TypeAlias = Annotated[
    str | None, Option("--ray", metavar="ADDRESS", help="Run on this Ray cluster: HOST:PORT, or auto.")
]


def ray_notices_to_stderr() -> contextlib.AbstractContextManager[object]:
    """Ray prints its notices, such as that of a lost worker, where they would spoil --json."""
    return contextlib.redirect_stdout(sys.stderr)


def _read_options(
    format: Annotated[
        str | None, Option("--from", metavar="FORMAT", help="The files' format, where their content misleads.")
    ] = None,
    key: Annotated[str | None, Option("--key", help="The key of encrypted MindRecord files.")] = None,
    encoding: Annotated[str, Option(help="The encoding in which to read text.")] = "utf-8",
    split: Annotated[str | None, Option(metavar="NAME", help="Of a folder of MNIST or CIFAR: train or test.")] = None,
    classes: Annotated[
        str | None, Option(metavar="A,B,...", help="Of a folder of classes: their names, in the order of their labels.")
    ] = None,
    delimiter: Annotated[str | None, Option(help="What parts the cells of a CSV file, if it is not found.")] = None,
    decimal: Annotated[str, Option(help="The decimal mark in a CSV file.")] = ".",
    skip_rows: Annotated[int, Option(metavar="N", min=0, help="The lines above a CSV file's header.")] = 0,
    header: Annotated[bool | None, Option("--header/--no-header", help="Whether the CSV file has a header.")] = None,
    quoting: Annotated[
        bool | None, Option("--quoting/--no-quoting", help="Whether quotes in the CSV file enclose cells, or are text.")
    ] = None,
    escape: Annotated[str | None, Option(help="What escapes a quote in a CSV cell: a backslash, or a quote.")] = None,
) -> None:
    """Its parameters are the options of every command that reads rows."""


def with_read_options(command: Callable[..., None]) -> Callable[..., None]:
    """The command, with those options in place of its argument `options`, which gets them as the library takes them."""
    shared = inspect.signature(_read_options).parameters

    @functools.wraps(command)
    def run(**given: Any) -> None:
        options = {name: given.pop(name) for name in shared}
        if options["delimiter"] == r"\t":
            options["delimiter"] = "\t"
        if options["classes"] is not None:
            options["classes"] = next(csv.reader([options["classes"]], skipinitialspace=True))
        command(options=options, **given)

    own = [each for each in inspect.signature(command).parameters.values() if each.name != "options"]
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *shared.values())]
    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run
