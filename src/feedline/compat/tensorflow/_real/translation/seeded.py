"""The orders that TensorFlow's seeded shuffles give, so that a seeded program has the original's loss."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

import feedline as fl
from feedline._internal import Array, Seed, State, derive_seed
from feedline._internal import nodes as n
from feedline.compat.tensorflow._data.dataset import Dataset
from feedline.compat.tensorflow._data.rewrites import shuffled_early
from feedline.compat.tensorflow._ops import philox
from feedline.compat.tensorflow._real.numbering import Counter, Numbering

Seeds = tuple[int, int]
_ROWS_AT_ONCE = 1 << 16


def _words(seeds: Seeds, start: int, stop: int) -> Array:
    """A stretch of the 32-bit numbers that a pair of seeds gives."""
    state = np.array([[start // 4, seeds[1] % 2**64, seeds[0] % 2**64]], np.uint64)
    return philox.bits(state, stop - start + start % 4, np.dtype(np.uint32))[0, start % 4 :].astype(np.int64)


class _Order:
    """A Fisher-Yates shuffle in which each row may change places only with the `size` rows from it on."""

    def __init__(self, seeds: Seeds, size: int, saved: State) -> None:
        self._seeds, self._size, self._saved = seeds, size, saved
        self._ring: list[int] = []
        """The slot of each row in the window, at the row's place modulo `size`."""
        self._given = 0

    def slots(self, start: int, stop: int) -> Array:
        self._advance(start - self._size)
        return np.array(self._steps(stop - start), np.int64)

    def rest(self, rows: int, held: int) -> Array:
        self._advance(rows - held)
        first = self._given % self._size
        window = self._ring[first:] + self._ring[:first] or list(range(held))
        others = np.arange(held) + _words(self._seeds, self._given, rows) % np.arange(held, 0, -1)
        for place, other in enumerate(others.tolist()):
            window[place], window[other] = window[other], window[place]
        return np.array(window, np.int64)

    def saved(self) -> State:
        return self._saved

    def _advance(self, given: int) -> None:
        """After resuming."""
        while self._given < given:
            self._steps(min(given - self._given, _ROWS_AT_ONCE))

    def _steps(self, count: int) -> list[int]:
        ring = self._ring = self._ring or list(range(self._size))
        places = np.arange(self._given, self._given + count)
        others = (places + _words(self._seeds, self._given, self._given + count)) % self._size
        self._given += count
        slots = []
        for place, other in zip((places % self._size).tolist(), others.tolist()):
            slot = ring[other]
            ring[other] = ring[place]
            ring[place] = slot
            slots.append(slot)
        return slots


def shuffled(dataset: Any, buffer_size: int, seed: int, seed2: int, reshuffle: bool) -> Any:
    seeds, size = (int(seed), int(seed2)), int(buffer_size) if buffer_size > 0 else n.END

    def numbered(number: int, saved: State) -> _Order:
        first, second = _words(seeds, 2 * number, 2 * number + 2).tolist()
        return _Order((first, second), size, saved)

    counter = Counter(numbered)
    order = Numbering(counter) if reshuffle else lambda key, saved: _Order(seeds, size, None)
    stage = partial(
        n.BufferShuffle, seed=Seed(derive_seed(*seeds), every_epoch=not reshuffle), buffer=size, order=order
    )

    def make(rows: fl.Dataset) -> fl.Dataset:
        return shuffled_early(rows, lambda each: fl.Dataset(stage(each._plan)))

    result: Any = Dataset("Shuffle", lambda: dataset.element_spec, make, [dataset], random=reshuffle)
    result._counter = counter if reshuffle else None
    return result
