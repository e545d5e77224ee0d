"""How many rows a plan gives."""

from __future__ import annotations

import math

from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._plan.distribution import for_rank
from feedline._protocols.source import Source
from feedline._runtime.operators import caching
from feedline._runtime.operators.reading import scan_parts
from feedline._runtime.stream import Context, get
from feedline._runtime.tables.index_ops import ENDLESS
from feedline.errors import CorruptRecordError

_MOST_ROWS_SCANNED = 4096


class Unknown(Exception):
    """Only running the given stage could tell."""

    def __init__(self, stage: n.Node) -> None:
        self.stage = stage


def count_rows(node: n.Node, context: Context) -> int:
    """The exact number, found without running user code. Raises `Unknown`, or the damage that it meets."""
    rows = _count(node, context, ENDLESS)
    if rows and properties.endless(node):
        raise Unknown(next(each for each in node.walk() if isinstance(each, n.Repeat) and each.count is None))
    return rows


def _count(node: n.Node, context: Context, enough: int) -> int:
    """Exact if under `enough`. That limit is what keeps `list(ds.take(3))` from indexing a terabyte."""

    def of_input(enough: int) -> int:
        return _count(node.children[0], context, enough)

    match node:
        case n.Read() if node.source.parts and not node.source.runs_user_code and enough <= _MOST_ROWS_SCANNED:
            return _scan_count(node.source, context, enough)
        case n.Read() if (rows := context.scope.shared(("count", node.source), node.source.count)) is not None:
            return rows
        case n.Cache() if caching.find(node) and node.kept.table is not None:
            return node.kept.table.length
        case n.OneToOne() | n.Shuffle() | n.BufferShuffle() | n.Epoch() | n.Cache() | n.Exchange():
            return of_input(enough)
        case n.Take():
            return min(node.count, of_input(min(enough, node.count)))
        case n.Skip():
            return max(of_input(enough + node.count) - node.count, 0)
        case n.Shard():
            return properties.shard_length(node, of_input(enough * node.world))
        case n.WorkerShard():
            return properties.worker_length(node, of_input(ENDLESS))
        case n.EvenSteps():
            return (min if node.drop else max)(steps_of_ranks(node, context))
        case n.Resumed(input=n.EvenSteps()):
            return of_input(ENDLESS) - int(get(node.state, "rows", 0) + get(node.state, "skip", 0))
        case n.Batch() if site := properties.cutting_site(node):
            # The first rank has most rows, and the others cut a batch to keep up with it.
            return properties.batch_count(
                node, -(-_count(site.input, context, enough * node.size * site.world) // site.world)
            )
        case n.Batch():
            return properties.batch_count(node, of_input(enough * node.size))
        case n.Repeat():
            return of_input(enough) * (max(enough, ENDLESS) if node.count is None else node.count)
        case n.Pick():
            return len(node.function(of_input(ENDLESS), context.order_epoch))
        case n.Split():
            start, stop = properties.split_bounds(node, of_input(ENDLESS))
            return stop - start
        case n.Unbatch(input=n.Batch() as below) if not below.drop_remainder:
            return _count(below.input, context, enough)
        case n.Zip():
            return min(_count(child, context, enough) for child in node.inputs)
        case n.Combined():
            weights = getattr(node, "weights", [math.inf] * len(node.inputs))
            return sum(_count(child, context, enough) for child, weight in zip(node.inputs, weights) if weight)
    raise Unknown(node)


def steps_of_ranks(node: n.EvenSteps, context: Context) -> list[int]:
    return [count_rows(for_rank(node.input, rank), context) for rank in range(node.world)]


def _scan_count(source: Source, context: Context, enough: int) -> int:
    rows = 0
    for block in scan_parts(source, range(source.parts), context, None):
        if rows >= enough:
            break
        if len(block) and isinstance(block.error, CorruptRecordError):
            raise block.error
        rows += len(block)
    return rows
