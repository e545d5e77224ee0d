"""What carries a state over the elements, or makes one value of them all."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import feedline as fl
from feedline._internal import Array, Row, ScanInput, Stream, derive_seed, map_rows
from feedline.compat import _bridge
from feedline.compat._bridge import skip_rows, take_rows
from feedline.compat.tensorflow._data import elements
from feedline.compat.tensorflow._data.base import Bound, DatasetNode, Function, Name, as_input, number
from feedline.compat.tensorflow._data.mapping import ElementFunction, loosened
from feedline.compat.tensorflow._graph import dtypes, nest, scope
from feedline.compat.tensorflow._graph.op_registry import op
from feedline.compat.tensorflow._graph.shapes import TensorSpec
from feedline.compat.tensorflow._graph.tensor import Tensor
from feedline.compat.tensorflow._graph.tracing import leaf_static, unpacked
from feedline.compat.tensorflow.errors import InvalidArgumentError, OutOfRangeError


# As an effect it runs on the thread that asks, for a job of the pool must not start a pass.
@op(lambda *inputs, action, specs: tuple(map(leaf_static, nest.flatten(specs))), effectful=True)
def _consume_dataset(dataset: Array, *arrays: Array, action: Callable[..., Sequence[Array]], specs: Any) -> Any:
    return tuple(action(dataset.item(), *arrays))


def consumed(dataset: DatasetNode, specs: Any, action: Callable[..., Sequence[Array]], *arguments: Tensor) -> Any:
    """`action` gets the bound dataset and the arguments' arrays, and gives an array for each leaf of `specs`."""
    return unpacked(specs, _consume_dataset(dataset._packed(), *arguments, action=action, specs=specs))


def cardinality(dataset: DatasetNode) -> Any:
    return consumed(dataset, TensorSpec([], dtypes.int64), lambda bound: [np.asarray(bound.count(), np.int64)])


def get_single_element(dataset: DatasetNode, name: Name = None) -> Any:
    def only(bound: Bound) -> list[Array]:
        if len(rows := list(itertools.islice(bound.next_pass(), 2))) != 1:
            raise InvalidArgumentError(f"the dataset has {'more than one element' if rows else 'no elements'}")
        return elements.arrays_of(rows[0], len(rows[0]))

    return consumed(dataset, dataset.element_spec, only)


def at(dataset: DatasetNode, index: Any) -> Any:
    def element(bound: Bound, index: Array) -> list[Array]:
        row = next(iter(take_rows(skip_rows(bound.native(), int(index)), 1)), None) if index >= 0 else None
        if row is None:
            raise OutOfRangeError(f"the dataset has no element {index}")
        return elements.arrays_of(row, len(row))

    return consumed(dataset, dataset.element_spec, element, number(index))


class _Stepper:
    """A function from (state, element) to (state, output), traced until the shapes of its state stop widening."""

    def __init__(self, dataset: DatasetNode, initial_state: Any, step: Function) -> None:
        state = elements.normalized(initial_state)
        self.initial, self.specs = elements.tensors_of(state), elements.specs_of(state)
        self._width, self._seed = len(nest.flatten(dataset.element_spec)), scope.next_salt()
        while True:
            self.function = ElementFunction(step, (self.specs, dataset.element_spec))
            if self.function.traced is None:
                self.specs = nest.map_leaves(loosened, self.specs)
                return
            wider = nest.map_leaves(lambda old, new: old._either(new), self.specs, self.function.specs[0])
            if wider == self.specs:
                return
            self.specs = wider

    def stepping(self, arrays: Sequence[Array], epoch: int) -> Callable[[Row], list[Array]]:
        """`arrays` are the first state and then the captures. Each result is the state and then the output."""
        size, function, numbers = len(self.initial), self.function, itertools.count()
        state, captured = arrays[:size], arrays[size:]

        def step(row: Row) -> list[Array]:
            nonlocal state
            key = derive_seed(self._seed, epoch, next(numbers)) if function.random else 0
            results = function.on_row([*state, *elements.arrays_of(row, self._width)], captured, key)
            state = results[:size]
            return results

        return step


def reduce(dataset: DatasetNode, initial_state: Any, reduce_func: Function, name: Name = None) -> Any:
    def step(state: Any, element: Any) -> Any:
        return _as_state(reduce_func(state, element), state), ()

    stepper = _Stepper(dataset, initial_state, step)

    def last(bound: Bound, *arrays: Array) -> Sequence[Array]:
        state = arrays[: len(stepper.initial)]
        rows = bound.next_pass()
        for results in map(stepper.stepping(arrays, scope.next_key()), rows):
            state = tuple(results)
        return state

    return consumed(dataset, stepper.specs, last, *stepper.initial, *stepper.function.captures)


def _as_state(new: Any, old: Any) -> Any:
    return tuple(new) if isinstance(new, list) and isinstance(old, tuple) else new


def scan(dataset: DatasetNode, initial_state: Any, scan_func: Function, name: Name = None) -> DatasetNode:
    def step(state: Any, element: Any) -> Any:
        result = scan_func(state, element)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TypeError(f"scan_func must return the new state and an element; got {result!r:.60}")
        return _as_state(result[0], state), result[1]

    stepper = _Stepper(dataset, initial_state, step)

    def make(rows: fl.Dataset, *arrays: Array) -> fl.Dataset:
        def outputs(blocks: ScanInput) -> Stream:
            step, size = stepper.stepping(arrays, blocks.context.epoch), len(stepper.initial)
            return map_rows(lambda row: elements.to_row(step(row)[size:]), blocks.context, iter(blocks))

        return _bridge.replayed(_bridge.scan(rows, "scan", outputs))

    def specs() -> Any:
        return stepper.function.specs_on(dataset, lambda element: (elements.normalized(initial_state), element))[1]

    arguments = *stepper.initial, *stepper.function.captures
    return dataset._then("Scan", make, *arguments, specs=specs, random=stepper.function.random, cardinality=as_input)
