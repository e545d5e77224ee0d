"""Finding where other ranks stood from one rank's state, by taking their steps again."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from feedline._columns.block import Block, State
from feedline._columns.row_ids import row_checksums
from feedline._plan import nodes as n
from feedline._plan.passes import optimized
from feedline._plan.resharding import ENDED
from feedline._runtime.compiler import open_stream
from feedline._runtime.skipped_rows import SkippedRows, short_run
from feedline._runtime.stream import Context
from feedline.errors import PlanError


def replayed(plans: Sequence[n.Node], epoch: int, steps: int, rank: int, position: State) -> dict[int, State]:
    """The position of each rank after that many steps. The rank whose position is known shows whether this works."""
    with short_run(SkippedRows(), epoch) as context:
        found = {number: _after(_good_blocks(plan, context, None), steps) for number, plan in enumerate(plans)}
        if _next_row(plans[rank], context, found[rank]) != _next_row(plans[rank], context, position):
            raise PlanError(
                f"this state is rank {rank}'s alone, and where the others stood cannot be worked out, as the pipeline "
                "does not keep the same rows each time",
                "Give load_state_dict the list of all the ranks' states",
            )
    return found | {rank: position}


def _good_blocks(plan: n.Node, context: Context, state: State) -> Iterator[Block]:
    return (block for block in open_stream(optimized(plan), context, state) if block.error is None)


def _after(blocks: Iterator[Block], steps: int) -> State:
    for block in blocks if steps else ():
        if steps <= len(block):
            return block.checkpoint(steps)
        steps -= len(block)
    return ENDED if steps else None


def _next_row(plan: n.Node, context: Context, state: State) -> int | None:
    block = None if state == ENDED else next(_good_blocks(plan, context, state), None)
    return None if block is None else int(row_checksums(block.row_ids)[0])
