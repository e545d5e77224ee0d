"""What `inspect` and `stats` print for people."""

import json
import sys
from collections.abc import Sequence
from typing import Any

from rich.filesize import decimal

import feedline as fl
from feedline._cli.terminal import counted, say, say_table, span
from feedline._internal import brief

_BAR_WIDTH = 30


def say_contents(result: fl.InspectResult) -> None:
    format = f"{result.format} ({result.payload})" if result.payload else result.format
    values = format, f"{len(result.files):,}", f"{result.rows:,}", decimal(result.bytes), ", ".join(result.codecs)
    say_table(zip(("format", "files", "rows", "size", "codec"), values))
    if result.features:
        say()
        rows = (_feature_cells(name, feature, result.rows) for name, feature in result.features.items())
        say_table(rows, header=("feature", "kind", "length", "missing"))
    for note in result.notes:
        say()
        say(note)
    say()
    if result.schema:
        say("schema = {")
        for name, field in result.schema.items():
            key = json.dumps(name, ensure_ascii=False) if name.isprintable() else repr(name)
            value = (
                f'"{field}"' if isinstance(field, str) else f'fl.Field("{field}", default={field.default.tolist()!r})'
            )
            say(f"    {key}: {value},")
        say("}")
    say(result.call)


def _feature_cells(name: str, feature: dict[str, Any], rows: int) -> tuple[str, ...]:
    steps = f"{span(*feature['steps'])} steps of " if feature["steps"] else ""
    missing = f"{feature['missing']:,} of {rows:,}" if feature["missing"] else "never"
    return name, " or ".join(feature["kinds"]) or "none", steps + span(*feature["length"]), missing


def say_stats(result: fl.StatsResult, top: int) -> None:
    say(f"{counted(result.rows, 'row')} in {counted(len(result.files), 'file')} ({result.format})")
    if result.columns:
        say()
        header = "column", "kind", "missing", "length", "min", "max", "mean", "std", "distinct", "not finite"
        say_table((_stats_cells(name, summary) for name, summary in result.columns.items()), header)
    for name, summary in result.columns.items():
        _draw_classes(name, summary, top)
        for key, subject in ("length", "values in each row"), ("text_length", "length of each text"):
            if summary[key] and len(bins := summary[key]["histogram"]) > 1:
                _draw(f"{name}: {subject}", [(span(each["from"], each["to"]), each["count"]) for each in bins])


def _stats_cells(name: str, summary: dict[str, Any]) -> list[str]:
    numbers, length, classes = summary["numbers"] or {}, summary["length"], summary["classes"]
    odd = [f"{numbers[key]:,} {word}" for key, word in (("nan", "NaN"), ("infinite", "infinite")) if numbers.get(key)]
    return [
        name,
        " or ".join(summary["kinds"]) or "none",
        f"{summary['missing']:,}",
        span(length["min"], length["max"]) if length else "-",
        *(_figure(numbers.get(key)) for key in ("min", "max", "mean", "std")),
        _figure(classes and len(classes)),
        ", ".join(odd) or "-",
    ]


def _figure(number: float | None) -> str:
    return "-" if number is None else f"{number:,}" if isinstance(number, int) else f"{number:.6g}"


def _draw_classes(name: str, summary: dict[str, Any], top: int) -> None:
    """Values that seldom repeat, and the many values of tokens or pixels, are not classes."""
    bars = [(each["value"], each["count"]) for each in summary["classes"] or ()]
    repeats = 2 * len(bars) <= sum(count for _, count in bars)
    if not (top and bars and repeats) or (len(bars) > top and summary["length"]["max"] > 1):
        return
    bars, rest = [(brief(value), count) for value, count in bars[:top]], bars[top:]
    if rest:
        bars.append((f"({counted(len(rest), 'other')})", sum(count for _, count in rest)))
    _draw(f"{name}: classes", bars, drawn=top)


def _draw(title: str, bars: Sequence[tuple[str, int]], drawn: int | None = None) -> None:
    """A line for each label and count. The first `drawn` get a bar."""
    counts = [count for _, count in bars]
    total, most = sum(counts), max(counts[:drawn])
    glyph = "█" if (sys.stdout.encoding or "").lower().startswith("utf") else "#"
    widths = [-(-count * _BAR_WIDTH // most) for count in counts[:drawn]] + [0]
    digits = len(f"{max(counts):,}")
    say()
    say(title)
    say_table(
        (f"  {label}", f"{count:>{digits},}", f"{count / total:6.1%}", glyph * width)
        for (label, count), width in zip(bars, widths)
    )
