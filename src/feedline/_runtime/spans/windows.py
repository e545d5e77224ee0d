"""The windows that a pass holds in memory, and loading them on several threads."""

from __future__ import annotations

import itertools
import threading
import weakref
from collections import deque
from collections.abc import Callable, Hashable
from typing import TypeAlias

from feedline._protocols.table import Held, Table
from feedline._runtime.threads import Closed, ExecutionScope

# The window that is being read, the next, and the one before if some of its rows were left to others.
_MOST_WINDOWS = 3
_POLL_SECONDS = 0.1


class Window:
    """Whoever needs it runs its jobs too, and so waits only for those that are running."""

    def __init__(self, held: Held, unread: int, scope: ExecutionScope) -> None:
        self.unread, self._readers = unread, itertools.count()
        self._table, self._jobs, self._scope = held.table, deque(held.jobs), scope
        self._error: BaseException | None = None
        self._changed, self._unfinished = threading.Condition(), len(held.jobs)
        # Whoever waits is the last of the cores.
        threads = held.at_once or scope.cores - 1
        for _ in range(min(threads, len(held.jobs))):
            scope.pool(("windows", threads), threads).submit(self._work)

    def _work(self) -> None:
        while self._error is None and not self._scope.closed:
            with self._changed:
                if not self._jobs:
                    return
                job = self._jobs.popleft()
            try:
                job()
            except BaseException as error:
                self._error = error
            del job
            with self._changed:
                self._unfinished -= 1
                if not self._unfinished or self._error is not None:
                    self._changed.notify_all()

    def leads(self) -> bool:
        """True once, for the reader that is to start the next window."""
        return next(self._readers) == 0

    def loaded(self) -> Table:
        self._work()
        with self._changed:
            while self._unfinished and self._error is None:
                if self._scope.closed:
                    raise Closed
                self._changed.wait(_POLL_SECONDS)
        if self._error is not None:
            raise self._error
        return self._table


_Kept: TypeAlias = tuple[float, dict[Hashable, Window]]


class WindowCache:
    """Those of all the shuffles of a pass. A window leaves once its rows have been read.

    A DataLoader's worker reads only some. Then it leaves for newer ones of its own shuffle, or of later shuffles, such
    as those of the next repetitions.
    """

    def __init__(self, scope: ExecutionScope) -> None:
        self._scope, self._lock = scope, threading.Lock()
        self._shuffles: weakref.WeakKeyDictionary[object, _Kept] = weakref.WeakKeyDictionary()
        """The latest to be read comes last."""

    def find(self, shuffle: object, key: Hashable) -> Window | None:
        with self._lock:
            if (kept := self._shuffles.pop(shuffle, None)) is None:
                return None
            self._shuffles[shuffle] = kept
            return kept[1].get(key)

    def load(self, shuffle: object, share: int, key: Hashable, hold: Callable[[], Held], unread: int) -> Window:
        """Start loading, unless that has begun. The shuffle is one of `share` that are read side by side."""
        with self._lock:
            _, windows = self._shuffles.setdefault(shuffle, (1 / share, {}))
            if key not in windows:
                while len(windows) >= _MOST_WINDOWS:
                    del windows[next(iter(windows))]
                while sum(weight for weight, _ in self._shuffles.values()) > 2.001:
                    del self._shuffles[next(each for each in self._shuffles if each is not shuffle)]
                windows[key] = Window(hold(), unread, self._scope)
            return windows[key]

    def note_read(self, shuffle: object, key: Hashable, window: Window, rows: int) -> None:
        with self._lock:
            window.unread -= rows
            if window.unread <= 0 and shuffle in self._shuffles:
                self._shuffles[shuffle][1].pop(key, None)
