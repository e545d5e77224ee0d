"""The layer's datasets as real ones."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from feedline._internal import DatasetIterator, Feed, FeedDataset, Row, flat_specs
from feedline.compat.tensorflow._data.base import DatasetNode, DatasetSpec
from feedline.compat.tensorflow._data.elements import NoneTensorSpec
from feedline.compat.tensorflow._graph import nest
from feedline.compat.tensorflow._graph.failures import Unsupported, as_op_error
from feedline.compat.tensorflow._real.conversion import to_real


def real_dataset(dataset: DatasetNode) -> Any:
    """A `tf.data.Dataset` with the same elements, specs and cardinality. Each of its passes is one of `dataset`."""
    specs = real_specs(dataset)
    return FeedDataset(LayerFeed(dataset, specs, dataset._now().count()), specs)


def real_specs(dataset: DatasetNode) -> Any:
    def real(spec: Any) -> Any:
        if isinstance(spec, DatasetSpec):
            raise Unsupported("real TensorFlow cannot be given datasets as elements; use flat_map or interleave first")
        return tf.type_spec_from_value(None) if isinstance(spec, NoneTensorSpec) else to_real(spec)

    return nest.map_leaves(real, dataset.element_spec)


class LayerFeed(Feed):
    def __init__(self, dataset: DatasetNode, element_spec: Any, count: int) -> None:
        super().__init__(flat_specs(element_spec) or [], count)
        # The collector cannot see through TensorFlow, so a dataset that kept its real form would never be freed.
        self.dataset = copy.copy(dataset)
        specs = enumerate(nest.flatten(dataset.element_spec))
        self._columns = [(str(place), spec._dense) for place, spec in specs if not isinstance(spec, NoneTensorSpec)]

    def start(self) -> Callable[[], DatasetIterator]:
        return lambda: iter(self.dataset._now().next_pass())

    def values(self, row: Row) -> Sequence[Any]:
        values = []
        for name, dense in self._columns:
            if dense:
                values.append(row[name])
            else:
                values += row[name].arrays
        return values

    def error(self, error: Exception) -> Any:
        if isinstance(error, tf.errors.OpError):
            return error
        error = as_op_error(error)
        return getattr(tf.errors, type(error).__name__, tf.errors.UnimplementedError)(None, None, str(error))
