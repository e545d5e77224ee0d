"""One worker process, and the way that calls and their results travel to and from it.

The parent needs no thread for it, so that further workers can be forked safely. Data goes through shared memory,
and only its place through the pipe, which therefore never fills.
"""

from __future__ import annotations

import contextlib
import fcntl
import gc
import multiprocessing
import os
import pickle
import select
import signal
import stat
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.context import ForkProcess
from typing import Any, Generic, TypeVar

import cloudpickle
import numpy as np

from feedline._runtime.shared_memory import SharedSlots

T = TypeVar("T")

_MOST_CALLS = 4
_POLL_SECONDS = 0.1
_OPEN_FILES = "/proc/self/fd"


class WorkerTraceback(Exception):
    """Shows, as an error's cause, where it was raised in another process."""


class PackedError:
    """An error with its traceback as text. Many errors do not survive pickling, so it is tried on each side."""

    def __init__(self, error: BaseException) -> None:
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


class Call(Generic[T]):
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self.outcome: list[Any] = []

    def result(self) -> T:
        while not self.outcome:
            self._worker.collect(_POLL_SECONDS)
        if isinstance(value := self.outcome[0], PackedError):
            raise value.rebuild()
        return value  # type: ignore[no-any-return]


class Worker:
    """Runs calls in the order given, from any thread. Raises `BrokenExecutor` once the process is gone."""

    def __init__(self, setup: Callable[[], None], environment: dict[str, str], *, fork: bool) -> None:
        self._requests, self._results = SharedSlots(_MOST_CALLS), SharedSlots(_MOST_CALLS)
        self._pipe, far_end = multiprocessing.Pipe()
        self.calls: deque[Call[Any]] = deque()
        self._lock = threading.Lock()
        # Set while a message is under way, as Ctrl-C there would pair calls with the wrong results.
        self._broken = False
        serve = partial(_serve, far_end, self._requests, self._results, os.getpid(), setup, environment)
        if fork:
            self._process = ForkProcess(target=partial(_in_fork, serve))
        else:
            from loky.backend.process import LokyProcess  # Slow to import. It does not run the main script again.

            self._process = LokyProcess(target=serve, env=environment)
        # A daemon, such as a DataLoader's worker, may have no children lest it orphan them. Ours leave with it.
        own = multiprocessing.current_process()
        daemon, own._config["daemon"] = own.daemon, False  # type: ignore[attr-defined]
        try:
            with far_end:
                self._process.start()
        finally:
            own._config["daemon"] = daemon  # type: ignore[attr-defined]
        # As it exits, the child of a bare `os.fork` would otherwise try to join its parent's workers.
        multiprocessing.process._children.discard(self._process)  # type: ignore[attr-defined]

    def is_healthy(self) -> bool:
        with contextlib.suppress(BrokenExecutor):
            self.collect(0)
            return True
        return False

    def submit(self, work: Callable[..., T], *arguments: Any) -> Call[T]:
        while True:
            with self._lock:
                if self._broken:
                    raise BrokenExecutor
                if len(self.calls) < _MOST_CALLS:
                    self._broken = True
                    try:
                        place = self._requests.store((work, arguments))
                    except Exception:  # It cannot be pickled, and no slot has been used.
                        self._broken = False
                        raise
                    try:
                        self._pipe.send(place)
                    except OSError as error:
                        raise BrokenExecutor from error
                    self.calls.append(call := Call[T](self))
                    self._broken = False
                    return call
            self.collect(_POLL_SECONDS)

    def collect(self, seconds: float) -> None:
        """Take the next result, if it comes in that time."""
        ready = self._has_message(seconds)
        with self._lock:
            # The pipe alone cannot tell of a death, as the worker's own children hold it open too.
            if self._broken or not (ready or self._process.is_alive() or self._has_message(0)):
                raise BrokenExecutor
            if not self._has_message(0):
                return
            self._broken = True
            try:
                place = self._pipe.recv()
            except (EOFError, OSError) as error:
                raise BrokenExecutor from error
            try:
                value = self._results.load(*place)
            except Exception as error:
                value = PackedError(error)
            self.calls.popleft().outcome.append(value)
            self._broken = False

    def _has_message(self, seconds: float) -> bool:
        try:
            (poll := select.poll()).register(self._pipe, select.POLLIN)
        except OSError as error:  # It has been closed.
            raise BrokenExecutor from error
        return bool(poll.poll(seconds * 1000))

    def kill(self) -> None:
        if (pid := self._process.pid) and self._process.is_alive():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def close(self) -> None:
        """After `kill`."""
        self._process.join()
        # The garbage collector may call this within the lock. The files then close as they are dropped.
        if self._lock.acquire(timeout=_POLL_SECONDS):
            self._broken = True
            self._pipe.close()
            self._requests.close()
            self._results.close()
            self._lock.release()


def _in_fork(serve: Callable[[], None]) -> None:
    # A handler that saves a checkpoint must run in the parent alone.
    if callable(signal.getsignal(signal.SIGTERM)):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # Forks share the position in an open file, so a seek and a read would give another worker's bytes.
    for name in os.listdir(_OPEN_FILES) if os.path.isdir(_OPEN_FILES) else ():
        with contextlib.suppress(OSError):
            descriptor = int(name)
            flags = fcntl.fcntl(descriptor, fcntl.F_GETFL)
            if flags & os.O_ACCMODE == os.O_RDONLY and stat.S_ISREG(os.fstat(descriptor).st_mode):
                with open(f"{_OPEN_FILES}/{name}", "rb", buffering=0) as own:
                    own.seek(os.lseek(descriptor, 0, os.SEEK_CUR))
                    os.dup2(own.fileno(), descriptor, os.get_inheritable(descriptor))
    serve()


def _serve(
    pipe: Connection,
    requests: SharedSlots,
    results: SharedSlots,
    parent: int,
    setup: Callable[[], None],
    environment: dict[str, str],
) -> None:
    def leave_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    # Ctrl-C reaches the whole process group; the parent alone acts on it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Collecting what a fork has inherited would copy its pages, and run finalizers that are the parent's.
    gc.freeze()
    # Once glibc has freed a block this large, it keeps smaller ones. Otherwise each row's arrays get fresh pages.
    np.empty(31 << 20, np.uint8)
    # Another thread of the parent may have been drawing at the fork.
    np.random.get_bit_generator().lock._at_fork_reinit()  # type: ignore[attr-defined]
    os.environ.update(environment)
    threading.Thread(target=leave_with_parent, daemon=True).start()
    setup()
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            place = pipe.recv()
            try:
                work, arguments = requests.load(*place)
                place = results.store(work(*arguments))
            except BaseException as error:
                place = results.store(PackedError(error))
            # A worker ends by being killed, which would lose what it has printed.
            with contextlib.suppress(Exception):
                sys.stdout.flush()
            pipe.send(place)
