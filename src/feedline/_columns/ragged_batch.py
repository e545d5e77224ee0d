"""Joining the rows of a column into one `Ragged` value, and taking such a value apart again."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from feedline._columns import column as col
from feedline._columns.block import Block
from feedline._columns.cast import cast_exactly
from feedline._columns.column import ABSENT, Array, Column, FeatureList
from feedline._columns.ragged import Ragged, unchecked
from feedline._columns.text import Stored, plain
from feedline.errors import SchemaError

Where = Callable[[int], str]


def ragged_batch(name: str, column: Stored, where: Where) -> Any:
    """The rows as a `Ragged`, or ABSENT if none has the key."""
    try:
        joined = join_rows(plain(column), where)
    except SchemaError as error:
        raise SchemaError.at(f"column {name!r} cannot be ragged", error) from None
    return ABSENT if joined is None else joined


def join_rows(column: Column, where: Where) -> Ragged | None:
    """A row that lacks the key is empty. The values are not copied if they already lie end to end."""
    if (whole := col.as_ragged(column)) is not None:
        return unchecked(whole.flat, whole.offsets - whole.offsets[0])
    rows = {
        row: value if type(value) is np.ndarray and value.ndim else _as_array(value, where(row))
        for row, value in enumerate(column)
        if value is not ABSENT
    }
    if not rows:
        return None
    lengths = np.zeros(len(column), np.int64)
    lengths[list(rows)] = list(map(len, rows.values()))
    # An empty array often has its type and its number of axes by accident, so it decides neither.
    filled = {row: array for row, array in rows.items() if len(array)}
    values = _end_to_end(filled, where) if filled else max(rows.values(), key=np.ndim).copy()
    return unchecked(values, col.offsets_of(lengths))


def _as_array(value: Any, place: str) -> Array:
    if isinstance(value, np.ndarray) and value.ndim:
        return value
    if isinstance(value, Ragged):
        raise _batched_twice(place)
    if not isinstance(value, FeatureList):
        kind = value.dtype.name if isinstance(value, np.generic) else type(value).__name__
        raise SchemaError(f"it is one {kind} in {place}, not an array", "Leave it out of ragged=")
    if not all(isinstance(step, np.ndarray) for step in value) or len({step.shape for step in value}) > 1:
        raise SchemaError(
            f"its steps differ in shape in {place}, and only a row's first axis may vary",
            "Even them with a map, or batch it with pad= instead",
        )
    return np.array(value) if value else np.empty(0)


def _end_to_end(rows: dict[int, Array], where: Where) -> Array:
    (first, model), arrays = next(iter(rows.items())), list(rows.values())
    forms = {(array.dtype, array.shape[1:]) for array in arrays}
    if len(forms) == 1:
        return np.concatenate(arrays, out=col.new_array((sum(map(len, arrays)), *model.shape[1:]), model.dtype))
    for row, array in rows.items():
        if array.shape[1:] != model.shape[1:] or array.dtype.hasobject != model.dtype.hasobject:
            raise SchemaError(
                f"it has {_form(model)} in {where(first)}, but {_form(array)} in {where(row)}, and rows may differ "
                "only in their first axis",
                "Make them alike with a schema or a map",
            )
    dtype = np.result_type(*(dtype for dtype, _ in forms))
    for row, array in rows.items():
        try:
            rows[row] = cast_exactly(array, dtype)
        except ValueError as error:
            raise SchemaError.at(where(row), error) from None
    return np.concatenate(list(rows.values()))


def _form(array: Array) -> str:
    return f"shape {array.shape} of {'text' if array.dtype.hasobject else array.dtype}"


def holds_ragged(column: Stored) -> bool:
    """Whether some row's value is a `Ragged`."""
    return isinstance(column, np.ndarray) and col.is_object_column(column) and Ragged in set(map(type, column))


def refuse_ragged(name: str, column: Stored, where: Where) -> None:
    """For a stage that stacks or packs rows."""
    if holds_ragged(column):
        row = next(row for row, value in enumerate(plain(column)) if isinstance(value, Ragged))
        raise SchemaError.at(f"column {name!r}", _batched_twice(where(row)))


def _batched_twice(place: str) -> SchemaError:
    return SchemaError(
        f"it is a Ragged in {place}, and a Ragged cannot be batched or packed",
        "Call unbatch() first",
        "or make the earlier batch with pad= instead of ragged=",
    )


def rows_of(batch: Any) -> Column:
    """The entries along the first axis of an array, a list or a `Ragged`, as a column."""
    if isinstance(batch, Ragged):
        return col.Ragged(batch.values, batch.offsets)
    return col.object_column(batch) if isinstance(batch, list) else batch


def with_feature_lists(block: Block) -> Block:
    """Each `Ragged` as a list of arrays, which is how files and Arrow hold it."""
    listed = {
        name: col.object_column(
            FeatureList(rows_of(value)) if isinstance(value, Ragged) else value for value in plain(column)
        )
        for name, column in block.stored.items()
        if holds_ragged(column)
    }
    return block.with_columns({**block.stored, **listed}) if listed else block
