"""Operators that draw on several streams at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from feedline._columns.block import Block, CheckpointFn, State, concat_blocks
from feedline._columns.column import Array
from feedline._columns.counter_rng import uniform
from feedline._plan import nodes as n
from feedline._runtime.operators.slicing import Opener
from feedline._runtime.stream import Context, InputCursor, LazyState, Stream, get, resalted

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


def in_turn(draws: Array, live: Array, run: int = 1) -> Array:
    return np.asarray(draws // run % len(live))


def by_weight(weights: Sequence[float], seed: int, draws: Array, live: Array) -> Array:
    edges = np.cumsum(np.multiply(weights, live))
    return np.asarray(np.searchsorted(edges[:-1], uniform(draws, seed) * edges[-1], side="right"))


def _by_weights_in_force(node: n.Mix, context: Context, draws: Array, live: Array) -> Array:
    """It stops short where earlier weights cease to hold, and gives nothing if no live input has any weight."""
    for (epoch, until), weights in (*node.earlier, ((context.epoch + 1, 0), node.weights)):
        if (context.epoch, int(draws[0])) < (epoch, until) and np.dot(weights, live):
            draws = draws[draws < until] if epoch == context.epoch else draws
            return by_weight(weights, context.order_seed("mix", node.seed), draws, live)
    return draws[:0]


def mix(node: n.Mix, context: Context, openers: Sequence[Opener], state: State) -> Stream:
    def reach(draw: int) -> None:
        context.reach(f"mix {node.number}", (context.epoch, draw))

    for block in merge(told_apart(openers), partial(_by_weights_in_force, node, context), state, reach):
        yield block.with_checkpoint(partial(_with_epoch, block.checkpoint, context.epoch))


def _with_epoch(checkpoint: CheckpointFn, epoch: int, rows: int) -> State:
    return {**checkpoint(rows), "epoch": epoch}


def merge(
    openers: Sequence[Opener], choose: Chooser, state: State, reach: Callable[[int], None] = lambda draw: None
) -> Stream:
    """Each draw takes the next row of the input that it chooses. An input dies when a draw finds it empty."""
    lanes = open_cursors(openers, state)
    alive, next_draw = np.array(get(state, "live", [True] * len(lanes))), get(state, "draws", 0)
    draws = picks = np.empty(0, np.int64)
    while alive.any():
        if not len(draws):
            # Few at first, as new weights can hold only from the last draw that a later stage may be holding.
            draws = np.arange(next_draw, next_draw + min(max(next_draw // 8, _FEWEST_DRAWS), _MOST_DRAWS))
            if not len(picks := choose(draws, alive)):
                return
            draws, next_draw = draws[: len(picks)], next_draw + len(picks)
            draws, picks = draws[alive[picks]], picks[alive[picks]]
            continue
        first = lanes[picks[0]]
        yield from first.fill()
        if first.ready is None:
            alive = alive & (np.arange(len(alive)) != picks[0])
            next_draw, draws = int(draws[0]) + 1, draws[:0]
            continue
        # Asking looks at every lane, which is too much for each first row of thousands of them.
        alone = len(first.ready) == 1 or lanes[picks[min(1, len(picks) - 1)]].ready is None
        count = 1 if alone else satisfiable(lanes, picks)
        taken, before = picks[:count], [lane.state for lane in lanes]
        block, checkpoints = dealt(lanes, taken)
        reach(int(draws[count - 1]) + 1)
        yield block.with_checkpoint(partial(_merge_state, before, checkpoints, draws[:count], taken, alive))
        draws, picks = draws[count:], picks[count:]


def dealt(lanes: Sequence[InputCursor], picks: Array) -> tuple[Block, dict[int, CheckpointFn]]:
    """The next row of each picked lane, which must hold it, and the mark of each lane's share."""
    pieces = {number: lanes[number].pop(rows) for number, rows in enumerate(np.bincount(picks).tolist()) if rows}
    block = concat_blocks(list(pieces.values()))
    if len(pieces) > 1:
        block = block.take(np.argsort(np.argsort(picks, kind="stable")))
    return block, {number: piece.checkpoint for number, piece in pieces.items()}


def satisfiable(lanes: list[InputCursor], picks: Array) -> int:
    """How many of the picks can be met from good rows that the lanes already hold."""
    held = [len(lane.ready) if lane.ready is not None and lane.ready.error is None else 0 for lane in lanes]
    picks = picks[: sum(held)]
    unmet = (np.flatnonzero(picks == number)[rows : rows + 1] for number, rows in enumerate(held))
    return min((int(place[0]) for place in unmet if len(place)), default=len(picks))


def _merge_state(
    before: list[LazyState], checkpoints: dict[int, CheckpointFn], draws: Array, picks: Array, alive: Array, rows: int
) -> State:
    used = np.bincount(picks[:rows], minlength=len(before)).tolist()
    inputs = [checkpoints[number](count) if count else before[number]() for number, count in enumerate(used)]
    return {"draws": int(draws[rows - 1]) + 1, "live": alive.tolist(), "inputs": inputs}
