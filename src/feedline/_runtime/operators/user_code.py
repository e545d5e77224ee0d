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
from feedline._runtime.stream import Context, LazyState, Opener, Stream, fixed, get, nested, state_after, subset
from feedline._runtime.threads import Closed, ExecutionScope
from feedline.errors import SchemaError

_KEY = "\0key"
Outcome: TypeAlias = tuple[dict[str, Column], int] | Exception
"""The columns and the number of some consecutive rows, or the error of one."""


def call_on_rows(
    function: Callable[[Row], Any], block: Block, step: int, run: ExecutionScope | None
) -> Iterator[Outcome]:
    """The function's results, `step` rows at a time."""
    collector = RowCollector(min(step, len(block)))
    add = collector.add
    for row in block.rows():
        if run is not None and run.closed:
            raise Closed
        try:
            add(function(row))
        except Exception as error:
            if count := collector.count:
                yield collector.finish(), count
            yield error
        if collector.count == step:
            yield collector.finish(), step
    if count := collector.count:
        yield collector.finish(), count


def as_blocks(block: Block, outcomes: Iterable[Outcome]) -> Stream:
    """Give outcomes the row ids and checkpoints of the rows that they were made from."""
    start = 0
    for outcome in outcomes:
        checkpoint = shifted(block.checkpoint, start)
        if isinstance(outcome, Exception):
            yield user_error_row(outcome, block.where(start)).with_checkpoint(checkpoint)
            start += 1
        else:
            columns, count = outcome
            yield Block(columns, block.row_ids[start : start + count], checkpoint)
            start += count


def with_generator(function: Callable[[Row, np.random.Generator], Any], row: Row) -> Any:
    return function(row, np.random.default_rng(int(row.pop(_KEY))))


def keyed(node: n.RandomMap, context: Context, stream: Stream) -> Stream:
    """Rows with the key that `with_generator` takes out of them again."""
    seed = derive_seed(node.seeds[0], context.epoch)
    for block in stream:
        yield (
            block
            if block.error is not None
            else block.with_columns({**block.columns, _KEY: row_keys(block.row_ids, seed, by_content=node.by_content)})
        )


def map_rows(function: Callable[[Row], Any], context: Context, stream: Stream) -> Stream:
    for block in stream:
        if block.error is None:
            yield from as_blocks(block, call_on_rows(function, block, context.batch_hint, context.scope))
        else:
            yield block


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
                failed = user_error_row(error, block.where(number)).with_checkpoint(shifted(block.checkpoint, number))
            if kept and (len(kept) == wanted or failed is not None or number + 1 == len(block)):
                yield subset(block, np.array(kept))
                wanted, kept = wanted - len(kept) or context.batch_hint, []
            if failed is not None:
                yield failed


def filter_blocks(function: Callable[[Block], tuple[Block, Array]], stream: Stream) -> Stream:
    for block in stream:
        if block.error is not None:
            yield block
            continue
        block, mask = function(block)
        if len(kept := np.flatnonzero(mask)):
            yield subset(block, kept)


def flat_map(function: Callable[[Row], Any], context: Context, open_input: Opener, state: State) -> Stream:
    """A state lies before a row, and counts what has been delivered of that row's results."""
    before, skip = fixed(get(state, "input")), get(state, "skip", 0)
    collector = RowCollector(context.batch_hint)
    places: list[tuple[int, int]] = []

    def collected(block: Block) -> Stream:
        if places:
            parents, numbers = np.array(places).T
            checkpoint = partial(_flat_state, before, block.checkpoint, list(places))
            places.clear()
            yield Block(collector.finish(), salted(block.row_ids[parents], numbers), checkpoint)

    for block in open_input(get(state, "input")):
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
                    if len(places) == context.batch_hint:
                        yield from collected(block)
            except Exception as error:
                yield from collected(block)
                yield nested(
                    user_error_row(error, block.where(parent)).with_checkpoint(shifted(block.checkpoint, parent))
                )
            skip = 0
        yield from collected(block)
        before = state_after(block) if len(block) else before


def _results(function: Callable[[Row], Any], row: Row) -> Iterator[Row]:
    results = function(row)
    if isinstance(results, Mapping) or not isinstance(results, Iterable):
        raise SchemaError(f"flat_map's function must return or yield rows, as in [row, row]; got {results!r:.60}")
    yield from results


def _flat_state(before: LazyState, checkpoint: CheckpointFn, places: list[tuple[int, int]], rows: int) -> State:
    parent, number = places[rows - 1]
    return {"input": checkpoint(parent) if parent else before(), "skip": number + 1}
