"""Static shapes, and the specs that describe an element."""

from __future__ import annotations

import abc
import math
import operator
import types
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, TypeAlias

from feedline.compat.tensorflow._graph import scope
from feedline.compat.tensorflow._graph.dtypes import as_dtype, float32

Dims: TypeAlias = tuple[int | None, ...] | None
"""None for an axis, or for the whole shape, that is not known."""


def as_dims(shape: Any) -> Dims:
    if shape is None or isinstance(shape, TensorShape):
        return shape if shape is None else shape._dims
    shape = shape.numpy().tolist() if hasattr(shape, "numpy") else shape
    sizes = shape if isinstance(shape, Iterable) else [shape]
    dims = tuple(None if size is None or size is _UNKNOWN else int(operator.index(size)) for size in sizes)
    if any(size is not None and size < 0 for size in dims):
        raise ValueError(f"a shape cannot have a negative size; got {list(dims)}")
    return dims


def compatible(one: Dims, other: Dims) -> bool:
    if one is None or other is None:
        return True
    return len(one) == len(other) and all(a is None or b is None or a == b for a, b in zip(one, other))


def merged(one: Dims, other: Dims) -> Dims:
    """All that is known of a shape that is both."""
    if not compatible(one, other):
        raise ValueError(f"shapes {TensorShape(one)} and {TensorShape(other)} are not compatible")
    if one is None or other is None:
        return other if one is None else one
    return tuple(b if a is None else a for a, b in zip(one, other))


def either(one: Dims, other: Dims) -> Dims:
    """All that is known of a shape that is one or the other."""
    if one is None or other is None or len(one) != len(other):
        return None
    return tuple(a if a == b else None for a, b in zip(one, other))


def broadcast(*shapes: Dims) -> Dims:
    known = [shape for shape in shapes if shape is not None]
    if len(known) < len(shapes):
        return None
    rank = max(map(len, known))
    result: list[int | None] = []
    for sizes in zip(*((1,) * (rank - len(shape)) + shape for shape in known)):
        if len(large := set(sizes) - {1, None}) > 1:
            raise ValueError(f"shapes {' and '.join(str(TensorShape(shape)) for shape in known)} do not broadcast")
        result.append(large.pop() if large else None if None in sizes else 1)
    return tuple(result)


class _Dimension(int):
    """1.x programs write `shape[0].value`."""

    value = property(int)


_UNKNOWN = types.SimpleNamespace(value=None)


class TensorShape:
    def __init__(self, dims: Any) -> None:
        self._dims: Dims = as_dims(dims)

    @property
    def rank(self) -> int | None:
        return None if self._dims is None else len(self._dims)

    ndims = rank

    @property
    def dims(self) -> list[Any] | None:
        return None if self._dims is None else [_UNKNOWN if size is None else _Dimension(size) for size in self._dims]

    def as_list(self) -> list[int | None]:
        if self._dims is None:
            raise ValueError("this shape's rank is unknown")
        return list(self._dims)

    def is_fully_defined(self) -> bool:
        return self._dims is not None and None not in self._dims

    def num_elements(self) -> int | None:
        return math.prod(size or 0 for size in self) if self.is_fully_defined() else None

    def is_compatible_with(self, other: Any) -> bool:
        return compatible(self._dims, as_dims(other))

    def assert_is_compatible_with(self, other: Any) -> None:
        self.merge_with(other)

    def assert_has_rank(self, rank: int) -> None:
        self.with_rank(rank)

    def assert_same_rank(self, other: Any) -> None:
        if (dims := as_dims(other)) is not None:
            self.with_rank(len(dims))

    def assert_is_fully_defined(self) -> None:
        if not self.is_fully_defined():
            raise ValueError(f"the shape {self} is not fully defined")

    def is_subtype_of(self, other: Any) -> bool:
        return either(self._dims, as_dims(other)) == as_dims(other)

    def with_rank_at_least(self, rank: int) -> TensorShape:
        return self if self.rank is None else self.with_rank(max(rank, self.rank))

    def with_rank_at_most(self, rank: int) -> TensorShape:
        return self if self.rank is None else self.with_rank(min(rank, self.rank))

    def with_rank(self, rank: int) -> TensorShape:
        return self.merge_with([None] * rank)

    def merge_with(self, other: Any) -> TensorShape:
        return TensorShape(merged(self._dims, as_dims(other)))

    def most_specific_compatible_shape(self, other: Any) -> TensorShape:
        return TensorShape(either(self._dims, as_dims(other)))

    def concatenate(self, other: Any) -> TensorShape:
        dims = as_dims(other)
        return TensorShape(None if self._dims is None or dims is None else self._dims + dims)

    __add__ = concatenate

    def __radd__(self, other: Any) -> TensorShape:
        return TensorShape(other).concatenate(self)

    def __getitem__(self, key: int | slice) -> Any:
        found = None if self._dims is None else self._dims[key]
        if isinstance(found, int) and scope.process.graph_mode:
            return _Dimension(found)
        if self._dims is None and isinstance(key, slice) and key.stop and min(key.start or 0, key.stop) >= 0:
            found = ((None,) * key.stop)[key]
        return TensorShape(found) if isinstance(key, slice) else found

    def __iter__(self) -> Iterator[int | None]:
        return iter(self.as_list())

    def __len__(self) -> int:
        return len(self.as_list())

    def __bool__(self) -> bool:
        return self._dims is not None

    def __eq__(self, other: object) -> bool:
        try:
            return self._dims == as_dims(other)
        except (TypeError, ValueError):
            return NotImplemented

    def __hash__(self) -> int:
        return hash(self._dims)

    def __str__(self) -> str:
        return "<unknown>" if self._dims is None else str(self._dims)

    def __repr__(self) -> str:
        return f"TensorShape({self.as_list() if self else None})"


class TypeSpec(abc.ABC):
    """Describes one leaf of an element.

    In a trace or a column every leaf is one tensor. A composite value (sparse, ragged, a dataset) is a scalar variant
    there: it has `_spec` and `_packed()`, and its spec turns the variant back.
    """

    @property
    def _dense(self) -> bool:
        """Whether its values are plain tensors, with its `shape` and `dtype`, and so need no variant."""
        return isinstance(self, TensorSpec)

    def most_specific_compatible_type(self, other: Any) -> TypeSpec:
        return self._either(other)

    @abc.abstractmethod
    def _unpacked(self, tensor: Any) -> Any:
        """The value that a leaf's tensor stands for."""

    @abc.abstractmethod
    def _either(self, other: Any) -> TypeSpec:
        """A spec for values of both. Raises TypeError if there is none."""

    @abc.abstractmethod
    def _batch(self, size: int | None) -> TypeSpec: ...

    @abc.abstractmethod
    def _unbatch(self) -> TypeSpec: ...

    def _stack(self, values: list[Any]) -> Any:
        """The batch of some eager composite values."""
        raise NotImplementedError(f"batching {self} is not supported")

    def _unstack(self, value: Any) -> list[Any]:
        """The rows of an eager composite value."""
        raise NotImplementedError(f"unbatching {self} is not supported")


class ShapedSpec(TypeSpec):
    """Of values that have a shape and a dtype."""

    def __init__(self, shape: Any = None, dtype: Any = float32) -> None:
        self.shape, self.dtype = TensorShape(shape), as_dtype(dtype)

    def _either(self, other: Any) -> ShapedSpec:
        if not isinstance(other, type(self)) or other.dtype is not self.dtype:
            raise TypeError(f"{self} and {other} have different types")
        return type(self)(either(self.shape._dims, other.shape._dims), self.dtype)

    def _batch(self, size: int | None) -> ShapedSpec:
        return type(self)(TensorShape([size]) + self.shape, self.dtype)

    def _unbatch(self) -> ShapedSpec:
        if self.shape.rank == 0:
            raise ValueError("a scalar cannot be cut into rows")
        return type(self)(self.shape[1:], self.dtype)


class TensorSpec(ShapedSpec):
    value_type: ClassVar[type]
    """Set where `Tensor` is defined."""

    def __init__(self, shape: Any, dtype: Any = float32, name: str | None = None) -> None:
        self.shape, self.dtype, self.name = TensorShape(shape), as_dtype(dtype), name

    @classmethod
    def from_tensor(cls, tensor: Any, name: str | None = None) -> TensorSpec:
        return cls(tensor.shape, tensor.dtype, name)

    @classmethod
    def from_spec(cls, spec: TensorSpec, name: str | None = None) -> TensorSpec:
        return cls(spec.shape, spec.dtype, name or spec.name)

    def is_compatible_with(self, spec_or_tensor: Any) -> bool:
        return self.dtype == spec_or_tensor.dtype and self.shape.is_compatible_with(spec_or_tensor.shape)

    def is_subtype_of(self, other: Any) -> bool:
        return isinstance(other, TensorSpec) and self.dtype is other.dtype and self.shape.is_subtype_of(other.shape)

    def _unpacked(self, tensor: Any) -> Any:
        return tensor

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorSpec) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.shape, self.dtype))

    def __repr__(self) -> str:
        return f"TensorSpec(shape={self.shape}, dtype={self.dtype!r}, name={self.name!r})"
