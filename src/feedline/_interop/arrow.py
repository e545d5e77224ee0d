"""A dataset as a stream of Arrow record batches."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from feedline._columns.arrow import block_to_arrow
from feedline._columns.arrow_types import arrow_type, cast_table, unwrap
from feedline._columns.block import Block, concat_blocks
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._plan.passes import prepare
from feedline._plan.schemas import static_schema
from feedline._runtime.compiler import open_stream
from feedline._runtime.operators.error_skipping import failing_if_all_fail
from feedline._runtime.skipped_rows import SkippedRows, short_run

_DECIDING_ROWS = 1024


def record_batch_reader(plan: n.Node, epoch: int) -> Any:
    plan = n.Unbatch(plan) if properties.batched(plan) else plan
    blocks = _blocks(plan, epoch)
    first: list[Block] = []
    if (fields := static_schema(plan, stored=True)) is not None:
        schema = pa.schema({name: arrow_type(field) for name, field in fields.items()})
    else:
        while sum(map(len, first)) < _DECIDING_ROWS and (block := next(blocks, None)) is not None:
            first.append(block)
        sample = concat_blocks(first or [Block.empty()]).slice(0, _DECIDING_ROWS)
        schema = pa.schema({field.name: field.type for field in block_to_arrow(sample).schema})
    return pa.RecordBatchReader.from_batches(
        schema, (_record_batch(each, schema) for each in itertools.chain(first, blocks))
    )


def _blocks(plan: n.Node, epoch: int) -> Iterator[Block]:
    with short_run(skipped := SkippedRows(), epoch, _DECIDING_ROWS) as context:
        yield from skipped.good_blocks(failing_if_all_fail(open_stream(prepare(plan), context, None), context))


def _record_batch(block: Block, schema: Any) -> Any:
    table = block_to_arrow(block)
    return pa.RecordBatch.from_arrays(list(map(unwrap, cast_table(table, schema, block.where).columns)), schema=schema)
