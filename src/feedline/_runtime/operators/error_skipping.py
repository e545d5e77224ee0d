"""`skip_errors`, which must not hide that nothing works."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from feedline._columns.block import Block
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._runtime.batches import rows_in
from feedline._runtime.stream import Context, Stream
from feedline.errors import CorruptRecordError, costing

# Before an endless pass is given up, so that a small dataset can outlast a short outage.
_FEWEST_FAILURES = 1000
# Nothing tells whether a generator ends.
_FAILURES_AT_A_GENERATORS_START, _FAILURES_WITHIN_A_GENERATOR = 10_000, 1_000_000


@dataclass
class Tally:
    """What has gone through all the `skip_errors` of a pass."""

    any_good: bool = False
    failures: int = 0
    error: Exception | None = None


def tally(context: Context) -> Tally:
    return context.scope.shared(Tally, Tally)


def skip_errors(node: n.SkipErrors, context: Context, stream: Stream) -> Stream:
    shared, failures, limit = tally(context), 0, None
    for block in stream:
        if block.error is None:
            shared.any_good, failures, limit = True, 0, None
            yield block
            continue
        failures, shared.failures, shared.error = failures + len(block), shared.failures + len(block), block.error
        if failures >= _FEWEST_FAILURES and failures >= (limit := limit or _most_failures(node, shared)):
            raise block.error
        yield Block.skipped_row(block.error)


def _most_failures(node: n.SkipErrors, shared: Tally) -> float:
    """After this many in a row, a pass that would never end is taken to have no good row left."""
    if properties.has_generator(node):
        return _FAILURES_WITHIN_A_GENERATOR if shared.any_good else _FAILURES_AT_A_GENERATORS_START
    if not properties.endless(node):
        return math.inf
    try:
        # Any run of that many rows holds a whole repetition.
        return 2 * sum(source.count() or 0 for source in properties.sources(node))
    except CorruptRecordError:
        return _FAILURES_WITHIN_A_GENERATOR


def counting_lost_rows(operator: Callable[[Stream], Stream], batches: Stream) -> Stream:
    """Run a stage that gives a batch or an error row for each batch, and note how many rows each error costs."""
    sizes: deque[int | None] = deque()

    def noted() -> Stream:
        for block in batches:
            sizes.extend(rows_in(each) if block.error is None else None for each in block.split_rows())
            yield block

    for block in operator(noted()):
        for size in [sizes.popleft() for _ in range(len(block))]:
            if block.error is not None and size is not None:
                costing(block.error, size)
        yield block


def failing_if_all_fail(stream: Stream, context: Context, least: int = 1) -> Stream:
    """A whole pass. If it has no rows because at least that many, and all, were skipped, it ends with the error."""
    shared, any_rows = tally(context), False
    for block in stream:
        any_rows = any_rows or len(block) > 0
        yield block
    if not any_rows and not shared.any_good and shared.failures >= least and shared.error is not None:
        yield Block.error_row(shared.error)
