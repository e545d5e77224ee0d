"""How many rows a plan gives."""

from __future__ import annotations

from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._plan.equal_steps import for_rank
from feedline._protocols.source import ScanSource, can_scan
from feedline._runtime.operators import caching
from feedline._runtime.operators.reading import scan_parts
from feedline._runtime.stream import Context
from feedline.errors import CorruptRecordError

_MOST_ROWS_SCANNED = 4096


class Unknown(Exception):
    """Only running the given stage could tell."""

    def __init__(self, stage: n.Node) -> None:
        self.stage = stage


def count_rows(node: n.Node, context: Context) -> int:
    """The exact number, found without running user code. Raises `Unknown`, or the damage that it meets."""
    rows = _count(node, context, n.END)
    if rows and properties.endless(node):
        raise Unknown(next(each for each in node.walk() if isinstance(each, n.Repeat) and each.count is None))
    return rows


def _count(node: n.Node, context: Context, enough: int) -> int:
    """Exact if under `enough`. Nodes count for themselves, unless that takes files, the epoch or other ranks."""

    def count(node: n.Node, enough: int) -> int:
        return _count(node, context, enough)

    match node:
        case n.Read() if can_scan(node.source) and not node.source.runs_user_code and enough <= _MOST_ROWS_SCANNED:
            return _scan_count(node.source, context, enough)
        case n.Read() if (rows := context.scope.shared(("count", node.source), node.source.count)) is not None:
            return rows
        case n.Cache() if caching.find(node) and node.kept.table is not None:
            return node.kept.table.length
        case n.EvenSteps():
            return (min if node.drop else max)(steps_of_ranks(node, context))
        case n.Batch() if site := properties.cutting_site(node):
            # The first rank has most rows, and the others cut a batch to keep up with it.
            return node.batches_of(-(-count(site.input, enough * node.size * site.world) // site.world))
        case n.Pick():
            return len(node.function(count(node.input, n.END), context.order_epoch))
    if not node.countable or isinstance(node, n.Read):
        raise Unknown(node)
    return node.length(count, enough)


def steps_of_ranks(node: n.EvenSteps, context: Context) -> list[int]:
    return [count_rows(for_rank(node.input, rank), context) for rank in range(node.world)]


def _scan_count(source: ScanSource, context: Context, enough: int) -> int:
    rows = 0
    for block in scan_parts(source, range(source.count_parts()), context, None):
        if rows >= enough:
            break
        if len(block) and isinstance(block.error, CorruptRecordError):
            raise block.error
        rows += len(block)
    return rows
