"""`tensor[...]`. Importing this gives tensors that operator."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from feedline._internal import Array, from_front, slice_spans, take_spans
from feedline.compat.tensorflow._graph.op_registry import convert, op
from feedline.compat.tensorflow._graph.tensor import Static, Symbol, Tensor
from feedline.compat.tensorflow._graph.values import Rows, Uneven, Value, row_count
from feedline.compat.tensorflow._ops.array_utils import (
    Sizes,
    as_ragged,
    integers,
    on_rows,
    partly_known,
    per_row,
    rows_from_lengths,
)
from feedline.compat.tensorflow._ops.indexing import Key, boolean_mask, check_indices

__all__ = ["strided_slice"]

_COMPUTED = "computed"
"""In a key, it stands for a number that is an input of the operation."""


def _filled(key: Key, numbers: Iterable[Array]) -> Key:
    given = iter(numbers)

    def fill(part: Any) -> Any:
        if isinstance(part, slice):
            return slice(fill(part.start), fill(part.stop), fill(part.step))
        return operator.index(next(given)) if part == _COMPUTED else part

    # With an ellipsis NumPy gives an array, never a bare item.
    return (*map(fill, key), *(() if ... in key else (...,)))


def _is_fixed(part: Any) -> bool:
    return _COMPUTED not in ((part.start, part.stop, part.step) if isinstance(part, slice) else (part,))


def _subscript_dims(dims: Sizes, key: Key) -> Sizes:
    spare = len(dims) - sum(part is not None and part is not ... for part in key)
    if spare < 0 or key.count(...) > 1:
        raise ValueError(f"too many indices for a tensor of shape {list(dims)}")
    sizes, result = iter(dims), list[int | None]()
    for part in key:
        if part is None or part is ...:
            result += [1] if part is None else [next(sizes) for _ in range(spare)]
            continue
        size = next(sizes)
        if isinstance(part, slice):
            result.append(len(range(size)[part]) if size is not None and _is_fixed(part) else None)
        elif size is not None and _is_fixed(part) and not -size <= part < size:
            raise ValueError(f"index {part} is out of bounds for an axis of size {size}")
    return (*result, *sizes)


def _infer_subscript(tensor: Static, *numbers: Static, parts: Key) -> Static:
    dims = None if tensor.dims is None else _subscript_dims(tensor.dims, parts)
    if tensor.entries and not numbers and len(parts) == 1 and isinstance(parts[0], int | slice):
        found = tensor.entries[parts[0]]
        if isinstance(found, tuple):
            return partly_known(tensor.dtype, found)
        return Static(tensor.dtype, (), None if found is None else np.array(found, tensor.dtype.numpy))
    return Static(tensor.dtype, dims)


def _subscript_rule(tensor: Value, *numbers: Value, parts: Key) -> Rows | Uneven | None:
    even = on_rows(lambda rows, *shared: rows[(slice(None), *_filled(parts, shared))])(tensor, *numbers)
    count = row_count(tensor, *numbers)
    if even is not None or not count or (len(parts) != 1 and (numbers or parts[:1] != (slice(None),))):
        return even
    if (rows := as_ragged(tensor, count)) is None:
        return None
    if len(parts) != 1:
        return rows_from_lengths(rows.flat[parts], rows.lengths)
    columns = [each for each in (per_row(number, count) for number in numbers) if each is not None and each.ndim == 1]
    if len(columns) < len(numbers):
        return None
    part, lengths, starts, given = parts[0], rows.lengths, rows.offsets[:-1], iter(columns)

    def value_of(number: Any) -> Array:
        return np.asarray(next(given) if number == _COMPUTED else number, np.int64)

    if isinstance(part, int | str):
        check_indices(positions := from_front(value_of(part), lengths), lengths)
        return Rows(rows.values[starts + positions])
    if not isinstance(part, slice) or part.step not in (None, 1):
        return None
    first, kept = slice_spans(value_of(part.start or 0), None if part.stop is None else value_of(part.stop), lengths)
    return rows_from_lengths(take_spans(rows.values, starts + first, kept).values, kept)


@op(_infer_subscript, _subscript_rule, any_form=True)
def subscript(tensor: Array, *numbers: Array, parts: Key) -> Array:
    return tensor[_filled(parts, numbers)]


def _get_item(tensor: Tensor, key: Any) -> Any:
    if isinstance(key, bool) or (isinstance(key, Tensor | np.ndarray) and key.dtype == bool):
        return boolean_mask(tensor, key)
    numbers: list[Tensor] = []

    def plain(part: Any) -> Any:
        if part is None or part is ...:
            return part
        if isinstance(part, slice):
            return slice(plain(part.start), plain(part.stop), plain(part.step))
        if not isinstance(part, Symbol):
            if np.ndim(part) == 0 and np.asarray(part).dtype.kind in "iub":
                return int(part)
        elif part.dtype.is_integer and not part._static.dims:
            numbers.append(part)
            return _COMPUTED
        raise TypeError(f"an index is an integer, a slice, `...` or tf.newaxis; for {part!r:.60}, use tf.gather")

    parts = tuple(map(plain, key if isinstance(key, tuple | list) else [key]))
    return subscript(tensor, *numbers, parts=parts)


Tensor.__getitem__ = _get_item  # type: ignore[method-assign]


def strided_slice(
    input_: Any,
    begin: Any,
    end: Any,
    strides: Any = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    var: Any = None,
    name: str | None = None,
) -> Any:
    starts, stops = integers(begin), integers(end)
    steps = [1] * len(starts) if strides is None else integers(strides)

    def part(axis: int) -> Any:
        bit = 1 << axis
        if (ellipsis_mask | new_axis_mask) & bit:
            return ... if ellipsis_mask & bit else None
        if shrink_axis_mask & bit:
            return starts[axis]
        return slice(None if begin_mask & bit else starts[axis], None if end_mask & bit else stops[axis], steps[axis])

    return convert(input_)[tuple(map(part, range(len(starts))))]
