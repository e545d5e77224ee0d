"""`feedline repair`."""

from typing import Annotated

from typer import Argument, Option

import feedline as fl
from feedline._cli.arguments import AsJson
from feedline._cli.terminal import counted, fault_json, fault_line, fields, say, say_json


def repair(
    sources: Annotated[list[str], Argument(metavar="SRC...", help="TFRecord or MindRecord files, folders or globs.")],
    target: Annotated[str, Argument(metavar="DST", help="The new file or MindRecord set, or a folder.")],
    format: Annotated[
        str | None, Option("--from", metavar="FORMAT", help="tfrecord or mindrecord, where the content misleads.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the target.")] = False,
    as_json: AsJson = False,
) -> None:
    """Copy every good record, and say what was lost. MindRecord gets new indexes and shard names.

    \b
    Examples:
      feedline repair train.tfrecord mended.tfrecord
      feedline repair 'train-*' mended/
      feedline repair renamed.mindrecord0 mended.mindrecord
    """
    result = fl.repair(sources, target, format=format, overwrite=overwrite)
    if as_json:
        say_json(fields(result, "format files rows") | {"lost": list(map(fault_json, result.lost))})
        return
    for fault in result.lost:
        say(f"Lost: {fault_line(fault)}")
    rows, uncounted = sum(fault.rows or 0 for fault in result.lost), sum(fault.rows is None for fault in result.lost)
    lost = [counted(rows, "row")] * bool(rows)
    lost += [f"whatever was in {counted(uncounted, 'unreadable part')}"] * bool(uncounted)
    files = result.files
    where = files[0] if len(files) == 1 else f"{len(files):,} files, {files[0]} to {files[-1]}"
    say(f"Kept {counted(result.rows, 'row')} in {where}; lost {' and '.join(lost) or 'nothing'}")
