"""States of earlier formats. Each resumes under the rules of the release that saved it, until its epoch ends.

Format 1 (feedline 0.1.0) dealt rows where `shard` stood, or for `to_torch` beneath the last row-wise stages and
batches. It did not even out steps, check a zip, salt draws or shuffle the parts of a split over several datasets,
and a full shuffle was a permutation wherever its input could seek.
"""

from __future__ import annotations

import dataclasses
import weakref
import zlib
from collections.abc import Mapping
from typing import Any

from feedline._columns.counter_rng import derive
from feedline._plan import fingerprint, properties
from feedline._plan import nodes as n
from feedline._plan.distribution import Worker, refuse_other_rank

VERSION = 1
KEYS = {"version", "plan", "ranks", "files", "digests", "seeds", "epoch", "position", "ended"}


_released_forms: weakref.WeakKeyDictionary[n.Node, n.Node] = weakref.WeakKeyDictionary()


def note_released_form(plan: n.Node, released: n.Node) -> None:
    """The drop-in layers ran a `take` and a `skip` of one shuffled dataset as written, and now make them a split."""
    if plan is not released:
        _released_forms[plan] = released


def released_plan(plan: n.Node, worker: Worker | None) -> n.Node:
    def as_it_was(node: n.Node) -> n.Node:
        node = _released_forms.get(node, node)
        node = node.with_children([as_it_was(child) for child in node.children])
        if isinstance(node, n.Zip):
            return n.Zip(node.inputs)
        if isinstance(node, n.Shuffle) and node.over_combined:
            return node.input
        return _shard(node.input, node) if isinstance(node, n.Distribute) else node

    plan = as_it_was(plan)
    return plan if worker is None or worker.alone else n.Shard(plan, worker.number, worker.count, "exact")


def _shard(node: n.Node, request: n.Distribute) -> n.Node:
    if request.implicit and isinstance(node, n.OneToOne | n.Batch | n.Epoch):
        return node.with_children([_shard(node.input, request)])
    default: n.Even = "exact" if request.implicit else "pad"
    return n.Shard(node, request.rank, request.world, default if request.even == "steps" else request.even)


def header(plan: n.Node) -> dict[str, Any]:
    """All but the position, for a state that is saved while such an epoch is being finished."""
    seeds = [seed.value for seed in properties.seeds(plan) if seed.drawn]
    found = fingerprint.identity(fingerprint.stages(plan, ("rank", "world")), fingerprint.fingerprints(plan))
    return {"version": VERSION, **found, "ranks": properties.ranks(plan), "seeds": seeds}


def load(plan: n.Node, state: Mapping[str, Any]) -> None:
    """Check a state against a released plan, and take over its drawn seeds."""
    fingerprint.check_identity(state, fingerprint.stages(plan, ("rank", "world")), fingerprint.fingerprints(plan))
    if state["ranks"] != properties.ranks(plan) and state["position"] is not None:
        marked = plan.rewritten(lambda node: dataclasses.replace(node, site=0) if isinstance(node, n.Shard) else node)
        refuse_other_rank(marked, state["ranks"], "Resume each rank from its own state until this epoch has ended")
    plan.restore_seeds(zip((seed for seed in properties.seeds(plan) if seed.drawn), state["seeds"]))


def released_cache_label(specs: object) -> str:
    """The TensorFlow layer labelled a cache file with the types of its elements alone."""
    return fingerprint.digest([[f"range({derive(repr(specs))})"], [], [], zlib.crc32(b"1:None")])
