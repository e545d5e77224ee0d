"""What both compat layers use to reach the engine, beyond its public methods."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Literal

from feedline import Dataset
from feedline._internal import Array, Block, ScanInput, seeds, seekable, whole
from feedline._internal import nodes as n
from feedline.errors import PlanError

# The frameworks' take, skip and shard go by position alone. The native methods also guard and move them.


def take_rows(dataset: Dataset, count: int) -> Dataset:
    return Dataset(n.Take(dataset._plan, whole("count", count)))


def skip_rows(dataset: Dataset, count: int) -> Dataset:
    return Dataset(n.Skip(dataset._plan, whole("count", count)))


def shard_rows(dataset: Dataset, rank: int, world: int, even: Literal["pad", "exact"]) -> Dataset:
    rank, world = whole("rank", rank), whole("world", world, 1)
    if rank >= world:
        raise ValueError(f"rank must be from 0 to world - 1; got rank {rank} of {world}")
    if world > 1 and any(seed.drawn for seed in seeds(dataset._plan)):
        raise PlanError("a shuffle before shard() has no seed, so the ranks' rows would overlap", "Give it a seed")
    return Dataset(n.Shard(dataset._plan, rank, world, even))


def pick(dataset: Dataset, positions: Callable[[int, int], Array]) -> Dataset:
    """The rows at `positions(length, epoch)`. A dataset that cannot seek is cached first."""
    return Dataset(n.Pick((dataset if seekable(dataset._plan) else dataset.cache())._plan, positions))


def scan(dataset: Dataset, name: str, function: Callable[[ScanInput], Iterable[Block]]) -> Dataset:
    """A stage that only one framework has. Saved states hold its name."""
    return Dataset(n.Scan(dataset._plan, function, name))


def replayed(dataset: Dataset) -> Dataset:
    """For a `scan` that keeps a value which cannot be saved."""
    return Dataset(n.Replay(dataset._plan))
