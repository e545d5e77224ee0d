"""Rewrites that spare copies and Python objects where rows are small. None changes the rows or their order."""

from __future__ import annotations

from collections.abc import Callable

import feedline as fl
from feedline._internal import TFRecordSource, column_of, properties, row_sizes
from feedline._internal import nodes as n

# A larger record gains nothing, and a shuffle buffer would take more memory.
_LARGEST_PACKED_BYTES = 16 << 10
_BLIND_TO_VALUES = n.Rename, n.BufferShuffle, n.Repeat, n.Take, n.Skip, n.Shard, n.Prefetch, n.Epoch, n.Concat


def with_packed_records(node: n.Node) -> n.Node | None:
    """The plan with its TFRecord payloads as uint8 values, if they are small and nothing in it looks at them."""
    if isinstance(node, n.Read) and isinstance(node.source, TFRecordSource) and (source := node.source.packed()):
        return n.Read(source) if _has_small_rows(node, _LARGEST_PACKED_BYTES) else None
    if not isinstance(node, _BLIND_TO_VALUES):
        return None
    children = [packed for child in node.children if (packed := with_packed_records(child)) is not None]
    return node.with_children(children) if len(children) == len(node.children) else None


def shuffled_early(rows: fl.Dataset, shuffle: Callable[[fl.Dataset], fl.Dataset]) -> fl.Dataset:
    """`shuffle(rows)`, done before a traced map makes the rows larger, so that its results are written only once.

    The order is the same, as a buffer goes by position and random keys travel with a row.
    """
    node = rows._plan
    if not isinstance(node, n.Compute) or not _has_small_rows(node.input, getattr(node.step, "least_row_bytes", 0)):
        return shuffle(rows)
    return fl.Dataset(node.with_children([shuffled_early(fl.Dataset(node.input), shuffle)._plan]))


def _has_small_rows(node: n.Node, limit: int) -> bool:
    """Judged by the first row, where reading it is cheap and has no effect."""
    plain = all(isinstance(each, n.Read | n.Rename | n.Concat | n.Compute) for each in node.walk())
    if not (limit and plain and properties.seekable(node)) or properties.on_demand(node):
        return False
    try:
        first = list(fl.Dataset(n.Take(node, 1)))
    except Exception:
        return False  # It is raised again when the row is due.
    return any(sum(row_sizes(column_of([value]))[0] for value in row.values()) <= limit for row in first)
