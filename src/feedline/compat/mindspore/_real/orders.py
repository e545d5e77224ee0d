"""The orders in which MindSpore's samplers and shuffles give rows, epoch after epoch."""

from __future__ import annotations

import itertools
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import mindspore.dataset as real
import numpy as np

import feedline as fl
from feedline._internal import Array, Block, Row, ScanInput, Stream, properties
from feedline._internal import nodes as n
from feedline.compat._bridge import pick, scan
from feedline.compat._errors import Unsupported
from feedline.compat.mindspore import _seeds
from feedline.compat.mindspore._real.std_random import Engine, default_random_engine, mt19937, mt19937_64
from feedline.compat.mindspore.dataset import samplers
from feedline.ext import blocks_from_rows

Orders = Iterator[Any]
"""The positions of each epoch's rows."""
_KEPT_EPOCHS = 4


def seeded() -> bool:
    return bool(real.config.get_seed() != _seeds.DEFAULT_SEED)


def seed() -> int:
    if not seeded():
        return _seeds.drawn() % 2**32
    if sys.platform != "linux":
        raise Unsupported("feedline knows MindSpore's seeded draws on Linux only")
    return int(real.config.get_seed())


class ByEpoch:
    """Each order follows from the one before, so they are made in turn, and from the start if an old one is wanted."""

    def __init__(self, orders: Callable[[int], Orders]) -> None:
        self._start, self._lock, self.__name__ = orders, threading.Lock(), "MindSpore's order"
        self._orders: Iterator[tuple[int, Any]] | None = None
        self._kept: dict[int, Array] = {}

    def __call__(self, total: int, epoch: int) -> Array:
        # The engine leaves this many epochs for each pass over an endless repeat.
        epoch = sum(divmod(epoch, 2**32))
        with self._lock:
            while epoch not in self._kept:
                if self._orders is None or epoch < max(self._kept, default=0):
                    self._orders, self._kept = enumerate(self._start(total)), {}
                number, order = next(self._orders)
                self._kept[number] = np.array(order, np.int64)
                if number > _KEPT_EPOCHS:  # The first stays, as it tells the size.
                    del self._kept[number - _KEPT_EPOCHS]
            return self._kept[epoch]


class Sampler(samplers.Sampler):
    """A real sampler and its children, for a source of the layer."""

    def __init__(self, sampler: Any, *, mindrecord: bool = False) -> None:
        super().__init__()
        self._chain: list[Callable[[int], Orders]] = []
        self.is_users = False
        while sampler is not None:
            kind = next((kind for kind in _GENERAL if type(sampler).parse is kind.parse), type(sampler))
            if (orders := (_MINDRECORD if mindrecord else _GENERAL).get(kind)) is None:
                raise Unsupported(f"feedline lacks the order of a {type(sampler).__name__} for this source")
            if getattr(sampler, "offset", -1) != -1 and kind is real.DistributedSampler:
                raise Unsupported("feedline lacks the order of a DistributedSampler with an offset")
            # The parts of a split must agree on their shuffle. Without a seed, MindSpore's overlap.
            fixed = not seeded() and not getattr(sampler, "reshuffle_each_epoch", True)
            self._chain.insert(0, partial(orders, sampler, _seeds.DEFAULT_SEED if fixed else seed()))
            self.is_users |= kind is real.Sampler
            sampler = sampler.get_child()

    def _choose(self, rows: fl.Dataset, seed: int) -> fl.Dataset:
        for orders in self._chain:
            rows = pick(rows, ByEpoch(orders))
        return rows


def _restarted(seed: int) -> Iterator[Engine]:
    """For what asks for the seed again in each epoch, and gets a new one only if none is set."""
    return map(mt19937, itertools.count(seed, int(not seeded())))


def _limit(sampler: Any, total: int) -> int:
    return min(sampler.num_samples or total, total)


def _sequential(sampler: Any, seed: int, total: int) -> Orders:
    if (start := sampler.start_index or 0) >= total:
        raise Unsupported("the sampler starts after the last row")
    return itertools.repeat(np.arange(start, total)[: _limit(sampler, total)])


def _random(sampler: Any, seed: int, total: int) -> Orders:
    order, count = list(range(total)), _limit(sampler, total)
    for engine in map(mt19937, itertools.count(seed)):
        drawn = [engine.below(total) for _ in range(count)] if sampler.replacement else engine.shuffle(order)[:count]
        yield from [drawn] if sampler.reshuffle_each_epoch else itertools.repeat(drawn)


def _shard(sampler: Any, order: Iterable[int], total: int) -> Array:
    """The last shards wrap round, to be as long as the first."""
    places = np.arange(_limit(sampler, -(-total // sampler.num_shards))) * sampler.num_shards + sampler.shard_id
    return np.fromiter(order, np.int64, total).take(np.asarray(places % total))


def _distributed(sampler: Any, seed: int, total: int) -> Orders:
    order, shuffles = list(range(total)), sampler.shuffle != real.Shuffle.FALSE
    for engine in map(mt19937, itertools.count(sampler.seed + 1)):
        yield _shard(sampler, engine.shuffle(order) if shuffles else order, total)


def _subset(sampler: Any, seed: int, total: int) -> Orders:
    return itertools.repeat(_inside(sampler.indices[: _limit(sampler, len(sampler.indices))], total))


def _random_subset(sampler: Any, seed: int, total: int) -> Orders:
    order = list(sampler.indices)
    for engine in _restarted(seed):
        yield _inside(engine.shuffle(order)[: _limit(sampler, len(order))], total)


def _weighted(sampler: Any, seed: int, total: int) -> Orders:
    weights, count = np.array(sampler.weights, float), _limit(sampler, total)
    if len(weights) > total or (not sampler.replacement and np.count_nonzero(weights) < count):
        raise Unsupported("the sampler's weights do not suit the number of rows")
    edges = np.cumsum(weights / sum(weights.tolist()))[:-1]
    for engine in _restarted(seed):
        if sampler.replacement:
            yield np.searchsorted(edges, engine.fractions(count))
        else:
            with np.errstate(divide="ignore"):
                times = -np.log(1 - engine.fractions(len(weights))) / weights
            yield np.argsort(times, kind="stable")[:count]


def _users(sampler: Any, seed: int, total: int) -> Orders:
    sampler.dataset_size = total
    sampler.get_num_samples()  # As in MindSpore, counting may use up the program's random numbers.
    while True:
        yield _inside(sampler.get_indices(), total)
        sampler.reset()


def _inside(positions: Any, total: int) -> Array:
    array = np.asarray(positions)
    if array.dtype.kind not in "iu" or array.min() < 0 or array.max() >= total:
        raise Unsupported(f"the sampler gives what is not a row number from 0 to {total - 1}")
    return array


def _mindrecord_random(sampler: Any, seed: int, total: int) -> Orders:
    order = list(range(total))
    for engine in map(default_random_engine, itertools.count(seed + 1)):
        order = engine.shuffle(order)[: _limit(sampler, total)]
        yield from [order] if sampler.reshuffle_each_epoch else itertools.repeat(order)


def _mindrecord_subset(sampler: Any, seed: int, total: int) -> Orders:
    order = default_random_engine(real.config.get_seed() + 1).shuffle(list(sampler.indices))
    return itertools.repeat(_inside(order[: _limit(sampler, len(order))], total))


def _mindrecord_distributed(sampler: Any, seed: int, total: int) -> Orders:
    for engine in map(default_random_engine, itertools.count(sampler.seed + 1)):
        order = list(range(total))
        yield _shard(sampler, order if sampler.shuffle == real.Shuffle.FALSE else engine.shuffle(order), total)


_GENERAL: dict[Any, Callable[[Any, int, int], Orders]] = {
    real.SequentialSampler: _sequential,
    real.RandomSampler: _random,
    real.DistributedSampler: _distributed,
    real.SubsetSampler: _subset,
    real.SubsetRandomSampler: _random_subset,
    real.WeightedRandomSampler: _weighted,
    real.Sampler: _users,
}
_MINDRECORD: dict[Any, Callable[[Any, int, int], Orders]] = {
    real.SequentialSampler: _sequential,
    real.RandomSampler: _mindrecord_random,
    real.DistributedSampler: _mindrecord_distributed,
    real.SubsetSampler: _subset,
    real.SubsetRandomSampler: _mindrecord_subset,
}


def of_files(shards: int) -> ByEpoch:
    """Shards must agree on the order, so theirs does not depend on the seed."""
    first = seed()

    def orders(count: int) -> Orders:
        order = list(range(count))
        return (each.shuffle(order) for each in (map(mt19937, itertools.count(1)) if shards > 1 else _restarted(first)))

    return ByEpoch(orders)


def _through_buffer(items: Iterable[Any], size: int, draws: Iterator[int]) -> Iterator[Any]:
    rest = iter(items)
    buffer = list(itertools.islice(rest, size))
    for item in rest:
        slot = next(draws) % size
        yield buffer[slot]
        buffer[slot], buffer[-1] = buffer[-1], item
    while buffer:
        slot = next(draws) % len(buffer)
        yield buffer[slot]
        buffer[slot] = buffer[-1]
        buffer.pop()


def buffer_shuffled(rows: fl.Dataset, size: int, seed: int, *, reshuffles: bool, by_position: bool) -> fl.Dataset:
    """`by_position` allows the input to be read in the shuffled order, which needs no buffer."""

    def passes() -> Iterator[Iterator[int]]:
        return itertools.repeat(mt19937_64(seed)) if reshuffles else map(mt19937_64, itertools.repeat(seed))

    if by_position and properties.seekable(rows._plan) and not properties.contains(rows._plan, n.Repeat):
        return pick(rows, ByEpoch(lambda total: (list(_through_buffer(range(total), size, d)) for d in passes())))
    draws = passes()

    def shuffled(blocks: ScanInput) -> Stream:
        mixed = _through_buffer(_rows_of(blocks), size, next(draws))
        while group := list(itertools.islice(mixed, blocks.context.batch_hint)):
            yield from blocks_from_rows(dict, [row for row, _ in group], np.stack([row_id for _, row_id in group]))

    return scan(rows, "shuffle", shuffled)


def _rows_of(blocks: Iterable[Block]) -> Iterator[tuple[Row, Array]]:
    for block in blocks:
        if block.error is not None:
            raise block.error
        yield from zip(block.rows(), block.row_ids)
