"""Ragged and sparse tensors. In a graph they are their dense parts, and a variant only between stages."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline._internal import Array
from feedline.compat import tensorflow as layer
from feedline.compat.tensorflow._graph import dtypes
from feedline.compat.tensorflow._graph.op_registry import op
from feedline.compat.tensorflow._graph.tensor import Static
from feedline.compat.tensorflow._ops.parsing_kernels import sparse_layout
from feedline.compat.tensorflow._ops.ragged import RaggedTensor
from feedline.compat.tensorflow._ops.sparse import SparseTensor, sparse_to_dense
from feedline.compat.tensorflow._real.translation.failures import Untranslatable
from feedline.compat.tensorflow._real.translation.operations import Table, known, made_by


def ragged(nested_splits: Sequence[Any], values: Any) -> Any:
    for splits in reversed(nested_splits):
        values = RaggedTensor(values, splits)
    return values


def sparse_parts(sparse: Any) -> list[Any]:
    return [sparse.indices, sparse.values, sparse.dense_shape]


def ragged_parts(value: Any, splits_dtype: Any) -> list[Any]:
    if not isinstance(value, RaggedTensor):
        return [value]
    return [*(layer.cast(splits, splits_dtype) for splits in value.nested_row_splits), value.flat_values]


def pieces_as_sparse(pieces: Any, counts: Any) -> list[Any]:
    """The parts of a sparse matrix whose rows have these numbers of values."""
    counts.set_shape([None])
    indices, shape = sparse_layout(counts)
    return [indices, pieces, layer.stack([layer.size(counts, dtypes.int64), shape[1]])]


# TensorFlow makes a ragged tensor of such a matrix by counting the indices of each row, which are known already.


@op(lambda lengths: Static(dtypes.int64, (None,)))
def row_of_each_value(lengths: Array) -> Array:
    return np.repeat(np.arange(len(lengths), dtype=np.int64), lengths)


def row_ids_of(indices: Any) -> Any:
    levels = made_by(indices, "sparse_layout")
    return row_of_each_value(*levels) if len(levels) == 1 and levels[0].ndim == 1 else None


def lengths_behind(row_ids: Any, count: Any) -> Any:
    """The lengths that the row ids were made from, if `count` is the number of their rows."""
    for lengths in made_by(_before_casts(row_ids), "row_of_each_value"):
        counted = made_by(_before_casts(count), "size_of")
        if (counted and counted[0] is lengths) or known(count) == lengths.shape[0] is not None:
            return lengths
    return None


def _before_casts(numbers: Any) -> Any:
    while inputs := made_by(numbers, "cast", dtype=dtypes.int32) or made_by(numbers, "cast", dtype=dtypes.int64):
        [numbers] = inputs
    return numbers


def _count(parts: list[Any], kinds: list[str], place: int) -> Any:
    """How many values an axis has in all its rows."""
    if kinds[place] == "FIRST_DIM_SIZE":
        return parts[place]
    return parts[place][-1] if kinds[place] == "ROW_SPLITS" else layer.size(parts[place], parts[place].dtype)


def _to_tensor(shape: Any, values: Any, default: Any, parts: list[Any], *, row_partition_types: list[str]) -> Any:
    whole = values
    for place, kind in reversed(list(enumerate(row_partition_types))):
        if kind == "ROW_SPLITS":
            whole = RaggedTensor(whole, parts[place])
        elif kind == "VALUE_ROWIDS":
            whole = RaggedTensor.from_value_rowids(whole, parts[place], _count(parts, row_partition_types, place - 1))
    return whole.to_tensor(default, shape=None if known(shape) == -1 else shape)


def _serialized(indices: Any, values: Any, shape: Any, *, out_type: Any) -> Any:
    if out_type is not dtypes.variant:
        raise Untranslatable("its function serializes a sparse tensor")
    return SparseTensor(indices, values, shape)


def _to_dense(indices: Any, shape: Any, values: Any, default: Any, *, validate_indices: bool) -> Any:
    if indices.ndim not in (1, 2) or values.ndim is None:
        raise Untranslatable("its function has a sparse_to_dense of one index, or of tensors of unknown rank")
    indices, shape = (layer.cast(each, dtypes.int64) for each in (indices, shape))
    indices = indices if indices.ndim == 2 else layer.expand_dims(indices, 1)
    values = values if values.ndim else layer.fill(layer.shape(indices)[:1], values)
    return sparse_to_dense(indices, values, shape, default, validate=validate_indices)


def _reshaped(indices: Any, shape: Any, wanted: Any) -> Any:
    result = layer.sparse.reshape(SparseTensor(indices, indices[:, 0], shape), wanted)
    return result.indices, result.dense_shape


def _with_no_empty_row(indices: Any, values: Any, shape: Any, default: Any) -> Any:
    """The last output is only for gradients."""
    filled, were_empty = layer.sparse.fill_empty_rows(SparseTensor(indices, values, shape), default)
    return filled.indices, filled.values, were_empty, None


def _ranges(starts: Any, limits: Any, deltas: Any, *, Tsplits: Any) -> Any:
    return ragged_parts(layer.ragged.range(starts, limits, deltas), Tsplits)


def _concatenated(indices: list[Any], values: list[Any], shapes: list[Any], *, concat_dim: int) -> Any:
    return sparse_parts(layer.sparse.concat(concat_dim, list(map(SparseTensor, indices, values, shapes))))


OPERATIONS: Table = {
    "RaggedTensorToVariant": lambda splits, values, *, batched_input: ragged(splits, values),
    "RaggedTensorFromVariant": lambda value, *, input_ragged_rank, Tsplits: ragged_parts(value, Tsplits),
    "RaggedTensorToTensor": _to_tensor,
    "RaggedTensorToSparse": lambda splits, values: sparse_parts(ragged(splits, values).to_sparse()),
    "RaggedGather": lambda splits, values, indices: ragged_parts(
        layer.gather(ragged(splits, values), indices), splits[0].dtype
    ),
    "RaggedRange": _ranges,
    **dict.fromkeys(("SerializeSparse", "SerializeManySparse"), _serialized),
    "DeserializeSparse": sparse_parts,
    "SparseToDense": _to_dense,
    "SparseReorder": lambda *parts: sparse_parts(layer.sparse.reorder(SparseTensor(*parts)))[:2],
    "SparseReshape": _reshaped,
    "SparseFillEmptyRows": _with_no_empty_row,
    "SparseConcat": _concatenated,
    "SparseSlice": lambda *inputs: sparse_parts(layer.sparse.slice(SparseTensor(*inputs[:3]), *inputs[3:])),
}
