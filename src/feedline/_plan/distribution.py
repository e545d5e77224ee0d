"""Where rows are dealt to ranks, and to the DataLoader workers of each.

Rows are dealt by position and before any user code, so nothing that happens on one rank can touch another's rows.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._plan.equal_steps import as_written, evened, in_step
from feedline._plan.explain import chain_text
from feedline._plan.properties import replacing_beneath
from feedline.errors import PlanError

_BY_POSITION = n.BufferShuffle | n.Take | n.Skip | n.Stride | n.Split | n.Repeat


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
            whole = (each for each in node.inputs if not properties.contains(each, n.Share))
            if (found := next((each for each in whole if not properties.endless(each)), None)) is not None:
                raise PlanError(
                    f"only some inputs of {node.key}() have a shard(), so every rank would get all the rows of "
                    f"{chain_text(found):.200}",
                    f"Put one shard() after {node.key}(), or one on each input",
                    'If the shard only picks some rows, and there are no ranks, give it even="exact"',
                )


def merged(plan: n.Node) -> n.Node:
    """A shard of a shard, as for the hosts and then for the ranks of each, is one shard."""

    def merge(node: n.Node) -> n.Node:
        if not isinstance(node, n.Distribute):
            return node
        inner, rebuild = replacing_beneath(node.input, n.OneToOne)
        if not isinstance(inner, n.Distribute) or inner.even != "steps":
            return node
        rank, world = inner.rank + inner.world * node.rank, inner.world * node.world
        return dataclasses.replace(node, input=rebuild(inner.input), rank=rank, world=world)

    return plan.rewritten(merge)


def _hoisted(node: n.Node) -> n.Node:
    """All the repetitions of a pass are dealt as one, so that they divide evenly."""
    if not isinstance(node, n.Repeat):
        return node
    inner, rebuild = replacing_beneath(node.input, n.OneToOne)
    if not isinstance(inner, n.Distribute) or inner.even != "steps" or properties.batched(inner):
        return node
    return inner.with_children([node.with_children([rebuild(inner.input)])])


def _positional(node: n.Node) -> n.Node:
    if not isinstance(node, n.Distribute):
        return node
    return _shard(node.input, node, node.even)


def _shard(node: n.Node, request: n.Distribute, even: n.Even, site: int | None = None) -> n.Shard:
    """Mixes and endless combinations beneath it go by position if that lets it seek."""
    if not properties.seekable(node) and properties.seekable(table := _joined_by_position(node)):
        node = table
    even = "exact" if even == "steps" else even
    return n.Shard(node, request.rank, request.world, even, site=site, number=request.number, earlier=request.earlier)


def _joined_by_position(node: n.Node) -> n.Node:
    if not isinstance(node, n.KeepsRows | n.Repeat | n.Take | n.Skip | n.Joins):
        return node
    node = node.with_children(list(map(_joined_by_position, node.children)))
    return dataclasses.replace(node, by_position=True) if isinstance(node, n.Joins) else node


def _lowered(node: n.Node, numbers: Iterator[int]) -> n.Node:
    if isinstance(node, n.Distribute):
        return _Dealer(node).sink(node.input.rewritten(_positional), node.even, numbers)
    numbers = _within(node, numbers)
    return node.with_children([_lowered(child, numbers) for child in node.children])


def _within(node: n.Node, numbers: Iterator[int]) -> Iterator[int]:
    return itertools.repeat(next(numbers)) if isinstance(node, n.Zip) else numbers


def _runs_user_code(node: n.Node, *, or_steps: bool = False) -> bool:
    """Whether making a row that another rank will get runs user code. A generator must run on every rank anyway."""
    if isinstance(node, n.Read):
        return node.source.runs_user_code and node.source.seekable
    if isinstance(node, n.Cache):
        return False
    own = isinstance(node, n.DecidesRows | n.Map) or (or_steps and node.costly)
    return own or any(_runs_user_code(child, or_steps=or_steps) for child in node.children)


def _lifted(node: n.Node) -> n.Node:
    """Do costly work on rows after the stages that only move them, so that it can be done on one rank's rows alone."""
    if not isinstance(node, _BY_POSITION | n.OneToOne) or properties.seekable(node):
        return node
    if isinstance(node, n.KeyedSplit):  # The work may make its column.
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
    return node.costly or (isinstance(node, n.OneToOne) and _has_costly_stage(node.input))


class _Dealer:
    """Moves a request toward the sources. Where it stops must not depend on the number of ranks."""

    def __init__(self, request: n.Distribute) -> None:
        self._request = request

    def shard(self, node: n.Node, even: n.Even, site: int) -> n.Node:
        return _shard(node, self._request, even, site)

    def sink(self, node: n.Node, even: n.Even, numbers: Iterator[int]) -> n.Node:
        node = self._as_rows(node) if even == "steps" else node
        if isinstance(node, _BY_POSITION):
            bare, rebuild = replacing_beneath(_lifted(node), n.OneToOne)
            if not self._enters(bare, even) and not self._enters_batches(node, even):
                return rebuild(self.shard(bare, even, next(numbers)))
        if not self._enters(node, even):
            return self.shard(node, even, next(numbers))
        if isinstance(node, n.Unbatch):
            batch, rebuild = replacing_beneath(node.input, n.OneToOne)
            if isinstance(batch, n.Batch) and batch.drop_remainder and properties.seekable(batch):
                # Whole batches are dealt, or each rank would drop a remainder of its own.
                return node.with_children([rebuild(self.shard(batch, "exact", next(numbers)))])
        if isinstance(node, n.Take):
            node = share_of(node, self._request)
        inner = even if isinstance(node, n.KeepsRows | n.Batch | n.Repeat) else "steps"
        numbers = _within(node, numbers)
        return node.with_children([self.sink(child, inner, numbers) for child in node.children])

    def _as_rows(self, node: n.Node) -> n.Node:
        """Some batches are some rows, and rows divide more evenly."""
        if isinstance(node, n.Take | n.Skip):
            batch, rebuild = replacing_beneath(self._as_rows(node.input), n.OneToOne)
            if isinstance(batch, n.Batch):
                rows = dataclasses.replace(node, input=batch.input, count=node.count * batch.size)
                return rebuild(batch.with_children([rows]))
        return node

    def _enters_batches(self, node: n.Node, even: n.Even) -> bool:
        """Whether it repeats batches, whose rows can be dealt and evened out in each repetition."""
        batch = properties.beneath(node.input, n.OneToOne) if isinstance(node, n.Repeat) else None
        return even == "steps" and isinstance(batch, n.Batch) and batch.size > 1

    def _enters(self, node: n.Node, even: n.Even) -> bool:
        if isinstance(node, n.KeepsRows | n.DecidesRows):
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
        # A mix by tokens needs every row's length, so dealing after it would have each rank tokenize all the rows.
        by_tokens = isinstance(node, n.Mix) and node.by is not None
        wanted = _runs_user_code(node, or_steps=self._request.implicit or by_tokens)
        if isinstance(node, n.Take):
            return wanted and properties.endless(node.input)
        if isinstance(node, n.Zip):
            return wanted and all(
                not _runs_user_code(properties.beneath(_lifted(each), n.OneToOne)) for each in node.inputs
            )
        return wanted and node.divisible


def share_of(take: n.Take, request: n.Distribute) -> n.Take:
    total = take.count - take.count % request.world if request.even == "drop" else take.count
    return dataclasses.replace(take, count=len(range(request.rank, total, request.world)), total=total)


@dataclass(frozen=True)
class Worker:
    """One of the processes that share a rank's pass."""

    number: int
    count: int
    run: int = 1
    """How many rows its DataLoader puts in a batch."""
    alone: bool = False
    """Whether the first worker must make all the rows, as when it resumes the state of a whole rank."""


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
    if any(
        isinstance(each, n.WorkerShard) and properties.contains(each, n.DecidesRows | n.Exchange)
        for each in shared.walk()
    ):
        return for_worker(plan, dataclasses.replace(worker, alone=True))
    return shared


def splits_batches(plan: n.Node) -> bool:
    """Whether each worker would make batches of its own, and so end on a short one."""
    return _by_batch(plan, Worker(0, 2)) is None


def _by_batch(plan: n.Node, worker: Worker) -> n.Node | None:
    body, rebuild = replacing_beneath(_lifted(plan), n.KeepsRows)
    if properties.contains(body, n.Exchange):
        return None
    if properties.seekable(body) or not _runs_user_code(body, or_steps=True):
        return rebuild(n.WorkerShard(body, worker.number, worker.count, worker.run))
    if isinstance(body, n.Batch):
        rows, inner = replacing_beneath(_lifted(body.input), n.KeepsRows)
        if not _runs_user_code(rows):
            rows = n.WorkerShard(rows, worker.number, worker.count, body.size * worker.run)
            return rebuild(body.with_children([inner(rows)]))
    return None


class _WorkerDealer(_Dealer):
    """Each worker has a pipeline of its own, which the workers of that number on the other ranks keep in step with."""

    def shard(self, node: n.Node, even: n.Even, site: int) -> n.Node:
        run = node.batch_size if properties.is_site(node) and node.batch_size else 1
        return n.WorkerShard(node, self._request.rank, self._request.world, run)

    def through(self, plan: n.Node) -> n.Node:
        body, rebuild = replacing_beneath(plan, n.KeepsRows | n.Exchange | n.EvenSteps)
        return rebuild(self.sink(body, "exact", itertools.count()))
