"""The SQLite index that MindSpore needs beside a data file. All of it follows from the data file."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterable, Sequence
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

import numpy as np

from feedline._columns.column import Array, Ragged, offsets_of
from feedline._formats.mindrecord.decode import RAW, Decoder
from feedline._formats.mindrecord.encryption import DataFile
from feedline._formats.mindrecord.header import Group, Header, parse_header
from feedline._formats.mindrecord.pages import avoid_trailer
from feedline._formats.mindrecord.scanner import Piece, RecordSpan, records_in
from feedline._io.files import File
from feedline._io.transaction import Transaction
from feedline.errors import SchemaError

_MOST_FIELDS, _MOST_VARIABLES = 996, 999
PLACES = (
    "ROW_ID", "PAGE_ID_RAW", "PAGE_OFFSET_RAW", "PAGE_OFFSET_RAW_END",
    "ROW_GROUP_ID", "PAGE_ID_BLOB", "PAGE_OFFSET_BLOB", "PAGE_OFFSET_BLOB_END",
)  # fmt: skip
_SQL_TYPES = {"int32": "INTEGER", "int64": "INTEGER", "float32": "REAL", "float64": "REAL", "string": "TEXT"}


def default_index(scalars: Iterable[str]) -> list[str]:
    """Those of the names that MindSpore's SQL can take."""
    chosen: dict[str, str] = {}
    for name in sorted(scalars):
        if not name[0].isdigit() and name.lower() != "inc":
            chosen.setdefault(name.lower(), name)
    return list(chosen.values())[:_MOST_FIELDS]


def check_index(header: Header) -> None:
    scalars = header.scalar_fields
    allowed = default_index(set(header.index_fields) & set(scalars))
    for name in header.index_fields:
        if name not in scalars:
            raise SchemaError(f"cannot index {name!r}: an index holds single numbers and str, which here are {scalars}")
        if name not in allowed:
            raise SchemaError(
                f"cannot index {name!r}: an index takes at most {_MOST_FIELDS} names, none of which starts with a "
                "digit, is 'inc', or differs from another only in case",
                "Rename the column, or leave it out of the index",
            )


def rebuild_database(path: str) -> None:
    """Make a data file's index anew, for the name that the file has now. `path` is absolute."""
    name = os.path.basename(path)
    with Transaction([path + ".db"], overwrite=True, family=re.escape(name + ".db-journal")) as transaction:
        write_database(path, transaction.temporaries[0], name)


def write_database(data: str, destination: str, name: str, blob_sizes: Sequence[int] | None = None) -> None:
    """Index the file `data`, which will be called `name`. Given each row's `blob_sizes`, it reads no blob page."""
    import sqlite3

    # Nobody else knows of the file, and a network mount may have no locks.
    uri = Path(destination).absolute().as_uri() + "?nolock=1"
    try:
        with File(data) as file, contextlib.closing(sqlite3.connect(uri, isolation_level=None, uri=True)) as database:
            header = parse_header(file)
            check_index(header)
            # The file is a temporary one, which is synced before it gets its name.
            database.executescript(f"PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF; BEGIN; {_tables(header)}")
            database.execute("INSERT INTO SHARD_NAME VALUES (?)", [stored_name(name)])
            row = f"({','.join(['?'] * len(PLACES) + ['0,?'] * len(header.index_fields))})"
            # Many rows to a statement are much quicker than `executemany`.
            at_once = max(_MOST_VARIABLES // row.count("?"), 1)
            rows = chain.from_iterable(index_rows(file, header, group, blob_sizes) for group in header.groups())
            while some := list(islice(rows, at_once)):
                database.execute(f"INSERT INTO INDEXES VALUES {','.join([row] * len(some))}", list(chain(*some)))
            database.commit()
    except sqlite3.Error as error:
        raise OSError(f"{name}.db could not be written: {error}") from None
    avoid_trailer(destination)


def stored_name(name: str) -> str:
    """A file's name as the index has it. SQLite's text is UTF-8, which a name need not be."""
    return name.encode(errors="backslashreplace").decode()


def _tables(header: Header) -> str:
    columns, key = [f"{place} INT NOT NULL" for place in PLACES], ["ROW_ID"]
    for number, name in enumerate(header.index_fields):
        quoted = name.replace('"', '""')
        columns += [f"INC_{number} INT", f'"{quoted}_0" {_SQL_TYPES[header.specs[name].type]}']
        key.append(f"INC_{number}")
    return (
        "CREATE TABLE SHARD_NAME (NAME TEXT NOT NULL);"
        f"CREATE TABLE INDEXES ({', '.join(columns)}, PRIMARY KEY ({', '.join(key)}));"
    )


def index_rows(
    file: DataFile, header: Header, group: Group, blob_sizes: Sequence[int] | Array | None
) -> Iterable[tuple[Any, ...]]:
    raw = records_in(file, group, group.raw)
    raw_at = (raw.offsets + group.raw.start - header.page_offset(group.raw.page)).tolist()
    if blob_sizes is None:
        blob_at = records_in(file, group, group.blob).offsets.tolist()
    else:
        blob_at = offsets_of(blob_sizes[group.start_row : group.end_row]).tolist()
    return zip(
        range(group.start_row, group.end_row),
        *(repeat(group.raw.page), raw_at, raw_at[1:]),
        *(repeat(group.number), repeat(group.blob.page), blob_at, blob_at[1:]),
        *(_indexed_values(file, header, group, raw) if header.index_fields else ()),
    )


def _indexed_values(file: DataFile, header: Header, group: Group, raw: Ragged) -> list[list[Any]]:
    span = RecordSpan(group.start_row, group.end_row, {RAW: Piece(group.raw.start, raw.values, raw.offsets)})
    blocks = Decoder(header, header.index_fields).decode_span(file.path, span)
    for block in blocks:
        if block.error:
            raise block.error
    return [np.asarray(column).tolist() for column in blocks[0].columns.values()]
