"""Gathering rows into groups: by a function's key (`GroupBy`), or in runs (`Window`)."""

from __future__ import annotations

import functools
import itertools
from collections import deque
from functools import partial

import numpy as np

from feedline._columns.block import Block, CheckpointFn, State, concat_blocks, shifted
from feedline._columns.column import object_column
from feedline._plan import nodes as n
from feedline._runtime.operators.columnwise import on_blocks
from feedline._runtime.operators.error_bypass import BufferingOperator
from feedline._runtime.operators.keyed_groups import Grouping, by_key, nth_state
from feedline._runtime.operators.user_code import map_rows
from feedline._runtime.stream import Context, InputCursor, LazyState, Opener, Stream

_KEY = "\0key"


def group_by(node: n.GroupBy, epoch: int, open_input: Opener) -> tuple[BufferingOperator, Opener]:
    """The operator, and its input with the keys. A row whose key or size cannot be found becomes an error row."""
    size_of = functools.cache(lambda key: node.size(key, epoch))

    def with_keys(block: Block) -> Block:
        keys = node.keys(block)
        deque(map(size_of, set(keys.tolist())), 0)
        return block.with_columns({**block.columns, _KEY: keys})

    def groups(stream: Stream, state: State) -> Stream:
        grouping = Grouping(lambda block: np.asarray(block.columns.pop(_KEY)), size_of, node.drop_remainder)
        for block, filled in by_key(grouping, stream, state):
            for group in filled:
                yield _unfinished(node, group.key, concat_blocks(group.all_pieces(block)), group.checkpoint)

    return groups, lambda state: on_blocks(with_keys, open_input(state))


def windows(node: n.Window, stream: Stream, state: dict[str, State]) -> Stream:
    """A state lies before the next window, or says how many rows come before that."""
    cursor, skip, held = InputCursor(stream, None), state.get("skip", 0), Block.empty()
    # The length and the checkpoint function of each piece of what is held.
    checkpoints: deque[tuple[int, CheckpointFn]] = deque()

    for number in itertools.count(state.get("number", 0)):
        while skip and cursor.has_more():
            skip -= len(cursor.pop(skip))
        if not (have := len(held)) and not cursor.has_more():
            return
        size = node.size(number) if callable(node.size) else node.size
        shift, pieces, missing = node.shift or size, [held] * bool(have), size - have
        while missing > 0 and cursor.has_more():
            # Windows that overlap are views of one copy of a block.
            pieces.append(piece := cursor.pop(n.END if shift < size else missing))
            checkpoints.append((len(piece), piece.checkpoint))
            missing -= len(piece)
        if missing > 0 and node.drop_remainder:
            return
        held = concat_blocks(pieces)
        passed = within = min(shift, len(held))
        while within > checkpoints[0][0]:
            within -= checkpoints.popleft()[0]
        length, checkpoint = checkpoints[0]
        checkpoints[0], skip = (length - within, shifted(checkpoint, within)), shift - passed
        state_after_window = partial(_window_state, partial(checkpoint, within), number + 1, skip)
        yield _unfinished(node, number, held.slice(0, size), state_after_window)
        held = held.slice(passed, len(held))


def _window_state(before: LazyState, number: int, skip: int, rows: int) -> State:
    return {"input": before(), "number": number, "skip": skip}


def _unfinished(node: n.GroupBy | n.Window, number: int, rows: Block, checkpoint: CheckpointFn) -> Block:
    return Block({"call": object_column([partial(node.function, number, rows)])}, rows.row_ids[:1], checkpoint)


def finished(groups: Stream, context: Context) -> Stream:
    """Make a row of each group, as many to a block as the consumer takes at once."""

    def joined() -> Stream:
        for good, run in itertools.groupby(groups, lambda block: block.error is None):
            while blocks := list(itertools.islice(run, context.batch_hint if good else 1)):
                yield concat_blocks(blocks).with_checkpoint(partial(nth_state, [block.checkpoint for block in blocks]))

    return map_rows(lambda row: row["call"](), context, joined())
