"""What a saved state holds, and refusing one that would not resume a plan exactly."""

from __future__ import annotations

import copy
import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from feedline._columns.block import State
from feedline._io.files import store_for
from feedline._plan import fingerprint, migration, properties
from feedline._plan import nodes as n
from feedline._plan.distribution import Worker, merged
from feedline._plan.equal_steps import in_step, refuse_other_rank
from feedline._plan.passes import data_salt, lowered, with_strategies
from feedline._plan.resharding import last_stages
from feedline.errors import PlanError

VERSION = 2
Saved: TypeAlias = Mapping[str, Any]
_FREE = ("rank", "world", "even", "size", "sizes", "max_tokens", "weights")
_FOR_EACH_STAGE = ("ranks", "even", "batches", "weights", "earlier_weights", "seeds")
LAYOUT = (*_FOR_EACH_STAGE, "earlier_deals")
KEYS = {*migration.KEYS, *LAYOUT, "remote", "samples", "worker", "strategies", "salt", "history"}
KEYS |= {"steps", "progress", "cursors", "spans"}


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
    earlier_deals: Sequence[Saved] = ()
    """What `Share.earlier` holds."""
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
    shuffles = _shuffles(plan, start.strategies)
    return {
        "version": VERSION,
        **fingerprint.identity(_stage_texts(plan), fingerprint.digests(plan)),
        "remote": _remote_files(plan),
        "samples": _sampled_digest(plan),
        **layout_of(plan, start),
        "worker": _worker_key(worker),
        "strategies": [node.strategy for node in shuffles],
        "spans": _spans_digest(shuffles),
        "salt": data_salt(plan) if start.salt is None else start.salt,
        "history": list(start.history),
    }


def _shuffles(plan: n.Node, strategies: Sequence[n.Strategy]) -> list[n.Shuffle]:
    return [node for node in with_strategies(plan, strategies).walk() if isinstance(node, n.Shuffle)]


def _spans_digest(shuffles: Sequence[n.Shuffle]) -> str:
    """Some files have spans only while they are in a store."""
    return fingerprint.digest(
        source.has_spans for node in shuffles if node.over_spans for source in properties.table_sources(node)
    )


def check_spans(plan: n.Node, state: Saved) -> None:
    if state["spans"] != _spans_digest(_shuffles(plan, state["strategies"])):
        raise PlanError(
            "some uncompressed files have moved between a store and a disk since this state was saved, and its shuffle "
            "would give them another order there, losing and repeating rows",
            "Finish this epoch on the files where they were. A state saved between epochs resumes anywhere",
        )


def layout_of(plan: n.Node, start: Start | None = None) -> dict[str, Any]:
    """The ranks, batch sizes, weights and seeds: what may differ between saving a state and loading it."""
    nodes = list(plan.walk())
    weights = [list(node.weights) for node in nodes if isinstance(node, n.Mix)]
    return {
        "ranks": [[node.rank, node.world] for node in properties.last(plan, n.Share)],
        "even": [node.even for node in properties.last(plan, n.Share)],
        "batches": [_batch_size(node) for node in nodes if isinstance(node, n.Batch | n.Bucket)],
        "weights": weights,
        "earlier_weights": list(start.earlier_weights if start else ()) or [[] for _ in weights],
        "earlier_deals": list(start.earlier_deals if start else ()),
        "seeds": [seed.value for seed in properties.seeds(plan)],
    }


def _batch_size(node: n.Batch | n.Bucket) -> Any:
    if isinstance(node, n.Batch):
        return node.size
    return list(node.sizes) or {"max_tokens": node.max_tokens}


def with_layout(plan: n.Node, layout: Saved, rank: int | None = None, seeds: Sequence[int] | None = None) -> n.Node:
    """The plan as a rank of that layout had it. Only the seeds of stages after `shard` can be a rank's own."""
    each: dict[str, Iterator[Any]] = {name: iter(layout[name]) for name in _FOR_EACH_STAGE}
    values, numbers = iter(seeds or layout["seeds"]), itertools.count()

    def changed(node: n.Node, dealt: bool = False) -> n.Node:
        node = node.with_children([changed(child, dealt or isinstance(node, n.Share)) for child in node.children])
        if isinstance(node, n.Share) and not dealt:
            saved, world = next(each["ranks"])
            node = dataclasses.replace(node, number=next(numbers), earlier=layout["earlier_deals"])
            return dataclasses.replace(node, rank=saved if rank is None else rank, world=world, even=next(each["even"]))
        if isinstance(node, n.Batch):
            return dataclasses.replace(node, size=next(each["batches"]))
        if isinstance(node, n.Bucket):
            if isinstance(size := next(each["batches"]), Mapping):
                return dataclasses.replace(node, sizes=(), max_tokens=size["max_tokens"])
            return dataclasses.replace(node, sizes=tuple(size), max_tokens=None)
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


def _stage_texts(plan: n.Node) -> list[str]:
    fixed = {
        node for shard in properties.last(plan, n.Share) for node in shard.input.walk() if isinstance(node, n.Share)
    }
    return [
        fingerprint.stage(node) if isinstance(node, n.Split) or node in fixed else text
        for node, text in zip(properties.stages(plan), fingerprint.stages(plan, _FREE))
    ]


def _sampled_digest(plan: n.Node) -> str:
    return fingerprint.digest(sampled for _, sampled in fingerprint.fingerprints(plan))


def _remote_files(plan: n.Node) -> int:
    return sum(store_for(path).slow_requests for source in properties.sources(plan) for path in source.paths)


def _worker_key(worker: Worker | None) -> list[int] | None:
    return None if worker is None or worker.count == 1 or worker.alone else [worker.number, worker.count]


def world_size(state: Saved) -> int:
    return int(state["ranks"][0][1]) if state["ranks"] else 1


def checked(state: object) -> dict[str, Any]:
    if not isinstance(state, Mapping) or "version" not in state:
        raise PlanError(f"this is not a state from state_dict(), nor a list of them: {state!r:.80}")
    if state["version"] not in (VERSION, migration.VERSION):
        raise PlanError(f"this state has format {state['version']!r}, from a later feedline", "upgrade to load it")
    if missing := sorted((KEYS if state["version"] == VERSION else migration.KEYS) - state.keys()):
        raise PlanError(f"this state is incomplete: it lacks {', '.join(missing)}")
    return copy.deepcopy(dict(state))


def check_identity(plan: n.Node, state: Saved, states: Sequence[Saved], worker: Worker | None) -> None:
    files, layout = fingerprint.digests(plan), layout_of(plan)
    # An object in a store is only sampled, so a copy on disk has another digest.
    moved = state["remote"] != _remote_files(plan) and state["samples"] == _sampled_digest(plan)
    for each in states:
        # Another rank may have had other seeds after its shard.
        foreign = each["ranks"] != layout["ranks"] and len(states) == world_size(each)
        alike = foreign and all(len(each[name]) == len(layout[name]) for name in _FOR_EACH_STAGE)
        saved = {**each, **fingerprint.identity(each["plan"], files)} if moved else each
        fingerprint.check_identity(saved, _stage_texts(with_layout(plan, each) if alike else plan), files)
        if each["epoch"] != state["epoch"] or each["history"] != state["history"]:
            raise PlanError("these states are not from one checkpoint, as they are in different epochs or runs")
    if state["worker"] != _worker_key(worker):
        raise PlanError(
            "a DataLoader worker's state resumes only that worker, in a StatefulDataLoader with the same num_workers"
        )
    if state["worker"] is not None and state["ranks"] != layout["ranks"] and state["position"] is not None:
        raise PlanError("a DataLoader worker's state resumes only its own rank", "to change ranks, use num_workers=0")


def check_layout(plan: n.Node, state: Saved, ours: Saved, allow_new_weights: bool) -> None:
    if state["weights"] != ours["weights"] and not allow_new_weights:
        theirs, here = next(pair for pair in zip(state["weights"], ours["weights"]) if pair[0] != pair[1])
        raise PlanError(
            f"this state is from another pipeline: that had mix(weights={theirs}) where this has {here}",
            "To go on with the new weights, pass allow_new_weights=True",
        )
    if state["batches"] != ours["batches"]:
        theirs, here = next(pair for pair in zip(state["batches"], ours["batches"]) if pair[0] != pair[1])
        plans = lowered(plan, 0), lowered(with_layout(plan, state), 0)
        if state["batches"][:-1] != ours["batches"][:-1] or state["worker"] or not all(map(_ends_in_batches, plans)):
            raise PlanError(
                f"this state is from another pipeline: that had batches of size={theirs} where this has size={here}, "
                "and a later stage or a DataLoader's worker counts those batches"
            )


def _ends_in_batches(plan: n.Node) -> bool:
    if in_step(plan):
        plan = properties.beneath(plan, n.KeepsRows | n.Take | n.Repeat)
    return any(isinstance(each, n.Batch | n.Bucket) for each in last_stages(plan))


def check_same_dealing(plan: n.Node, state: Saved, ours: Saved) -> None:
    if state["even"] != ours["even"]:
        raise PlanError(f"this state is from another pipeline: that had even={state['even']}, and this {ours['even']}")
    refuse_other_rank(lowered(plan, 0), state["ranks"], "Resume each rank from its own state")
