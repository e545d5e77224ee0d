"""What a saved state holds."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from feedline._columns.block import State
from feedline._io.files import store_for
from feedline._plan import fingerprint, migration, properties
from feedline._plan import nodes as n
from feedline._plan.distribution import Worker, merged
from feedline._plan.passes import data_salt, with_strategies

VERSION = 2
Saved: TypeAlias = Mapping[str, Any]
_FREE = ("rank", "world", "even", "size", "sizes", "weights")
LAYOUT = ("ranks", "even", "batches", "weights", "earlier_weights", "seeds")
KEYS = {*migration.KEYS, *LAYOUT, "remote", "samples", "worker", "strategies", "salt", "history"}
KEYS |= {"steps", "progress", "cursors"}


@dataclass
class Start:
    """How a pass begins."""

    epoch: int
    position: State = None
    ended: bool = False
    steps: int = 0
    version: int = VERSION
    salt: int | None = None
    strategies: Sequence[n.Strategy] = ()
    earlier_weights: Sequence[Any] = ()
    """For each mix, what `Mix.earlier` holds."""
    progress: dict[str, n.Progress] = field(default_factory=dict)
    """How far each shard and each mix has read: at least as far as any row that is held."""
    history: Sequence[Saved] = ()
    """Each earlier set of ranks in this epoch: its layout, each rank's seeds and position, and its progress."""
    cursors: Sequence[State] = ()
    """How far each generator had been read whose rows a later stage held."""

    @property
    def fresh(self) -> bool:
        return self.position is None and not self.history and not self.ended


def header(plan: n.Node, start: Start, worker: Worker | None) -> dict[str, Any]:
    """What all the states of a pass hold."""
    if start.version != VERSION:
        return migration.header(migration.released_plan(plan, worker))
    plan = merged(plan)
    shuffles = (node for node in with_strategies(plan, start.strategies).walk() if isinstance(node, n.Shuffle))
    return {
        "version": VERSION,
        **fingerprint.identity(stage_texts(plan), fingerprint.digests(plan)),
        "remote": remote_files(plan),
        "samples": sampled_digest(plan),
        **layout_of(plan, start.earlier_weights),
        "worker": worker_key(worker),
        "strategies": [node.strategy for node in shuffles],
        "salt": data_salt(plan) if start.salt is None else start.salt,
        "history": list(start.history),
    }


def layout_of(plan: n.Node, earlier_weights: Sequence[Any] = ()) -> dict[str, Any]:
    """The ranks, batch sizes, weights and seeds: what may differ between saving a state and loading it."""
    nodes = list(plan.walk())
    weights = [list(node.weights) for node in nodes if isinstance(node, n.Mix)]
    return {
        "ranks": [[node.rank, node.world] for node in properties.last(plan, n.Share)],
        "even": [node.even for node in properties.last(plan, n.Share)],
        "batches": [
            node.size if isinstance(node, n.Batch) else list(node.sizes)
            for node in nodes
            if isinstance(node, n.Batch | n.Bucket)
        ],
        "weights": weights,
        "earlier_weights": list(earlier_weights) or [[] for _ in weights],
        "seeds": [seed.value for seed in properties.seeds(plan)],
    }


def with_layout(plan: n.Node, layout: Saved, rank: int | None = None, seeds: Sequence[int] | None = None) -> n.Node:
    """The plan as a rank of that layout had it. Only the seeds of stages after `shard` can be a rank's own."""
    each: dict[str, Iterator[Any]] = {name: iter(layout[name]) for name in LAYOUT}
    values = iter(seeds or layout["seeds"])

    def changed(node: n.Node, dealt: bool = False) -> n.Node:
        node = node.with_children([changed(child, dealt or isinstance(node, n.Share)) for child in node.children])
        if isinstance(node, n.Share) and not dealt:
            saved, world = next(each["ranks"])
            return dataclasses.replace(node, rank=saved if rank is None else rank, world=world, even=next(each["even"]))
        if isinstance(node, n.Batch):
            return dataclasses.replace(node, size=next(each["batches"]))
        if isinstance(node, n.Bucket):
            return dataclasses.replace(node, sizes=tuple(next(each["batches"])))
        if isinstance(node, n.Mix):
            earlier = tuple((tuple(until), tuple(weights)) for until, weights in next(each["earlier_weights"]))
            node = dataclasses.replace(node, weights=tuple(next(each["weights"])), earlier=earlier)
        if isinstance(node, n.Reorders):
            value, seed = next(values), copy.copy(node.seed)
            if value != seed.value and properties.requests(node) and not dealt:
                seed.value = value
                return dataclasses.replace(node, seed=seed)
        other_rank = rank is not None and properties.requests(node) and not dealt
        return properties.with_fresh_cache(node) if other_rank else node

    return changed(plan)


def stage_texts(plan: n.Node) -> list[str]:
    fixed = {
        node for shard in properties.last(plan, n.Share) for node in shard.input.walk() if isinstance(node, n.Share)
    }
    return [
        fingerprint.stage(node) if isinstance(node, n.Split) or node in fixed else text
        for node, text in zip(properties.stages(plan), fingerprint.stages(plan, _FREE))
    ]


def sampled_digest(plan: n.Node) -> str:
    return fingerprint.digest(sampled for _, sampled in fingerprint.fingerprints(plan))


def remote_files(plan: n.Node) -> int:
    return sum(store_for(path).slow_requests for source in properties.sources(plan) for path in source.paths)


def worker_key(worker: Worker | None) -> list[int] | None:
    return None if worker is None or worker.count == 1 or worker.alone else [worker.number, worker.count]


def world_size(state: Saved) -> int:
    return int(state["ranks"][0][1]) if state["ranks"] else 1
