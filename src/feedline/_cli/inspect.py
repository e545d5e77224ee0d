"""`feedline inspect`."""

import json

from rich.filesize import decimal

import feedline as fl
from feedline._cli.arguments import AsJson, Files, ReadOptions
from feedline._cli.terminal import fields, say, say_json, say_table, span


def inspect(files: Files, options: ReadOptions, as_json: AsJson = False) -> None:
    """Show what the files hold, and a schema for them. It reads every record.

    Example: feedline inspect 'train-*'
    """
    result = fl.inspect(files, **options)
    types = {name: str(field) for name, field in result.schema.items()}
    defaults = {name: field.default.tolist() for name, field in result.schema.items() if isinstance(field, fl.Field)}
    if as_json:
        features = {name: fields(each, "kinds length steps missing") for name, each in result.features.items()}
        columns = {"features": features, "schema": types, "defaults": defaults}
        say_json(fields(result, "format payload files rows bytes codecs") | columns | fields(result, "call notes"))
        return
    say_table(_overview(result))
    if result.features:
        say()
        rows = (_cells(name, feature, result.rows) for name, feature in result.features.items())
        say_table(rows, header=("feature", "kind", "length", "missing"))
    for note in result.notes:
        say()
        say(note)
    say()
    if result.schema:
        say("schema = {")
        for name, type_string in types.items():
            field = f'"{type_string}"'
            if name in defaults:
                field = f"fl.Field({field}, default={defaults[name]!r})"
            say(f"    {_literal(name)}: {field},")
        say("}")
    say(result.call)


def _overview(result: "fl.InspectResult") -> list[tuple[str, str]]:
    return [
        ("format", f"{result.format} ({result.payload})" if result.payload else result.format),
        ("files", f"{len(result.files):,}"),
        ("rows", f"{result.rows:,}"),
        ("size", decimal(result.bytes)),
        ("codec", ", ".join(result.codecs)),
    ]


def _cells(name: str, feature: "fl.FeatureInfo", rows: int) -> tuple[str, ...]:
    length = span(*feature.length)
    if feature.steps:
        length = f"{span(*feature.steps)} steps of {length}"
    missing = f"{feature.missing:,} of {rows:,}" if feature.missing else "never"
    return name, " or ".join(feature.kinds) or "none", length, missing


def _literal(name: str) -> str:
    """Python source for a name."""
    return json.dumps(name, ensure_ascii=False) if name.isprintable() else repr(name)
