"""Doing the same for many files at once, with the results and the error that one after another would give."""

from __future__ import annotations

import itertools
import threading
import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from feedline._settings import settings

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

# Threads are added while each takes over 3 ms for a file. Quicker work would only fight for the GIL.
_TICK_SECONDS, _FILES_A_TICK = 0.015, 5
_GRACE_SECONDS = 2.0


class _Abandoned(BaseException):
    """Unwinds a thread whose result is no longer wanted."""


class _Worker(threading.Thread):
    abandoned = False


def stop_if_abandoned() -> None:
    """Each read of a `File` calls this, so that Ctrl-C or an error does not wait for other files to be read through."""
    if isinstance(thread := threading.current_thread(), _Worker) and thread.abandoned:
        raise _Abandoned


def for_each_file(function: Callable[[_Item], _Result], files: Iterable[_Item], at_once: int = 0) -> list[_Result]:
    """`list(map(function, files))`, on as many of this process's threads as it takes, or on `at_once` that wait."""
    items = list(files)
    most = min(len(items), at_once or settings.threads) if len(items) > 1 else 1
    if most == 1 or isinstance(threading.current_thread(), _Worker):
        return list(map(function, items))
    numbers, settled = itertools.count(), threading.Event()
    results: dict[int, _Result] = {}
    errors: dict[int, BaseException] = {}
    workers: list[_Worker] = []

    def work() -> None:
        try:
            while not errors and (number := next(numbers)) < len(items):
                stop_if_abandoned()
                results[number] = function(items[number])
        except BaseException as error:
            errors[number] = error
        # The first error counts only once every file before it is done.
        if all(each in results for each in range(min(errors.copy(), default=len(items)))):
            settled.set()

    try:
        wanted = most if at_once else 1
        while not settled.is_set():
            while len(workers) < wanted:
                workers.append(_Worker(target=work, name="feedline", daemon=True))
                workers[-1].start()
            before = len(results)
            settled.wait(_TICK_SECONDS if wanted < most else None)
            if len(results) - before < _FILES_A_TICK * wanted:
                wanted = min(2 * wanted, most)
    finally:
        for worker in workers:
            worker.abandoned = True
        deadline = time.monotonic() + _GRACE_SECONDS
        for worker in filter(_Worker.is_alive, workers):
            worker.join(max(deadline - time.monotonic(), 0))
    if errors:
        raise errors[min(errors.copy())]
    return [results[number] for number in range(len(items))]
