"""Between native rows and the nests of tensors that TensorFlow programs see."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from feedline._columns.block import Row
from feedline._columns.column import Array
from feedline.compat.tensorflow._graph import nest
from feedline.compat.tensorflow._graph.shapes import TypeSpec
from feedline.compat.tensorflow._graph.tensor import EagerTensor, Tensor, boxed
from feedline.compat.tensorflow._graph.tracing import as_leaf, leaf_static, unpacked


def names(count: int) -> list[str]:
    return list(map(str, range(count)))


def normalized(element: Any) -> Any:
    """A nest of tensors and composite values. Each list becomes one tensor."""
    return nest.map_leaves(as_leaf, element, lists=False)


def specs_of(element: Any) -> Any:
    return nest.map_leaves(lambda leaf: leaf._spec, element)


def tensors_of(element: Any) -> list[Tensor]:
    return [leaf._packed() for leaf in nest.flatten(element)]


def as_array(value: Any) -> Array:
    return np.asarray(value) if isinstance(value, np.ndarray | np.generic) else boxed(value)


def to_row(arrays: Sequence[Array]) -> Row:
    return {str(place): array if array.ndim else array[()] for place, array in enumerate(arrays)}


def row_of(element: Any) -> Row:
    """The native row for an eager, normalized element."""
    return to_row([tensor.array for tensor in tensors_of(element)])


class Reader:
    """Turns rows into elements of one structure."""

    def __init__(self, specs: Any) -> None:
        self._specs = specs
        leaves: list[TypeSpec] = nest.flatten(specs)
        self._leaves = list(zip(names(len(leaves)), (leaf_static(spec).dtype for spec in leaves)))

    def arrays(self, row: Mapping[str, Any]) -> list[Array]:
        return [as_array(row[name]) for name, _ in self._leaves]

    def __call__(self, row: Mapping[str, Any]) -> Any:
        return unpacked(self._specs, [EagerTensor(as_array(row[name]), dtype) for name, dtype in self._leaves])


def arguments(element: Any) -> tuple[Any, ...]:
    """A plain tuple is spread over a function's parameters."""
    return element if type(element) is tuple else (element,)
