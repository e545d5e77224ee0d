"""Pools of worker processes, which serve one pass at a time and wait for the next."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import mmap
import os
import pickle
import signal
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import Future, wait
from multiprocessing.connection import Connection
from multiprocessing.util import Finalize
from typing import Any, TypeVar

import cloudpickle
from loky import ProcessPoolExecutor
from loky.backend.context import LokyContext
from loky.backend.process import LokyProcess

from feedline._columns.counter_rng import derive_seed
from feedline._runtime.worker_seeds import reseed_generators
from feedline._settings import settings
from feedline.errors import FeedlineError, Hint

T = TypeVar("T")

_MOST_IDLE_POOLS = 4
# How long the jobs of an abandoned pass may go on before it is cheaper to start new processes.
_DRAIN_SECONDS = 1.0

# Oldest first. Whoever pops a pool owns it. A lock would not do, as the garbage collector ends passes at any point.
_idle: dict[ProcessPool, bool] = {}
_versions = itertools.count(1)


class _Worker(LokyProcess):  # type: ignore[misc]
    def join(self, timeout: float | None = None) -> None:
        # As it exits, the child of a bare `os.fork` tries to join its parent's idle workers, which fails an assertion.
        with contextlib.suppress(AssertionError):
            super().join(timeout)


class _Context(LokyContext):  # type: ignore[misc]
    Process = _Worker


def borrow_pool(function: Callable[..., Any], workers: int) -> ProcessPool:
    """A pool for the caller alone, whose workers call the function as it is now."""
    try:
        pickled = cloudpickle.dumps(function)
    except Exception as error:
        raise FeedlineError(
            f"map cannot send its function to other processes: {error}",
            "Create what cannot be pickled inside the function",
            Hint("or use threads (processes=False)", "use_threads"),
        ) from error
    purpose = os.getpid(), id(function), workers
    pool = next((pool for pool in list(_idle) if pool.purpose == purpose and _idle.pop(pool, False)), None)
    if pool is not None and not (pool.inherited == _inheritance() and pool.is_healthy()):
        pool.end()
        pool = None
    pool = pool or ProcessPool(purpose, workers)
    try:
        pool.install(pickled)
    except BaseException:
        pool.end()
        raise
    return pool


def _inheritance() -> object:
    """What a process takes from its parent as it starts, and never again."""
    return dict(os.environ), os.getcwd(), list(sys.path)


class ProcessPool:
    def __init__(self, purpose: object, workers: int) -> None:
        self.purpose, self.inherited = purpose, _inheritance()
        # Jobs go to whichever worker is free, so a new function reaches them all through a file. It has no name, and
        # so cannot be left behind.
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._digest, self._version = b"", 0
        self._jobs = itertools.count()
        self._unfinished: set[Future[Any]] = set()
        self._interrupted = False
        self._watches: list[weakref.ref[Any]] = []
        share = os.environ.get("FEEDLINE_THREADS") or str(max(1, settings.threads // workers))
        self._executor = ProcessPoolExecutor(
            workers,
            context=_Context(),
            initializer=_start_worker,
            # A Connection is how multiprocessing hands an open file to a process as that starts.
            initargs=(Connection(os.dup(self._file.fileno())), os.getpid()),
            env={"FEEDLINE_THREADS": share},
        )
        # A child of multiprocessing, such as a spawned rank, skips `atexit` and waits for its own children. This runs
        # before that wait and before queues close (priority 10). It runs once, and never in a forked copy.
        self._shut_down = Finalize(None, self._stop_workers, exitpriority=20)
        self._wait_for_end = True

    def install(self, pickled: bytes) -> None:
        """Workers keep their copy of the function, and whatever it has loaded, for as long as its value is the same."""
        self._watches.clear()
        if (digest := hashlib.sha256(pickled).digest()) != self._digest:
            self._file.seek(0)
            self._file.write(pickled)
            self._file.truncate()
            self._file.flush()
            self._digest, self._version = digest, next(_versions)

    def submit(self, key: int, work: Callable[..., T], *arguments: Any) -> Future[T]:
        """Call `work(function, *arguments)`. If the worker has to load the function first, `key` helps to reseed it."""
        key = derive_seed(key, self._version, next(self._jobs))
        # Ctrl-C here can leave a job that is half submitted, or that nobody waits for.
        earlier, self._interrupted = self._interrupted, True
        future: Future[T] = self._executor.submit(_call, self._version, key, work, *arguments)
        self._unfinished.add(future)
        future.add_done_callback(self._unfinished.discard)
        self._interrupted = earlier
        return future

    def is_healthy(self) -> bool:
        try:
            return not self._interrupted and not self._executor.submit(int).result(_DRAIN_SECONDS)
        except Exception:  # A worker has died or hangs, or the interpreter is exiting.
            return False

    def give_back(self, *owners: object) -> None:
        """Keep the workers until any of the owners is dropped, if they soon have nothing left to do."""
        with contextlib.ExitStack() as unless_kept:
            unless_kept.callback(self.end)
            if wait(self._unfinished.copy(), _DRAIN_SECONDS).not_done or not self.is_healthy():
                return
            unless_kept.pop_all()
        for owner in owners:
            with contextlib.suppress(TypeError):  # It allows no weak reference.
                self._watches.append(weakref.ref(owner, self._dropped))
        _idle[self] = True
        for oldest in list(_idle)[:-_MOST_IDLE_POOLS]:
            if _idle.pop(oldest, False):
                oldest.end()

    def _dropped(self, _: object) -> None:
        if _idle.pop(self, False):
            # The garbage collector may call this on loky's own thread, which cannot wait for itself.
            self._wait_for_end = False
            self.end()

    def end(self) -> None:
        self._watches.clear()
        self._shut_down()

    def _stop_workers(self) -> None:
        self._executor.shutdown(self._wait_for_end, kill_workers=True)
        self._file.close()


# In a worker: the file that holds the function, and the version that was last loaded from it.
_file: Connection
_loaded: dict[int, Callable[..., Any]] = {}


def _start_worker(file: Connection, parent: int) -> None:
    def leave_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    global _file
    # Ctrl-C reaches the whole process group; the parent alone acts on it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=leave_with_parent, daemon=True).start()
    _file = file


def _call(version: int, key: int, work: Callable[..., T], *arguments: Any) -> T:
    if version not in _loaded:
        _loaded.clear()
        # Reading would move the offset, which all the processes share.
        with mmap.mmap(_file.fileno(), 0, access=mmap.ACCESS_READ) as pickled:
            function = pickle.loads(pickled)
        reseed_generators(function, key)
        _loaded[version] = function
    return work(_loaded[version], *arguments)
