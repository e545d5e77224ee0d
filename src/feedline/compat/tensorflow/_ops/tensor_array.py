"""The list of tensors that a loop fills. It crosses loops and branches as one variant, its `flow`."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline._internal import Array, Ragged
from feedline.compat.tensorflow._graph import dtypes, scope
from feedline.compat.tensorflow._graph.dtypes import DType, as_dtype
from feedline.compat.tensorflow._graph.op_registry import convert, op
from feedline.compat.tensorflow._graph.shapes import Dims, TensorShape, either, merged
from feedline.compat.tensorflow._graph.tensor import Static, Tensor
from feedline.compat.tensorflow._ops.array_utils import integers
from feedline.compat.tensorflow._ops.composite import CompositeSpec
from feedline.compat.tensorflow._ops.creation import range_
from feedline.compat.tensorflow._ops.shaping import shape
from feedline.compat.tensorflow.errors import InvalidArgumentError, OutOfRangeError

_FLOW = Static(dtypes.variant, ())


@dataclass(slots=True, eq=False)
class _Items:
    """The payload of a flow. It is never changed, and a write copies nothing: it only points to what came before."""

    size: int
    written: Mapping[int, Array]
    earlier: _Items | None = None

    def newest_first(self) -> Iterator[Mapping[int, Array]]:
        items: _Items | None = self
        while items is not None:
            yield items.written
            items = items.earlier

    def with_items(self, written: Mapping[int, Array], spec: TensorArraySpec) -> _Items:
        size = max(self.size, max(written, default=-1) + 1) if spec.dynamic_size else self.size
        _check_indices(written, size, spec)
        return _Items(size, written, self)

    def at(self, indices: Iterable[int], spec: TensorArraySpec) -> list[Array]:
        """An item that was never written is zeros."""
        found: dict[int, Array] = {}
        missing = set(indices)
        _check_indices(missing, self.size, spec)
        for written in self.newest_first():
            for index in written.keys() & missing:
                found[index] = written[index]
                missing.remove(index)
            if not missing:
                return [found[index] for index in indices]
        shapes = (item.shape for written in self.newest_first() for item in written.values())
        zeros = _zeros(next(shapes, spec.shape._dims), spec.dtype)
        return [found.get(index, zeros) for index in indices]


def _check_indices(indices: Iterable[int], size: int, spec: TensorArraySpec) -> None:
    for index in indices:
        if not 0 <= index < size:
            kind = InvalidArgumentError if spec.in_graph else OutOfRangeError
            raise kind(f"the index {index} is outside a TensorArray of size {size}")


def _zeros(dims: Dims, dtype: DType) -> Array:
    if dims is None or None in dims:
        raise ValueError("a TensorArray to which nothing was written needs a full element_shape")
    return np.full([size or 0 for size in dims], b"" if dtype is dtypes.string else 0, dtype.numpy)


def _stacked(items: list[Array], spec: TensorArraySpec) -> Array:
    return np.stack(items) if items else _zeros((0, *(size or 0 for size in spec.shape._dims or ())), spec.dtype)


def _with_first_axis(size: int | None, spec: TensorArraySpec) -> Static:
    return Static(spec.dtype, (TensorShape([size]) + spec.shape)._dims)


@op(lambda size: _FLOW)
def _new_tensor_array(size: Array) -> _Items:
    if size < 0:
        raise ValueError(f"the size of a TensorArray cannot be negative; got {size}")
    return _Items(int(size), {})


@op(lambda flow: Static(dtypes.int32, ()))
def _tensor_array_size(flow: Array) -> Array:
    return np.array(flow.item().size, np.int32)


@op(lambda flow, index, value, *, spec: _FLOW)
def _tensor_array_write(flow: Array, index: Array, value: Array, *, spec: TensorArraySpec) -> Any:
    return flow.item().with_items({int(index): value}, spec)


@op(lambda flow, indices, values, *, spec: _FLOW)
def _tensor_array_scatter(flow: Array, indices: Array, values: Array, *, spec: TensorArraySpec) -> Any:
    if indices.shape != values.shape[:1]:
        raise ValueError(f"there must be one index for each of {len(values)} values; got the shape {indices.shape}")
    return flow.item().with_items({index: values[row, ...] for row, index in enumerate(indices.tolist())}, spec)


@op(lambda flow, values, lengths, *, spec: _FLOW)
def _tensor_array_split(flow: Array, values: Array, lengths: Array, *, spec: TensorArraySpec) -> Any:
    if lengths.sum() != len(values) or (lengths < 0).any():
        raise ValueError(f"{len(values)} values cannot be split into the lengths {lengths.tolist()}")
    return flow.item().with_items(dict(enumerate(Ragged.from_lengths(values, lengths))), spec)


@op(lambda flow, index, *, spec: Static(spec.dtype, spec.shape._dims))
def _tensor_array_read(flow: Array, index: Array, *, spec: TensorArraySpec) -> Any:
    return flow.item().at([int(index)], spec)[0]


@op(lambda flow, indices, *, spec: _with_first_axis(indices.dims[0] if indices.dims else None, spec))
def _tensor_array_gather(flow: Array, indices: Array, *, spec: TensorArraySpec) -> Array:
    return _stacked(flow.item().at(indices.tolist(), spec), spec)


@op(lambda flow, *, spec: _with_first_axis(spec.size, spec))
def _tensor_array_stack(flow: Array, *, spec: TensorArraySpec) -> Array:
    return _stacked(flow.item().at(range(flow.item().size), spec), spec)


@op(lambda flow, *, spec: Static(spec.dtype, spec.shape._dims and (None, *spec.shape._dims[1:])))
def _tensor_array_concat(flow: Array, *, spec: TensorArraySpec) -> Array:
    if items := flow.item().at(range(flow.item().size), spec):
        return np.concatenate(items)
    return _zeros((0, *(spec.shape._dims or ())[1:]), spec.dtype)


class TensorArraySpec(CompositeSpec):
    """`shape` is that of an item."""

    def __init__(
        self,
        element_shape: Any = None,
        dtype: Any = dtypes.float32,
        dynamic_size: bool = False,
        infer_shape: bool = True,
    ) -> None:
        super().__init__(element_shape, dtype)
        self.dynamic_size, self.infer_shape, self.in_graph = dynamic_size, infer_shape, scope.symbolic()
        self.size: int | None = None

    def _with(self, dims: Dims, size: int | None) -> TensorArraySpec:
        spec = copy.copy(self)
        spec.shape, spec.size = TensorShape(dims), size
        return spec

    def _either(self, other: Any) -> TensorArraySpec:
        if not isinstance(other, TensorArraySpec) or other.dtype is not self.dtype:
            raise TypeError(f"{self} and {other} have different types")
        # All items have one shape, so what a loop's body or a branch learns of it holds before and beside them too.
        dims = (merged if self.infer_shape else either)(self.shape._dims, other.shape._dims)
        return self._with(dims, self.size if self.size == other.size else None)

    def _batch(self, size: int | None = None) -> TensorArraySpec:
        raise TypeError("a TensorArray cannot be batched or cut into rows; use its stack()")

    def _unbatch(self) -> TensorArraySpec:
        return self._batch()

    def _unpacked(self, tensor: Tensor) -> TensorArray:
        array = TensorArray.__new__(TensorArray)
        array.flow, array._spec = tensor, self
        return array


class TensorArray:
    """As in TensorFlow, writing changes an eager one, and in a trace only gives a new one."""

    def __init__(
        self,
        dtype: Any,
        size: Any = None,
        dynamic_size: bool | None = None,
        clear_after_read: bool | None = None,
        tensor_array_name: str | None = None,
        *,
        infer_shape: bool = True,
        element_shape: Any = None,
        colocate_with_first_write_call: bool = True,
        name: str | None = None,
    ) -> None:
        if size is None:
            raise ValueError("a TensorArray needs a size; for one that grows, pass size=0 and dynamic_size=True")
        count = convert(size)
        self.flow: Tensor = _new_tensor_array(count)
        self._spec = TensorArraySpec(element_shape, as_dtype(dtype), bool(dynamic_size), infer_shape)
        self._spec.size = None if dynamic_size else count._static.as_int()

    dtype = property(lambda self: self._spec.dtype)
    dynamic_size = property(lambda self: self._spec.dynamic_size)
    element_shape = property(lambda self: self._spec.shape)

    def _packed(self) -> Tensor:
        return self.flow

    def _written(self, flow: Tensor, item_dims: Dims) -> TensorArray:
        spec, dims = self._spec, merged(self._spec.shape._dims, item_dims)
        if spec.infer_shape and dims != spec.shape._dims:
            spec = spec._with(dims, spec.size)
        if scope.symbolic():
            return spec._unpacked(flow)
        self.flow, self._spec = flow, spec
        return self

    def write(self, index: Any, value: Any, name: str | None = None) -> TensorArray:
        item = convert(value, self.dtype)
        return self._written(_tensor_array_write(self.flow, convert(index), item, spec=self._spec), item._static.dims)

    def scatter(self, indices: Any, value: Any, name: str | None = None) -> TensorArray:
        items = convert(value, self.dtype)
        flow = _tensor_array_scatter(self.flow, integers(indices), items, spec=self._spec)
        return self._written(flow, items.shape[1:]._dims)

    def unstack(self, value: Any, name: str | None = None) -> TensorArray:
        """The rows of `value` take the place of all its items."""
        items = convert(value, self.dtype)
        count = shape(items)[0]
        known = None if self.dynamic_size else count._static.as_int()
        emptied = self._spec._with(self._spec.shape._dims, known)._unpacked(_new_tensor_array(count))
        filled = emptied.scatter(range_(count), items)
        if not scope.symbolic():
            self.flow, self._spec = filled.flow, filled._spec
        return filled

    def split(self, value: Any, lengths: Any, name: str | None = None) -> TensorArray:
        values = convert(value, self.dtype)
        flow = _tensor_array_split(self.flow, values, integers(lengths), spec=self._spec)
        return self._written(flow, values._static.dims and (None, *values._static.dims[1:]))

    def read(self, index: Any, name: str | None = None) -> Any:
        return _tensor_array_read(self.flow, convert(index), spec=self._spec)

    def gather(self, indices: Any, name: str | None = None) -> Any:
        return _tensor_array_gather(self.flow, integers(indices), spec=self._spec)

    def stack(self, name: str | None = None) -> Any:
        return _tensor_array_stack(self.flow, spec=self._spec)

    def concat(self, name: str | None = None) -> Any:
        return _tensor_array_concat(self.flow, spec=self._spec)

    def size(self, name: str | None = None) -> Any:
        return _tensor_array_size(self.flow) if self._spec.size is None else convert(self._spec.size)

    def identity(self) -> TensorArray:
        return self

    def close(self, name: str | None = None) -> None:
        """Its items are freed with it."""
