"""What the current thread is doing: running eagerly, tracing a function, or building a 1.x graph."""

from __future__ import annotations

import contextlib
import inspect
import os
import threading
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, Protocol

from feedline._internal import Arbitrary, derive_seed
from feedline.compat.tensorflow.errors import OperatorNotAllowedInGraphError


class Recorder(Protocol):
    def record(self, node: Any) -> Any:
        """Take a new node, and return the one to use."""

    def decide(self, predicate: Any) -> bool: ...
    def give_up(self, reason: str) -> None: ...


class Draws:
    """The keys of successive random operations."""

    def __init__(self, seed: int | None, *, as_traced: bool = False) -> None:
        """With `as_traced`, each place in the code is an operation of its own, as it would be in a trace."""
        self.seed, self._count, self._as_traced = seed, 0, as_traced
        self._uses: Counter[tuple[Any, ...]] = Counter()
        self._base = int.from_bytes(os.urandom(8), "little") if seed is None else seed

    def next_key(self) -> int:
        self._count += 1
        return derive_seed(self._base, self._count)

    def next_key_of(self, own_seed: int) -> int:
        """For an operation with its own seed, which is repeatable even where there is no global one."""
        callers = traceback.walk_stack(inspect.currentframe()) if self._as_traced else ()
        operation = own_seed, *((frame.f_code, frame.f_lasti) for frame, _ in callers)
        self._uses[operation] += 1
        return derive_seed(self.seed or 0, own_seed, self._uses[operation])


class _Thread(threading.local):
    recorder: Recorder | None = None
    draws: Draws | None = None
    """Set while user code runs on one row, which it does eagerly even in a 1.x program."""
    watch: Callable[[], contextlib.AbstractContextManager[None]] | None = None
    """Set while the program adds a stage, if real TensorFlow is installed. It notices that in the stage's functions."""


class _Process:
    graph_mode = False
    draws = Draws(None)
    real: Any = None
    """The module `_real.dispatch`, once the program has imported real TensorFlow."""


thread, process = _Thread(), _Process()


def symbolic() -> bool:
    return thread.recorder is not None or (process.graph_mode and thread.draws is None)


def next_key() -> int:
    """A key for an eager random operation, or a seed for an unseeded dataset. `tf.random.set_seed` fixes them."""
    return (thread.draws or process.draws).next_key()


def next_salt() -> int:
    """For user code that may be random. Where no seed decides it, a cache file made with another is reused."""
    draws = thread.draws or process.draws
    return Arbitrary(draws.next_key()) if draws.seed is None else draws.next_key()


def unseeded_keys() -> int:
    """How many keys `next_key` has given that no seed decides."""
    return (thread.draws or process.draws)._count if process.draws.seed is None else 0


@contextlib.contextmanager
def entered(recorder: Recorder | None, draws: Draws | None) -> Iterator[None]:
    outer = thread.recorder, thread.draws
    thread.recorder, thread.draws = recorder, draws
    try:
        yield
    finally:
        thread.recorder, thread.draws = outer


def eagerly(key: int, *, as_traced: bool = False) -> contextlib.AbstractContextManager[None]:
    """For user code that runs on one row: its random operations follow from the row's key."""
    return entered(None, Draws(key, as_traced=as_traced))


def decide(predicate: Any) -> bool:
    if thread.recorder is None:
        give_up("a symbolic tensor cannot be used as a Python bool; use tf.cond, or run it in a Session")
    return thread.recorder.decide(predicate)


def give_up(reason: str) -> NoReturn:
    if thread.recorder is not None:
        # Noted as well as raised, in case the function catches the error.
        thread.recorder.give_up(reason)
    raise OperatorNotAllowedInGraphError(reason)
