"""Gathering rows into groups by a key, with states that go back to the oldest row held."""

from __future__ import annotations

import itertools
from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import TypeAlias

import numpy as np

from feedline._columns.block import Block, CheckpointFn, State
from feedline._columns.column import Array
from feedline._runtime.stream import LazyState, Stream, state_after

_Place: TypeAlias = tuple[int, LazyState]
"""The position of a row, and the state before it."""
# What a row may do to a group, in the order in which it does so.
_CLOSES, _BEGINS, _COMPLETES = range(3)
_NO_ROWS = np.empty(0, np.int64)


@dataclass(slots=True)
class Group:
    key: int
    start: _Place
    pieces: list[Block] = field(default_factory=list)
    """Copies of its rows from earlier blocks, which need not stay alive for them."""
    last: Array | None = None
    """Its rows in the block that completes it."""
    size: int = 0
    longest: float = 0
    end: int = 0
    """The position after its last row."""
    checkpoint: CheckpointFn = field(init=False)

    def all_pieces(self, block: Block) -> list[Block]:
        return self.pieces if self.last is None else [*self.pieces, block.take(self.last)]


_Event: TypeAlias = tuple[int, int, int, Group]
"""A row, what it does, and the key and the group to which it does that."""


class Grouping:
    """Says which rows go together. Here, a key's group is full at a number of rows."""

    patience: int | None = None
    """How many rows may go by, from a group's first, before it is closed as it is."""
    highest_first = False
    """Whether the groups that are left over at the end come by falling key."""

    def __init__(self, keys_of: Callable[[Block], Array], size_of: Callable[[int], int], drop_remainder: bool) -> None:
        self._keys_of, self._size_of, self.drop_remainder = keys_of, size_of, drop_remainder

    def keys(self, block: Block) -> Array:
        return self._keys_of(block)

    def admit(self, group: Group, rows: Array) -> tuple[int, bool]:
        """How many of these rows of the latest block the group takes, and whether it then has room for no other."""
        room = self._size_of(group.key) - group.size
        return min(room, len(rows)), room <= len(rows)

    def can_join(self, first: Group, second: Group) -> bool:
        """Whether two groups that are left over at the end may come as one."""
        return False


def by_key(grouping: Grouping, stream: Stream, state: State) -> Iterator[tuple[Block, list[Group]]]:
    """Each block with the groups that it fills, in that order, and then the other groups by key.

    A state goes back to the oldest row held, and says for each key how far its rows have been delivered.
    """
    position, resumed = state.get("rows", 0), delivered_ends(state)
    start: _Place = position, lambda: state["input"]
    held: OrderedDict[int, Group] = OrderedDict()  # The oldest comes first.
    # States share this log of what was delivered, as a copy for each would take time quadratic in the keys.
    log, longest_log = list(resumed.items()), 0

    def delivering(key: int, after: _Place) -> Group:
        nonlocal log, longest_log
        group = held.pop(key)
        oldest = next(iter(held.values())).start if held else after
        if len(log) > longest_log:
            log = [entry for entry in dict(log).items() if entry[1] > oldest[0]]
            longest_log = 2 * len(log) + 16
        log.append((key, group.end))
        group.checkpoint = partial(_groups_state, oldest, log, len(log))
        return group

    for block in stream:
        if not len(block):
            position += 1  # See `Refill`.
            continue
        place = partial(_place, block, position, start)
        events, found = list[_Event](), dict(_rows_by_key(grouping.keys(block)))
        if grouping.patience is not None:
            overdue = position + len(block) - grouping.patience
            found = {key: _NO_ROWS for key, group in held.items() if group.start[0] < overdue} | found
        for key, rows in found.items():
            rows = rows[rows >= resumed[key] - position] if key in resumed else rows
            events += _events(grouping, block, position, place, key, held.get(key), rows)
        filled = []
        for row, event, key, group in sorted(events):
            if event == _BEGINS:
                held[key] = group
            else:
                filled.append(delivering(key, place(row + (event == _COMPLETES))))
        if filled:
            yield block, filled
        position += len(block)
        start = position, state_after(block)
    left = [] if grouping.drop_remainder else [held[key] for key in sorted(held, reverse=not grouping.highest_first)]
    while left:
        group = delivering(left.pop().key, start)
        while left and grouping.can_join(group, left[-1]):
            earlier, group = group, delivering(left.pop().key, start)
            group.pieces[:0], group.size = earlier.pieces, earlier.size + group.size
            group.longest = max(earlier.longest, group.longest)
        yield Block.empty(), [group]


def _place(block: Block, position: int, start: _Place, row: int) -> _Place:
    return (position + row, partial(block.checkpoint, row)) if row else start


def _events(
    grouping: Grouping,
    block: Block,
    position: int,
    place: Callable[[int], _Place],
    key: int,
    group: Group | None,
    rows: Array,
) -> Iterator[_Event]:
    """Put a key's rows into its groups, and give each row that begins or ends one."""
    while group is not None or len(rows):
        if group is None:
            group = Group(key, place(first := int(rows[0])))
            yield first, _BEGINS, key, group
        # The row before which the group must end, if that is in this block.
        closing, timely = len(block), rows
        if grouping.patience is not None and (deadline := group.start[0] + grouping.patience - position) < closing:
            closing, timely = max(deadline, 0), rows[: rows.searchsorted(deadline)]
        count, full = grouping.admit(group, timely) if len(timely) else (0, False)
        taken, rows = rows[:count], rows[count:]
        if count:
            group.size, group.end = group.size + count, position + int(taken[-1]) + 1
        closing = int(timely[count]) if count < len(timely) else closing
        if not full and closing == len(block):
            group.pieces += [block.take(taken)] if count else []
            return
        group.last = taken if count else None
        yield (int(taken[-1]), _COMPLETES, key, group) if full else (closing, _CLOSES, key, group)
        group = None


def _rows_by_key(keys: Array) -> Iterator[tuple[int, Array]]:
    order = np.argsort(keys, kind="stable")
    edges = [0, *(np.flatnonzero(np.diff(keys[order])) + 1).tolist(), len(keys)]
    return ((int(keys[order[start]]), order[start:stop]) for start, stop in itertools.pairwise(edges))


def delivered_ends(state: State) -> dict[int, int]:
    return dict(zip(state.get("keys", itertools.count()), state.get("delivered", ())))


def _groups_state(oldest: _Place, log: list[tuple[int, int]], entries: int, rows: int) -> State:
    delivered = {key: end for key, end in log[:entries] if end > oldest[0]}
    return {"rows": oldest[0], "input": oldest[1](), "keys": list(delivered), "delivered": list(delivered.values())}


def nth_state(checkpoints: list[CheckpointFn], rows: int) -> State:
    return checkpoints[rows - 1](1)
