"""Running datasets that are made during a pass: `Flatten` and `Deferred`."""

from __future__ import annotations

import dataclasses
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from feedline._columns.block import Block, CheckpointFn, State
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._plan.explain import chain_text
from feedline._plan.fingerprint import digest, stages
from feedline._plan.passes import prepare
from feedline._plan.shuffles import without_spans
from feedline._runtime.operators.combining import dealt
from feedline._runtime.stream import Context, InputCursor, LazyState, OpenPlan, Stream, drop_rows, fixed, get, resalted
from feedline.errors import FeedlineError, PlanError

_FAILED = "failed"
"""The state of an inner dataset that an error has ended."""
_SAME_DATASETS = "A function that makes datasets must make the same ones each time, and give each shuffle a seed"


def _open_inner(plan: n.Node, context: Context, open_plan: OpenPlan, state: State) -> Stream:
    """The header of a saved state does not cover this plan, so its own states have its stages and files."""

    @cache
    def identity() -> str:
        files = (each for source in properties.sources(plan) if source.paths for _, each in source.fingerprints())
        return digest([*stages(plan), *files])

    def state_at(checkpoint: CheckpointFn, rows: int) -> State:
        return {"of": identity(), "input": checkpoint(rows)}

    if state is not None and get(state, "of") != identity():
        cause = f"this state was saved within a dataset that had other stages or files than {chain_text(plan):.200}"
        raise PlanError(cause, _SAME_DATASETS)
    # Its mixes are numbered apart from those of the outer plan.
    blocks = open_plan(prepare(without_spans(plan)), dataclasses.replace(context, progress={}), get(state, "input"))
    return (block.with_checkpoint(partial(state_at, block.checkpoint)) for block in blocks)


def deferred(node: n.Deferred, context: Context, open_plan: OpenPlan, state: State) -> Stream:
    if state == _FAILED:
        return iter(())
    try:
        plan = node.function(context.order_epoch)
    except (OSError, FeedlineError) as error:
        return iter([Block.error_row(error).with_checkpoint(fixed(_FAILED))])
    return _open_inner(plan, context, open_plan, state)


def _rest_of(rows: Block, state: State) -> Iterable[Block]:
    """A state is the bare number of rows so far. A sliding window comes here for each row, so it does little."""
    rows = rows.with_checkpoint(int)
    return [rows] * bool(len(rows)) if state is None else drop_rows(iter([rows]), state)


class _Slot(InputCursor):
    """An open dataset. Any error in it is an error row, which ends it."""

    may_read_ahead = False

    def __init__(
        self, node: n.Flatten, row: Block, open_inner: Callable[..., Stream], number: int, state: State
    ) -> None:
        def blocks() -> Stream:
            resuming = state is not None
            try:
                made = node.function(row)
                self.may_read_ahead = isinstance(made, Block) or not properties.on_demand(made)
                stream = _rest_of(made, state) if isinstance(made, Block) else open_inner(made, number, state)
                resuming = False
                # Each dataset's rows have random numbers of their own.
                yield from resalted(stream, number)
            except Exception as error:
                if resuming:
                    raise
                yield Block.error_row(error).with_checkpoint(fixed(_FAILED))

        super().__init__(iter(()) if state == _FAILED else blocks(), state)


class _SourceRow(NamedTuple):
    """The row of the input that a slot's dataset stands for."""

    position: int
    number: int
    """Among the good rows."""
    before: LazyState


class _Cycle:
    """The slots, and the input that refills them.

    A state goes back to the row of the oldest open dataset. Resuming opens only those that were open.
    """

    def __init__(self, node: n.Flatten, context: Context, open_plan: OpenPlan, state: State) -> None:
        self._node, self._context, self._open_plan = node, context, open_plan
        self._rows = InputCursor(open_plan(node.input, context, get(state, "input")), get(state, "input"))
        self._position, self._opened = get(state, "from", 0), get(state, "opened", 0)
        self._sources: tuple[_SourceRow | None, ...] = (None,) * node.width
        self.slots: list[_Slot | None] = [None] * node.width
        self.ended = False
        saved = {each[0]: (place, *each[1:]) for place, each in enumerate(get(state, "slots", ())) if each}
        while self._position < get(state, "rows", 0):
            deque(self._rows.fill(), 0)
            if self._rows.ready is None or (self._position in saved and self._rows.ready.error is not None):
                raise PlanError("the datasets that were open when this state was saved are gone", _SAME_DATASETS)
            if self._position in saved:
                self._open(*saved[self._position])
            else:
                self._next_row()

    def _next_row(self) -> Block:
        self._position += 1
        return self._rows.pop(1)

    def _open(self, place: int, number: int, state: State) -> None:
        source = _SourceRow(self._position, number, self._rows.state)
        self._sources = (*self._sources[:place], source, *self._sources[place + 1 :])
        self.slots[place] = _Slot(self._node, self._next_row(), self._open_inner, number, state)

    def _open_inner(self, plan: n.Node, number: int, state: State) -> Stream:
        # Each dataset shuffles in its own way.
        return _open_inner(plan, self._context.repetition(number, None).among(self._node.width), self._open_plan, state)

    def refill(self, place: int) -> Stream:
        """Yields the errors that come before the next dataset."""
        while not self.ended and self.slots[place] is None:
            yield from self._rows.fill()
            if self._rows.ready is None:
                self.ended = True
            elif self._rows.ready.error is not None:
                yield self.checkpointed(self._next_row(), place, 0)
            else:
                self._open(place, self._opened, None)
                self._opened += 1

    def _state_maker(self) -> Callable[[int, int, Mapping[int, State]], State]:
        """Given whose turn it is, the rows given in that turn, and the states of the slots that have moved on."""
        sources, before = self._sources, [slot.state if slot else None for slot in self.slots]
        latest = _SourceRow(self._position, self._opened, self._rows.state)

        def state(turn: int, given: int, moved: Mapping[int, State]) -> State:
            slots = [
                [*source[:2], moved[place] if place in moved else lazy()] if source and lazy else None
                for place, (source, lazy) in enumerate(zip(sources, before))
            ]
            oldest = min((each for each, slot in zip(sources, slots) if each and slot), default=latest)
            read = {"input": oldest.before(), "from": oldest.position, "rows": latest.position, "opened": latest.number}
            return {**read, "slots": slots, "turn": turn, "given": given}

        return state

    def checkpointed(self, block: Block, place: int, given: int) -> Block:
        """A block that one slot has just given in its turn. An error does not use up the turn."""
        state, checkpoint, counts, own = self._state_maker(), block.checkpoint, block.error is None, self.slots[place]
        moved = [place] if own else []
        return block.with_checkpoint(
            lambda rows: state(place, given + rows * counts, {each: checkpoint(rows) for each in moved})
        )

    def whole_rounds(self, first: int) -> Stream:
        """The rounds that follow, many to a block, for as long as every open dataset has good rows for its turn."""
        run, places = self._node.run, [*range(first, len(self.slots)), *range(first)]
        slots = {place: slot for place in places if (slot := self.slots[place])}
        while slots:
            for slot in slots.values():
                if slot.may_read_ahead:
                    yield from slot.fill()
            held = min(0 if slot.ready is None or slot.ready.error else len(slot.ready) for slot in slots.values())
            if not (rounds := held // run):
                return
            picks = np.tile(np.repeat(np.arange(len(slots)), run), rounds)
            state_at = partial(_round_state, self._state_maker(), list(slots), run)
            yield dealt(list(slots.values()), picks, state_at)


def _round_state(state: Callable[..., State], places: Sequence[int], run: int, met: int, inputs: list[State]) -> State:
    turns, earlier = divmod(met - 1, run)
    return state(places[turns % len(places)], earlier + 1, dict(zip(places, inputs)))


def flatten(node: n.Flatten, context: Context, open_plan: OpenPlan, state: State) -> Stream:
    """Each slot in turn gives `run` rows. One that runs out loses the rest of its turn, and is refilled at its next."""
    cycle, place, given = _Cycle(node, context, open_plan, state), get(state, "turn", 0), get(state, "given", 0)
    slots = cycle.slots
    while not cycle.ended or any(slots):
        yield from cycle.refill(place)
        # A dataset that has the turns to itself gives whole blocks.
        alone = node.width == 1 or (cycle.ended and sum(map(bool, slots)) == 1)
        if not alone and not given and (cycle.ended or all(slots)):
            yield from cycle.whole_rounds(place)
        while (slot := slots[place]) and (alone or given < node.run):
            yield from slot.fill()
            if slot.ready is None:
                slots[place] = None
            else:
                block = slot.pop(n.END if alone else node.run - given)
                yield cycle.checkpointed(block, place, given)
                given += len(block) if block.error is None else 0
        place, given = (place + 1) % node.width, 0
