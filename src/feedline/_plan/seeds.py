"""Seeds, and what the datasets that are built on one share: its count of epochs, and where it has been cut."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from feedline._columns.counter_rng import derive_seed

_MOST_FOLLOWED = 4


class EpochCounter:
    """The next epoch, for each part of the rows that later stages choose."""

    def __init__(self) -> None:
        self._next: dict[Hashable, int] = {}
        self._followed: dict[Hashable, list[Callable[[], int]]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {"_next": {part: self.get(part) for part in self._next}, "_followed": {}}

    def get(self, part: Hashable) -> int:
        return max([self._next.get(part, 0), *(upcoming() for upcoming in self._followed.get(part, ()))])

    def set(self, part: Hashable, epoch: int) -> None:
        self._next[part] = epoch
        self._followed.pop(part, None)

    def follow(self, part: Hashable, upcoming: Callable[[], int]) -> None:
        followed = self._followed.setdefault(part, [])
        followed += [upcoming] * (upcoming not in followed)
        oldest = followed.pop(0)() if len(followed) > _MOST_FOLLOWED else 0
        self._next[part] = max(self._next.get(part, 0), oldest)


class Cuts:
    """The rows at which `take` and `skip` have cut one reshuffled dataset."""

    def __init__(self) -> None:
        self.takes: set[int] = set()
        self.skips: set[int] = set()
        self.ranges: set[tuple[int, int]] = set()
        """The take and the skip that are the two ends of one slice."""
        self.strides: dict[int, set[int]] = {}
        """For each step of a slice, the first rows of those that have it, modulo the step."""


class Seed:
    """A seed that the user chose, or one drawn once for them.

    Loading a state overwrites a drawn seed in place, so that every dataset built on it (the other part of a
    split, say) agrees with the run that saved the state.
    """

    first_use: Seed | None = None
    """The seed that `used_again` made it from."""
    _earlier_uses = 0

    def __init__(self, chosen: int | None, *, every_epoch: bool = False) -> None:
        self.drawn, self.agreed = chosen is None, False
        self.every_epoch = every_epoch
        """It gives the same order in every epoch."""
        self.value = int.from_bytes(os.urandom(6), "little") if chosen is None else chosen
        self.epochs = EpochCounter()
        self.cuts: set[Cuts] = set()

    def used_again(self, times: int) -> Seed:
        """For a stage that a drop-in layer puts in one plan several times, each with an order of its own."""
        first, uses = self.first_use or self, self._earlier_uses + times
        seed = Seed(derive_seed(first.value, "again", uses))
        seed.first_use, seed._earlier_uses = first, uses
        return seed

    def __repr__(self) -> str:
        return "None" if self.drawn else str(self.value)


class PositionSeed(int):
    """The seed of a step that draws by what a `Numbered` stage has noted, and not by where the row came from."""


@dataclass(frozen=True, eq=False)
class Draws:
    """Marks a random step of the native API, whose seeds `prepare` salts so that draws do not repeat by accident."""

    seeded: bool
    epochs: EpochCounter = field(default_factory=EpochCounter)
    salted: bool = True
    """False if the step is meant to draw as those of other pipelines do."""
