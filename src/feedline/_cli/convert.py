"""`feedline convert`."""

from typing import Annotated

from typer import Argument, Option

import feedline as fl
from feedline._cli.arguments import AsJson, RayAddress, ReadOptions, Seed, ray_notices_to_stderr
from feedline._cli.terminal import counted, fields, say, say_json
from feedline._internal import WRITABLE, describe_files


def convert(
    sources: Annotated[list[str], Argument(metavar="SRC", help="Files, folders or globs to read.")],
    destination: Annotated[str, Argument(metavar="DST", help="The file to write.")],
    options: ReadOptions,
    to: Annotated[
        str | None, Option(metavar="FORMAT", help=f"One of {', '.join(WRITABLE)}. By default, DST's suffix tells.")
    ] = None,
    shards: Annotated[int, Option(metavar="N", min=1, help="How many files to write.")] = 1,
    compression: Annotated[str | None, Option(metavar="CODEC", help="A DST that ends in .gz implies gzip.")] = None,
    schema: Annotated[
        str | None, Option(metavar="JSON", help="The columns to read and their types; or a file.")
    ] = None,
    columns: Annotated[list[str] | None, Option(metavar="A,B", help="Keep only these columns.")] = None,
    rename: Annotated[list[str] | None, Option(metavar="OLD=NEW", help="Rename a column. May be repeated.")] = None,
    mend_names: Annotated[bool, Option("--mend-names", help="Put _ for what MindRecord forbids in names.")] = False,
    fill_missing: Annotated[
        bool, Option("--fill-missing", help="Give missing values 0, empty text or an empty array.")
    ] = False,
    shuffle: Annotated[bool, Option("--shuffle", help="Write the rows in a uniformly random order.")] = False,
    seed: Seed = None,
    payload: Annotated[
        str | None, Option(metavar="KIND", help="What TFRecord records hold: example, sequence_example or raw.")
    ] = None,
    page_size: Annotated[
        int | None, Option(metavar="BYTES", help="The size of MindRecord pages, for large rows.")
    ] = None,
    no_escape_formulas: Annotated[
        bool, Option("--no-escape-formulas", help="Write CSV text as it is, even if a spreadsheet would run it.")
    ] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace DST and its shards.")] = False,
    ray: RayAddress = None,
    as_json: AsJson = False,
) -> None:
    """Write the rows of some files in another format. No value changes without a warning.

    Example: feedline convert 'train-*' train.mindrecord --shards 8
    """
    with ray_notices_to_stderr():
        result = fl.convert(
            sources,
            destination,
            to=to,
            shards=shards,
            compression=compression,
            schema=schema,
            columns=[name for names in columns for name in names.split(",")] if columns else None,
            rename=_renames(rename or []),
            mend_names=mend_names,
            fill_missing=fill_missing,
            shuffle=shuffle,
            seed=seed,
            payload=payload,
            page_size=page_size,
            escape_formulas=not no_escape_formulas,
            overwrite=overwrite,
            ray=ray,
            **options,
        )
    if as_json:
        say_json(fields(result, "format files rows schema renamed"))
    else:
        say(f"Wrote {counted(result.rows, 'row')} as {result.format} to {describe_files(result.files)}")


def _renames(pairs: list[str]) -> dict[str, str]:
    renames: dict[str, str] = {}
    for pair in pairs:
        old, equals, new = pair.rpartition("=")
        if not equals or not new or renames.setdefault(old, new) != new:
            raise ValueError(f"--rename takes OLD=NEW, once for a column; got {pair!r}")
    return renames
