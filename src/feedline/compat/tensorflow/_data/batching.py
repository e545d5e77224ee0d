"""Making batches, and taking them apart."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

import feedline as fl
from feedline._internal import Array, Padding, Ragged, Row, collate, full_of_padding, is_object_column
from feedline._internal import nodes as n
from feedline.compat._bridge import map_blocks
from feedline.compat.tensorflow._data import elements
from feedline.compat.tensorflow._data.base import UNKNOWN, DatasetNode, Function, Name, positive
from feedline.compat.tensorflow._data.mapping import ElementFunction, split_off
from feedline.compat.tensorflow._data.sources import leaves_up_to, sliced
from feedline.compat.tensorflow._graph import dtypes, nest
from feedline.compat.tensorflow._graph.op_registry import convert
from feedline.compat.tensorflow._graph.shapes import Dims, TensorShape, TensorSpec
from feedline.compat.tensorflow._graph.tensor import EagerTensor, Tensor, array_or_boxed
from feedline.compat.tensorflow._ops.ragged import RaggedTensorSpec
from feedline.compat.tensorflow._ops.sparse import SparseTensor, SparseTensorSpec
from feedline.compat.tensorflow.errors import DataLossError, InvalidArgumentError
from feedline.ext import Block

Finisher = Callable[[Array], Any]
"""Works on one column of a batch that the engine has stacked."""
Stacking = tuple[Padding, dict[str, Finisher]]
_APART = Padding(uneven_as_objects=True)
_BUCKET = "bucket"


def _columns(dataset: DatasetNode) -> dict[str, Any]:
    return {str(place): spec for place, spec in enumerate(nest.flatten(dataset.element_spec))}


def _finished(batches: fl.Dataset, finishers: dict[str, Finisher]) -> fl.Dataset:
    def finish(batch: Row) -> Row:
        return batch | {name: finisher(batch[name]) for name, finisher in finishers.items()}

    return batches.map(finish) if finishers else batches


def _stacking(dataset: DatasetNode, leaves: Sequence[Any] | None = None) -> Stacking:
    """The engine stacks tensors. Any other leaf, or one that `leaves` makes another, is stacked by its spec."""
    given = _columns(dataset)
    wanted = dict(zip(given, leaves or given.values()))
    if all(isinstance(spec, TensorSpec) for spec in wanted.values()):
        return Padding(), {}

    def stack(name: str, column: Array) -> Any:
        if not isinstance(wanted[name], TensorSpec):
            return elements.payload_of(wanted[name]._stack([elements.composite_of(given[name], row) for row in column]))
        return np.stack(list(column)) if is_object_column(column) and isinstance(column[0], np.ndarray) else column

    return _APART, {name: partial(stack, name) for name in given}


def _batched(
    dataset: DatasetNode,
    name: str,
    batch_size: Any,
    drop_remainder: Any,
    leaves: Sequence[Any],
    plan: Callable[..., Stacking] | None = None,
    *more: Tensor,
) -> DatasetNode:
    """`leaves` are the specs of what is stacked. `plan` gets the arrays of `more`, and by default pads nothing."""
    size, drop = positive("batch_size", batch_size), convert(drop_remainder)
    known = int(size) if isinstance(size, EagerTensor) and isinstance(drop, EagerTensor) and drop else None

    def make(rows: fl.Dataset, size: Array, drop: Array, *arrays: Array) -> fl.Dataset:
        if size <= 0:
            raise ValueError(f"batch_size must be greater than zero; got {size}")
        padding, finishers = plan(*arrays) if plan else _stacking(dataset, leaves)
        return _finished(fl.Dataset(n.Batch(rows._plan, int(size), bool(drop), padding)), finishers)

    def at_hand(columns: list[Array], size: Array, drop: Array, *arrays: Array) -> list[Array] | None:
        total, plain = len(columns[0]), not arrays and all(isinstance(spec, TensorSpec) for spec in leaves)
        width = int(size) if drop else min(int(size), total)
        if not plain or width <= 0 or (total % width and not drop):
            return None
        count = total // width
        return [each[: count * width].reshape(count, width, *each.shape[1:]) for each in columns]

    specs = nest.pack(dataset.element_spec, [spec._batch(known) for spec in leaves])
    lineage = dataset._lineage.batched(int(size)) if isinstance(size, EagerTensor) else None
    return dataset._then(name, make, size, drop, *more, specs=specs, at_hand=at_hand, lineage=lineage)


def batch(
    dataset: DatasetNode,
    batch_size: Any,
    drop_remainder: Any = False,
    num_parallel_calls: Any = None,
    deterministic: bool | None = None,
    name: Name = None,
) -> DatasetNode:
    return _batched(dataset, "Batch", batch_size, drop_remainder, nest.flatten(dataset.element_spec))


class _Pads:
    """The checked `padded_shapes` and `padding_values` of a dataset."""

    def __init__(self, dataset: DatasetNode, shapes: Any, values: Any) -> None:
        structure, leaves = dataset.element_spec, nest.flatten(dataset.element_spec)
        if not all(isinstance(spec, TensorSpec) for spec in leaves):
            raise TypeError(f"only dense tensors can be padded; got {structure}")
        if shapes is None and any(spec.shape.rank is None for spec in leaves):
            raise ValueError("a component's rank is unknown, so padded_shapes must be given")
        given = [spec.shape for spec in leaves] if shapes is None else leaves_up_to(structure, shapes)
        fills = leaves_up_to(structure, values) if nest.is_nested(values, lists=False) else [values] * len(leaves)
        self._shapes = [_padded_shape(shape, spec) for shape, spec in zip(given, leaves)]
        self.specs = [TensorSpec(_known_sizes(shape), spec.dtype) for shape, spec in zip(self._shapes, leaves)]
        self.arguments = [*self._shapes, *map(_padding_value, fills, leaves)]
        self._even = [spec.shape.is_fully_defined() and spec == padded for spec, padded in zip(leaves, self.specs)]

    def plan(self, *arrays: Array) -> Stacking:
        shapes, values = arrays[: len(self.specs)], elements.to_row(arrays[len(self.specs) :])
        finishers: dict[str, Finisher] = {
            name: lambda batch, shape=shape, value=value: _padded(batch, shape.tolist(), value)  # type: ignore[misc]
            for (name, value), shape, even in zip(values.items(), shapes, self._even)
            if not even and (shape >= 0).any()
        }
        return Padding(named=values), finishers


def _known_sizes(shape: Tensor) -> Dims:
    sizes = shape._static.as_shape()
    return None if sizes is None else tuple(None if size is None or size < 0 else size for size in sizes)


def _padded_shape(shape: Any, spec: TensorSpec) -> Tensor:
    if not isinstance(shape, Tensor):
        sizes = [shape] if isinstance(shape, int | np.integer) else shape
        shape = convert([-1 if size is None else size for size in sizes], hint=dtypes.int64)
    known = _known_sizes(shape)
    if known is not None and spec.shape.rank is not None:
        too_small = any(a is not None and b is not None and a < b for a, b in zip(known, spec.shape))
        if too_small or len(known) != spec.shape.rank:
            raise ValueError(f"a component of shape {spec.shape} cannot be padded to {TensorShape(known)}")
    return shape  # type: ignore[no-any-return]


def _padding_value(value: Any, spec: TensorSpec) -> Tensor:
    if value is None:
        return convert(b"" if spec.dtype is dtypes.string else np.zeros((), spec.dtype.numpy))
    tensor = convert(value, hint=spec.dtype)
    if tensor.dtype is not spec.dtype:
        raise TypeError(f"the padding value is of {tensor.dtype!r}, but its component is of {spec.dtype!r}")
    if tensor.shape.rank:
        raise ValueError(f"a padding value must be a scalar; got shape {tensor.shape}")
    return tensor


def _padded(batch: Array, sizes: list[int], value: Any) -> Array:
    shape = (len(batch), *(held if size < 0 else size for size, held in zip(sizes, batch.shape[1:])))
    if len(sizes) != batch.ndim - 1:
        raise InvalidArgumentError(f"elements of shape {batch.shape[1:]} cannot be padded to {sizes}")
    if shape == batch.shape:
        return batch
    if any(size < held for size, held in zip(shape, batch.shape)):
        raise DataLossError(f"elements of up to shape {batch.shape[1:]} do not fit the padded shape {sizes}")
    padded = full_of_padding(shape, batch.dtype, value, batch)
    padded[tuple(map(slice, batch.shape))] = batch
    return padded


def padded_batch(
    dataset: DatasetNode,
    batch_size: Any,
    padded_shapes: Any = None,
    padding_values: Any = None,
    drop_remainder: Any = False,
    name: Name = None,
) -> DatasetNode:
    pads = _Pads(dataset, padded_shapes, padding_values)
    return _batched(dataset, "PaddedBatch", batch_size, drop_remainder, pads.specs, pads.plan, *pads.arguments)


def ragged_batch(
    dataset: DatasetNode,
    batch_size: Any,
    drop_remainder: Any = False,
    row_splits_dtype: Any = dtypes.int64,
    name: Name = None,
) -> DatasetNode:
    def ragged_spec(spec: Any) -> Any:
        if not isinstance(spec, TensorSpec) or not spec.shape.rank or spec.shape.is_fully_defined():
            return spec
        depth = max(axis for axis, size in enumerate(spec.shape) if size is None)
        return RaggedTensorSpec(spec.shape, spec.dtype, depth, row_splits_dtype)

    leaves = list(map(ragged_spec, nest.flatten(dataset.element_spec)))
    return _batched(dataset, "Batch", batch_size, drop_remainder, leaves)


def sparse_batch(dataset: DatasetNode, batch_size: Any, row_shape: Any, name: Name = None) -> DatasetNode:
    if not isinstance(spec := dataset.element_spec, TensorSpec):
        raise TypeError(f"sparse_batch takes elements that are one dense tensor; got {spec}")
    shape = _padded_shape(row_shape, TensorSpec(None))

    def join(column: Array, sizes: Array) -> Any:
        rows = [array_or_boxed(row) for row in column]
        if any(row.ndim != len(sizes) for row in rows):
            raise InvalidArgumentError(f"every element must have the rank of row_shape {sizes}")
        largest = np.array([row.shape for row in rows], np.int64).max(axis=0)
        if ((sizes >= 0) & (largest > sizes)).any():
            raise DataLossError(f"elements of up to shape {largest} do not fit row_shape {sizes}")
        places = [np.insert(np.argwhere(np.ones(row.shape)), 0, number, axis=1) for number, row in enumerate(rows)]
        values = np.concatenate([row.reshape(-1) for row in rows])
        dense_shape = np.array([len(rows), *np.where(sizes < 0, largest, sizes)], np.int64)
        return elements.payload_of(SparseTensor(np.concatenate(places), convert(values, spec.dtype), dense_shape))

    def plan(sizes: Array) -> Stacking:
        return _APART, {"0": partial(join, sizes=sizes)}

    leaves = [SparseTensorSpec(_known_sizes(shape), spec.dtype)]
    return _batched(dataset, "DenseToSparseBatch", batch_size, False, leaves, plan, shape)


def bucket_by_sequence_length(
    dataset: DatasetNode,
    element_length_func: Function,
    bucket_boundaries: Sequence[int],
    bucket_batch_sizes: Sequence[int],
    padded_shapes: Any = None,
    padding_values: Any = None,
    pad_to_bucket_boundary: bool = False,
    no_padding: bool = False,
    drop_remainder: bool = False,
    name: Name = None,
) -> DatasetNode:
    edges, sizes = list(map(int, bucket_boundaries)), [int(positive("a batch size", one)) for one in bucket_batch_sizes]
    if len(sizes) != len(edges) + 1:
        raise ValueError(f"there must be one more batch size than boundaries; got {sizes} and {edges}")
    function = ElementFunction(element_length_func, dataset.element_spec, keep_input=True)
    pads = None if no_padding else _Pads(dataset, padded_shapes, padding_values)
    width = len(nest.flatten(dataset.element_spec))

    def with_bucket(block: Block, _: object) -> Block:
        """The engine groups by a column's length, so each row gets one, of no bytes, as long as its bucket's number."""
        block, lengths = split_off(block)
        numbers = np.searchsorted(edges, lengths, side="right")
        marker = Ragged.from_lengths(np.empty((numbers.sum(), 0), np.int8), numbers)
        return block.with_columns({**block.columns, _BUCKET: marker})

    def make(rows: fl.Dataset, *arrays: Array) -> fl.Dataset:
        captured, given = arrays[: len(function.captures)], arrays[len(function.captures) :]
        padding, finishers = pads.plan(*given) if pads else _stacking(dataset)
        rows = map_blocks(function.applied(rows, captured), "bucket_numbers", with_bucket)
        numbers = tuple(range(1, len(sizes)))
        batches = fl.Dataset(n.Bucket(rows._plan, _BUCKET, numbers, tuple(sizes), bool(drop_remainder), padding))

        def pad_to_boundary(batch: Row) -> Row:
            if (bucket := batch[_BUCKET].shape[1]) == len(edges):
                raise InvalidArgumentError(f"with pad_to_bucket_boundary, lengths must be less than {edges[-1]}")
            return {
                name: _padded(batch[name], np.where(shape < 0, edges[bucket] - 1, shape).tolist(), value)
                for (name, value), shape in zip(padding.named.items(), given)
            }

        if pad_to_bucket_boundary and pads:
            return batches.map(pad_to_boundary)
        return _finished(batches.select(elements.names(width)), finishers)

    leaves = pads.specs if pads else nest.flatten(dataset.element_spec)
    specs = nest.pack(dataset.element_spec, [spec._batch(None) for spec in leaves])
    arguments = [*function.captures, *(pads.arguments if pads else ())]
    return dataset._then("GroupByWindow", make, *arguments, specs=specs, random=function.random)


def _batch_size(dataset: DatasetNode) -> int | None:
    shapes = (getattr(spec, "shape", None) for spec in nest.flatten(dataset.element_spec))
    return next((shape[0] for shape in shapes if shape and shape[0] is not None), None)


def unbatch(dataset: DatasetNode, name: Name = None) -> DatasetNode:
    specs, size = nest.map_leaves(lambda spec: spec._unbatch(), dataset.element_spec), _batch_size(dataset)
    cutters: dict[str, Finisher] = {
        name: lambda payload, spec=spec: sliced(spec, array_or_boxed(payload))  # type: ignore[misc]
        for name, spec in _columns(dataset).items()
        if not isinstance(spec, TensorSpec)
    }

    def count(total: int) -> int:
        """TensorFlow goes by the static shape, whatever stage made the batches."""
        return total if total < 0 else UNKNOWN if size is None else total * size

    return dataset._then("Unbatch", lambda rows: _finished(rows, cutters).unbatch(), specs=specs, cardinality=count)


def rebatch(dataset: DatasetNode, batch_size: Any, drop_remainder: Any = False, name: Name = None) -> DatasetNode:
    sizes, singles = np.ravel(positive("batch_size", batch_size).numpy()).tolist(), unbatch(dataset)
    if len(set(sizes)) == 1:
        divides = (_batch_size(dataset) or 0.5) % sizes[0] == 0
        batches = batch(singles, sizes[0], divides or drop_remainder)
        return batches._then("Rebatch", lambda rows: rows, cardinality=UNKNOWN)

    padding, stackers = _stacking(singles)

    def stacked(number: int, rows: Block) -> Row:
        return {name: collate(name, column, padding, rows.where) for name, column in rows.columns.items()}

    def make(rows: fl.Dataset) -> fl.Dataset:
        plan = n.Window(rows._plan, stacked, lambda number: sizes[number % len(sizes)], None, bool(drop_remainder))
        return _finished(fl.Dataset(plan), stackers)

    specs = nest.map_leaves(lambda spec: spec._batch(None), singles.element_spec)
    return singles._then("Rebatch", make, specs=specs, cardinality=UNKNOWN)
