"""`feedline stats`."""

import contextlib
import sys
from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated, Any

from typer import Option

from feedline._cli.arguments import AsJson, Files, Reading
from feedline._cli.census import every_block
from feedline._cli.formats import open_records
from feedline._cli.tallies import Tally
from feedline._cli.terminal import counted, progress, say, say_json, say_table, span
from feedline._cli.values import brief, plain
from feedline._columns.schema import no_such_column
from feedline._runtime.skipped_rows import SkippedRows
from feedline.errors import SchemaError

_BAR_WIDTH = 30


def stats(
    files: Files,
    reading: Reading,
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
    wanted = {name for given in columns or () for name in (given, *given.split(","))}
    rows, seen = 0, dict[str, None]()
    tallies: defaultdict[str, Tally] = defaultdict(Tally)
    with progress("Reading") as advance:
        records = open_records(files, reading)
        with contextlib.closing(every_block(records.rows())) as blocks:
            for block in SkippedRows().good_blocks(blocks):
                seen |= dict.fromkeys(block.columns)
                for name, column in block.columns.items():
                    if name in wanted or not wanted:
                        tallies[name].add(column)
                rows += len(block)
                advance(len(block))
    for name in (name for given in columns or () if given not in seen for name in given.split(",")):
        if name not in seen:
            raise SchemaError(f"--columns: {no_such_column(name, list(seen))}")

    summaries = {name: _summary(tally, rows) for name, tally in tallies.items()}
    if as_json:
        say_json({"format": records.title, "rows": rows, "columns": plain(summaries)})
        return
    say(f"{counted(rows, 'row')} in {counted(len(records.paths), 'file')} ({records.title})")
    if summaries:
        say()
        header = "column", "kind", "missing", "length", "min", "max", "mean", "std", "distinct", "not finite"
        say_table((_cells(name, summary) for name, summary in summaries.items()), header)
    for name, summary in summaries.items():
        _draw_classes(name, summary, top)
        for key, subject in ("length", "values in each row"), ("text_length", "length of each text"):
            if summary[key] and len(bins := summary[key]["histogram"]) > 1:
                _draw(f"{name}: {subject}", [(span(each["from"], each["to"]), each["count"]) for each in bins])


def _summary(tally: Tally, rows: int) -> dict[str, Any]:
    """What `--json` prints of a column, so scripts rely on these names."""
    return {
        "kinds": sorted(tally.kinds),
        "missing": rows - tally.present,
        "numbers": tally.numbers.summary(),
        "length": tally.lengths.summary(),
        "text_length": tally.text_lengths.summary(),
        "classes": tally.classes.summary(),
    }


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
    mark = "█" if (sys.stdout.encoding or "").lower().startswith("utf") else "#"
    widths = [-(-count * _BAR_WIDTH // most) for count in counts[:drawn]] + [0]
    digits = len(f"{max(counts):,}")
    say()
    say(title)
    say_table(
        (f"  {label}", f"{count:>{digits},}", f"{count / total:6.1%}", mark * width)
        for (label, count), width in zip(bars, widths)
    )
