"""A filter by an expression, which runs on whole blocks on the workers."""

from __future__ import annotations

from functools import partial

import numpy as np

from feedline._columns.block import Block
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._runtime.operators.columnwise import row_by_row_on_error
from feedline._runtime.stream import Context, Stream, subset
from feedline._runtime.threads import in_parallel


def filter_by(node: n.FilterBy, context: Context, stream: Stream) -> Stream:
    def kept(block: Block) -> Block:
        rows = np.flatnonzero(node.function(block))
        return subset(block, rows) if len(rows) else Block.empty()

    tasks = (partial(row_by_row_on_error, kept, block) for block in stream)
    # Pulling ahead would run the user's code upstream ahead of use.
    for blocks in (task() for task in tasks) if properties.on_demand(node) else in_parallel(context.scope, tasks):
        yield from (block for block in blocks if len(block) or block.error is not None)
