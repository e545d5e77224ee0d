"""Steps in which the ranks hold consecutive rows, so that gathering them gives the dataset's order."""

from __future__ import annotations

import itertools
import pickle
from collections.abc import Iterator
from typing import Any

import numpy as np

from feedline._interop.shares import Sharing
from feedline._interop.steps import Steps
from feedline._interop.torch_pass import Snapshot
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._runtime import introspection
from feedline._runtime.distributed.schedule import cut_up


class OrderedSteps(Steps):
    """Every rank reads all the batches and keeps each `world`-th. The last few are cut up so that each gets one."""

    def __init__(self, loader: Any, sharing: Sharing, size: int | None) -> None:
        super().__init__(loader, sharing, size, _Packed if loader.num_workers else as_it_is)
        self._collate = loader.collate_fn
        self._even = sharing.even
        last = properties.beneath(self._own.sharing.whole, n.OneToOne | n.Epoch)
        if getattr(last, "drop_remainder", False) and sharing.even != "exact":
            self._even = "drop"
        self.remainder = 0
        """With even="pad", how many rows of the last step are not repeats."""

    def __len__(self) -> int:
        spare = {"drop": 0, "exact": self.ranks.world - 1 - self.ranks.rank}.get(self._even, self.ranks.world - 1)
        return (len(self.loader) + spare) // self.ranks.world

    def _batches(self) -> Iterator[tuple[Any, Snapshot | None]]:
        self._refuse_single_rows()
        for batch, snapshot in self._own_batches():
            batch = batch.unpacked() if isinstance(batch, _Packed) else batch
            self.sizes.append(_rows_in(batch))
            yield self._collate(batch), snapshot

    def _own_batches(self) -> Iterator[tuple[Any, Snapshot | None]]:
        rank, world, held = self.ranks.rank, self.ranks.world, []
        self.remainder = 0
        for each in self._read():
            held.append(each)
            # One whole step is held back, in case the last has too few rows to go round.
            if len(held) == 2 * world:
                yield held[rank][0], held[world - 1][1]
                del held[:world]
        last = [batch.unpacked() if isinstance(batch, _Packed) else batch for batch, _ in held]
        for batch in self._evened(last)[rank::world]:
            yield batch, None

    def _evened(self, batches: list[Any]) -> list[Any]:
        world, spare = self.ranks.world, len(batches) % self.ranks.world
        if self._even == "pad" and batches:
            return self._padded(batches)
        if not spare or self._even == "exact":
            return batches
        if self._even == "drop":
            return batches[:-spare]
        sizes, pieces = list(map(_rows_in, batches)), len(batches) + world - spare
        if sum(sizes) < pieces or not properties.batched(self._own.sharing.whole):
            raise properties.uneven("the last batches, which are too small to cut,", world)
        return [_part(batch, *each) for batch, bounds in zip(batches, cut_up(sizes, pieces)) for each in bounds]

    def _padded(self, batches: list[Any]) -> list[Any]:
        """The repeats come last, where `gather_for_metrics` takes them off."""
        spare = len(batches) % self.ranks.world
        self.remainder = sum(map(_rows_in, batches[-(spare or self.ranks.world) :]))
        return [*batches, *itertools.islice(itertools.cycle(batches), -spare % self.ranks.world)]

    def _refuse_single_rows(self) -> None:
        """At the start, where the length tells that the end could not be evened out."""
        plan = self._own.sharing.whole
        batch = properties.beneath(plan, n.OneToOne | n.Epoch)
        if self._even == "steps" and self.sized and (isinstance(batch, n.Batch) or not properties.batched(plan)):
            rows, size = (batch.input, batch.size) if isinstance(batch, n.Batch) else (plan, 1)
            if (count := introspection.length(rows)) < len(self) * self.ranks.world:
                raise properties.uneven(f"{count} rows, in batches of at most {size},", self.ranks.world)


def _rows_in(batch: Any) -> int:
    """The first axis that all its columns share, or 1 if there is none, so that it is never cut."""
    if isinstance(batch, list):
        return len(batch)
    lengths = {len(each) if isinstance(each, list) or np.ndim(each) else 1 for each in batch.values()}
    return max(lengths.pop(), 1) if len(lengths) == 1 else 1


def _part(batch: Any, start: int, stop: int) -> Any:
    if (start, stop) == (0, _rows_in(batch)):
        return batch
    return batch[start:stop] if isinstance(batch, list) else {name: each[start:stop] for name, each in batch.items()}


def as_it_is(batch: Any) -> Any:
    return batch


class _Packed:
    """A worker's batch as bytes. Sent as they are, the tensors of all its rows would each hold a file descriptor."""

    def __init__(self, batch: Any) -> None:
        self._pickled = pickle.dumps(batch)

    def unpacked(self) -> Any:
        return pickle.loads(self._pickled)
