"""Arguments that several commands take."""

from typing import Annotated, TypeAlias

import typer

Files: TypeAlias = Annotated[list[str], typer.Argument(help="Files, folders or globs.")]
AsJson: TypeAlias = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
