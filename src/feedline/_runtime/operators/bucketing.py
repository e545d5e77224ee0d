"""`bucket`: batches of rows with about the same length, by a number of rows or by a budget of tokens."""

from __future__ import annotations

from functools import partial

import numpy as np

from feedline._columns.block import Block, State, concat_blocks, scatter
from feedline._columns.collate import Padding
from feedline._columns.column import Array, object_column
from feedline._columns.lengths import token_counts
from feedline._columns.packed import values_of
from feedline._columns.ragged_batch import refuse_ragged
from feedline._columns.text import Stored, plain
from feedline._plan import nodes as n
from feedline._runtime.batches import cut_into_tasks, make_batches, padded_bytes
from feedline._runtime.operators.columnwise import on_blocks
from feedline._runtime.operators.keyed_groups import Group, Grouping, by_key, delivered_ends, nth_state
from feedline._runtime.stream import Opener, Stream, numbered, subset
from feedline._runtime.tasks import task_block

# Eight buckets for each doubling, so that about 4% of a batch is padding. States number the buckets, so these must not
# change, and they do not depend on `max_tokens`, which may.
_DEFAULT_BOUNDARIES = np.ldexp(np.arange(8, 16) / 8, np.arange(-8, 32)[:, None]).ravel()
# Resuming reads again from the oldest row held, so a bucket that rarely gets a row must not wait for ever.
_LEAST_PATIENCE, _PATIENCE_A_TOKEN = 1 << 18, 16


def with_lengths(open_input: Opener, column: str) -> Opener:
    """An input in which each row that has no length has become an error row."""

    def check(block: Block) -> Block:
        token_counts(block, column)
        refuse_ragged(column, values_of(block.held[column]), block.where)
        return block

    return lambda state: on_blocks(check, open_input(state))


def _bucket_numbers(node: n.Bucket | n.Undelivered, block: Block) -> Array:
    if node.boundaries is None:
        # Rows that are padded to one length belong together.
        return np.searchsorted(_DEFAULT_BOUNDARIES, token_counts(block, node.column, node.multiple))
    return np.searchsorted(node.boundaries, token_counts(block, node.column), side="right")


class _Budget(Grouping):
    """A batch takes its bucket's rows in turn, as long as their number times the longest is within the budget."""

    # Ranks even out their steps by cutting up the last batches, so those should have many rows.
    highest_first = True

    def __init__(self, node: n.Bucket, budget: float) -> None:
        super().__init__(partial(_bucket_numbers, node), node.sizes.__getitem__, node.drop_remainder)
        self._node, self._budget, self._lengths = node, budget, np.empty(0)
        self.patience = None if node.drop_remainder else max(_LEAST_PATIENCE, int(_PATIENCE_A_TOKEN * budget))

    def keys(self, block: Block) -> Array:
        lengths = token_counts(block, self._node.column, self._node.multiple)
        self._lengths = np.where(lengths > 0, lengths, 1)  # Or else empty rows would never fill a batch.
        return super().keys(block)

    def admit(self, group: Group, rows: Array) -> tuple[int, bool]:
        most = self._budget / max(group.longest, self._lengths[rows[0]]) + 1
        longest = np.maximum(np.maximum.accumulate(self._lengths[rows[: int(min(most, len(rows)))]]), group.longest)
        tokens = longest * np.arange(group.size + 1, group.size + len(longest) + 1)
        if count := max(int(tokens.searchsorted(self._budget, "right")), int(not group.size)):
            group.longest = float(longest[count - 1])
        return count, (group.size + count + 1) * group.longest > self._budget

    def can_join(self, first: Group, second: Group) -> bool:
        tokens = (first.size + second.size) * max(first.longest, second.longest)
        return self._node.boundaries is None and tokens <= self._budget


def bucket(node: n.Bucket, stream: Stream, state: dict[str, State]) -> Stream:
    if node.max_tokens is None:
        grouping = Grouping(partial(_bucket_numbers, node), node.sizes.__getitem__, node.drop_remainder)
    else:
        grouping = _Budget(node, node.max_tokens)
    for block, filled in by_key(grouping, stream, state):
        for start, stop, total in cut_into_tasks(_bytes_to_pad(block, filled, node.pad)):
            task = task_block(partial(_batches, block, filled[start:stop], node.pad), stop - start, total)
            yield task.with_checkpoint(partial(nth_state, [group.checkpoint for group in filled[start:stop]]))


def _bytes_to_pad(block: Block, groups: list[Group], padding: Padding) -> Array:
    """For each group, judged by its rows in the block."""
    nbytes, lasts = np.zeros(len(groups), np.int64), [group.last for group in groups if group.last is not None]
    if lasts and (found := padded_bytes(block, list(map(len, lasts)), padding, np.concatenate(lasts))) is not None:
        nbytes[[group.last is not None for group in groups]] = found
    return nbytes


def _batches(block: Block, groups: list[Group], padding: Padding) -> list[Block]:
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


def undelivered(node: n.Undelivered, stream: Stream, state: dict[str, State]) -> Stream:
    """The rows that `bucket` would still deliver from this state, one by one. Its own states have the same form."""
    position, saved = state.get("rows", 0), delivered_ends(state)
    delivered = [saved.get(key, 0) for key in range(len(node.boundaries or _DEFAULT_BOUNDARIES) + 1)]
    for block in stream:
        if not len(block):
            position += 1
            continue
        rows = np.arange(position, position + len(block)) >= np.take(delivered, _bucket_numbers(node, block))
        if rows.any():
            yield subset(numbered(block, position, delivered=delivered), np.flatnonzero(rows))
        position += len(block)
