"""One worker process, and the way that calls and their results travel to and from it.

The parent needs no thread for it, so that further workers can be forked safely. Data goes through a file in memory,
and only its place through the pipe, which therefore never fills.
"""

from __future__ import annotations

import contextlib
import gc
import multiprocessing
import os
import pickle
import select
import signal
import sys
import tempfile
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

from feedline._core import empty

T = TypeVar("T")

# Each call under way has a slot of the file, which is sparse. Its result takes the same slot.
_SLOTS, _SLOT_BYTES = 4, 1 << 36
_SMALL_BYTES = 4096
_POLL_SECONDS = 0.1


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


def shared_file() -> Connection:
    """A file with no name, which cannot be left behind. A Connection is how a new process is handed an open file."""
    if hasattr(os, "memfd_create"):
        return Connection(os.memfd_create("feedline"))
    with tempfile.TemporaryFile() as file:
        return Connection(os.dup(file.fileno()))


def write_at(file: Connection, data: bytes | memoryview, offset: int) -> int:
    """Gives the offset after the data."""
    rest = memoryview(data)
    while rest:
        count = os.pwrite(file.fileno(), rest, offset)
        rest, offset = rest[count:], offset + count
    return offset


def read_at(file: Connection, offset: int, size: int) -> memoryview:
    data, done = empty(size).data, 0
    while done < size:
        done += os.preadv(file.fileno(), [data[done:]], offset + done)
    return data


def _store(file: Connection, start: int, value: object) -> tuple[int, int, int]:
    """Large arrays are written as they lie in memory, and then the pickle. Gives what `_load` needs."""
    places: list[tuple[int, int]] = []
    end = start

    def stays_in_pickle(buffer: pickle.PickleBuffer) -> bool:
        nonlocal end
        if (data := buffer.raw()).nbytes < _SMALL_BYTES:
            return True
        places.append((end, data.nbytes))
        end = write_at(file, data, end)
        return False

    pickled = pickle.dumps((cloudpickle.dumps(value, 5, stays_in_pickle), places))
    write_at(file, pickled, end)
    return start, end, len(pickled)


def _load(file: Connection, offset: int, size: int) -> Any:
    pickled, places = pickle.loads(read_at(file, offset, size))
    return pickle.loads(pickled, buffers=[read_at(file, *place) for place in places])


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
        self._file = shared_file()
        self._pipe, far_end = multiprocessing.Pipe()
        self.calls: deque[Call[Any]] = deque()
        self._sent = 0
        self._lock = threading.Lock()
        # Set while a message is under way, as Ctrl-C there would pair calls with the wrong results.
        self._broken = False
        serve = partial(_serve, far_end, self._file, os.getpid(), setup, environment)
        if fork:
            self._process = ForkProcess(target=serve)
        else:
            from loky.backend.process import LokyProcess  # Slow to import. It does not run the main script again.

            self._process = LokyProcess(target=serve, env=environment)
        with far_end:
            self._process.start()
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
                if len(self.calls) < _SLOTS:
                    place = _store(self._file, self._sent % _SLOTS * _SLOT_BYTES, (work, arguments))
                    self._broken = True
                    try:
                        self._pipe.send(place)
                    except OSError as error:
                        raise BrokenExecutor from error
                    self.calls.append(call := Call[T](self))
                    self._sent, self._broken = self._sent + 1, False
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
                _, offset, size = self._pipe.recv()
            except (EOFError, OSError) as error:
                raise BrokenExecutor from error
            try:
                value = _load(self._file, offset, size)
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
            self._file.close()
            self._lock.release()


def _serve(
    pipe: Connection, file: Connection, parent: int, setup: Callable[[], None], environment: dict[str, str]
) -> None:
    def leave_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    # Ctrl-C reaches the whole process group; the parent alone acts on it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Collecting what a fork has inherited would copy its pages, and run finalizers that are the parent's.
    gc.freeze()
    os.environ.update(environment)
    threading.Thread(target=leave_with_parent, daemon=True).start()
    setup()
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            start, offset, size = pipe.recv()
            try:
                work, arguments = _load(file, offset, size)
                place = _store(file, start, work(*arguments))
            except BaseException as error:
                place = _store(file, start, PackedError(error))
            # A worker ends by being killed, which would lose what it has printed.
            with contextlib.suppress(Exception):
                sys.stdout.flush()
            pipe.send(place)
