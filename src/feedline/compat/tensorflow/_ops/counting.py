"""Choosing, counting and grouping the items of tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from feedline._internal import Array, Ragged
from feedline.compat.tensorflow._graph import dtypes
from feedline.compat.tensorflow._graph.failures import Unsupported
from feedline.compat.tensorflow._graph.op_registry import convert, elementwise, op
from feedline.compat.tensorflow._graph.tensor import Static, Tensor
from feedline.compat.tensorflow._graph.values import Rows, Uneven, Value
from feedline.compat.tensorflow._ops import uneven_rules
from feedline.compat.tensorflow._ops.arithmetic import INTEGER, REAL, dispatch_elementwise, maximum, minimum, operands
from feedline.compat.tensorflow._ops.array_utils import batched_op, per_row, rows_from_lengths
from feedline.compat.tensorflow._ops.casting import cast
from feedline.compat.tensorflow._ops.checks import assert_less, assert_non_negative
from feedline.compat.tensorflow._ops.reductions import reduce_max
from feedline.compat.tensorflow._ops.row_partitions import reduced_groups
from feedline.compat.tensorflow._ops.shaping import reshape

__all__ = [
    "bincount", "confusion_matrix", "segment_max", "segment_mean", "segment_min", "segment_prod", "segment_sum",
    "top_k", "unsorted_segment_max", "unsorted_segment_mean", "unsorted_segment_min", "unsorted_segment_prod",
    "unsorted_segment_sum",
]  # fmt: skip

_select = elementwise(np.where, lambda condition, x, y: x.dtype, "select")


def _places_rule(condition: Rows) -> Uneven:
    found = np.argwhere(condition.data).astype(np.int64)
    lengths = np.bincount(found[:, 0], minlength=len(condition.data))
    return Uneven(Ragged.from_lengths(np.ascontiguousarray(found[:, 1:]), lengths))


@op(lambda condition: Static(dtypes.int64, (None, condition.rank)), _places_rule)
def _true_places(condition: Array) -> Array:
    return np.argwhere(condition).astype(np.int64)


def where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Any:
    """Items of `x` where the condition holds and of `y` elsewhere or, with neither, the places where it holds."""
    if (x is None) != (y is None):
        raise ValueError("give both x and y, or neither")
    if x is None:
        return _true_places(convert(condition))
    return dispatch_elementwise(
        lambda flags, *pair: _select(*operands("where", flags, kinds="b"), *operands("where", *pair)), condition, x, y
    )


class TopKV2(NamedTuple):
    values: Tensor
    indices: Tensor


def _infer_top(x: Static, k: Static) -> tuple[Static, Static]:
    dims = None if x.dims is None else (*x.dims[:-1], k.as_int())
    return Static(x.dtype, dims), Static(dtypes.int64, dims)


@batched_op(_infer_top, in_float32=True)
def _top_k(x: Array, k: Array) -> tuple[Array, Array]:
    if x.ndim < 2 or not 0 <= k <= x.shape[-1]:
        raise ValueError(f"top_k needs a last axis of at least k = {k} items")
    # Sorted backwards, so that of equal items the first comes first.
    order = x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1][..., : int(k)]
    return np.take_along_axis(x, order, -1), order.astype(np.int64)


def top_k(input: Any, k: Any = 1, sorted: bool = True, index_type: Any = dtypes.int32, name: Any = None) -> TopKV2:
    values, indices = _top_k(*operands("top_k", input, kinds=REAL), convert(k))
    return TopKV2(values, cast(indices, index_type))


def _infer_segments(data: Static, ids: Static, count: Static, **_: Any) -> Static:
    return Static(
        data.dtype, None if data.dims is None or ids.dims is None else (count.as_int(), *data.dims[ids.rank :])
    )


def _segments_rule(data: Value, ids: Value, count: Value, **options: Any) -> Rows | Uneven | None:
    if (found := uneven_rules.all_ragged(data, ids)) is None:
        return None
    items, groups = found
    counts = per_row(count, len(items))
    if counts is None or counts.ndim != 1 or counts.min() < 0 or groups.values.ndim != 1:
        return None
    places = uneven_rules.places_in_all(groups.flat, groups.lengths, counts)
    if places is None or (items.lengths != groups.lengths).any():
        return None
    return rows_from_lengths(_segments.kernel(items.flat, places, counts.sum(keepdims=True)[0, ...], **options), counts)


@op(_infer_segments, _segments_rule, any_form=True, in_float32=True)
def _segments(data: Array, ids: Array, count: Array, *, how: str, zero_if_empty: bool) -> Array:
    if data.shape[: ids.ndim] != ids.shape:
        raise ValueError(f"segment ids of shape {ids.shape} do not match data of shape {data.shape}")
    if (ids >= count).any():
        raise ValueError(f"segment id {ids.max()} is out of range for {count} segments")
    data, ids = data[ids >= 0], ids[ids >= 0].astype(np.int64)
    function = {"prod": "multiply", "max": "maximum", "min": "minimum"}.get(how, "add")
    result: Array = reduced_groups.kernel(data, ids, count.reshape(1), function=function)
    sizes = np.bincount(ids, minlength=int(count))
    if zero_if_empty:
        result[sizes == 0] = 0
    return (result.T / np.maximum(sizes, 1)).T.astype(data.dtype) if how == "mean" else result


def _segmenters(how: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    def in_order(data: Any, segment_ids: Any, name: str | None = None) -> Any:
        ids, zero = convert(segment_ids), how != "prod"
        return _segments(convert(data), ids, maximum(reduce_max(ids), -1) + 1, how=how, zero_if_empty=zero)

    def unsorted(data: Any, segment_ids: Any, num_segments: Any, name: str | None = None) -> Any:
        return _segments(convert(data), convert(segment_ids), convert(num_segments), how=how, zero_if_empty=False)

    return in_order, unsorted


segment_sum, unsorted_segment_sum = _segmenters("sum")
segment_mean, unsorted_segment_mean = _segmenters("mean")
segment_prod, unsorted_segment_prod = _segmenters("prod")
segment_max, unsorted_segment_max = _segmenters("max")
segment_min, unsorted_segment_min = _segmenters("min")


def _infer_bins(values: Static, weights: Static, count: Static, *, by_row: bool) -> Static:
    return Static(weights.dtype, values.dims and (*values.dims[:-1], count.as_int()) if by_row else (count.as_int(),))


@op(_infer_bins)
def _bincount(values: Array, weights: Array, count: Array, *, by_row: bool) -> Array:
    if (values < 0).any():
        raise ValueError("bincount cannot count negative numbers")
    weights, kept = np.broadcast_to(weights, values.shape), values < count
    bins = np.zeros((*(values.shape[:-1] if by_row else ()), int(count)), weights.dtype)
    np.add.at(bins, (*(np.nonzero(kept)[:-1] if by_row else ()), values[kept]), weights[kept])
    return bins


def bincount(
    arr: Any,
    weights: Any = None,
    minlength: Any = None,
    maxlength: Any = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
    axis: int | None = None,
    binary_output: bool = False,
) -> Any:
    if axis not in (None, 0, -1) or (binary_output and weights is not None):
        raise ValueError("bincount takes an axis of None, 0 or -1, and not both weights and binary_output")
    if not isinstance(arr, Tensor) and hasattr(arr, "_packed"):
        raise Unsupported("tf.math.bincount of ragged or sparse tensors is not supported")
    values = cast(operands("bincount", arr, kinds=INTEGER)[0], dtypes.int64)
    count = maximum(reduce_max(values), cast(0 if minlength is None else minlength, dtypes.int64) - 1) + 1
    if maxlength is not None:
        fixed = isinstance(minlength, int) and isinstance(maxlength, int) and minlength >= maxlength
        count = convert(maxlength) if fixed else minimum(count, cast(maxlength, dtypes.int64))
    bins = _bincount(values, convert(1, dtype) if weights is None else convert(weights), count, by_row=axis == -1)
    return minimum(bins, 1) if binary_output else bins


def confusion_matrix(
    labels: Any, predictions: Any, num_classes: Any = None, weights: Any = None, dtype: Any = "int32", name: Any = None
) -> Any:
    pairs = convert([cast(labels, dtypes.int64), cast(predictions, dtypes.int64)])
    size = reduce_max(pairs) + 1 if num_classes is None else cast(num_classes, dtypes.int64)
    assert_non_negative(pairs, "classes cannot be negative")
    assert_less(pairs, size, "a class is out of range")
    weights = None if weights is None else cast(weights, dtype)
    return reshape(bincount(pairs[0] * size + pairs[1], weights, size * size, dtype=dtype), [size, size])


@op(lambda values, limits, count: Static(dtypes.int64, count.as_shape()))
def _histogram(values: Array, limits: Array, count: Array) -> Array:
    low, high = limits
    if not low < high or count <= 0 or np.isnan(values).any():
        raise ValueError(f"a histogram needs a rising range, some bins and no NaN; got {limits} and {count} bins")
    step = (float(high) - float(low)) / int(count)
    bins = np.minimum((np.maximum(values, low) - low).astype(np.float64) / step, count - 1)
    return np.bincount(bins.astype(np.int64).ravel(), minlength=int(count))


def histogram_fixed_width(
    values: Any, value_range: Any, nbins: Any = 100, dtype: Any = dtypes.int32, name: str | None = None
) -> Any:
    """Values outside the range count in the first bin or the last."""
    values = convert(values)
    return cast(_histogram(values, convert(value_range, values.dtype), convert(nbins)), dtype)
