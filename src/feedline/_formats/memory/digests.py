"""Telling whether values in memory, or the rows of a generator that is run again, are those of a saved state.

Values are sampled as files are. Saved states hold the digests, so no number here may change.
"""

from __future__ import annotations

import dataclasses
import functools
import math
import os
import struct
from collections import UserDict, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from zlib_ng.zlib_ng import crc32

from feedline._columns import column as col
from feedline._columns.block import Block, State
from feedline._columns.builder import as_value
from feedline._columns.column import ABSENT, Array, FeatureList, is_object_column
from feedline._columns.counter_rng import derive_seed
from feedline._columns.ragged import Ragged
from feedline._columns.row_ids import set_checksum
from feedline._io.digests import BUDGET, WINDOW, chained_crc, stride_for, window_starts

# What handling one Python value costs, and one number in a list, in bytes that could be read in that time.
_VALUE_COST, _NUMBER_COST = 1024, 64
_DEEPEST = 8  # A value may contain itself.
_PRINTED_EXACTLY = frozenset({"datetime", "decimal", "fractions", "uuid"})
# Zeros leave this CRC as it is, so it does not matter in which block a column first shows.
_BLANK = 0xFFFFFFFF
_MOST_FAILURES = 64
_ROWS_TO_IDENTIFY = 1024

Checksums: TypeAlias = dict[str, bytes]
"""For each column of a block, a little-endian uint64 for each row."""


def column_digests(columns: Sequence[Any]) -> list[str]:
    """Of arrays or lists, which share a budget. A small one, such as of ids, is read whole beside any others."""
    columns = [col.row_objects(each) if isinstance(each, col.Ragged) else each for each in columns]
    costs = [_column_cost(column) for column in columns]
    stride = stride_for(sum(costs), BUDGET)
    return [
        f"{len(column)}:{_column_checksum(column, stride if cost * len(columns) > BUDGET else 1):08x}"
        for column, cost in zip(columns, costs)
    ]


def _is_plain(value: Any) -> bool:
    return isinstance(value, np.ndarray) and not value.dtype.hasobject


def _column_cost(column: Any) -> int:
    if _is_plain(column):
        return int(column.nbytes)
    sample = window_starts(len(column), 1, max(len(column) // 64, 1))
    return sum(_cost(column[row]) for row in sample) * len(column) // max(len(sample), 1)


def _cost(value: Any, depth: int = 0) -> int:
    if dataclasses.is_dataclass(value):
        value = _stand_in(value)
    if isinstance(value, dict | UserDict):
        value = list(value.values())
    elif isinstance(value, np.ndarray) and value.dtype.hasobject:
        value = value.ravel().tolist()
    if isinstance(value, list | tuple) and depth < _DEEPEST:
        if len(value) > 64 and isinstance(value[0], int | float) and isinstance(value[-1], int | float):
            return len(value) * _NUMBER_COST
        return _VALUE_COST + sum(_cost(item, depth + 1) for item in value)
    size = len(value) if isinstance(value, bytes | str) else getattr(value, "nbytes", 0)
    return _VALUE_COST + (size if isinstance(size, int) else 0)


def _column_checksum(column: Any, stride: int) -> int:
    if not _is_plain(column):
        rows = window_starts(len(column), 1, stride)
        return crc32(np.fromiter((value_checksum(column[row]) for row in rows), np.uint64, len(rows)).data)
    window = max(WINDOW // max(column[:1].nbytes, 1), 1)
    parts = (column[start : start + window].tobytes() for start in window_starts(len(column), window, stride))
    return crc32(f"{column.dtype}{column.shape}".encode(), chained_crc(parts))


def _value_checksums(column: Array) -> Array | list[int]:
    """64 bits for each row, whichever form the column has. A row that lacks the column has 0."""
    if column.dtype.hasobject:
        return list(map(value_checksum, column))
    if column.ndim == 1 and column.itemsize in (1, 2, 4, 8):
        return column.view(f"u{column.itemsize}")
    rows = np.ascontiguousarray(column).reshape(len(column), math.prod(column.shape[1:]))
    return list(map(crc32, rows.view(np.uint8)))


def value_checksum(value: Any, depth: int = 0) -> int:
    """What `_value_checksums` gives for the row that holds this value."""
    if type(value) is np.ndarray and value.ndim and not value.dtype.hasobject:
        return crc32(value.data if value.flags.c_contiguous and value.dtype.kind in "biuf" else value.tobytes())
    if type(value) is np.int64:  # What the general rule below gives, sooner.
        return int(value) % 2**64
    if isinstance(value, str):
        return crc32(value.encode(errors="surrogatepass"))
    if isinstance(value, bytes):
        return crc32(value)
    if type(value) is int:
        return value % 2**64 if value.bit_length() <= 64 else crc32(hex(value).encode())
    if type(value) is float:
        return int.from_bytes(struct.pack("d", value), "little")
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        data = value.tobytes()
        return int.from_bytes(data, "little") if not value.ndim and len(data) in (1, 2, 4, 8) else crc32(data)
    if value is ABSENT or depth == _DEEPEST:
        return 0
    if isinstance(value, dict | UserDict):
        # A sum, as the order of keys may come from a set.
        return sum(crc32(b"%d %d" % (value_checksum(key), value_checksum(value[key], depth + 1))) for key in value)
    if isinstance(value, np.ndarray | FeatureList):
        items = value.flat if isinstance(value, np.ndarray) else value
        return chained_crc(b"%d " % value_checksum(item, depth + 1) for item in items)
    return value_checksum(_stand_in(value), depth + 1)


def _stand_in(value: Any) -> Any:
    """Plain data for any other value. An object's `repr` or pickle may differ between processes, so is not used."""
    if isinstance(value, Ragged):
        return vars(value)
    try:
        if (converted := as_value(value)) is not value:
            return converted
    except Exception:  # Reading the row reports the cause.
        return type(value).__name__
    if isinstance(value, set | frozenset):
        return dict.fromkeys(value, 0)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value) if field.compare}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, int | complex) or type(value).__module__ in _PRINTED_EXACTLY:
        return str(value)
    return type(value).__name__


def stamp(block: Block) -> Checksums:
    """The checksums of a block's values. Each row's id gets their weighted sum."""
    checksums = {}
    if len(block.row_ids) == 1:
        # For one row, NumPy's cost for each call would double that of reading it.
        total = 0
        for name, column in block.columns.items():
            value = value_checksum(column[0])  # type: ignore[index]
            checksums[name] = value.to_bytes(8, "little")
            total += value * _weight(name)
        set_checksum(block.row_ids, 0, total >> 32)
        return checksums
    totals = np.zeros(len(block), np.uint64)
    for name, column in block.columns.items():
        values = np.asarray(_value_checksums(np.asarray(column)), "<u8")
        checksums[name] = values.tobytes()
        totals += values * np.uint64(_weight(name))
    set_checksum(block.row_ids, slice(None), totals >> np.uint64(32))
    return checksums


@functools.lru_cache(maxsize=4096)
def _weight(name: str) -> int:
    return derive_seed(ascii(name)) * 2 + 1


@dataclass(slots=True)
class Trail:
    """The rows so far: their number, a running CRC of each column, and the first records that failed."""

    rows: int
    digests: dict[str, int]
    failed: tuple[int, ...]

    def after(self, checksums: Checksums, failed: bool, rows: int) -> Trail:
        digests, size = {}, 8 * rows
        for name, digest in self.digests.items():
            digests[name] = crc32(checksums[name][:size] if name in checksums else bytes(size), digest)
        for name in checksums:
            if name not in digests:
                digests[name] = crc32(checksums[name][:size], _BLANK)
        noted = failed and rows and len(self.failed) < _MOST_FAILURES
        return Trail(self.rows + rows, digests, (*self.failed, self.rows) if noted else self.failed)

    def cursor_after(self, checksums: Checksums, failed: bool, rows: int) -> State:
        trail = self.after(checksums, failed, int(rows))
        digests = {name: digest for name, digest in sorted(trail.digests.items()) if digest != _BLANK}
        return {"rows": trail.rows, "digests": digests, "failed": list(trail.failed)}


class Replay:
    """Compares the rows that are given again with a cursor.

    Augmentation may have made some columns random. So floats and arrays may differ, provided that a column that has
    not changed identifies the rows. Integers and text may not, as that column might only be counting them.
    """

    def __init__(self, cursor: State) -> None:
        # Release 0.1.0 saved only the number of rows.
        saved: State = cursor if isinstance(cursor, dict) else {"rows": cursor or 0, "digests": None, "failed": ()}
        self.rows: int = saved["rows"]
        self.failed = frozenset(saved["failed"])
        self.trail = Trail(0, {}, ())
        self._digests: dict[str, int] | None = saved["digests"]
        self._first_values: defaultdict[str, set[int]] = defaultdict(set)
        self._exact: set[str] = set()

    def add(self, block: Block) -> None:
        checksums = stamp(block)
        for name, values in checksums.items():
            first = np.frombuffer(values, "<u8")[: max(_ROWS_TO_IDENTIFY - self.trail.rows, 0)]
            self._first_values[name].update(first.tolist())
            if name not in self._exact and not _may_be_random(np.asarray(block.columns[name])):
                self._exact.add(name)
        self.trail = self.trail.after(checksums, block.error is not None, len(block))

    def changed_columns(self) -> list[str]:
        """Those that differ, or none if the rows are the same ones."""
        if (saved := self._digests) is None:
            return []
        found = self.trail.digests
        changed = {name for name in saved | found if saved.get(name, _BLANK) != found.get(name, _BLANK)}
        distinct = min(self.rows, _ROWS_TO_IDENTIFY) - sum(record < _ROWS_TO_IDENTIFY for record in self.trail.failed)
        identified = any(len(self._first_values[name]) >= distinct for name in found.keys() - changed)
        return [] if identified and changed <= found.keys() - self._exact else sorted(changed)


def _may_be_random(column: Array) -> bool:
    if is_object_column(column):
        return all(
            value is ABSENT or isinstance(value, np.ndarray | np.inexact | FeatureList | Ragged) for value in column
        )
    return column.ndim > 1 or column.dtype.kind in "fc"
