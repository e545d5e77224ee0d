"""The kinds of batch that the engine has no node for."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from feedline._arguments import flag, whole
from feedline._columns.block import Row
from feedline._columns.builder import as_value
from feedline._columns.collate import Padding, collate
from feedline._columns.column import Array, object_column
from feedline.compat._bridge import RowOperator
from feedline.compat.mindspore._failures import PipelineError
from feedline.compat.mindspore.dataset._node import DatasetNode
from feedline.compat.mindspore.dataset._values import from_user, to_numpy

PadInfo = Mapping[str, tuple[Sequence[int | None] | None, Any]]


class BatchInfo:
    def __init__(self, batch: int = 0, epoch: int = 0) -> None:
        self._batch, self._epoch = batch, epoch

    def get_batch_num(self) -> int:
        return self._batch

    def get_epoch_num(self) -> int:
        return self._epoch


def stacked(columns: Mapping[str, Sequence[Any]], padding: Padding) -> Row:
    def where(row: int) -> str:
        return f"row {row} of the batch"

    values = {name: object_column(as_value(from_user(value)) for value in column) for name, column in columns.items()}
    return {name: collate(name, column, padding, where) for name, column in values.items()}


def _columns(rows: Sequence[Row]) -> dict[str, list[Any]]:
    return {name: [row[name] for row in rows] for name in rows[0]}


def fixed_size(size: Any, drop_remainder: bool) -> int:
    """The batch size, or -1 if a function gives it."""
    flag("drop_remainder", drop_remainder)
    return -1 if callable(size) else whole("batch_size", size, 1)


def groups(
    size: int | Callable[[BatchInfo], int],
    drop_remainder: bool,
    finish: Callable[[dict[str, list[Any]], BatchInfo], Row],
    owner: DatasetNode,
) -> RowOperator:
    def batch(rows: Iterator[Row], _: int) -> Iterator[Row]:
        epoch = owner._iterator_epoch
        for number, first in enumerate(rows):
            info = BatchInfo(number, epoch)
            wanted = whole("what the batch_size function returns", size(info), 1) if callable(size) else size
            group = [first, *itertools.islice(rows, wanted - 1)]
            if len(group) == wanted or not drop_remainder:
                yield finish(_columns(group), info)

    return batch


def mapped_batch(
    per_batch_map: Callable[..., Any],
    inputs: Sequence[str],
    outputs: Sequence[str],
    columns: dict[str, list[Any]],
    info: BatchInfo,
) -> Row:
    """A list that the function returns is stacked. An array or a dict is a whole batch already."""
    results = per_batch_map(*([to_numpy(value) for value in columns.pop(name)] for name in inputs), info)
    results = results if isinstance(results, tuple) else (results,)
    if len(results) != len(outputs):
        raise PipelineError(f"per_batch_map gave {len(results)} values for the columns {list(outputs)}")
    made = dict(zip(outputs, results))
    columns.update({name: made.pop(name) for name in outputs if isinstance(made[name], list)})
    return {**stacked(columns, Padding()), **{name: from_user(value) for name, value in made.items()}}


def padding_of(pad_info: PadInfo | None) -> Padding:
    if pad_info is None or not pad_info:
        return Padding(None if pad_info is None else 0)
    return Padding(named={name: 0 if not info or info[1] is None else info[1] for name, info in pad_info.items()})


def fit_shapes(batch: Row, pad_info: PadInfo, open_axis: int | None = None) -> Row:
    """Cut or pad each batch's rows to the shape that `pad_info` gives. `open_axis` stands for each None in it."""
    for name, info in pad_info.items():
        if info and info[0] is not None:
            shape = [open_axis if size is None or size < 0 else size for size in info[0]]
            batch[name] = _fitted(name, batch[name], shape, padding_of(pad_info).value(name))
    return batch


def _fitted(name: str, array: Array, shape: Sequence[int | None], value: Any) -> Array:
    if len(shape) != array.ndim - 1:
        raise PipelineError(f"pad_info gives column {name!r} {len(shape)} axes, but it has {array.ndim - 1}")
    array = array[(slice(None), *map(slice, shape))]
    widths = [(0, 0), *((0, 0 if size is None else size - have) for size, have in zip(shape, array.shape[1:]))]
    return np.pad(array, widths, constant_values=(value or "") if array.dtype.hasobject else value)


def buckets(
    length: Callable[[Row], int],
    boundaries: Sequence[int],
    sizes: Sequence[int],
    pad_info: PadInfo,
    pad_to_boundary: bool,
    drop_remainder: bool,
) -> RowOperator:
    def finished(number: int, group: list[Row]) -> Row:
        if pad_to_boundary and number == len(boundaries):
            raise PipelineError("pad_to_bucket_boundary cannot pad a row in the last bucket, which has no boundary")
        batch = stacked(_columns(group), padding_of(pad_info))
        group.clear()
        return fit_shapes(batch, pad_info, boundaries[number] - 1 if pad_to_boundary else None)

    def bucket_batch_by_length(rows: Iterator[Row], epoch: int) -> Iterator[Row]:
        groups: list[list[Row]] = [[] for _ in sizes]
        for row in rows:
            number = bisect.bisect_right(boundaries, length(row))
            groups[number].append(row)
            if len(groups[number]) == sizes[number]:
                yield finished(number, groups[number])
        yield from (finished(number, group) for number, group in enumerate(groups) if group and not drop_remainder)

    return bucket_batch_by_length
