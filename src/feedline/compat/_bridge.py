"""What both compat layers use to reach the engine, beyond its public methods."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from feedline import Dataset
from feedline._internal import Array, BlockStep, Column, ScanInput, Seed, properties, whole
from feedline._internal import nodes as n
from feedline.ext import Block

# The frameworks' take, skip and shard go by position alone. The native methods also guard and move them.


def take_rows(dataset: Dataset, count: int) -> Dataset:
    return Dataset(n.Take(dataset._plan, whole("count", count)))


def skip_rows(dataset: Dataset, count: int) -> Dataset:
    return Dataset(n.Skip(dataset._plan, whole("count", count)))


def shard_rows(dataset: Dataset, rank: int, world: int, even: Literal["pad", "exact"]) -> Dataset:
    rank, world = whole("rank", rank), whole("world", world, 1)
    if rank >= world:
        raise ValueError(f"rank must be from 0 to world - 1; got rank {rank} of {world}")
    return Dataset(n.Shard(dataset._plan, rank, world, even))


def pick(dataset: Dataset, positions: Callable[[int, int], Array]) -> Dataset:
    """The rows at `positions(length, epoch)`. A dataset that cannot seek is cached first."""
    return Dataset(n.Pick((dataset if properties.seekable(dataset._plan) else dataset.cache())._plan, positions))


def scan(
    dataset: Dataset, name: str, function: Callable[[ScanInput], Iterable[Block]], seed: Seed | None = None
) -> Dataset:
    """A stage that only one framework has. Saved states hold its name."""
    return Dataset(n.Scan(dataset._plan, function, name, seed))


def map_blocks(
    dataset: Dataset, name: str, function: Callable[[Block, ScanInput], Block], seed: Seed | None = None
) -> Dataset:
    """A `scan` that makes a row of each row, and passes errors on."""
    return scan(
        dataset, name, lambda rows: (function(each, rows) if each.error is None else each for each in rows), seed
    )


def replayed(dataset: Dataset) -> Dataset:
    """For a `scan` that keeps a value which cannot be saved."""
    return Dataset(n.Replay(dataset._plan))


@dataclass(frozen=True, eq=False)
class AddKeys(BlockStep):
    """Brings each row's random key, as a column, to a function that is called a row at a time."""

    random = True
    column: str
    text: str
    """What saved states call it."""
    unseeded: int | None = None
    """Where no seed decides its draws, a number that tells its function from others."""

    def apply(self, block: Block, keys: Array, out: Mapping[str, Array]) -> dict[str, Column]:
        return {**block.columns, self.column: keys}

    def __repr__(self) -> str:
        return self.text
