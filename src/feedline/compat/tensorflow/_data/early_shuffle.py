"""Shuffling rows before a traced map makes them larger, so that its results are written once, into their batch."""

from __future__ import annotations

from collections.abc import Callable

import feedline as fl
from feedline._columns.builder import column_of
from feedline._columns.column import row_sizes
from feedline._plan import facts
from feedline._plan import nodes as n


def shuffled_early(rows: fl.Dataset, shuffle: Callable[[fl.Dataset], fl.Dataset]) -> fl.Dataset:
    """The rows of `shuffle(rows)`, in the same order: a buffer goes by position, and random keys travel with a row."""
    node = rows._plan
    if not isinstance(node, n.Compute) or not _has_small_rows(node.input, getattr(node.step, "least_row_bytes", 0)):
        return shuffle(rows)
    return fl.Dataset(node.with_children([shuffled_early(fl.Dataset(node.input), shuffle)._plan]))


def _has_small_rows(node: n.Node, limit: int) -> bool:
    """Judged by the first row, where reading it is cheap and has no effect."""
    plain = all(isinstance(each, n.Read | n.Rename | n.Concat | n.Compute) for each in node.walk())
    if not (limit and plain and facts.seekable(node)) or facts.on_demand(node):
        return False
    try:
        first = list(fl.Dataset(node).take(1))
    except Exception:
        return False  # It is raised again when the row is due.
    return any(sum(row_sizes(column_of([value]))[0] for value in row.values()) <= limit for row in first)
