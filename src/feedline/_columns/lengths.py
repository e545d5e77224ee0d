"""How long rows are: the first axis of an array, or the number in a length column."""

from __future__ import annotations

from typing import Any, TypeVar

import numpy as np

from feedline._columns import ragged as public
from feedline._columns.block import Block
from feedline._columns.column import ABSENT, Array, Ragged
from feedline._columns.packed import Held, Packed
from feedline._columns.schema import no_such_column
from feedline._columns.text import Text, plain
from feedline.errors import SchemaError

_Length = TypeVar("_Length", int, Array)


def rounded_up(lengths: _Length, multiple: int) -> _Length:
    return lengths if multiple == 1 else lengths + -lengths % multiple


def _is_sequence(value: Any) -> bool:
    return bool(value.ndim) if isinstance(value, np.ndarray) else isinstance(value, list | public.Ragged)


def sequence_lengths(column: Held) -> Array | None:
    """The first axis of each row, with 0 for a row that lacks the key. None unless the column holds arrays."""
    if isinstance(column, Packed):
        return column.rows.lengths if column.present.any() else None
    if isinstance(column, Text):
        if not isinstance(column.spans, Ragged) and column.spans.ndim == 2:
            return None
        column = column.spans
    if isinstance(column, Ragged):
        return column.lengths
    if column.ndim > 1:
        return np.full(len(column), column.shape[1])
    if not column.dtype.hasobject or not any(map(_is_sequence, column)):
        return None
    return np.fromiter((len(value) if _is_sequence(value) else 0 for value in column), np.int64, len(column))


def token_counts(block: Block, name: str, multiple: int = 1) -> Array:
    """Each row's length as a float64. Whole numbers are rounded up to `multiple`; floats are durations, and are not."""
    if name not in block.stored:
        raise SchemaError(no_such_column(name, block.stored))
    held = block.held[name]
    if isinstance(held, np.ndarray) and held.ndim == 1 and held.dtype.kind in "iuf":
        counts, whole = held.astype(np.float64), np.array(held.dtype.kind != "f")
    elif _all_arrays(held) and (lengths := sequence_lengths(held)) is not None:
        return rounded_up(lengths, multiple).astype(np.float64)
    else:
        values = [_length(name, value) for value in plain(block.stored[name])]
        counts, whole = np.array(values, np.float64), np.array([isinstance(value, int) for value in values])
    if len(wrong := counts[~((counts >= 0) & (counts < np.inf))]):
        raise SchemaError(
            f"column {name!r} is used as a length, but is {wrong[0]:g}", "Leave such rows out with filter()"
        )
    return counts if multiple == 1 else np.where(whole, rounded_up(counts, multiple), counts)


def _all_arrays(column: Held) -> bool:
    if isinstance(column, Packed):
        return bool(column.present.all())
    return not isinstance(column, np.ndarray) or column.ndim > 1


def _length(name: str, value: Any) -> float:
    if _is_sequence(value):
        return len(value)
    number = value.item() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(number, int | float) and not isinstance(number, bool):
        return number
    found = "is missing" if value is ABSENT else f"is one {type(number).__name__}"
    hint = "Tokenize the text first, or name a column that holds its length" if isinstance(number, str | bytes) else ""
    raise SchemaError(f"column {name!r} must be an array or a length, but {found}", hint)
