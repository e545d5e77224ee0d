"""`tf.data.Dataset`."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import feedline as fl
from feedline._columns.column import Array, loose
from feedline._columns.keyed import derive
from feedline._runtime.slicing import subset
from feedline._runtime.stream import Context, Stream
from feedline._settings import settings
from feedline.compat._bridge import over_blocks
from feedline.compat.tensorflow._data import elements
from feedline.compat.tensorflow._data.base import Recipe
from feedline.compat.tensorflow._data.early_shuffle import shuffled_early
from feedline.compat.tensorflow._data.mapping import ElementFunction
from feedline.compat.tensorflow._graph import dtypes, nest, scope
from feedline.compat.tensorflow._graph.shapes import TensorSpec
from feedline.compat.tensorflow._graph.table import convert
from feedline.compat.tensorflow._graph.tensor import EagerTensor, Tensor

AUTOTUNE = -1


def number(value: Any) -> Tensor:
    return convert(value, hint=dtypes.int64)


def seed_for(seed: Any) -> int:
    """An operation's own seed and the global one decide together. With neither, each dataset draws its own."""
    return scope.next_key() if seed is None else derive(scope.process.draws.seed or 0, int(seed))


class Dataset(Recipe):
    def _then(self, name: str, make: Callable[..., fl.Dataset], *arguments: Tensor, **traits: Any) -> Dataset:
        """A stage on this dataset. Its elements have the same specs, unless `specs` is given."""
        return Dataset(name, traits.pop("specs", lambda: self.element_spec), make, [self], arguments, **traits)

    @staticmethod
    def from_tensor_slices(tensors: Any, name: str | None = None) -> Dataset:
        element = elements.normalized(tensors)
        leaves = nest.flatten(element)
        specs = nest.map_leaves(lambda leaf: leaf._spec._unbatch(), element)
        if len(lengths := {leaf.shape[0] for leaf in leaves} - {None}) > 1 or not leaves:
            raise ValueError(f"every component must have the same first dimension; got {sorted(lengths)}")

        def make(*arrays: Array) -> fl.Dataset:
            return fl.from_arrays(
                dict(builtins.zip(elements.names(len(leaves)), builtins.map(_sliced, leaves, arrays)))
            )

        return Dataset("TensorSlice", specs, make, arguments=elements.tensors_of(element))

    @staticmethod
    def from_tensors(tensors: Any, name: str | None = None) -> Dataset:
        element = elements.normalized(tensors)

        def make(*arrays: Array) -> fl.Dataset:
            return fl.from_arrays({str(place): array[None] for place, array in enumerate(arrays)})

        return Dataset("Tensor", elements.specs_of(element), make, arguments=elements.tensors_of(element))

    @staticmethod
    def range(*bounds: Any, output_type: Any = dtypes.int64, name: str | None = None) -> Dataset:
        if not 1 <= len(bounds) <= 3:
            raise ValueError(f"range takes 1 to 3 numbers; got {len(bounds)}")
        spec = TensorSpec([], output_type)

        def make(*arrays: Array) -> fl.Dataset:
            rows = fl.range(*builtins.map(int, arrays)).rename(id="0")
            return rows if spec.dtype is dtypes.int64 else rows.transform("0", spec.dtype.numpy.type)

        return Dataset("Range", spec, make, arguments=[number(bound) for bound in bounds])

    def map(
        self,
        map_func: Callable[..., Any],
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
        synchronous: bool | None = None,
        use_unbounded_threadpool: bool = False,
        name: str | None = None,
    ) -> Dataset:
        function = ElementFunction(map_func, self.element_spec)
        workers = None if num_parallel_calls is None else int(num_parallel_calls)
        workers = settings.threads if workers == AUTOTUNE else None if workers == 1 else workers
        return self._then(
            "Map",
            lambda rows, *captured: function.applied(rows, captured, workers),
            *function.captures,
            specs=function.specs if function.specs is not None else lambda: function.specs_from(self._native({})),
            random=function.random,
        )

    def filter(self, predicate: Callable[..., Any], name: str | None = None) -> Dataset:
        function = ElementFunction(predicate, self.element_spec, keep_input=True)
        if function.specs is not None and not TensorSpec([], dtypes.bool_).is_compatible_with(function.specs[1]):
            raise ValueError(f"filter's predicate must return a scalar tf.bool; it returns {function.specs[1]}")
        verdict = str(len(nest.flatten(self.element_spec)))

        def keep(stream: Stream, context: Context) -> Stream:
            for block in stream:
                if block.error is not None:
                    yield block
                elif len(kept := np.flatnonzero(np.asarray(block.columns[verdict], bool))):
                    block = subset(block, kept)
                    yield block.with_columns({name: each for name, each in block.columns.items() if name != verdict})

        def make(rows: fl.Dataset, *captured: Array) -> fl.Dataset:
            return over_blocks(function.applied(rows, captured), keep)

        return self._then("Filter", make, *function.captures, random=function.random, counted=False)

    def batch(
        self,
        batch_size: Any,
        drop_remainder: Any = False,
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        size, drop = number(batch_size), convert(drop_remainder)
        known = int(size) if isinstance(size, EagerTensor) and isinstance(drop, EagerTensor) and drop else None
        leaves = nest.flatten(self.element_spec)

        def stack_composites(batch: dict[str, Any]) -> dict[str, Any]:
            for place, spec in enumerate(leaves):
                if not isinstance(spec, TensorSpec):
                    values = [elements.Reader(spec)({"0": value}) for value in batch[str(place)]]
                    batch[str(place)] = elements.row_of(spec._stack(values))["0"]
            return batch

        def make(rows: fl.Dataset, size: Array, drop: Array) -> fl.Dataset:
            rows = rows.batch(int(size), drop_remainder=bool(drop))
            return rows if all(isinstance(spec, TensorSpec) for spec in leaves) else rows.map(stack_composites)

        specs = nest.map_leaves(lambda spec: spec._batch(known), self.element_spec)
        return self._then("Batch", make, size, drop, specs=specs)

    def shuffle(
        self, buffer_size: Any, seed: Any = None, reshuffle_each_iteration: bool | None = True, name: str | None = None
    ) -> Dataset:
        key, again = seed_for(seed), reshuffle_each_iteration in (True, None)

        def make(rows: fl.Dataset, size: Array) -> fl.Dataset:
            buffer = int(size) if size >= 0 else 1 << 62
            rows = shuffled_early(rows, lambda each: each.shuffle(seed=key, buffer=buffer))
            return rows if again else rows.epoch(0)

        return self._then("Shuffle", make, number(buffer_size), random=again)

    def take(self, count: Any, name: str | None = None) -> Dataset:
        return self._then("Take", lambda rows, count: rows if count < 0 else rows.take(int(count)), number(count))

    def skip(self, count: Any, name: str | None = None) -> Dataset:
        return self._then("Skip", lambda rows, n: rows.take(0) if n < 0 else rows.skip(int(n)), number(count))

    def repeat(self, count: Any = None, name: str | None = None) -> Dataset:
        times = number(-1 if count is None else count)
        return self._then("Repeat", lambda rows, count: rows.repeat(None if count < 0 else int(count)), times)

    def prefetch(self, buffer_size: Any, name: str | None = None) -> Dataset:
        def make(rows: fl.Dataset, size: Array) -> fl.Dataset:
            return rows.prefetch(int(size) if size > 0 else 2) if size else rows

        return self._then("Prefetch", make, number(AUTOTUNE if buffer_size is None else buffer_size))

    def cardinality(self) -> Tensor:
        return convert(self._cardinality(), dtypes.int64)

    def as_numpy_iterator(self) -> Iterator[Any]:
        return _NumpyIterator(iter(self))


class _NumpyIterator(Iterator[Any]):
    def __init__(self, elements: Iterator[Any]) -> None:
        self._elements = elements

    def __next__(self) -> Any:
        return nest.map_leaves(_numpy, next(self._elements))

    next = __next__


def _numpy(leaf: Any) -> Any:
    """The tensor is dropped here, so its array needs no copy."""
    return (leaf.array if leaf.array.ndim else leaf.array[()]) if isinstance(leaf, EagerTensor) else leaf


def _sliced(leaf: Any, array: Array) -> Array:
    if isinstance(leaf, Tensor):
        return array
    spec = leaf._spec
    return loose(elements.row_of(row)["0"] for row in spec._unstack(elements.Reader(spec)({"0": array[()]})))
