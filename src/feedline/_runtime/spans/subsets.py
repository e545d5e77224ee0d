"""`take`, `skip` and `split` before a shuffle over spans: the same rows, in the order in which they are stored."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from feedline._columns.column import Array
from feedline._columns.counter_rng import Permutation
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._protocols.table import SubsetTable, Table
from feedline._runtime import tables
from feedline._runtime.stream import Context

_ROWS_AT_ONCE = 1 << 18


def cut(node: n.Take | n.Skip | n.Split, table: Table, context: Context) -> Table:
    """The rows that a stage keeps, given those of its input before any last shuffle. `context` is that of its input."""
    if isinstance(node, n.KeyedSplit):
        return tables.split_part(table, node)
    total = table.length
    if isinstance(node, n.Split):
        start, stop = node.bounds(total)
    else:
        start, stop = (0, min(node.count, total)) if isinstance(node, n.Take) else (min(node.count, total), total)
    orders: list[Callable[[Array], Array]] = []
    if isinstance(node, n.Split) and node.seed is not None:
        orders.append(tables.split_places(node, total))
    if isinstance(below := properties.beneath(node.input, n.OneToOne), n.Shuffle):
        orders.append(Permutation(total, context.order_seed("shuffle", below.seed)))
    if not orders:
        return SubsetTable(table, partial(np.add, start), lambda rows: np.clip(rows, start, stop) - start)
    kept = np.zeros(total, bool)
    if properties.seekable(node):
        for places in _in_parts(start, stop):
            for order in orders:
                places = order(places)
            kept[places] = True
    else:
        # The split of a stream takes the order the other way round: it gives the place of each row.
        for rows in _in_parts(0, total):
            kept[rows] = (start <= (places := orders[0](rows))) & (places < stop)
    dtype = np.min_scalar_type(total)
    return SubsetTable.of(table, np.concatenate([rows[kept[rows]].astype(dtype) for rows in _in_parts(0, total)]))


def _in_parts(start: int, stop: int) -> Iterator[Array]:
    """At least one."""
    return (np.arange(first, min(first + _ROWS_AT_ONCE, stop)) for first in range(start, stop + 1, _ROWS_AT_ONCE))
