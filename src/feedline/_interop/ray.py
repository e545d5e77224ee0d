"""A dataset as a Ray Data source."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import ray.data
from ray.data.block import BlockMetadata
from ray.data.extensions import ArrowTensorArray

from feedline._columns.block import Block
from feedline._columns.column import Array, Column, Ragged, is_object_column, object_column
from feedline._columns.ragged_batch import with_feature_lists
from feedline._columns.schema import Field, Schema
from feedline._columns.to_arrow import block_to_arrow
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._plan.passes import prepare
from feedline._plan.schemas import static_schema
from feedline._runtime.compiler import open_stream
from feedline._runtime.partition import cut
from feedline._runtime.skipped_rows import SkippedRows, short_run
from feedline._runtime.stream import LOOKAHEAD
from feedline.errors import PlanError


def to_ray(plan: n.Node, epoch: int) -> Any:
    if properties.endless(plan):
        raise PlanError("this dataset repeats for ever, so Ray cannot read it", "put take(n) after repeat()")
    if properties.batched(plan):
        raise PlanError("Ray Data makes its own batches", "call to_ray() before batch(), and use its iter_batches()")
    source = FeedlineDatasource(plan, epoch)
    # Whatever is refused is refused before Ray starts.
    source.partitions(1)
    dataset = ray.data.read_datasource(source)
    # The context is the dataset's own copy.
    dataset.context.execution_options.preserve_order = True
    return dataset


class FeedlineDatasource(ray.data.Datasource):  # type: ignore[misc]
    """One epoch, so that a task that Ray runs again gives the same rows."""

    def __init__(self, plan: n.Node, epoch: int) -> None:
        super().__init__()
        self._plan, self._epoch, self._schema = prepare(plan), epoch, static_schema(plan) or {}

    def estimate_inmemory_data_size(self) -> None:
        return None

    def partitions(self, wanted: int) -> list[n.Node]:
        with short_run(SkippedRows(), self._epoch) as context:
            return cut(self._plan, max(wanted, 1), context)

    def get_read_tasks(self, parallelism: int, per_task_row_limit: int | None = None, **_: Any) -> list[Any]:
        # Ray would answer count() from a number of rows given here, without noticing damage or a skipped row.
        unknown = BlockMetadata(num_rows=None, size_bytes=None, exec_stats=None, input_files=None)
        limit = {} if per_task_row_limit is None else {"per_task_row_limit": per_task_row_limit}
        readers = (partial(_read, partition, self._epoch, self._schema) for partition in self.partitions(parallelism))
        return [ray.data.ReadTask(reader, unknown, **limit) for reader in readers]


def _read(partition: n.Node, epoch: int, schema: Schema) -> Iterator[Any]:
    with short_run(skipped := SkippedRows(), epoch, LOOKAHEAD) as context:
        # Ray gives a task one core.
        context.scope.cores = 1
        for block in skipped.good_blocks(open_stream(prepare(partition), context, None)):
            yield _table(with_feature_lists(block), schema)


def _table(block: Block, schema: Schema) -> Any:
    tensors = {name: column for name, column in block.columns.items() if _is_tensor(column, schema.get(name))}
    rest = block_to_arrow(block.with_columns({k: v for k, v in block.columns.items() if k not in tensors}), schema)
    return pa.table({name: _tensors(tensors[name]) if name in tensors else rest[name] for name in block.columns})


def _is_tensor(column: Column, field: Field | None) -> bool:
    """Numbers with several axes, or with one that the schema fixes. The answer must not vary from block to block."""
    fewest_axes = 1 if field is not None and None not in field.shape else 2
    if isinstance(column, Ragged):
        return not column.values.dtype.hasobject and column.values.ndim >= fewest_axes
    if not is_object_column(column):
        return not column.dtype.hasobject and column.ndim > fewest_axes
    return all(isinstance(row, np.ndarray) and not row.dtype.hasobject and row.ndim >= fewest_axes for row in column)


def _tensors(column: Column) -> Any:
    dense = isinstance(column, np.ndarray) and not is_object_column(column)
    return ArrowTensorArray.from_numpy(_native(column) if dense else object_column(map(_native, column)))


def _native(array: Any) -> Array:
    """Ray takes an array's bytes without looking at their order."""
    return np.ascontiguousarray(array, array.dtype.newbyteorder("="))
