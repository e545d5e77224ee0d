"""Operations that treat each item of a tensor alone, and so work on a block as on one long list."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from feedline._internal import Array, Ragged
from feedline.compat.tensorflow._graph import dtypes
from feedline.compat.tensorflow._graph.dtypes import DType
from feedline.compat.tensorflow._graph.op_registry import Op, convert, op
from feedline.compat.tensorflow._graph.packed_strings import PackedStrings
from feedline.compat.tensorflow._graph.tensor import Static, Tensor
from feedline.compat.tensorflow._graph.values import Rows, Uneven, Value, uneven_rows
from feedline.compat.tensorflow._ops.array_utils import rows_from_lengths
from feedline.compat.tensorflow._ops.ragged import RaggedTensor

_ResultType = DType | Callable[..., DType]


def as_strings(value: Any) -> Any:
    """A dense or ragged tensor of strings."""
    tensor = value if isinstance(value, RaggedTensor) else convert(value, hint=dtypes.string)
    if tensor.dtype is not dtypes.string:
        raise TypeError(f"expected strings; got a tensor of {tensor.dtype!r}, which tf.strings.as_string can convert")
    return tensor


def _scalars(settings: Sequence[Any]) -> list[Any]:
    if shapes := [setting.shape for setting in settings if setting.shape]:
        raise ValueError(f"a separator or pattern must be a scalar; got the shape {list(shapes[0])}")
    return [setting.item() for setting in settings]


def _all_shared(values: Sequence[Value]) -> bool:
    return all(isinstance(value, np.ndarray) for value in values)


def list_op(dtype: _ResultType = dtypes.string) -> Callable[[Callable[..., Iterable[Any]]], Op]:
    """For a function from a list of items, some scalars and attributes, to a result for each item."""

    def define(work: Callable[..., Iterable[Any]]) -> Op:
        def kernel(items: Array, *settings: Any, **attributes: Any) -> Array:
            results = work(items.ravel().tolist(), *_scalars(settings), **attributes)
            return np.fromiter(results, _result_type(dtype, attributes).numpy, items.size).reshape(items.shape)

        kernel.__name__ = work.__name__
        return array_op(dtype)(kernel)

    return define


def _result_type(dtype: _ResultType, attributes: Any) -> DType:
    return dtype(**attributes) if callable(dtype) else dtype


def array_op(dtype: _ResultType, takes_text: bool = False) -> Callable[[Callable[..., Array]], Op]:
    """Like `list_op`, for a function from an array of items to an array of the same shape.

    With `takes_text`, strings may also come as `Text` that has one shape in all rows.
    """

    def define(kernel: Callable[..., Array]) -> Op:
        def rule(items: Value, *settings: Value, **attributes: Any) -> Value | None:
            if not _all_shared(settings):
                return None
            if isinstance(items, Rows):
                return Rows(kernel(items.data, *settings, **attributes))
            if takes_text and isinstance(items, PackedStrings):
                return Rows(kernel(items.text, *settings, **attributes))
            if (rows := uneven_rows(items)) is None:
                return None
            return Uneven(Ragged.from_lengths(kernel(rows.flat, *settings, **attributes), rows.lengths))

        def infer(items: Static, *settings: Static, **attributes: Any) -> Static:
            return Static(_result_type(dtype, attributes), items.dims)

        return op(infer, rule, any_form=True)(kernel)

    return define


def apply_list_op(operation: Op, tensor: Any, *settings: Tensor, **attributes: Any) -> Any:
    """Apply a `list_op` operation to a dense or ragged tensor."""
    if isinstance(tensor, RaggedTensor):
        return tensor.with_flat_values(operation(tensor.flat_values, *settings, **attributes))
    return operation(tensor, *settings, **attributes)


def flatten_groups(groups: Iterable[Sequence[Any]], dtype: DType = dtypes.string) -> tuple[Array, Array]:
    """All the members of the groups, and the size of each group."""
    groups = list(groups)
    sizes = np.fromiter(map(len, groups), np.int64, len(groups))
    return np.fromiter(itertools.chain.from_iterable(groups), dtype.numpy, int(sizes.sum())), sizes


def splitting_op(dtype: DType = dtypes.string) -> Callable[[Callable[..., Iterable[Sequence[Any]]]], Op]:
    """Like `list_op`, where each item gives several pieces. The operation gives all pieces, and each item's count."""

    def define(work: Callable[..., Iterable[Sequence[Any]]]) -> Op:
        def kernel(items: Array, *settings: Any, **attributes: Any) -> tuple[Array, Array]:
            pieces, counts = flatten_groups(work(items.ravel().tolist(), *_scalars(settings), **attributes), dtype)
            return pieces, counts.reshape(items.shape)

        def rule(items: Value, *settings: Value, **attributes: Any) -> tuple[Value, Value] | None:
            if not (isinstance(items, Rows) and _all_shared(settings)):
                return None
            pieces, counts = kernel(items.data, *settings, **attributes)
            return rows_from_lengths(pieces, counts.sum(tuple(range(1, counts.ndim)))), Rows(counts)

        def infer(items: Static, *settings: Static, **attributes: Any) -> tuple[Static, Static]:
            return Static(dtype, (None,)), Static(dtypes.int64, items.dims)

        kernel.__name__ = work.__name__
        return op(infer, rule)(kernel)

    return define


def known_rank(tensor: Tensor) -> int:
    if tensor.ndim is None:
        raise ValueError("the tensor's rank must be known here; give it with set_shape or tf.ensure_shape")
    return tensor.ndim


def apply_splitting_op(operation: Op, tensor: Any, *settings: Tensor, **attributes: Any) -> Any:
    """Apply a `splitting_op` operation. The pieces lie along a new last axis, ragged unless it is the only one."""
    if isinstance(tensor, RaggedTensor):
        return tensor.with_values(apply_splitting_op(operation, tensor.values, *settings, **attributes))
    if known_rank(tensor) > 1:
        return apply_splitting_op(operation, RaggedTensor.from_tensor(tensor), *settings, **attributes)
    pieces, counts = operation(tensor, *settings, **attributes)
    return RaggedTensor.from_row_lengths(pieces, counts, validate=False) if tensor.ndim else pieces
