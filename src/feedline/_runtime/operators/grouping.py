"""Gathering rows into groups: by a key (`Bucket`, `GroupBy`), or in runs (`Window`)."""

from __future__ import annotations

import functools
import itertools
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from feedline._columns.block import Block, CheckpointFn, State, concat_blocks, scatter, shifted
from feedline._columns.collate import Padding
from feedline._columns.column import Array, object_column
from feedline._columns.text import Stored, plain
from feedline._plan import nodes as n
from feedline._runtime.batches import cut_into_tasks, make_batches, padded_bytes
from feedline._runtime.operators.batching import lengths_of
from feedline._runtime.operators.columnwise import on_blocks
from feedline._runtime.operators.error_bypass import BufferingOperator
from feedline._runtime.operators.user_code import map_rows
from feedline._runtime.stream import Context, InputCursor, LazyState, Opener, Stream, numbered, state_after, subset
from feedline._runtime.tasks import task_block

_KEY = "\0key"


@dataclass(slots=True)
class _Group:
    key: int
    start: tuple[int, LazyState]
    """The position and the state before its first row."""
    pieces: list[Block] = field(default_factory=list)
    """Copies of its rows from earlier blocks, which need not stay alive for them."""
    last: Array | None = None
    """Its rows in the block that completes it."""
    size: int = 0
    end: int = 0
    """The position after its last row."""
    checkpoint: CheckpointFn = field(init=False)

    def all_pieces(self, block: Block) -> list[Block]:
        return self.pieces if self.last is None else [*self.pieces, block.take(self.last)]


def _by_key(
    keys_of: Callable[[Block], Array], size_of: Callable[[int], int], drop_remainder: bool, stream: Stream, state: State
) -> Iterator[tuple[Block, list[_Group]]]:
    """Each block with the groups that it fills, in that order, and then the other groups by rising key.

    A state goes back to the oldest row held, and says for each key how far its rows have been delivered.
    """
    position, resumed = state.get("rows", 0), _delivered(state)
    start: tuple[int, LazyState] = position, lambda: state["input"]
    held: OrderedDict[int, _Group] = OrderedDict()  # The oldest comes first.
    # States share this log of what was delivered, as a copy for each would take time quadratic in the keys.
    log, longest_log = list(resumed.items()), 0

    def delivering(key: int, after: tuple[int, LazyState]) -> _Group:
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
        # Each row that begins or completes a group.
        events: list[tuple[int, bool, _Group]] = []
        for key, rows in _rows_by_key(keys_of(block)):
            rows, size, group = rows[rows >= resumed.get(key, 0) - position], size_of(key), held.get(key)
            while len(rows):
                if group is None or group.size == size:
                    first = int(rows[0])
                    group = _Group(key, (position + first, partial(block.checkpoint, first)) if first else start)
                    events.append((first, False, group))
                taken, rows = rows[: size - group.size], rows[size - group.size :]
                group.size, group.end = group.size + len(taken), position + int(taken[-1]) + 1
                if group.size == size:
                    group.last = taken
                    events.append((int(taken[-1]), True, group))
                else:
                    group.pieces.append(block.take(taken))
        filled = []
        for row, completes, group in sorted(events):
            if completes:
                filled.append(delivering(group.key, (group.end, partial(block.checkpoint, row + 1))))
            else:
                held[group.key] = group
        if filled:
            yield block, filled
        position += len(block)
        start = position, state_after(block)
    for key in () if drop_remainder else sorted(held):
        yield Block.empty(), [delivering(key, start)]


def _rows_by_key(keys: Array) -> Iterator[tuple[int, Array]]:
    order = np.argsort(keys, kind="stable")
    edges = [0, *(np.flatnonzero(np.diff(keys[order])) + 1).tolist(), len(keys)]
    return ((int(keys[order[start]]), order[start:stop]) for start, stop in itertools.pairwise(edges))


def _delivered(state: State) -> dict[int, int]:
    return dict(zip(state.get("keys", itertools.count()), state.get("delivered", ())))


def _groups_state(oldest: tuple[int, LazyState], log: list[tuple[int, int]], entries: int, rows: int) -> State:
    delivered = {key: end for key, end in log[:entries] if end > oldest[0]}
    return {"rows": oldest[0], "input": oldest[1](), "keys": list(delivered), "delivered": list(delivered.values())}


def _bucket_numbers(node: n.Bucket | n.Undelivered, block: Block) -> Array:
    return np.searchsorted(node.boundaries, lengths_of(block, node.column), side="right")


def bucket(node: n.Bucket, stream: Stream, state: dict[str, State]) -> Stream:
    groups = _by_key(partial(_bucket_numbers, node), node.sizes.__getitem__, node.drop_remainder, stream, state)
    for block, filled in groups:
        lasts = [group.last for group in filled if group.last is not None]
        nbytes = padded_bytes(block, list(map(len, lasts)), node.pad, np.concatenate(lasts)) if lasts else None
        for start, stop, total in cut_into_tasks(np.zeros(len(filled), np.int64) if nbytes is None else nbytes):
            task = task_block(partial(_batches, block, filled[start:stop], node.pad), stop - start, total)
            yield task.with_checkpoint(partial(_nth, [group.checkpoint for group in filled[start:stop]]))


def _batches(block: Block, groups: list[_Group], padding: Padding) -> list[Block]:
    """The groups that lie within the block are padded straight from it. The others are joined first."""
    joined = [group for group in groups if group.pieces]
    within = [group.last for group in groups if not group.pieces and group.last is not None]
    batches = make_batches(block, list(map(len, within)), padding, np.concatenate(within)) if within else []
    if joined:
        rows = concat_blocks([piece for group in joined for piece in group.all_pieces(block)])
        batches += make_batches(rows, [group.size for group in joined], padding)
    if not (within and joined):
        return batches
    # Each batch is an object here, so that only references move.
    batches = [each if each.error else each.with_columns(_as_objects(each)) for each in batches]
    return scatter(batches, np.argsort([bool(group.pieces) for group in groups], kind="stable"))


def _as_objects(block: Block) -> dict[str, Stored]:
    return {name: object_column(plain(column)) for name, column in block.stored.items()}


def _nth(checkpoints: list[CheckpointFn], rows: int) -> State:
    return checkpoints[rows - 1](1)


def undelivered(node: n.Undelivered, stream: Stream, state: dict[str, State]) -> Stream:
    """The rows that `bucket` would still deliver from this state, one by one. Its own states have the same form."""
    position, saved = state.get("rows", 0), _delivered(state)
    delivered = [saved.get(key, 0) for key in range(len(node.boundaries) + 1)]
    for block in stream:
        if not len(block):
            position += 1
            continue
        rows = np.arange(position, position + len(block)) >= np.take(delivered, _bucket_numbers(node, block))
        if rows.any():
            yield subset(numbered(block, position, delivered=delivered), np.flatnonzero(rows))
        position += len(block)


def group_by(node: n.GroupBy, epoch: int, open_input: Opener) -> tuple[BufferingOperator, Opener]:
    """The operator, and its input with the keys. A row whose key or size cannot be found becomes an error row."""
    size_of = functools.cache(lambda key: node.size(key, epoch))

    def with_keys(block: Block) -> Block:
        keys = node.keys(block)
        deque(map(size_of, set(keys.tolist())), 0)
        return block.with_columns({**block.columns, _KEY: keys})

    def groups(stream: Stream, state: State) -> Stream:
        found = _by_key(lambda block: np.asarray(block.columns.pop(_KEY)), size_of, node.drop_remainder, stream, state)
        for block, filled in found:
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
                yield concat_blocks(blocks).with_checkpoint(partial(_nth, [block.checkpoint for block in blocks]))

    return map_rows(lambda row: row["call"](), context, joined())
