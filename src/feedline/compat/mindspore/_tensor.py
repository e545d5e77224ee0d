"""A light stand-in for MindSpore's Tensor: an array with its ways of asking and printing."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from feedline._columns.column import Array
from feedline.compat.mindspore._failures import unsupported
from feedline.compat.mindspore.common.dtype import Type, pytype_to_dtype


class Tensor:
    __slots__ = ("_array",)
    __array_priority__ = 100

    def __init__(self, input_data: Any, dtype: Any = None) -> None:
        array = np.asarray(input_data)
        if dtype is None and array.dtype == np.float64 and isinstance(input_data, float | list | tuple):
            dtype = np.float32
        self._array: Array = array if dtype is None else array.astype(pytype_to_dtype(dtype)._numpy)

    @staticmethod
    def from_numpy(array: Array) -> Tensor:
        return Tensor(array)

    shape = property(lambda self: self._array.shape)
    ndim = property(lambda self: self._array.ndim)
    size = property(lambda self: self._array.size)

    @property
    def dtype(self) -> Type:
        return pytype_to_dtype(self._array.dtype)

    def asnumpy(self) -> Array:
        return self._array

    numpy = asnumpy

    def tolist(self) -> Any:
        return self._array.tolist()

    def item(self) -> Any:
        return self._array.item()

    def astype(self, dtype: Any, copy: bool = True) -> Tensor:
        return Tensor(self._array, dtype)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._array, dtype) if copy else np.asarray(self._array, dtype)

    def __len__(self) -> int:
        return len(self._array)

    def __iter__(self) -> Iterator[Tensor]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, key: Any) -> Tensor:
        return Tensor(np.asarray(self._array[np.asarray(key) if isinstance(key, Tensor) else key]))

    def __bool__(self) -> bool:
        return bool(self._array)

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __index__(self) -> int:
        return operator.index(self.item())

    def __hash__(self) -> int:
        return id(self)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name) if name.startswith("_") else unsupported(f"Tensor.{name} (call asnumpy() first)")

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    def __str__(self) -> str:
        return str(self._array)

    def __repr__(self) -> str:
        value = np.array2string(self._array, separator=", ")
        return f"Tensor(shape={list(self.shape)}, dtype={self.dtype}, value={chr(10) if self.ndim > 1 else ' '}{value})"


def _method(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Tensor]:
    def apply(*operands: Any) -> Tensor:
        arrays = [each._array if isinstance(each, Tensor) else each for each in operands]
        return Tensor(np.asarray(function(*(arrays[::-1] if reflected else arrays))))

    return apply


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    setattr(Tensor, f"__{_name}__", _method(getattr(operator, _name)))
    setattr(Tensor, f"__r{_name}__", _method(getattr(operator, _name), reflected=True))
for _name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "abs"):
    setattr(Tensor, f"__{_name}__", _method(getattr(operator, _name)))
