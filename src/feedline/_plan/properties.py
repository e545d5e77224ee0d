"""What can be told about a plan without reading rows."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator
from types import UnionType
from typing import TypeGuard

from feedline._columns.step import Step
from feedline._plan import nodes as n
from feedline._protocols.source import Source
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
        case n.Mix() | n.Custom() | n.Shuffle(strategy="window") | n.WorkerShard() | n.EvenSteps() | n.Exchange():
            return False
        case n.Resumed() | n.Undelivered() | n.Remainders():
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
    return sum(map(_is_random_step, node.walk()))


def _is_random_step(node: n.Node) -> bool:
    if isinstance(node, n.Transform):
        return node.step._random
    return node.step.random if isinstance(node, n.Compute) else isinstance(node, n.RandomMap)


def contains(node: n.Node, kinds: type | UnionType) -> bool:
    return any(isinstance(each, kinds) for each in node.walk())


def countable(node: n.Node) -> bool:
    """Whether the number of its rows follows from its sources, with no user code run."""
    match node:
        case n.Read():
            return node.source.seekable or not node.source.runs_user_code
        case n.Remainders(in_turn=False):
            return False  # Each rank has others.
        case n.Resumed():
            return isinstance(node.input, n.EvenSteps)
        case n.Unbatch(input=n.Batch(drop_remainder=False) as below):
            return countable(below.input)
        case n.Filter() | n.FlatMap() | n.SkipErrors() | n.Bucket() | n.Pack() | n.Unbatch() | n.Custom():
            return False
    return all(map(countable, node.children))


def requests(node: n.Node) -> list[n.Distribute]:
    """The last `shard` on each way from a source."""
    return [node] if isinstance(node, n.Distribute) else [each for child in node.children for each in requests(child)]


def last_shards(node: n.Node) -> list[n.Distribute | n.Shard]:
    """Like `requests`, but also those of the drop-in layers. Any before them only pick some of the rows."""
    if isinstance(node, n.Distribute | n.Shard):
        return [node]
    return [each for child in node.children for each in last_shards(child)]


def is_site(node: n.Node) -> TypeGuard[n.Shard]:
    """Whether rows are dealt to ranks here."""
    return isinstance(node, n.Shard) and node.site is not None


def sites(node: n.Node) -> list[n.Shard]:
    """Not those of earlier ranks, whose remainders it may read."""
    inner = [] if isinstance(node, n.Resumed) else [each for child in node.children for each in sites(child)]
    return [*inner, node] if is_site(node) else inner


def ranks(node: n.Node) -> list[list[int]]:
    return [[each.rank, each.world] for each in node.walk() if isinstance(each, n.Distribute | n.Shard)]


def beneath(node: n.Node, kinds: type | UnionType) -> n.Node:
    """The first node, going toward the source, that is not of these kinds."""
    return beneath(node.children[0], kinds) if isinstance(node, kinds) else node


def cutting_site(node: n.Batch) -> n.Shard | None:
    """The shard that may cut this stage's last batch in two."""
    site = beneath(node.input, n.OneToOne | n.Epoch)
    return site if isinstance(site, n.Shard) and site.even == "steps" else None


def with_fresh_cache(node: n.Node) -> n.Node:
    """The stage for another rank's rows, which must not be given what this rank's has kept."""
    if isinstance(node, n.Cache):
        return dataclasses.replace(node, kept=n.NodeCache(), path=None)
    return dataclasses.replace(node, kept=n.NodeCache()) if isinstance(node, n.Split) else node


def latest_shuffle(node: n.Node) -> n.Shuffle | n.BufferShuffle | None:
    """The last shuffle that gives its rows a new order in each epoch, or one that stands for those of its inputs."""
    if isinstance(node, n.Shuffle | n.BufferShuffle):
        return node
    if isinstance(node, n.Combined):
        found = [node] if isinstance(node, n.Mix) else filter(None, map(latest_shuffle, node.inputs))
        return next((n.Shuffle(node, each.seed, over_combined=True) for each in found), None)
    return latest_shuffle(node.input) if isinstance(node, n.Unary) and not isinstance(node, n.Epoch | n.Cache) else None


def reordered(node: n.Node) -> bool:
    """Whether its rows come in another order in each epoch."""
    if isinstance(node, n.Epoch | n.Cache | n.Split):
        return False
    changes = isinstance(node, n.Shuffle | n.BufferShuffle | n.Mix) and not node.seed.every_epoch
    return changes or isinstance(node, n.Pick) or any(map(reordered, node.children))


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
    spare = {"pad": node.world - 1, "drop": 0}.get(node.even, node.world - 1 - node.rank)
    return (total + spare) // node.world


def worker_length(node: n.WorkerShard, total: int) -> int:
    rounds, rest = divmod(total, node.run * node.workers)
    return rounds * node.run + min(max(rest - node.worker * node.run, 0), node.run)


def needs_cut(node: n.Shard, total: int) -> bool:
    """Whether the ranks with a row fewer would take a step fewer, unless they cut their last batch in two."""
    if node.even != "steps" or not total % node.world or total // node.world % node.batch_size:
        return False
    if node.batch_size == 1 or total < node.world:
        raise uneven(f"{total} rows, in batches of at most {node.batch_size},", node.world)
    return True


def uneven(rows: str, world: int) -> PlanError:
    return PlanError(
        f"{rows} cannot give {world} ranks the same number of steps with every row once. Give shard() or to_torch() "
        'even="exact" to accept uneven steps, even="pad" to repeat a few rows or even="drop" to leave a few out'
    )


def batch_count(node: n.Batch, total: int) -> int:
    return total // node.size if node.drop_remainder else -(-total // node.size)
