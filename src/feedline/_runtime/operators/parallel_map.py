"""`map` on the user's threads or processes."""

from __future__ import annotations

import contextlib
import pickle
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from functools import partial
from typing import TYPE_CHECKING, Any

from feedline._columns.block import Block, Row
from feedline._columns.counter_rng import derive_seed
from feedline._plan import nodes as n
from feedline._runtime.operators.user_code import Outcome, as_blocks, call_on_rows
from feedline._runtime.stream import Context, Stream
from feedline._runtime.threads import Closed, ExecutionScope, Pending, ordered
from feedline._settings import settings
from feedline.errors import FeedlineError, Hint

if TYPE_CHECKING:
    from feedline._runtime.process_pool import ProcessPool

_SECONDS_A_CHUNK = 0.02
_Timed = tuple[list[Outcome], float]


def map_on_workers(node: n.Map, context: Context, stream: Stream) -> Stream:
    assert node.workers
    scope = context.scope
    processes = scope.shared(node, partial(_Processes, scope, node.function, node.workers)) if node.processes else None

    def submit(chunk: Block) -> Pending[_Timed]:
        if processes is not None:
            return processes.submit(context.epoch, chunk)
        return scope.pool(node, node.workers).submit(partial(_timed, node.function, chunk, scope))

    # One row at first, as a row may take seconds or make megabytes; then as many as keep the hand-over cheap.
    rows = 1
    chunks: deque[Block] = deque()
    no_job: Future[_Timed] = Future()  # Keeps the place of an error row among the jobs.
    no_job.set_result(([], 0.0))

    def jobs() -> Iterator[Pending[_Timed]]:
        for block in stream:
            start = 0
            while start < len(block) or not start:
                chunks.append(chunk := block.slice(start, start + rows))
                yield submit(chunk) if chunk.error is None else no_job
                start += max(len(chunk), 1)

    for outcomes, seconds in ordered(jobs(), 2 * node.workers):
        chunk = chunks.popleft()
        if chunk.error is not None:
            yield chunk
            continue
        blocks = list(as_blocks(chunk, outcomes))
        share = max(seconds / _SECONDS_A_CHUNK, sum(block.nbytes for block in blocks) / settings.block_bytes)
        rows = settings.block_rows or max(1, min(2 * rows, int(len(chunk) / share)))
        yield from blocks


def _timed(function: Callable[[Row], Any], chunk: Block, scope: ExecutionScope | None) -> _Timed:
    start = time.perf_counter()
    return list(call_on_rows(function, chunk, len(chunk), scope)), time.perf_counter() - start + 1e-9


class _Processes:
    """One pass's use of a pool."""

    def __init__(self, scope: ExecutionScope, function: Callable[[Row], Any], workers: int) -> None:
        from feedline._runtime.process_pool import borrow_pool  # Importing loky is slow.

        self._scope, self._function = scope, function
        # Keeps a job from following the pool into another pass. The garbage collector may close the scope within it.
        self._lock = threading.RLock()
        self._pool: ProcessPool | None = borrow_pool(function, workers)
        scope.on_close(self, self._give_back)

    def submit(self, epoch: int, chunk: Block) -> Pending[_Timed]:
        # The rows tell ranks apart, and a resumed pass from its beginning.
        key = derive_seed(epoch, *chunk.row_ids[:1].ravel().tolist())
        with _worker_deaths(self._scope), self._lock:
            if self._pool is None:
                raise Closed
            return _ProcessJob(self._scope, self._pool.submit(key, _work, Block(chunk.columns, chunk.row_ids)))

    def _give_back(self) -> None:
        with self._lock:
            pool, self._pool = self._pool, None
        if pool is not None:
            pool.give_back(self._function, self._scope.owner)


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
    def __init__(self, scope: ExecutionScope, future: Pending[tuple[list[Any], float]]) -> None:
        self._scope, self._future = scope, future

    def result(self) -> _Timed:
        with _worker_deaths(self._scope):
            outcomes, seconds = self._future.result()
        return [each.rebuild() if isinstance(each, _PackedError) else each for each in outcomes], seconds

    def cancel(self) -> None:
        """Left to run: loky fails when it shuts down with cancelled jobs."""


class WorkerTraceback(Exception):
    """Shows, as an error's cause, where it was raised in another process."""


class _PackedError:
    """An error with its traceback as text. Many errors do not survive pickling, so it is tried on each side."""

    def __init__(self, error: Exception) -> None:
        import cloudpickle

        self._summary, self._pickled = f"{type(error).__name__}: {error}", b""
        self._text = "".join(traceback.format_exception(error))
        with contextlib.suppress(Exception):
            self._pickled = cloudpickle.dumps(error)

    def rebuild(self) -> Exception:
        error: Exception = RuntimeError(self._summary)
        with contextlib.suppress(Exception):
            error = pickle.loads(self._pickled)
        error.__cause__ = WorkerTraceback("\n" + self._text)
        return error


def _work(function: Callable[[Row], Any], chunk: Block) -> tuple[list[Any], float]:
    outcomes, seconds = _timed(function, chunk, None)
    return [_PackedError(each) if isinstance(each, Exception) else each for each in outcomes], seconds
