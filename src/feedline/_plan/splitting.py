"""Parts of a dataset that must not leak into each other."""

from __future__ import annotations

import dataclasses
import weakref
from collections.abc import Callable, Hashable

from feedline._columns.column import Array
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
    return _shuffled_like(plan, found)


def keyed_parts(
    plan: n.Node,
    sizes: tuple[int, ...] | tuple[float, ...],
    seed: int | None,
    by: str | None,
    stratify: str | None,
    find_rows: Callable[[n.KeyedSplit], Array],
) -> list[n.Node]:
    if properties.batched(plan):
        raise PlanError("split cannot go by a column of batches", "Put split() before batch()")
    if by is not None and any(world > 1 for _, world in properties.ranks(plan)):
        raise PlanError(
            f"each rank would split its own rows, and so put some values of {by!r} in other parts than the other ranks",
            "Put split() before shard()",
        )
    kept, fixed = NodeCache(), _with_fixed_seeds(_unshuffled(plan))
    found = [n.KeyedSplit(fixed, sizes, part, seed, kept, by, stratify, find_rows) for part in range(len(sizes))]
    return _shuffled_like(plan, list(found))


def _unshuffled(node: n.Node) -> n.Node:
    """A column is read far sooner in the stored order, and the parts are shuffled again anyway."""
    if isinstance(node, n.Shuffles):
        return _unshuffled(node.input)
    passes = (node.stateless and node.row_by_row) or isinstance(node, n.Concat)
    return node.with_children(list(map(_unshuffled, node.children))) if passes else node


def _shuffled_like(plan: n.Node, found: list[n.Node]) -> list[n.Node]:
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
    if not count or (cuts := _cuts_of(plan)) is None:
        return None
    (cuts.takes if takes else cuts.skips).add(count)
    return cuts, count


def _cuts_of(plan: n.Node) -> Cuts | None:
    if not properties.reordered(plan) or properties.endless(plan):
        return None
    data = [source.describe() if source.given is None else id(source) for source in properties.sources(plan)]
    cuts = _cuts.setdefault((*stages(plan), *data), Cuts())
    for seed in properties.seeds(plan):
        seed.cuts.add(cuts)
    return cuts


def note_one_range(take: n.Take) -> None:
    """The two ends of a short slice are not two parts."""
    if take.boundary and isinstance(take.input, n.Skip) and take.input.boundary:
        take.boundary[0].ranges.add((take.boundary[1], take.input.boundary[1]))


def stride_cuts(plan: n.Node, first: int, step: int) -> Cuts | None:
    """Like `boundary`, for slices such as `[::2]` and `[1::2]`."""
    if (cuts := _cuts_of(properties.beneath(plan, n.OneToOne))) is not None:
        cuts.strides.setdefault(step, set()).add(first % step)
    return cuts


def _is_part(node: n.Take | n.Skip | n.Stride) -> bool:
    """Sizes that are rounded one by one leave a gap or an overlap. A far shorter take is a look at a few rows."""
    if isinstance(node, n.Stride):
        return node.cuts is not None and len(node.cuts.strides[abs(node.step)]) > 1
    if node.boundary is None:
        return False
    cuts, count = node.boundary
    pairs = (
        ((count, skip) for skip in cuts.skips) if isinstance(node, n.Take) else ((take, count) for take in cuts.takes)
    )
    return any(skip / 4 < take <= skip * 1.1 and (take, skip) not in cuts.ranges for take, skip in pairs)


def is_cut(plan: n.Node) -> bool:
    return any(
        node.cuts if isinstance(node, n.Stride) else isinstance(node, n.Take | n.Skip) and node.boundary
        for node in plan.walk()
    )


def refuse_leaks(node: n.Node) -> None:
    if isinstance(node, n.Take | n.Skip | n.Stride) and _is_part(node):
        raise PlanError(
            f"take() and skip() cut this dataset in two at {call_text(node)}, or slices do, but it is shuffled anew in "
            "each epoch, so the rows of one part would turn up in the other",
            "Use split(), as in `val, train = ds.split([0.2, 0.8])`",
            "or fix the order with epoch(0) before them",
        )
    for child in () if node.fixes_order else node.children:
        refuse_leaks(child)
