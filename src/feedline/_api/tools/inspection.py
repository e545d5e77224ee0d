"""Reading files of any format, and describing what they hold."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Generator, Sequence
from functools import partial
from typing import Any

from feedline._api.dataset import Dataset
from feedline._api.tools.formats import open_files
from feedline._api.tools.progress import progress_bar
from feedline._api.tools.results import InspectResult, StatsResult
from feedline._arguments import whole
from feedline._columns.block import Block
from feedline._columns.column_stats import ColumnAccumulator
from feedline._columns.schema import column_names, no_such_column, user_schema
from feedline._columns.schema_inference import ColumnProfile, DatasetProfile
from feedline._io.files import file_version
from feedline._io.paths import Files
from feedline._plan.nodes import Node
from feedline._plan.passes import prepare
from feedline._plan.schemas import static_schema
from feedline._protocols.recovery import Advance
from feedline._runtime.compiler import open_stream
from feedline._runtime.skipped_rows import SkippedRows, short_run
from feedline._runtime.stream import LOOKAHEAD
from feedline.errors import SchemaError


def read(
    files: Files, *, format: str | None = None, limit: int | None = None, progress: bool = True, **options: Any
) -> Dataset:
    """Read files in any format that feedline knows, and give their rows as they are stored.

    The files' content tells the format. Where classes have names, each row gains `class_name`. TFRecord and CSV files
    are read through at once, to find a payload or types that fit every row. So for training, use the format's own
    reader, which starts sooner.

    Args:
        files: A path, a folder, a glob, a URL, or a list of those.
        format: The format of the files, such as "csv", where their content misleads.
        limit: Give only this many rows from the start, and do not read the files through.
        progress: Show a progress bar for long work, in a terminal or a notebook.
        **options: Arguments of the format's own reader: `key`, `encoding`, `split`, `classes`, `delimiter`, `decimal`,
            `skip_rows`, `header`, `quoting` and `escape`.
    """
    with progress_bar("Checking", shown=progress) as advance:
        source = open_files(files, format, options, advance)
        rows: Dataset = source.rows() if limit is None else source.first_rows(whole("limit", limit))
    return rows


def inspect(files: Files, *, format: str | None = None, progress: bool = True, **options: Any) -> InspectResult:
    """Find the format, size and features of some files, and a schema for them.

    It reads every record and verifies every checksum. Damage raises an error.

    Args:
        files: A path, a folder, a glob, a URL, or a list of those.
        format: The format of the files, such as "csv", where their content misleads.
        progress: Show a progress bar for long work, in a terminal or a notebook.
        **options: Arguments for reading the files, as for `read`.
    """
    with progress_bar("Inspecting", shown=progress) as advance:
        source = open_files(files, format, options, advance)
        rows, columns, schema, notes, arguments = source.inspect(partial(profile_of, advance=advance))
        codecs = sorted({codec for path in source.paths for codec in source.codecs(path)} or {"none"})
    size = sum(file_version(path).size for path in source.paths)
    call = f"fl.{source.reader.__name__}({', '.join(arguments)})"
    features = {
        name: {"kinds": kinds, "length": each.length or (0, 0), "steps": each.steps, "missing": rows - each.present}
        for name, (kinds, each) in columns.items()
    }
    title, payload = source.title, source.payload
    return InspectResult(title, source.paths, rows, payload, size, codecs, features, user_schema(schema), call, notes)


def stats(
    files: Files,
    columns: str | Sequence[str] | None = None,
    *,
    format: str | None = None,
    progress: bool = True,
    **options: Any,
) -> StatsResult:
    """Find each column's range, missing values, class counts and lengths.

    It reads every row, in memory that does not grow with their number.

    Args:
        files: A path, a folder, a glob, a URL, or a list of those.
        columns: The columns to describe. The default is all of them.
        format: The format of the files, such as "csv", where their content misleads.
        progress: Show a progress bar for long work, in a terminal or a notebook.
        **options: Arguments for reading the files, as for `read`.
    """
    chosen = () if columns is None else column_names(columns)
    with progress_bar("Checking", shown=progress) as advance:
        source = open_files(files, format, options, advance)
        plan, sums = source.rows()._plan, defaultdict[str, ColumnAccumulator](ColumnAccumulator)
    with progress_bar("Reading", shown=progress) as advance:
        rows = _add_columns(plan, sums, advance, chosen)
    for name in (name for name in chosen if name not in sums):
        raise SchemaError(no_such_column(name, sums))
    summaries = {name: each.summary(rows) for name, each in sums.items() if name in (chosen or sums)}
    return StatsResult(source.title, source.paths, rows, summaries)


def profile_of(rows: Dataset, advance: Advance) -> DatasetProfile:
    """Read every row."""
    declared = static_schema(prepare(rows._plan)) or {}
    columns = defaultdict(ColumnProfile, {name: ColumnProfile(fallback=field) for name, field in declared.items()})
    return DatasetProfile(_add_columns(rows._plan, columns, advance), dict(columns))


def _add_columns(plan: Node, sums: defaultdict[str, Any], advance: Advance, chosen: Sequence[str] = ()) -> int:
    """Gives the number of rows. A column that is not chosen gets an entry, to which nothing is added."""
    rows = 0
    for block in good_blocks(plan):
        for name, column in block.columns.items():
            total = sums[name]
            if name in chosen or not chosen:
                total.add(column)
        rows += len(block)
        advance(len(block))
    return rows


def all_blocks(plan: Node) -> Generator[Block, None, None]:
    """One pass, with each error row in its place rather than raised."""
    with short_run(SkippedRows(), 0, LOOKAHEAD) as context:
        yield from open_stream(prepare(plan), context, None)


def good_blocks(plan: Node) -> Generator[Block, None, None]:
    with contextlib.closing(all_blocks(plan)) as blocks:
        yield from SkippedRows().good_blocks(blocks)
