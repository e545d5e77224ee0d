"""Files of any format as a dataset."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Generator, Sequence
from functools import partial
from typing import Any

from feedline._api.combining import concat
from feedline._api.dataset import Dataset
from feedline._api.tools.detection import find_sound
from feedline._api.tools.formats import Format
from feedline._api.tools.progress import progress_bar
from feedline._arguments import whole
from feedline._columns.block import Block, Row
from feedline._columns.schema import Schema
from feedline._columns.schema_inference import ColumnProfile, DatasetProfile
from feedline._io.files import file_version
from feedline._io.paths import Files
from feedline._plan import properties
from feedline._plan.nodes import Node
from feedline._plan.passes import prepare
from feedline._plan.schemas import static_schema
from feedline._protocols.adapter import ReadOptions
from feedline._protocols.classification_formats import CLASS_NAME, ClassificationAdapter
from feedline._protocols.recovery import Advance
from feedline._protocols.target import is_file
from feedline._runtime.compiler import open_stream
from feedline._runtime.skipped_rows import SkippedRows, short_run
from feedline._runtime.stream import LOOKAHEAD
from feedline.errors import FeedlineError, Hint, InvalidValueError


def read(files: Files, *, limit: int | None = None, progress: bool = True, **options: Any) -> Dataset:
    """The rows of files in any format that feedline knows, as they are stored. Their content tells the format.

    `format` names it where the content misleads. The other `options` are the readers' own: `key`, `encoding`, `split`,
    `classes`, `delimiter`, `decimal`, `skip_rows`, `header`, `quoting` and `escape`. Where classes have names, each row
    gains `class_name`. TFRecord and CSV files are read through here, to find a payload or types that fit every row,
    unless `limit` asks for only the first rows. For training, a format's own reader starts sooner.
    """
    with progress_bar("Checking", shown=progress) as advance:
        source = open_input(files, ReadOptions(**options), advance)
        return source.rows() if limit is None else source.first_rows(whole("limit", limit))


def open_input(files: Files, options: ReadOptions, advance: Advance) -> Input:
    format, paths = find_sound(files, options)
    if options.split and "split" not in format.adapter.option_names:
        cause = f"a split is only for MNIST and CIFAR, and not for {format.adapter.title}"
        raise InvalidValueError(cause, Hint("leave out split=", "leave_out_argument", name="split"))
    return Input(format, paths, options, advance)


class Input:
    """An adapter, with what it cannot do from its layer: running its rows, and joining several labelled folders."""

    def __init__(self, format: Format, paths: list[str], options: ReadOptions, advance: Advance) -> None:
        self.format, self.paths, self._advance = format, paths, advance
        self.adapter = format.adapter(format.read, paths, options, advance)
        self.classes: Sequence[str] = ()
        self._labelled: Dataset | None = None
        if isinstance(self.adapter, ClassificationAdapter):
            parts = [format.adapter(format.read, [path], options, advance).rows() for path in paths]
            self.classes = getattr(parts[0], "classes", ())
            for path, part in zip(paths, parts):
                if getattr(part, "classes", ()) != self.classes:
                    hints = [Hint("list them all in classes=", "all_classes")] * self.adapter.has_class_folders
                    cause = f"{paths[0]} and {path} have different classes, so their labels would disagree"
                    raise FeedlineError(cause, *hints)
            self._labelled = parts[0] if len(parts) == 1 else concat(parts)
            sources = properties.sources(self._labelled._plan)
            self.paths = [path for source in sources for path in source.folder_files() or source.paths]

    def stored_rows(self, schema: Schema | None = None, columns: Sequence[str] | None = None) -> Dataset:
        rows: Dataset = self._labelled or self.adapter.rows(schema, columns)
        return rows

    def rows(self, schema: Schema | None = None, columns: Sequence[str] | None = None) -> Dataset:
        # A folder's name need not be UTF-8, but stored text must.
        names = {label: os.fsencode(name).decode(errors="backslashreplace") for label, name in enumerate(self.classes)}
        rows = self.stored_rows(schema, columns)
        return rows.map(partial(_with_class_name, names)) if names else rows

    def first_rows(self, count: int) -> Dataset:
        rows: Dataset = self.rows().take(count) if self._labelled else self.adapter.first_rows(count)
        return rows

    def profile(self, rows: Dataset) -> DatasetProfile:
        """Read every row."""
        declared = static_schema(prepare(rows._plan)) or {}
        profile = DatasetProfile(0, {name: ColumnProfile(fallback=field) for name, field in declared.items()})
        for block in good_blocks(rows._plan):
            profile.add(block)
            self._advance(len(block))
        return profile


def _with_class_name(names: dict[int, str], row: Row) -> Row:
    return row | {CLASS_NAME: names.get(row["label"], "")}


def all_blocks(plan: Node) -> Generator[Block, None, None]:
    """One pass, with each error row in its place rather than raised."""
    with short_run(SkippedRows(), 0, LOOKAHEAD) as context:
        yield from open_stream(prepare(plan), context, None)


def good_blocks(plan: Node) -> Generator[Block, None, None]:
    with contextlib.closing(all_blocks(plan)) as blocks:
        yield from SkippedRows().good_blocks(blocks)


def size_of(path: str) -> int:
    """0 for a folder."""
    return file_version(path).size if is_file(path) else 0


def check_seed(seed: int | None, shuffle: bool) -> None:
    if seed is not None and not shuffle:
        raise InvalidValueError("a seed does nothing without a shuffle", Hint("pass shuffle=True", "shuffle"))
