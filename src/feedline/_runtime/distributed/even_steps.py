"""Giving all ranks the same number of steps, where each can count the batches of the others."""

from __future__ import annotations

from feedline._columns.block import State
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._plan.equal_steps import for_rank
from feedline._runtime.batches import part_of, rows_in
from feedline._runtime.counting import count_rows, steps_of_ranks
from feedline._runtime.distributed.schedule import cut_up
from feedline._runtime.operators.slicing import take
from feedline._runtime.stream import Context, Opener, Stream, drop_rows, fixed, get, state_after


def even_steps(node: n.EvenSteps, context: Context, open_input: Opener, state: State) -> Stream:
    counts = steps_of_ranks(node, context)
    least, most = min(counts), max(counts)
    if node.drop or least == most:
        return drop_rows(take(open_input, least, state), get(state, "skip", 0))
    if isinstance(node.input, n.Batch):
        rows = [count_rows(for_rank(node.input.input, rank), context) for rank in range(node.world)]
        if min(rows) < most:
            raise properties.uneven(f"{sum(rows)} rows, in batches of at most {node.input.size},", node.world)
    elif not least:
        raise properties.uneven(f"{sum(counts)} batches", node.world)
    return drop_rows(_cut_last(node, open_input, max(2 * least - most - 1, 0), most, state), get(state, "skip", 0))


def _cut_last(node: n.EvenSteps, open_input: Opener, whole: int, steps: int, state: State) -> Stream:
    """After `whole` batches a state only counts steps, so that it has the same form on ranks that cut and others."""
    before = fixed({"rows": get(state, "rows", 0), "input": get(state, "input")})
    for block in take(open_input, whole, state):
        before = state_after(block) if len(block) else before
        yield block
    start, last = before(), []
    for block in open_input(start["input"]):
        last += block.split_rows()
        if not len(block):
            yield block
    sizes = list(map(rows_in, last))
    if sum(sizes) < steps - whole:
        raise properties.uneven("the last batches, which cannot be cut,", node.world)
    parts = (part_of(block, *each) for block, bounds in zip(last, cut_up(sizes, steps - whole)) for each in bounds)
    for number, part in enumerate(parts):
        yield part.with_checkpoint(fixed({**start, "skip": number + 1}))
