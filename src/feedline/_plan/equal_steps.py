"""What keeps the ranks in step once rows are dealt, and whether one rank's state speaks for the others."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._plan.explain import call_text
from feedline._plan.properties import replacing_beneath
from feedline.errors import PlanError


def evened(plan: n.Node, request: n.Distribute, *, portable: bool) -> n.Node:
    """Add what gives all ranks the same number of steps. It stands beneath any last stages that keep the number.

    With `portable`, one rank's state is to resume all, so ranks whose positions are their own tell each other those.
    """
    even = request.even
    if even == "steps" and (cut := _cut_at_site(plan)) is not None:
        plan = cut
    body, rebuild = _beneath_last_stages(plan)
    last = properties.beneath(body, n.KeepsRows | n.Repeat | n.DecidesRows)
    even = "drop" if even != "exact" and isinstance(last, n.Batch | n.Bucket) and last.drop_remainder else even
    uneven = even != "exact" and not _same_count(body, request.world)
    # Rows that are not batched are not steps, and may differ by the one that dealing leaves over.
    matters = properties.batched(body) or even != "steps"
    if uneven and properties.countable(body) and not _has_shared_take(body):
        body, uneven = n.EvenSteps(body, request.world, even == "drop") if matters else body, False
    required = uneven and (matters or _changes_count(body))
    apart = not in_step(properties.beneath(body, n.EvenSteps))
    if required or (request.implicit and uneven) or (portable and apart):
        body = n.Exchange(body, even, required)
    return rebuild(body)


def _has_shared_take(node: n.Node) -> bool:
    return any(isinstance(each, n.Take) and each.total is not None for each in node.walk())


def _beneath_last_stages(node: n.Node) -> tuple[n.Node, Callable[[n.Node], n.Node]]:
    if not isinstance(node, n.KeepsRows) and not (isinstance(node, n.Take) and node.total is None):
        return node, lambda other: other
    body, rebuild = _beneath_last_stages(node.input)
    return body, lambda other: node.with_children([rebuild(other)])


def _cut_at_site(plan: n.Node) -> n.Node | None:
    """Where each row that is dealt goes straight into a batch, the shard itself can even out the steps."""
    batch, outer = replacing_beneath(plan, n.KeepsRows | n.Take | n.Skip | n.Repeat)
    if not isinstance(batch, n.Batch) or _has_shared_take(plan):
        return None
    site, inner = replacing_beneath(batch.input, n.KeepsRows)
    if not properties.is_site(site) or properties.endless(site):
        return None
    site = dataclasses.replace(site, even="drop" if batch.drop_remainder else "steps", batch_size=batch.size)
    return outer(batch.with_children([inner(site)]))


def _same_count(node: n.Node, world: int) -> bool:
    """Whether all ranks get the same number of its rows, with nothing done about it."""
    if properties.endless(node) or isinstance(node, n.EvenSteps):
        return True
    if properties.is_site(node):
        return node.even != "exact"
    if isinstance(node, n.Take) and node.total is not None:
        return not node.total % world
    if node.changes_count:
        return not _differs_by_rank(node)
    return all(_same_count(child, world) for child in node.children)


def _differs_by_rank(node: n.Node) -> bool:
    return bool(properties.sites(node)) or properties.contains(node, n.Remainders)


def _changes_count(node: n.Node) -> bool:
    if properties.is_site(node) or (isinstance(node, n.Take) and node.total is not None):
        return False
    return (node.changes_count and _differs_by_rank(node)) or any(map(_changes_count, node.children))


def in_step(node: n.Node) -> bool:
    """Whether ranks that have taken the same number of steps all have the same state."""
    return _obstacle(node) is None


def as_written(plan: n.Node) -> n.Node:
    """The plan with its rows dealt just where it says, and the same number to each rank unless it says otherwise."""
    if isinstance(plan, n.Share):
        return n.Shard(plan.input, plan.rank, plan.world, "pad" if plan.even == "steps" else plan.even, site=0)
    return plan.with_children([as_written(child) for child in plan.children])


def _obstacle(node: n.Node) -> n.Node | None:
    """The first stage that makes each rank's position its own."""
    if properties.is_site(node):
        return node if properties.sites(node.input) else None
    if not _differs_by_rank(node):
        return None
    if isinstance(node, n.Remainders):
        return node
    if found := next(filter(None, map(_obstacle, node.children)), None):
        return found
    if isinstance(node, n.Repeat | n.Combined):
        alike = all(_same_count(child, 1) for child in node.children)
        return None if alike and not (isinstance(node, n.Mix) and (node.seed.drawn or node.by)) else node
    plain = isinstance(node, n.KeepsRows | n.Batch) or (isinstance(node, n.Take) and node.total is None)
    return None if plain else node


def refuse_other_rank(plan: n.Node, ranks: list[list[int]], remedy: str) -> None:
    """Raise if a state of that rank says nothing of the others."""
    if (stage := _obstacle(plan if _differs_by_rank(plan) else as_written(plan))) is not None:
        (rank, world), *_ = ranks
        cause = "a change of ranks in this epoch" if isinstance(stage, n.Remainders) else call_text(stage)
        raise PlanError(
            f"this state was saved by rank {rank} of {world}, and resumes only that rank of that world size, because "
            f"{cause} makes each rank's position its own",
            remedy,
        )


def for_rank(node: n.Node, rank: int) -> n.Node:
    """The same stages on another rank."""
    if properties.is_site(node):
        return dataclasses.replace(node, rank=rank)
    if not properties.sites(node):
        return node
    return properties.with_fresh_cache(node.with_children([for_rank(child, rank) for child in node.children]))
