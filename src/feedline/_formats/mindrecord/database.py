"""Writing and checking the SQLite index that MindSpore needs beside a data file, from which all of it follows."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import sqlite3
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np

from feedline._columns.column import Array, Ragged, offsets_of
from feedline._formats.mindrecord.decode import RAW, Decoder
from feedline._formats.mindrecord.encryption import DataFile, open_data
from feedline._formats.mindrecord.header import Group, Header, parse_header
from feedline._formats.mindrecord.pages import avoid_trailer
from feedline._formats.mindrecord.scanner import Piece, RecordSpan, records_in
from feedline._io.files import File
from feedline._io.paths import suffixed
from feedline._io.transaction import Transaction
from feedline.errors import CorruptRecordError, FeedlineWarning, NoFilesError, SchemaError

_MOST_FIELDS, _MOST_VARIABLES = 996, 999
_STATEMENT_BYTES = 1 << 20
_LOCATIONS = (
    "ROW_ID", "PAGE_ID_RAW", "PAGE_OFFSET_RAW", "PAGE_OFFSET_RAW_END",
    "ROW_GROUP_ID", "PAGE_ID_BLOB", "PAGE_OFFSET_BLOB", "PAGE_OFFSET_BLOB_END",
)  # fmt: skip
_SQL_TYPES = {"int32": "INTEGER", "int64": "INTEGER", "float32": "REAL", "float64": "REAL", "string": "TEXT"}
_COUNTS = "SELECT COUNT(*), COUNT(DISTINCT CASE WHEN ROW_ID >= 0 AND ROW_ID < ? THEN ROW_ID END) FROM INDEXES"
_SPANS = "ROW_ID, PAGE_OFFSET_RAW, PAGE_OFFSET_RAW_END, PAGE_OFFSET_BLOB, PAGE_OFFSET_BLOB_END"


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
    # Nobody else knows of the file, and a network mount may have no locks.
    uri = Path(destination).absolute().as_uri() + "?nolock=1"
    try:
        with File(data) as file, contextlib.closing(sqlite3.connect(uri, isolation_level=None, uri=True)) as database:
            header = parse_header(file)
            check_index(header)
            # The file is a temporary one, which is synced before it gets its name.
            database.executescript(f"PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF; BEGIN; {_tables(header)}")
            database.execute("INSERT INTO SHARD_NAME VALUES (?)", [_stored_name(name)])
            for group in header.groups():
                _insert(database, group, _varying_columns(file, header, group, blob_sizes))
            database.commit()
    except sqlite3.Error as error:
        raise OSError(f"{name}.db could not be written: {error}") from None
    avoid_trailer(destination)


def _stored_name(name: str) -> str:
    """A file's name as the index has it. SQLite's text is UTF-8, which a name need not be."""
    return name.encode(errors="backslashreplace").decode()


def _tables(header: Header) -> str:
    columns, key = [f"{name} INT NOT NULL" for name in _LOCATIONS], ["ROW_ID"]
    for number, name in enumerate(header.index_fields):
        quoted = name.replace('"', '""')
        columns += [f"INC_{number} INT", f'"{quoted}_0" {_SQL_TYPES[header.specs[name].type]}']
        key.append(f"INC_{number}")
    return (
        "CREATE TABLE SHARD_NAME (NAME TEXT NOT NULL);"
        f"CREATE TABLE INDEXES ({', '.join(columns)}, PRIMARY KEY ({', '.join(key)}));"
    )


def _insert(database: sqlite3.Connection, group: Group, columns: list[Sequence[Any]]) -> None:
    """Many rows to a statement are much quicker than `executemany`, and binding each value is most of the cost."""
    width, rows = len(columns), len(columns[0])
    fields = "".join(f", 0, column{number + 1}" for number in range(5, width))
    select = f"SELECT column1, ?, column2, column3, ?, ?, column4, column5{fields}"
    # SQLite copies all the text of a statement, more than once.
    text_bytes = sum(sum(map(len, column)) for column in columns[5:] if rows and isinstance(column[0], str))
    at_once = max(min((_MOST_VARIABLES - 3) // width, _STATEMENT_BYTES * rows // (text_bytes + 1)), 1)
    values: list[Any] = [None] * (rows * width)
    for number, column in enumerate(columns):
        values[number::width] = column
    row, pages = f"({','.join('?' * width)})", [group.raw.page, group.number, group.blob.page]
    for start in range(0, len(values), at_once * width):
        some = values[start : start + at_once * width]
        given = ",".join([row] * (len(some) // width))
        database.execute(f"INSERT INTO INDEXES {select} FROM (VALUES {given})", pages + some)


def _index_rows(file: DataFile, header: Header, group: Group, blob_sizes: Array) -> Iterable[tuple[Any, ...]]:
    rows, raw_at, raw_end, *rest = _varying_columns(file, header, group, blob_sizes)
    return zip(rows, repeat(group.raw.page), raw_at, raw_end, repeat(group.number), repeat(group.blob.page), *rest)


def _varying_columns(
    file: DataFile, header: Header, group: Group, blob_sizes: Sequence[int] | Array | None
) -> list[Sequence[Any]]:
    """A group's part of the index, without the three columns that name the group and its pages."""
    raw = records_in(file, group, group.raw)
    raw_at = (raw.offsets + group.raw.start - header.page_offset(group.raw.page)).tolist()
    if blob_sizes is None:
        blob_at = records_in(file, group, group.blob).offsets.tolist()
    else:
        blob_at = offsets_of(blob_sizes[group.start_row : group.end_row]).tolist()
    fields = _indexed_values(file, header, group, raw) if header.index_fields else []
    return [range(group.start_row, group.end_row), raw_at[:-1], raw_at[1:], blob_at[:-1], blob_at[1:], *fields]


def _indexed_values(file: DataFile, header: Header, group: Group, raw: Ragged) -> list[list[Any]]:
    span = RecordSpan(group.start_row, group.end_row, {RAW: Piece(group.raw.start, raw.values, raw.offsets)})
    blocks = Decoder(header, header.index_fields).decode_span(file.path, span)
    for block in blocks:
        if block.error:
            raise block.error
    return [np.asarray(column).tolist() for column in blocks[0].columns.values()]


class StoredIndex:
    """The index that lies beside a data file, to check it or to find rows past damage. It is never trusted."""

    def __init__(self, header: Header) -> None:
        self._header = header
        self.database: sqlite3.Connection | None = None
        self.problems: list[str] = []

    def _ask(self, query: str, *values: int) -> Iterator[tuple[Any, ...]]:
        """Once a query fails, that is a problem, and no other gives any rows."""
        try:
            yield from self.database.execute(query, values) if self.database else ()
        except (sqlite3.Error, UnicodeDecodeError) as error:
            self.database = None
            self.problems.append(f"the index cannot be read: {error}")

    def _between(self, columns: str, start: int, end: int) -> Iterator[tuple[Any, ...]]:
        return self._ask(f"SELECT {columns} FROM INDEXES WHERE ROW_ID >= ? AND ROW_ID < ? ORDER BY ROW_ID", start, end)

    def spans(self, start: int, end: int) -> Iterator[tuple[int, ...]]:
        """For some rows: the number, and where in their pages the raw and the blob record start and end."""
        return (row for row in self._between(_SPANS, start, end) if set(map(type, row)) == {int})

    def compare(self, file: DataFile, blob_sizes: Array) -> None:
        """Add to `problems` how it differs from the data. Groups in which a blob's size is -1 are passed over."""
        header = self._header
        verdicts = [verdict for (verdict,) in self._ask("PRAGMA quick_check(1)")]
        if verdicts not in ([], ["ok"]):
            self.problems.append(f"the index is damaged: {verdicts[0].splitlines()[-1]}")
        names = [name for (name,) in self._ask("SELECT NAME FROM SHARD_NAME LIMIT 2")]
        if self.database and names != [_stored_name(os.path.basename(file.path))]:
            self.problems.append(f"the index was made for {', '.join(map(repr, names)) or 'no file'}")
        for count, numbered in self._ask(_COUNTS, header.rows):
            if count != header.rows:
                self.problems.append(f"the index has {count} rows, but the data file has {header.rows}")
            elif numbered != count:
                self.problems.append(f"the index lacks {count - numbered} of the data file's row numbers")
        fields = [name.replace("`", "``") for name in header.index_fields]
        columns = ", ".join([*_LOCATIONS, *(f"`{name}_0`" for name in fields)])
        for group in header.groups():
            sizes = blob_sizes[group.start_row : group.end_row]
            if self.database and len(sizes) == group.end_row - group.start_row > 0 and sizes.min() >= 0:
                stored = {row[0]: row for row in self._between(columns, group.start_row, group.end_row)}
                for row in _index_rows(file, header, group, blob_sizes) if self.database else ():
                    if (other := stored.get(row[0], row)) != row:
                        self.problems += self._differences(other, row)

    def _differences(self, stored: tuple[Any, ...], true: tuple[Any, ...]) -> list[str]:
        types = ["int64"] * len(_LOCATIONS) + [self._header.specs[name].type for name in self._header.index_fields]
        return [
            f"row {true[0]} has {name} = {one!r:.60} in the index, but {other!r:.60} in the data file"
            for name, kind, one, other in zip([*_LOCATIONS, *self._header.index_fields], types, stored, true)
            if not _agree(kind, one, other)
        ]


def _agree(kind: str, stored: Any, true: Any) -> bool:
    if not kind.startswith("float"):
        # Early releases of MindSpore kept the quotes of each string's JSON form.
        return bool(stored == true) or (kind == "string" and stored == json.dumps(true, ensure_ascii=False))
    if not np.isfinite(true):
        return not isinstance(stored, float) or stored == true  # SQLite has no NaN.
    # MindSpore gives SQLite each float as text, and does not round a float32 first.
    return isinstance(stored, int | float) and abs(stored - true) <= abs(true) * (1e-6 if kind == "float32" else 1e-13)


@contextlib.contextmanager
def stored_index(path: str, header: Header, key: bytes | None) -> Iterator[StoredIndex]:
    """The index of the data file `path`. SQLite gets a copy, as it would write beside a file that has a journal."""
    index = StoredIndex(header)
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        try:
            with open_data(suffixed(path, ".db"), key) as file:
                if database := _copy(file, os.path.join(folder, "index")):
                    index.database = stack.enter_context(contextlib.closing(database))
        except NoFilesError:
            index.problems.append("the index is missing, and MindSpore cannot open the data file without it")
        except CorruptRecordError as error:
            index.problems.append(error.problem)
        yield index


def _copy(file: DataFile, temporary: str) -> sqlite3.Connection | None:
    if isinstance(file, File):
        with open(temporary, "xb") as copy:
            file.seek(0)
            shutil.copyfileobj(file, copy, 1 << 20)
        return sqlite3.connect(Path(temporary).absolute().as_uri() + "?immutable=1", uri=True)  # So it needs no locks.
    # Decrypted text must not reach a disk.
    if not hasattr(sqlite3.Connection, "deserialize"):
        warnings.warn(f"{file.path} is not checked, as an encrypted index needs Python 3.11", FeedlineWarning, 2)
        return None
    database: Any = sqlite3.connect(":memory:")
    database.deserialize(file.read_at(0, file.size))
    return database  # type: ignore[no-any-return]
