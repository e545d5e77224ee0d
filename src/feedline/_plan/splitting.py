"""Parts of a dataset that must not leak into each other."""

from __future__ import annotations

import dataclasses
import weakref
from collections.abc import Hashable

from feedline._columns.counter_rng import derive_seed
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._plan.explain import call_text
from feedline._plan.fingerprint import stages
from feedline._plan.node_cache import NodeCache
from feedline._plan.seeds import Cuts, Seed
from feedline.errors import PlanError

_cuts: weakref.WeakValueDictionary[Hashable, Cuts] = weakref.WeakValueDictionary()


def parts(plan: n.Node, sizes: tuple[int, ...] | tuple[float, ...], seed: int | None) -> list[n.Node]:
    kept, fixed = NodeCache(), _with_fixed_seeds(plan)
    found: list[n.Node] = [n.Split(fixed, sizes, part, seed, kept) for part in range(len(sizes))]
    shuffle = properties.latest_shuffle(plan)
    return found if shuffle is None else [dataclasses.replace(shuffle, input=part) for part in found]


def _with_fixed_seeds(plan: n.Node) -> n.Node:
    """The order that decides the parts must be the same in every process."""
    drawn = [seed for seed in dict.fromkeys(properties.seeds(plan)) if seed.drawn]
    fixed = {seed: Seed(None, every_epoch=seed.every_epoch) for seed in drawn}
    for number, seed in enumerate(fixed.values()):
        seed.value, seed.agreed = derive_seed("split", "seed", number) >> 16, True

    def replaced(node: n.Node) -> n.Node:
        if isinstance(node, n.Reorders) and node.seed in fixed:
            return dataclasses.replace(node, seed=fixed[node.seed])
        if isinstance(node, n.Cache | n.Split) and any(seed.drawn for seed in properties.seeds(node)):
            return dataclasses.replace(node, kept=NodeCache())
        return node

    return plan.rewritten(replaced) if drawn else plan


def boundary(plan: n.Node, count: int, *, takes: bool) -> n.Boundary | None:
    """Record that `take` or `skip` cuts a reshuffled dataset here. Pipelines that are built alike share the record."""
    while isinstance(plan, n.OneToOne | n.Skip | n.Take | n.Batch):
        count *= plan.size if isinstance(plan, n.Batch) else 1
        count += plan.count if isinstance(plan, n.Skip) else 0
        plan = plan.input
    if not count or not properties.reordered(plan) or properties.endless(plan):
        return None
    data = [source.describe() if source.given is None else id(source) for source in properties.sources(plan)]
    cuts = _cuts.setdefault((*stages(plan), *data), Cuts())
    (cuts.takes if takes else cuts.skips).add(count)
    for seed in properties.seeds(plan):
        seed.cuts.add(cuts)
    return cuts, count


def _is_part(node: n.Take | n.Skip) -> bool:
    """Sizes that are rounded one by one leave a gap or an overlap. A far shorter take is a look at a few rows."""
    if node.boundary is None:
        return False
    cuts, count = node.boundary
    pairs = (
        ((count, skip) for skip in cuts.skips) if isinstance(node, n.Take) else ((take, count) for take in cuts.takes)
    )
    return any(skip / 4 < take <= skip * 1.1 for take, skip in pairs)


def is_cut(plan: n.Node) -> bool:
    return any(isinstance(node, n.Take | n.Skip) and node.boundary for node in plan.walk())


def refuse_leaks(node: n.Node) -> None:
    if isinstance(node, n.Take | n.Skip) and _is_part(node):
        raise PlanError(
            f"take() and skip() cut this dataset in two at {call_text(node)}, but it is shuffled anew in each epoch, "
            "so the rows of one part would turn up in the other",
            "Use split(), as in `val, train = ds.split([0.2, 0.8])`",
            "or fix the order with epoch(0) before them",
        )
    for child in () if node.fixes_order else node.children:
        refuse_leaks(child)
