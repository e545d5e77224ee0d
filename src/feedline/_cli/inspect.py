"""`feedline inspect`."""

import dataclasses
import json

from rich.filesize import decimal

from feedline._cli.arguments import AsJson, Files, Reading
from feedline._cli.formats import open_records
from feedline._cli.records import Feature, Summary
from feedline._cli.terminal import say, say_json, say_table, span


def inspect(files: Files, reading: Reading, as_json: AsJson = False) -> None:
    """Show what the files hold, and a schema for them. It reads every record.

    Example: feedline inspect 'train-*'
    """
    summary = open_records(files, reading).summarize()
    if as_json:
        say_json(dataclasses.asdict(summary))
        return
    say_table(_facts(summary))
    if summary.features:
        say()
        rows = (_cells(name, feature, summary.rows) for name, feature in summary.features.items())
        say_table(rows, header=("feature", "kind", "length", "missing"))
    for note in summary.notes:
        say()
        say(note)
    say()
    if summary.schema:
        say("schema = {")
        for name, type_string in summary.schema.items():
            field = f'"{type_string}"'
            if name in summary.defaults:
                field = f"fl.Field({field}, default={summary.defaults[name]!r})"
            say(f"    {_literal(name)}: {field},")
        say("}")
    say(summary.call)


def _facts(summary: Summary) -> list[tuple[str, str]]:
    return [
        ("format", f"{summary.format} ({summary.payload})" if summary.payload else summary.format),
        ("files", f"{len(summary.files):,}"),
        ("rows", f"{summary.rows:,}"),
        ("size", decimal(summary.bytes)),
        ("codec", ", ".join(summary.codecs)),
    ]


def _cells(name: str, feature: Feature, rows: int) -> tuple[str, ...]:
    length = span(*feature.length)
    if feature.steps:
        length = f"{span(*feature.steps)} steps of {length}"
    missing = f"{feature.missing:,} of {rows:,}" if feature.missing else "never"
    return name, " or ".join(feature.kinds) or "none", length, missing


def _literal(name: str) -> str:
    """Python source for a name."""
    return json.dumps(name, ensure_ascii=False) if name.isprintable() else repr(name)
