"""Where each row came from: for error messages, and as the key of its random numbers.

Origins are an int64 array with a line for each row: the id of its file's name, its record number in that
file, and a salt that tells apart rows with the same record number (other files, repeats, parts of one row).
The id takes the low 32 bits of its column. A row from a generator has a checksum of its content in the high ones.
"""

from __future__ import annotations

import itertools
import sys
from collections.abc import Sequence

import numpy as np

from feedline._columns.column import Array
from feedline._columns.keyed import mix
from feedline.errors import printable

_PLACE, _RECORD, _SALT = range(3)
_LOW_BITS = 0xFFFFFFFF
_CHECKSUM = int(sys.byteorder == "little")  # The high half of the place, as a column of uint32.

# Names are interned, so that slicing or joining origins is one operation on one array.
_ids: dict[str, int] = {}
_names: dict[int, str] = {}
_fresh_ids = itertools.count()


def place_id(name: str) -> int:
    """The id of a file's name, or of words such as "from_arrays". It holds in this process only."""
    if name not in _ids:
        fresh = next(_fresh_ids)
        _names[fresh] = name
        _ids.setdefault(name, fresh)
    return _ids[name]


def place_name(place: int) -> str:
    return _names[place & _LOW_BITS]


def place_ids(names: Sequence[str]) -> Array:
    return np.fromiter(map(place_id, names), np.int64, len(names))


def origins_of(place: int | Array, part: int | Array, records: Array) -> Array:
    """`part` is the file's number within its source."""
    origins = np.empty((len(records), 3), np.int64)
    origins[:, _PLACE], origins[:, _RECORD], origins[:, _SALT] = place, records, part
    return origins


def set_checksum(origins: Array, rows: int | slice, checksums: int | Array) -> None:
    """Only the low 32 bits of a checksum are kept."""
    origins.view(np.uint32)[rows, _CHECKSUM] = checksums & _LOW_BITS


def without_checksums(origins: Array) -> Array:
    origins = origins.copy()
    origins[:, _PLACE] &= _LOW_BITS
    return origins


def row_checksums(origins: Array) -> Array:
    """A uint64 for each row, of its content's checksum if any, record number and salt. It holds in every process."""
    return row_keys(origins, 0, by_content=True)


def records_of(origins: Array) -> Array:
    return origins[:, _RECORD]


def salted(origins: Array, salt: int | Array) -> Array:
    """The same places, with other random numbers."""
    origins = origins.copy()
    origins[:, _SALT] = mix(origins[:, _SALT], salt).view(np.int64)
    return origins


def row_keys(origins: Array, seed: int, *, by_content: bool = False) -> Array:
    """64 random bits for each row, the same wherever and whenever the row is handled."""
    keys = mix(mix(origins[:, _SALT], seed), origins[:, _RECORD])
    return mix(keys, origins[:, _PLACE] >> 32) if by_content else keys


def describe_origin(origins: Array, row: int) -> str:
    place, record, _ = origins[row].tolist()
    return f"{printable(place_name(place))}: record {record}"
