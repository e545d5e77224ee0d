"""A light stand-in for MindSpore's Tensor: an array with its ways of asking and printing."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from functools import partialmethod
from typing import Any

import numpy as np

from feedline._internal import Array
from feedline.compat.mindspore import _framework
from feedline.compat.mindspore._failures import unsupported
from feedline.compat.mindspore.common._printing import value_text
from feedline.compat.mindspore.common.dtype import Type, pytype_to_dtype


class _RealIfImported(type):
    def __call__(cls, *arguments: Any, **options: Any) -> Any:
        if _framework.real is not None:
            return _framework.real.Tensor(*arguments, **options)
        Tensor._any_made = True
        return super().__call__(*arguments, **options)

    def __instancecheck__(cls, value: Any) -> bool:
        return super().__instancecheck__(value) or isinstance(value, getattr(_framework.real, "Tensor", ()))


class Tensor(metaclass=_RealIfImported):
    __slots__ = ("_array", "_borrowed")
    __array_priority__ = 100
    _any_made = False

    def __init__(self, input_data: Any, dtype: Any = None) -> None:
        array, self._borrowed = np.asarray(input_data), False
        if dtype is None and array.dtype == np.float64 and isinstance(input_data, float | list | tuple):
            dtype = np.float32
        self._array: Array = array if dtype is None else array.astype(pytype_to_dtype(dtype)._numpy)

    @staticmethod
    def from_numpy(array: Array) -> Tensor:
        return holding(array, True)

    shape = property(lambda self: self._array.shape)
    ndim = property(lambda self: self._array.ndim)
    size = property(lambda self: self._array.size)
    itemsize = property(lambda self: self._array.itemsize)
    nbytes = property(lambda self: self._array.nbytes)
    T = property(lambda self: Tensor(self._array.T))

    def dim(self) -> int:
        return self._array.ndim

    def numel(self) -> int:
        return self._array.size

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
        return holding(self._array.astype(pytype_to_dtype(dtype)._numpy))

    def to(self, dtype: Any) -> Tensor:
        return self.astype(dtype)

    def transpose(self, *axes: Any) -> Tensor:
        swaps = len(axes) == 2 and self.ndim > 2
        return Tensor(self._array.swapaxes(*axes) if swaps else self._array.transpose(*axes))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._array, dtype) if copy else np.asarray(self._array, dtype)

    def __len__(self) -> int:
        return len(self._array)

    def __iter__(self) -> Iterator[Tensor]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, key: Any) -> Tensor:
        return holding(np.asarray(self._array[key.asnumpy() if isinstance(key, Tensor) else key]))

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
        return f"Tensor(shape={list(self.shape)}, dtype={self.dtype}, value={value_text(self._array, self._borrowed)})"


def holding(array: Array, borrowed: bool = False) -> Tensor:
    """A Tensor of the array as it is, made without the constructor's checks. It is real if MindSpore is imported."""
    if (real := _framework.real) is not None:
        shared = borrowed and array.flags.writeable and array.flags.aligned
        return real.Tensor.from_numpy(array if shared else array.copy())  # type: ignore[no-any-return]
    Tensor._any_made = True
    tensor = object.__new__(Tensor)
    tensor._array, tensor._borrowed = array, borrowed
    return tensor


def _method(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Tensor]:
    def apply(*operands: Any, **options: Any) -> Tensor:
        arrays = [each.asnumpy() if isinstance(each, Tensor) else each for each in operands]
        options = {_NUMPY_OPTIONS.get(name, name): value for name, value in options.items()}
        result = np.asarray(function(*(arrays[::-1] if reflected else arrays), **options))
        # Where NumPy would bring in float64, MindSpore stays with float32.
        widened = result.dtype == np.float64 and not any(getattr(each, "dtype", None) == "f8" for each in arrays)
        return holding(result.astype(np.float32) if widened else result)

    return apply


def _extreme(value: Callable[..., Any], index: Callable[..., Any]) -> Callable[..., Any]:
    """An axis given by position or as `dim` brings the indices too; given as `axis`, it does not."""

    def apply(tensor: Tensor, dim: int | None = None, return_indices: bool = False, **options: Any) -> Any:
        options = options if dim is None else {**options, "axis": dim}
        found = _method(value)(tensor, **options)
        return (found, _method(index)(tensor, **options)) if return_indices or dim is not None else found

    return apply


_NUMPY_OPTIONS = {"dim": "axis", "keepdim": "keepdims", "keep_dims": "keepdims"}
_METHODS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("abs", "all", "any", "argmax", "argmin", "clip", "copy", "expand_dims")},
    **{name: getattr(np, name) for name in ("equal", "mean", "squeeze", "sum", "swapaxes")},
    **dict.fromkeys(("reshape", "view"), np.ndarray.reshape),
    "unsqueeze": np.expand_dims,
    "permute": np.ndarray.transpose,
    "flatten": lambda array, *, start_dim=0: array.reshape(*array.shape[:start_dim], -1),
}
for _name, _function in _METHODS.items():
    setattr(Tensor, _name, _method(_function))
for _name, _type in {"bool": "?", "int": "i4", "long": "i8", "half": "f2", "float": "f4", "double": "f8"}.items():
    setattr(Tensor, _name, partialmethod(Tensor.astype, np.dtype(_type)))
for _name in ("min", "max"):
    setattr(Tensor, _name, _extreme(getattr(np, _name), getattr(np, f"arg{_name}")))
for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or"):
    setattr(Tensor, f"__{_name}__", _method(getattr(operator, f"__{_name}__")))
    setattr(Tensor, f"__r{_name}__", _method(getattr(operator, f"__{_name}__"), reflected=True))
for _name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "abs", "invert"):
    setattr(Tensor, f"__{_name}__", _method(getattr(operator, _name)))
