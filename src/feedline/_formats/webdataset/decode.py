"""Making rows of the samples of a tar archive."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from feedline._columns.block import Block, split_if_sparse, with_error_rows
from feedline._columns.column import ABSENT, Array, object_column
from feedline._columns.row_ids import describe_row
from feedline._columns.text import Stored, Text
from feedline._core import tar
from feedline._formats.webdataset.scanner import SKIP_SAMPLES
from feedline._protocols.record_index import Records
from feedline.errors import FeedlineError

KEY = "__key__"
_ROW, _SUFFIX, _START, _SIZE, _IS_SPARSE, _WIDTH = range(6)
"""The numbers of each file, as in cpp/tar.h."""


def decode(
    columns: Sequence[str] | None, misplaced: Callable[[Records, int], Exception], records: Records
) -> list[Block]:
    """A row or an error row for each sample. `misplaced` gives the error for a record that is not one sample."""
    table, suffixes, key_data, key_sizes, bad_row = tar.list_members(records.data, records.starts, records.sizes)
    if bad_row >= 0:
        raise misplaced(records, bad_row)
    files, lowered = table.reshape(-1, _WIDTH), [_text(suffix).lower() for suffix in suffixes]
    if len(records) > 1 and (parts := split_if_sparse(len(records), len(lowered), len(files))):
        return [block for rows in parts for block in decode(columns, misplaced, records.take(rows))]
    # Sorted, so that a row's columns have one order whichever rows are beside it.
    names = [KEY, *sorted(set(lowered) - {KEY})]
    numbers = {name: number for number, name in enumerate(names)}
    files[:, _SUFFIX] = np.array([numbers[name] for name in lowered])[files[:, _SUFFIX]]
    keys = _keys(key_data, key_sizes)
    errors = _errors(records, files, names, keys)

    places = np.full((len(names), len(records)), -1)
    places[files[:, _SUFFIX], files[:, _ROW]] = np.arange(len(files))
    found = {
        name: keys if name == KEY else _contents(records.data, files, places[numbers[name]])
        for name in columns or names
        if name in numbers
    }
    block = Block(found, records.row_ids)
    return with_error_rows(block.take(np.delete(np.arange(len(block)), list(errors))) if errors else block, errors)


def _text(name: bytes) -> str:
    return name.decode(errors="surrogateescape")


def _keys(data: Array, sizes: Array) -> Stored:
    keys = Text.from_sizes(data, sizes)
    return Text(data, keys.spans, is_str=True) if keys.is_utf8().all() else object_column(map(_text, keys))


def _contents(data: Array, files: Array, places: Array) -> Stored:
    """`places` has each row's line of `files`, or -1 if it has no such file."""
    present = places >= 0
    own = files[places[present]]
    if present.all():
        return Text.within(data, own[:, _START], own[:, _SIZE])
    column = np.full(len(places), ABSENT)
    column[present] = Text(data, np.ascontiguousarray(own[:, [_START, _SIZE]])).objects()
    return column


def _errors(records: Records, files: Array, names: list[str], keys: Stored) -> dict[int, Exception]:
    """They do not depend on which columns are wanted, so neither does the number of rows."""
    errors: dict[int, Exception] = {}

    def name_of(row: int, suffix: int) -> str:
        return f"{next(iter(keys[row : row + 1]))}.{names[suffix]}"

    for row, suffix in files[files[:, _IS_SPARSE] != 0, : _SUFFIX + 1].tolist():
        cause = f"{describe_row(records.row_ids, row)}: {name_of(row, suffix)!r:.200} is stored as a sparse file"
        errors[row] = FeedlineError(cause, "make the archive again without tar's --sparse")
    cells = files[:, _ROW] * len(names) + files[:, _SUFFIX]
    counts = np.bincount(cells, minlength=len(records) * len(names)).reshape(len(records), -1)
    counts[:, 0] += 1  # Each row has its key.
    for row, suffix in np.argwhere(counts > 1).tolist():
        problem = f"{name_of(row, suffix)!r:.200} would give its sample a second column {names[suffix]!r:.60}"
        errors[row] = records.corrupt(row, problem, "Give each file of a sample its own suffix", SKIP_SAMPLES)
    return errors
