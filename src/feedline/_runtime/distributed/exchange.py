"""Giving all ranks the same number of steps, where only running the pipeline tells how many batches each makes.

In each round, ranks tell each other of the batches that they have made ahead, with the state after each. A rank that
has run out gets batches from the one that holds most. Every rank learns every position, so one state resumes all.
"""

from __future__ import annotations

import json
import math
import pickle
import threading
import zlib
from collections import deque
from collections.abc import Generator
from concurrent.futures import Future

import numpy as np

from feedline._columns.block import Block, CheckpointFn, State
from feedline._columns.row_ids import file_id, make_row_ids
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._runtime.batches import part_of, rows_in
from feedline._runtime.distributed.rendezvous import Rendezvous
from feedline._runtime.distributed.schedule import BatchSlice, HeldBatch, Schedule, Step
from feedline._runtime.stream import Context, Opener, Stream, fixed, get, nested
from feedline.errors import FeedlineError

_BATCHES_AHEAD, _ROWS_AHEAD, _BYTES_AHEAD = 16, 256, 64 << 20
_MOST_STEPS_BEFORE_MEETING = 1024
# A trainer's first step would hold this rank until the late ones come. A rank with no batch cannot take that step, and
# a DataLoader's worker could run through a short share before it, so they wait longer.
_FEW_BATCHES, _SECONDS_WITH_FEW_BATCHES = 12, 30.0


def exchange(node: n.Exchange, context: Context, open_input: Opener, state: State) -> Stream:
    stream, rendezvous = open_input(get(state, "input")), context.rendezvous
    if not isinstance(rendezvous, Rendezvous):
        return map(nested, stream)
    if rendezvous.exchanging:
        raise FeedlineError(
            "this pass was interrupted while the ranks were passing batches to each other, so it cannot go on by "
            "itself",
            "No row has been lost: load this rank's state_dict() on every rank",
        )
    rendezvous.exchanging = True
    return _Exchange(node, context, rendezvous, stream, get(state, "input")).run()


class _Exchange:
    def __init__(
        self, node: n.Exchange, context: Context, rendezvous: Rendezvous, stream: Stream, start: State
    ) -> None:
        self._context, self._rendezvous, self._stream, self._rank = context, rendezvous, stream, rendezvous.rank
        self._scope, self._batched = context.scope, properties.batched(node)
        self._schedule = Schedule(rendezvous.world, node.even, self._batched, context.loader_batch)
        self._start, self._positions = start, [start] * rendezvous.world
        self._passed = [0] * rendezvous.world
        """How many batches of each rank have been delivered, by anyone."""
        self._progress: dict[str, list[int]] = {}
        self._ready: deque[Block] = deque()
        self._held: dict[int, Block] = {}
        self._bytes = 0
        self._unannounced: list[HeldBatch] = []
        self._error_rows: deque[tuple[int, Block]] = deque()
        self._made, self._ended, self._rounds, self._step, self._early = 0, False, 0, 0, 0

    def run(self) -> Stream:
        yield from self._fill()
        if (steps := (yield from self._first_round())) is None:
            yield from self._alone()
            return
        while True:
            for step in steps:
                yield from self._deliver(step)
                # One at a time, so that the stages before this work evenly.
                yield from self._make() if self._wants(2) else ()
            finished = all(self._schedule.ended) and not any(self._schedule.queues)
            if finished or self._rank not in self._schedule.taking_part:
                break
            yield from self._fill()
            steps = self._round()
        yield from self._errors_before(self._made + 1)

    def _wants(self, rounds: int) -> bool:
        ahead = rounds * (_BATCHES_AHEAD if self._batched else _ROWS_AHEAD)
        held = len(self._held)
        return not self._ended and (held < self._schedule.wanted or (held < ahead and self._bytes < _BYTES_AHEAD))

    def _fill(self) -> Stream:
        while self._wants(1):
            yield from self._make()

    def _make(self) -> Stream:
        """Hold one more batch, and yield the skipped rows before it."""
        while not self._ready:
            if (block := next(self._stream, None)) is None:
                self._ended = True
                return
            self._ready += block.split_rows()
            if not len(block):
                yield block
        block = self._ready.popleft()
        if block.error is not None:
            self._error_rows.append((self._made, block))
            return
        rows = rows_in(block) if self._batched else 1
        self._unannounced.append(HeldBatch(self._made, self._rank, rows, block.checkpoint(1)))
        self._held[self._made] = block
        self._made, self._bytes = self._made + 1, self._bytes + block.nbytes

    def _release(self, number: int) -> Block:
        block = self._held.pop(number)
        self._bytes -= block.nbytes
        return block

    def _first_round(self) -> Generator[Block, None, list[Step] | None]:
        """Until the others come, deliver this rank's own batches: they may be late, or it may be reading alone.

        A late rank needs this one's answer while this one waits for it in the trainer, so a thread gives that.
        None if the others have been given up.
        """
        rendezvous, scope = self._rendezvous, self._scope
        runs_ahead = self._context.workers_agree is not None
        if self._ended and len(self._held) <= _FEW_BATCHES * runs_ahead:
            rendezvous.wait(scope, _SECONDS_WITH_FEW_BATCHES)
        if rendezvous.met():
            return self._round()
        turn, over = threading.Lock(), threading.Event()
        answer: Future[list[Step]] = Future()

        def take_part() -> None:
            try:
                rendezvous.wait(scope, math.inf, until=over.is_set)
                with turn:
                    answer.set_result(self._round() if rendezvous.met() else [])
            except BaseException as error:
                answer.set_exception(error)

        scope.start(take_part)
        try:
            while True:
                with turn:
                    if rendezvous.met():
                        break
                    blocks = list(self._fill())
                    goes_on = bool(self._held) and self._early < _MOST_STEPS_BEFORE_MEETING
                    blocks += self._own_next() if goes_on else ()
                    alone = not goes_on and rendezvous.go_on_alone()
                yield from blocks
                if alone:
                    return None
            return answer.result()
        finally:
            over.set()

    def _own_next(self) -> list[Block]:
        self._early += 1
        blocks = [row.with_checkpoint(fixed({"input": row.checkpoint(1)})) for row in self._pop_errors(self._early)]
        return [*blocks, nested(self._release(self._early - 1))]

    def _alone(self) -> Stream:
        while self._held:
            yield from self._own_next()
        yield from map(nested, self._pop_errors(self._made + 1))
        yield from map(nested, self._ready)
        yield from map(nested, self._stream)

    def _round(self) -> list[Step]:
        schedule, progress = self._schedule, self._context.progress
        self._progress = dict(self._progress)  # Earlier checkpoints hold the old one.
        news = [self._unannounced, self._ended, self._early, dict(progress), None if self._rounds else self._start]
        message, ranks = zlib.compress(json.dumps(news).encode(), 1), schedule.taking_part
        for rank, each in zip(ranks, self._rendezvous.gather(f"round {self._rounds}", message, ranks, self._scope)):
            items, schedule.ended[rank], schedule.early[rank], reached, start = json.loads(zlib.decompress(each))
            schedule.queues[rank] += (HeldBatch(*item) for item in items)
            self._positions[rank] = self._positions[rank] if self._rounds else start
            for name, point in reached.items():
                self._progress[name] = max(self._progress.get(name, point), point)
        self._unannounced, self._rounds, first = [], self._rounds + 1, schedule.steps
        steps = schedule.round()
        for number, step in enumerate(steps, first):
            for rank, part in enumerate(step):
                if part is not None and part.batch.rank == self._rank != rank:
                    batch = self._cut(self._held[part.batch.number], part)
                    self._rendezvous.send(f"step {number}/{rank}", pickle.dumps(batch.columns, pickle.HIGHEST_PROTOCOL))
        return steps

    def _cut(self, block: Block, part: BatchSlice) -> Block:
        return part_of(block, part.start, part.stop) if self._batched else block

    def _deliver(self, step: Step) -> Stream:
        items = sorted({part.batch[:2]: part.batch for part in step if part is not None}.values())
        own = [item.number for item in items if item.rank == self._rank]
        yield from self._errors_before(own[0] + 1 if own else 0)
        for item in items:
            self._positions[item.rank] = item.state
            self._passed[item.rank] += 1
        held = {number: self._release(number) for number in own if number in self._held}
        part, self._step = step[self._rank], self._step + 1
        if part is None or self._step <= self._early:
            return
        if part.batch.rank == self._rank:
            block = self._cut(held[part.batch.number], part)
        else:
            payload = self._rendezvous.receive(f"step {self._step - 1}/{self._rank}", part.batch.rank, self._scope)
            sender = file_id(f"a batch from rank {part.batch.rank}")
            block = Block(pickle.loads(payload), make_row_ids(sender, part.batch.rank, np.array([part.batch.number])))
        in_order = all(item.number < self._passed[item.rank] for item in items)
        yield block.with_checkpoint(self._checkpoint() if in_order else _no_state)

    def _checkpoint(self) -> CheckpointFn:
        positions = list(self._positions)
        return fixed({"input": positions[self._rank], "inputs": positions, "progress": self._progress})

    def _pop_errors(self, number: int) -> list[Block]:
        found = []
        while self._error_rows and self._error_rows[0][0] < number:
            found.append(self._error_rows.popleft()[1])
        return found

    def _errors_before(self, number: int) -> Stream:
        for row in self._pop_errors(number):
            yield row.with_checkpoint(self._checkpoint())


def _no_state(rows: int) -> State:
    raise FeedlineError("some ranks began this pass without the others, and no state can be saved for a few steps")
