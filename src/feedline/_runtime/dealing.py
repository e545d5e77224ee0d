"""Tables whose order depends on how they are dealt, so that each rank's share of the positions is cheap to read.

A shard always takes every `world`-th position, and its state is one count. When the number of ranks changes, the
positions that were dealt keep their rows, and the others are arranged anew.
"""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from feedline._columns.column import Array
from feedline._plan import nodes as n
from feedline._protocols.table import IndexedTable, Table


class Deal(NamedTuple):
    world: int
    weights: Sequence[Sequence[float]] | None = None
    """Those of each mix, if they are not the plan's."""


class Dealable(Table):
    @abc.abstractmethod
    def redealt(self, start: int, deal: Deal) -> Table:
        """The same rows before `start`, and the others in an order for this deal. Some must be left, or none dealt."""


class _Redealing(IndexedTable, Dealable):
    def __init__(self, table: Table, redeal: Callable[[int, Deal], Table]) -> None:
        super().__init__(table, table.length, lambda rows: rows)
        self._redeal = redeal

    def redealt(self, start: int, deal: Deal) -> Table:
        return self._redeal(start, deal)


def dealable(table: Table, redeal: Callable[[int, Deal], Table], inputs: Sequence[Table] = ()) -> Table:
    """The table, with a way to deal it again. If it is made of `inputs`, only if one of those needs that."""
    return _Redealing(table, redeal) if not inputs or any(isinstance(each, Dealable) for each in inputs) else table


def redealt(table: Table, start: int, deal: Deal) -> Table:
    if not isinstance(table, Dealable) or start >= max(table.length, 1):
        return table
    return table.redealt(max(int(start), 0), deal)


def passing_deals(make: Callable[[Table], Table], table: Table, skipped: int = 0) -> Table:
    """What `make` makes of a table, which must be its rows in order from `skipped` on."""

    def redeal(start: int, deal: Deal) -> Table:
        return passing_deals(make, redealt(table, start and start + skipped, deal), skipped)

    return dealable(make(table), redeal, [table])


def for_ranks(table: Table, node: n.Shard, epoch: int) -> Table:
    """The input of a shard, as its ranks and any earlier ones in this epoch deal it."""
    start = 0
    for earlier in node.earlier:
        if (until := earlier["until"].get(node.name)) and until[0] == epoch:
            table, start = redealt(table, start, Deal(earlier["world"], earlier["weights"])), until[1]
    return redealt(table, start, Deal(node.world))


def moved(start: int, stop: int, old: int, new: int, positions: Array) -> Array:
    """Where the rows at some positions were, once those from `start` to `stop` are dealt to another number of ranks.

    What the old ranks had left is laid end to end and cut into equal parts, so that each new rank goes on with the
    spans of one old rank at a time.
    """
    (size, longer), (old_size, old_longer) = divmod(stop - start, new), divmod(stop - start, old)
    rounds, ranks = np.divmod(positions - start, new)
    places = ranks * size + np.minimum(ranks, longer) + rounds
    ranks = np.maximum(places // (old_size + 1), (places - old_longer) // old_size if old_size else 0)
    before = start + (places - ranks * old_size - np.minimum(ranks, old_longer)) * old + ranks
    return np.where((start <= positions) & (positions < stop), before, positions)
