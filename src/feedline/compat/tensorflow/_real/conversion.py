"""Dtypes, shapes, specs and eager values, between real TensorFlow's classes and the layer's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from feedline.compat import tensorflow as layer
from feedline.compat.tensorflow._graph import nest


def to_layer(structure: Any) -> Any:
    return nest.map_leaves(lambda leaf: _converted(leaf, tf, layer), structure)


def to_real(structure: Any) -> Any:
    return nest.map_leaves(lambda leaf: _converted(leaf, layer, tf), structure)


def _converted(value: Any, source: Any, target: Any) -> Any:
    """Anything else is left as it is."""

    def parts(*names: str) -> list[Any]:
        return [_converted(getattr(value, name), source, target) for name in names]

    if isinstance(value, source.DType):
        return target.as_dtype(value.name)
    if isinstance(value, source.TensorShape):
        return target.TensorShape(None if value.rank is None else value.as_list())
    if isinstance(value, source.TensorSpec):
        return target.TensorSpec(*parts("shape", "dtype", "name"))
    if isinstance(value, source.RaggedTensorSpec):
        return target.RaggedTensorSpec(*parts("shape", "dtype", "ragged_rank", "row_splits_dtype"))
    if isinstance(value, source.SparseTensorSpec):
        return target.SparseTensorSpec(*parts("shape", "dtype"))
    if isinstance(value, source.Tensor):
        return target.constant(value.numpy(), *parts("dtype"))
    if isinstance(value, source.RaggedTensor | source.SparseTensor):
        return with_parts(value, target, lambda part: _converted(part, source, target))
    if isinstance(value, source.data.DatasetSpec):
        specs = nest.map_leaves(lambda spec: _converted(spec, source, target), value.element_spec)
        return target.data.DatasetSpec(specs)
    return value


def with_parts(value: Any, target: Any, convert: Callable[[Any], Any]) -> Any:
    """A ragged or sparse tensor of `target`, from the converted parts of `value`."""
    if hasattr(value, "dense_shape"):
        return target.SparseTensor(convert(value.indices), convert(value.values), convert(value.dense_shape))
    if (length := value.uniform_row_length) is not None:
        rows = value.row_splits.shape[0] - 1
        return target.RaggedTensor.from_uniform_row_length(convert(value.values), convert(length), rows)
    return target.RaggedTensor.from_row_splits(convert(value.values), convert(value.row_splits), validate=False)
