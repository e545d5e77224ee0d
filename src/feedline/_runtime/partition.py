"""Cutting a plan into plans that run apart, and that end to end give its rows."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from feedline._columns.block import State
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._plan.explain import call_text
from feedline._protocols.block_sizer import BlockSizer
from feedline._protocols.source import Chunk, ScanSource, can_scan
from feedline._runtime.compiler import open_table
from feedline._runtime.stream import Context
from feedline.errors import PlanError


class _SomeFiles(ScanSource):
    """Some parts of a source. Their rows keep their row ids, and so their random numbers."""

    def __init__(self, whole: ScanSource, chosen: range) -> None:
        self._whole, self._chosen = whole, chosen
        self.name, self.schema, self.skips_damage = whole.name, whole.schema, whole.skips_damage

    def describe(self) -> str:
        return self._whole.describe()

    def count_parts(self) -> int:
        return len(self._chosen)

    def count(self) -> None:
        return None

    def scan(self, part: int, cursor: State, sizer: BlockSizer) -> Iterator[Chunk]:
        return self._whole.scan(self._chosen[part], cursor, sizer)


def runs(total: int, count: int) -> list[range]:
    """Consecutive runs, as equal as can be, with the longer ones first."""
    size, larger = divmod(total, count)
    return list(itertools.starmap(range, itertools.pairwise(size * i + min(i, larger) for i in range(count + 1))))


def between(plan: n.Node, start: int, stop: int) -> n.Node:
    return n.Skip(n.Take(plan, stop), start)


def cut(node: n.Node, wanted: int, context: Context) -> list[n.Node]:
    """Up to about `wanted` pieces of a prepared plan. Whole files are preferred, as they need no index."""
    match node:
        case n.Read(source) if can_scan(source) and not source.runs_user_code and _by_file(source, wanted):
            parts = source.count_parts()
            return [n.Read(_SomeFiles(source, run)) for run in runs(parts, min(wanted, parts))]
        case n.Epoch():
            return [node.with_children([each]) for each in cut(node.input, wanted, context.at_epoch(node.number))]
        case n.Unary() if node.row_by_row:
            return [node.with_children([each]) for each in cut(node.input, wanted, context)]
        case n.Concat():
            # An input keeps its number, which is part of its rows' random numbers.
            nothing = [n.Take(child, 0) for child in node.inputs]
            return [
                n.Concat((*nothing[:number], each))
                for number, child in enumerate(node.inputs)
                for each in cut(child, -(-wanted // len(nothing)), context)
            ]
    if not properties.seekable(node):
        raise _refusal(node)
    if any(isinstance(each, n.Cache) and each.path is None for each in properties.table_nodes(node)):
        raise PlanError(
            "each task would fill a cache() of its own", "leave it out, or give it a path that all nodes see"
        )
    total = open_table(node, context).length
    return [between(node, run.start, run.stop) for run in runs(total, max(min(wanted, total), 1))]


def _by_file(source: ScanSource, wanted: int) -> bool:
    return source.count_parts() >= wanted or not source.seekable


def _refusal(node: n.Node) -> PlanError:
    cause = next(each for each in node.walk() if not properties.seekable(each))
    if isinstance(node, n.Read):
        return PlanError(
            f"{call_text(node)} runs from start to end, so it cannot be cut into tasks", "write it to files first"
        )
    after = "" if cause is node else f" after {call_text(cause)}, which cannot seek,"
    return PlanError(
        f"{call_text(node)}{after} depends on the rows before each row, so it cannot be cut into tasks",
        "Leave that stage to Ray, or write the dataset to files first",
    )


def regroup(pieces: Sequence[n.Node], lengths: Sequence[int], shards: int) -> list[n.Node]:
    """The rows that `write` puts in each shard. Each plan reads only the pieces that hold its rows."""
    edges = [0, *itertools.accumulate(lengths)]
    return [
        n.Concat(
            tuple(
                between(piece, max(run.start - first, 0), min(run.stop, last) - first)
                for piece, (first, last) in zip(pieces, itertools.pairwise(edges))
                if first < run.stop and run.start < last
            )
        )
        for run in runs(edges[-1], shards)
    ]
