"""`mix(by=...)`: each input's share of the tokens follows its weight.

A row is due at the number of tokens that its input has given before it, divided by the input's weight. Of the inputs'
next rows, the one that is due first comes next. So the shares cannot drift, and a state needs only the counts.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from feedline._columns.block import Block, State
from feedline._columns.column import Array
from feedline._columns.counter_rng import derive_seed, uniform
from feedline._columns.lengths import token_counts
from feedline._plan import nodes as n
from feedline._runtime.operators.columnwise import on_blocks
from feedline._runtime.operators.combining import dealt, draws_at_once, open_cursors
from feedline._runtime.stream import Context, InputCursor, Opener, Stream, get

# A row is moved by the sum of this many uniform numbers, in units of its own length. With fewer, rows of one length
# would come in a pattern, and a shard would give some ranks more than their share of an input.
_JITTER_TERMS = 4
DEALT_AT_ONCE = 256
"""When the ranks change, all the rows that an input's shard has dealt come first, whatever the weights. So few are."""


class _Counts(NamedTuple):
    rows: int
    tokens: Array
    """The input's tokens before each row at hand, and after the last."""


class _Input:
    """An input, and when each row that it has at hand is due."""

    def __init__(self, cursor: InputCursor, column: str, seed: int, rows: int, tokens: float) -> None:
        self.cursor, self._column, self._seed = cursor, column, seed
        self.counts, self._due = _Counts(rows, np.array([tokens], np.float64)), np.empty(0)

    def due(self, weight: float) -> Array:
        """It never falls, as a row cannot pass an earlier one. An error row has no tokens."""
        if not len(self._due) and (block := self.cursor.ready) is not None:
            lengths = token_counts(block, self._column) if block.error is None else np.zeros(1)
            first = self.counts.rows * _JITTER_TERMS
            terms = uniform(np.arange(first, first + len(block) * _JITTER_TERMS), self._seed)
            jitter = sum(terms[term::_JITTER_TERMS] for term in range(_JITTER_TERMS)) - (_JITTER_TERMS - 1) / 2
            # Adding in turn gives the same floats however the rows are cut into blocks.
            tokens = np.cumsum(np.concatenate([self.counts.tokens, lengths]))
            self.counts = _Counts(self.counts.rows, tokens)
            self._due = np.maximum.accumulate((tokens[:-1] + jitter * lengths) / weight)
        return self._due

    def advance(self, rows: int) -> None:
        self.counts, self._due = _Counts(self.counts.rows + rows, self.counts.tokens[rows:]), self._due[rows:]

    def forget_tokens(self) -> None:
        self.counts, self._due = _Counts(self.counts.rows, np.zeros(1)), np.empty(0)


def mix_by_tokens(node: n.Mix, context: Context, openers: Sequence[Opener], state: State) -> Stream:
    assert node.by is not None
    seed, count = context.order_seed("mix", node.seed), len(openers)
    cursors = open_cursors([partial(_with_lengths, each, node.by) for each in openers], state)
    saved = zip(cursors, get(state, "taken", [0] * count), get(state, "tokens", [0] * count))
    inputs = [_Input(each, node.by, derive_seed(seed, number), *rest) for number, (each, *rest) in enumerate(saved)]
    live, weights = list(get(state, "live", [True] * count)), tuple(get(state, "weights", ()))
    while True:
        done = sum(each.counts.rows for each in inputs)
        in_force, left = _weights_in_force(node, (context.epoch, done), live)
        if in_force != weights:
            # New weights hold from here on, and do not make up for the past.
            weights = in_force
            for each in inputs:
                each.forget_tokens()
        if not (drawn := [number for number in range(count) if live[number] and weights[number]]):
            return
        for number in drawn:
            yield from cursors[number].fill()
            live[number] = cursors[number].ready is not None
        if not all(live[number] for number in drawn):
            continue
        dues = [inputs[number].due(weights[number]) for number in drawn]
        picks = np.array(drawn)[_merged(dues, min(left, draws_at_once(done, context)))]
        if len(picks) > 1 and (last := cursors[picks[-1]].ready) is not None and last.error is not None:
            picks = picks[:-1]  # An error row is a block of its own.
        fields = {"epoch": context.epoch, "live": list(live), "weights": list(weights)}
        block = dealt(cursors, picks, partial(_state, fields, [each.counts for each in inputs], picks))
        for each, rows in zip(inputs, np.bincount(picks).tolist()):
            each.advance(rows)
        context.reach(f"mix {node.number}", (context.epoch, done + len(picks)))
        yield block


def _with_lengths(open_input: Opener, column: str, state: State) -> Stream:
    def check(block: Block) -> Block:
        token_counts(block, column)
        return block

    return on_blocks(check, open_input(state))


def _weights_in_force(node: n.Mix, now: n.Progress, live: list[bool]) -> tuple[tuple[float, ...], int]:
    """The weights, and for how many more rows they hold."""
    for until, weights in node.earlier:
        if now < until and np.dot(weights, live):
            return weights, until[1] - now[1] if until[0] == now[0] else n.END
    return node.weights, n.END


def _merged(dues: list[Array], most: int) -> Array:
    """The input of each next row. It stops with the last row at hand of any input, whose next may be due at once."""
    dues = [each[:most] for each in dues]
    horizon, first = min((each[-1], number) for number, each in enumerate(dues))
    dues = [
        each[: each.searchsorted(horizon, "right" if place <= first else "left")] for place, each in enumerate(dues)
    ]
    inputs = np.repeat(np.arange(len(dues)), list(map(len, dues)))
    return inputs[np.argsort(np.concatenate(dues), kind="stable")[:most]]


def _state(fields: dict[str, object], before: list[_Counts], picks: Array, met: int, inputs: list[State]) -> State:
    used = np.bincount(picks[:met], minlength=len(before)).tolist()
    taken = [each.rows + rows for each, rows in zip(before, used)]
    tokens = [float(each.tokens[rows]) for each, rows in zip(before, used)]
    return {**fields, "draws": sum(taken), "taken": taken, "tokens": tokens, "inputs": inputs}
