"""The datasets that start from values in the process."""

from __future__ import annotations

import contextlib
import glob
import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

import feedline as fl
from feedline._internal import Array, Found, Row, ScanInput, Seed, below, may_be_data, object_column, whole_sets
from feedline.compat._bridge import map_blocks
from feedline.compat.tensorflow import errors
from feedline.compat.tensorflow._data import elements, selecting
from feedline.compat.tensorflow._data.base import (
    INFINITE,
    UNKNOWN,
    DatasetNode,
    Function,
    Name,
    has_seed,
    number,
    seed_for,
)
from feedline.compat.tensorflow._graph import dtypes, nest, scope
from feedline.compat.tensorflow._graph.failures import op_errors
from feedline.compat.tensorflow._graph.op_registry import convert
from feedline.compat.tensorflow._graph.shapes import TensorShape, TensorSpec, compatible
from feedline.compat.tensorflow._graph.tensor import EagerTensor, Tensor, as_array
from feedline.compat.tensorflow._ops.files import as_path, file_names, matches, matching_files
from feedline.compat.tensorflow._ops.python import user_errors
from feedline.ext import Block

STRING = TensorSpec([], dtypes.string)
_LAST = 2**63 - 1


def from_tensor_slices(tensors: Any, name: Name = None) -> DatasetNode:
    if isinstance(tensors, list) and tensors and all(isinstance(each, DatasetNode) for each in tensors):
        return from_list(tensors)
    element = elements.normalized(tensors)
    leaves = nest.flatten(element)
    specs = nest.map_leaves(lambda leaf: leaf._spec._unbatch(), element)
    if len(lengths := {leaf.shape[0] for leaf in leaves} - {None}) > 1 or not leaves:
        raise ValueError(f"every component must have the same first dimension; got {sorted(lengths)}")
    wholes = [leaf._spec for leaf in leaves]

    def make(*arrays: Array) -> fl.Dataset:
        return fl.from_arrays(dict(zip(elements.names(len(arrays)), map(sliced, wholes, arrays))))

    def at_hand(*arrays: Array) -> list[Array] | None:
        even = all(isinstance(spec, TensorSpec) for spec in wholes) and len({each.shape[:1] for each in arrays}) == 1
        return list(arrays) if even and arrays[0].ndim else None

    return DatasetNode("TensorSlice", specs, make, arguments=elements.tensors_of(element), at_hand=at_hand)


def sliced(spec: Any, array: Array) -> Array:
    """The column of the rows of one leaf."""
    if isinstance(spec, TensorSpec):
        return array
    return object_column(map(elements.payload_of, spec._unstack(elements.composite_of(spec, array[()]))))


def from_tensors(tensors: Any, name: Name = None) -> DatasetNode:
    element = elements.normalized(tensors)

    def make(*arrays: Array) -> fl.Dataset:
        return fl.from_arrays({str(place): array[None] for place, array in enumerate(arrays)})

    return DatasetNode("Tensor", elements.specs_of(element), make, arguments=elements.tensors_of(element))


def from_list(items: list[Any]) -> DatasetNode:
    if not isinstance(items, list) or not items:
        raise ValueError(f"from_list takes a list of one or more elements; got {items!r:.60}")
    items = [elements.normalized(item) for item in items]
    specs = elements.specs_of(items[0])
    for item in items:
        specs = nest.map_leaves(lambda spec, leaf: spec._either(leaf._spec), specs, item)
    width = len(nest.flatten(specs))

    def make(*arrays: Array) -> fl.Dataset:
        return fl.from_arrays({str(place): list(arrays[place::width]) for place in range(width)})

    tensors = [tensor for item in items for tensor in elements.tensors_of(item)]
    return DatasetNode("List", specs, make, arguments=tensors)


def numbers(*bounds: Any, output_type: Any = dtypes.int64, name: Name = None) -> DatasetNode:
    if not 1 <= len(bounds) <= 3:
        raise ValueError(f"range takes 1 to 3 numbers; got {len(bounds)}")
    spec, tensors = TensorSpec([], output_type), [number(bound) for bound in bounds]
    if len(tensors) == 3 and isinstance(tensors[2], EagerTensor) and not tensors[2]:
        raise errors.InvalidArgumentError("the step of a range cannot be zero")
    return DatasetNode("Range", spec, lambda *arrays: _as_type(fl.range(*map(int, arrays)), spec), arguments=tensors)


def counter(start: Any = 0, step: Any = 1, dtype: Any = dtypes.int64, name: Name = None) -> DatasetNode:
    spec = TensorSpec([], dtype)

    def make(start: Array, step: Array) -> fl.Dataset:
        return _as_type(fl.range(_LAST), spec, lambda places: start + places * step)

    arguments = [convert(start, hint=spec.dtype), convert(step, hint=spec.dtype)]
    return DatasetNode("Counter", spec, make, arguments=arguments, cardinality=INFINITE)


def _as_type(ids: fl.Dataset, spec: TensorSpec, change: Callable[[Any], Array] | None = None) -> fl.Dataset:
    def values(block: Block, _: ScanInput) -> Block:
        return block.with_columns({"0": (change or np.asarray)(block.columns["id"]).astype(spec.dtype.numpy)})

    return ids.rename(id="0") if spec.dtype is dtypes.int64 and change is None else map_blocks(ids, "numbers", values)


def pass_seed(seed: Any, rerandomize: bool | None) -> Seed:
    """For `random` and `sample_from_datasets`, whose passes are alike only if there is a seed."""
    return Seed(seed_for(seed), every_epoch=not rerandomize and has_seed(seed))


def random(seed: Any = None, rerandomize_each_iteration: bool | None = None, name: Name = None) -> DatasetNode:
    order_seed = pass_seed(seed, rerandomize_each_iteration)

    def draws(block: Block, blocks: ScanInput) -> Block:
        key = blocks.order_seed("random")
        return block.with_columns({"0": below(np.asarray(block.columns["id"]), key, 2**32)})

    make = partial(map_blocks, fl.range(_LAST), "random", draws, order_seed)
    return DatasetNode(
        "Random", TensorSpec([], dtypes.int64), make, random=True, cardinality=INFINITE, tokens=[order_seed]
    )


def from_generator(
    generator: Function,
    output_types: Any = None,
    output_shapes: Any = None,
    args: Any = None,
    output_signature: Any = None,
    name: Name = None,
) -> DatasetNode:
    types, shapes, signature = output_types, output_shapes, output_signature
    if not callable(generator):
        raise TypeError(f"from_generator takes a function that makes the generator; got {generator!r:.60}")
    if (signature is None) == (types is None) or (signature is not None and shapes is not None):
        raise TypeError("from_generator needs output_signature, or else output_types and perhaps output_shapes")
    specs = signature
    if signature is None:
        dims = [None] * len(nest.flatten(types, lists=False)) if shapes is None else leaves_up_to(types, shapes)
        specs = nest.pack(types, map(TensorSpec, dims, nest.flatten(types, lists=False)), lists=False)
    leaves = nest.flatten(specs, lists=False)
    if not all(hasattr(spec, "_unpacked") for spec in leaves):
        raise TypeError(f"output_signature must hold specs, in tuples and dicts; got {signature!r:.80}")
    columns = elements.names(len(leaves))

    def row_of(item: Any) -> Row:
        try:
            values = leaves_up_to(specs, item)
            return {name: _fitted(value, spec, signature is None) for name, value, spec in zip(columns, values, leaves)}
        except (TypeError, ValueError, OverflowError) as error:
            raise errors.InvalidArgumentError(f"the generator gave {item!r:.100}, not {specs}: {error}") from error

    def make(*arrays: Array) -> fl.Dataset:
        def rows() -> Iterator[Row]:
            return map(row_of, _generated(generator, [array.copy() if array.ndim else array[()] for array in arrays]))

        rows.__name__ = getattr(generator, "__name__", "generator")
        return fl.from_source(rows)

    return DatasetNode("FlatMap", specs, make, arguments=[convert(each) for each in args or ()], cardinality=UNKNOWN)


def _generated(generator: Function, args: list[Any]) -> Iterator[Any]:
    """The user's code runs eagerly, even in a 1.x program."""

    def eagerly() -> contextlib.AbstractContextManager[None]:
        return scope.eagerly(scope.next_key()) if scope.symbolic() else contextlib.nullcontext()

    with user_errors():
        with eagerly():
            items = iter(generator(*args))
        while True:
            with eagerly():
                item = next(items, items)
            if item is items:
                return
            yield item


def _fitted(value: Any, spec: Any, strict: bool) -> Any:
    if not isinstance(spec, TensorSpec):
        if not spec.is_compatible_with(value):
            raise TypeError(f"expected a value of {spec}")
        return elements.payload_of(value)
    value = value.array if isinstance(value, EagerTensor) else value
    exact = strict or spec.dtype is dtypes.string
    array = as_array(value, spec.dtype) if exact else np.asarray(value, spec.dtype.numpy)
    if array.shape != spec.shape._dims and not compatible(array.shape, spec.shape._dims):
        raise ValueError(f"expected shape {spec.shape}, but found {TensorShape(array.shape)}")
    return array if array.ndim else array[()]


def leaves_up_to(structure: Any, value: Any) -> list[Any]:
    """The parts of a value that stand where the structure has its leaves."""
    if not isinstance(structure, tuple | Mapping):
        return [value]
    if isinstance(structure, Mapping):
        if not isinstance(value, Mapping) or value.keys() != structure.keys():
            raise TypeError(f"expected a dict with the keys {list(structure)}; got {value!r:.60}")
        return [leaf for key in sorted(structure) for leaf in leaves_up_to(structure[key], value[key])]
    if not isinstance(value, tuple) or len(value) != len(structure):
        raise TypeError(f"expected a tuple of {len(structure)}; got {value!r:.60}")
    return [leaf for part, item in zip(structure, value) for leaf in leaves_up_to(part, item)]


def _matched(pattern: bytes) -> Found:
    """The shards among a pattern's matches. Their indexes and checksums need not be complete."""
    name = os.path.basename(as_path(pattern)).replace("[^", "[!")
    paths = [path for path in matches(pattern) if may_be_data(os.path.basename(path), records=True)]
    return Found(paths, None if glob.escape(name) == name else name)


def list_files(file_pattern: Any, shuffle: bool | None = None, seed: Any = None, name: Name = None) -> DatasetNode:
    def checked(patterns: Array, names: Array) -> Array:
        if not len(names):
            raise errors.InvalidArgumentError(f"no files match the pattern {patterns.tolist()}")
        with op_errors():
            whole_sets(list(map(_matched, patterns.flat)))
        return names

    patterns: Tensor = file_names(file_pattern)
    names = matching_files(patterns)
    if isinstance(patterns, EagerTensor) and isinstance(names, EagerTensor):
        checked(patterns.array, names.array)
    arguments = [patterns, names]
    files = DatasetNode("TensorSlice", STRING, lambda *given: fl.from_arrays({"0": checked(*given)}), (), arguments)
    return selecting.shuffle(files, UNKNOWN, seed) if shuffle is None or shuffle else files
