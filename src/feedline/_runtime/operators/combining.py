"""Operators that draw on several streams at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from feedline._columns.block import Block, CheckpointFn, State, concat_blocks
from feedline._columns.column import Array
from feedline._columns.counter_rng import uniform
from feedline._plan import nodes as n
from feedline._runtime.operators.columnwise import on_blocks
from feedline._runtime.stream import Context, InputCursor, LazyState, Opener, Stream, get, resalted
from feedline.errors import InvalidValueError

_FEWEST_DRAWS, _MOST_DRAWS = 1 << 7, 1 << 13


def open_cursors(openers: Sequence[Opener], state: State) -> list[InputCursor]:
    states = get(state, "inputs", [None] * len(openers))
    return [InputCursor(open_input(each), each) for open_input, each in zip(openers, states)]


def told_apart(openers: Sequence[Opener]) -> list[Opener]:
    """Inputs whose rows have other random numbers than those at the same place in the other inputs."""
    return [partial(_open_salted, open_input, number) for number, open_input in enumerate(openers)]


def _open_salted(open_input: Opener, salt: int, state: State) -> Stream:
    return resalted(open_input(state), salt)


Chooser = Callable[[Array, Array], Array]
"""Given the numbers of some draws and a mask of the live inputs, the input of each draw."""
StateAt = Callable[[int, list[State]], State]
"""Given how many picks have been met and the states of the inputs, the state of the operator."""
_NONE = np.empty(0, np.int64)


def in_turn(draws: Array, live: Array, run: int = 1) -> Array:
    return np.asarray(draws // run % len(live))


def _by_weight(weights: Sequence[float], seed: int, draws: Array, live: Array) -> Array:
    edges = np.cumsum(np.multiply(weights, live))
    return np.asarray(np.searchsorted(edges[:-1], uniform(draws, seed) * edges[-1], side="right"))


def _by_weights_in_force(node: n.Mix, context: Context, draws: Array, live: Array) -> Array:
    """It stops short where earlier weights cease to hold, and gives nothing if no live input has any weight."""
    for (epoch, until), weights in (*node.earlier, ((context.epoch + 1, 0), node.weights)):
        if (context.epoch, int(draws[0])) < (epoch, until) and np.dot(weights, live):
            draws = draws[draws < until] if epoch == context.epoch else draws
            return _by_weight(weights, context.order_seed("mix", node.seed), draws, live)
    return draws[:0]


def mix(node: n.Mix, context: Context, openers: Sequence[Opener], state: State) -> Stream:
    def reach(draw: int) -> None:
        context.reach(f"mix {node.number}", (context.epoch, draw))

    for block in merge(openers, partial(_by_weights_in_force, node, context), state, reach, node.stop_on_empty):
        yield block.with_checkpoint(partial(_with_epoch, block.checkpoint, context.epoch))


def _with_epoch(checkpoint: CheckpointFn, epoch: int, rows: int) -> State:
    return {**checkpoint(rows), "epoch": epoch}


def merge(
    openers: Sequence[Opener],
    choose: Chooser,
    state: State,
    reach: Callable[[int], None] = lambda draw: None,
    stop_on_empty: bool = False,
) -> Stream:
    """Each draw takes the next row of the input that it chooses. An input dies when a draw finds it empty."""
    cursors = open_cursors(openers, state)
    alive, next_draw = np.array(get(state, "live", [True] * len(cursors))), get(state, "draws", 0)
    while alive.all() if stop_on_empty else alive.any():
        # Few at first, as new weights can hold only from the last draw that a later stage may be holding.
        draws = np.arange(next_draw, next_draw + min(max(next_draw // 8, _FEWEST_DRAWS), _MOST_DRAWS))
        if not len(picks := choose(draws, alive)):
            return
        draws, next_draw = draws[: len(picks)], next_draw + len(picks)
        draws, picks, met = draws[alive[picks]], picks[alive[picks]], 0
        for block in _take_picks(cursors, picks, partial(_merge_state, draws, alive)):
            if len(block):
                reach(int(draws[(met := met + len(block)) - 1]) + 1)
            yield block
        if met < len(picks):
            alive, next_draw = alive & (np.arange(len(alive)) != picks[met]), int(draws[met]) + 1


def _merge_state(draws: Array, alive: Array, met: int, inputs: list[State]) -> State:
    return {"draws": int(draws[met - 1]) + 1, "live": alive.tolist(), "inputs": inputs}


def choose(node: n.Choose, open_choices: Opener, openers: Sequence[Opener], state: State) -> Stream:
    """Like `merge`, but the rows of a stream are the draws."""
    cursors = open_cursors(openers, state)
    alive = np.array(get(state, "live", [True] * len(cursors)))

    def picks_in(block: Block) -> Array:
        (column,) = block.columns.values()
        return np.asarray(column)

    def checked(block: Block) -> Block:
        picks = picks_in(block)
        if len(wrong := picks[(picks < 0) | (picks >= len(cursors))]):
            raise InvalidValueError(f"cannot choose dataset {wrong[0]} of {len(cursors)}")
        return block

    for choices in on_blocks(checked, open_choices(get(state, "input"))):
        if choices.error is not None:
            state_at = partial(_choose_state, choices.checkpoint, np.arange(1), alive)
            yield choices.with_checkpoint(
                partial(_picks_state, state_at, [each.state for each in cursors], {}, 0, _NONE)
            )
            continue
        picks, rows = picks_in(choices), np.arange(len(choices))
        while len(rows := rows[alive[picks[rows]]]):
            met = 0
            for block in _take_picks(cursors, picks[rows], partial(_choose_state, choices.checkpoint, rows, alive)):
                met += len(block)
                yield block
            if len(rows := rows[met:]):
                alive = alive & (np.arange(len(alive)) != picks[rows[0]])
                if node.stop_on_empty or not alive.any():
                    return


def _choose_state(checkpoint: CheckpointFn, rows: Array, alive: Array, met: int, inputs: list[State]) -> State:
    return {"input": checkpoint(int(rows[met - 1]) + 1), "live": alive.tolist(), "inputs": inputs}


def _take_picks(cursors: Sequence[InputCursor], picks: Array, state_at: StateAt) -> Stream:
    """The next row of each picked input, many to a block. It ends early at a pick that finds its input empty."""
    met = 0
    while met < len(picks):
        first = cursors[picks[met]]
        yield from first.fill()
        if first.ready is None:
            return
        # Asking looks at every input, which is too much for each first row of thousands of them.
        alone = len(first.ready) == 1 or cursors[picks[min(met + 1, len(picks) - 1)]].ready is None
        taken = picks[met : met + (1 if alone else _satisfiable(cursors, picks[met:]))]
        yield dealt(cursors, taken, state_at, met)
        met += len(taken)


def dealt(cursors: Sequence[InputCursor], picks: Array, state_at: StateAt, met: int = 0) -> Block:
    """The next row of each picked cursor, which must hold it."""
    before = [cursor.state for cursor in cursors]
    pieces = {number: cursors[number].pop(rows) for number, rows in enumerate(np.bincount(picks).tolist()) if rows}
    block = concat_blocks(list(pieces.values()))
    if len(pieces) > 1:
        block = block.take(np.argsort(np.argsort(picks, kind="stable")))
    checkpoints = {number: piece.checkpoint for number, piece in pieces.items()}
    return block.with_checkpoint(partial(_picks_state, state_at, before, checkpoints, met, picks))


def _satisfiable(cursors: Sequence[InputCursor], picks: Array) -> int:
    """How many of the picks can be met from good rows that the cursors already hold."""
    held = [len(each.ready) if each.ready is not None and each.ready.error is None else 0 for each in cursors]
    picks = picks[: sum(held)]
    unmet = (np.flatnonzero(picks == number)[rows : rows + 1] for number, rows in enumerate(held))
    return min((int(place[0]) for place in unmet if len(place)), default=len(picks))


def _picks_state(
    state_at: StateAt, before: list[LazyState], checkpoints: dict[int, CheckpointFn], met: int, picks: Array, rows: int
) -> State:
    used = np.bincount(picks[:rows], minlength=len(before)).tolist()
    return state_at(
        met + rows, [checkpoints[each](count) if count else before[each]() for each, count in enumerate(used)]
    )
