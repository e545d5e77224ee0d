"""Reading the `.db` that lies beside a data file, to check it or to find rows past damage. It is never trusted."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import sqlite3
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from feedline._columns.column import Array
from feedline._formats.mindrecord.database import PLACES, index_rows, stored_name
from feedline._formats.mindrecord.encryption import DataFile, open_data
from feedline._formats.mindrecord.header import Header
from feedline._io.files import File
from feedline._io.paths import suffixed
from feedline.errors import CorruptRecordError, FeedlineWarning, NoFilesError

_COUNTS = "SELECT COUNT(*), COUNT(DISTINCT CASE WHEN ROW_ID >= 0 AND ROW_ID < ? THEN ROW_ID END) FROM INDEXES"
_SPANS = "ROW_ID, PAGE_OFFSET_RAW, PAGE_OFFSET_RAW_END, PAGE_OFFSET_BLOB, PAGE_OFFSET_BLOB_END"


class StoredIndex:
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
        if self.database and names != [stored_name(os.path.basename(file.path))]:
            self.problems.append(f"the index was made for {', '.join(map(repr, names)) or 'no file'}")
        for count, numbered in self._ask(_COUNTS, header.rows):
            if count != header.rows:
                self.problems.append(f"the index has {count} rows, but the data file has {header.rows}")
            elif numbered != count:
                self.problems.append(f"the index lacks {count - numbered} of the data file's row numbers")
        fields = [name.replace("`", "``") for name in header.index_fields]
        columns = ", ".join([*PLACES, *(f"`{name}_0`" for name in fields)])
        for group in header.groups():
            sizes = blob_sizes[group.start_row : group.end_row]
            if self.database and len(sizes) == group.end_row - group.start_row > 0 and sizes.min() >= 0:
                stored = {row[0]: row for row in self._between(columns, group.start_row, group.end_row)}
                for row in index_rows(file, header, group, blob_sizes) if self.database else ():
                    if (other := stored.get(row[0], row)) != row:
                        self.problems += self._differences(other, row)

    def _differences(self, stored: tuple[Any, ...], true: tuple[Any, ...]) -> list[str]:
        types = ["int64"] * len(PLACES) + [self._header.specs[name].type for name in self._header.index_fields]
        return [
            f"row {true[0]} has {name} = {one!r:.60} in the index, but {other!r:.60} in the data file"
            for name, kind, one, other in zip([*PLACES, *self._header.index_fields], types, stored, true)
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
