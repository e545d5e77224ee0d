"""The engine's threads: a pool, an ordered window over it, and a stream that runs ahead of its reader.

Every thread belongs to one `ExecutionScope`, and ends when that closes. They are daemons, so that user code which never
returns cannot keep the interpreter from exiting.
"""

from __future__ import annotations

import atexit
import itertools
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property, partial
from queue import Empty, SimpleQueue
from typing import Any, Generic, NoReturn, Protocol, TypeVar

from feedline._runtime.buffer_pool import keep_buffers
from feedline._settings import settings

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

# How long closing waits for user code that is in the middle of a call.
_GRACE_SECONDS = 2.0


class Closed(BaseException):
    """Unwinds a background thread whose scope has closed."""


class Pending(Protocol[T_co]):
    def result(self) -> T_co: ...
    def cancel(self) -> object: ...


class ExecutionScope:
    """Holds one pass's threads and processes. The processes then wait for another pass, while `owner` lives."""

    def __init__(self, owner: object = None) -> None:
        self.owner = owner
        self.closed = False
        self.pid = os.getpid()
        self.open_files: weakref.WeakKeyDictionary[object, object] = weakref.WeakKeyDictionary()
        """What holds each table's files open. They close with the table, or sooner if a traceback keeps that alive."""
        self._threads: list[threading.Thread] = []
        self._shared: dict[Hashable, Any] = {}
        self._stoppers: dict[object, Callable[[], None]] = {}
        _open_scopes.add(self)

    @cached_property
    def cores(self) -> int:
        """Found on first use, as that takes half as long as a whole `ds[i]`, which has no need of it."""
        keep_buffers(self if self.owner is None else self.owner, cores := settings.threads)
        return cores

    @property
    def busy(self) -> bool:
        """Whether it has threads or processes."""
        return bool(self._stoppers)

    def pool(self, key: Hashable = None, size: int | None = None) -> Pool:
        """The engine's pool, or the one with the given key.

        Whoever waits for the engine's pool works too, so it has one thread fewer than there are cores. That saves
        waking a thread for most blocks.
        """
        return self.shared(key, lambda: Pool(self, size or self.cores - 1, helped=size is None))

    def shared(self, key: Hashable, make: Callable[[], T]) -> T:
        """Something made on first use, which then serves every repetition within the pass."""
        if key not in self._shared:
            self._shared.setdefault(key, make())
        return self._shared[key]  # type: ignore[no-any-return]

    def start(self, work: Callable[[], None]) -> None:
        thread = threading.Thread(target=work, name="feedline", daemon=True)
        thread.start()
        self._threads.append(thread)
        for ended in [thread for thread in self._threads if not thread.is_alive()]:
            if ended in self._threads:
                self._threads.remove(ended)

    def on_close(self, owner: object, stop: Callable[[], None]) -> None:
        self._stoppers[owner] = stop
        if self.closed:
            stop()

    def forget(self, owner: object) -> None:
        self._stoppers.pop(owner, None)

    def close(self) -> None:
        self.closed = True
        self.open_files.clear()
        # After a fork the threads and processes are the parent's, and their locks may be held for ever.
        if self.pid != os.getpid():
            return
        while self._stoppers:
            self._stoppers.popitem()[1]()
        deadline = time.monotonic() + _GRACE_SECONDS
        while self._threads:
            if (thread := self._threads.pop()) is not threading.current_thread():
                thread.join(max(0, deadline - time.monotonic()))
        self._shared.clear()


_open_scopes: weakref.WeakSet[ExecutionScope] = weakref.WeakSet()


@atexit.register
def _close_open_scopes() -> None:
    # A daemon that leaves native code while the interpreter shuts down can abort the process.
    for scope in list(_open_scopes):
        scope.close()


class _Job(Generic[T]):
    __slots__ = ("_done", "_error", "_help", "_value", "_work")

    def __init__(self, work: Callable[[], T], help: Callable[[], bool]) -> None:
        self._help = help
        self._work: Callable[[], T] | None = work
        self._error: BaseException | None = None
        self._done = threading.Lock()
        self._done.acquire()

    def execute(self, closed: bool) -> None:
        work, self._work = self._work, None
        try:
            if work is None or closed:
                # Raising it here would tie this thread's frames, and their blocks, to the job in a cycle.
                self._error = Closed()
            else:
                self._value = work()
        except BaseException as error:
            self._error = error
        self._done.release()
        if isinstance(self._error, KeyboardInterrupt) and threading.current_thread() is threading.main_thread():
            raise self._error

    def result(self) -> T:
        while self._done.locked() and self._help():
            pass
        self._done.acquire()
        if self._error is not None:
            raise self._error
        return self._value

    def cancel(self) -> None:
        self._work = None


class Pool:
    """Starts a thread for each job until it has `size` of them."""

    def __init__(self, scope: ExecutionScope, size: int, *, helped: bool) -> None:
        self.size, self._helped = size, helped
        self._scope = scope
        self._started = 0
        self._jobs: SimpleQueue[_Job[Any] | None] = SimpleQueue()
        scope.on_close(self, lambda: self._jobs.put(None))

    def submit(self, work: Callable[[], T]) -> Pending[T]:
        if self._scope.closed:
            raise Closed
        job = _Job(work, self.help)
        self._jobs.put(job)
        if self._started < self.size:
            self._started += 1
            self._scope.start(self._serve)
        return job

    def help(self) -> bool:
        """Run a waiting job on the caller's thread, which would otherwise sleep. False if there is none."""
        if not self._helped:
            return False
        try:
            job = self._jobs.get_nowait()
        except Empty:
            return False
        if job is None:
            self._jobs.put(None)
            return False
        job.execute(self._scope.closed)
        return True

    def _serve(self) -> None:
        while (job := self._jobs.get()) is not None:
            job.execute(self._scope.closed)
            del job
        self._jobs.put(None)


def ordered(pending: Iterable[Pending[T]], window: int) -> Iterator[T]:
    """Results in order, with up to `window` jobs under way. A failure to make a job comes after earlier results."""
    jobs: deque[Pending[T]] = deque()
    source = iter(pending)
    failure = None
    try:
        while True:
            try:
                while failure is None and len(jobs) < window and (job := next(source, None)) is not None:
                    jobs.append(job)
                    del job
            except Exception as error:
                failure = error
            if not jobs:
                break
            yield jobs.popleft().result()
    finally:
        for job in jobs:
            job.cancel()
    if failure is not None:
        raise failure


def in_parallel(
    scope: ExecutionScope, tasks: Iterable[Callable[[], T]], share: int = 1, least: int = 2, *, made_there: bool = False
) -> Iterator[T]:
    """Run the engine's tasks on its pool, in order, as one of `share` streams that do so at once.

    Two for each core are under way, fewer for a small share, and at least `least`. With `made_there`, each task is
    taken from `tasks` by the thread that runs it, so that what was read to make it is in that core's cache. Taking
    one must not wait for long.
    """
    tasks = iter(tasks)
    # The first runs here: it is wanted at once, and is often the only one.
    for task in tasks:
        yield task()
        del task
        if scope.cores > 1:
            break
    else:
        return
    window = max(least, 2, min(2 * scope.cores, 4 * scope.cores // share))
    if made_there:
        yield from _taken_in_turn(scope.pool(), tasks, window)
    else:
        yield from ordered((scope.pool().submit(task) for task in tasks), window)


def _taken_in_turn(pool: Pool, tasks: Iterator[Callable[[], T]], window: int) -> Iterator[T]:
    turn = threading.Lock()
    taken: deque[_Job[T]] = deque()

    def take_and_run() -> None:
        with turn:
            try:
                job = _Job(next(tasks), pool.help)
            except StopIteration:
                return
            except BaseException as error:
                job = _Job(partial(_raise, error), pool.help)
            taken.append(job)
        job.execute(closed=False)

    # Each of these that has ended has added one job to `taken`, unless there are no more.
    for _ in ordered((pool.submit(take_and_run) for _ in itertools.count()), window):
        if not taken:
            return
        yield taken.popleft().result()


def _raise(error: BaseException) -> NoReturn:
    raise error


class Prefetcher(Generic[T]):
    """Pulls items on a thread of its own, from the moment it is made, while their weights total under 1."""

    def __init__(self, scope: ExecutionScope, items: Iterator[T], weigh: Callable[[T], float]) -> None:
        self._scope = scope
        # `_changed` guards the four fields after it, and is notified whenever one changes.
        self._changed = threading.Condition()
        self._queue: deque[tuple[T, float]] = deque()
        self._weight = 0.0
        self._ended = False
        self._stopped = False
        self._error: BaseException | None = None
        scope.on_close(self, self.stop)
        scope.start(lambda: self._fill(items, weigh))

    def _fill(self, items: Iterator[T], weigh: Callable[[T], float]) -> None:
        try:
            for item in items:
                weight = weigh(item)
                with self._changed:
                    self._queue.append((item, weight))
                    del item
                    self._weight += weight
                    self._changed.notify_all()
                    self._changed.wait_for(lambda: self._stopped or self._weight < 0.999)
                    if self._stopped:
                        break
        except BaseException as error:
            self._error = error
        finally:
            getattr(items, "close", lambda: None)()
            with self._changed:
                self._ended = True
                self._changed.notify_all()

    def __iter__(self) -> Iterator[T]:
        try:
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._queue or self._ended or self._stopped)
                    if self._stopped:
                        raise Closed
                    if not self._queue:
                        break
                    item, weight = self._queue.popleft()
                    self._weight -= weight
                    self._changed.notify_all()
                yield item
                del item
            if self._error is not None:
                raise self._error
        finally:
            self.stop()

    def stop(self) -> None:
        if self._scope.pid != os.getpid():
            return
        self._scope.forget(self)
        with self._changed:
            self._stopped = True
            self._queue.clear()
            self._changed.notify_all()
