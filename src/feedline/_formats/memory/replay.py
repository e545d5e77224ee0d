"""Telling whether a generator that is run again gives the rows that it gave before."""

from __future__ import annotations

import functools
from collections import defaultdict
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from zlib_ng.zlib_ng import crc32

from feedline._columns.block import Block, State
from feedline._columns.column import ABSENT, Array, FeatureList, is_object_column
from feedline._columns.counter_rng import derive_seed
from feedline._columns.row_ids import set_checksum
from feedline._formats.memory.digests import value_checksum, value_checksums

# Zeros leave this CRC as it is, so it does not matter in which block a column first shows.
_BLANK = 0xFFFFFFFF
_MOST_FAILURES = 64
_ROWS_TO_IDENTIFY = 1024

Checksums: TypeAlias = dict[str, bytes]
"""For each column of a block, a little-endian uint64 for each row."""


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
        values = np.asarray(value_checksums(np.asarray(column)), "<u8")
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
        return all(value is ABSENT or isinstance(value, np.ndarray | np.inexact | FeatureList) for value in column)
    return column.ndim > 1 or column.dtype.kind in "fc"
