"""Counting the categories of several columns in one pass."""

from __future__ import annotations

from collections import deque

from feedline._api.dataset import Dataset
from feedline._columns.block import Block
from feedline._expr.categories import CategoryCounter
from feedline._plan import properties
from feedline._plan.passes import prepare
from feedline._runtime.compiler import open_stream
from feedline._runtime.operators.columnwise import on_blocks
from feedline._runtime.operators.error_skipping import failing_if_all_fail
from feedline._runtime.skipped_rows import SkippedRows, short_run
from feedline._runtime.stream import LOOKAHEAD
from feedline.errors import PlanError, SchemaError


def count_categories(dataset: Dataset, columns: tuple[str, ...]) -> dict[str, CategoryCounter]:
    """Over the first epoch, so that the counts do not depend on how often the dataset has been read."""
    if properties.endless(plan := dataset.select(columns)._plan):
        raise PlanError("this dataset repeats for ever", "build the vocabularies before repeat()")
    counters = {name: CategoryCounter() for name in columns}

    def counted(block: Block) -> Block:
        keys = {}
        for name, counter in counters.items():
            try:
                keys[name] = counter.checked(block.stored[name])
            except SchemaError as error:
                raise SchemaError.at(f"column {name!r}", error) from None
        for name, counter in counters.items():
            counter.add(keys[name])
        return block

    skipped = SkippedRows()
    with short_run(skipped, batch_hint=LOOKAHEAD) as context:
        stream = failing_if_all_fail(open_stream(prepare(plan), context, None), context)
        deque(skipped.good_blocks(on_blocks(counted, stream)), 0)
    return counters
