"""What can be told about a plan without reading rows."""

from __future__ import annotations

import math
from collections.abc import Iterator

from feedline._columns.step import Step
from feedline._formats.source import Source
from feedline._plan import nodes as n
from feedline.errors import PlanError


def endless(node: n.Node) -> bool:
    """Whether it repeats for ever, given any rows at all."""
    match node:
        case n.Repeat(count=None):
            return True
        case n.Take() | n.Repeat(count=0):
            return False
        case n.Zip():
            return all(map(endless, node.inputs))
        case n.Mix():
            return any(endless(child) for child, weight in zip(node.inputs, node.weights) if weight)
    return any(map(endless, node.children))


def seekable(node: n.Node) -> bool:
    """Whether its rows can be had by position, in any order."""
    match node:
        case n.Read():
            return node.source.seekable
        case n.Cache():
            return True
        case n.Filter() | n.FlatMap() | n.SkipErrors() | n.BufferShuffle() | n.Bucket() | n.Pack() | n.Unbatch():
            return False
        case n.Mix() | n.Custom():
            return False
        case n.Shuffle() | n.Interleave() | n.Concat() if endless(node):
            return False
    return all(map(seekable, node.children))


def on_demand(node: n.Node) -> bool:
    """Whether making its rows runs user code that must not run ahead of their use."""
    match node:
        case n.Read():
            return node.source.runs_user_code
        case n.Map(workers=None) | n.Filter() | n.FlatMap() | n.Custom():
            return True
        case n.Map() | n.Prefetch():
            return False
    return any(map(on_demand, node.children))


def table_nodes(node: n.Node) -> Iterator[n.Node]:
    """The nodes that run when rows are read by position: not those behind a cache, which is filled first."""
    yield node
    for child in () if isinstance(node, n.Cache) else node.children:
        yield from table_nodes(child)


def chance_picks_rows(node: n.Node) -> bool:
    """Whether a random step may decide which rows there are, or their order."""
    kinds = n.Filter | n.FlatMap | n.Bucket | n.Pack | n.Unbatch | n.Custom
    return any(random_steps(each) for each in node.walk() if isinstance(each, kinds))


def random_steps(node: n.Node) -> int:
    return sum(
        each.step._random if isinstance(each, n.Transform) else isinstance(each, n.Compute) and each.step.random
        for each in node.walk()
    )


def latest_shuffle(node: n.Node) -> n.Shuffle | n.BufferShuffle | None:
    """The last shuffle that gives its rows a new order in each epoch."""
    if isinstance(node, n.Shuffle | n.BufferShuffle):
        return node
    return latest_shuffle(node.input) if isinstance(node, n.Unary) and not isinstance(node, n.Epoch | n.Cache) else None


def batched(node: n.Node) -> bool:
    """Whether its rows are batches."""
    if isinstance(node, n.Batch | n.Bucket):
        return True
    return not isinstance(node, n.Read | n.Unbatch | n.FlatMap | n.Pack) and all(map(batched, node.children))


def sources(node: n.Node) -> list[Source]:
    return [each.source for each in node.walk() if isinstance(each, n.Read)]


def repeatable(node: n.Node) -> bool:
    """Whether it can be read more than once."""
    return all(source.repeatable for source in sources(node))


def steps_on(node: n.Node, column: str) -> Iterator[Step]:
    """The steps that have made a column what it is, as far back as any user code."""
    if isinstance(node, n.Map | n.FlatMap | n.Compute | n.Custom):
        return
    if isinstance(node, n.Rename):
        column = next((old for old, new in node.names.items() if new == column), column)
    if isinstance(node, n.Transform) and node.column == column:
        yield node.step
    for child in node.children:
        yield from steps_on(child, column)


def seeds(node: n.Node) -> list[n.Seed]:
    return [each.seed for each in node.walk() if isinstance(each, n.Shuffle | n.BufferShuffle | n.Mix)]


def split_bounds(node: n.Split, total: int) -> tuple[int, int]:
    """Where the part starts and stops, among `total` rows."""
    if isinstance(node.sizes[0], float):
        # Rounding the running total, not each part, leaves no row out.
        edges = [round(math.fsum(node.sizes[:part]) * total) for part in range(len(node.sizes))] + [total]
        return min(edges[node.part], total), min(edges[node.part + 1], total)
    if sum(node.sizes) != total:
        raise PlanError(
            f"split sizes {list(node.sizes)} add up to {sum(node.sizes)}, but there are {total} rows. "
            "Give sizes that add up, or fractions such as [0.8, 0.2]"
        )
    start = int(sum(node.sizes[: node.part]))
    return start, start + int(node.sizes[node.part])


def shard_length(node: n.Shard, total: int) -> int:
    spare = {"pad": node.world - 1, "drop": 0, "exact": node.world - 1 - node.rank}[node.even]
    return (total + spare) // node.world


def batch_count(node: n.Batch, total: int) -> int:
    return total // node.size if node.drop_remainder else -(-total // node.size)
