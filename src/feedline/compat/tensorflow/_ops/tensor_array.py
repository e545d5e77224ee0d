"""The list of tensors that a Python loop fills."""

from __future__ import annotations

import operator
from typing import Any, NoReturn

from feedline.compat.tensorflow._graph.dtypes import as_dtype
from feedline.compat.tensorflow._graph.failures import Unsupported
from feedline.compat.tensorflow._graph.op_registry import convert
from feedline.compat.tensorflow._graph.shapes import TensorShape
from feedline.compat.tensorflow._graph.tensor import Tensor
from feedline.compat.tensorflow._ops import creation, joining
from feedline.compat.tensorflow.errors import OutOfRangeError


class TensorArray:
    """A size or an index that comes from the element makes the function run on each row."""

    def __init__(
        self,
        dtype: Any,
        size: Any = None,
        dynamic_size: bool | None = None,
        clear_after_read: bool | None = None,
        *,
        infer_shape: bool = True,
        element_shape: Any = None,
        name: str | None = None,
    ) -> None:
        self.dtype, self.dynamic_size, self.element_shape = as_dtype(dtype), dynamic_size, TensorShape(element_shape)
        self._infers, self._items = infer_shape, list[Tensor | None]([None] * operator.index(size))

    def write(self, index: Any, value: Any, name: str | None = None) -> TensorArray:
        position, tensor = operator.index(index), convert(value, self.dtype)
        if self.dynamic_size:
            self._items += [None] * (position + 1 - len(self._items))
        shape = self.element_shape.merge_with(tensor.shape)
        self._items[self._checked(position)] = tensor
        self.element_shape = shape if self._infers else self.element_shape
        return self

    def read(self, index: Any, name: str | None = None) -> Any:
        """An item that was never written is zeros."""
        item = self._items[self._checked(operator.index(index))]
        return creation.zeros(self.element_shape, self.dtype) if item is None else item

    def _checked(self, position: int) -> int:
        if not 0 <= position < len(self._items):
            raise OutOfRangeError(f"the index {position} is outside a TensorArray of size {len(self._items)}")
        return position

    def size(self, name: str | None = None) -> Tensor:
        return convert(len(self._items))

    def stack(self, name: str | None = None) -> Any:
        if not self._items:
            known = self.element_shape.is_fully_defined()
            return creation.zeros([0, *(self.element_shape if known else ())], self.dtype)
        return joining.stack([self.read(position) for position in range(len(self._items))])

    def concat(self, name: str | None = None) -> Any:
        return joining.concat([self.read(position) for position in range(len(self._items))], 0)

    def __array__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise Unsupported("a TensorArray cannot pass through while_loop or a dataset; use a Python loop, then stack()")
