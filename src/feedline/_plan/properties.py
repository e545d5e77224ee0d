"""What can be told about a whole plan without reading rows, from what its nodes state."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from types import UnionType
from typing import TypeGuard, TypeVar

from feedline._plan import nodes as n
from feedline._plan.node_cache import NodeCache
from feedline._plan.seeds import Seed
from feedline._protocols.source import Source
from feedline.errors import PlanError

_Node = TypeVar("_Node", bound=n.Node)


def endless(node: n.Node) -> bool:
    """Whether it repeats for ever, given any rows at all."""
    return node.endless([endless(child) for child in node.children])


def seekable(node: n.Node, *, spans: bool = False) -> bool:
    """Whether its rows can be had by position. With `spans`, each may cost the reading of a span."""
    if isinstance(node, n.Cache) or (isinstance(node, n.Shuffle) and node.over_spans):
        return True
    if isinstance(node, n.Split):
        return random_access(node.input)
    own = node.seekable or (spans and isinstance(node, n.Read) and node.source.has_spans)
    return (
        own
        and (node.seeks_if_endless or not endless(node))
        and all(seekable(each, spans=spans) for each in node.children)
    )


def random_access(node: n.Node) -> bool:
    """Whether it is seekable, and as cheaply in any order. A mix, or a shuffle over spans, wants rising positions."""
    in_turn = (
        isinstance(each, n.Mix) or (isinstance(each, n.Shuffle) and each.over_spans) for each in table_nodes(node)
    )
    return seekable(node) and not any(in_turn)


def ordered_by_rank(node: n.Node) -> bool:
    return any(isinstance(each, n.Shuffle) and each.over_spans and each.by_rank for each in table_nodes(node))


def countable(node: n.Node) -> bool:
    """Whether the number of its rows follows from its sources, with no user code run."""
    return all(each.countable for each in node.walk())


def on_demand(node: n.Node) -> bool:
    """Whether making its rows runs user code that must not run ahead of their use."""
    return any(map(on_demand, node.children)) if node.on_demand is None else node.on_demand


def reads_ahead(node: n.Node) -> bool:
    """Whether its rows may be made well ahead of their use, as no user code takes part in making them."""
    return not any(each.on_demand or isinstance(each, n.Map) for each in node.walk())


def table_nodes(node: n.Node) -> Iterator[n.Node]:
    """The nodes that run when rows are read by position: not those behind a cache, which is filled first."""
    yield node
    for child in () if isinstance(node, n.Cache) else node.children:
        yield from table_nodes(child)


def table_sources(node: n.Node) -> list[Source]:
    return [each.source for each in table_nodes(node) if isinstance(each, n.Read)]


def table_skips_damage(node: n.Node) -> bool:
    return {source.skips_damage for source in table_sources(node)} == {True}


def chance_picks_rows(node: n.Node) -> bool:
    """Whether a random step may decide which rows there are, or their order."""
    return any(random_steps(child) for each in node.walk() if each.reads_values for child in _deciding(each))


def _deciding(node: n.Node) -> tuple[n.Node, ...]:
    return node.inputs if isinstance(node, n.Mix) else node.children[:1]


def random_steps(node: n.Node) -> int:
    return sum(each.random for each in node.walk())


def contains(node: n.Node, kinds: type | UnionType) -> bool:
    return any(isinstance(each, kinds) for each in node.walk())


def last(node: n.Node, kind: type[_Node]) -> list[_Node]:
    """The last node of this kind on each way from a source."""
    return [node] if isinstance(node, kind) else [each for child in node.children for each in last(child, kind)]


def requests(node: n.Node) -> list[n.Distribute]:
    """The calls of `shard` that deal rows to ranks. Any before them only pick some of the rows."""
    return last(node, n.Distribute)


def is_site(node: n.Node) -> TypeGuard[n.Shard]:
    """Whether rows are dealt to ranks here."""
    return isinstance(node, n.Shard) and node.site is not None


def sites(node: n.Node) -> list[n.Shard]:
    """Not those of earlier ranks, whose remainders it may read."""
    inner = [] if isinstance(node, n.Resumed) else [each for child in node.children for each in sites(child)]
    return [*inner, node] if is_site(node) else inner


def ranks(node: n.Node) -> list[list[int]]:
    return [[each.rank, each.world] for each in node.walk() if isinstance(each, n.Share)]


def beneath(node: n.Node, kinds: type | UnionType) -> n.Node:
    """The first node, going toward the source, that is not of these kinds."""
    return beneath(node.children[0], kinds) if isinstance(node, kinds) else node


def replacing_beneath(node: n.Node, kinds: type | UnionType) -> tuple[n.Node, Callable[[n.Node], n.Node]]:
    """The node `beneath` these kinds, and a function that puts another in its place."""
    if not isinstance(node, kinds):
        return node, lambda other: other
    inner, rebuild = replacing_beneath(node.children[0], kinds)
    return inner, lambda other: node.with_children([rebuild(other)])


def swapped(node: n.Unary, rule: Callable[[n.Node], n.Node]) -> n.Node:
    """Move a node under its input, and try the rule again there."""
    return node.input.with_children([rule(node.with_children(node.input.children))])


def cutting_site(node: n.Batch) -> n.Shard | None:
    """The shard that may cut this stage's last batch in two."""
    site = beneath(node.input, n.KeepsRows)
    return site if isinstance(site, n.Shard) and site.even == "steps" else None


def with_fresh_cache(node: n.Node) -> n.Node:
    """The stage for another rank's rows, which must not be given what this rank's has kept."""
    if isinstance(node, n.Cache):
        return dataclasses.replace(node, kept=NodeCache(), path=None)
    return dataclasses.replace(node, kept=NodeCache()) if isinstance(node, n.Split) else node


def latest_shuffle(node: n.Node) -> n.Shuffles | None:
    """The last shuffle that gives its rows a new order in each epoch, or one that stands for those of its inputs."""
    if isinstance(node, n.Shuffles):
        return node
    if isinstance(node, n.Combined):
        found = [node] if isinstance(node, n.Mix) else filter(None, map(latest_shuffle, node.inputs))
        return next((n.Shuffle(node, each.seed, over_combined=True) for each in found), None)
    return latest_shuffle(node.input) if isinstance(node, n.Unary) and not node.fixes_order else None


def reordered(node: n.Node) -> bool:
    """Whether its rows come in another order in each epoch."""
    return not node.fixes_order and (node.reorders or any(map(reordered, node.children)))


def batched(node: n.Node) -> bool:
    """Whether its rows are batches."""
    return all(map(batched, node.children)) if node.batches is None else node.batches


def sources(node: n.Node) -> list[Source]:
    return [each.source for each in node.walk() if isinstance(each, n.Read)]


def has_generator(node: n.Node) -> bool:
    """Whether a source is user code that can only run from start to end."""
    return any(source.runs_user_code and not source.seekable for source in sources(node))


def stages(node: n.Node) -> list[n.Node]:
    """The nodes that a saved state or a cache file must agree with: all but those that only read ahead."""
    return [each for each in node.walk() if not isinstance(each, n.Prefetch)]


def repeatable(node: n.Node) -> bool:
    """Whether it can be read more than once."""
    return all(source.repeatable for source in sources(node))


def seeds(node: n.Node) -> list[Seed]:
    return [each.seed for each in node.walk() if isinstance(each, n.Reorders)]


def replace_seeds(plan: n.Node, values: Iterable[tuple[Seed, int]]) -> None:
    """Give drawn seeds agreed values, and drop what caches and splits kept under other ones."""
    for seed, value in values:
        if seed.value != value:
            for node in plan.walk():
                if isinstance(node, n.Cache | n.Split) and seed in seeds(node):
                    node.kept.table = node.kept.checksums = node.kept.parts = None
        seed.value, seed.agreed = value, True


def needs_cut(node: n.Shard, total: int) -> bool:
    """Whether the ranks with a row fewer would take a step fewer, unless they cut their last batch in two."""
    if node.even != "steps" or not total % node.world or total // node.world % node.batch_size:
        return False
    if node.batch_size == 1 or total < node.world:
        raise uneven(f"{total} rows, in batches of at most {node.batch_size},", node.world)
    return True


def uneven(rows: str, world: int) -> PlanError:
    return PlanError(
        f"{rows} cannot give {world} ranks the same number of steps with every row once",
        'Give shard() or to_torch() even="exact" to accept uneven steps, even="pad" to repeat a few rows or '
        'even="drop" to leave a few out',
    )
