"""Describing what files hold."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from feedline._api.tools.inputs import good_blocks, open_input
from feedline._api.tools.progress import progress_bar
from feedline._api.tools.results import ColumnStats, InspectResult, StatsResult
from feedline._columns.column_stats import ColumnAccumulator
from feedline._columns.schema import column_names, no_such_column, user_schema
from feedline._io.files import file_version
from feedline._io.paths import Files
from feedline._protocols.adapter import ReadOptions
from feedline.errors import SchemaError

_NAMED_CLASSES = 100


def inspect(files: Files, *, progress: bool = True, **options: Any) -> InspectResult:
    """The format, size and features of some files, and a schema for them. `options` are as for `read`.

    It reads every record and verifies every checksum, and raises at damage.
    """
    with progress_bar("Inspecting", shown=progress) as advance:
        source = open_input(files, ReadOptions(**options), advance)
        adapter, paths = source.adapter, source.paths
        rows, features, schema, notes, arguments = adapter.inspect(lambda: source.profile(source.stored_rows()))
        codecs = sorted({codec for path in paths for codec in adapter.codecs(path)} or {"none"})
    if source.classes:
        named = ", ".join(f"{label} {name!r}" for label, name in enumerate(source.classes[:_NAMED_CLASSES]))
        notes.append(f"Classes: {named}{', ...' * (len(source.classes) > _NAMED_CLASSES)}")
    size, call = sum(file_version(path).size for path in paths), f"fl.{adapter.read.__name__}({', '.join(arguments)})"
    return InspectResult(
        adapter.title, adapter.payload, paths, rows, size, codecs, features, user_schema(schema), call, notes
    )


def stats(
    files: Files, columns: str | Sequence[str] | None = None, *, progress: bool = True, **options: Any
) -> StatsResult:
    """Each column's range, missing values, class counts and lengths. `options` are as for `read`.

    It reads every row, in memory that does not grow with their number. In `columns`, "a,b" stands for two names
    unless a column has that one.
    """
    chosen = () if columns is None else column_names(columns)
    wanted = {name for given in chosen for name in (given, *given.split(","))}
    with progress_bar("Checking", shown=progress) as advance:
        source = open_input(files, ReadOptions(**options), advance)
        plan = source.rows()._plan
    rows, seen, sums = 0, dict[str, None](), defaultdict[str, ColumnAccumulator](ColumnAccumulator)
    with progress_bar("Reading", shown=progress) as advance:
        for block in good_blocks(plan):
            seen |= dict.fromkeys(block.columns)
            for name, column in block.columns.items():
                if name in wanted or not wanted:
                    sums[name].add(column)
            rows += len(block)
            advance(len(block))
    for name in (name for given in chosen if given not in seen for name in given.split(",") if name not in seen):
        raise SchemaError(no_such_column(name, seen))
    return StatsResult(source.adapter.title, source.paths, rows, {name: _summary(sums[name], rows) for name in sums})


def _summary(column: ColumnAccumulator, rows: int) -> ColumnStats:
    parts = column.numbers.summary(), column.lengths.summary(), column.text_lengths.summary(), column.classes.summary()
    return ColumnStats(sorted(column.kinds), rows - column.present, *parts)
