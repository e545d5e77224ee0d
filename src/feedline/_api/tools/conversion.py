"""Writing the rows of some files in another format."""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from feedline._api.dataset import Dataset
from feedline._api.tools.cluster import connected
from feedline._api.tools.cluster_writing import write_on_cluster
from feedline._api.tools.coercion import Coercion, coerce, target_names
from feedline._api.tools.formats import WRITABLE, by_name, by_suffix
from feedline._api.tools.inputs import Input, check_seed, open_input
from feedline._api.tools.progress import progress_bar
from feedline._api.tools.results import ConvertResult
from feedline._api.tools.schemas import load_schema
from feedline._arguments import whole
from feedline._columns.block import Block
from feedline._columns.schema import Schema, column_names, no_such_column, select_fields
from feedline._columns.schema_inference import ColumnProfile, DatasetProfile
from feedline._extras import require
from feedline._io.files import kind_of, names_in
from feedline._io.paths import Files, PathLike
from feedline._io.transaction import scratch_folder, target_path
from feedline._plan import properties
from feedline._protocols.adapter import ReadOptions
from feedline._protocols.recovery import Advance
from feedline._protocols.target import Target, is_file, refuse_sources
from feedline._runtime.writing import write
from feedline.errors import ExistsError, Hint, InvalidValueError, MissingColumnWarning, SchemaError


def convert(
    files: Files,
    path: PathLike,
    *,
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
    """Write the rows of some files as "tfrecord", "mindrecord", "parquet", "jsonl" or "csv": `to`, or as `path` ends.

    No value changes without a warning, and a column that the target cannot hold raises SchemaError. The files are read
    once to learn what each column holds, and again to write it. A failure leaves the old data or nothing, and a source
    is never replaced.

    `schema` (a dict, JSON text or a JSON file) and `columns` use the names from before `rename`. `mend_names` puts _
    for what MindRecord forbids in a name, and `fill_missing` gives missing values 0, empty text or an empty array.
    `shuffle` is uniform over all rows. `ray` is "auto" or the HOST:PORT of a Ray cluster, which then writes each shard
    as a task. `shards`, `compression`, `payload` and `page_size` are as for the writers, and `options` as for `read`.
    """
    check_seed(seed, shuffle)
    path, shards, reading = target_path(path), whole("shards", shards, 1), ReadOptions(**options)
    title, kind = _target_format(path, to)
    if payload and "payload" not in kind.arguments:
        raise InvalidValueError(
            f"{title} has no payload", Hint("leave out payload=", "leave_out_argument", name="payload")
        )
    if page_size is not None and "page_size" not in kind.arguments:
        raise InvalidValueError(f"{title} has no page size", Hint("leave out page_size=", "no_page_size"))
    if ray is not None:
        require("ray", "running on a cluster")
        if not os.path.isabs(path):
            raise InvalidValueError(
                f"a cluster writes to a file system that every node shares, not to a URL; got {path}"
            )
    codec = _codec(path, compression, kind.codecs, title)
    target = kind(path, shards, codec, overwrite, payload, escape_formulas, page_size)
    if not isinstance(renames := rename or {}, Mapping) or not all(
        isinstance(new, str) and new for new in renames.values()
    ):
        raise TypeError(f"rename takes a dict from old name to new; got {rename!r:.60}")
    given, chosen = None if schema is None else load_schema(schema), None if columns is None else column_names(columns)
    if given and chosen:
        given = select_fields(given, chosen)

    with progress_bar("Checking", shown=progress) as advance:
        source = open_input(files, reading, advance)
        _check_target(target, source.paths)
        rows, profile = _profile(source, given, chosen)
    if not payload and source.adapter.payload in ("raw", "sequence_example"):
        target.payload = source.adapter.payload
    names = target_names(list(profile.columns), renames, target, title, mend_names)
    planned = {
        new: coerce(old, profile.columns[old], profile.rows, target, title, fill_missing) for new, old in names.items()
    }
    for warning in (warning for _, some in planned.values() for warning in some):
        warnings.warn(warning, stacklevel=2)
    coercions = {name: coercion for name, (coercion, _) in planned.items()}
    open_sink = partial(_CoercingSink, None if source.adapter.takes_schema else given, coercions)

    with contextlib.ExitStack() as cleanup, progress_bar("Writing", profile.rows, shown=progress) as advance:
        if shuffle and not properties.seekable(rows._plan):
            rows = rows.cache(os.path.join(cleanup.enter_context(scratch_folder(path)), "rows"))
        rows = rows.shuffle(seed=seed) if shuffle else rows
        # A shard with no rows takes its header from the one before, and so few rows need no cluster.
        if ray is not None and profile.rows >= shards:
            with connected(ray):
                written = write_on_cluster(rows._plan, profile.rows, target, open_sink, advance)
        else:
            written = write(rows._plan, 0, partial(open_sink, target, advance))
    types = {name: str(coercion.field) for name, coercion in coercions.items() if coercion.field}
    return ConvertResult(title, written, profile.rows, types, {old: new for new, old in names.items() if new != old})


def _target_format(path: str, to: str | None) -> tuple[str, type[Target]]:
    format = by_name(to, "write", WRITABLE) if to else by_suffix(path)
    if format is None or format.adapter.target is None:
        choices = ", ".join(WRITABLE)
        hint = Hint(f"pass to= with one of {choices}", "name_target", choices=choices)
        raise InvalidValueError(f"the name {path} does not tell a format", hint)
    return format.adapter.title, format.adapter.target


def _codec(path: str, given: str | None, codecs: Sequence[str], title: str) -> str | None:
    codec = given and given.lower()
    if path.lower().endswith(".gz"):
        if codec not in (None, "gzip") or "gzip" not in codecs:
            raise InvalidValueError(f"{path} would not be gzip, despite its name", "leave out the .gz")
        return "gzip"
    if codec and codec not in codecs:
        raise InvalidValueError(f"the compression of {title} must be {' or '.join(codecs)}; got {given!r}")
    return codec


def _check_target(target: Target, sources: Sequence[str]) -> None:
    """Before anything is read, so that the answer comes at once. The sink looks again for what it would replace."""
    folder = os.path.dirname(target.path)
    names = filter(target.replaces, names_in(folder)) if kind_of(folder) == "directory" else ()
    refuse_sources(replaced := [os.path.join(folder, name) for name in names], sources)
    if target.path in replaced and is_file(target.path) and not target.overwrite:
        raise ExistsError(f"{target.path} already exists", Hint("pass overwrite=True to replace it", "overwrite"))


def _profile(source: Input, schema: Schema | None, columns: Sequence[str] | None) -> tuple[Dataset, DatasetProfile]:
    """The rows to write, and what the columns that are wanted hold."""
    with warnings.catch_warnings():
        # Every row is looked at below, which settles it.
        warnings.simplefilter("ignore", MissingColumnWarning)
        rows = source.rows(schema, columns) if source.adapter.takes_schema or not schema else source.rows()
    if schema:
        found = source.profile(rows)
        for name, field in schema.items() if found.rows else ():
            if name not in found.columns and field.default is None:
                raise SchemaError(f"in the schema: {no_such_column(name, found.columns)}")
        return rows, DatasetProfile(found.rows, {name: ColumnProfile.of(schema[name], found.rows) for name in schema})
    found = source.adapter.stored_profile() or source.profile(rows)
    for name in columns or ():
        if name not in found.columns or (found.rows and not found.columns[name].present):
            known = (source.adapter.stored_profile() or source.profile(source.rows())).columns
            if name not in known:
                raise SchemaError(no_such_column(name, known))
            found.columns.setdefault(name, known[name])
    return rows, DatasetProfile(found.rows, {name: found.columns[name] for name in columns or found.columns})


class _CoercingSink:
    """The target's sink. Each block is cast to `schema`, if there is one, and coerced on its way in."""

    def __init__(
        self,
        schema: Schema | None,
        coercions: dict[str, Coercion],
        target: Target,
        advance: Advance = lambda rows: None,
    ) -> None:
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
    from feedline._columns.arrow import block_to_arrow, coerce_table

    blocks = coerce_table(block_to_arrow(block), schema, block.row_ids)
    for error in (each.error for each in blocks if each.error):
        raise error
    return blocks[0] if blocks else block
