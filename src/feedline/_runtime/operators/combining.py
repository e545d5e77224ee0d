"""Operators over several streams: side by side (`interleave`, `mix`, `Choose`) or end to end (`concat`, `repeat`)."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from feedline._columns.block import Block, CheckpointFn, State, scatter
from feedline._columns.column import Array, offsets_of
from feedline._columns.counter_rng import uniform
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._protocols.block_sizer import BlockSizer
from feedline._runtime.operators import error_skipping
from feedline._runtime.operators.columnwise import on_blocks
from feedline._runtime.stream import Context, InputCursor, Opener, OpenPlan, Stream, get, nested, resalted
from feedline._settings import settings
from feedline.errors import InvalidValueError, PlanError

_FEWEST_DRAWS, _MOST_DRAWS = 1 << 7, 1 << 13
_EMPTY_REPETITIONS_A_SHARE = 16


def open_cursors(openers: Sequence[Opener], state: State, ahead: Sequence[bool] = ()) -> list[InputCursor]:
    """`ahead` says of each input whether it may be read before its rows are due."""
    inputs = itertools.zip_longest(openers, get(state, "inputs", ()), ahead)
    return [InputCursor(open_input(each), each, reads_ahead=bool(may)) for open_input, each, may in inputs]


def told_apart(openers: Sequence[Opener]) -> list[Opener]:
    """Inputs whose rows have other random numbers than those at the same place in the other inputs."""

    def salted(salt: int, state: State) -> Stream:
        return resalted(openers[salt](state), salt)

    return [partial(salted, number) for number in range(len(openers))]


Chooser = Callable[[Array, Array], Array]
"""Given the numbers of some draws and a mask of the live inputs, the input of each draw."""
StateAt = Callable[[int, list[State]], State]
"""Given how many picks have been met and the states of the inputs, the state of the operator."""


def in_turn(draws: Array, live: Array, run: int = 1) -> Array:
    return np.asarray(draws // run % len(live))


def _by_weight(weights: Array, seed: int, draws: Array, live: Array) -> Array:
    edges = np.cumsum(np.multiply(weights, live))
    return np.asarray(np.searchsorted(edges[:-1], uniform(draws, seed) * edges[-1], side="right"))


def _by_weights_in_force(
    periods: list[tuple[n.Progress, Array]], seed: int, now: int, draws: Array, live: Array
) -> Array:
    """It stops short where earlier weights cease to hold, and gives nothing if no live input has any weight."""
    for (epoch, until), weights in periods:
        if (now, int(draws[0])) < (epoch, until) and np.dot(weights, live):
            draws = draws[draws < until] if epoch == now else draws
            return _by_weight(weights, seed, draws, live)
    return draws[:0]


def mix(node: n.Mix, context: Context, openers: Sequence[Opener], ahead: Sequence[bool], state: State) -> Stream:
    def reach(draw: int) -> None:
        context.reach(f"mix {node.number}", (context.epoch, draw))

    periods = [(until, np.array(each)) for until, each in (*node.earlier, ((context.epoch + 1, 0), node.weights))]
    choose = partial(_by_weights_in_force, periods, context.order_seed("mix", node.seed), context.epoch)
    return merge(openers, ahead, choose, context, state, reach, node.stop_on_empty, epoch=context.epoch)


def draws_at_once(done: int, context: Context) -> int:
    """Few at first, as new weights can hold only from the last draw that a later stage may be holding."""
    return min(max(done // 8, _FEWEST_DRAWS, context.batch_hint), _MOST_DRAWS)


def merge(
    openers: Sequence[Opener],
    ahead: Sequence[bool],
    choose: Chooser,
    context: Context,
    state: State,
    reach: Callable[[int], None] = lambda draw: None,
    stop_on_empty: bool = False,
    **fields: object,
) -> Stream:
    """Each draw takes the next row of the input that it chooses. An input dies when a draw finds it empty."""

    def state_at(draws: Array, alive: Array, met: int, inputs: list[State]) -> State:
        return {**fields, "draws": int(draws[met - 1]) + 1, "live": alive.tolist(), "inputs": inputs}

    cursors, sizer = open_cursors(openers, state, ahead), BlockSizer(context.batch_hint, share=context.share)
    row_bytes: float = settings.block_bytes
    alive, next_draw = np.array(get(state, "live", [True] * len(cursors))), get(state, "draws", 0)
    while alive.all() if stop_on_empty else alive.any():
        draws = np.arange(next_draw, next_draw + draws_at_once(next_draw, context))
        if not len(picks := choose(draws, alive)):
            return
        draws, next_draw = draws[: len(picks)], next_draw + len(picks)
        draws, picks, met = draws[alive[picks]], picks[alive[picks]], 0
        # A round is one block, which ends where a batch does if it can.
        rows = min(len(picks), sizer.next_rows(row_bytes))
        if (spare := (sizer.rows + rows) % context.batch_hint) < rows:
            rows -= spare
        if rows < len(picks):
            picks, next_draw = picks[:rows], int(draws[rows])
        for block in _take_picks(cursors, picks, partial(state_at, draws, alive)):
            if len(block):
                if not met and block.error is None:
                    row_bytes = block.nbytes / len(block)
                reach(int(draws[(met := met + len(block)) - 1]) + 1)
            yield block
        sizer.advance(met)
        if met < len(picks):
            alive, next_draw = alive & (np.arange(len(alive)) != picks[met]), int(draws[met]) + 1


def choose(node: n.Choose, open_choices: Opener, openers: Sequence[Opener], state: State) -> Stream:
    """Like `merge`, but the rows of a stream are the draws."""
    cursors = open_cursors(openers, state)
    alive = np.array(get(state, "live", [True] * len(cursors)))

    def checked(block: Block) -> Block:
        picks = _picks_in(block)
        if len(wrong := picks[(picks < 0) | (picks >= len(cursors))]):
            raise InvalidValueError(f"cannot choose dataset {wrong[0]} of {len(cursors)}")
        return block

    def state_at(checkpoint: CheckpointFn, rows: Array, alive: Array, met: int, inputs: list[State]) -> State:
        return {"input": checkpoint(int(rows[met - 1]) + 1), "live": alive.tolist(), "inputs": inputs}

    for choices in on_blocks(checked, open_choices(get(state, "input"))):
        if choices.error is not None:
            yield nested(choices, live=alive.tolist(), inputs=[each.state() for each in cursors])
            continue
        picks, rows = _picks_in(choices), np.arange(len(choices))
        while len(rows := rows[alive[picks[rows]]]):
            met = 0
            for block in _take_picks(cursors, picks[rows], partial(state_at, choices.checkpoint, rows, alive)):
                met += len(block)
                yield block
            if len(rows := rows[met:]):
                alive = alive & (np.arange(len(alive)) != picks[rows[0]])
                if node.stop_on_empty or not alive.any():
                    return


def _picks_in(block: Block) -> Array:
    return np.asarray(next(iter(block.columns.values())))


def _take_picks(cursors: Sequence[InputCursor], picks: Array, state_at: StateAt) -> Stream:
    """The next row of each picked input, many to a block. It ends early at a pick that finds its input empty."""
    met = 0
    while met < len(picks):
        first = cursors[picks[met]]
        yield from first.fill()
        if first.ready is None:
            return
        second = cursors[picks[min(met + 1, len(picks) - 1)]]
        last_row = len(first.ready) == 1 and (first.ready.error is not None or not first.reads_ahead)
        alone = last_row or not second.good_rows(1)
        taken = picks[met : met + (1 if alone else _satisfiable(cursors, picks[met:]))]
        yield dealt(cursors, taken, state_at, met)
        met += len(taken)


def dealt(cursors: Sequence[InputCursor], picks: Array, state_at: StateAt, met: int = 0) -> Block:
    """The next row of each picked cursor, which must hold it."""
    before = [cursor.state for cursor in cursors]
    counts = np.bincount(picks)
    pieces = {number: cursors[number].pop_pieces(int(counts[number])) for number in np.flatnonzero(counts).tolist()}
    blocks = list(itertools.chain.from_iterable(pieces.values()))
    block = blocks[0] if len(blocks) == 1 else scatter(blocks, _by_input(picks, len(cursors)))[0]
    checkpoints = {number: [(len(piece), piece.checkpoint) for piece in own] for number, own in pieces.items()}

    def state_of(number: int, rows: int) -> State:
        for length, checkpoint in checkpoints[number] if rows else ():
            if rows <= length:
                return checkpoint(rows)
            rows -= length
        return before[number]()

    def checkpoint(rows: int) -> State:
        used = enumerate(np.bincount(picks[:rows], minlength=len(before)).tolist())
        return state_at(met + rows, list(itertools.starmap(state_of, used)))

    return block.with_checkpoint(checkpoint)


def _by_input(picks: Array, inputs: int) -> Array:
    """The places of the first input's picks, then of the second's, and so on."""
    # NumPy sorts narrow integers by radix.
    return np.argsort(picks.astype(np.min_scalar_type(inputs)), kind="stable")


def _satisfiable(cursors: Sequence[InputCursor], picks: Array) -> int:
    """How many of the picks can be met from good rows that the cursors hold, or may read ahead."""
    counts, stop = np.bincount(picks), len(picks)
    if counts[picks[0]] == stop:
        return min(stop, len(cursors[picks[0]].ready or ()))  # Joining one input's blocks would only cost a copy.
    places, starts = _by_input(picks, len(cursors)), offsets_of(counts)
    # Inputs are looked at in the order of their first picks, so that thousands of later ones cost nothing.
    for first in np.sort(places[starts[:-1][counts > 0]]).tolist():
        if first >= stop:
            break
        number = picks[first]
        if (held := cursors[number].good_rows(int(counts[number]))) < counts[number]:
            stop = min(stop, int(places[starts[number] + held]))
    return stop


def concat(openers: Sequence[Opener], state: State) -> Stream:
    return _chain(lambda number, inner: openers[number](inner), len(openers), state)


def repeat(node: n.Repeat, context: Context, open_plan: OpenPlan, state: State) -> Stream:
    def repetition(number: int, inner: State) -> Stream:
        return resalted(open_plan(node.input, context.repetition(number, node.count), inner), number * node.salts)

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
    ran_out = node.count is None and ranks_share and not properties.contains(node, n.WorkerShard)
    if ran_out and context.equal_steps and not passed_batches:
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
