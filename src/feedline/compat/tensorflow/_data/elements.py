"""Between native rows and the nests of tensors that TensorFlow programs see."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline._internal import Array, Row
from feedline.compat.tensorflow._graph import dtypes, nest
from feedline.compat.tensorflow._graph.shapes import TypeSpec
from feedline.compat.tensorflow._graph.tensor import EagerTensor, Tensor, array_or_boxed, boxed
from feedline.compat.tensorflow._graph.tracing import as_leaf, leaf_static
from feedline.compat.tensorflow._ops.sparse import SparseTensor
from feedline.compat.tensorflow.sparse import reorder, to_dense


def names(count: int) -> list[str]:
    return list(map(str, range(count)))


@dataclass(frozen=True)
class NoneTensorSpec(TypeSpec):
    """Describes a None within an element, and stands for it too."""

    @property
    def _spec(self) -> NoneTensorSpec:
        return self

    def _packed(self) -> Tensor:
        return EagerTensor(boxed(self), dtypes.variant)

    def _unpacked(self, tensor: Any) -> None:
        return None

    def _either(self, other: Any) -> TypeSpec:
        if other != self:
            raise TypeError(f"None and {other} have different types")
        return self

    def _batch(self, size: int | None = None) -> TypeSpec:
        return self

    def _unbatch(self) -> TypeSpec:
        return self

    def _stack(self, values: list[Any]) -> None:
        return None


def normalized(element: Any) -> Any:
    """A nest of tensors and composite values. Each list becomes one tensor."""
    return nest.map_leaves(lambda leaf: NoneTensorSpec() if leaf is None else as_leaf(leaf), element, lists=False)


def specs_of(element: Any) -> Any:
    return nest.map_leaves(lambda leaf: leaf._spec, element)


def tensors_of(element: Any) -> list[Tensor]:
    return [leaf._packed() for leaf in nest.flatten(element)]


def to_row(arrays: Sequence[Array]) -> Row:
    return {str(place): array if array.ndim else array[()] for place, array in enumerate(arrays)}


def arrays_of(row: Mapping[str, Any], count: int) -> list[Array]:
    return [array_or_boxed(row[str(place)]) for place in range(count)]


def payload_of(composite: Any) -> Any:
    """What a column holds for an eager composite value."""
    return normalized(composite)._packed().array[()]


def composite_of(spec: TypeSpec, payload: Any) -> Any:
    return spec._unpacked(EagerTensor(array_or_boxed(payload), leaf_static(spec).dtype))


def reader(specs: Any, *, as_numpy: bool = False) -> Callable[[Mapping[str, Any]], Any]:
    """A function from a row to its element. The structure is walked once, here, and not for each row."""
    return _reader(specs, iter(names(len(nest.flatten(specs)))), as_numpy)


def _reader(specs: Any, columns: Iterator[str], as_numpy: bool) -> Callable[[Mapping[str, Any]], Any]:
    if type(specs) is dict:
        by_key = {key: _reader(specs[key], columns, as_numpy) for key in sorted(specs)}
        pairs = [(key, by_key[key]) for key in specs]
        return lambda row: {key: read(row) for key, read in pairs}
    if type(specs) is tuple:
        parts = [_reader(spec, columns, as_numpy) for spec in specs]
        return lambda row: tuple([read(row) for read in parts])
    if nest.is_nested(specs):
        leaves = _reader(tuple(nest.flatten(specs)), columns, as_numpy)
        return lambda row: nest.pack(specs, leaves(row))
    name = next(columns)
    if not specs._dense:
        return lambda row: _plain(composite_of(specs, row[name])) if as_numpy else composite_of(specs, row[name])
    if as_numpy:
        return operator.itemgetter(name)
    dtype, to_array = specs.dtype, array_or_boxed if specs.dtype.numpy.hasobject else np.asarray
    return lambda row: EagerTensor(to_array(row[name]), dtype)


def _plain(composite: Any) -> Any:
    """As in TensorFlow, a sparse tensor becomes a dense array."""
    value = to_dense(reorder(composite)) if isinstance(composite, SparseTensor) else composite
    return value.numpy() if hasattr(value, "numpy") else value


def arguments(element: Any) -> tuple[Any, ...]:
    """A plain tuple is spread over a function's parameters."""
    return element if type(element) is tuple else (element,)
