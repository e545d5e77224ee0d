"""Steps in which the ranks hold consecutive rows, so that gathering them gives the dataset's order."""

from __future__ import annotations

import itertools
import pickle
from collections.abc import Iterator
from typing import Any

from feedline._interop.torch.iterator import LazyStateDict
from feedline._interop.torch.trainers.resumable_loader import ResumableLoader
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._runtime import introspection
from feedline._runtime.batches import batch_length, slice_batch
from feedline._runtime.distributed.schedule import cut_up


class OrderedLoader(ResumableLoader):
    """Every rank reads all the batches and keeps each `world`-th. The last few are cut up so that each gets one."""

    def __init__(self, given: Any, size: int | None) -> None:
        # A worker sends its batch as bytes, or the tensors of all its rows would each hold a file descriptor.
        super().__init__(given, size, pickle.dumps if given.num_workers else no_collation, replicated=True)
        self._unpack: Any = pickle.loads if given.num_workers else no_collation
        self._collate, self._even = given.collate_fn, self.original._spec.even
        last = properties.beneath(self.plan, n.KeepsRows)
        if isinstance(last, n.Batch | n.Bucket) and last.drop_remainder and self._even != "exact":
            self._even = "drop"
        self.remainder = 0
        """With even="pad", how many rows of the last step are not repeats."""

    def __len__(self) -> int:
        spare = {"drop": 0, "exact": self.ranks.world - 1 - self.ranks.rank}.get(self._even, self.ranks.world - 1)
        return (len(self.loader) + spare) // self.ranks.world

    def _batches(self) -> Iterator[tuple[Any, LazyStateDict | None]]:
        self._refuse_single_rows()
        for batch, state in self._own_batches():
            self.sizes.append(batch_length(batch))
            yield self._collate(batch), state

    def _own_batches(self) -> Iterator[tuple[Any, LazyStateDict | None]]:
        rank, world, held = self.ranks.rank, self.ranks.world, []
        self.remainder = 0
        for each in self._read():
            held.append(each)
            # One whole step is held back, in case the last has too few rows to go round.
            if len(held) == 2 * world:
                yield self._unpack(held[rank][0]), held[world - 1][1]
                del held[:world]
        for batch in self._evened([self._unpack(batch) for batch, _ in held])[rank::world]:
            yield batch, None

    def _evened(self, batches: list[Any]) -> list[Any]:
        world, spare = self.ranks.world, len(batches) % self.ranks.world
        if self._even == "pad" and batches:
            return self._padded(batches)
        if not spare or self._even == "exact":
            return batches
        if self._even == "drop":
            return batches[:-spare]
        sizes, slices = list(map(batch_length, batches)), len(batches) + world - spare
        if sum(sizes) < slices or not properties.batched(self.plan):
            raise properties.uneven("the last batches, which are too small to cut,", world)
        return [slice_batch(batch, *each) for batch, bounds in zip(batches, cut_up(sizes, slices)) for each in bounds]

    def _padded(self, batches: list[Any]) -> list[Any]:
        """The repeats come last, where `gather_for_metrics` takes them off."""
        spare = len(batches) % self.ranks.world
        self.remainder = sum(map(batch_length, batches[-(spare or self.ranks.world) :]))
        return [*batches, *itertools.islice(itertools.cycle(batches), -spare % self.ranks.world)]

    def _refuse_single_rows(self) -> None:
        """At the start, where the length tells that the end could not be evened out."""
        plan = self.plan
        batch = properties.beneath(plan, n.KeepsRows)
        if self._even == "steps" and self.sized and (isinstance(batch, n.Batch) or not properties.batched(plan)):
            rows, size = (batch.input, batch.size) if isinstance(batch, n.Batch) else (plan, 1)
            if (count := introspection.length(rows)) < len(self) * self.ranks.world:
                raise properties.uneven(f"{count} rows, in batches of at most {size},", self.ranks.world)


def no_collation(batch: Any) -> Any:
    return batch
