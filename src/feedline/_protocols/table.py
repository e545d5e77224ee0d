"""Rows by position, and the two general ways to make such a table."""

from __future__ import annotations

import abc
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from feedline._columns.block import Block
from feedline._columns.column import Array
from feedline._protocols.block_sizer import rows_in_bulk
from feedline.errors import CorruptRecordError


class Table(abc.ABC):
    """Random access to rows, as they stood when the table was opened."""

    length: int
    row_bytes: float = 1024
    """About what a row takes in memory, which sizes the first reads."""
    damage: Sequence[CorruptRecordError] = ()
    """What opening found. Each has a row's position, unless the source skips damage: then none has."""

    @abc.abstractmethod
    def read(self, positions: Array) -> list[Block]:
        """A row or an error row for each position, in order. Positions may repeat. Several threads call it at once."""

    def hold_open(self) -> object:
        """Something that keeps the table's files open between reads. A pass holds it, and drops it as it ends."""
        return None


class FunctionTable(Table):
    """A function gives the rows at any positions."""

    def __init__(
        self, length: int, read: Callable[[Array], Iterable[Block]], row_bytes: float = Table.row_bytes
    ) -> None:
        self.length, self._read, self.row_bytes = length, read, row_bytes

    def read(self, positions: Array) -> list[Block]:
        return list(self._read(positions))


class IndexedTable(Table):
    """Row i is row `pick(i)` of another table."""

    def __init__(
        self, table: Table, length: int, pick: Callable[[Array], Array], damage: Sequence[CorruptRecordError] = ()
    ) -> None:
        self.table, self.length, self.pick, self.row_bytes = table, max(length, 0), pick, table.row_bytes
        self.damage = damage

    def read(self, positions: Array) -> list[Block]:
        return self.table.read(self.pick(positions))

    def hold_open(self) -> object:
        return self.table.hold_open()


def read_all(table: Table) -> Iterator[Block]:
    """Every row in order, on this thread and in bounded memory."""
    step = rows_in_bulk(max(table.row_bytes, 1))
    for start in range(0, table.length, step):
        yield from table.read(np.arange(start, min(start + step, table.length)))
