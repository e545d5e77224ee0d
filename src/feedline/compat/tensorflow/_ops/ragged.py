"""Ragged tensors. Their operators and indexing are attached by the modules that define them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from feedline._internal import Array, Ragged, object_column, offsets_of
from feedline.compat.tensorflow._graph import dtypes
from feedline.compat.tensorflow._graph.dtypes import DType, as_dtype, int32, int64
from feedline.compat.tensorflow._graph.op_registry import convert
from feedline.compat.tensorflow._graph.shapes import TensorShape, either
from feedline.compat.tensorflow._graph.tensor import EagerTensor, Static, Tensor
from feedline.compat.tensorflow._ops import row_partitions
from feedline.compat.tensorflow._ops.array_utils import normalize_axis
from feedline.compat.tensorflow._ops.casting import cast
from feedline.compat.tensorflow._ops.composite import Composite, CompositeSpec, unpack_parts
from feedline.compat.tensorflow._ops.sparse import SparseTensor, zero_or


class RaggedTensorValue(NamedTuple):
    """What a 1.x session gives for a ragged tensor."""

    values: Any
    row_splits: Array

    def to_list(self) -> list[Any]:
        items = self.values.tolist() if isinstance(self.values, np.ndarray) else self.values.to_list()
        return [items[start:stop] for start, stop in itertools.pairwise(self.row_splits.tolist())]


def tensor_or_ragged(value: Any, dtype: Any = None, hint: DType | None = None) -> Any:
    if isinstance(value, RaggedTensorValue):
        return RaggedTensor.from_row_splits(*value)
    return value if isinstance(value, RaggedTensor) else convert(value, dtype, hint)


class RaggedTensor(Composite):
    """Rows of differing lengths: row i is `values[row_splits[i]:row_splits[i + 1]]`. Make one with a `from_` method."""

    def __init__(self, values: Any, row_splits: Tensor, uniform_row_length: Tensor | None = None) -> None:
        self.values, self.row_splits, self.uniform_row_length = values, row_splits, uniform_row_length

    @classmethod
    def _cut(cls, kind: str, values: Any, partition: Any, nrows: Any = None) -> RaggedTensor:
        values, uniform = tensor_or_ragged(values), kind == "uniform_row_length"
        nested = isinstance(values, RaggedTensor)
        partition = convert(partition, hint=values.row_splits.dtype if nested else int64)
        if partition.dtype not in (int32, int64):
            raise ValueError(f"{kind} must be of tf.int32 or tf.int64; got {partition.dtype!r}")
        partition.shape.assert_has_rank(0 if uniform else 1)
        if values.shape.rank == 0:
            raise ValueError("the values of a ragged tensor cannot be a scalar")
        counted = values.row_lengths() if nested else values
        sizes = [] if nrows is None else [convert(nrows, hint=int64)]
        splits = row_partitions.row_splits_from(partition, counted, *sizes, kind=kind)
        return cls(values, splits, partition if uniform else None)

    @classmethod
    def from_row_splits(cls, values: Any, row_splits: Any, name: Any = None, validate: bool = True) -> RaggedTensor:
        return cls._cut("row_splits", values, row_splits)

    @classmethod
    def from_row_lengths(cls, values: Any, row_lengths: Any, name: Any = None, validate: bool = True) -> RaggedTensor:
        return cls._cut("row_lengths", values, row_lengths)

    @classmethod
    def from_row_starts(cls, values: Any, row_starts: Any, name: Any = None, validate: bool = True) -> RaggedTensor:
        return cls._cut("row_starts", values, row_starts)

    @classmethod
    def from_row_limits(cls, values: Any, row_limits: Any, name: Any = None, validate: bool = True) -> RaggedTensor:
        return cls._cut("row_limits", values, row_limits)

    @classmethod
    def from_value_rowids(
        cls, values: Any, value_rowids: Any, nrows: Any = None, name: Any = None, validate: bool = True
    ) -> RaggedTensor:
        return cls._cut("value_rowids", values, value_rowids, nrows)

    @classmethod
    def from_uniform_row_length(
        cls, values: Any, uniform_row_length: Any, nrows: Any = None, validate: bool = True, name: Any = None
    ) -> RaggedTensor:
        return cls._cut("uniform_row_length", values, uniform_row_length, nrows)

    @classmethod
    def _nested(cls, kind: str, values: Any, levels: Sequence[Any], nrows: Sequence[Any] | None = None) -> Any:
        values = tensor_or_ragged(values)
        for level in reversed(list(zip(levels, nrows or [None] * len(levels), strict=True))):
            values = cls._cut(kind, values, *level)
        return values

    @classmethod
    def from_nested_row_splits(
        cls, flat_values: Any, nested_row_splits: Any, name: Any = None, validate: bool = True
    ) -> Any:
        return cls._nested("row_splits", flat_values, nested_row_splits)

    @classmethod
    def from_nested_row_lengths(
        cls, flat_values: Any, nested_row_lengths: Any, name: Any = None, validate: bool = True
    ) -> Any:
        return cls._nested("row_lengths", flat_values, nested_row_lengths)

    @classmethod
    def from_nested_value_rowids(
        cls,
        flat_values: Any,
        nested_value_rowids: Any,
        nested_nrows: Any = None,
        name: Any = None,
        validate: bool = True,
    ) -> Any:
        return cls._nested("value_rowids", flat_values, nested_value_rowids, nested_nrows)

    @classmethod
    def from_tensor(
        cls,
        tensor: Any,
        lengths: Any = None,
        padding: Any = None,
        ragged_rank: int = 1,
        name: Any = None,
        row_splits_dtype: Any = int64,
    ) -> RaggedTensor:
        """Rows are cut to `lengths` (a vector, or one for each ragged axis), or stripped of trailing `padding`."""
        tensor = convert(tensor)
        if lengths is not None and padding is not None:
            raise ValueError("give lengths or padding, not both")
        nested = isinstance(lengths, list | tuple) and len(lengths) > 0 and convert(lengths[0]).shape.rank != 0
        limits = list(lengths) if nested else [None] * (ragged_rank - 1) + [lengths]
        if ragged_rank < 1 or tensor.shape.rank in range(len(limits) + 1):
            raise ValueError(f"a tensor of shape {tensor.shape} cannot have {ragged_rank} ragged axes")
        padded = padding is not None and len(limits) == 1
        limit = [convert(padding, tensor.dtype)] if padded else [] if limits[0] is None else [convert(limits[0])]
        values, sizes, width = row_partitions.cut_rows(tensor, *limit, padded=padded)
        if len(limits) > 1:
            inner = limits[1:] if nested else lengths
            values = cls.from_tensor(values, inner, padding, len(limits) - 1, row_splits_dtype=row_splits_dtype)
        result = cls.from_row_lengths(values, cast(sizes, row_splits_dtype))
        return result if limit else cls(values, result.row_splits, cast(width, row_splits_dtype))

    @classmethod
    def from_sparse(cls, st_input: Any, name: Any = None, row_splits_dtype: Any = int64) -> RaggedTensor:
        """The entries of each row must start at column 0 and have no gaps."""
        sparse = SparseTensor.from_value(st_input)
        sparse.shape.assert_has_rank(2)
        splits = row_partitions.sparse_row_splits(sparse.indices, sparse.dense_shape)
        return cls(sparse.values, cast(splits, row_splits_dtype))

    @property
    def dtype(self) -> DType:
        return self.flat_values.dtype

    @property
    def shape(self) -> TensorShape:
        width = None if self.uniform_row_length is None else self.uniform_row_length._static.value
        return TensorShape([row_partitions.length_of(self.row_splits._static, -1), width]).concatenate(
            self.values.shape[1:]
        )

    @property
    def _levels(self) -> list[RaggedTensor]:
        return [self, *(self.values._levels if isinstance(self.values, RaggedTensor) else ())]

    @property
    def ragged_rank(self) -> int:
        return len(self._levels)

    @property
    def flat_values(self) -> Tensor:
        flat: Tensor = self._levels[-1].values
        return flat

    @property
    def nested_row_splits(self) -> tuple[Tensor, ...]:
        return tuple(level.row_splits for level in self._levels)

    def nrows(self, out_type: Any = None, name: Any = None) -> Any:
        return self.bounding_shape(0, out_type=out_type)

    def row_starts(self, name: Any = None) -> Any:
        return self.row_splits[:-1]

    def row_limits(self, name: Any = None) -> Any:
        return self.row_splits[1:]

    def row_lengths(self, axis: int = 1, name: Any = None) -> Any:
        axis = normalize_axis(axis, self.shape.rank)
        if axis < 2:
            return row_partitions.row_lengths_of(self.row_splits) if axis else self.nrows()
        return self.with_values(as_ragged(self.values, 1, self.row_splits.dtype).row_lengths(axis - 1))

    def nested_row_lengths(self, name: Any = None) -> tuple[Any, ...]:
        return tuple(level.row_lengths() for level in self._levels)

    def value_rowids(self, name: Any = None) -> Any:
        return row_partitions.value_rowids_of(self.row_splits)

    def nested_value_rowids(self, name: Any = None) -> tuple[Any, ...]:
        return tuple(level.value_rowids() for level in self._levels)

    def bounding_shape(self, axis: Any = None, name: Any = None, out_type: Any = None) -> Any:
        """The smallest dense shape that holds every row."""
        shape = cast(
            row_partitions.ragged_bounds(*self._parts, dims=self.shape._dims), out_type or self.row_splits.dtype
        )
        if isinstance(axis, list | tuple):
            return convert([shape[each] for each in axis])
        return shape if axis is None else shape[axis]

    def with_values(self, new_values: Any) -> RaggedTensor:
        values = tensor_or_ragged(new_values)
        if values.shape.rank == 0:
            raise ValueError("the values of a ragged tensor cannot be a scalar")
        self.values.shape[:1].assert_is_compatible_with(values.shape[:1])
        return RaggedTensor(values, self.row_splits, self.uniform_row_length)

    def with_flat_values(self, new_values: Any) -> RaggedTensor:
        nested = isinstance(self.values, RaggedTensor)
        return self.with_values(self.values.with_flat_values(new_values) if nested else new_values)

    def with_row_splits_dtype(self, dtype: Any) -> RaggedTensor:
        values = self.values.with_row_splits_dtype(dtype) if isinstance(self.values, RaggedTensor) else self.values
        width = None if self.uniform_row_length is None else cast(self.uniform_row_length, dtype)
        return RaggedTensor(values, cast(self.row_splits, dtype), width)

    def to_tensor(self, default_value: Any = None, name: Any = None, shape: Any = None) -> Any:
        """Pads the rows. With `shape` it also crops them; None or -1 there stands for as large as needed."""
        if not isinstance(shape, Tensor):
            sizes = [None] if shape is None or (isinstance(shape, TensorShape) and not shape) else shape
            shape = [-1 if size is None else size for size in sizes]
        default = zero_or(default_value, self.dtype)
        return row_partitions.ragged_to_dense(default, convert(shape), *self._parts, dims=self.shape._dims)

    def to_sparse(self, name: Any = None) -> SparseTensor:
        indices, values = row_partitions.ragged_entries(*self._parts)
        return SparseTensor(indices, values, self.bounding_shape(out_type=int64))

    def _value(self) -> RaggedTensorValue:
        values, *nested_splits = self._arrays()
        for splits in reversed(nested_splits):
            values = RaggedTensorValue(values, splits)  # type: ignore[assignment]
        return values  # type: ignore[return-value]

    def to_list(self) -> list[Any]:
        return self._value().to_list()

    def numpy(self) -> Array:
        """An ordinary array if all rows have one length, else an object array of the rows."""
        values, splits = self.values.numpy(), self.row_splits.numpy()
        lengths = np.diff(splits)
        if (lengths != lengths[:1]).any():
            return object_column(Ragged(values, splits))
        return np.reshape(values, (len(lengths), lengths.max(initial=0), *values.shape[1:]))

    @property
    def _parts(self) -> tuple[Tensor, ...]:
        return self.flat_values, *self.nested_row_splits

    @property
    def _spec(self) -> RaggedTensorSpec:
        return RaggedTensorSpec(self.shape, self.dtype, self.ragged_rank, self.row_splits.dtype)

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row, _ in enumerate(self.row_lengths()))

    def __bool__(self) -> NoReturn:
        raise TypeError("a RaggedTensor cannot be used as a Python bool")

    def __hash__(self) -> int:
        return id(self)

    def __repr__(self) -> str:
        if all(isinstance(part, EagerTensor) for part in self._parts):
            return f"<tf.RaggedTensor {_shown(self.numpy())}>"
        return f"tf.RaggedTensor(values={self.values}, row_splits={self.row_splits})"

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __getitem__(self, key: Any) -> Any: ...


def _shown(item: Any) -> str:
    """Unlike NumPy's own text, it names no inner array and pads no number."""
    if not isinstance(item, np.ndarray):
        return str(item)
    return np.array2string(item, separator=", ", formatter={"all": _shown}) if item.size else str(item.tolist())


def as_ragged(value: Any, ragged_rank: int, splits_dtype: DType = int64) -> Any:
    """The same entries, with at least so many ragged axes."""
    if ragged_rank <= 0:
        return value
    if isinstance(value, RaggedTensor):
        return value.with_values(as_ragged(value.values, ragged_rank - 1, value.row_splits.dtype))
    return RaggedTensor.from_tensor(value, ragged_rank=ragged_rank, row_splits_dtype=splits_dtype)


class RaggedTensorSpec(CompositeSpec):
    """With a `ragged_rank` of 0 its values are dense tensors, which batch into a ragged one."""

    def __init__(
        self, shape: Any = None, dtype: Any = dtypes.float32, ragged_rank: Any = None, row_splits_dtype: Any = int64
    ) -> None:
        super().__init__(shape, dtype)
        if ragged_rank is None and not self.shape:
            raise ValueError("a RaggedTensorSpec needs a ragged_rank, or a shape of known rank")
        self.ragged_rank: int = len(self.shape) - 1 if ragged_rank is None else ragged_rank
        if self.shape and self.ragged_rank >= len(self.shape):
            raise ValueError(f"ragged_rank must be less than the rank; got {ragged_rank} for the shape {self.shape}")
        self.row_splits_dtype = as_dtype(row_splits_dtype)

    @property
    def value_type(self) -> type:
        return Tensor if self._dense else RaggedTensor

    @property
    def _dense(self) -> bool:
        return self.ragged_rank <= 0

    def _like(self, shape: Any, more: int = 0) -> RaggedTensorSpec:
        return RaggedTensorSpec(shape, self.dtype, self.ragged_rank + more, self.row_splits_dtype)

    def _assembled(self, values: Any, *nested_splits: Tensor) -> Any:
        for axis, splits in reversed(list(enumerate(nested_splits, 1))):
            width = self.shape[axis]
            values = RaggedTensor(values, splits, None if width is None else convert(width, splits.dtype))
        return values

    def _unpacked(self, tensor: Tensor) -> Any:
        if self._dense:
            return tensor
        if isinstance(tensor, EagerTensor):
            return self._assembled(*map(EagerTensor, tensor.array.item().arrays))
        flat = row_partitions.any_rows(Static(self.dtype, self.shape._dims), self.ragged_rank + 1)
        sizes = [row_partitions.length_of(Static(self.dtype, self.shape._dims), 1)] + [None] * (self.ragged_rank - 1)
        statics = flat, *(Static(self.row_splits_dtype, (size,)) for size in sizes)
        return self._assembled(*unpack_parts(tensor, statics=statics))

    def _either(self, other: Any) -> RaggedTensorSpec:
        alike = isinstance(other, RaggedTensorSpec) and other._like(None) == self._like(None)
        if not (alike or (self._dense and other._dense and other.dtype is self.dtype)):
            raise TypeError(f"{self} and {other} have different types")
        return self._like(either(self.shape._dims, other.shape._dims))

    def _batch(self, size: int | None) -> RaggedTensorSpec:
        return self._like(TensorShape([size]) + self.shape, 1)

    def _unbatch(self) -> RaggedTensorSpec:
        return self._like(self.shape[1:], -1)

    def _stack(self, values: list[Any]) -> Any:
        """Dense values are taken too."""
        rows = [as_ragged(value, self.ragged_rank) if isinstance(value, Tensor) else value for value in values]
        flats, *levels = zip(*([row.array] if self._dense else row._arrays() for row in rows))
        outer = [len(each) - 1 for each in levels[0]] if levels else list(map(len, flats))
        lengths: list[Any] = [outer, *(np.concatenate(list(map(np.diff, level))) for level in levels)]
        splits = (EagerTensor(offsets_of(each).astype(self.row_splits_dtype.numpy)) for each in lengths)
        return self._batch(None)._assembled(EagerTensor(np.concatenate(flats)), *splits)

    def _unstack(self, value: Any) -> list[Any]:
        if isinstance(value, Tensor):
            return list(value)
        flat, outer, *inner = value._arrays()
        spec, rows = self._unbatch(), []
        for start, stop in itertools.pairwise(outer.tolist()):
            nested_splits = []
            for splits in inner:
                nested_splits.append(EagerTensor(splits[start : stop + 1] - splits[start]))
                start, stop = splits[start], splits[stop]
            rows.append(spec._assembled(EagerTensor(flat[start:stop]), *nested_splits))
        return rows
