"""Rows as PyTorch tensors, and moving those to a device ahead of their use."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from feedline._columns.block import Block, Row, shifted
from feedline._columns.column import loose
from feedline._runtime.stream import Stream
from feedline._runtime.threads import Ahead, Run

_BATCHES_AHEAD = 2


def as_tensors(row: Row, then: Callable[[Any], Any] = lambda tensor: tensor) -> dict[str, Any]:
    """Tensors share their arrays' memory. Text, which no tensor can hold, becomes lists."""

    def convert(value: Any) -> Any:
        if isinstance(value, list):
            return [convert(item) for item in value]
        if not isinstance(value, np.ndarray | np.generic):
            return value
        if value.dtype.kind not in "biufc":
            return value.tolist()
        array = np.asarray(value, value.dtype.newbyteorder("="), order="C")
        return then(torch.from_numpy(array if array.flags.writeable else array.copy()))

    return {name: convert(value) for name, value in row.items()}


class Mover:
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

    def __call__(self, blocks: Stream, run: Run) -> Stream:
        return iter(Ahead(run, self._moved(blocks), lambda block: len(block) / _BATCHES_AHEAD))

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
                    {self.KEY: loose([tensors])}, block.origins[number : number + 1], shifted(block.mark, number)
                )

    def _move(self, tensor: Any) -> Any:
        tensor = tensor.pin_memory() if self._pin else tensor
        return tensor if self._device is None else tensor.to(self._device, non_blocking=self._cuda)

    def hand_over(self, row: Row) -> dict[str, Any]:
        tensors: dict[str, Any] = row[self.KEY]
        for value in tensors.values() if self._cuda else ():
            for tensor in filter(torch.is_tensor, value if isinstance(value, list) else [value]):
                # Its memory must not be reused for the next copy while the model still reads it.
                tensor.record_stream(torch.cuda.current_stream(self._device))
        return tensors
