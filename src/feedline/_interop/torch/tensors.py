"""Rows as PyTorch tensors, and moving those to a device ahead of their use."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from feedline._columns.block import Block, Row, shifted
from feedline._columns.column import object_column
from feedline._runtime.stream import Stream
from feedline._runtime.threads import ExecutionScope, Prefetcher

_BATCHES_AHEAD = 2
_BOXES = "\0boxes"
_NUMPY = np.ndarray, np.generic


class _Box:
    """Carries a row through `batch` without its being stacked."""

    def __init__(self, row: Row) -> None:
        self.row = row


def boxed(row: Row) -> Row:
    return {_BOXES: _Box(row)}


def as_tensors(row: Row, then: Callable[[Any], Any] | None = None) -> Any:
    """A dict of tensors, which share their arrays' memory, or for a batch of `boxed` rows a list of such dicts."""
    if _BOXES in row:
        return [as_tensors(box.row, then) for box in row[_BOXES]]
    return {name: _as_tensor(value, then) for name, value in row.items()}


def _as_tensor(value: Any, then: Callable[[Any], Any] | None) -> Any:
    if not isinstance(value, _NUMPY):
        return [_as_tensor(item, then) for item in value] if isinstance(value, list) else value
    dtype = value.dtype
    if dtype.kind not in "biufc":
        return value.tolist()  # No tensor can hold text.
    array = np.asarray(value, dtype if dtype.isnative else dtype.newbyteorder("="), order="C")
    tensor = torch.from_numpy(array if array.flags.writeable else array.copy())
    return tensor if then is None else then(tensor)


def _tensors_in(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _tensors_in(each)
    elif torch.is_tensor(value):
        yield value


class DeviceTransfer:
    """The last stage of a pass. Each of its rows has one column, `KEY`, which holds the dict of tensors."""

    KEY = "tensors"

    def __init__(self, device: torch.device | None, pin_memory: bool) -> None:
        self._cuda = device is not None and device.type == "cuda"
        self._pin = (pin_memory or self._cuda) and torch.cuda.is_available()
        self._device, self._index = device, None
        if self._cuda or self._pin:
            index = device.index if device is not None and self._cuda else None
            # The current device is a property of the thread, and a new thread's is the first.
            self._index = torch.cuda.current_device() if index is None else index
            self._device = torch.device("cuda", self._index) if self._cuda else device

    def __call__(self, blocks: Stream, scope: ExecutionScope) -> Stream:
        return iter(Prefetcher(scope, self._moved(blocks), lambda block: len(block) / _BATCHES_AHEAD))

    def _moved(self, blocks: Stream) -> Stream:
        if self._index is not None:
            torch.cuda.set_device(self._index)
        stream = torch.cuda.Stream(self._device) if self._cuda else None
        for block in blocks:
            if block.error is not None:
                yield block
                continue
            for number, row in enumerate(block.rows()):
                with contextlib.nullcontext() if stream is None else torch.cuda.stream(stream):
                    tensors = as_tensors(row, self._move)
                if stream is not None:
                    stream.synchronize()
                yield Block(
                    {self.KEY: object_column([_Box(tensors)])},
                    block.row_ids[number : number + 1],
                    shifted(block.checkpoint, number),
                )

    def _move(self, tensor: Any) -> Any:
        tensor = tensor.pin_memory() if self._pin else tensor
        return tensor if self._device is None else tensor.to(self._device, non_blocking=self._cuda)

    def hand_over(self, row: Row) -> Any:
        tensors = row[self.KEY].row
        for tensor in _tensors_in(tensors) if self._cuda else ():
            # Its memory must not be reused for the next copy while the model still reads it.
            tensor.record_stream(torch.cuda.current_stream(self._device))
        return tensors
