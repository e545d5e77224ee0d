"""Writing the rows of some files in another format."""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from feedline._api.tools.cluster import connected, write_on_cluster
from feedline._api.tools.coercion import Coercion, coerce, target_names
from feedline._api.tools.formats import WRITABLE, by_name, by_suffix, open_files
from feedline._api.tools.inspection import profile_of
from feedline._api.tools.progress import progress_bar
from feedline._api.tools.results import ConvertResult
from feedline._api.tools.schemas import load_schema
from feedline._arguments import whole
from feedline._columns.block import Block
from feedline._columns.schema import Schema, column_names, no_such_column, select_fields
from feedline._columns.schema_inference import ColumnProfile, DatasetProfile
from feedline._extras import require
from feedline._io.paths import Files, PathLike, target_path
from feedline._io.transaction import scratch_folder
from feedline._plan import properties
from feedline._protocols.adapter import FormatAdapter
from feedline._protocols.recovery import Advance
from feedline._protocols.target import Target, checking, refuse_argument
from feedline._runtime.writing import write
from feedline.errors import Hint, InvalidValueError, MissingColumnWarning, SchemaError


def convert(
    files: Files,
    path: PathLike,
    *,
    format: str | None = None,
    to: str | None = None,
    shards: int = 1,
    compression: str | None = None,
    schema: Mapping[str, Any] | PathLike | None = None,
    columns: str | Sequence[str] | None = None,
    rename: Mapping[str, str] | None = None,
    mend_names: bool = False,
    fill_missing: bool = False,
    shuffle: bool = False,
    seed: int | None = None,
    payload: str | None = None,
    page_size: int | None = None,
    escape_formulas: bool = True,
    overwrite: bool = False,
    ray: str | None = None,
    progress: bool = True,
    **options: Any,
) -> ConvertResult:
    """Write the rows of some files in another format.

    The files are read once to learn what each column holds, and again to write it. No value changes without a warning.
    A failure leaves the old data or nothing, and a source is never replaced.

    Args:
        files: A path, a folder, a glob, a URL, or a list of those.
        path: The file to write.
        format: The format of the files, such as "csv", where their content misleads.
        to: The format to write: "tfrecord", "mindrecord", "parquet", "jsonl" or "csv". By default the suffix of `path`
            decides.
        shards: The number of files to write. Each holds consecutive rows.
        compression: The codec, as for that format's writer. A `path` that ends in `.gz` implies gzip, and one that ends
            in `.zst` implies zstd.
        schema: The columns to read and their types, as a dict, JSON text or a JSON file. It uses the names from before
            `rename`.
        columns: The columns to keep, by their names from before `rename`.
        rename: A dict from old name to new name.
        mend_names: Put `_` for each character that MindRecord forbids in a name.
        fill_missing: Give missing values 0, empty text or an empty array, with a warning.
        shuffle: Write the rows in an order that is uniformly random over all of them.
        seed: Makes `shuffle` repeatable.
        payload: What TFRecord records hold: "example", "sequence_example" or "raw". The default is the source's.
        page_size: The bytes of a MindRecord page, which must hold a whole row.
        escape_formulas: In CSV, escape text that a spreadsheet would run as a formula.
        overwrite: Replace existing data at `path`, with its shards.
        ray: "auto" or the HOST:PORT of a Ray cluster, which then writes each shard as a task.
        progress: Show a progress bar for long work, in a terminal or a notebook.
        **options: Arguments for reading the files, as for `read`.

    Raises:
        SchemaError: The target format cannot hold one of the columns.
    """
    check_seed(seed, shuffle)
    path, shards = target_path(path), whole("shards", shards, 1)
    adapter = by_name("to", to, WRITABLE) if to else by_suffix(path)
    if adapter is None or adapter.target is None:
        hint = Hint(f"pass to= with one of {', '.join(WRITABLE)}", "name_target", choices=", ".join(WRITABLE))
        raise InvalidValueError(f"the name {path} does not tell a format", hint)
    target = adapter.target(adapter.title, path, shards, compression, overwrite, payload, escape_formulas, page_size)
    if ray is not None:
        require("ray", "running on a cluster")
        if not os.path.isabs(path):
            refuse_argument("ray", f"a cluster writes to a file system that every node shares, not to a URL: {path}")
    renames = rename or {}
    if not isinstance(renames, Mapping) or not all(isinstance(new, str) and new for new in renames.values()):
        raise TypeError(f"rename takes a dict from old name to new; got {rename!r:.60}")
    given, chosen = None if schema is None else load_schema(schema), None if columns is None else column_names(columns)
    if given and chosen:
        given = select_fields(given, chosen)

    with progress_bar("Checking", shown=progress) as advance:
        source = open_files(files, format, options, advance)
        target.check_path(source.paths)
        rows, profile = _profile(source, given, chosen)
    if not payload and source.payload in ("raw", "sequence_example"):
        target.payload = source.payload
    names = target_names(list(profile.columns), renames, target, mend_names)
    planned = {new: coerce(old, profile, target, fill_missing) for new, old in names.items()}
    for warning in (warning for _, some in planned.values() for warning in some):
        warnings.warn(warning, stacklevel=2)
    coercions = {name: coercion for name, (coercion, _) in planned.items()}
    open_sink = partial(_CoercingSink, None if "schema" in source.parameters else given, coercions)

    with contextlib.ExitStack() as cleanup, progress_bar("Writing", profile.rows, shown=progress) as advance:
        in_spans = any(each.needs_spans for each in properties.sources(rows._plan))
        if shuffle and (in_spans or not properties.seekable(rows._plan)):
            rows = rows.cache(os.path.join(cleanup.enter_context(scratch_folder(path)), "rows"))
        rows = rows.shuffle(seed=seed) if shuffle else rows
        # A shard with no rows takes its header from the one before, and so few rows need no cluster.
        if ray is not None and profile.rows >= shards:
            with connected(ray):
                written = write_on_cluster(rows._plan, profile.rows, target, open_sink, advance)
        else:
            written = write(rows._plan, 0, partial(open_sink, target, advance))
    types = {name: str(coercion.field) for name, coercion in coercions.items() if coercion.field}
    renamed = {old: new for new, old in names.items() if new != old}
    return ConvertResult(target.title, written, profile.rows, types, renamed)


def check_seed(seed: int | None, shuffle: bool) -> None:
    if seed is not None and not shuffle:
        raise InvalidValueError("a seed does nothing without a shuffle", Hint("pass shuffle=True", "shuffle"))


def _profile(source: FormatAdapter, schema: Schema | None, columns: Sequence[str] | None) -> tuple[Any, DatasetProfile]:
    """The Dataset to write, and what the columns that are wanted hold."""
    with warnings.catch_warnings():
        # Every row is looked at below, which settles it.
        warnings.simplefilter("ignore", MissingColumnWarning)
        rows = source.rows(schema, columns) if "schema" in source.parameters or not schema else source.rows()
    if schema:
        found = profile_of(rows, source.advance)
        for name, field in schema.items() if found.rows else ():
            if name not in found.columns and field.default is None:
                raise SchemaError(f"in the schema: {no_such_column(name, found.columns)}")
        return rows, DatasetProfile(found.rows, {name: ColumnProfile.of(schema[name], found.rows) for name in schema})
    found = source.stored_profile() or profile_of(rows, source.advance)
    for name in columns or ():
        if name not in found.columns or (found.rows and not found.columns[name].present):
            known = (source.stored_profile() or profile_of(source.rows(), source.advance)).columns
            if name not in known:
                raise SchemaError(no_such_column(name, known))
            found.columns.setdefault(name, known[name])
    return rows, DatasetProfile(found.rows, {name: found.columns[name] for name in columns or found.columns})


class _CoercingSink:
    """The target's sink. Each block is cast to `schema`, if there is one, and coerced on its way in."""

    def __init__(self, schema: Schema | None, coercions: dict[str, Coercion], target: Target, advance: Advance) -> None:
        with checking(*(name for name in target.arguments if getattr(target, name) is not None)):
            self._sink = target.open({name: coercion.field for name, coercion in coercions.items() if coercion.field})
        self._schema, self._coercions, self._advance, self.paths = schema, coercions, advance, self._sink.paths

    def encode(self, block: Block) -> tuple[int, Any]:
        block = _cast(block, self._schema) if self._schema else block
        columns = {name: coercion.apply(block) for name, coercion in self._coercions.items()}
        return len(block), self._sink.encode(block.with_columns(columns))

    def append(self, shard: int, encoded: tuple[int, Any]) -> None:
        self._sink.append(shard, encoded[1])
        self._advance(encoded[0])

    def __enter__(self) -> Any:
        return self._sink.__enter__()

    def __exit__(self, kind: type[BaseException] | None, *details: Any) -> object:
        return self._sink.__exit__(kind, *details)


def _cast(block: Block, schema: Schema) -> Block:
    from feedline._columns.arrow import coerce_table
    from feedline._columns.to_arrow import block_to_arrow

    blocks = coerce_table(block_to_arrow(block), schema, block.row_ids)
    for error in (each.error for each in blocks if each.error):
        raise error
    return blocks[0] if blocks else block
