"""What both compat layers use to reach the engine, beyond its public methods."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, Literal

import numpy as np

from feedline._api.dataset import Dataset
from feedline._arguments import whole
from feedline._columns.block import Block, Row
from feedline._columns.builder import RowCollector
from feedline._columns.column import Array
from feedline._columns.row_ids import file_id, make_row_ids
from feedline._plan import nodes as n
from feedline._plan.passes import prepare
from feedline._plan.properties import seeds, seekable
from feedline._runtime.compiler import open_stream
from feedline._runtime.stream import Context, Stream
from feedline.errors import PlanError

RowOperator = Callable[[Iterator[Row], int], Iterable[Mapping[str, Any]]]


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
        raise PlanError("a shuffle before shard() has no seed, so the ranks' rows would overlap. Give it a seed")
    return Dataset(n.Shard(dataset._plan, rank, world, even))


def pick(dataset: Dataset, positions: Callable[[int, int], Array]) -> Dataset:
    """The rows at `positions(length, epoch)`. A dataset that cannot seek is cached first."""
    return Dataset(n.Pick((dataset if seekable(dataset._plan) else dataset.cache())._plan, positions))


def over_blocks(dataset: Dataset, operator: Callable[[Stream, Context], Stream], step: int = 1) -> Dataset:
    """Any operator on the stream of blocks. It must pass on those that hold an error."""
    return Dataset(n.Custom(dataset._plan, operator, step))


def blocks_of(dataset: Dataset, context: Context) -> Stream:
    """Another dataset's blocks, within the pass that an operator is part of."""
    return open_stream(prepare(dataset._plan), context, None)


def over_rows(dataset: Dataset, operator: RowOperator) -> Dataset:
    """The rows that `operator(rows, epoch)` yields. An error of its own ends it.

    So does a failed row of the input, once the operator has given what it holds, unless errors are being skipped.
    """
    function = partial(_through_rows, operator)
    function.__name__ = getattr(operator, "__name__", "rows").strip("_")  # type: ignore[attr-defined]
    return over_blocks(dataset, function)


def _through_rows(operator: RowOperator, stream: Stream, context: Context) -> Stream:
    errors: deque[Block] = deque()
    last: list[Block] = []
    collector, place, made = RowCollector(context.batch_hint), file_id(getattr(operator, "__name__", "rows")), 0

    def rows() -> Iterator[Row]:
        for block in stream:
            if block.error is None:
                yield from block.rows()
            elif len(block) and not context.skips_errors:
                last.append(block)
                return
            else:
                errors.append(block)

    def collected() -> Stream:
        if count := collector.count:
            yield Block(collector.finish(), make_row_ids(place, 0, np.arange(made - count, made)))
        while errors:
            yield errors.popleft()

    try:
        for row in operator(rows(), context.epoch):
            collector.add(row)
            made += 1
            if collector.count == context.batch_hint or errors:
                yield from collected()
    except Exception as error:
        last.append(Block.error_row(error))
    yield from collected()
    yield from last[:1]
