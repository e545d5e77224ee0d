"""TensorFlow's own values for seeded random operations in a map that it calls in order.

Such an operation moves along one Philox stream by the same distance in each call. An iterator starts at the beginning,
and a repeat goes on. So the number of the call decides the values, and it reaches the function as one more column.
"""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import feedline as fl
from feedline._internal import Array, ScanInput, Stream
from feedline.compat import tensorflow as layer
from feedline.compat._bridge import scan
from feedline.compat.tensorflow._data.base import as_input
from feedline.compat.tensorflow._data.dataset import public
from feedline.compat.tensorflow._graph import dtypes
from feedline.compat.tensorflow._ops.array_utils import batched_op
from feedline.compat.tensorflow._ops.random import _STATE
from feedline.compat.tensorflow._real.translation import traits
from feedline.compat.tensorflow._real.translation.failures import Untranslatable
from feedline.compat.tensorflow._real.translation.graphs import Graph
from feedline.compat.tensorflow._real.translation.operations import known
from feedline.compat.tensorflow._real.translation.traits import Trait

_COUNTABLE = "RandomUniform", "RandomUniformInt", "RandomStandardNormal", "SampleDistortedBoundingBoxV2"
_COUNTERS_PER_VALUE = 256
_STOP_EARLY = "TakeDataset", "TakeWhileDataset", "ZipDataset", "DirectedInterleaveDataset"
_NAME = "numbered_calls"


def is_countable(f: Graph) -> bool:
    """Whether it has seeded operations, and each is of a known kind and runs in every call."""
    found = [
        always and node.type in _COUNTABLE
        for node, always in f.all_work()
        if "seed2" in node.node_def.attr and (node.get_attr("seed") or node.get_attr("seed2"))
    ]
    return bool(found) and all(found) and not traits.context().in_function


def mapped(dataset: Any, function: Callable[..., Any]) -> Any:
    own = traits.context()

    def make(rows: fl.Dataset) -> fl.Dataset:
        return scan(rows, _NAME, functools.partial(_numbered, make, str(len(dataset.element_spec))))

    @functools.wraps(function)
    def with_number(*element: Any) -> Any:
        own.call = element[-1]
        return function(*element[:-1])

    own.traits |= Trait.COUNTS_CALLS
    specs = *dataset.element_spec, layer.TensorSpec([], dtypes.int64)
    return public(dataset._then)(_NAME, make, specs=specs, cardinality=as_input).map(with_number)


def _numbered(stage: object, column: str, blocks: ScanInput) -> Stream:
    starts = blocks.context.scope.shared(stage, dict[int | None, int])
    # By repetition, as resuming may open one twice. None is for the one that comes next.
    calls = starts.setdefault(blocks.context.epoch, starts.get(None, 0)) if blocks.carry is None else blocks.carry
    for block in blocks:
        if block.error is None:
            block = block.with_columns({**block.stored, column: np.arange(calls, calls + len(block))})
            yield blocks.carrying(block, calls.__add__)
            calls += len(block)
        else:
            yield blocks.carrying(block, functools.partial(_unchanged, calls))
    starts[None] = calls


def _unchanged(calls: int, rows: int) -> int:
    return calls


@batched_op(lambda call, *, stride, seeds: _STATE)
def _state_of_call(calls: Array, *, stride: int, seeds: tuple[int, int]) -> Array:
    states = np.full((len(calls), 3), np.array([0, seeds[1], seeds[0]], np.uint64))
    states[:, 0] = calls * stride
    return states


def state(seed: int, seed2: int, stride: int) -> Any:
    """For an operation that takes `stride` counters in each call."""
    return _state_of_call(traits.context().call, stride=stride, seeds=(seed % 2**64, seed2 % 2**64))


def stride_for(shape: Any) -> int:
    if (sizes := known(shape)) is None:
        raise Untranslatable("its function draws seeded random numbers, and how many depends on the element")
    return int(math.prod(sizes)) * _COUNTERS_PER_VALUE


def check(op: str, dataset: Any) -> None:
    """Refuse a later stage with which TensorFlow would make other calls than feedline."""
    own = traits.context()
    if Trait.COUNTS_CALLS not in own.traits:
        return
    if "Repeat" in op and Trait.STOPS_COUNTING in own.traits:
        raise Untranslatable("it repeats a part of a map with seeded random numbers, which depend on how far it ran")
    if op == "IgnoreErrorsDataset":
        raise Untranslatable("it ignores errors after a map with seeded random numbers, which depend on what fails")
    if len(dataset._inputs) > 1 and max(Counter(_numberings(dataset)).values(), default=0) > 1:
        raise Untranslatable("it uses one map with seeded random numbers twice")
    if op in _STOP_EARLY:
        own.traits |= Trait.STOPS_COUNTING


def _numberings(dataset: Any) -> Iterator[object]:
    if dataset._name == _NAME:
        yield dataset._make
    for each in dataset._inputs:
        yield from _numberings(each)
