"""The stages that choose elements and their order, and leave the elements as they are."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import feedline as fl
from feedline._internal import Array, Block, ScanInput, Seed, Stream, subset
from feedline._internal import nodes as n
from feedline.compat._bridge import replayed, scan, shard_rows, skip_rows, take_rows
from feedline.compat.tensorflow._data import base
from feedline.compat.tensorflow._data.base import AUTOTUNE, UNKNOWN, DatasetNode, Function, Name, number, positive
from feedline.compat.tensorflow._data.mapping import ElementFunction, split_off
from feedline.compat.tensorflow._data.reuse import RestartingSeed
from feedline.compat.tensorflow._data.rewrites import shuffled_early
from feedline.compat.tensorflow._graph import dtypes, scope
from feedline.compat.tensorflow._graph.shapes import TensorSpec
from feedline.compat.tensorflow._graph.tensor import EagerTensor, Tensor
from feedline.compat.tensorflow.errors import FailedPreconditionError, InvalidArgumentError


def shuffle(
    dataset: DatasetNode,
    buffer_size: Any,
    seed: Any = None,
    reshuffle_each_iteration: bool | None = True,
    name: Name = None,
) -> DatasetNode:
    again = reshuffle_each_iteration in (True, None)
    # With a seed, a shuffle starts afresh in each iterator of a graph, and in each call of a function that makes it.
    restarts, in_function = base.has_seed(seed) and scope.symbolic(), scope.thread.recorder is not None
    order_seed = (RestartingSeed if restarts and not in_function else Seed)(base.seed_for(seed), every_epoch=not again)

    def make(rows: fl.Dataset, size: Array) -> fl.Dataset:
        if size == 0:
            raise ValueError("buffer_size must be greater than zero")
        buffer = int(size) if size > 0 else 1 << 62
        return shuffled_early(rows, lambda each: fl.Dataset(n.BufferShuffle(each._plan, order_seed, buffer)))

    lineage = dataset._lineage.shuffled(order_seed.value) if again else None
    size, tokens = positive("buffer_size", buffer_size, UNKNOWN), [] if restarts else [order_seed]
    return dataset._then("Shuffle", make, size, random=again, lineage=lineage, tokens=tokens)


def _cut(dataset: DatasetNode, count: Tensor, *, takes: bool) -> DatasetNode:
    def make(rows: fl.Dataset, count: Array) -> fl.Dataset:
        if count < 0:
            return rows if takes else take_rows(rows, 0)
        return (take_rows if takes else skip_rows)(rows, int(count))

    known = dataset._lineage.places and isinstance(count, EagerTensor) and not count.ndim and int(count) >= 0
    lineage, cut = dataset._lineage.cut(int(count), takes=takes) if known else (None, None)
    return dataset._then("Take" if takes else "Skip", make, count, lineage=lineage, cut=cut)


def take(dataset: DatasetNode, count: Any, name: Name = None) -> DatasetNode:
    return _cut(dataset, number(count), takes=True)


def skip(dataset: DatasetNode, count: Any, name: Name = None) -> DatasetNode:
    return _cut(dataset, number(count), takes=False)


def repeat(dataset: DatasetNode, count: Any = None, name: Name = None) -> DatasetNode:
    def make(rows: fl.Dataset, count: Array) -> fl.Dataset:
        return rows.repeat(None if count < 0 else int(count))

    times = number(-1 if count is None else count)
    once = isinstance(times, EagerTensor) and times.array.tolist() == 1
    return dataset._then("Repeat", make, times, lineage=None if once else dataset._lineage.settled())


def shard(dataset: DatasetNode, num_shards: Any, index: Any, name: Name = None) -> DatasetNode:
    world, rank = positive("num_shards", num_shards), number(index)
    if isinstance(world, EagerTensor) and isinstance(rank, EagerTensor) and not 0 <= int(rank) < int(world):
        raise InvalidArgumentError(f"index must be from 0 to {int(world) - 1}; got {int(rank)}")

    return dataset._then("Shard", lambda rows, i, count: shard_rows(rows, int(i), int(count), "exact"), rank, world)


def prefetch(dataset: DatasetNode, buffer_size: Any, name: Name = None) -> DatasetNode:
    def make(rows: fl.Dataset, size: Array) -> fl.Dataset:
        return rows.prefetch(int(size) if size > 0 else 2) if size else rows

    size = positive("buffer_size", AUTOTUNE if buffer_size is None else buffer_size, 0, AUTOTUNE)
    return dataset._then("Prefetch", make, size, lineage=dataset._lineage)


def filtered(dataset: DatasetNode, predicate: Function, name: Name = None) -> DatasetNode:
    return _by_predicate(dataset, "Filter", predicate, lambda rows: fl.Dataset(n.Filter(rows._plan, split_off, True)))


def take_while(dataset: DatasetNode, predicate: Function, name: Name = None) -> DatasetNode:
    return _by_predicate(dataset, "TakeWhile", predicate, lambda rows: scan(rows, "take_while", _until_false))


def _by_predicate(
    dataset: DatasetNode, name: str, predicate: Function, stage: Callable[[fl.Dataset], fl.Dataset]
) -> DatasetNode:
    function = ElementFunction(predicate, dataset.element_spec, keep_input=True)
    function.require(TensorSpec([], dtypes.bool_), "a predicate")

    def make(rows: fl.Dataset, *captured: Array) -> fl.Dataset:
        return stage(function.applied(rows, captured))

    return dataset._then(name, make, *function.captures, cardinality=UNKNOWN, **function.traits)


def _until_false(blocks: ScanInput) -> Stream:
    for block in blocks:
        if block.error is None:
            block, verdicts = split_off(block)
            if not verdicts.all():
                yield from filter(len, [block.slice(0, int(verdicts.argmin()))])
                return
        yield block


def unique(dataset: DatasetNode, name: Name = None) -> DatasetNode:
    if getattr(dataset.element_spec, "dtype", None) not in (dtypes.int32, dtypes.int64, dtypes.string):
        raise TypeError(f"unique takes elements of tf.int32, tf.int64 or tf.string; got {dataset.element_spec}")

    def first_of_each(blocks: ScanInput) -> Stream:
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

    return dataset._then("Unique", lambda rows: replayed(scan(rows, "unique", first_of_each)), cardinality=UNKNOWN)


def ignore_errors(dataset: DatasetNode, log_warning: bool = False, name: Name = None) -> DatasetNode:
    return dataset._then("IgnoreErrors", fl.Dataset.skip_errors, cardinality=UNKNOWN)


def assert_cardinality(dataset: DatasetNode, expected: Any) -> DatasetNode:
    def make(rows: fl.Dataset, count: Array) -> fl.Dataset:
        def checked(blocks: ScanInput) -> Stream:
            def mismatch(found: object) -> Block:
                problem = f"expected {'endless' if count == base.INFINITE else count} elements, but there are {found}"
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

    return dataset._then("AssertCardinality", make, number(expected), cardinality=lambda total, count: count)
