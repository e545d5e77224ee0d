"""A dataset as a stream of Arrow record batches."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from feedline._columns.arrow_types import arrow_type, cast_table, unwrap
from feedline._columns.block import Block, concat_blocks
from feedline._columns.ragged_batch import with_feature_lists
from feedline._columns.to_arrow import block_to_arrow
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._plan.passes import prepare
from feedline._plan.schemas import static_schema
from feedline._runtime.compiler import open_stream
from feedline._runtime.operators.error_skipping import failing_if_all_fail
from feedline._runtime.skipped_rows import SkippedRows, short_run

_DECIDING_ROWS, _DECIDING_BYTES = 1024, 64 << 20


def record_batch_reader(plan: n.Node, epoch: int) -> Any:
    plan = n.Unbatch(plan) if properties.batched(plan) else plan
    blocks = _blocks(plan, epoch)
    first: list[Block] = []
    if (fields := static_schema(plan, stored=True)) is not None:
        schema = pa.schema({name: arrow_type(field) for name, field in fields.items()})
    else:
        first, sample = _first_rows(blocks)
        schema = pa.schema({field.name: field.type for field in block_to_arrow(sample).schema})
    return pa.RecordBatchReader.from_batches(
        schema, (_record_batch(each, schema) for each in itertools.chain(first, blocks))
    )


def _first_rows(blocks: Iterator[Block]) -> tuple[list[Block], Block]:
    """The blocks that were read, and the rows that decide the types, which are the same for any size of block."""
    first, sizes = [], np.empty(0, np.int64)
    for block in blocks:
        first.append(block)
        sizes = np.append(sizes, block.slice(0, _DECIDING_ROWS - len(sizes)).row_sizes())
        if len(sizes) == _DECIDING_ROWS or sizes.sum() >= _DECIDING_BYTES:
            break
    rows = min(len(sizes), int(sizes.cumsum().searchsorted(_DECIDING_BYTES)) + 1)
    return first, concat_blocks(first or [Block.empty()]).slice(0, rows)


def _blocks(plan: n.Node, epoch: int) -> Iterator[Block]:
    with short_run(skipped := SkippedRows(), epoch, _DECIDING_ROWS) as context:
        stream = failing_if_all_fail(open_stream(prepare(plan), context, None), context)
        yield from map(with_feature_lists, skipped.good_blocks(stream))


def _record_batch(block: Block, schema: Any) -> Any:
    table = block_to_arrow(block)
    return pa.RecordBatch.from_arrays(list(map(unwrap, cast_table(table, schema, block.where).columns)), schema=schema)
