"""Rows as PyTorch tensors, and moving those to a device ahead of their use."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import torch

from feedline._columns.block import Block, Row, shifted
from feedline._columns.column import object_column
from feedline._columns.ragged import Ragged, unchecked
from feedline._runtime.stream import Stream
from feedline._runtime.threads import ExecutionScope, Prefetcher

_BATCHES_AHEAD = 2
_BOXES = "\0boxes"
_NUMPY = np.ndarray, np.generic


class _Box:
    """Carries a row through `batch` without its being stacked."""

    def __init__(self, row: Any) -> None:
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
        if isinstance(value, Ragged):
            values = _as_tensor(value.values, then)
            return unchecked(values, _as_tensor(value.offsets, None if isinstance(values, list) else then))
        return [_as_tensor(item, then) for item in value] if isinstance(value, list) else value
    dtype = value.dtype
    if dtype.kind not in "biufc":
        return value.tolist()  # No tensor can hold text.
    array = np.asarray(value, dtype if dtype.isnative else dtype.newbyteorder("="), order="C")
    tensor = torch.from_numpy(array if array.flags.writeable else array.copy())
    return tensor if then is None else then(tensor)


class DeviceTransfer:
    """The last stage of a pass. Its one column, `KEY`, holds each converted row and a list of its tensors."""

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
        stream = _copy_stream(self._index) if self._cuda else None
        for block in blocks:
            if block.error is not None:
                yield block
                continue
            for number, row in enumerate(block.rows()):
                moved: list[Any] = []
                with contextlib.nullcontext() if stream is None else torch.cuda.stream(stream):
                    tensors = as_tensors(row, partial(self._move, moved))
                if stream is not None:
                    stream.synchronize()
                columns: dict[str, Any] = {self.KEY: object_column([_Box((tensors, moved))])}
                yield Block(columns, block.row_ids[number : number + 1], shifted(block.checkpoint, number))

    def _move(self, moved: list[Any], tensor: Any) -> Any:
        tensor = tensor.pin_memory() if self._pin else tensor
        moved.append(tensor if self._device is None else tensor.to(self._device, non_blocking=self._cuda))
        return moved[-1]

    def hand_over(self, row: Row) -> Any:
        tensors, moved = row[self.KEY].row
        for tensor in moved if self._cuda else ():
            # Its memory must not be reused for the next copy while the model still reads it.
            tensor.record_stream(torch.cuda.current_stream(self._device))
        return tensors


@cache
def _copy_stream(device: int) -> Any:
    """PyTorch keeps freed memory for the stream that allocated it, so a new one in each pass would pile memory up."""
    return torch.cuda.Stream(device)
