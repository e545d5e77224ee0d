"""`feedline index`."""

from typing import Annotated

from typer import Option

import feedline as fl
from feedline._cli.arguments import AsJson, Files
from feedline._cli.terminal import counted, fields, say, say_json


def index(
    files: Files,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="FOLDER", help="Where to write, if not beside each file.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the indexes.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write NAME.idx for each TFRecord file, as NVIDIA DALI needs. It verifies every checksum.

    \b
    Examples:
      feedline index 'train-*'
      feedline index /data/train -o indexes/
    """
    results = fl.build_index(files, output, overwrite=overwrite)
    if as_json:
        say_json({"files": [fields(result, "path index rows") for result in results]})
    else:
        for result in results:
            say(f"Indexed {counted(result.rows, 'record')} in {result.index}")
