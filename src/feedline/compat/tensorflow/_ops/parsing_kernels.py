"""Arranging parsed values, which come end to end with their lengths. A scalar length stands for a single record."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from feedline._internal import Array, Ragged, padded, spans
from feedline.compat.tensorflow._graph import dtypes
from feedline.compat.tensorflow._graph.op_registry import op
from feedline.compat.tensorflow._graph.packed_strings import PackedVectors
from feedline.compat.tensorflow._graph.tensor import Static
from feedline.compat.tensorflow._graph.values import Rows, Uneven
from feedline.compat.tensorflow._ops.sparse import sparse_statics

_NUMBERS = Static(dtypes.int64, (None,))


def _positions(lengths: Array) -> Array:
    """Each value's place in its own row."""
    return spans(np.zeros_like(lengths), lengths)


def _infer_layout(*levels: Static) -> tuple[Static, Static]:
    rank = None if levels[0].rank is None else levels[0].rank + len(levels)
    return Static(dtypes.int64, (None, rank)), Static(dtypes.int64, (rank,))


def _layout_rule(*levels: Any) -> Any:
    if len(levels) > 1 or not isinstance(levels[0], Rows) or levels[0].shape:
        return None
    lengths = levels[0].data
    return Uneven(Ragged.from_lengths(_positions(lengths)[:, None], lengths)), Rows(lengths[:, None])


@op(_infer_layout, _layout_rule)
def sparse_layout(*levels: Array) -> tuple[Array, Array]:
    """The indices and dense shape of values that are nested by these lengths, the outermost first."""
    shape = levels[0].shape
    indices = np.arange(levels[0].size)[:, None][:, : len(shape)]
    for lengths in map(np.ravel, levels):
        indices = np.column_stack([np.repeat(indices, lengths, axis=0), _positions(lengths)])
        shape += (lengths.max(initial=0),)
    return indices, np.array(shape, np.int64)


def _divided(lengths: Array, size: int, key: str) -> Array:
    if len(wrong := np.extract(lengths % size if size else lengths, lengths)):
        raise ValueError(f"feature {key!r} has {wrong[0]} values, which is not a multiple of {size}; change its shape")
    return np.asarray(lengths // max(size, 1))


@op(lambda lengths, *, size, key: Static(dtypes.int64, lengths.dims))
def group_counts(lengths: Array, *, size: int, key: str) -> Array:
    return _divided(lengths, size, key)


@op(lambda values, counts, *, size: Static(values.dtype, values.dims and (None, size, *values.dims[1:])))
def in_groups(values: Array, counts: Array, *, size: int) -> Array:
    """The values with a new axis of that size."""
    return values.reshape(int(counts.sum()), size, *values.shape[1:])


def _infer_padded(values: Static, lengths: Static, padding: Static, *, shape: tuple[int, ...], **_: Any) -> Static:
    return Static(values.dtype, None if lengths.dims is None else (*lengths.dims, None, *shape))


def _padded_rule(values: Any, lengths: Any, padding: Any, *, shape: tuple[int, ...], key: str, in_steps: bool) -> Any:
    if isinstance(values, PackedVectors) and not shape:
        return values
    if not (isinstance(values, Uneven) and isinstance(values.column, Ragged)) or lengths.shape:
        return None
    counts = _divided(values.column.lengths, math.prod(shape), key)
    return Uneven(Ragged.from_lengths(values.column.flat.reshape(int(counts.sum()), *shape), counts))


@op(_infer_padded, _padded_rule, any_form=True)
def padded_steps(
    values: Array, lengths: Array, padding: Array, *, shape: tuple[int, ...], key: str, in_steps: bool
) -> Array:
    """Each record's values as steps of that shape. `in_steps` says that the lengths count steps, and not values."""
    counts = lengths if in_steps else _divided(lengths, math.prod(shape), key)
    steps = values.reshape(int(counts.sum()), *shape)
    if not lengths.ndim:
        return steps
    fill = padding.reshape(1).astype(values.dtype)
    return padded(Ragged.from_lengths(steps, counts), int(counts.max(initial=0)), fill)


def _row_lengths(kind: str, numbers: Array, total: int) -> Array:
    if kind == "RowLengths":
        return numbers
    if kind == "ValueRowIds":
        return np.bincount(numbers) if (np.diff(numbers, prepend=0) >= 0).all() else np.array([-1])
    before, after = [0] * (kind == "RowLimits"), [total] * (kind == "RowStarts")
    splits = np.array([*before, *numbers.tolist(), *after], np.int64)
    return np.array([-1]) if splits[:1].any() else np.diff(splits)


@op(lambda numbers, counts, totals, **_: (_NUMBERS, Static(dtypes.int64, totals.dims)))
def stored_partition(numbers: Array, counts: Array, totals: Array, *, kind: str, key: str) -> tuple[Array, Array]:
    """The lengths of the rows that each record's numbers cut its `totals` values into, and how many rows it has."""
    parts = []
    for own, total in zip(Ragged.from_lengths(numbers, counts.reshape(-1)), totals.reshape(-1).tolist(), strict=True):
        parts.append(lengths := _row_lengths(kind, own, total))
        if lengths.sum() != total or (lengths < 0).any():
            raise ValueError(f"feature {key!r} holds {own}, which are not the {kind} of {total} values")
    return np.concatenate([numbers[:0], *parts]), np.array([*map(len, parts)], np.int64).reshape(totals.shape)


def _infer_merged(values: Static, lengths: Static, *parts: Static, size: tuple[int, ...], **_: Any) -> Any:
    return sparse_statics(values.dtype, None if lengths.rank is None else (None,) * lengths.rank + size)


@op(_infer_merged)
def merged_sparse(values: Array, lengths: Array, *parts: Array, size: tuple[int, ...], sort: bool, key: str) -> Any:
    """The parts of a SparseFeature. `parts` are the indices along each axis, each followed by their lengths."""
    if not all(np.array_equal(lengths, each) for each in parts[1::2]):
        raise ValueError(f"feature {key!r} does not have as many indices as values")
    records = [np.repeat(np.arange(lengths.size), lengths)] if lengths.ndim else []
    indices = np.column_stack([*records, *parts[::2]])
    order = np.lexsort(indices.T[::-1]) if sort else slice(None)
    return indices[order], values[order], np.array([*lengths.shape, *size], np.int64)
