"""States of earlier formats. Each resumes under the rules of the release that saved it, until its epoch ends.

Format 1 (feedline 0.1.0) dealt rows where `shard` stood, or for `to_torch` beneath the last row-wise stages and
batches. It did not even out steps, check a zip, salt draws or shuffle the parts of a split over several datasets,
and a full shuffle was a permutation wherever its input could seek, and went by windows elsewhere. Many stages of the
drop-in layers were one kind, "custom", whose state was the number of rows that it had given.
"""

from __future__ import annotations

import dataclasses
import itertools
import weakref
import zlib
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from feedline._columns.block import Block
from feedline._columns.counter_rng import derive_seed
from feedline._columns.row_ids import file_id, make_row_ids
from feedline._plan import fingerprint, properties
from feedline._plan import nodes as n
from feedline._plan.distribution import Worker
from feedline._plan.equal_steps import refuse_other_rank
from feedline._protocols.source import Source

VERSION = 1
KEYS = {"version", "plan", "ranks", "files", "digests", "seeds", "epoch", "position", "ended"}


_released_forms: weakref.WeakKeyDictionary[n.Node, n.Node | Callable[[], n.Node]] = weakref.WeakKeyDictionary()
_single_readers: weakref.WeakKeyDictionary[Source, Source] = weakref.WeakKeyDictionary()
_read_singly: weakref.WeakSet[Source] = weakref.WeakSet()


def note_released_form(plan: n.Node, released: n.Node | Callable[[], n.Node]) -> None:
    """For a plan that a drop-in layer built otherwise in 0.1.0. A function is called only if a state needs it."""
    if plan is not released:
        _released_forms[plan] = released


def note_single_reader(numbers: Source, source: Source) -> None:
    """Workers map these row numbers to a source's rows. 0.1.0 read the source itself if it could not pickle it."""
    _single_readers[numbers] = source


def released_plan(plan: n.Node, worker: Worker | None) -> n.Node:
    def as_it_was(node: n.Node) -> n.Node:
        form = _released_forms.get(node, node)
        node = form if isinstance(form, n.Node) else form()
        if isinstance(node, n.Map) and isinstance(node.input, n.Read) and node.input.source in _read_singly:
            node = n.Read(_single_readers[node.input.source])
        node = _as_first_used(node.with_children([as_it_was(child) for child in node.children]))
        if isinstance(node, n.Read):
            return n.Read(node.source, sound=False)
        if isinstance(node, n.Zip):
            return n.Zip(node.inputs)
        if isinstance(node, n.Shuffle):
            return node.input if node.over_combined else dataclasses.replace(node, by_spans=False)
        return _shard(node.input, node) if isinstance(node, n.Distribute) else _replayed_if_custom(node)

    plan = as_it_was(plan)
    return plan if worker is None or worker.alone else n.Shard(plan, worker.number, worker.count, "exact")


def _as_first_used(node: n.Node) -> n.Node:
    """A random stage that a drop-in layer had in one plan several times gave the same order in each place."""

    def inner(function: Callable[[Block], n.Node | Block], row: Block) -> n.Node | Block:
        return made if isinstance(made := function(row), Block) else made.rewritten(_as_first_used)

    if isinstance(node, n.Flatten):
        return dataclasses.replace(node, function=partial(inner, node.function))
    if isinstance(node, n.Reorders | n.Scan) and node.seed and node.seed.first_use:
        return dataclasses.replace(node, seed=node.seed.first_use)
    return node


def _shard(node: n.Node, request: n.Distribute) -> n.Node:
    if request.implicit and isinstance(node, n.KeepsRows | n.Batch):
        return node.with_children([_shard(node.input, request)])
    default: n.Even = "exact" if request.implicit else "pad"
    return n.Shard(node, request.rank, request.world, default if request.even == "steps" else request.even)


class _Released(n.Replay):
    """Runs a stage that was "custom"."""


class _Custom(n.Unary):
    """What the state calls such a stage. Its other inputs were not part of the plan."""

    key = "custom"

    def arguments(self) -> dict[str, object]:
        return {"step": 1}


class _Draws(n.Node):
    """The input that a mix had, if it stopped at an empty dataset."""

    key = "range"

    def arguments(self) -> dict[str, object]:
        return {"_stop": 2**63 - 1}


def _replayed_if_custom(node: n.Node) -> n.Node:
    match node:
        case n.Window() | n.GroupBy() | n.Scan(name="scan" | "callbacks"):
            return _Released(n.Scan(node, _renumbered, "renumbered"))
        case n.Filter(on_blocks=True) | n.Mix(stop_on_empty=True) | n.Choose() | n.Flatten() | n.Deferred() | n.Scan():
            return _Released(node)
    return node.input if isinstance(node, n.Replay) else node


def _renumbered(blocks: Any) -> Iterator[Block]:
    """Stages that worked on single rows gave them new ids, and gave an error that is skipped after the next row."""
    made, errors = 0, list[Block]()
    for block in blocks:
        if block.error is None:
            block = Block(block.columns, make_row_ids(file_id("rows"), 0, np.arange(made, made := made + len(block))))
            yield from filter(len, [block.slice(0, 1), *errors, block.slice(1, len(block))]) if errors else [block]
            errors.clear()
        elif len(block) and blocks.context.skips_errors:
            errors.append(block)
        else:
            yield block
    yield from errors


def _as_saved(node: n.Node) -> n.Node:
    if not isinstance(node, _Released):
        return node
    stage = node.input.input if isinstance(node.input, n.Scan) and node.input.name == "renumbered" else node.input
    return _Custom(_Draws() if isinstance(stage, n.Mix) else stage.children[0])


def header(plan: n.Node) -> dict[str, Any]:
    """All but the position, for a state that is saved while such an epoch is being finished."""
    plan = plan.rewritten(_as_saved)
    seeds = [seed.value for seed in properties.seeds(plan) if seed.drawn]
    found = fingerprint.identity(fingerprint.stages(plan, ("rank", "world")), fingerprint.fingerprints(plan))
    return {"version": VERSION, **found, "ranks": properties.ranks(plan), "seeds": seeds}


def _as_in(state: Mapping[str, Any], plan: n.Node, worker: Worker | None) -> n.Node:
    """The released plan, with each source read as the state says that it was."""
    sources = [source for source in properties.sources(plan) if source in _single_readers]

    def matched() -> tuple[int, n.Node]:
        released = released_plan(plan, worker).rewritten(_as_saved)
        pairs = zip(fingerprint.stages(released, ("rank", "world")), state["plan"])
        return len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))), released

    _read_singly.difference_update(sources)
    for source in dict.fromkeys(sources):
        before = matched()[0]
        _read_singly.add(source)
        if matched()[0] <= before:
            _read_singly.discard(source)
    return matched()[1]


def load(plan: n.Node, worker: Worker | None, state: Mapping[str, Any]) -> None:
    """Check a state against the released form of a plan, and take over its drawn seeds."""
    plan = _as_in(state, plan, worker)
    fingerprint.check_identity(state, fingerprint.stages(plan, ("rank", "world")), fingerprint.fingerprints(plan))
    if state["ranks"] != properties.ranks(plan) and state["position"] is not None:
        marked = plan.rewritten(lambda node: dataclasses.replace(node, site=0) if isinstance(node, n.Shard) else node)
        refuse_other_rank(marked, state["ranks"], "Resume each rank from its own state until this epoch has ended")
    properties.replace_seeds(plan, zip((seed for seed in properties.seeds(plan) if seed.drawn), state["seeds"]))


def released_cache_label(specs: object) -> str:
    """The TensorFlow layer labelled a cache file with the types of its elements alone."""
    return fingerprint.digest([[f"range({derive_seed(repr(specs))})"], [], [], zlib.crc32(b"1:None")])
