"""Files, blocks and datasets, for the author of a format."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterable, Mapping
from typing import Any, BinaryIO

import numpy as np

from feedline._api.dataset import Dataset
from feedline._columns.block import Block, user_error_row, with_error_rows
from feedline._columns.builder import RowCollector
from feedline._columns.column import Array
from feedline._columns.row_ids import describe_row
from feedline._columns.schema import parse_schema
from feedline._formats.memory.source import as_column
from feedline._io import discovery
from feedline._io.files import File
from feedline._io.paths import Files
from feedline._plan.nodes import Read
from feedline._protocols.record_source import RecordSource
from feedline._protocols.source import Source
from feedline.errors import CorruptRecordError, FeedlineError, SchemaError


def find_files(files: Files) -> tuple[str, ...]:
    """Return the absolute paths or URLs of some files, by the same rules as `read_tfrecord`.

    Args:
        files: A path, a folder, a glob, a URL, or a list of those.
    """
    return discovery.find_files(files, records=True)


def open_file(path: str) -> BinaryIO:
    """Open a file for reading bytes. The result can seek, and a read fails if the file has changed.

    Args:
        path: A local path or a URL.
    """
    return io.BufferedReader(File(path), 1 << 16)


def read(source: Source) -> Dataset:
    """Make a dataset from a source of your own.

    Args:
        source: A `TableSource` or a `ScanSource`.
    """
    if not isinstance(source, Source) or not (source.seekable or source.scannable):
        raise TypeError(f"read takes an instance of a TableSource or a ScanSource; got {source!r:.60}")
    unset = isinstance(source, RecordSource) and not source.paths
    if unset or isinstance(source.paths, str) or not all(isinstance(path, str) for path in source.paths):
        raise TypeError(f"a source's paths must be what find_files gives; got {source.paths!r:.60}")
    schema = None if source.schema is None else parse_schema(source.schema)
    vars(source).update(schema=schema)
    return Dataset(Read(source))


def _check_row_ids(row_ids: Array) -> None:
    if np.shape(row_ids)[1:] != (3,):
        raise TypeError(f"row_ids must come from records.row_ids or the source's row_ids(); got {row_ids!r:.60}")


def blocks_from_columns(columns: Mapping[str, Any], row_ids: Array) -> list[Block]:
    """Make blocks from whole columns, which is quicker than making them row by row.

    Args:
        columns: A dict from column name to an array or a list with an entry for each row. The blocks take the arrays
            over, so do not use them again.
        row_ids: The id of each row, from `Records.row_ids` or `Source.row_ids`.
    """
    _check_row_ids(row_ids)
    made = {}
    for name, values in columns.items():
        made[name] = column = as_column(name, values)
        if len(column) != len(row_ids):
            raise SchemaError(f"column {name!r} has {len(column)} entries for {len(row_ids)} rows")
        if isinstance(column, np.ndarray):
            # Users get views of these, and may write to them or hand them to a framework.
            made[name] = np.require(column, requirements=["C", "A", "W"])
    return [Block(made, row_ids)]


def blocks_from_rows(parse: Callable[[Any], Mapping[str, Any]], records: Iterable[Any], row_ids: Array) -> list[Block]:
    """Make blocks by parsing each record on its own.

    Args:
        parse: A function from a record to its row, as a dict. Where it raises, that row becomes an error row, which
            names the file and the record.
        records: What to call `parse` on, one for each row.
        row_ids: The id of each row, from `Records.row_ids` or `Source.row_ids`.
    """
    _check_row_ids(row_ids)
    collector = RowCollector(len(row_ids))
    errors: dict[int, Exception] = {}
    for row, (record, _) in enumerate(zip(records, row_ids, strict=True)):
        try:
            collector.add(parse(record))
        except Exception as error:
            where = describe_row(row_ids, row)
            if isinstance(error, FeedlineError) and not isinstance(error, CorruptRecordError):
                error.cause, errors[row] = f"{where}: {error.cause}", error
            else:
                errors[row] = user_error_row(error, where).error or error
    return with_error_rows(Block(collector.finish(), np.delete(row_ids, list(errors), axis=0)), errors)
