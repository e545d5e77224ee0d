"""`feedline stats`."""

import sys
from collections.abc import Sequence
from typing import Annotated, Any

from typer import Option

import feedline as fl
from feedline._cli.arguments import AsJson, Files, ReadOptions
from feedline._cli.terminal import counted, fields, say, say_json, say_table, span
from feedline._cli.values import brief, plain

_BAR_WIDTH = 30


def stats(
    files: Files,
    options: ReadOptions,
    columns: Annotated[list[str] | None, Option(metavar="A,B", help="Only these columns. May be repeated.")] = None,
    top: Annotated[int, Option(metavar="N", min=0, help="How many classes of each column to draw.")] = 12,
    as_json: AsJson = False,
) -> None:
    """Show each column's range, missing values, class counts and lengths. It reads every row.

    \b
    Examples:
      feedline stats 'train-*'
      feedline stats photos/ --columns class_name --top 100
    """
    result = fl.stats(files, columns or None, **options)
    keys = "kinds missing numbers length text_length classes"
    summaries = {name: fields(column, keys) for name, column in result.columns.items()}
    if as_json:
        say_json(fields(result, "format rows") | {"columns": plain(summaries)})
        return
    say(f"{counted(result.rows, 'row')} in {counted(len(result.files), 'file')} ({result.format})")
    if summaries:
        say()
        header = "column", "kind", "missing", "length", "min", "max", "mean", "std", "distinct", "not finite"
        say_table((_cells(name, summary) for name, summary in summaries.items()), header)
    for name, summary in summaries.items():
        _draw_classes(name, summary, top)
        for key, subject in ("length", "values in each row"), ("text_length", "length of each text"):
            if summary[key] and len(bins := summary[key]["histogram"]) > 1:
                _draw(f"{name}: {subject}", [(span(each["from"], each["to"]), each["count"]) for each in bins])


def _cells(name: str, summary: dict[str, Any]) -> list[str]:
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
