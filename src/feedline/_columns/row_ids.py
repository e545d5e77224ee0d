"""Where each row came from: for error messages, and as the key of its random numbers.

Row ids are an int64 array with a line for each row: its file id, its record number in that
file, and a salt that tells apart rows with the same record number (other files, repeats, parts of one row).
The file id takes the low 32 bits of its column. A row from a generator has a checksum of its content in the high ones.
"""

from __future__ import annotations

import itertools
import sys
from collections.abc import Sequence

import numpy as np

from feedline._columns.column import Array
from feedline._columns.counter_rng import derive_seed, mix
from feedline._core import counter_rng as core_rng
from feedline.errors import printable

_FILE, _RECORD, _SALT = range(3)
_LOW_BITS = 0xFFFFFFFF
_CHECKSUM = int(sys.byteorder == "little")  # The high half of the file id's column, as a column of uint32.

# Names are interned, so that slicing or joining row ids is one operation on one array.
_ids: dict[str, int] = {}
_names: dict[int, str] = {}
_new_ids = itertools.count()


def file_id(name: str) -> int:
    """The id of a file's name, or of words such as "from_arrays". It holds in this process only."""
    if name not in _ids:
        new_id = next(_new_ids)
        _names[new_id] = name
        _ids.setdefault(name, new_id)
    return _ids[name]


def name_of_file_id(file: int) -> str:
    return _names[file & _LOW_BITS]


def file_ids(names: Sequence[str]) -> Array:
    return np.fromiter(map(file_id, names), np.int64, len(names))


def make_row_ids(file: int | Array, part: int | Array, records: Array) -> Array:
    """`part` is the file's number within its source."""
    row_ids = np.empty((len(records), 3), np.int64)
    row_ids[:, _FILE], row_ids[:, _RECORD], row_ids[:, _SALT] = file, records, part
    return row_ids


def set_checksum(row_ids: Array, rows: int | slice, checksums: int | Array) -> None:
    """Only the low 32 bits of a checksum are kept."""
    row_ids.view(np.uint32)[rows, _CHECKSUM] = checksums & _LOW_BITS


def without_checksums(row_ids: Array) -> Array:
    row_ids = row_ids.copy()
    row_ids[:, _FILE] &= _LOW_BITS
    return row_ids


def row_checksums(row_ids: Array) -> Array:
    """A uint64 for each row, of its content's checksum if any, record number and salt. It holds in every process."""
    return row_keys(row_ids, 0, by_content=True)


def records_of(row_ids: Array) -> Array:
    return row_ids[:, _RECORD]


def salted(row_ids: Array, salt: int | Array) -> Array:
    """The same rows, with other random numbers."""
    row_ids = row_ids.copy()
    row_ids[:, _SALT] = mix(row_ids[:, _SALT], salt).view(np.int64)
    return row_ids


def row_keys(row_ids: Array, seed: int, *, by_content: bool = False) -> Array:
    """64 random bits for each row, the same wherever and whenever the row is handled."""
    return core_rng.row_keys(row_ids, seed % (1 << 64), by_content)


def at_positions(row_ids: Array, epoch: int, positions: Array) -> Array:
    """The same rows, with salts that depend on these alone."""
    row_ids = row_ids.copy()
    row_ids[:, _SALT] = mix(positions, derive_seed(epoch)).view(np.int64)
    return row_ids


def position_keys(row_ids: Array, seed: int) -> Array:
    """Like `row_keys`, for rows that have been through `at_positions`."""
    return mix(row_ids[:, _SALT], seed)


def describe_row(row_ids: Array, row: int) -> str:
    file, record, _ = row_ids[row].tolist()
    return f"{printable(name_of_file_id(file))}: record {record}"
