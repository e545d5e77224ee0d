"""The iterators of a 1.x graph. Each session keeps its own place in them."""

from __future__ import annotations

import copy
import itertools
from typing import Any

import numpy as np

from feedline._internal import Array, EpochCounter
from feedline.compat.tensorflow._data.base import Bindings, Bound, DatasetNode
from feedline.compat.tensorflow._data.elements import arrays_of
from feedline.compat.tensorflow._data.iterators import OwnedIterator
from feedline.compat.tensorflow._graph import dtypes, nest, scope
from feedline.compat.tensorflow._graph.function import needed
from feedline.compat.tensorflow._graph.op_registry import convert, op
from feedline.compat.tensorflow._graph.operation import Operation
from feedline.compat.tensorflow._graph.shapes import TensorShape, TensorSpec, compatible
from feedline.compat.tensorflow._graph.tensor import EagerTensor, Static, Tensor, boxed
from feedline.compat.tensorflow._graph.tracing import leaf_static, unpacked
from feedline.compat.tensorflow._ops.sparse import SparseTensorSpec
from feedline.compat.tensorflow._v1 import sessions
from feedline.compat.tensorflow.errors import FailedPreconditionError, NotFoundError, OutOfRangeError

_numbers = itertools.count()


class _Resource:
    """What a session knows an iterator by. That of a one-shot iterator has the dataset."""

    def __init__(self, dataset: DatasetNode | None = None) -> None:
        self.dataset, self.handle = dataset, b"iterator %d" % next(_numbers)

    def tensor(self) -> Tensor:
        return EagerTensor(boxed(self), dtypes.variant)


class SeededCounter(EpochCounter):
    """Counts the epochs of a shuffle that has a seed."""


def _started(dataset: DatasetNode, bindings: Bindings) -> OwnedIterator:
    """In a graph, a dataset whose randomness is all seeded begins afresh whenever an iterator does."""
    if all(isinstance(counter, SeededCounter) for counter in dataset._counters):
        dataset = copy.copy(dataset)
        dataset._counters = []
    return Bound(dataset, bindings).elements()


def _session() -> sessions.Session:
    if (session := sessions.get_default_session()) is None:
        raise FailedPreconditionError("an iterator of a graph can only be read by Session.run")
    return session


@op(lambda *inputs, dataset: Static(dtypes.bool_, ()), effectful=True)
def _start_iterator(resource: Array, *values: Array, dataset: DatasetNode) -> Array:
    _session()._state[resource.item()] = _started(dataset, dict(zip(map(id, dataset._symbols), values)))
    return np.asarray(True)


@op(lambda resource, *, specs: tuple(map(leaf_static, nest.flatten(specs))), effectful=True)
def _next_element(resource: Array, *, specs: Any) -> tuple[Array, ...]:
    session, which = _session(), resource.item()
    if which not in session._state:
        if which.dataset is None:
            raise FailedPreconditionError("the iterator has not been initialized; run its initializer first")
        session._state[which] = _started(which.dataset, session._work_out(which.dataset._symbols, {}))
    iterator = session._state[which]
    if iterator.element_spec is not specs:
        _check_fit(iterator.element_spec, specs)
    try:
        return tuple(arrays_of(iterator._next_row(), len(nest.flatten(specs))))
    except StopIteration:
        raise OutOfRangeError("End of sequence") from None


@op(lambda resource: Static(dtypes.string, ()), effectful=True)
def _iterator_handle(resource: Array) -> Any:
    _session()._state[resource.item().handle] = resource
    return resource.item().handle


@op(lambda handle: Static(dtypes.variant, ()), effectful=True)
def _handled_iterator(handle: Array) -> Any:
    if handle.item() not in _session()._state:
        raise NotFoundError(f"{handle.item()!r:.60} is not the result of running a string_handle() in this Session")
    return _session()._state[handle.item()]


def _check_fit(given: Any, wanted: Any) -> None:
    if len(nest.flatten(given)) != len(nest.flatten(wanted)):
        raise ValueError(f"the iterator gives {wanted}, but the dataset has {given}")
    for ours, theirs in zip(nest.flatten(given), nest.flatten(wanted)):
        if _dtype(ours) != _dtype(theirs) or not compatible(_shape(ours)._dims, _shape(theirs)._dims):
            raise TypeError(f"the iterator gives {theirs} where the dataset has {ours}")


def _dtype(spec: Any) -> Any:
    return getattr(spec, "dtype", spec)


def _shape(spec: Any) -> TensorShape:
    return getattr(spec, "shape", TensorShape([]))


def get_output_types(dataset_or_iterator: Any) -> Any:
    return nest.map_leaves(_dtype, dataset_or_iterator.element_spec)


def get_output_shapes(dataset_or_iterator: Any) -> Any:
    return nest.map_leaves(_shape, dataset_or_iterator.element_spec)


def get_output_classes(dataset_or_iterator: Any) -> Any:
    return nest.map_leaves(
        lambda spec: Tensor if isinstance(spec, TensorSpec) else spec.value_type, dataset_or_iterator.element_spec
    )


class Described:
    output_types = property(get_output_types)
    output_shapes = property(get_output_shapes)
    output_classes = property(get_output_classes)


def _specs(types: Any, shapes: Any, classes: Any) -> Any:
    """`types` decides the structure, as a shape may itself be a tuple."""
    if not nest.is_nested(types):
        return (TensorSpec if classes in (None, Tensor) else SparseTensorSpec)(shapes, types)
    keys: Any = sorted(types) if isinstance(types, dict) else range(len(types))
    parts = (_specs(*(each if each is None else each[key] for each in (types, shapes, classes))) for key in keys)
    types = tuple(types) if isinstance(types, list) else types
    return nest.pack(types, nest.flatten(list(parts)))


class Iterator(Described):
    def __init__(self, resource: Tensor, specs: Any, initializer: Operation | None = None) -> None:
        self._resource, self.element_spec, self._initializer = resource, specs, initializer

    @staticmethod
    def from_structure(
        output_types: Any, output_shapes: Any = None, shared_name: str | None = None, output_classes: Any = None
    ) -> Iterator:
        _require_graph("Iterator.from_structure")
        return Iterator(_Resource().tensor(), _specs(output_types, output_shapes, output_classes))

    @staticmethod
    def from_string_handle(
        string_handle: Any, output_types: Any, output_shapes: Any = None, output_classes: Any = None
    ) -> Iterator:
        resource = _handled_iterator(convert(string_handle, dtypes.string))
        return Iterator(resource, _specs(output_types, output_shapes, output_classes))

    @property
    def initializer(self) -> Operation:
        if self._initializer is None:
            raise ValueError("this iterator has no initializer; use make_initializable_iterator or make_initializer")
        return self._initializer

    def make_initializer(self, dataset: DatasetNode, name: str | None = None) -> Operation:
        _check_fit(dataset.element_spec, self.element_spec)
        nest.check_alike(dataset.element_spec, self.element_spec)
        return Operation(_start_iterator(self._resource, *dataset._symbols, dataset=dataset))

    def get_next(self, name: str | None = None) -> Any:
        return unpacked(self.element_spec, _next_element(self._resource, specs=self.element_spec))

    def string_handle(self, name: str | None = None) -> Any:
        return _iterator_handle(self._resource)


class EagerIterator(OwnedIterator, Described):
    def __init__(self, dataset: DatasetNode) -> None:
        super().__init__(Bound(dataset, {}))

    def get_next(self, name: str | None = None) -> Any:
        sessions.get_default_graph()._was_bypassed = True
        return super().get_next()


def _require_graph(what: str) -> None:
    if not scope.symbolic():
        raise RuntimeError(f"{what} needs a graph: {sessions.NEEDS_A_GRAPH}")


def make_one_shot_iterator(dataset: DatasetNode) -> Iterator | EagerIterator:
    if not scope.symbolic():
        return EagerIterator(dataset)
    if any(node.op is sessions.unfed for node in needed(dataset._symbols)):
        raise ValueError("a one-shot iterator cannot be fed; for a placeholder, use make_initializable_iterator")
    return Iterator(_Resource(dataset).tensor(), dataset.element_spec)


def make_initializable_iterator(dataset: DatasetNode, shared_name: str | None = None) -> Iterator:
    _require_graph("make_initializable_iterator")
    iterator = Iterator(_Resource().tensor(), dataset.element_spec)
    iterator._initializer = iterator.make_initializer(dataset)
    return iterator
