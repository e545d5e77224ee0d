"""Dealing rows by position, to ranks and to DataLoader workers. An error row holds a position like any row.

Rows are dealt in rounds, and a state stands at the end of one, so it is the same on every rank. The exception is the
step before a batch that is cut in two: each rank has one row left then, and "turn" says which rank's comes first.
"""

from __future__ import annotations

import dataclasses
from collections import deque
from collections.abc import Iterable
from functools import partial

import numpy as np

from feedline._columns.block import Block, CheckpointFn, State
from feedline._columns.column import Array
from feedline._columns.counter_rng import mix
from feedline._columns.row_ids import row_checksums
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._plan.fingerprint import digest, stages
from feedline._protocols.table import IndexedTable, Table
from feedline._runtime import tables
from feedline._runtime.dealing import Dealable, for_ranks
from feedline._runtime.operators.combining import draws_at_once
from feedline._runtime.operators.error_bypass import end_of_batch, is_end_of_batch
from feedline._runtime.operators.reading import walk_from
from feedline._runtime.operators.slicing import take
from feedline._runtime.stream import Agree, Context, Opener, OpenPlan, Stream, drop_rows, fixed, get, numbered, subset
from feedline.errors import PlanError


class _Dealing:
    """One rank's part in the dealing, from a state on."""

    def __init__(self, node: n.Shard, context: Context, state: State, redeals: bool = False) -> None:
        epoch = context.epoch
        start, self.stop = _position(node.start, epoch), _position(node.stop, epoch)
        self.dealt: int = get(state, "dealt", start)
        self.turn: int = get(state, "turn", 0)
        self.node = dataclasses.replace(node, rank=(node.rank - self.turn) % node.world)
        self._context = context
        self._at = {"at": [node.name, epoch]} if redeals else {}
        """For a later change of ranks or weights, which must find this state among the others."""

    def state(self, rounds: int) -> State:
        return {"dealt": self.dealt + rounds * self.node.world} | ({"turn": self.turn} if self.turn else {}) | self._at

    def stream_state(self, checkpoint: CheckpointFn, rounds: int, rows: int) -> State:
        return {"input": checkpoint(rows), "skip": self.node.world - 1 - self.node.rank, **self.state(rounds + rows)}

    def state_before_cut(self, rows: int) -> State:
        return {"dealt": self.dealt + rows - self.node.world, "turn": (self.turn + rows) % self.node.world} | self._at

    def reach(self, position: int) -> None:
        if self.node.site is not None or self._at:
            self._context.reach(self.node.name, (self._context.epoch, position))


def _position(progress: n.Progress, epoch: int) -> int:
    """How many rows of this epoch lie before that point."""
    return progress[1] if epoch == progress[0] else n.END * (epoch < progress[0])


def shard_table(table: Table, node: n.Shard, context: Context, state: State) -> Stream:
    dealing, walk = _Dealing(node, context, state, isinstance(table, Dealable)), partial(walk_from, node, context)
    table = for_ranks(table, node, context.epoch)
    if context.rendezvous is not None and node.site is not None:
        _require(context.rendezvous.agree(f"rows/{node.site}/{context.epoch}", str(table.length)), "rank")
    table = tables.first_rows(table, dealing.stop)
    share, rows = tables.sharded(table, dealing.node, dealing.dealt), max(table.length - dealing.dealt, 0)
    whole = share.length - properties.needs_cut(node, rows)

    def state_at(count: int) -> State:
        return dealing.state_before_cut(rows) if count == whole < share.length else dealing.state(count)

    yield from [end_of_batch()] * bool(dealing.turn)
    blocks = _in_pieces(walk(tables.first_rows(share, whole), 0, state_at), context.dealt_at_once)
    for block in (
        _as_drawn(blocks, dealing.dealt // node.world, context) if properties.contains(node, n.Mix) else blocks
    ):
        if len(block):
            dealing.reach(block.checkpoint(len(block))["dealt"] + node.world)
        yield block
    dealing.reach(n.END)
    if whole < share.length:
        yield end_of_batch()
        yield from walk(share, whole, state_at)


def _as_drawn(blocks: Stream, done: int, context: Context) -> Stream:
    """Blocks no longer than a mix makes them."""
    for block in blocks:
        yield from _in_pieces([block], -(-draws_at_once(done, context) // context.batch_hint) * context.batch_hint)
        done += len(block)


def _in_pieces(blocks: Iterable[Block], rows: int) -> Stream:
    """Blocks of at most that many rows, or as they are for 0."""
    for block in blocks:
        if 0 < rows < len(block):
            yield from (block.slice(start, start + rows) for start in range(0, len(block), rows))
        else:
            yield block


def shard_stream(open_input: Opener, node: n.Shard, context: Context, state: State) -> Stream:
    dealing = _Dealing(node, context, state)
    rank, world = dealing.node.rank, node.world
    if get(state, "ended") or dealing.dealt >= dealing.stop:
        return
    stream = drop_rows(open_input(get(state, "input")), get(state, "skip", dealing.dealt))
    if context.rendezvous is not None and node.site is not None and _may_differ(node.input):
        stream = compared(stream, context.rendezvous.agree, f"rows/{node.site}/{context.epoch}/{dealing.dealt}", "rank")
    # The last rows wait until it is known whether their round is whole, and whether a batch must be cut.
    waiting: deque[Block] = deque()
    most_waiting, seen, firsts = {"drop": 1, "steps": 2}.get(node.even, 0) * (world > 1), 0, []
    yield from [end_of_batch()] * bool(dealing.turn)
    for block in _in_pieces(stream, context.dealt_at_once * world):
        if not len(block):
            yield block
            continue
        block = block.slice(0, dealing.stop - dealing.dealt - seen)
        if node.even == "pad" and state is None and seen < world:
            firsts.append(block.slice(0, world - seen).copy())
        own, rounds = np.arange((rank - seen) % world, len(block), world), (seen + world - 1 - rank) // world
        seen += len(block)
        dealing.reach(dealing.dealt + seen + world)
        if len(own):
            block = subset(block, own)
            waiting.append(block.with_checkpoint(partial(dealing.stream_state, block.checkpoint, rounds)))
            yield from _all_but(waiting, most_waiting)
        if dealing.dealt + seen >= dealing.stop:
            break
    dealing.reach(n.END)
    last = [single for block in waiting for single in block.split_rows()]
    spare = seen % world
    if properties.needs_cut(node, seen):
        before = last[0].checkpoint(1)
        state = {**before, **dealing.state_before_cut(seen)}
        state["skip"] += state["dealt"] - before["dealt"]
        last[:1] = last[0].with_checkpoint(fixed(state)), end_of_batch()
    yield from last[:-1] if node.even == "drop" and rank < spare else last
    if node.even == "pad" and 0 < spare <= rank:
        start = firsts or list(take(open_input, world, None))
        singles = [single for block in start for single in block.split_rows()]
        yield singles[(rank - spare) % len(singles)].with_checkpoint(fixed({"ended": True}))


def _all_but(blocks: deque[Block], rows: int) -> Stream:
    while (spare := sum(map(len, blocks)) - rows) > 0:
        block = blocks.popleft()
        if spare < len(block):
            blocks.appendleft(block.slice(spare, len(block)))
        yield block.slice(0, spare)


def resumed(node: n.Resumed, context: Context, open_plan: OpenPlan, state: State) -> Stream:
    """The other ranks have no part in an earlier rank's pipeline, and its batches are made anew."""
    apart = dataclasses.replace(context, rendezvous=None, equal_steps=False, progress={})
    blocks = open_plan(node.input, apart, node.state if state is None else state)
    return (block for block in blocks if not is_end_of_batch(block))


def worker_seeks(node: n.WorkerShard) -> bool:
    """A shard that may cut a batch says so in its stream."""
    return properties.seekable(node.input) and not (isinstance(node.input, n.Shard) and node.input.even == "steps")


def worker_table(table: Table, node: n.WorkerShard) -> Table:
    def pick(rows: Array) -> Array:
        runs, within = np.divmod(rows, node.run)
        return (runs * node.workers + node.worker) * node.run + within  # type: ignore[no-any-return]

    return IndexedTable(table, node.share_of(table.length), pick)


def worker_stream(open_input: Opener, node: n.WorkerShard, context: Context, state: State) -> Stream:
    """A batch that is cut short ends its run."""
    done, stream = get(state, "rows", 0), open_input(get(state, "input"))
    if context.workers_agree is not None and _may_differ(node.input):
        name = digest([*stages(node.input), context.epoch, done])
        stream = compared(stream, context.workers_agree, name, "DataLoader worker")
    for block in stream:
        if is_end_of_batch(block):
            done += -done % node.run
        places = np.arange(done, done + len(block))
        if len(own := np.flatnonzero(places // node.run % node.workers == node.worker)):
            yield subset(numbered(block, done), own)
        elif is_end_of_batch(block) or (not len(block) and not node.worker):
            yield block
        done += len(block)


def _may_differ(node: n.Node) -> bool:
    return properties.has_generator(node) or properties.contains(node, n.DecidesRows | n.Flatten | n.Deferred)


def compared(stream: Stream, agree: Agree, name: str, who: str) -> Stream:
    """Check that others get the same rows in the same order, after 1, 2, 4 and so on of them, and at the end."""
    rows, total = 0, np.zeros(1, np.uint64)
    for block in stream:
        if len(block):
            totals = np.cumsum(mix(row_checksums(block.row_ids), np.arange(rows, rows + len(block)))) + total
            for power in range(rows.bit_length(), (rows + len(block)).bit_length()):
                _require(agree(f"{name}/{power}", str(totals[(1 << power) - rows - 1])), who)
            rows, total = rows + len(block), totals[-1:]
        yield block
    _require(agree(f"{name}/end", f"{rows} {total[0]}"), who)


def _require(agreed: bool, who: str) -> None:
    if not agreed:
        raise PlanError(
            f"each {who} takes its share of the same rows by position, but they got different rows, so some would be "
            "lost and others repeated",
            f"A function given to from_source must yield the same rows in the same order in every {who}: leave "
            "shuffling to shuffle(), and random changes to map()",
            "So must a filter() or skip_errors() before take(), skip(), split() or cache()",
        )
