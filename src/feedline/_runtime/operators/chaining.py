"""Streams end to end: `concat` and `repeat`."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from feedline._columns.block import State
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._runtime.operators import error_skipping
from feedline._runtime.stream import (
    Context,
    Opener,
    OpenPlan,
    Stream,
    get,
    nested,
    resalted,
)
from feedline.errors import PlanError

_EMPTY_REPETITIONS_A_SHARE = 16


def concat(openers: Sequence[Opener], state: State) -> Stream:
    return _chain(lambda number, inner: openers[number](inner), len(openers), state)


def repeat(node: n.Repeat, context: Context, open_plan: OpenPlan, state: State) -> Stream:
    def repetition(number: int, inner: State) -> Stream:
        return resalted(open_plan(node.input, context.repetition(number, node.count), inner), number)

    # After the ranks have changed, dealing may start again in a later repetition.
    sites = properties.sites(node)
    first = max((site.start[0] + 1 for site in sites if site.start != (0, 0)), default=0)
    first -= context.repetition(0, node.count).epoch
    # One share may have no row in a repetition in which others have some.
    shares = max((site.world for site in sites if site.stop == n.NEVER), default=1)
    ranks_share = shares > 1
    shares *= max((each.workers for each in node.walk() if isinstance(each, n.WorkerShard)), default=1)
    by_chance = shares > 1 and (
        properties.reordered(node) or properties.random_steps(node) or properties.contains(node, n.Filter)
    )
    yield from _chain(repetition, node.count, state, first, _EMPTY_REPETITIONS_A_SHARE * shares * bool(by_chance))
    passed_batches = context.rendezvous is not None and context.rendezvous.exchanging
    if (
        node.count is None
        and ranks_share
        and context.equal_steps
        and not passed_batches
        and not properties.contains(node, n.WorkerShard)
    ):
        tally = error_skipping.tally(context)
        raise (tally.error if tally.error and not tally.any_good else None) or PlanError(
            "this rank's share of the rows has none left to repeat, so it cannot take as many steps as the others",
            "Put shuffle(seed=...) before shard(), so that the shares change",
            'or give shard() even="exact"',
        )


def _chain(
    open_part: Callable[[int, State], Stream], count: int | None, state: State, first: int = 0, patience: int = 0
) -> Stream:
    """Streams end to end. With no count, it ends after `patience` + 1 empty parts in a row, from `first` on."""
    part, inner, empty = get(state, "part", 0), get(state, "input"), 0
    while count is None or part < count:
        empty += inner is None and part >= first
        for block in open_part(part, inner):
            empty *= block.error is not None
            yield nested(block, part=part)
        if count is None and empty > patience:
            return
        part, inner = part + 1, None
