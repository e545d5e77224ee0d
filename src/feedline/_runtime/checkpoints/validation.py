"""Refusing a state that would not resume a plan exactly."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from feedline._plan import fingerprint, migration, properties
from feedline._plan import nodes as n
from feedline._plan.distribution import Worker
from feedline._plan.evening import in_step, refuse_other_rank
from feedline._plan.passes import lowered
from feedline._plan.resharding import last_stages
from feedline._runtime.checkpoints import format as fmt
from feedline._runtime.checkpoints.format import KEYS, LAYOUT, VERSION, Saved, layout_of, with_layout, world_size
from feedline.errors import PlanError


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
    moved = state["remote"] != fmt.remote_files(plan) and state["samples"] == fmt.sampled_digest(plan)
    for each in states:
        # Another rank may have had other seeds after its shard.
        foreign = each["ranks"] != layout["ranks"] and len(states) == world_size(each)
        alike = foreign and all(len(each[name]) == len(layout[name]) for name in LAYOUT)
        saved = {**each, **fingerprint.identity(each["plan"], files)} if moved else each
        fingerprint.check_identity(saved, fmt.stage_texts(with_layout(plan, each) if alike else plan), files)
        if each["epoch"] != state["epoch"] or each["history"] != state["history"]:
            raise PlanError("these states are not from one checkpoint, as they are in different epochs or runs")
    if state["worker"] != fmt.worker_key(worker):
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
