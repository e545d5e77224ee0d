"""`feedline convert`."""

import contextlib
import os
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any

from typer import Argument, Option

from feedline._api.dataset import Dataset
from feedline._cli.arguments import AsJson, Reading, Seed, check_seed
from feedline._cli.census import Census, Found
from feedline._cli.cluster import RayAddress, connected
from feedline._cli.cluster_writing import write_on_cluster
from feedline._cli.fitting import Fitting, fit, new_names
from feedline._cli.formats import FORMATS, WRITABLE, by_name, by_suffix, identity, open_records
from feedline._cli.records import Records
from feedline._cli.schemas import load_schema
from feedline._cli.terminal import counted, progress, say, say_json, warn
from feedline._cli.writers import Target
from feedline._columns.block import Block
from feedline._columns.schema import Schema, no_such_column, select_fields
from feedline._extras import require
from feedline._io.files import describe_files, kind_of, names_in
from feedline._io.transaction import scratch_folder, target_path
from feedline._plan import properties
from feedline._runtime.writing import Sink, write
from feedline.errors import FeedlineError, MissingColumnWarning, SchemaError


def convert(
    sources: Annotated[list[str], Argument(metavar="SRC", help="Files, folders or globs to read.")],
    destination: Annotated[str, Argument(metavar="DST", help="The file to write.")],
    reading: Reading,
    to: Annotated[
        str | None, Option(metavar="FORMAT", help=f"One of {', '.join(WRITABLE)}. By default, DST's suffix tells.")
    ] = None,
    shards: Annotated[int, Option(metavar="N", min=1, help="How many files to write.")] = 1,
    compression: Annotated[str | None, Option(metavar="CODEC", help="A DST that ends in .gz implies gzip.")] = None,
    schema: Annotated[
        str | None, Option(metavar="JSON", help="The columns to read and their types; or a file.")
    ] = None,
    columns: Annotated[list[str] | None, Option(metavar="A,B", help="Keep only these columns.")] = None,
    rename: Annotated[list[str] | None, Option(metavar="OLD=NEW", help="Rename a column. May be repeated.")] = None,
    mend_names: Annotated[bool, Option("--mend-names", help="Put _ for what MindRecord forbids in names.")] = False,
    fill_missing: Annotated[
        bool, Option("--fill-missing", help="Give missing values 0, empty text or an empty array.")
    ] = False,
    shuffle: Annotated[bool, Option("--shuffle", help="Write the rows in a uniformly random order.")] = False,
    seed: Seed = None,
    payload: Annotated[
        str | None, Option(metavar="KIND", help="What TFRecord records hold: example, sequence_example or raw.")
    ] = None,
    page_size: Annotated[
        int | None, Option(metavar="BYTES", help="The size of MindRecord pages, for large rows.")
    ] = None,
    no_escape_formulas: Annotated[
        bool, Option("--no-escape-formulas", help="Write CSV text as it is, even if a spreadsheet would run it.")
    ] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace DST and its shards.")] = False,
    ray: RayAddress = None,
    as_json: AsJson = False,
) -> None:
    """Write the rows of some files in another format. No value changes without a warning.

    Example: feedline convert 'train-*' train.mindrecord --shards 8
    """
    check_seed(seed, shuffle)
    path = target_path(destination)
    format = by_name(to, "--to", WRITABLE) if to else by_suffix(path)
    if format is None or format.target is None:
        raise ValueError(f"the name {destination} does not tell a format; pass --to with one of {', '.join(WRITABLE)}")
    if payload and format is not FORMATS["tfrecord"]:
        raise ValueError("--payload is only for writing TFRecord")
    if page_size is not None and format is not FORMATS["mindrecord"]:
        raise ValueError("--page-size is only for writing MindRecord")
    if ray is not None:
        require("ray", "--ray")
        if not os.path.isabs(path):
            raise ValueError(f"--ray writes to a file system that every node shares, not to a URL; got {destination}")
    title, renames = format.records.title, _renames(rename or [])
    codec = _codec(path, compression, format.target.codecs, title)
    given = None if schema is None else load_schema(schema)
    chosen = list(dict.fromkeys(name for names in columns for name in names.split(","))) if columns else None
    if given and chosen:
        given = select_fields(given, chosen)

    records = open_records(sources, reading)
    target = format.target(path, shards, codec, overwrite, payload or "auto", not no_escape_formulas, page_size)
    _check_target(target, records.paths)
    with progress("Checking") as advance:
        rows, census = _read(records, given, chosen, advance)
    if not payload and records.payload in ("raw", "sequence_example"):
        target.payload = records.payload
    names = new_names(list(census.columns), renames, target, title, mend_names)
    fittings = {new: fit(old, census, target, title, fill_missing) for new, old in names.items()}
    for fitting in fittings.values():
        for message in fitting.warnings:
            warn(message)
    types = {name: fitting.field for name, fitting in fittings.items() if fitting.field}

    with contextlib.ExitStack() as cleanup, progress("Writing", census.rows) as advance:
        if shuffle and not properties.seekable(rows._plan):
            folder = cleanup.enter_context(scratch_folder(path))
            rows = rows.cache(os.path.join(folder, "rows"))
        rows = rows.shuffle(seed=seed) if shuffle else rows
        open_sink = partial(_open_fitted, types, None if records.takes_schema else given, fittings)
        # A shard with no rows takes its header from the one before, and so few rows need no cluster.
        if ray is not None and census.rows >= shards:
            with connected(ray):
                files = write_on_cluster(rows._plan, census.rows, target, open_sink, advance)
        else:
            files = write(rows._plan, 0, partial(open_sink, target, advance))

    if as_json:
        renamed = {old: new for new, old in names.items() if new != old}
        shown = {name: str(field) for name, field in types.items()}
        say_json({"format": title, "files": files, "rows": census.rows, "schema": shown, "renamed": renamed})
    else:
        say(f"Wrote {counted(census.rows, 'row')} as {title} to {describe_files(files)}")


def _renames(pairs: list[str]) -> dict[str, str]:
    renames: dict[str, str] = {}
    for pair in pairs:
        old, equals, new = pair.rpartition("=")
        if not equals or not new or renames.setdefault(old, new) != new:
            raise ValueError(f"--rename takes OLD=NEW, once for a column; got {pair!r}")
    return renames


def _codec(path: str, given: str | None, codecs: Sequence[str], title: str) -> str | None:
    codec = given and given.lower()
    if path.lower().endswith(".gz"):
        if codec not in (None, "gzip") or "gzip" not in codecs:
            raise ValueError(f"{path} would not be gzip, despite its name; leave out the .gz")
        return "gzip"
    if codec and codec not in codecs:
        raise ValueError(f"--compression for {title} must be {' or '.join(codecs)}; got {given!r}")
    return codec


def _check_target(target: Target, sources: Sequence[str]) -> None:
    """Before anything is read, so that the answer comes at once. The sink looks again for what it would replace."""
    folder = os.path.dirname(target.path)
    names = filter(target.replaces, names_in(folder)) if kind_of(folder) == "directory" else ()
    replaced = [path for name in names if kind_of(path := os.path.join(folder, name)) == "file"]
    read = {identity(path) for path in sources}
    for path in replaced:
        if identity(path) in read:
            raise FeedlineError(f"writing {target.path} would replace {path}, which is a source; choose another DST")
    if target.path in replaced and not target.overwrite:
        raise FeedlineError(f"{target.path} already exists; pass --overwrite to replace it")


def _read(
    records: Records, schema: Schema | None, columns: list[str] | None, advance: Callable[[int], None]
) -> tuple[Dataset, Census]:
    with warnings.catch_warnings():
        # Every row is looked at below, which settles it.
        warnings.simplefilter("ignore", MissingColumnWarning)
        rows = records.rows(schema, columns) if records.takes_schema or not schema else records.rows()
    census = records.census(rows, advance, as_stored=schema is None)
    if schema:
        for name, field in schema.items() if census.rows else ():
            if name not in census.columns and field.default is None:
                raise SchemaError(f"--schema: {no_such_column(name, census.columns)}")
        return rows, Census(census.rows, {name: Found.of(field, census.rows) for name, field in schema.items()})
    for name in columns or ():
        if name not in census.columns or (census.rows and not census.columns[name].present):
            known = records.census(records.rows(), advance, as_stored=True).columns
            if name not in known:
                raise SchemaError(f"--columns: {no_such_column(name, known)}")
            census.columns.setdefault(name, known[name])
    return rows, Census(census.rows, {name: census.columns[name] for name in columns or census.columns})


def _open_fitted(
    types: Schema,
    cast: Schema | None,
    fittings: dict[str, Fitting],
    target: Target,
    advance: Callable[[int], None] = lambda rows: None,
) -> Sink:
    return _FittedSink(target.open(types), cast, fittings, advance)


class _FittedSink:
    """Fits each block to the sink on its way in, and reports the rows written."""

    def __init__(
        self, sink: Sink, schema: Schema | None, fittings: dict[str, Fitting], advance: Callable[[int], None]
    ) -> None:
        self._sink, self._schema, self._fittings, self._advance = sink, schema, fittings, advance

    @property
    def paths(self) -> Sequence[str]:
        return self._sink.paths

    def encode(self, block: Block) -> tuple[int, Any]:
        block = _with_schema(block, self._schema) if self._schema else block
        columns = {name: fitting.apply(block) for name, fitting in self._fittings.items()}
        return len(block), self._sink.encode(block.with_columns(columns))

    def append(self, shard: int, encoded: tuple[int, Any]) -> None:
        self._sink.append(shard, encoded[1])
        self._advance(encoded[0])

    def __enter__(self) -> Any:
        return self._sink.__enter__()

    def __exit__(self, kind: type[BaseException] | None, *details: Any) -> object:
        return self._sink.__exit__(kind, *details)


def _with_schema(block: Block, schema: Schema) -> Block:
    from feedline._columns.arrow import block_to_arrow, fit_table

    pieces = fit_table(block_to_arrow(block), schema, block.row_ids)
    for error in (piece.error for piece in pieces if piece.error):
        raise error
    return pieces[0] if pieces else block
