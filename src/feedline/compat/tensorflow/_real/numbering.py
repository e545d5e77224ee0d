"""TensorFlow numbers the passes over a seeded shuffle, and the number decides the order.

An iterator takes a number when it is made, even if it is never read, and so does each repetition that it starts.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator
from typing import Any

from feedline._internal import State
from feedline._internal import nodes as n

_NUMBERS_SAVED = 4096


class Counter:
    """Of one shuffle. `order` is given a number, and what to save."""

    def __init__(self, order: Callable[[int, State], n.BufferOrder]) -> None:
        self.order, self.upcoming = order, 0
        self.unsettled: weakref.WeakSet[Any] = weakref.WeakSet()
        """Passes that may have started repetitions since they last told so."""
        self.restores = 0
        self.in_cache: int | None = None
        """The number of the pass that a cache holds. After a restore, the cache is filled from that pass again."""

    def settle(self) -> None:
        for each in list(self.unsettled):
            each.settle()

    def take(self, count: int) -> int:
        self.upcoming += count
        return self.upcoming - count


class Numbering:
    """The numbers in one pass. Reading ahead takes none from the counter, so it cannot change a later pass."""

    def __init__(self, counter: Counter, name: int = 0, reserved: int = 0, *, cached: bool = False) -> None:
        self._cached = cached
        self.counter, self._name, self._restores = counter, name, counter.restores
        self._first = self._next = counter.take(reserved) if reserved else None
        self._numbers: dict[int, int] = {}
        """By the engine's seed for the repetition."""

    def __call__(self, key: int, saved: State) -> n.BufferOrder:
        if key not in self._numbers:
            if self._next is None:
                self._first = self._next = self._take()
            self._numbers[key], self._next = self._next, self._next + 1
        return self.counter.order(self._numbers[key], [self._name, self._numbers[key]])

    def _take(self) -> int:
        counter = self.counter
        if not self._cached:
            return counter.take(1)
        if counter.in_cache is None or not counter.restores:
            counter.in_cache = counter.take(1)
        return counter.in_cache

    @property
    def has_repeated(self) -> bool:
        return len(self._numbers) > 1

    def settle(self, position: Callable[[], State] | None, repeats: int) -> None:
        """Count the repetitions up to the pass's position, or all if it has ended.

        After the last of a finite number of `repeats`, TensorFlow makes one more iterator.
        """
        if self._first is None or self._next is None or self._restores != self.counter.restores:
            return
        reached = self._next
        if position is not None and reached > self._first + 1:
            reached = 1 + max((number for name, number in orders(position()) if name == self._name), default=0)
        self.counter.upcoming = max(self.counter.upcoming, reached + (1 < repeats <= reached - self._first))

    def saved(self) -> list[Any]:
        numbers = list(self._numbers.items())[-_NUMBERS_SAVED:]
        return [self.counter.upcoming, self.counter.in_cache, self._first, self._next, numbers]

    def restore(self, saved: list[Any]) -> None:
        self.counter.upcoming, self.counter.in_cache, self._first, self._next, numbers = saved
        self._numbers = dict(numbers)
        self._restores = self.counter.restores = self.counter.restores + 1


def orders(state: State) -> Iterator[list[int]]:
    """The name and the number of each shuffle that is open at a position."""
    if isinstance(state, dict) and "order" in state:
        yield state["order"]
    for part in state.values() if isinstance(state, dict) else state if isinstance(state, list | tuple) else ():
        yield from orders(part)
