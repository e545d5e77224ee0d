"""Pools of worker processes. One that is borrowed serves a pass at a time, and waits for the next."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import pickle
import sys
import time
import weakref
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from functools import partial
from multiprocessing.util import Finalize
from typing import Any, TypeAlias, TypeVar

import cloudpickle

from feedline._columns.counter_rng import derive_seed
from feedline._runtime.shared_memory import SharedSlots
from feedline._runtime.worker_process import Call, Worker
from feedline._runtime.worker_seeds import reseed_generators
from feedline._settings import settings
from feedline.errors import FeedlineError, Hint

T = TypeVar("T")
Function: TypeAlias = Callable[..., Any]
Seeding: TypeAlias = Callable[[int, Function, int], None]
"""Called in a worker before it first uses a function: with its number, the function, and a key for that copy."""

_MOST_IDLE_POOLS = 4
# How long the jobs of an abandoned pass may go on before it is cheaper to start new processes.
_DRAIN_SECONDS = 1.0

# Oldest first. Whoever pops a pool owns it. A lock would not do, as the garbage collector ends passes at any point.
_idle: dict[ProcessPool, bool] = {}
_versions = itertools.count(1)


def borrow_pool(function: Function, workers: int) -> ProcessPool:
    """A pool for the caller alone, whose workers call the function as it is now."""
    pickled = _pickled(function, Hint("or use threads (processes=False)", "use_threads"))
    purpose = os.getpid(), id(function), workers
    pool = next((pool for pool in list(_idle) if pool.purpose == purpose and _idle.pop(pool, False)), None)
    if pool is not None and not (pool.inherited == _inheritance() and pool.is_healthy()):
        pool.end()
        pool = None
    pool = pool or ProcessPool(workers, _reseed)
    pool.purpose = purpose
    return pool.install(pickled)


def start_pool(function: Function, workers: int, seeding: Seeding, *, fork: bool) -> ProcessPool:
    """A new pool, which the caller must end. Forked workers see the whole program as it is now."""
    if fork:
        return ProcessPool(workers, seeding, function)
    pickled = _pickled(function, "or let the workers be forked")
    return ProcessPool(workers, seeding).install(pickled)


def _pickled(function: Function, alternative: str | Hint) -> bytes:
    try:
        return bytes(cloudpickle.dumps(function))
    except Exception as error:
        raise FeedlineError(
            f"map cannot send its function to other processes: {error}",
            "Create what cannot be pickled inside the function",
            alternative,
        ) from error


def _inheritance() -> object:
    """What a process takes from its parent as it starts, and never again."""
    return dict(os.environ), os.getcwd(), list(sys.path)


class ProcessPool:
    def __init__(self, workers: int, seeding: Seeding, forked_function: Function | None = None) -> None:
        self.purpose: object = None
        self.inherited = _inheritance()
        # Any other function reaches the workers through this.
        self._functions = SharedSlots(1)
        self._digest, self._place, self._version = b"", (0, 0), next(_versions)
        self._jobs = itertools.count()
        self._watches: list[weakref.ref[Any]] = []
        self._workers: list[Worker] = []
        # A child of multiprocessing, such as a spawned rank, skips `atexit` but runs this. It runs once, and never in
        # a forked copy.
        self._shut_down = Finalize(self, _stop, (self._workers, self._functions), exitpriority=20)
        share = {"FEEDLINE_THREADS": os.environ.get("FEEDLINE_THREADS") or str(max(1, settings.threads // workers))}
        for number in range(workers):
            setup = partial(_start_worker, self._functions, partial(seeding, number), forked_function)
            self._workers.append(Worker(setup, share, fork=forked_function is not None))

    def install(self, pickled: bytes) -> ProcessPool:
        """Workers keep their copy of the function, and whatever it has loaded, for as long as its value is the same."""
        self._watches.clear()
        if (digest := hashlib.sha256(pickled).digest()) != self._digest:
            self._place = self._functions.store(pickle.PickleBuffer(pickled))
            self._digest, self._version = digest, next(_versions)
        return self

    def submit(self, worker: int | None, key: int, work: Callable[..., T], *arguments: Any) -> Call[T]:
        """Have a worker, by default the least busy, call `work(function, *arguments)`. `key` helps to reseed it."""
        if worker is None:
            for each in self._workers:
                if each.calls:
                    each.collect(0)
        chosen = min(self._workers, key=lambda each: len(each.calls)) if worker is None else self._workers[worker]
        key = derive_seed(key, self._version, next(self._jobs))
        return chosen.submit(_call, self._version, self._place, key, work, *arguments)

    def is_healthy(self) -> bool:
        return self._shut_down.still_active() and all(worker.is_healthy() for worker in self._workers)

    def give_back(self, *owners: object) -> None:
        """Keep the workers until any of the owners is dropped, if they soon have nothing left to do."""
        with contextlib.ExitStack() as unless_kept:
            unless_kept.callback(self.end)
            if not (self._drain() and self.is_healthy()):
                return
            unless_kept.pop_all()
        for owner in owners:
            with contextlib.suppress(TypeError):  # It allows no weak reference.
                self._watches.append(weakref.ref(owner, self._dropped))
        _idle[self] = True
        for oldest in list(_idle)[:-_MOST_IDLE_POOLS]:
            if _idle.pop(oldest, False):
                oldest.end()

    def _drain(self) -> bool:
        deadline = time.monotonic() + _DRAIN_SECONDS
        with contextlib.suppress(BrokenExecutor):
            for worker in self._workers:
                while worker.calls and time.monotonic() < deadline:
                    worker.collect(0.05)
        return not any(worker.calls for worker in self._workers)

    def _dropped(self, _: object) -> None:
        if _idle.pop(self, False):
            self.end()

    def end(self) -> None:
        self._watches.clear()
        self._shut_down()


def _stop(workers: list[Worker], functions: SharedSlots) -> None:
    for worker in workers:
        worker.kill()
    for worker in workers:
        worker.close()
    functions.close()


def _reseed(number: int, function: Function, key: int) -> None:
    reseed_generators(function, key)


# In a worker: what it was started with, and the version of the function that it has loaded.
_given: tuple[SharedSlots, Callable[[Function, int], None], Function | None]
_loaded: dict[int, Function] = {}


def _start_worker(functions: SharedSlots, seeding: Callable[[Function, int], None], function: Function | None) -> None:
    global _given
    _given = functions, seeding, function
    _loaded.clear()


def _call(version: int, place: tuple[int, int], key: int, work: Callable[..., T], *arguments: Any) -> T:
    if version not in _loaded:
        _loaded.clear()
        functions, seeding, function = _given
        if function is None:
            function = pickle.loads(functions.load(*place))
        seeding(function, key)
        _loaded[version] = function
    return work(_loaded[version], *arguments)
