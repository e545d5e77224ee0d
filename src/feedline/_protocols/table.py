"""Rows by position, and the general ways to make such a table."""

from __future__ import annotations

import abc
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from feedline._columns.block import Block
from feedline._columns.column import Array, offsets_of, spans
from feedline._protocols.block_sizer import rows_in_bulk
from feedline._protocols.spans import Spans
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
        """Return blocks with a row or an error row for each position, in order. Several threads call this at once.

        Args:
            positions: Row numbers, in any order. They may repeat.
        """

    def hold_open(self) -> object:
        """Something that keeps the table's files open between reads. A pass holds it, and drops it as it ends."""
        return None

    def spans(self, request_bytes: int) -> Spans | None:
        """The runs of rows that are cheap only if read together, or None if any row is cheap by itself.

        Each takes at least `request_bytes` of its file, unless the file is smaller.
        """
        return None

    def hold(self, starts: Array, stops: Array) -> Held:
        """Bring some ranges of rows into memory. They rise, do not overlap, and each lies within one span."""
        rows = spans(starts, stops - starts)
        return Held(IndexedTable(self, len(rows), rows.__getitem__))


class Held(NamedTuple):
    """The rows of some ranges, end to end. `table` may be read once every job has run."""

    table: Table
    jobs: Sequence[Callable[[], object]] = ()
    """Each runs once, on any thread. Damage becomes error rows, and a job raises only what is not about a row."""
    at_once: int = 0
    """How many jobs to run together, if they mostly wait for a store. By default, one for each core."""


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


class SubsetTable(IndexedTable):
    """Some rows of another table, in its order, so that it has spans if that has.

    `before` gives how many of them come before each of some rows of the other table.
    """

    def __init__(
        self,
        table: Table,
        pick: Callable[[Array], Array],
        before: Callable[[Array], Array],
        damage: Sequence[CorruptRecordError] = (),
    ) -> None:
        super().__init__(table, int(before(np.array([table.length]))[0]), pick, damage)
        self._before = before

    @classmethod
    def of(cls, table: Table, rows: Array) -> SubsetTable:
        """Given the rows' rising numbers."""
        return cls(
            table,
            lambda positions: rows[positions].astype(np.int64),
            lambda ends: rows.searchsorted(ends.astype(rows.dtype)),
            table.damage,
        )

    def spans(self, request_bytes: int) -> Spans | None:
        found = self.table.spans(request_bytes)
        return found and found._replace(bounds=self._before(found.bounds))

    def hold(self, starts: Array, stops: Array) -> Held:
        rows, firsts, ends = self.pick(spans(starts, stops - starts)), self.pick(starts), self.pick(stops - 1) + 1
        held = self.table.hold(firsts, ends)
        rows = rows + np.repeat(offsets_of(ends - firsts)[:-1] - firsts, stops - starts)
        return held._replace(table=IndexedTable(held.table, len(rows), rows.__getitem__))


def read_all(table: Table) -> Iterator[Block]:
    """Every row in order, on this thread and in bounded memory."""
    step = rows_in_bulk(max(table.row_bytes, 1))
    for start in range(0, table.length, step):
        yield from table.read(np.arange(start, min(start + step, table.length)))
