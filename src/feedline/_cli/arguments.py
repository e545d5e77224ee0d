"""Arguments that several commands take."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

import typer
from typer import Option

Files: TypeAlias = Annotated[list[str], typer.Argument(help="Files, folders or globs.")]
AsJson: TypeAlias = Annotated[bool, Option("--json", help="Print JSON, for scripts.")]
Seed: TypeAlias = Annotated[int | None, Option(metavar="N", help="Makes --shuffle repeatable.")]


def check_seed(seed: int | None, shuffle: bool) -> None:
    if seed is not None and not shuffle:
        raise ValueError("--seed does nothing without --shuffle")


@dataclass(frozen=True)
class Reading:
    """How to read the files."""

    format: Annotated[
        str | None, Option("--from", metavar="FORMAT", help="The files' format, where their content misleads.")
    ] = None
    key: Annotated[str | None, Option("--key", help="The key of encrypted MindRecord files.")] = None
    encoding: Annotated[str, Option(help="The encoding in which to read text.")] = "utf-8"
    split: Annotated[str | None, Option(metavar="NAME", help="Of a folder of MNIST or CIFAR: train or test.")] = None
    classes: Annotated[
        str | None, Option(metavar="A,B,...", help="Of a folder of classes: their names, in the order of their labels.")
    ] = None
    delimiter: Annotated[str | None, Option(help="What parts the cells of a CSV file, if it is not found.")] = None
    decimal: Annotated[str, Option(help="The decimal mark in a CSV file.")] = "."
    skip_rows: Annotated[int, Option(metavar="N", min=0, help="The lines above a CSV file's header.")] = 0
    header: Annotated[bool | None, Option("--header/--no-header", help="Whether the CSV file has a header.")] = None
    quoting: Annotated[
        bool | None, Option("--quoting/--no-quoting", help="Whether quotes in the CSV file enclose cells, or are text.")
    ] = None
    escape: Annotated[str | None, Option(help="What escapes a quote in a CSV cell: a backslash, or a quote.")] = None

    @property
    def is_for_csv(self) -> bool:
        return bool(self.changed("delimiter", "decimal", "skip_rows", "header", "quoting", "escape"))

    def changed(self, *names: str) -> dict[str, Any]:
        """Those of the options that differ from their defaults."""
        return {name: value for name in names if (value := getattr(self, name)) != getattr(Reading, name)}


def with_reading(command: Callable[..., None]) -> Callable[..., None]:
    """The command, with an option for each field of its argument `reading`."""
    shared = inspect.signature(Reading).parameters

    @functools.wraps(command)
    def run(**given: Any) -> None:
        reading = Reading(**{name: given.pop(name) for name in shared})
        command(reading=reading, **given)

    own = [each for each in inspect.signature(command).parameters.values() if each.name != "reading"]
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *shared.values())]
    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run
