"""Sources that can seek, and the arguments by which they choose their rows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import feedline as fl
from feedline.compat.mindspore.dataset._base import Dataset
from feedline.compat.mindspore.dataset.samplers import (
    DistributedSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
)
from feedline.compat.mindspore.dataset.samplers import Shuffle as Shuffle
from feedline.compat.mindspore.dataset.samplers import as_sampler as as_sampler


def select_sampler(
    num_samples: int | None, sampler: Any, shuffle: Any, num_shards: int | None, shard_id: int | None
) -> Sampler:
    """The sampler that a source's arguments come to. Rows are shuffled unless they say otherwise."""
    if (num_shards is None) != (shard_id is None):
        raise ValueError("num_shards and shard_id must be given together")
    if not isinstance(shuffle, bool | Shuffle | None):
        raise TypeError(f"shuffle must be a bool or a Shuffle; got {shuffle!r:.60}")
    if sampler is not None:
        if shuffle is not None or num_shards is not None or (num_samples is not None and isinstance(sampler, Sampler)):
            raise ValueError("a sampler cannot be given together with shuffle, num_shards, shard_id or num_samples")
        return as_sampler(sampler, num_samples)
    shuffle = True if shuffle is None else shuffle
    if num_shards is not None and shard_id is not None:
        return DistributedSampler(num_shards, shard_id, shuffle, num_samples)
    return RandomSampler(False, num_samples, shuffle) if shuffle else SequentialSampler(None, num_samples)


class MappableDataset(Dataset):
    """The rows of a native dataset that a sampler chooses."""

    def __init__(self, rows: fl.Dataset, columns: Sequence[str] | None, sampler: Sampler) -> None:
        super().__init__(columns=columns)
        self._rows, self.sampler = rows, sampler

    def _build(self) -> fl.Dataset:
        return self.sampler._sample(self._rows, self._seed(shared=self.sampler.is_sharded()))

    def is_shuffled(self) -> bool:
        return self.sampler.is_shuffled()

    def is_sharded(self) -> bool:
        return self.sampler.is_sharded()

    def use_sampler(self, new_sampler: Sampler | Iterable[int]) -> None:
        self.sampler = as_sampler(new_sampler)
        self._changed()

    def add_sampler(self, new_sampler: Sampler) -> None:
        new_sampler.add_child(self.sampler)
        self.use_sampler(new_sampler)
