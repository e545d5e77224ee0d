"""Where rows are dealt to ranks and to DataLoader workers, and what then keeps the ranks in step.

Rows are dealt by position and before any user code, so nothing that happens on one rank can touch another's rows.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import UnionType

from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._plan.explain import call_text, chain_text
from feedline.errors import PlanError

_DECIDES_ROWS = n.Filter | n.FlatMap | n.SkipErrors
_CHANGES_COUNT = _DECIDES_ROWS | n.Bucket | n.Pack | n.Unbatch | n.Custom | n.Remainders
_COSTLY = n.Map | n.Transform | n.Compute
_BY_POSITION = n.BufferShuffle | n.Take | n.Skip | n.Split | n.Repeat


@dataclass(frozen=True)
class Worker:
    """One of the processes that share a rank's pass."""

    number: int
    count: int
    run: int = 1
    """How many rows its DataLoader puts in a batch."""
    alone: bool = False
    """Whether the first worker must make all the rows, as when it resumes the state of a whole rank."""


def distribute(plan: n.Node) -> n.Node:
    if not properties.contains(plan, n.Distribute):
        return plan
    plan = merged(plan).rewritten(_hoisted)
    requests = properties.requests(plan)
    if len({(each.rank, each.world) for each in requests}) > 1:
        return plan.rewritten(_positional)  # Parts of one dataset, which one process puts together.
    return evened(_lowered(plan, itertools.count()), requests[0], portable=in_step(as_written(plan)))


def refuse_undealt_inputs(plan: n.Node) -> None:
    for node in plan.walk():
        if isinstance(node, n.Concat | n.Interleave | n.Mix) and any(map(properties.requests, node.inputs)):
            whole = (each for each in node.inputs if not properties.contains(each, n.Distribute | n.Shard))
            if (found := next((each for each in whole if not properties.endless(each)), None)) is not None:
                raise PlanError(
                    f"only some inputs of {node.key}() have a shard(), so every rank would get all the rows of "
                    f"{chain_text(found):.200}. Put one shard() after {node.key}(), or one on each input. If the "
                    'shard only picks some rows, and there are no ranks, give it even="exact"'
                )


def merged(plan: n.Node) -> n.Node:
    """A shard of a shard, as for the hosts and then for the ranks of each, is one shard."""

    def merge(node: n.Node) -> n.Node:
        if not isinstance(node, n.Distribute):
            return node
        inner, rebuild = _beneath(node.input, n.OneToOne)
        if not isinstance(inner, n.Distribute) or inner.even != "steps":
            return node
        rank, world = inner.rank + inner.world * node.rank, inner.world * node.world
        return dataclasses.replace(node, input=rebuild(inner.input), rank=rank, world=world)

    return plan.rewritten(merge)


def _hoisted(node: n.Node) -> n.Node:
    """All the repetitions of a pass are dealt as one, so that they divide evenly."""
    if not isinstance(node, n.Repeat):
        return node
    inner, rebuild = _beneath(node.input, n.OneToOne)
    if not isinstance(inner, n.Distribute) or inner.even != "steps" or properties.batched(inner):
        return node
    return inner.with_children([node.with_children([rebuild(inner.input)])])


def _beneath(node: n.Node, kinds: type | UnionType) -> tuple[n.Node, Callable[[n.Node], n.Node]]:
    """The first node that is not of these kinds, and a function that puts another in its place."""
    if not isinstance(node, kinds):
        return node, lambda other: other
    inner, rebuild = _beneath(node.children[0], kinds)
    return inner, lambda other: node.with_children([rebuild(other)])


def _positional(node: n.Node) -> n.Node:
    if not isinstance(node, n.Distribute):
        return node
    return n.Shard(node.input, node.rank, node.world, "exact" if node.even == "steps" else node.even)


def _lowered(node: n.Node, numbers: Iterator[int]) -> n.Node:
    if isinstance(node, n.Distribute):
        return _Dealer(node).sink(node.input.rewritten(_positional), node.even, numbers)
    numbers = _within(node, numbers)
    return node.with_children([_lowered(child, numbers) for child in node.children])


def _within(node: n.Node, numbers: Iterator[int]) -> Iterator[int]:
    return itertools.repeat(next(numbers)) if isinstance(node, n.Zip) else numbers


def _runs_user_code(node: n.Node, also: type | UnionType = n.Map) -> bool:
    """Whether making a row that another rank will get runs user code. A generator must run on every rank anyway."""
    if isinstance(node, n.Read):
        return node.source.runs_user_code and node.source.seekable
    if isinstance(node, n.Cache):
        return False
    own = isinstance(node, (_DECIDES_ROWS, n.Map, also))
    return own or any(_runs_user_code(child, also) for child in node.children)


def _lifted(node: n.Node) -> n.Node:
    """Do costly work on rows after the stages that only move them, so that it can be done on one rank's rows alone."""
    if not isinstance(node, _BY_POSITION | n.OneToOne) or properties.seekable(node):
        return node
    below = _lifted(node.input)
    if isinstance(node, n.OneToOne):
        return node.with_children([below])
    stages = []
    while _has_costly_stage(below):
        stages.append(below)
        below = below.children[0]
    below = node.with_children([below])
    for stage in reversed(stages):
        below = stage.with_children([below])
    return below


def _has_costly_stage(node: n.Node) -> bool:
    return isinstance(node, _COSTLY) or (isinstance(node, n.OneToOne) and _has_costly_stage(node.input))


class _Dealer:
    """Moves a request toward the sources. Where it stops must not depend on the number of ranks."""

    def __init__(self, request: n.Distribute) -> None:
        self._request = request

    def shard(self, node: n.Node, even: n.Even, site: int) -> n.Node:
        return n.Shard(node, self._request.rank, self._request.world, "exact" if even == "steps" else even, site=site)

    def sink(self, node: n.Node, even: n.Even, numbers: Iterator[int]) -> n.Node:
        node = self._as_rows(node) if even == "steps" else node
        if isinstance(node, _BY_POSITION):
            bare, rebuild = _beneath(_lifted(node), n.OneToOne)
            if not self._enters(bare, even) and not self._enters_batches(node, even):
                return rebuild(self.shard(bare, even, next(numbers)))
        if not self._enters(node, even):
            return self.shard(node, even, next(numbers))
        if isinstance(node, n.Take):
            node = share_of(node, self._request)
        inner = even if isinstance(node, n.OneToOne | n.Epoch | n.Batch | n.Repeat) else "steps"
        numbers = _within(node, numbers)
        return node.with_children([self.sink(child, inner, numbers) for child in node.children])

    def _as_rows(self, node: n.Node) -> n.Node:
        """Some batches are some rows, and rows divide more evenly."""
        if isinstance(node, n.Take | n.Skip):
            batch, rebuild = _beneath(self._as_rows(node.input), n.OneToOne)
            if isinstance(batch, n.Batch):
                rows = dataclasses.replace(node, input=batch.input, count=node.count * batch.size)
                return rebuild(batch.with_children([rows]))
        return node

    def _enters_batches(self, node: n.Node, even: n.Even) -> bool:
        """Whether it repeats batches, whose rows can be dealt and evened out in each repetition."""
        batch = properties.beneath(node.input, n.OneToOne) if isinstance(node, n.Repeat) else None
        return even == "steps" and isinstance(batch, n.Batch) and batch.size > 1

    def _enters(self, node: n.Node, even: n.Even) -> bool:
        if isinstance(node, n.OneToOne | n.Epoch | _DECIDES_ROWS):
            return True
        if isinstance(node, n.Batch | n.Bucket):
            return (
                even == "steps" or self._request.implicit or (_runs_user_code(node) and not properties.seekable(node))
            )
        if self._enters_batches(node, even):
            return True
        if properties.seekable(node):
            return False
        # Where the ranks can talk, it is worth their doing so to spare them all the built-in steps of the others.
        wanted = _runs_user_code(node, _COSTLY if self._request.implicit else n.Map)
        if isinstance(node, n.Take):
            return wanted and properties.endless(node.input)
        if isinstance(node, n.Zip):
            return wanted and all(
                not _runs_user_code(properties.beneath(_lifted(each), n.OneToOne)) for each in node.inputs
            )
        return wanted and isinstance(node, n.BufferShuffle | n.Shuffle | n.Repeat | n.Pack | n.Unbatch | n.Combined)


def share_of(take: n.Take, request: n.Distribute) -> n.Take:
    total = take.count - take.count % request.world if request.even == "drop" else take.count
    return dataclasses.replace(take, count=len(range(request.rank, total, request.world)), total=total)


def evened(plan: n.Node, request: n.Distribute, *, portable: bool) -> n.Node:
    """Add what gives all ranks the same number of steps. It stands beneath any last stages that keep the number.

    With `portable`, one rank's state is to resume all, so ranks whose positions are their own tell each other those.
    """
    even = request.even
    if even == "steps" and (cut := _cut_at_site(plan)) is not None:
        plan = cut
    body, rebuild = _beneath(plan, n.OneToOne | n.Epoch)
    while isinstance(body, n.Take) and body.total is None:
        body, rebuild = _beneath_take(body, rebuild)
    last = properties.beneath(body, n.OneToOne | n.Epoch | n.Repeat | _DECIDES_ROWS)
    even = "drop" if even != "exact" and getattr(last, "drop_remainder", False) else even
    uneven = even != "exact" and not _same_count(body, request.world)
    # Rows that are not batched are not steps, and may differ by the one that dealing leaves over.
    matters = properties.batched(body) or even != "steps"
    if uneven and properties.countable(body) and not _has_shared_take(body):
        body, uneven = n.EvenSteps(body, request.world, even == "drop") if matters else body, False
    required = uneven and (matters or _changes_count(body))
    # A record that will not decode is found only by the rank that it was dealt to.
    damage = any(
        properties.seekable(site) and each.skips_damage
        for site in properties.sites(body)
        for each in properties.sources(site)
    )
    apart = not in_step(properties.beneath(body, n.EvenSteps))
    if required or (damage and even != "exact") or (request.implicit and uneven) or (portable and apart):
        body = n.Exchange(body, even, required)
    return rebuild(body)


def _has_shared_take(node: n.Node) -> bool:
    return any(isinstance(each, n.Take) and each.total is not None for each in node.walk())


def _beneath_take(take: n.Take, outer: Callable[[n.Node], n.Node]) -> tuple[n.Node, Callable[[n.Node], n.Node]]:
    body, inner = _beneath(take.input, n.OneToOne | n.Epoch)
    return body, lambda other: outer(take.with_children([inner(other)]))


def _cut_at_site(plan: n.Node) -> n.Node | None:
    """Where each row that is dealt goes straight into a batch, the shard itself can even out the steps."""
    batch, outer = _beneath(plan, n.OneToOne | n.Epoch | n.Take | n.Skip | n.Repeat)
    if not isinstance(batch, n.Batch) or _has_shared_take(plan):
        return None
    site, inner = _beneath(batch.input, n.OneToOne | n.Epoch)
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
    if isinstance(node, _CHANGES_COUNT):
        return not _differs_by_rank(node)
    return all(_same_count(child, world) for child in node.children)


def _differs_by_rank(node: n.Node) -> bool:
    return bool(properties.sites(node)) or properties.contains(node, n.Remainders)


def _changes_count(node: n.Node) -> bool:
    if properties.is_site(node) or (isinstance(node, n.Take) and node.total is not None):
        return False
    return (isinstance(node, _CHANGES_COUNT) and _differs_by_rank(node)) or any(map(_changes_count, node.children))


def in_step(node: n.Node) -> bool:
    """Whether ranks that have taken the same number of steps all have the same state."""
    return _obstacle(node) is None


def as_written(plan: n.Node) -> n.Node:
    """The plan with its rows dealt just where it says, and the same number to each rank unless it says otherwise."""

    if isinstance(plan, n.Distribute | n.Shard):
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
        return None if alike and not (isinstance(node, n.Mix) and node.seed.drawn) else node
    plain = isinstance(node, n.OneToOne | n.Batch | n.Epoch) or (isinstance(node, n.Take) and node.total is None)
    return None if plain else node


def refuse_other_rank(plan: n.Node, ranks: list[list[int]], remedy: str) -> None:
    """Raise if a state of that rank says nothing of the others."""
    if (stage := _obstacle(plan if _differs_by_rank(plan) else as_written(plan))) is not None:
        (rank, world), *_ = ranks
        cause = "a change of ranks in this epoch" if isinstance(stage, n.Remainders) else call_text(stage)
        raise PlanError(
            f"this state was saved by rank {rank} of {world}, and resumes only that rank of that world size, because "
            f"{cause} makes each rank's position its own. {remedy}"
        )


def for_rank(node: n.Node, rank: int) -> n.Node:
    """The same stages on another rank."""
    if properties.is_site(node):
        return dataclasses.replace(node, rank=rank)
    if not properties.sites(node):
        return node
    return properties.with_fresh_cache(node.with_children([for_rank(child, rank) for child in node.children]))


def for_worker(plan: n.Node, worker: Worker | None) -> n.Node:
    """Deal a rank's rows to its workers. As far as possible, they make the very batches that one process would."""
    if worker is None or worker.count == 1:
        return plan
    if worker.alone:
        return n.Take(plan, 0) if worker.number else plan
    if (shared := _by_batch(plan, worker)) is not None:
        return shared
    shared = _WorkerDealer(n.Distribute(plan, worker.number, worker.count, "exact", implicit=True)).through(plan)
    # Workers that each ran a filter for themselves could disagree on the rows that it keeps.
    if any(isinstance(each, n.WorkerShard) and _decides_rows(each) for each in shared.walk()):
        return for_worker(plan, dataclasses.replace(worker, alone=True))
    return shared


def splits_batches(plan: n.Node) -> bool:
    """Whether each worker would make batches of its own, and so end on a short one."""
    return _by_batch(plan, Worker(0, 2)) is None


def _by_batch(plan: n.Node, worker: Worker) -> n.Node | None:
    body, rebuild = _beneath(_lifted(plan), n.OneToOne | n.Epoch)
    if properties.contains(body, n.Exchange):
        return None
    if properties.seekable(body) or not _runs_user_code(body, _COSTLY):
        return rebuild(n.WorkerShard(body, worker.number, worker.count, worker.run))
    if isinstance(body, n.Batch):
        rows, inner = _beneath(_lifted(body.input), n.OneToOne | n.Epoch)
        if not _runs_user_code(rows):
            rows = n.WorkerShard(rows, worker.number, worker.count, body.size * worker.run)
            return rebuild(body.with_children([inner(rows)]))
    return None


def _decides_rows(node: n.Node) -> bool:
    return isinstance(node, _DECIDES_ROWS | n.Exchange) or any(map(_decides_rows, node.children))


class _WorkerDealer(_Dealer):
    """Each worker has a pipeline of its own, which the workers of that number on the other ranks keep in step with."""

    def shard(self, node: n.Node, even: n.Even, site: int) -> n.Node:
        run = node.batch_size if properties.is_site(node) and node.batch_size else 1
        return n.WorkerShard(node, self._request.rank, self._request.world, run)

    def through(self, plan: n.Node) -> n.Node:
        body, rebuild = _beneath(plan, n.OneToOne | n.Epoch | n.Exchange | n.EvenSteps)
        return rebuild(self.sink(body, "exact", itertools.count()))
