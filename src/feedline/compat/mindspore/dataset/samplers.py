"""Samplers. Each turns a seekable dataset into the rows that it chooses."""

from __future__ import annotations

import enum
import itertools
import operator
from collections.abc import Iterable, Sequence, Sized
from types import GeneratorType
from typing import Any

import numpy as np

import feedline as fl
from feedline._internal import Array, amounts, below, derive_seed, flag, random_permutation, uniform, whole
from feedline._internal import nodes as n
from feedline.compat._bridge import pick, shard_rows, skip_rows, take_rows
from feedline.compat.mindspore._failures import PipelineError, unsupported
from feedline.compat.mindspore.dataset._session import PerIterator, Session

__all__ = [
    "DistributedSampler", "IterSampler", "PKSampler", "RandomSampler", "Sampler", "SequentialSampler", "Shuffle",
    "SubsetRandomSampler", "SubsetSampler", "WeightedRandomSampler",
]  # fmt: skip


class Shuffle(str, enum.Enum):
    FALSE = "false"
    ADAPTIVE = "adaptive"
    GLOBAL = "global"
    PARTIAL = "partial"
    FILES = "files"
    INFILE = "infile"

    def __bool__(self) -> bool:
        return self is not Shuffle.FALSE


def permuted(items: Any, *seed: int) -> Any:
    """An array or a list, in the order that these numbers give together."""
    order = random_permutation(len(items), derive_seed(*seed))
    return items[order] if isinstance(items, np.ndarray) else [items[place] for place in order]


class Sampler:
    """A subclass yields row numbers from `__iter__`."""

    num_samples: int | None = None
    child_sampler: Sampler | None = None
    dataset_size = 0
    _shuffles = False

    def __init__(self, num_samples: int | None = None) -> None:
        self.num_samples = None if num_samples is None else whole("num_samples", num_samples)

    def add_child(self, sampler: Sampler) -> None:
        self.child_sampler = sampler

    def get_child(self) -> Sampler | None:
        return self.child_sampler

    def get_num_samples(self) -> int | None:
        return self.num_samples

    def get_shuffle_mode(self) -> Shuffle:
        return Shuffle.GLOBAL if self._shuffles else Shuffle.FALSE

    def is_shuffled(self) -> bool:
        return self._shuffles or (self.child_sampler is not None and self.child_sampler.is_shuffled())

    def reset(self) -> None:
        """Called after each epoch's row numbers have been drawn."""

    def is_sharded(self) -> bool:
        return self.child_sampler is not None and self.child_sampler.is_sharded()

    def _sample(self, rows: fl.Dataset, seed: int) -> fl.Dataset:
        if self.child_sampler is not None:
            rows = self.child_sampler._sample(rows, derive_seed(seed, "child"))
        rows = self._choose(rows, seed)
        return take_rows(rows, self.num_samples) if self.num_samples else rows

    def _choose(self, rows: fl.Dataset, seed: int) -> fl.Dataset:
        return pick(rows, _Positions(self, seed))

    def _positions(self, total: int, seed: int) -> Array:
        self.dataset_size = total
        # Some go on for ever, and leave the end of an epoch to `__len__`.
        drawn = itertools.islice(self, self._stated_length() or self.num_samples or None)  # type: ignore[call-overload]
        positions = np.fromiter(map(operator.index, drawn), np.int64)
        self.reset()
        return positions

    def _stated_length(self) -> int | None:
        return _capped_length(self, self.num_samples)

    def _is_users(self) -> bool:
        return type(self)._positions is Sampler._positions and type(self)._choose is Sampler._choose

    def _copy_for(self, session: Session) -> None:
        if self._is_users():
            session.copy_of(self)
        if self.child_sampler is not None:
            self.child_sampler._copy_for(session)


def _capped_length(items: object, most: int | None) -> int | None:
    return min(len(items), most or len(items)) if isinstance(items, Sized) else None


class _Positions(PerIterator):
    """A sampler's row numbers, for which it is asked once in each epoch."""

    pinned_stays = True

    def __init__(self, sampler: Sampler, seed: int, passed_over: int = 0) -> None:
        self._sampler, self._seed, self._passed_over = sampler, seed, passed_over
        self._latest: dict[tuple[int, int], Array] = {}
        self.__name__ = type(sampler).__name__

    def __call__(self, total: int, epoch: int) -> Array:
        if (total, epoch) not in self._latest:
            for _ in range(self._passed_over + 1):
                self._latest = {(total, epoch): self._sampler._positions(total, derive_seed(self._seed, epoch))}
            self._passed_over = 0
        return self._latest[total, epoch]

    def bind(self, node: n.Pick, session: Session) -> n.Node:
        if not self._sampler._is_users():
            return node
        if session.sizing and (length := self._sampler._stated_length()) is not None:
            return n.Pick(node.input, lambda total, epoch: np.broadcast_to(np.int64(0), length))
        sampler, before = session.copy_of(self._sampler), session.repetitions_before
        return n.Pick(node.input, session.kept(id(sampler), lambda: _Positions(sampler, self._seed, before)))


class IterSampler(Sampler):
    def __init__(self, sampler: Iterable[int], num_samples: int | None = None) -> None:
        super().__init__(num_samples)
        # An iterator would be empty after the first epoch.
        self.sampler = (
            list(itertools.islice(sampler, num_samples or None)) if isinstance(sampler, GeneratorType) else sampler
        )

    def __iter__(self) -> Any:
        return iter(self.sampler)

    def _stated_length(self) -> int | None:
        return _capped_length(self.sampler, self.num_samples)


def as_sampler(sampler: Sampler | Iterable[int], num_samples: int | None = None) -> Sampler:
    if isinstance(sampler, Sampler):
        return sampler
    if not (isinstance(sampler, Iterable) or hasattr(sampler, "__getitem__")):
        raise TypeError(f"a sampler must be a Sampler or an iterable of row numbers; got {sampler!r:.60}")
    return IterSampler(sampler, num_samples)


class SequentialSampler(Sampler):
    def __init__(self, start_index: int | None = None, num_samples: int | None = None) -> None:
        super().__init__(num_samples)
        self.start_index = 0 if start_index is None else whole("start_index", start_index)

    def _choose(self, rows: fl.Dataset, seed: int) -> fl.Dataset:
        if not self.start_index:
            return rows
        if not len(take_rows(rest := skip_rows(rows, self.start_index), 1)):
            raise PipelineError(f"start_index is {self.start_index}, but there are only {len(rows)} rows")
        return rest


class RandomSampler(Sampler):
    _shuffles = True

    def __init__(self, replacement: bool = False, num_samples: int | None = None, shuffle: Any = True) -> None:
        super().__init__(num_samples)
        if not shuffle or not isinstance(shuffle, bool | Shuffle):
            raise TypeError(f"a RandomSampler's shuffle must be a Shuffle other than FALSE; got {shuffle!r:.60}")
        self.replacement, self.shuffle = flag("replacement", replacement), shuffle

    def _choose(self, rows: fl.Dataset, seed: int) -> fl.Dataset:
        return super()._choose(rows, seed) if self.replacement else rows.shuffle(seed=seed)

    def _positions(self, total: int, seed: int) -> Array:
        return below(np.arange(min(self.num_samples or total, total)), seed, total)


class DistributedSampler(Sampler):
    def __init__(
        self, num_shards: int, shard_id: int, shuffle: Any = True, num_samples: int | None = None, offset: int = -1
    ) -> None:
        super().__init__(num_samples)
        self.num_shards, self.shard_id = whole("num_shards", num_shards, 1), whole("shard_id", shard_id)
        if shard_id >= num_shards:
            raise ValueError(f"shard_id must be from 0 to num_shards - 1; got {shard_id} of {num_shards}")
        if not isinstance(shuffle, bool | Shuffle):
            raise TypeError(f"shuffle must be a bool or a Shuffle; got {shuffle!r:.60}")
        if whole("offset", offset, -1) > num_shards:
            raise ValueError(f"offset cannot be more than num_shards; got {offset} of {num_shards}")
        self.shuffle, self._shuffles, self.offset = shuffle, bool(shuffle), offset

    def is_sharded(self) -> bool:
        return True

    def _choose(self, rows: fl.Dataset, seed: int) -> fl.Dataset:
        rows = rows.shuffle(seed=seed) if self.shuffle else rows
        if self.offset == -1:
            return shard_rows(rows, self.shard_id, self.num_shards, "pad")
        # The offset is the shard that gets the first row. Shards are then not evened out.
        return shard_rows(rows, (self.shard_id - self.offset) % self.num_shards, self.num_shards, "exact")


class SubsetSampler(Sampler):
    def __init__(self, indices: Iterable[int], num_samples: int | None = None) -> None:
        super().__init__(num_samples)
        self.indices = [whole("an index", index, None) for index in np.atleast_1d(np.asarray(list(indices)))]

    def get_num_samples(self) -> int:
        return min(len(self.indices), self.num_samples or len(self.indices))

    def _positions(self, total: int, seed: int) -> Array:
        return np.array(self.indices, np.int64)


class SubsetRandomSampler(SubsetSampler):
    _shuffles = True

    def _positions(self, total: int, seed: int) -> Array:
        return super()._positions(total, seed).take(random_permutation(len(self.indices), seed))


class WeightedRandomSampler(Sampler):
    _shuffles = True

    def __init__(self, weights: Sequence[float], num_samples: int | None = None, replacement: bool = True) -> None:
        super().__init__(num_samples)
        self.weights, self.replacement = amounts("weights", weights), flag("replacement", replacement)
        if not any(self.weights):
            raise ValueError("the weights cannot all be zero")

    def _positions(self, total: int, seed: int) -> Array:
        weights, count = np.array(self.weights, float), min(self.num_samples or total, total)
        if len(weights) > total:
            raise PipelineError(f"there are {len(weights)} weights, but only {total} rows")
        if self.replacement:
            edges = np.cumsum(weights)
            return np.asarray(np.searchsorted(edges[:-1], uniform(np.arange(count), seed) * edges[-1], side="right"))
        # The order in which exponential clocks of these rates ring is a draw without replacement.
        rows = np.flatnonzero(weights)
        return rows.take(np.argsort(-np.log1p(-uniform(rows, seed)) / weights[rows]))[:count]


class PKSampler(Sampler):
    def __init__(
        self,
        num_val: int,
        num_class: int | None = None,
        shuffle: bool = False,
        class_column: str = "label",
        num_samples: int | None = None,
    ) -> None:
        super().__init__(num_samples)
        if num_class is not None:
            raise unsupported("PKSampler's num_class")
        self.num_val, self.shuffle, self.class_column = whole("num_val", num_val, 1), shuffle, class_column
        self._shuffles = flag("shuffle", shuffle)

    def _choose(self, rows: fl.Dataset, seed: int) -> fl.Dataset:
        batches = rows.select(self.class_column).batch(4096)
        labels = np.concatenate([batch[self.class_column].reshape(-1) for batch in batches.epoch(0)])
        classes = [np.flatnonzero(labels == label) for label in np.unique(labels)]

        def by_class(total: int, epoch: int) -> Array:
            groups = classes
            if self.shuffle:
                groups = [permuted(rows, seed, epoch, place) for place, rows in enumerate(groups)]
                groups = permuted(groups, seed, epoch)
            return np.concatenate([np.resize(group, self.num_val) for group in groups])

        return pick(rows, by_class)


def select_sampler(
    num_samples: int | None,
    sampler: Any,
    shuffle: Any,
    num_shards: int | None,
    shard_id: int | None,
    conflict: type[Exception] = ValueError,
) -> Sampler:
    """The sampler that a source's arguments come to. Rows are shuffled unless they say otherwise.

    Sources differ in the kind of error that they raise for arguments that conflict.
    """
    if (num_shards is None) != (shard_id is None):
        raise conflict("num_shards and shard_id must be given together")
    if not isinstance(shuffle, bool | Shuffle | None):
        raise TypeError(f"shuffle must be a bool or a Shuffle; got {shuffle!r:.60}")
    if sampler is not None:
        counted_twice = num_samples is not None and (isinstance(sampler, Sampler) or conflict is PipelineError)
        if shuffle is not None or num_shards is not None or counted_twice:
            raise conflict("a sampler cannot be given together with shuffle, num_shards, shard_id or num_samples")
        return as_sampler(sampler, num_samples)
    shuffle = True if shuffle is None else shuffle
    if num_shards is not None and shard_id is not None:
        return DistributedSampler(num_shards, shard_id, shuffle, num_samples)
    return RandomSampler(False, num_samples, shuffle) if shuffle else SequentialSampler(None, num_samples)
