"""The plan that one rank or DataLoader worker runs for `to_torch()`."""

from __future__ import annotations

import contextlib
import dataclasses
import pickle
from dataclasses import dataclass
from functools import partial
from multiprocessing.reduction import ForkingPickler
from typing import Any

from feedline._columns.collate import Padding
from feedline._columns.counter_rng import derive_seed
from feedline._interop.torch.loader_info import LoaderInfo
from feedline._interop.torch.tensors import boxed
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._plan.distribution import Worker, splits_batches
from feedline._plan.passes import lowered
from feedline._runtime import introspection
from feedline._runtime.distributed.peers import Peers


@dataclass(frozen=True)
class ShardingSpec:
    """How the ranks are to share a dataset."""

    whole: n.Node
    even: n.Even
    distributed: bool
    group: Peers | None
    call_site: str
    under_trainer: bool = False
    """Whether a trainer reads it through one of feedline's adapters, and so takes a step for each of its rows."""
    replicated: bool = False
    """Whether every rank gets all the rows, in order, for the adapter to deal."""

    @property
    def sharded(self) -> bool:
        """Whether the user has dealt the rows."""
        return properties.contains(self.whole, n.Share)

    @property
    def automatic(self) -> bool:
        return self.distributed and not self.sharded

    def with_list_batches(self, size: int, drop_last: bool) -> ShardingSpec:
        """With a DataLoader's batching as a stage, where the steps can be evened out. Its rows are left as they are."""
        batches = n.Batch(n.Map(self.whole, boxed), size, drop_last, Padding(uneven_as_objects=True))
        return dataclasses.replace(self, whole=batches)

    def agree_on_seeds(self) -> None:
        """Replace drawn seeds by ones that every rank, and a later run, will have too."""
        for number, seed in enumerate(properties.seeds(self.whole)):
            if seed.drawn and not seed.agreed:
                properties.replace_seeds(self.whole, [(seed, derive_seed("ranks", number) >> 16)])

    def for_spawning(self) -> ShardingSpec:
        return dataclasses.replace(self, whole=_WithLambdas(self.whole))  # type: ignore[arg-type]


class RankPlan:
    """One rank's part, as this loader reads it."""

    def __init__(self, spec: ShardingSpec, loader_info: LoaderInfo, peers: Peers | None) -> None:
        self.loader_info, self.peers, self.under_trainer = loader_info, peers, spec.under_trainer
        self._dealt_later = loader_info.accelerate_deals or spec.replicated
        ranks = spec.group or peers or Peers(0, 1)
        if loader_info.accelerate_deals or spec.under_trainer or (spec.automatic and ranks.world > 1):
            spec.agree_on_seeds()
        self.plan = spec.whole
        if spec.automatic:
            # Even a world of one has its shard, so that its states and those of larger worlds resume each other.
            rank, world = (0, 1) if self._dealt_later else (ranks.rank, ranks.world)
            even = "drop" if loader_info.drop_last and spec.even == "steps" and world > 1 else spec.even
            self.plan = n.Distribute(spec.whole, rank, world, even, True, spec.group, spec.call_site)
        elif loader_info.accelerate_deals:
            self.plan = spec.whole.rewritten(partial(_undealt, ranks))
        self.replicas = ranks if self._dealt_later and spec.automatic and not loader_info.dispatched else None

    def worker(self, number: int, count: int, *, alone: bool = False) -> Worker:
        # Batches that are dealt afterwards must be the very ones that a single process makes.
        alone |= self._dealt_later and (_varies(self.plan) or splits_batches(lowered(self.plan, 0)))
        return Worker(number, count, max(self.loader_info.batch_size, 1), alone)

    def length(self) -> int:
        workers = 1 if self.loader_info.batch_size or self._dealt_later else max(self.loader_info.workers, 1)
        if workers == 1 or not splits_batches(lowered(self.plan, 0)):
            return introspection.length(self.plan)
        return sum(introspection.length(self.plan, Worker(number, workers)) for number in range(workers))

    def refuse_uneven_steps(self) -> None:
        """Where it is the loader that makes steps of the rows, the engine cannot cut a batch in two."""
        plan, size = self.plan, self.loader_info.batch_size or self.under_trainer
        if not size or not isinstance(plan, n.Distribute) or plan.even != "steps" or plan.world == 1:
            return
        with contextlib.suppress(TypeError):
            total = 0 if properties.batched(plan) else introspection.length(plan.input)
            if total % plan.world and total // plan.world % size == 0:
                cause = f"in a DataLoader's batches of {size} (ds.batch can cut one)" if size > 1 else "one to a step"
                raise properties.uneven(f"{total} rows, {cause},", plan.world)


def in_one_process(node: n.Node) -> n.Node:
    """A DataLoader's worker is not allowed processes of its own."""
    if isinstance(node, n.Map) and node.processes:
        return dataclasses.replace(node, workers=None, processes=False)
    return node


def _varies(plan: n.Node) -> bool:
    last = properties.beneath(plan, n.Distribute | n.KeepsRows)
    return properties.batched(plan) and not isinstance(last, n.Batch)


def _undealt(peers: Peers, node: n.Node) -> n.Node:
    if isinstance(node, n.Distribute) and (node.rank, node.world) == (peers.rank, peers.world):
        return dataclasses.replace(node, rank=0, world=1)
    return node


class _WithLambdas:
    """Unpickles as the plan, even if it has functions that pickle cannot find by name."""

    def __init__(self, plan: n.Node) -> None:
        self._plan = plan

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            return pickle.loads, (bytes(ForkingPickler.dumps(self._plan)),)
        except (pickle.PicklingError, AttributeError):
            import cloudpickle

            return pickle.loads, (cloudpickle.dumps(self._plan),)
