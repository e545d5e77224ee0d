"""What the array operations share: axes, integer arguments, and the usual forms of their block rules."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from feedline._internal import Array, Ragged
from feedline.compat.tensorflow._graph import dtypes
from feedline.compat.tensorflow._graph.dtypes import DType
from feedline.compat.tensorflow._graph.op_registry import Op, convert, op, with_row_axis
from feedline.compat.tensorflow._graph.shapes import Dims
from feedline.compat.tensorflow._graph.tensor import Static, Tensor
from feedline.compat.tensorflow._graph.values import Deferred, Rows, Uneven, Value, as_column, row_count, uneven_rows

Sizes = tuple[int | None, ...]


def normalize_axis(axis: Any, rank: int | None) -> int:
    """An axis, counted from the front."""
    axis = int(axis)
    if (axis < 0) if rank is None else not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is out of range for a tensor of rank {rank}")
    return int(axis + (rank or 0) if axis < 0 else axis)


def as_axis(axis: Any) -> int:
    return operator.index(np.asarray(axis).item())


def as_axes(axes: Any) -> tuple[int, ...]:
    return tuple(map(operator.index, np.asarray(axes).reshape(-1).tolist()))


def integers(value: Any) -> Tensor:
    """Sizes or indices. An empty list counts as one of integers."""
    return convert(value, hint=dtypes.int32 if isinstance(value, list | tuple) and not value else None)


def shape_tuple(vector: Array) -> tuple[int, ...]:
    if vector.ndim > 1 or vector.dtype.kind not in "iu" or (vector < 0).any():
        raise ValueError(f"a shape is a vector of integers, none of them negative; got {vector}")
    return tuple(vector.reshape(-1).tolist())


def partly_known(dtype: DType, entries: Iterable[int | None]) -> Static:
    """An integer vector."""
    entries = tuple(entries)
    return Static(dtype, (len(entries),), None if None in entries else np.array(entries, dtype.numpy), entries)


def replaced(dims: Sizes, axis: int, *sizes: int | None) -> Sizes:
    axis = normalize_axis(axis, len(dims))
    return (*dims[:axis], *sizes, *dims[axis + 1 :])


def inserted(dims: Dims, axis: int, size: int | None = 1) -> Dims:
    if dims is None:
        return None
    axis = normalize_axis(axis, len(dims) + 1)
    return (*dims[:axis], size, *dims[axis:])


def reduced(dims: tuple[Any, ...], axes: Iterable[int], keepdims: bool) -> tuple[Any, ...]:
    gone = {normalize_axis(axis, len(dims)) for axis in axes}
    return tuple(1 if axis in gone else size for axis, size in enumerate(dims) if keepdims or axis not in gone)


def unchanged(tensor: Static, *others: Static, **attributes: Any) -> Static:
    return Static(tensor.dtype, tensor.dims)


def common(value: Value) -> Array | None:
    """The value that every row has, if there is one."""
    if isinstance(value, Rows):
        return value.data[0, ...] if (value.data == value.data[0]).all() else None
    return value if isinstance(value, np.ndarray) else None


def on_rows(work: Callable[..., Array]) -> Callable[..., Rows | None]:
    """A rule for blocks in which only the first input differs between rows. `work` gets all its rows as one array."""

    def rule(first: Value, *others: Value, **attributes: Any) -> Rows | None:
        settings = [common(value) for value in others]
        if not isinstance(first, Rows) or any(each is None for each in settings):
            return None
        return Rows(work(first.data, *settings, **attributes))

    return rule


def batched_op(
    infer: Callable[..., Any], inputs: int = 1, uneven: Callable[..., Any] | None = None, **traits: Any
) -> Callable[[Callable[..., Any]], Op]:
    """Register a function of a block, whose first `inputs` arguments and whose results have a first axis for the rows.

    One row runs as a block of one. A block in which the other arguments differ between rows runs a row at a time,
    unless `uneven` takes it: a rule for that case, and for inputs of any form.
    """

    def define(work: Callable[..., Any]) -> Op:
        def kernel(*arrays: Array, **attributes: Any) -> Any:
            result = work(*[each[None] for each in arrays[:inputs]], *arrays[inputs:], **attributes)
            return tuple(each[0, ...] for each in result) if isinstance(result, tuple) else result[0, ...]

        def rule(*values: Any, **attributes: Any) -> Any:
            settings = [common(value) for value in values[inputs:]]
            even = uneven is None or all(isinstance(value, np.ndarray | Rows) for value in values)
            if not (even and row_count(*values[:inputs])) or any(each is None for each in settings):
                return uneven and uneven(*values, **attributes)
            result = work(*with_row_axis(*values[:inputs]), *settings, **attributes)
            return tuple(map(Rows, result)) if isinstance(result, tuple) else Rows(result)

        kernel.__name__ = work.__name__
        return op(infer, rule, any_form=uneven is not None, **traits)(kernel)

    return define


def batched_axis(axis: int, rows: Array, added: int = 0) -> int:
    """Where an axis of one row lies in an array of rows. `added` is how many axes the operation adds."""
    return normalize_axis(axis, rows.ndim - 1 + added) + 1


def as_ragged(value: Value, count: int) -> Ragged | None:
    """None unless the rows are arrays that differ at most in their first axis."""
    if isinstance(value, Uneven | Deferred) or not value.shape:
        return uneven_rows(value)
    rows = np.asarray(as_column(value, count))
    return Ragged.from_lengths(rows.reshape(count * rows.shape[1], *rows.shape[2:]), np.full(count, rows.shape[1]))


def per_row(value: Value, count: int) -> Array | None:
    """A small value with a first axis for the rows, if it has one shape in all."""
    return np.asarray(as_column(value, count)) if isinstance(value, np.ndarray | Rows) else None


def rows_from_lengths(values: Array, lengths: Array) -> Rows | Uneven:
    """The rows that have these lengths, in the fastest form that holds them."""
    if (lengths == lengths[0]).all():
        return Rows(values.reshape(len(lengths), lengths[0], *values.shape[1:]))
    return Uneven(Ragged.from_lengths(values, lengths))
