"""`map` on the user's threads or processes."""

from __future__ import annotations

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from feedline._columns.block import Block, Row, scatter
from feedline._columns.counter_rng import derive_seed
from feedline._plan import nodes as n
from feedline._runtime.operators.user_code import Outcome, as_blocks, call_on_rows
from feedline._runtime.stream import Context, Stream, with_checkpoints
from feedline._runtime.threads import Closed, ExecutionScope, Pending, ordered
from feedline._settings import settings
from feedline.errors import FeedlineError, Hint

if TYPE_CHECKING:
    from feedline._runtime.process_pool import ProcessPool
    from feedline._runtime.worker_process import Call

_SECONDS_A_CHUNK = 0.02
# A block for each such row costs less than copying it.
_LARGE_ROW_BYTES = 256 << 10
_Timed = tuple[list[Outcome], float]


@dataclass(eq=False)
class RoundRobin:
    """Workers that take the rows in turn, so that what each one draws or keeps does not depend on timing."""

    pool: ProcessPool
    most_rows: int
    """For one job."""
    restarts: bool
    """Whether each repetition starts with the first worker. Otherwise its end takes a turn, as a row does."""
    turn: int = 0

    def open(self, node: n.Map, scope: ExecutionScope) -> RoundRobin:
        return self


def map_on_workers(node: n.Map, context: Context, stream: Stream) -> Stream:
    assert node.workers
    scope, workers = context.scope, node.workers
    turns: RoundRobin | None = node.round_robin and node.round_robin.open(node, scope)
    ways = workers if turns else 1
    if node.processes and not turns:
        borrowed = scope.shared(node, partial(_Borrowed, scope, node.function, workers))
    if turns and turns.restarts:
        turns.turn = 0

    def submit(part: Block, number: int) -> Pending[_Timed]:
        if turns:
            return _ProcessJob(scope, turns.pool, (turns.turn + number) % workers, context.epoch, part)
        if node.processes:
            return borrowed.submit(context.epoch, part)
        return scope.pool(node, workers).submit(partial(_timed, node.function, part, scope))

    # One row at first, as a row may take seconds or make megabytes; then as many as keep the hand-over cheap.
    rows = 1
    chunks: deque[tuple[Block, list[Block]]] = deque()
    no_job: Future[_Timed] = Future()  # Keeps the place of an error row among the jobs.
    no_job.set_result(([], 0.0))

    def jobs() -> Iterator[Pending[_Timed]]:
        for block in stream:
            start = 0
            while start < len(block) or not start:
                chunk = block.slice(start, start + rows * ways)
                chunks.append((chunk, parts := _dealt(chunk, ways)))
                yield from map(submit, parts, range(ways)) if chunk.error is None else [no_job]
                start += max(len(chunk), 1)
                if turns:
                    turns.turn += len(chunk)
        if turns:
            turns.turn += 1

    # A worker that must wait for its turn needs more jobs in hand.
    results = ordered(jobs(), (3 if turns else 2) * workers)
    for first in results:
        chunk, parts = chunks.popleft()
        if chunk.error is not None:
            yield chunk
            continue
        timed = [first, *(next(results) for _ in parts[1:])]
        blocks = [block for part, (outcomes, _) in zip(parts, timed) for block in as_blocks(part, outcomes)]
        seconds = max(seconds for _, seconds in timed)
        share = max(seconds / _SECONDS_A_CHUNK, sum(block.nbytes for block in blocks) / settings.block_bytes)
        rows = settings.block_rows or max(1, min(2 * rows, int(len(parts[0]) / share)))
        rows = min(rows, turns.most_rows) if turns else rows
        yield from blocks if len(parts) == 1 else _gathered(chunk, blocks, len(parts))


def _dealt(chunk: Block, ways: int) -> list[Block]:
    if (ways := min(ways, len(chunk))) <= 1:
        return [chunk]
    return [chunk.take(np.arange(number, len(chunk), ways)) for number in range(ways)]


def _gathered(chunk: Block, blocks: list[Block], ways: int) -> list[Block]:
    """Put what was made of the parts of a chunk back in its order."""
    places = np.argsort(np.arange(len(chunk)) % ways, kind="stable")
    if len(chunk) == ways or sum(block.nbytes for block in blocks) > len(chunk) * _LARGE_ROW_BYTES:
        rows = [row for block in blocks for row in block.split_rows()]
        blocks = [rows[row] for row in places.argsort().tolist()]
    else:
        blocks = scatter(blocks, places)
    return with_checkpoints(blocks, chunk.checkpoint)


def _timed(function: Callable[[Row], Any], chunk: Block, scope: ExecutionScope | None) -> _Timed:
    start = time.perf_counter()
    return list(call_on_rows(function, chunk, len(chunk), scope)), time.perf_counter() - start + 1e-9


class _Borrowed:
    """One pass's use of a pool."""

    def __init__(self, scope: ExecutionScope, function: Callable[[Row], Any], workers: int) -> None:
        from feedline._runtime.process_pool import borrow_pool  # Most programs need none of its imports.

        self._scope, self._function = scope, function
        # Keeps a job from following the pool into another pass. The garbage collector may close the scope within it.
        self._lock = threading.RLock()
        self._pool: ProcessPool | None = borrow_pool(function, workers)
        scope.on_close(self, self._give_back)

    def submit(self, epoch: int, chunk: Block) -> Pending[_Timed]:
        with self._lock:
            if self._pool is None:
                raise Closed
            return _ProcessJob(self._scope, self._pool, None, epoch, chunk)

    def _give_back(self) -> None:
        # A job that waits for room at a stuck worker holds the lock until the pool ends.
        free = self._lock.acquire(timeout=1)
        pool, self._pool = self._pool, None
        if free:
            self._lock.release()
        if pool is not None:
            pool.give_back(self._function, self._scope.owner) if free else pool.end()


@contextlib.contextmanager
def _worker_deaths(scope: ExecutionScope) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if scope.closed:
            raise Closed from None
        if not isinstance(error, BrokenExecutor):
            raise
        raise FeedlineError(
            "a worker process of map() died: it crashed, ran out of memory or was killed",
            Hint("No row has been lost, and the iterator's state_dict() resumes from here", "resume"),
        ) from error


class _ProcessJob:
    def __init__(self, scope: ExecutionScope, pool: ProcessPool, worker: int | None, epoch: int, chunk: Block) -> None:
        self._scope = scope
        # The rows tell ranks apart, and a resumed pass from its beginning.
        key = derive_seed(epoch, *chunk.row_ids[:1].ravel().tolist())
        with _worker_deaths(scope):
            self._call: Call[tuple[list[Any], float]] = pool.submit(worker, key, _work, chunk.columns, chunk.row_ids)

    def result(self) -> _Timed:
        with _worker_deaths(self._scope):
            outcomes, seconds = self._call.result()
        return [each if isinstance(each, tuple) else each.rebuild() for each in outcomes], seconds

    def cancel(self) -> None:
        """It has been sent, and is left to run."""


def _work(function: Callable[[Row], Any], columns: Any, row_ids: Any) -> tuple[list[Any], float]:
    from feedline._runtime.worker_process import PackedError

    outcomes, seconds = _timed(function, Block(columns, row_ids), None)
    return [PackedError(each) if isinstance(each, Exception) else each for each in outcomes], seconds
