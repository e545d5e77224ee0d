"""Where a pass starts that is given saved states, and the plan that runs from there."""

from __future__ import annotations

import copy
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from feedline._columns.block import Block, State
from feedline._columns.row_ids import row_checksums
from feedline._plan import migration, properties
from feedline._plan import nodes as n
from feedline._plan.distribution import Worker, for_worker, merged
from feedline._plan.equal_steps import as_written, in_step, refuse_other_rank
from feedline._plan.passes import lowered, optimized
from feedline._plan.resharding import ENDED, resharded
from feedline._runtime.checkpoints import format as fmt
from feedline._runtime.checkpoints.format import LAYOUT, VERSION, Saved, Start
from feedline._runtime.compiler import open_stream
from feedline._runtime.skipped_rows import SkippedRows, short_run
from feedline._runtime.stream import Context
from feedline.errors import PlanError


def running_plan(plan: n.Node, start: Start, worker: Worker | None) -> n.Node:
    if start.version != VERSION:
        whole = lowered(migration.released_plan(plan, worker), salt=0)
        return optimized(for_worker(whole, worker) if worker is not None and worker.alone else whole)
    plan = merged(plan)
    own = fmt.with_layout(plan, fmt.layout_of(plan, start))
    return optimized(for_worker(_with_history(own, start), worker))


def _with_history(plan: n.Node, start: Start) -> n.Node:
    """The plan over what each earlier set of ranks in this epoch had left."""
    history = start.history

    @functools.cache
    def earlier(count: int) -> list[tuple[n.Node, State]]:
        saved = history[count - 1]
        ranks = (fmt.with_layout(plan, saved, rank, seeds) for rank, seeds in enumerate(saved["seeds"]))
        return [(after(each, count - 1), position) for each, position in zip(ranks, saved["positions"])]

    def after(each: n.Node, count: int) -> n.Node:
        fresh = lowered(each, start.salt, start.strategies)
        if not count:
            return fresh
        same_sites = all(
            saved["even"] == fmt.layout_of(each)["even"] and saved["progress"] is not None for saved in history[:count]
        )
        progress = history[count - 1]["progress"] if same_sites else None
        return resharded(fresh, properties.requests(each)[0], earlier(count), progress)

    return after(plan, len(history))


def load(plan: n.Node, given: Saved | Sequence[Saved], worker: Worker | None, allow_new_weights: bool) -> Start:
    """Check states against a plan, take over their drawn seeds, and work out this rank's start."""
    states = [fmt.checked(each) for each in (given if isinstance(given, list | tuple) and given else [given])]
    ours = fmt.layout_of(merged(plan))
    state = next((each for each in states if each["ranks"] in (ours["ranks"], properties.ranks(plan))), states[0])
    if state["version"] != VERSION:
        migration.load(plan, worker, state)
        return Start(state["epoch"], state["position"], state["ended"], version=state["version"])
    plan = merged(plan)
    fmt.check_identity(plan, state, states, worker)
    fmt.check_layout(plan, state, ours, allow_new_weights)
    start = Start(state["epoch"], salt=state["salt"], strategies=state["strategies"])
    if all(each["ended"] for each in states):
        start = Start(state["epoch"] + 1)
    elif any(each["position"] is not None or each["history"] for each in states):
        fmt.check_spans(plan, state)
        _locate(plan, state, states, ours, start)
    properties.replace_seeds(
        plan, ((seed, value) for seed, value in zip(properties.seeds(plan), state["seeds"]) if seed.drawn)
    )
    return start


def _locate(plan: n.Node, state: Saved, states: Sequence[Saved], ours: Saved, start: Start) -> None:
    """Fill in this rank's position: its own, one that all ranks share, or the start of what the old ranks had left."""
    start.steps, start.history, start.cursors = state["steps"], state["history"], state["cursors"]
    start.earlier_deals = state["earlier_deals"]
    old = _with_history(fmt.with_layout(plan, state), start)
    # Every new rank must come to the same progress, whichever of the old ranks' states it is given.
    for progress in (_exchanged(old, each["position"]).get("progress", each["progress"]) for each in states):
        for name, reached in progress.items():
            start.progress[name] = max(start.progress.get(name, (0, 0)), tuple(reached))
    start.earlier_weights = _weights_so_far(old, state, states, ours, start.progress)
    requests = properties.requests(plan)
    if not requests or any(len(set(map(tuple, each["ranks"]))) > 1 for each in (state, ours)):
        if state["ranks"] != ours["ranks"] or state["even"] != ours["even"]:
            fmt.check_same_dealing(plan, state, ours)
        start.position, start.ended = state["position"], state["ended"]
        return _note_deal(state, ours, start, _furthest(old, [start.position], start.progress))
    request, ranks, positions = requests[0], range(fmt.world_size(state)), _positions(old, state, states)
    together = len({each["steps"] for each in states}) == 1
    refits = state["batches"] == ours["batches"] or not (state["history"] or properties.contains(old, n.EvenSteps))
    same = len(ranks) == request.world and state["even"] == ours["even"] and refits
    same = same and (together or request.even == "exact")
    replays = len(positions) < len(ranks) and not (same and request.rank in positions)
    if replays:
        if not (request.implicit or in_step(as_written(plan))):
            refuse_other_rank(old, state["ranks"], "Give load_state_dict the list of all the ranks' states")
        plans = [_with_history(fmt.with_layout(plan, state, rank), start) for rank in ranks]
        positions = _replayed(plans, start.epoch, start.steps, *next(iter(positions.items())))
        start.progress.clear()
    seeds = {each["ranks"][0][0]: each["seeds"] for each in states}
    alike = all(each == state["seeds"] for each in seeds.values()) and _form(old) == _form(lowered(plan, 0))
    if same:
        start.position, start.ended = positions[request.rank], positions[request.rank] == ENDED
        if state["weights"] != ours["weights"] and (replays or len(positions) < len(ranks)):
            _refuse_new_weights(old)
        _note_deal(state, ours, start, _furthest(old, list(positions.values()), start.progress))
    elif together and alike and in_step(old):
        start.position = state["position"]
        _note_deal(state, ours, start, _furthest(old, [start.position], start.progress))
    else:
        _note_deal(state, ours, start, start.progress)
        saved = {name: state[name] for name in LAYOUT} | {"ranks": [[0, len(ranks)]] * len(requests)}
        saved["progress"] = None if replays else {name: list(reached) for name, reached in start.progress.items()}
        saved["positions"] = [_own_part(old, positions[rank]) for rank in ranks]
        saved["seeds"] = [seeds.get(rank, state["seeds"]) for rank in ranks]
        start.steps, start.history = 0, [*state["history"], saved]
        running_plan(plan, start, None)


def _note_deal(state: Saved, ours: Saved, start: Start, until: Mapping[str, n.Progress]) -> None:
    """Rows that have been dealt keep the places that the old ranks and weights gave them."""
    if until and (fmt.world_size(state) != fmt.world_size(ours) or state["weights"] != ours["weights"]):
        deal = {"world": fmt.world_size(state), "weights": state["weights"]}
        start.earlier_deals = [*start.earlier_deals, deal | {"until": {name: list(at) for name, at in until.items()}}]


def _furthest(old: n.Node, positions: list[State], progress: Mapping[str, n.Progress]) -> Mapping[str, n.Progress]:
    """How far each shard has dealt, if its order depends on the ranks. A stage that holds rows hides that."""
    if any(each.holds_rows and properties.contains(each, n.Shard) for each in old.walk()):
        return progress
    found: dict[str, n.Progress] = {}
    while positions:
        if isinstance(position := positions.pop(), Mapping) and "at" in position:
            name, epoch = position["at"]
            found[name] = max(found.get(name, (0, 0)), (epoch, position["dealt"]))
        elif isinstance(position, Mapping | list):
            positions += position.values() if isinstance(position, Mapping) else position
    return found


def _refuse_new_weights(old: n.Node) -> None:
    if any(properties.contains(site, n.Mix) for site in properties.sites(old)):
        raise PlanError(
            "all ranks must change the weights at the same row, and one rank's state does not say how far the others "
            "had read",
            "Give load_state_dict the list of all the ranks' states",
        )


def _form(plan: n.Node) -> list[type]:
    return [type(node) for node in plan.walk()]


def _positions(old: n.Node, state: Saved, states: Sequence[Saved]) -> dict[int, State]:
    """The position of each rank, as far as the states tell."""
    world, position = fmt.world_size(state), state["position"]
    found = {each["ranks"][0][0]: ENDED if each["ended"] else each["position"] for each in states}
    top = properties.beneath(old, n.KeepsRows | n.Take)
    inputs = (exchanged := _exchanged(old, position)).get("inputs")
    if len(states) > 1:
        if sorted(found) != list(range(world)) or any(fmt.world_size(each) != world for each in states):
            raise PlanError(f"these states are from ranks {sorted(found)}, but all {world} ranks' are needed")
        if (
            isinstance(top, n.Exchange)
            and inputs
            and top.even != "exact"
            and len({each["steps"] for each in states}) > 1
        ):
            raise PlanError("these states were saved at different steps, but the ranks pass batches to each other")
        return found
    if inputs is not None:
        return {rank: _replaced(old, position, {**exchanged, "input": each}) for rank, each in enumerate(inputs)}
    shared = in_step(properties.beneath(top, n.Exchange | n.EvenSteps))
    return dict.fromkeys(range(world), position) if shared else found


def _exchanged(node: n.Node, position: State) -> Saved:
    """What the ranks have told each other."""
    node = properties.beneath(node, n.KeepsRows)
    if isinstance(node, n.Take) and position:
        return _exchanged(node.input, position["input"])
    return position if isinstance(node, n.Exchange) and position else {}


def _own_part(node: n.Node, position: State) -> State:
    exchanged = _exchanged(node, position)
    return _replaced(node, position, {"input": exchanged["input"]}) if "inputs" in exchanged else position


def _replaced(node: n.Node, position: State, inner: State) -> State:
    node = properties.beneath(node, n.KeepsRows)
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
        node = properties.beneath(node, n.KeepsRows | n.Filter | n.SkipErrors)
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


def _replayed(plans: Sequence[n.Node], epoch: int, steps: int, rank: int, position: State) -> dict[int, State]:
    """The position of each rank after that many steps. The rank whose position is known shows whether this works."""
    with short_run(SkippedRows(), epoch) as context:
        found = {number: _after(_good_blocks(plan, context, None), steps) for number, plan in enumerate(plans)}
        if _next_row(plans[rank], context, found[rank]) != _next_row(plans[rank], context, position):
            raise PlanError(
                f"this state is rank {rank}'s alone, and where the others stood cannot be worked out, as the pipeline "
                "does not keep the same rows each time",
                "Give load_state_dict the list of all the ranks' states",
            )
    return found | {rank: position}


def _good_blocks(plan: n.Node, context: Context, state: State) -> Iterator[Block]:
    return (block for block in open_stream(optimized(plan), context, state) if block.error is None)


def _after(blocks: Iterator[Block], steps: int) -> State:
    for block in blocks if steps else ():
        if steps <= len(block):
            return block.checkpoint(steps)
        steps -= len(block)
    return ENDED if steps else None


def _next_row(plan: n.Node, context: Context, state: State) -> int | None:
    block = None if state == ENDED else next(_good_blocks(plan, context, state), None)
    return None if block is None else int(row_checksums(block.row_ids)[0])
