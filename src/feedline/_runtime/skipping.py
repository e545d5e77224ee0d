"""`skip_errors`, which must not hide that nothing works."""

from __future__ import annotations

from dataclasses import dataclass

from feedline._columns.block import Block
from feedline._runtime.stream import Context, Stream

# Stages that read ahead can be many repetitions of a small dataset further on than the rows that have failed.
_FEWEST_ENDLESS_FAILURES = 1000


@dataclass
class Tally:
    """What has gone through all the `skip_errors` and endless `repeat` of a pass."""

    any_good: bool = False
    failures: int = 0
    error: Exception | None = None
    repetitions: int = 0


def tally(context: Context) -> Tally:
    return context.run.shared(Tally, Tally)


def skip_errors(stream: Stream, context: Context) -> Stream:
    shared = tally(context)
    failures, since = 0, shared.repetitions
    for block in stream:
        if block.error is None:
            shared.any_good, failures, since = True, 0, shared.repetitions
            yield block
            continue
        failures, shared.failures, shared.error = failures + len(block), shared.failures + len(block), block.error
        if failures >= _FEWEST_ENDLESS_FAILURES and shared.repetitions > since + 1:
            raise block.error
        yield Block.loss(block.error)


def failing_if_all_fail(stream: Stream, context: Context, least: int = 1) -> Stream:
    """A whole pass. If it has no rows because at least that many, and all, were skipped, it ends with the error."""
    shared, any_rows = tally(context), False
    for block in stream:
        any_rows = any_rows or len(block) > 0
        yield block
    if not any_rows and not shared.any_good and shared.failures >= least and shared.error is not None:
        yield Block.fault(shared.error)
