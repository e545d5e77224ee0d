"""Error rows and states for operators that hold rows back, so that each of those need only handle good rows."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from functools import partial

from feedline._columns.block import Block, CheckpointFn, State
from feedline._runtime.operators.refilling import Refill
from feedline._runtime.stream import LazyState, Opener, Stream, fixed, get, state_after

BufferingOperator = Callable[[Stream, dict[str, State]], Stream]
"""An operator over good rows. Its state is a dict, whose "input" says where the rows that it is given begin."""


class _EndOfBatch(Exception):
    pass


def end_of_batch() -> Block:
    """Tells the next `batch` to give the rows that it holds. Every stage passes it on, as a skipped row."""
    return Block.skipped_row(_EndOfBatch())


def is_end_of_batch(block: Block) -> bool:
    return isinstance(block.error, _EndOfBatch)


def bypass_errors(
    operator: BufferingOperator, open_input: Opener, skips_errors: bool, state: State, refill: Refill | None = None
) -> Stream:
    """Run such an operator.

    An error row that will be raised ends the operator's input, so that the good rows before it come out first; the
    operator then starts afresh. Any other error goes round the operator. Errors are numbered, so that those which
    a resumed operator meets again, as it refills, are not reported twice. `refill` checks the good rows.
    """
    if get(state, "ended"):
        return
    held = get(state, "held", {"input": [None, 0]})
    reported = get(state, "errors", 0)
    upstream_state, seen = held["input"][:2]
    upstream = open_input(upstream_state) if refill is None else refill.checked(open_input(upstream_state))
    errors: deque[Block] = deque()
    fatal: Block | None = None
    latest: LazyState = fixed(held)
    record = refill.record() if refill else None

    def good_rows() -> Stream:
        nonlocal seen, fatal
        before = fixed(held["input"][0])
        for block in upstream:
            if block.error is None:
                if not (rows := len(block)):
                    yield block
                    continue
                before = partial(block.checkpoint, rows)
                earlier = refill.rows - rows if refill else None
                yield block.with_checkpoint(partial(_with_count, block.checkpoint, seen, earlier))
                continue
            if is_end_of_batch(block):
                fatal = block.with_checkpoint(fixed(before()))
                return
            seen += 1
            if len(block) and not skips_errors:
                fatal = block
                return
            if seen > reported:
                errors.append(block)

    def passed_errors() -> Stream:
        nonlocal reported
        while errors:
            reported += 1
            yield errors.popleft().with_checkpoint(partial(_error_state, latest, reported, record))

    while True:
        for block in operator(good_rows(), held):
            if errors:
                yield from passed_errors()
            latest, record = state_after(block), refill.record() if refill else None
            yield block.with_checkpoint(partial(_state, block.checkpoint, reported, fatal is None, record))
        yield from passed_errors()
        if fatal is None:
            return
        held, reported = {"input": [fatal.checkpoint(1), seen, *([refill.rows] if refill else ())]}, seen
        latest, record = fixed(held), refill.record() if refill else None
        if not is_end_of_batch(fatal):
            yield fatal.with_checkpoint(partial(_error_state, latest, reported, record))
        fatal = None


def _with_count(checkpoint: CheckpointFn, seen: int, before: int | None, rows: int) -> State:
    return [checkpoint(rows), seen] if before is None else [checkpoint(rows), seen, before + rows]


def _state(checkpoint: CheckpointFn, reported: int, unbroken: bool, record: CheckpointFn | None, rows: int) -> State:
    held = checkpoint(rows)
    # After a short last batch every rank has ended, though under even="exact" some stand a row further on.
    return {"ended": True} if unbroken and held.get("last") else _error_state(fixed(held), reported, record, rows)


def _error_state(latest: LazyState, reported: int, record: CheckpointFn | None, rows: int) -> State:
    held = latest()
    return {"held": held, "errors": reported} | ({"refill": record(sum(held["input"][2:]))} if record else {})
