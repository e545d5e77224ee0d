"""Dealing rows by position, to ranks and to DataLoader workers. A fault holds a position like any row.

Rows are dealt in rounds, and a state stands at the end of one, so it is the same on every rank. The exception is the
step before a batch that is cut in two: each rank has one row left then, and "turn" says which rank's comes first.
"""

from __future__ import annotations

import dataclasses
from collections import deque
from collections.abc import Callable
from functools import partial

import numpy as np

from feedline._columns.block import Block, CheckpointFn, State
from feedline._columns.column import Array
from feedline._columns.counter_rng import mix
from feedline._columns.row_ids import row_checksums
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._plan.fingerprint import digest, stages
from feedline._protocols.source import Table
from feedline._runtime.operators.error_bypass import end_of_batch, is_end_of_batch
from feedline._runtime.operators.slicing import Opener, subset, take
from feedline._runtime.stream import Agree, Context, Stream, counted_state, drop_rows, fixed, get
from feedline._runtime.tables import index_ops
from feedline.errors import PlanError

Walk = Callable[[Table, int, Callable[[int], State]], Stream]
"""Given a table, its first row and the state after a number of rows, the rest of its rows."""


class _Seat:
    """One rank's part in the dealing, from a state on."""

    def __init__(self, node: n.Shard, context: Context, state: State) -> None:
        epoch = context.epoch
        start, self.stop = _position(node.start, epoch), _position(node.stop, epoch)
        self.dealt: int = get(state, "dealt", start)
        self.turn: int = get(state, "turn", 0)
        self.node = dataclasses.replace(node, rank=(node.rank - self.turn) % node.world)
        self._context = context

    def state(self, rounds: int) -> State:
        return {"dealt": self.dealt + rounds * self.node.world} | ({"turn": self.turn} if self.turn else {})

    def state_before_cut(self, rows: int) -> State:
        return {"dealt": self.dealt + rows - self.node.world, "turn": (self.turn + rows) % self.node.world}

    def reach(self, position: int) -> None:
        if self.node.site is not None:
            self._context.reach(str(self.node.site), (self._context.epoch, position))


def _position(progress: n.Progress, epoch: int) -> int:
    """How many rows of this epoch lie before that point."""
    return progress[1] if epoch == progress[0] else n.END * (epoch < progress[0])


def shard_table(table: Table, node: n.Shard, context: Context, state: State, walk: Walk) -> Stream:
    seat = _Seat(node, context, state)
    if context.rendezvous is not None and node.site is not None:
        _require(context.rendezvous.agree(f"rows/{node.site}/{context.epoch}", str(table.length)), "rank")
    table = index_ops.first_rows(table, seat.stop)
    share, rows = index_ops.sharded(table, seat.node, seat.dealt), max(table.length - seat.dealt, 0)
    whole = share.length - properties.needs_cut(node, rows)

    def state_at(count: int) -> State:
        return seat.state_before_cut(rows) if count == whole < share.length else seat.state(count)

    yield from [end_of_batch()] * bool(seat.turn)
    for block in walk(index_ops.first_rows(share, whole), 0, state_at):
        if len(block):
            seat.reach(block.checkpoint(len(block))["dealt"] + node.world)
        yield block
    seat.reach(n.END)
    if whole < share.length:
        yield end_of_batch()
        yield from walk(share, whole, state_at)


def shard_stream(open_input: Opener, node: n.Shard, context: Context, state: State) -> Stream:
    seat = _Seat(node, context, state)
    rank, world = seat.node.rank, node.world
    if get(state, "ended") or seat.dealt >= seat.stop:
        return
    stream = drop_rows(open_input(get(state, "input")), get(state, "skip", seat.dealt))
    if context.rendezvous is not None and node.site is not None and _may_differ(node.input):
        stream = compared(stream, context.rendezvous.agree, f"rows/{node.site}/{context.epoch}/{seat.dealt}", "rank")
    # The last rows wait until it is known whether their round is whole, and whether a batch must be cut.
    waiting: deque[Block] = deque()
    most_waiting, seen, firsts = {"drop": 1, "steps": 2}.get(node.even, 0) * (world > 1), 0, []
    yield from [end_of_batch()] * bool(seat.turn)
    for block in stream:
        if not len(block):
            yield block
            continue
        block = block.slice(0, seat.stop - seat.dealt - seen)
        if node.even == "pad" and state is None and seen < world:
            firsts.append(block.slice(0, world - seen).copy())
        own, rounds = np.arange((rank - seen) % world, len(block), world), (seen + world - 1 - rank) // world
        seen += len(block)
        seat.reach(seat.dealt + seen + world)
        if len(own):
            block = subset(block, own)
            waiting.append(block.with_checkpoint(partial(_stream_state, seat, block.checkpoint, rounds)))
            yield from _all_but(waiting, most_waiting)
        if seat.dealt + seen >= seat.stop:
            break
    seat.reach(n.END)
    last = [single for block in waiting for single in block.singles()]
    spare = seen % world
    if properties.needs_cut(node, seen):
        before = last[0].checkpoint(1)
        state = {**before, **seat.state_before_cut(seen)}
        state["skip"] += state["dealt"] - before["dealt"]
        last[:1] = last[0].with_checkpoint(fixed(state)), end_of_batch()
    yield from last[:-1] if node.even == "drop" and rank < spare else last
    if node.even == "pad" and 0 < spare <= rank:
        start = firsts or list(take(open_input, world, None))
        singles = [single for block in start for single in block.singles()]
        yield singles[(rank - spare) % len(singles)].with_checkpoint(fixed({"ended": True}))


def _stream_state(seat: _Seat, checkpoint: CheckpointFn, rounds: int, rows: int) -> State:
    return {"input": checkpoint(rows), "skip": seat.node.world - 1 - seat.node.rank, **seat.state(rounds + rows)}


def _all_but(blocks: deque[Block], rows: int) -> Stream:
    while (spare := sum(map(len, blocks)) - rows) > 0:
        block = blocks.popleft()
        if spare < len(block):
            blocks.appendleft(block.slice(spare, len(block)))
        yield block.slice(0, spare)


def worker_table(table: Table, node: n.WorkerShard) -> Table:
    def pick(rows: Array) -> Array:
        runs, within = np.divmod(rows, node.run)
        return (runs * node.workers + node.worker) * node.run + within  # type: ignore[no-any-return]

    return index_ops.IndexedTable(table, properties.worker_length(node, table.length), pick)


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
            yield subset(block.with_checkpoint(partial(counted_state, block.checkpoint, done)), own)
        elif is_end_of_batch(block) or (not len(block) and not node.worker):
            yield block
        done += len(block)


def _may_differ(node: n.Node) -> bool:
    generators = any(source.runs_user_code and not source.seekable for source in properties.sources(node))
    return generators or properties.contains(node, n.Filter | n.FlatMap | n.SkipErrors)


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
            f"lost and others repeated. A function given to from_source must yield the same rows in the same order in "
            f"every {who}: leave shuffling to shuffle(), and random changes to map(). So must a filter() or "
            "skip_errors() before take(), skip(), split() or cache()"
        )
