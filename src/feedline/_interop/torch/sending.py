"""Rows on their way from a DataLoader's worker to the main process.

PyTorch sends each tensor as a shared-memory file, whose descriptor the main process then asks the worker for. That
takes about half a millisecond however small the tensor is, so small ones travel in the pickle instead.
"""

from __future__ import annotations

from typing import Any

import torch

from feedline._columns.block import Row
from feedline._columns.ragged import Ragged, unchecked
from feedline._interop.torch.tensors import as_tensors

_LARGEST_PICKLED = 512 << 10


def for_sending(row: Row) -> Any:
    """As `as_tensors`."""
    tensors = as_tensors(row)
    return list(map(_SentRow, tensors)) if isinstance(tensors, list) else _SentRow(tensors)


class _SentRow(dict[str, Any]):
    """To a `collate_fn` it is a dict of tensors, and it arrives as a plain one."""

    def __copy__(self) -> _SentRow:
        return _SentRow(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, ([(name, _sent(value)) for name, value in self.items()],)


class _Call:
    """Unpickles as the result of a call."""

    def __init__(self, function: Any, *arguments: Any) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


def _sent(value: Any) -> Any:
    if type(value) is Ragged:
        return _Call(unchecked, _sent(value.values), _sent(value.offsets))
    if type(value) is list and value and not isinstance(value[0], str | bytes):
        return list(map(_sent, value))
    if type(value) is not torch.Tensor:
        return value
    try:
        array = value.numpy()
    except (TypeError, RuntimeError):  # A `collate_fn` has made one that NumPy cannot hold.
        return value
    return _Call(torch.from_numpy, array) if array.nbytes <= _LARGEST_PICKLED else value
