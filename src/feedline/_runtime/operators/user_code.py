"""Operators that call a user's function on each row."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from feedline._columns.block import Block, CheckpointFn, Row, State, shifted, user_error_row
from feedline._columns.builder import RowCollector
from feedline._columns.column import Array, Column
from feedline._columns.counter_rng import derive_seed
from feedline._columns.row_ids import row_keys, salted
from feedline._plan import nodes as n
from feedline._runtime.stream import Context, Opener, Stream, for_good_blocks, from_start, get, nested, subset
from feedline._runtime.threads import Closed, ExecutionScope
from feedline.errors import SchemaError

_KEY = "\0key"
Outcome: TypeAlias = tuple[dict[str, Column], int] | Exception
"""The columns and the number of some consecutive rows, or the error of one."""


def call_on_rows(
    function: Callable[[Row], Any], block: Block, step: int, scope: ExecutionScope | None, batch_rows: int | None = None
) -> Iterator[Outcome]:
    """The function's results, `step` rows at a time. Given `batch_rows`, fewer if they are large."""
    # With no scope this is a worker process, which sends its results at once.
    collector = RowCollector(min(step, len(block)), batch_rows, lends=scope is None and len(block) == 1)
    add = collector.add
    for row in block.rows():
        if scope is not None and scope.closed:
            raise Closed
        try:
            add(function(row))
        except Exception as error:
            if count := collector.count:
                yield collector.finish(), count
            yield error
        if (count := collector.count) >= collector.limit:
            yield collector.finish(), count
    if count := collector.count:
        yield collector.finish(), count


def as_blocks(block: Block, outcomes: Iterable[Outcome]) -> Stream:
    """Give outcomes the row ids and checkpoints of the rows that they were made from."""
    start = 0
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            yield _failed(block, start, outcome)
            start += 1
        else:
            columns, count = outcome
            yield Block(columns, block.row_ids[start : start + count], shifted(block.checkpoint, start))
            start += count


def _failed(block: Block, row: int, error: Exception) -> Block:
    return user_error_row(error, block.where(row)).with_checkpoint(shifted(block.checkpoint, row))


def with_generator(function: Callable[[Row, np.random.Generator], Any], row: Row) -> Any:
    return function(row, np.random.default_rng(int(row.pop(_KEY))))


def keyed(node: n.RandomMap, epoch: int, block: Block) -> list[Block]:
    """Rows with the key that `with_generator` takes out of them again."""
    keys = row_keys(block.row_ids, derive_seed(node.seeds[0], epoch), by_content=node.by_content)
    return [block.with_columns({**block.columns, _KEY: keys})]


def map_rows(function: Callable[[Row], Any], context: Context, stream: Stream) -> Stream:
    hint, scope, batch_rows = context.batch_hint, context.scope, context.batch_rows
    return for_good_blocks(
        lambda block: as_blocks(block, call_on_rows(function, block, hint, scope, batch_rows)), stream
    )


def filter_rows(function: Callable[[Row], Any], context: Context, stream: Stream) -> Stream:
    wanted = context.batch_hint
    for block in stream:
        if block.error is not None:
            yield block
            continue
        kept: list[int] = []
        for number, row in enumerate(block.rows()):
            if context.scope.closed:
                raise Closed
            failed = None
            try:
                if function(row):
                    kept.append(number)
            except Exception as error:
                failed = _failed(block, number, error)
            if kept and (len(kept) == wanted or failed is not None or number + 1 == len(block)):
                yield subset(block, np.array(kept))
                wanted, kept = wanted - len(kept) or context.batch_hint, []
            if failed is not None:
                yield failed


def filter_block(function: Callable[[Block], tuple[Block, Array]], block: Block) -> list[Block]:
    block, mask = function(block)
    return [subset(block, kept)] if len(kept := np.flatnonzero(mask)) else []


def flat_map(function: Callable[[Row], Any], context: Context, open_input: Opener, state: State) -> Stream:
    """A state lies before a row, and counts what has been delivered of that row's results."""
    start, skip = get(state, "input"), get(state, "skip", 0)
    collector = RowCollector(context.batch_hint, context.batch_rows)
    places: list[tuple[int, int]] = []

    def collected(block: Block) -> Stream:
        if places:
            parents, numbers = np.array(places).T
            checkpoint = partial(_flat_state, block.checkpoint, list(places))
            places.clear()
            yield Block(collector.finish(), salted(block.row_ids[parents], numbers), checkpoint)

    for block in from_start(open_input(start), start):
        if block.error is not None:
            yield nested(block)
        for parent, row in enumerate(block.rows() if block.error is None else ()):
            results = _results(function, row)
            try:
                for number, result in itertools.islice(enumerate(results), skip, None):
                    if context.scope.closed:
                        raise Closed
                    collector.add(result)
                    places.append((parent, number))
                    if collector.count >= collector.limit:
                        yield from collected(block)
            except Exception as error:
                yield from collected(block)
                yield nested(_failed(block, parent, error))
            skip = 0
        yield from collected(block)


def _results(function: Callable[[Row], Any], row: Row) -> Iterator[Row]:
    results = function(row)
    if isinstance(results, Mapping) or not isinstance(results, Iterable):
        raise SchemaError(f"flat_map's function must return or yield rows, as in [row, row]; got {results!r:.60}")
    yield from results


def _flat_state(checkpoint: CheckpointFn, places: list[tuple[int, int]], rows: int) -> State:
    parent, number = places[rows - 1]
    return {"input": checkpoint(parent), "skip": number + 1}
