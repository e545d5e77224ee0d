"""Sparse tensors, and their conversion to dense ones."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from feedline._internal import Array, Ragged, offsets_of
from feedline.compat.tensorflow._graph.dtypes import DType, int64
from feedline.compat.tensorflow._graph.op_registry import convert, op
from feedline.compat.tensorflow._graph.shapes import Dims, TensorShape, merged
from feedline.compat.tensorflow._graph.tensor import EagerTensor, Static, Tensor
from feedline.compat.tensorflow._graph.values import Deferred, Uneven, Value, as_column, row_count
from feedline.compat.tensorflow._ops.array_utils import as_ragged, rows_from_lengths
from feedline.compat.tensorflow._ops.composite import Composite, CompositeSpec, unpack_parts
from feedline.compat.tensorflow._ops.creation import zero_of


class SparseTensorValue(NamedTuple):
    """What a 1.x session gives for a sparse tensor."""

    indices: Any
    values: Any
    dense_shape: Any


class SparseTensor(Composite):
    """`values[i]` stands at `indices[i]` in a tensor of `dense_shape`."""

    def __init__(self, indices: Any, values: Any, dense_shape: Any) -> None:
        self.indices, self.dense_shape = convert(indices, int64), convert(dense_shape, int64)
        self.values = convert(values)
        count, rank = self.indices.shape.with_rank(2)
        merged(self.values._static.dims, (count,))
        merged(self.dense_shape._static.dims, (rank,))
        self._dims = self.dense_shape._static.as_shape()

    @classmethod
    def from_value(cls, sparse_tensor_value: Any) -> SparseTensor:
        if not isinstance(sparse_tensor_value, SparseTensor | SparseTensorValue):
            raise TypeError(f"expected a SparseTensor; got {sparse_tensor_value!r:.60}")
        if isinstance(sparse_tensor_value, SparseTensor):
            return sparse_tensor_value
        return cls(*sparse_tensor_value)

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    @property
    def shape(self) -> TensorShape:
        return TensorShape(self._dims)

    def set_shape(self, shape: Any) -> None:
        self._dims = self.shape.merge_with(shape)._dims

    def with_values(self, new_values: Any) -> SparseTensor:
        return self._with_entries(self.indices, new_values)

    def _with_entries(self, indices: Any, values: Any) -> SparseTensor:
        result = SparseTensor(indices, values, self.dense_shape)
        result.set_shape(self.shape)
        return result

    def _elementwise(self, function: Any, *operands: Any) -> SparseTensor:
        if len(operands) > 1:
            raise TypeError("a SparseTensor cannot be used where a dense tensor is needed; use tf.sparse.to_dense")
        return self.with_values(function(self.values))

    @property
    def _parts(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.indices, self.values, self.dense_shape

    @property
    def _spec(self) -> SparseTensorSpec:
        return SparseTensorSpec(self.shape, self.dtype)

    def __repr__(self) -> str:
        return f"SparseTensor(indices={self.indices!s}, values={self.values!s}, dense_shape={self.dense_shape!s})"


class SparseTensorSpec(CompositeSpec):
    value_type = SparseTensor

    def _unpacked(self, tensor: Tensor) -> SparseTensor:
        if isinstance(tensor, EagerTensor):
            return _eager(*tensor.array.item().arrays)
        return SparseTensor(*unpack_parts(tensor, statics=sparse_statics(self.dtype, self.shape._dims)))

    def _stack(self, values: list[SparseTensor]) -> SparseTensor:
        indices, entries, shapes = zip(*(value._arrays() for value in values))
        rows = np.repeat(np.arange(len(values)), list(map(len, entries)))
        shape = np.concatenate([[len(values)], np.max(shapes, axis=0)])
        return _eager(np.column_stack([rows, np.concatenate(indices)]), np.concatenate(entries), shape)

    def _unstack(self, value: SparseTensor) -> list[SparseTensor]:
        indices, entries, shape = value._arrays()
        positions(indices, shape)
        order = np.argsort(indices[:, 0], kind="stable")
        offsets = offsets_of(np.bincount(indices[:, 0], minlength=shape[0]))
        rows = zip(Ragged(indices[order, 1:], offsets), Ragged(entries[order], offsets))
        return [_eager(*row, shape[1:]) for row in rows]


def sparse_statics(dtype: DType, dims: Dims) -> tuple[Static, ...]:
    """Of the indices, the values and the dense shape."""
    rank = None if dims is None else len(dims)
    return Static(int64, (None, rank)), Static(dtype, (None,)), Static(int64, (rank,), entries=dims)


def _eager(indices: Array, values: Array, shape: Array) -> SparseTensor:
    """Skips the constructor's checks, which would cost more for each row than the rest of a batch does."""
    sparse = SparseTensor.__new__(SparseTensor)
    sparse.indices, sparse.dense_shape = EagerTensor(indices, int64), EagerTensor(shape, int64)
    sparse.values, sparse._dims = EagerTensor(values), tuple(shape.tolist())
    return sparse


def zero_or(value: Any, dtype: DType) -> Tensor:
    """What stands where there is no entry."""
    return zero_of(dtype) if value is None else convert(value, dtype)


def positions(indices: Array, shape: Array) -> Array:
    """Where each index falls in the flattened tensor."""
    if indices.shape[1:] != shape.shape:
        raise ValueError(f"indices of shape {indices.shape} do not fit a dense shape of {shape.tolist()}")
    if (outside := (indices < 0) | (indices >= shape)).any():
        raise ValueError(f"the index {indices[outside.any(axis=1)][0].tolist()} is outside the shape {shape.tolist()}")
    if not len(indices) or not len(shape):
        return np.zeros(len(indices), np.int64)
    return np.asarray(np.ravel_multi_index(tuple(indices.T), shape.tolist()))


def _to_dense_rule(indices: Value, values: Value, shape: Value, default: Value, *, validate: bool) -> Value | None:
    """Lays the rows end to end along their first axis, which is the only one in which they may differ."""
    if not isinstance(default, np.ndarray) or any(isinstance(each, Deferred) for each in (indices, values, shape)):
        return None
    count = row_count(indices, values, shape)
    where, what, shapes = as_ragged(indices, count), as_ragged(values, count), as_column(shape, count)
    if where is None or what is None or isinstance(shape, Uneven) or not np.array_equal(where.lengths, what.lengths):
        return None
    assert isinstance(shapes, np.ndarray)
    if not shapes.size or shapes.min() < 0 or (shapes[:, 1:] != shapes[0, 1:]).any():
        return None
    lengths, moved = shapes[:, 0], where.flat.copy()
    if (moved[:, 0] < 0).any() or (moved[:, 0] >= np.repeat(lengths, where.lengths)).any():
        return None
    offsets = offsets_of(lengths)
    moved[:, 0] += np.repeat(offsets[:-1], where.lengths)
    try:
        dense = sparse_to_dense.kernel(
            moved, what.flat, np.array([offsets[-1], *shapes[0, 1:]]), default, validate=validate
        )
    except ValueError:
        # The loop over the rows names the index as the user wrote it.
        return None
    return rows_from_lengths(dense, lengths)


@op(lambda indices, values, shape, default, **_: Static(values.dtype, shape.as_shape()), _to_dense_rule, any_form=True)
def sparse_to_dense(indices: Array, values: Array, shape: Array, default: Array, *, validate: bool) -> Array:
    places = positions(indices, shape)
    if len(places) != len(values):
        raise ValueError(f"a sparse tensor has {len(places)} indices for {len(values)} values")
    if validate and (wrong := places[1:] <= places[:-1]).any():
        index = indices[wrong.argmax() + 1].tolist()
        raise ValueError(f"the index {index} is repeated or out of order; tf.sparse.reorder sorts a sparse tensor")
    dense = np.full(math.prod(shape.tolist()), default.reshape(()), values.dtype)
    dense[places] = values
    return dense.reshape(shape)


def to_dense(sp_input: Any, default_value: Any = None, validate_indices: bool = True, name: str | None = None) -> Any:
    """The indices must be in order and distinct, unless `validate_indices` is false."""
    sparse = SparseTensor.from_value(sp_input)
    dense = sparse_to_dense(*sparse._parts, zero_or(default_value, sparse.dtype), validate=validate_indices)
    dense.set_shape(sparse.shape)
    return dense
