"""Seeds, and what the datasets that are built on one share."""

from __future__ import annotations

import os
from dataclasses import dataclass, field

from feedline._plan.epoch_counter import EpochCounter


class Cuts:
    """The rows at which `take` and `skip` have cut one reshuffled dataset."""

    def __init__(self) -> None:
        self.takes: set[int] = set()
        self.skips: set[int] = set()


class Seed:
    """A seed that the user chose, or one drawn once for them.

    Loading a state overwrites a drawn seed in place, so that every dataset built on it (the other part of a
    split, say) agrees with the run that saved the state.
    """

    def __init__(self, chosen: int | None, *, every_epoch: bool = False) -> None:
        self.drawn, self.agreed = chosen is None, False
        self.every_epoch = every_epoch
        """It gives the same order in every epoch."""
        self.value = int.from_bytes(os.urandom(6), "little") if chosen is None else chosen
        self.epochs = EpochCounter()
        self.cuts: set[Cuts] = set()

    def __repr__(self) -> str:
        return "None" if self.drawn else str(self.value)


@dataclass(frozen=True, eq=False)
class Draws:
    """Marks a random step of the native API, whose seeds `prepare` salts so that draws do not repeat by accident."""

    seeded: bool
    epochs: EpochCounter = field(default_factory=EpochCounter)
