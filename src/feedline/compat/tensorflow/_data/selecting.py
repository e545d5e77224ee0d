"""The stages that choose elements and their order, and leave the elements as they are."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import feedline as fl
from feedline._internal import Array, Block, ScanInput, Seed, Stream, subset
from feedline._internal import nodes as n
from feedline.compat._bridge import replayed, scan, shard_rows, skip_rows, take_rows
from feedline.compat.tensorflow._data.base import AUTOTUNE, INFINITE, UNKNOWN, DatasetNode, number, positive, seed_for
from feedline.compat.tensorflow._data.mapping import ElementFunction, split_off
from feedline.compat.tensorflow._data.rewrites import shuffled_early
from feedline.compat.tensorflow._graph import dtypes
from feedline.compat.tensorflow._graph.shapes import TensorSpec
from feedline.compat.tensorflow._graph.tensor import EagerTensor, Tensor
from feedline.compat.tensorflow.errors import FailedPreconditionError, InvalidArgumentError


def shuffle(dataset: DatasetNode, buffer_size: Any, seed: Any, again: bool) -> DatasetNode:
    order_seed = Seed(seed_for(seed), every_epoch=not again)

    def make(rows: fl.Dataset, size: Array) -> fl.Dataset:
        if size == 0:
            raise ValueError("buffer_size must be greater than zero")
        buffer = int(size) if size > 0 else 1 << 62
        return shuffled_early(rows, lambda each: fl.Dataset(n.BufferShuffle(each._plan, order_seed, buffer)))

    size, lineage = positive("buffer_size", buffer_size, UNKNOWN), dataset._lineage
    return dataset._then(
        "Shuffle", make, size, random=again, lineage=lineage.shuffled(order_seed.value) if again else None
    )


def _cut(dataset: DatasetNode, name: str, make: Callable[..., fl.Dataset], count: Tensor, **traits: Any) -> DatasetNode:
    if dataset._lineage.places and isinstance(count, EagerTensor) and not count.ndim and int(count) >= 0:
        traits["lineage"], traits["cut"] = dataset._lineage.cut(int(count), takes=name == "Take")
    return dataset._then(name, make, count, **traits)


def take(dataset: DatasetNode, count: Any) -> DatasetNode:
    def make(rows: fl.Dataset, count: Array) -> fl.Dataset:
        return rows if count < 0 else take_rows(rows, int(count))

    def counted(total: int, count: Array) -> int:
        return total if count < 0 or total == UNKNOWN else int(count) if total == INFINITE else min(total, int(count))

    return _cut(dataset, "Take", make, number(count), counted=counted)


def skip(dataset: DatasetNode, count: Any) -> DatasetNode:
    def make(rows: fl.Dataset, count: Array) -> fl.Dataset:
        return take_rows(rows, 0) if count < 0 else skip_rows(rows, int(count))

    def counted(total: int, count: Array) -> int:
        return total if total < 0 else 0 if count < 0 else max(0, total - int(count))

    return _cut(dataset, "Skip", make, number(count), counted=counted)


def repeat(dataset: DatasetNode, count: Any) -> DatasetNode:
    def make(rows: fl.Dataset, count: Array) -> fl.Dataset:
        return rows.repeat(None if count < 0 else int(count))

    def counted(total: int, count: Array) -> int:
        return 0 if not total or not count else INFINITE if count < 0 else total if total < 0 else total * int(count)

    times = number(-1 if count is None else count)
    once = isinstance(times, EagerTensor) and times.array.tolist() == 1
    return dataset._then("Repeat", make, times, counted=counted, lineage=None if once else dataset._lineage.settled())


def shard(dataset: DatasetNode, num_shards: Any, index: Any) -> DatasetNode:
    world, rank = positive("num_shards", num_shards), number(index)
    if isinstance(world, EagerTensor) and isinstance(rank, EagerTensor) and not 0 <= int(rank) < int(world):
        raise InvalidArgumentError(f"index must be from 0 to {int(world) - 1}; got {int(rank)}")

    def make(rows: fl.Dataset, world: Array, rank: Array) -> fl.Dataset:
        return shard_rows(rows, int(rank), int(world), "exact")

    def counted(total: int, world: Array, rank: Array) -> int:
        return total if total < 0 else len(range(int(rank), total, int(world)))

    return dataset._then("Shard", make, world, rank, counted=counted)


def prefetch(dataset: DatasetNode, buffer_size: Any) -> DatasetNode:
    def make(rows: fl.Dataset, size: Array) -> fl.Dataset:
        return rows.prefetch(int(size) if size > 0 else 2) if size else rows

    size = positive("buffer_size", AUTOTUNE if buffer_size is None else buffer_size, 0, AUTOTUNE)
    return dataset._then("Prefetch", make, size, lineage=dataset._lineage)


def filtered(dataset: DatasetNode, predicate: Callable[..., Any]) -> DatasetNode:
    return _by_predicate(dataset, "Filter", predicate, lambda rows: fl.Dataset(n.Filter(rows._plan, split_off, True)))


def take_while(dataset: DatasetNode, predicate: Callable[..., Any]) -> DatasetNode:
    return _by_predicate(dataset, "TakeWhile", predicate, lambda rows: scan(rows, "take_while", _until_false))


def _by_predicate(
    dataset: DatasetNode, name: str, predicate: Callable[..., Any], stage: Callable[[fl.Dataset], fl.Dataset]
) -> DatasetNode:
    function = ElementFunction(predicate, dataset.element_spec, keep_input=True)
    function.require(TensorSpec([], dtypes.bool_), "a predicate")

    def make(rows: fl.Dataset, *captured: Array) -> fl.Dataset:
        return stage(function.applied(rows, captured))

    return dataset._then(name, make, *function.captures, random=function.random, counted=False)


def _until_false(blocks: ScanInput) -> Stream:
    for block in blocks:
        if block.error is None:
            block, verdicts = split_off(block)
            if not verdicts.all():
                yield from filter(len, [block.slice(0, int(verdicts.argmin()))])
                return
        yield block


def unique(dataset: DatasetNode) -> DatasetNode:
    if getattr(dataset.element_spec, "dtype", None) not in (dtypes.int32, dtypes.int64, dtypes.string):
        raise TypeError(f"unique takes elements of tf.int32, tf.int64 or tf.string; got {dataset.element_spec}")

    def unseen(blocks: ScanInput) -> Stream:
        seen: set[Any] = set()
        for block in blocks:
            if block.error is not None:
                yield block
                continue
            new = []
            for row, value in enumerate(block.columns["0"]):
                key = (value.shape, *value.flat) if isinstance(value, np.ndarray) else value
                if key not in seen:
                    seen.add(key)
                    new.append(row)
            if new:
                yield subset(block, np.array(new))

    return dataset._then("Unique", lambda rows: replayed(scan(rows, "unique", unseen)), counted=False)


def assert_cardinality(dataset: DatasetNode, expected: Any) -> DatasetNode:
    def make(rows: fl.Dataset, count: Array) -> fl.Dataset:
        def checked(blocks: ScanInput) -> Stream:
            def mismatch(found: object) -> Block:
                problem = f"expected {'endless' if count == INFINITE else count} elements, but there are {found}"
                return blocks.after_end(Block.error_row(FailedPreconditionError(problem)))

            for block in blocks:
                if 0 <= count < blocks.position + len(block):
                    if blocks.position < count:
                        yield block.slice(0, int(count) - blocks.position)
                    yield mismatch("more")
                    return
                yield block
            if blocks.position != count and not blocks.ended:
                yield mismatch(blocks.position)

        return scan(rows, "assert_cardinality", checked)

    return dataset._then("AssertCardinality", make, number(expected), counted=lambda total, count: count)
