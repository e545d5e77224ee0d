"""Shapes, slices and joins.

TensorFlow wraps one image in a batch of one, and numbers in vectors, before most operations. These entries look
through such wrapping, so that the layer sees the steps that it can fuse.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from feedline._internal import Array
from feedline.compat import tensorflow as layer
from feedline.compat.tensorflow._graph.op_registry import op
from feedline.compat.tensorflow._graph.tensor import Static
from feedline.compat.tensorflow._ops.indexing import _mask_rule, gathered
from feedline.compat.tensorflow._real.translation import composites, traits
from feedline.compat.tensorflow._real.translation.failures import Untranslatable
from feedline.compat.tensorflow._real.translation.operations import Table, fixed, known, made_by, named


def only_row(batch: Any) -> Any:
    """The tensor that a batch of one was made of, or None."""
    return next(iter(made_by(batch, "expanded", axis=0)), None)


def items(vector: Any) -> list[Any]:
    """The rows of a tensor whose length is known."""
    return list(made_by(vector, "pack_items")) or [vector[place] for place in range(len(vector))]


def _shape(tensor: Any, *, out_type: Any) -> Any:
    if (row := only_row(tensor)) is None:
        return layer.shape(tensor, out_type)
    return layer.concat([layer.ones([1], out_type), layer.shape(row, out_type)], 0)


def _squeeze(tensor: Any, *, squeeze_dims: list[int]) -> Any:
    row = only_row(tensor) if squeeze_dims == [0] else None
    return layer.squeeze(tensor, squeeze_dims or None) if row is None else row


def _reshape(tensor: Any, shape: Any) -> Any:
    wanted = known(shape)
    if (wanted == [-1] and tensor.ndim == 1) or (tensor.shape.is_fully_defined() and wanted == list(tensor.shape)):
        return tensor
    return tensor if tensor.ndim == 1 and _is_own_length(shape, tensor) else layer.reshape(tensor, shape)


def _is_own_length(shape: Any, vector: Any) -> bool:
    """`boolean_mask` reshapes a vector to [the product of its shape]."""
    sizes = [part for part in made_by(shape, "concatenated") if part.shape != [0]]
    for step in ("pack_items", "reduce_prod", "subscript", "shape_of"):
        sizes = list(made_by(sizes[0], step)) if len(sizes) == 1 and sizes[0].shape.num_elements() == 1 else []
    return len(sizes) == 1 and sizes[0] is vector


def _slice(tensor: Any, begin: Any, size: Any) -> Any:
    if (row := only_row(tensor)) is not None and row.ndim:
        (first, *starts), (count, *sizes) = items(begin), items(size)
        if known(first) == 0 and known(count) in (1, -1):
            return layer.expand_dims(layer.slice(row, layer.stack(starts), layer.stack(sizes)), 0)
    return layer.slice(tensor, begin, size)


def _strided_slice(
    tensor: Any,
    begin: Any,
    end: Any,
    strides: Any,
    *,
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int,
    new_axis_mask: int,
    shrink_axis_mask: int,
) -> Any:
    def part(axis: int, *bounds: Any) -> Any:
        start, stop, step = (each if known(each) is None else known(each) for each in bounds)
        if (ellipsis_mask | new_axis_mask) >> axis & 1:
            return ... if ellipsis_mask >> axis & 1 else None
        if shrink_axis_mask >> axis & 1:
            return start
        step = None if known(bounds[2]) == 1 else step
        return slice(None if begin_mask >> axis & 1 else start, None if end_mask >> axis & 1 else stop, step)

    key = tuple(map(part, range(len(begin)), items(begin), items(end), items(strides)))
    if not key:
        return tensor
    if all(known(each) is not None for each in (begin, end, strides)):
        if (rows := made_by(tensor, "pack_items")) and len(key) == 1 and isinstance(key[0], int):
            return rows[key[0]]
        if key == (slice(None), 0) and (row_ids := composites.row_ids_of(tensor)) is not None:
            return row_ids
    return tensor[key]


def _gather(params: Any, indices: Any, axis: Any, *, batch_dims: int) -> Any:
    """`boolean_mask` is a gather at the places where the mask holds."""
    places = made_by(indices, "squeezed", axes=(1,))
    masks = made_by(places[0], "true_places") if places and known(axis) == batch_dims == 0 else ()
    if masks and masks[0].ndim == 1 and masks[0].dtype.is_bool:
        return _selected(params, *masks)
    return layer.gather(params, indices, None, axis, batch_dims)


def _infer_selected(tensor: Static, mask: Static) -> Static:
    return Static(tensor.dtype, tensor.dims and (None, *tensor.dims[1:]))


@op(_infer_selected, partial(_mask_rule, axis=0), any_form=True)
def _selected(tensor: Array, mask: Array) -> Any:
    """Unlike the layer's mask, this one may have another length than the tensor."""
    return gathered.kernel(tensor, np.flatnonzero(mask), axis=0, batch_dims=0)


def _unpack(tensor: Any, *, num: int, axis: int) -> Any:
    return items(tensor) if axis == 0 and tensor.shape[:1] == [num] else layer.unstack(tensor, num, axis)


def _pad(tensor: Any, widths: Any, value: Any = 0, *, mode: str = "CONSTANT") -> Any:
    if (row := only_row(tensor)) is not None and row.ndim and (known(widths) or [None])[0] == [0, 0]:
        return layer.expand_dims(layer.pad(row, widths[1:], mode, value), 0)
    return layer.pad(tensor, widths, mode, value)


def _broadcast_shape(one: Any, other: Any) -> Any:
    return layer.constant(np.broadcast_shapes(*(fixed(each, "a broadcast") for each in (one, other))), one.dtype)


def _diagonal(values: Any, offset: Any, rows: Any, columns: Any, padding: Any) -> Any:
    if [known(each) for each in (offset, rows, columns)] != [0, -1, -1]:
        raise Untranslatable("its function has a tf.linalg.diag that is not a plain diagonal")
    places = layer.range(layer.shape(values)[-1])
    return layer.where(layer.equal(places[:, None], places), values[..., None], padding)


def _constant(*, value: Any) -> Any:
    traits.note(traits.traits_of(value))
    return value


def _identity(value: Any) -> Any:
    return value


OPERATIONS: Table = {
    **dict.fromkeys(("Identity", "IdentityN", "StopGradient"), _identity),
    **named(layer, "Rank ExpandDims Transpose BroadcastTo Tile Fill ZerosLike OnesLike Roll Where DynamicStitch"),
    **named(layer, "ScatterNd TensorScatterUpdate=tensor_scatter_nd_update TensorScatterAdd=tensor_scatter_nd_add"),
    **named(layer, "TensorScatterSub=tensor_scatter_nd_sub TensorScatterMax=tensor_scatter_nd_max"),
    **named(layer, "TensorScatterMin=tensor_scatter_nd_min GatherNd"),
    "Const": _constant,
    "Shape": _shape,
    "ShapeN": lambda tensors, *, out_type: [_shape(each, out_type=out_type) for each in tensors],
    "Size": lambda tensor, *, out_type: layer.size(tensor, out_type),
    "EnsureShape": lambda tensor, *, shape: layer.ensure_shape(tensor, shape),
    "BroadcastArgs": _broadcast_shape,
    "MatrixDiagV3": _diagonal,
    "Reshape": _reshape,
    "Squeeze": _squeeze,
    "Slice": _slice,
    "StridedSlice": _strided_slice,
    "GatherV2": _gather,
    "Pack": lambda tensors, *, axis: layer.stack(tensors, axis),
    "Unpack": _unpack,
    "ConcatV2": layer.concat,
    "Split": lambda axis, tensor, *, num_split: layer.split(tensor, num_split, axis),
    "SplitV": lambda tensor, sizes, axis, *, num_split: layer.split(tensor, sizes, axis, num_split),
    "ReverseV2": layer.reverse,
    **dict.fromkeys(("Pad", "PadV2", "MirrorPad"), _pad),
    "Range": lambda start, limit, delta: layer.range(start, limit, delta, start.dtype),
    "OneHot": lambda indices, depth, on, off, *, axis: layer.one_hot(indices, depth, on, off, axis),
    "Unique": lambda values, *, out_idx: layer.unique(values, out_idx),
    "UniqueWithCounts": lambda values, *, out_idx: layer.unique_with_counts(values, out_idx),
    "DynamicPartition": lambda data, parts, *, num_partitions: layer.dynamic_partition(data, parts, num_partitions),
    "LowerBound": lambda edges, values, *, out_type: layer.searchsorted(edges, values, "left", out_type),
    "UpperBound": lambda edges, values, *, out_type: layer.searchsorted(edges, values, "right", out_type),
}
