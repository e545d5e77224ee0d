"""How the workers of a DataLoader share one rank's rows."""

from __future__ import annotations

import dataclasses
import itertools
from dataclasses import dataclass

from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._plan.distribution import Dealer, lifted, runs_user_code
from feedline._plan.properties import replacing_beneath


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
    body, rebuild = replacing_beneath(lifted(plan), n.KeepsRows)
    if properties.contains(body, n.Exchange):
        return None
    if properties.seekable(body) or not runs_user_code(body, or_steps=True):
        return rebuild(n.WorkerShard(body, worker.number, worker.count, worker.run))
    if isinstance(body, n.Batch):
        rows, inner = replacing_beneath(lifted(body.input), n.KeepsRows)
        if not runs_user_code(rows):
            rows = n.WorkerShard(rows, worker.number, worker.count, body.size * worker.run)
            return rebuild(body.with_children([inner(rows)]))
    return None


class _WorkerDealer(Dealer):
    """Each worker has a pipeline of its own, which the workers of that number on the other ranks keep in step with."""

    def shard(self, node: n.Node, even: n.Even, site: int) -> n.Node:
        run = node.batch_size if properties.is_site(node) and node.batch_size else 1
        return n.WorkerShard(node, self._request.rank, self._request.world, run)

    def through(self, plan: n.Node) -> n.Node:
        body, rebuild = replacing_beneath(plan, n.KeepsRows | n.Exchange | n.EvenSteps)
        return rebuild(self.sink(body, "exact", itertools.count()))
