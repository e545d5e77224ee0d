"""MindSpore's ways to make a batch of a group of rows."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

import feedline as fl
from feedline._internal import Array, Block, Padding, Row, collate, column_of, flag, whole
from feedline._internal import nodes as n
from feedline.compat.mindspore._failures import PipelineError
from feedline.compat.mindspore.dataset._node import DatasetNode
from feedline.compat.mindspore.dataset._session import PerIterator, Session
from feedline.compat.mindspore.dataset._values import from_user, to_numpy
from feedline.compat.mindspore.dataset._workers import Workers

PadInfo = Mapping[str, tuple[Sequence[int | None] | None, Any]]


class BatchInfo:
    def __init__(self, batch: int = 0, epoch: int = 0) -> None:
        self._batch, self._epoch = batch, epoch

    def get_batch_num(self) -> int:
        return self._batch

    def get_epoch_num(self) -> int:
        return self._epoch


Size = int | Callable[[BatchInfo], int]
Columns = dict[str, list[Any]]
Finish = Callable[[Columns, BatchInfo], Row]


def stacked(columns: Mapping[str, Sequence[Any]], padding: Padding) -> Row:
    values = {name: column_of(list(map(from_user, column))) for name, column in columns.items()}
    return {name: collate(name, column, padding, "row {} of the batch".format) for name, column in values.items()}


def _columns(rows: Block) -> Columns:
    return {name: list(column) for name, column in rows.columns.items()}


def fixed_size(size: Any, drop_remainder: bool) -> int:
    """The batch size, or -1 if a function gives it."""
    flag("drop_remainder", drop_remainder)
    return -1 if callable(size) else whole("batch_size", size, 1)


def groups(
    rows: fl.Dataset,
    size: Size,
    drop_remainder: bool,
    finish: Finish,
    owner: DatasetNode,
    workers: Workers | None = None,
) -> fl.Dataset:
    def size_of(number: int) -> int:
        assert callable(size)
        return whole("what the batch_size function returns", size(BatchInfo(number, owner._iterator_epoch)), 1)

    batch = _Batch(finish, owner, workers)
    return fl.Dataset(n.Window(rows._plan, batch, size_of if callable(size) else int(size), None, drop_remainder))


class _Batch(PerIterator):
    """Makes a batch of a group, for an iterator on the workers if there are any."""

    __name__ = "batch"

    def __init__(self, finish: Finish, owner: DatasetNode, workers: Workers | None) -> None:
        self._finish, self._owner, self._workers = finish, owner, workers

    def __call__(self, number: int, group: Block) -> Row:
        return self._finish(_columns(group), BatchInfo(number, self._owner._iterator_epoch))

    def bind(self, node: n.Window, session: Session) -> n.Node:
        if self._workers is None or session.asking or not self._workers.parallel:
            return node
        epoch = self._owner._iterator_epoch

        def packed(number: int, group: Block) -> Row:
            return {"group": Block(group.columns, group.row_ids), "info": BatchInfo(number, epoch)}

        groups = fl.Dataset(dataclasses.replace(node, function=packed))
        return session.own(self._workers.map(groups, partial(_finish_packed, self._finish))._plan)


def _finish_packed(finish: Finish, row: Row) -> Row:
    return finish(_columns(row["group"]), row["info"])


def mapped_batch(
    call: Callable[..., Any], inputs: list[str], outputs: list[str], columns: Columns, info: BatchInfo
) -> Row:
    """A list that the function returns is stacked. An array or a dict is a whole batch already."""
    results = call(*([to_numpy(value) for value in columns.pop(name)] for name in inputs), info)
    results = results if isinstance(results, tuple) else (results,)
    if len(results) != len(outputs):
        raise PipelineError(f"per_batch_map gave {len(results)} values for the columns {list(outputs)}")
    made = dict(zip(outputs, results))
    columns.update({name: made.pop(name) for name in outputs if isinstance(made[name], list)})
    return {**stacked(columns, Padding()), **{name: from_user(value) for name, value in made.items()}}


def padding_of(pad_info: PadInfo | None) -> Padding:
    if not pad_info:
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


def bucket_batch(boundaries: Sequence[int], pad_info: PadInfo, to_boundary: bool, number: int, group: Block) -> Row:
    if to_boundary and number == len(boundaries):
        raise PipelineError("pad_to_bucket_boundary cannot pad a row in the last bucket, which has no boundary")
    batch = stacked(_columns(group), padding_of(pad_info))
    return fit_shapes(batch, pad_info, boundaries[number] - 1 if to_boundary else None)
