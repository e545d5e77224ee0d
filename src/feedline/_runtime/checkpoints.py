"""Saved states: what they hold, and where a pass begins that is given some."""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from feedline._columns.block import State
from feedline._io.files import store_for
from feedline._plan import fingerprint, migration, properties
from feedline._plan import nodes as n
from feedline._plan.distribution import merged
from feedline._plan.evening import as_written, in_step, refuse_other_rank
from feedline._plan.passes import lowered, optimized, with_strategies
from feedline._plan.resharding import ENDED, last_stages, resharded
from feedline._plan.salting import data_salt
from feedline._plan.workers import Worker, for_worker
from feedline._runtime.replaying import replayed
from feedline.errors import PlanError

VERSION = 2
Saved: TypeAlias = Mapping[str, Any]
_FREE = ("rank", "world", "even", "size", "sizes", "weights")
_SHARDS = n.Distribute | n.Shard
_LAYOUT = ("ranks", "even", "batches", "weights", "earlier_weights", "seeds")
_KEYS = {
    *migration.KEYS,
    *_LAYOUT,
    "remote",
    "samples",
    "worker",
    "strategies",
    "salt",
    "steps",
    "progress",
    "history",
    "cursors",
}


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
    """How far each place that deals rows, and each mix, has read: at least as far as any row that is held."""
    history: Sequence[Saved] = ()
    """Each earlier set of ranks in this epoch: its layout, each rank's seeds and position, and its progress."""

    cursors: Sequence[State] = ()
    """How far each generator had been read whose rows a later stage held."""
    complete: bool = False
    """Whether every rank's pass had ended."""

    @property
    def fresh(self) -> bool:
        return self.position is None and not self.history and not self.ended


def running_plan(plan: n.Node, start: Start, worker: Worker | None) -> n.Node:
    if start.version != VERSION:
        whole = lowered(migration.released_plan(plan, worker), salt=0)
        return optimized(for_worker(whole, worker) if worker is not None and worker.alone else whole)
    plan = merged(plan)
    own = _with_layout(plan, _layout(plan, start.earlier_weights))
    return optimized(for_worker(_with_history(own, start, start.history), worker))


def _with_history(plan: n.Node, start: Start, history: Sequence[Saved]) -> n.Node:
    @functools.cache
    def earlier(count: int) -> list[tuple[n.Node, State]]:
        saved = history[count - 1]
        ranks = (_with_layout(plan, saved, rank, seeds) for rank, seeds in enumerate(saved["seeds"]))
        return [(after(each, count - 1), position) for each, position in zip(ranks, saved["positions"])]

    def after(each: n.Node, count: int) -> n.Node:
        fresh = lowered(each, start.salt, start.strategies)
        if not count:
            return fresh
        same_places = all(
            saved["even"] == _layout(each)["even"] and saved["progress"] is not None for saved in history[:count]
        )
        progress = history[count - 1]["progress"] if same_places else None
        return resharded(fresh, properties.requests(each)[0], earlier(count), progress)

    return after(plan, len(history))


def _layout(plan: n.Node, earlier_weights: Sequence[Any] = ()) -> dict[str, Any]:
    """What may differ between the run that saves a state and the one that loads it."""
    nodes = list(plan.walk())
    weights = [list(node.weights) for node in nodes if isinstance(node, n.Mix)]
    return {
        "ranks": [[node.rank, node.world] for node in properties.last_shards(plan)],
        "even": [node.even for node in properties.last_shards(plan)],
        "batches": [
            node.size if isinstance(node, n.Batch) else list(node.sizes)
            for node in nodes
            if isinstance(node, n.Batch | n.Bucket)
        ],
        "weights": weights,
        "earlier_weights": list(earlier_weights) or [[] for _ in weights],
        "seeds": [seed.value for seed in properties.seeds(plan)],
    }


def _with_layout(plan: n.Node, layout: Saved, rank: int | None = None, seeds: Sequence[int] | None = None) -> n.Node:
    """The plan as a rank of that layout had it. Only the seeds of stages after `shard` can be a rank's own."""
    each: dict[str, Iterator[Any]] = {name: iter(layout[name]) for name in _LAYOUT}
    values = iter(seeds or layout["seeds"])

    def changed(node: n.Node, dealt: bool = False) -> n.Node:
        node = node.with_children([changed(child, dealt or isinstance(node, _SHARDS)) for child in node.children])
        if isinstance(node, _SHARDS) and not dealt:
            saved, world = next(each["ranks"])
            return dataclasses.replace(node, rank=saved if rank is None else rank, world=world, even=next(each["even"]))
        if isinstance(node, n.Batch):
            return dataclasses.replace(node, size=next(each["batches"]))
        if isinstance(node, n.Bucket):
            return dataclasses.replace(node, sizes=tuple(next(each["batches"])))
        if isinstance(node, n.Mix):
            earlier = tuple((tuple(until), tuple(weights)) for until, weights in next(each["earlier_weights"]))
            node = dataclasses.replace(node, weights=tuple(next(each["weights"])), earlier=earlier)
        if isinstance(node, n.Shuffle | n.BufferShuffle | n.Mix):
            value, seed = next(values), copy.copy(node.seed)
            if value != seed.value and properties.requests(node) and not dealt:
                seed.value = value
                return dataclasses.replace(node, seed=seed)
        return (
            properties.with_fresh_cache(node) if rank is not None and properties.requests(node) and not dealt else node
        )

    return changed(plan)


def _stages(plan: n.Node) -> list[str]:
    fixed = {node for shard in properties.last_shards(plan) for node in shard.input.walk() if isinstance(node, _SHARDS)}
    nodes = (node for node in plan.walk() if not isinstance(node, n.Prefetch))
    return [
        fingerprint.stage(node) if isinstance(node, n.Split) or node in fixed else text
        for node, text in zip(nodes, fingerprint.stages(plan, _FREE))
    ]


def header(plan: n.Node, start: Start, worker: Worker | None) -> dict[str, Any]:
    """What all the states of a pass hold."""
    if start.version != VERSION:
        return migration.header(migration.released_plan(plan, worker))
    plan = merged(plan)
    shuffles = (node for node in with_strategies(plan, start.strategies).walk() if isinstance(node, n.Shuffle))
    return {
        "version": VERSION,
        **fingerprint.identity(_stages(plan), fingerprint.digests(plan)),
        "remote": _remote(plan),
        "samples": _samples(plan),
        **_layout(plan, start.earlier_weights),
        "worker": _seat(worker),
        "strategies": [node.strategy for node in shuffles],
        "salt": data_salt(plan) if start.salt is None else start.salt,
        "history": list(start.history),
    }


def _samples(plan: n.Node) -> str:
    return fingerprint.digest(sampled for _, sampled in fingerprint.fingerprints(plan))


def _remote(plan: n.Node) -> int:
    return sum(store_for(path).slow_requests for source in properties.sources(plan) for path in source.paths)


def _seat(worker: Worker | None) -> list[int] | None:
    return None if worker is None or worker.count == 1 or worker.alone else [worker.number, worker.count]


def load(plan: n.Node, given: Saved | Sequence[Saved], worker: Worker | None, allow_new_weights: bool) -> Start:
    """Check states against a plan, take over their drawn seeds, and work out this rank's start."""
    states = [_checked(each) for each in (given if isinstance(given, list | tuple) and given else [given])]
    ours = _layout(merged(plan))
    state = next((each for each in states if each["ranks"] in (ours["ranks"], properties.ranks(plan))), states[0])
    if state["version"] != VERSION:
        migration.load(migration.released_plan(plan, worker), state)
        return Start(state["epoch"], state["position"], state["ended"], version=state["version"])
    plan = merged(plan)
    _check_identity(plan, state, states, worker)
    _check_layout(plan, state, ours, allow_new_weights)
    start = Start(state["epoch"], salt=state["salt"], strategies=state["strategies"])
    if all(each["ended"] for each in states):
        start = Start(state["epoch"], ended=True, complete=True)
    elif any(each["position"] is not None or each["history"] for each in states):
        _place(plan, state, states, ours, start)
    plan.restore_seeds((seed, value) for seed, value in zip(properties.seeds(plan), state["seeds"]) if seed.drawn)
    return start


def _checked(state: object) -> dict[str, Any]:
    if not isinstance(state, Mapping) or "version" not in state:
        raise PlanError(f"this is not a state from state_dict(), nor a list of them: {state!r:.80}")
    if state["version"] not in (VERSION, migration.VERSION):
        raise PlanError(f"this state has format {state['version']!r}, from a later feedline; upgrade to load it")
    if missing := sorted((_KEYS if state["version"] == VERSION else migration.KEYS) - state.keys()):
        raise PlanError(f"this state is incomplete: it lacks {', '.join(missing)}")
    return copy.deepcopy(dict(state))


def _check_identity(plan: n.Node, state: Saved, states: Sequence[Saved], worker: Worker | None) -> None:
    files, layout = fingerprint.digests(plan), _layout(plan)
    # An object in a store is only sampled, so a copy on disk has another digest.
    moved = state["remote"] != _remote(plan) and state["samples"] == _samples(plan)
    for each in states:
        # Another rank may have had other seeds after its shard.
        foreign = each["ranks"] != layout["ranks"] and len(states) == _world(each)
        alike = foreign and all(len(each[name]) == len(layout[name]) for name in _LAYOUT)
        saved = {**each, **fingerprint.identity(each["plan"], files)} if moved else each
        fingerprint.check_identity(saved, _stages(_with_layout(plan, each) if alike else plan), files)
        if each["epoch"] != state["epoch"] or each["history"] != state["history"]:
            raise PlanError("these states are not from one checkpoint, as they are in different epochs or runs")
    if state["worker"] != _seat(worker):
        raise PlanError(
            "a DataLoader worker's state resumes only that worker, in a StatefulDataLoader with the same num_workers"
        )
    if state["worker"] is not None and state["ranks"] != layout["ranks"] and state["position"] is not None:
        raise PlanError("a DataLoader worker's state resumes only its own rank; to change ranks, use num_workers=0")


def _check_layout(plan: n.Node, state: Saved, ours: Saved, allow_new_weights: bool) -> None:
    if state["weights"] != ours["weights"] and not allow_new_weights:
        theirs, here = next(pair for pair in zip(state["weights"], ours["weights"]) if pair[0] != pair[1])
        raise PlanError(
            f"this state is from another pipeline: that had mix(weights={theirs}) where this has {here}. To go on "
            "with the new weights, pass allow_new_weights=True"
        )
    if state["batches"] != ours["batches"]:
        theirs, here = next(pair for pair in zip(state["batches"], ours["batches"]) if pair[0] != pair[1])
        plans = lowered(plan, 0), lowered(_with_layout(plan, state), 0)
        if state["batches"][:-1] != ours["batches"][:-1] or state["worker"] or not all(map(_ends_in_batches, plans)):
            raise PlanError(
                f"this state is from another pipeline: that had batches of size={theirs} where this has size={here}, "
                "and a later stage or a DataLoader's worker counts those batches"
            )


def _ends_in_batches(plan: n.Node) -> bool:
    if in_step(plan):
        plan = properties.beneath(plan, n.OneToOne | n.Epoch | n.Take | n.Repeat)
    return any(isinstance(each, n.Batch | n.Bucket) for each in last_stages(plan))


def _world(state: Saved) -> int:
    return int(state["ranks"][0][1]) if state["ranks"] else 1


def _place(plan: n.Node, state: Saved, states: Sequence[Saved], ours: Saved, start: Start) -> None:
    """Fill in where this rank goes on."""
    start.steps, start.history, start.cursors = state["steps"], state["history"], state["cursors"]
    old = _with_history(_with_layout(plan, state), start, state["history"])
    # Every new rank must come to the same progress, whichever of the old ranks' states it is given.
    for progress in (_exchanged(old, each["position"]).get("progress", each["progress"]) for each in states):
        for name, reached in progress.items():
            start.progress[name] = max(start.progress.get(name, (0, 0)), tuple(reached))
    start.earlier_weights = _weights_so_far(old, state, states, ours, start.progress)
    requests = properties.requests(plan)
    if not requests or any(len(set(map(tuple, each["ranks"]))) > 1 for each in (state, ours)):
        if state["ranks"] != ours["ranks"] or state["even"] != ours["even"]:
            _check_same_dealing(plan, state, ours)
        start.position, start.ended = state["position"], state["ended"]
        return
    request, ranks, positions = requests[0], range(_world(state)), _positions(old, state, states)
    together = len({each["steps"] for each in states}) == 1
    refits = state["batches"] == ours["batches"] or not (state["history"] or properties.contains(old, n.EvenSteps))
    same = len(ranks) == request.world and state["even"] == ours["even"] and refits
    same = same and (together or request.even == "exact")
    replays = len(positions) < len(ranks) and not (same and request.rank in positions)
    if replays:
        if not (request.implicit or in_step(as_written(plan))):
            refuse_other_rank(old, state["ranks"], "Give load_state_dict the list of all the ranks' states")
        plans = [_with_history(_with_layout(plan, state, rank), start, state["history"]) for rank in ranks]
        positions = replayed(plans, start.epoch, start.steps, *next(iter(positions.items())))
        start.progress.clear()
    seeds = {each["ranks"][0][0]: each["seeds"] for each in states}
    alike = all(each == state["seeds"] for each in seeds.values()) and _form(old) == _form(lowered(plan, 0))
    if same:
        start.position, start.ended = positions[request.rank], positions[request.rank] == ENDED
    elif together and alike and in_step(old):
        start.position = state["position"]
    else:
        saved = {name: state[name] for name in _LAYOUT} | {"ranks": [[0, len(ranks)]] * len(requests)}
        saved["progress"] = None if replays else {name: list(place) for name, place in start.progress.items()}
        saved["positions"] = [_own_part(old, positions[rank]) for rank in ranks]
        saved["seeds"] = [seeds.get(rank, state["seeds"]) for rank in ranks]
        start.steps, start.history = 0, [*state["history"], saved]
        running_plan(plan, start, None)


def _check_same_dealing(plan: n.Node, state: Saved, ours: Saved) -> None:
    if state["even"] != ours["even"]:
        raise PlanError(f"this state is from another pipeline: that had even={state['even']}, and this {ours['even']}")
    refuse_other_rank(lowered(plan, 0), state["ranks"], "Resume each rank from its own state")


def _form(plan: n.Node) -> list[type]:
    return [type(node) for node in plan.walk()]


def _positions(old: n.Node, state: Saved, states: Sequence[Saved]) -> dict[int, State]:
    """The position of each rank, as far as the states tell."""
    world, position = _world(state), state["position"]
    found = {each["ranks"][0][0]: ENDED if each["ended"] else each["position"] for each in states}
    top = properties.beneath(old, n.OneToOne | n.Epoch | n.Take)
    inputs = (told := _exchanged(old, position)).get("inputs")
    if len(states) > 1:
        if sorted(found) != list(range(world)) or any(_world(each) != world for each in states):
            raise PlanError(f"these states are from ranks {sorted(found)}, but all {world} ranks' are needed")
        if inputs and getattr(top, "even", None) != "exact" and len({each["steps"] for each in states}) > 1:
            raise PlanError("these states were saved at different steps, but the ranks pass batches to each other")
        return found
    if inputs is not None:
        return {rank: _replaced(old, position, {**told, "input": each}) for rank, each in enumerate(inputs)}
    return (
        dict.fromkeys(range(world), position) if in_step(properties.beneath(top, n.Exchange | n.EvenSteps)) else found
    )


def _exchanged(node: n.Node, position: State) -> Saved:
    """What the ranks have told each other."""
    node = properties.beneath(node, n.OneToOne | n.Epoch)
    if isinstance(node, n.Take) and position:
        return _exchanged(node.input, position["input"])
    return position if isinstance(node, n.Exchange) and position else {}


def _own_part(node: n.Node, position: State) -> State:
    told = _exchanged(node, position)
    return _replaced(node, position, {"input": told["input"]}) if "inputs" in told else position


def _replaced(node: n.Node, position: State, inner: State) -> State:
    node = properties.beneath(node, n.OneToOne | n.Epoch)
    return {**position, "input": _replaced(node.input, position["input"], inner)} if isinstance(node, n.Take) else inner


def _weights_so_far(
    old: n.Node, state: Saved, states: Sequence[Saved], ours: Saved, progress: Mapping[str, n.Progress]
) -> list[Any]:
    """Rows that resuming reads again must be drawn as they were, so the old weights hold up to the last of those."""
    earlier = copy.deepcopy(state["earlier_weights"])
    for number, (theirs, here) in enumerate(zip(state["weights"], ours["weights"])):
        if theirs != here:
            exact = [_next_draw(old, each["position"], number) for each in states]
            until = progress.get(f"mix {number}", (0, 0)) if None in exact else max(filter(None, exact))
            earlier[number].append([list(until), theirs])
    return earlier  # type: ignore[no-any-return]


def _next_draw(node: n.Node, state: State, number: int) -> n.Progress | None:
    """Where a mix stands, if no stage after it holds rows."""
    skipped = 0
    while state is not None and state != ENDED:
        node = properties.beneath(node, n.OneToOne | n.Epoch | n.Filter | n.SkipErrors)
        if isinstance(node, n.Mix) and node.number == number:
            # A draw that finds its input empty gives no row.
            return state["epoch"], state["draws"] + (skipped and skipped + len(node.inputs))
        if not isinstance(node, n.Batch | n.Take | n.Repeat | n.Shard | n.Exchange) or skipped:
            return None
        skipped = state.get("skip", 0)
        if skipped and not isinstance(properties.beneath(node.input, n.OneToOne), n.Mix):
            return None
        node, state = node.input, state["held"]["input"][0] if isinstance(node, n.Batch) else state.get("input")
    return None
