"""Columns as Arrow arrays. This imports pyarrow, so import it on first use."""

from __future__ import annotations

import json
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from feedline._columns.arrow_types import (
    arrow_type,
    cast,
    common_type,
    convert_or_locate,
    type_conflict,
)
from feedline._columns.block import Block
from feedline._columns.builder import as_value
from feedline._columns.column import (
    ABSENT,
    Array,
    FeatureList,
    Ragged,
    is_object_column,
    object_column,
    offsets_of,
    tightened,
)
from feedline._columns.nested import TypeInference, as_python, holds_objects
from feedline._columns.schema import (
    Field,
    Schema,
    element_type,
)
from feedline._columns.text import Stored, Text
from feedline.errors import InvalidValueError

SHAPE_KEY = b"feedline.shape"
"""Marks nested lists that were arrays. Its value is the shape of one, for the axes that an empty array hides."""


def block_to_arrow(block: Block, schema: Schema | None = None) -> Any:
    """The rows as a Table that `column_from_arrow` turns back into the same values.

    An absent value is a null, and each axis of an array is a list. A column with no value at all has the null type.
    Numbers of several types take one that holds them all. Nested values keep no types, so those of `schema` are used.
    Raises SchemaError, naming the row, where a column's values have no one type.
    """
    arrays, fields = [], []
    for name, column in block.stored.items():
        array = convert_or_locate(column_to_arrow, column, name, block.where)
        if schema and name in schema and schema[name].nested:
            array = convert_or_locate(partial(cast, kind=arrow_type(schema[name])), array, name, block.where)
        first = next(
            (value for value in (column if is_object_column(column) else column[:1]) if value is not ABSENT), None
        )
        metadata = None
        if isinstance(first, np.ndarray) and first.ndim > 1:
            metadata = {SHAPE_KEY: json.dumps([first.shape, first.dtype.name])}
        arrays.append(array)
        fields.append(pa.field(name, array.type, metadata=metadata))
    # Selecting keeps the number of rows, where there are no columns to tell it.
    return (
        pa.Table.from_arrays(arrays, schema=pa.schema(fields))
        if arrays
        else pa.table({"": pa.nulls(len(block))}).select([])
    )


def _text_to_arrow(text: Text) -> Any:
    values, spans = text.end_to_end(), text.spans
    buffers = [None, pa.py_buffer(values.offsets), pa.py_buffer(values.values)]
    array = pa.Array.from_buffers(pa.large_string() if text.is_str else pa.large_binary(), len(values), buffers)
    shape = (spans.flat if isinstance(spans, Ragged) else spans).shape[:-1]
    for axis in reversed(shape[1:]):
        array = pa.LargeListArray.from_arrays(np.arange(0, len(array) + 1, axis), array)
    return (
        pa.LargeListArray.from_arrays(spans.offsets - spans.offsets[0], array) if isinstance(spans, Ragged) else array
    )


def column_to_arrow(column: Stored) -> Any:
    if isinstance(column, Text):
        # Without values it has the null type, as the same rows have as objects.
        return _text_to_arrow(column) if len(column.flat) else column_to_arrow(column.objects())
    if isinstance(column, Ragged):
        return pa.LargeListArray.from_arrays(column.offsets - column.offsets[0], column_to_arrow(column.flat))
    if column.ndim > 1:
        inner = column.reshape(len(column) * column.shape[1], *column.shape[2:])
        return column_to_arrow(Ragged.from_lengths(inner, np.full(len(column), column.shape[1])))
    if not len(column) and column.dtype == np.float64:
        # This is what `[]` becomes, so it says nothing of the type.
        return pa.nulls(0)
    if not column.dtype.hasobject:
        if element_type(column) is None:
            raise InvalidValueError(f"{column.dtype} values cannot be stored", "convert them to numbers, bytes or str")
        return pa.array(column.astype(column.dtype.newbyteorder("="), copy=False))
    kinds = set(map(type, column)) - {type(ABSENT), type(None)}
    if kinds in ({str}, {bytes}):
        text = pa.large_string() if kinds == {str} else pa.large_binary()
        return pa.array([None if value is ABSENT else value for value in column], text)
    if holds_objects(column):
        return _nested_to_arrow(column)
    if isinstance(ragged := tightened(column), Ragged) and not ragged.values.dtype.hasobject:
        return column_to_arrow(ragged)
    parts = list(map(_value_to_arrow, column))
    kind = pa.null()
    for part in parts:
        if part.type != kind and (kind := common_type(earlier := kind, part.type)) is None:
            raise type_conflict(part.type, earlier)
    return pa.concat_arrays([cast(part, kind) for part in parts]) if parts else pa.nulls(0)


def _nested_to_arrow(column: Array) -> Any:
    field = Field(TypeInference().add(column).type_string())
    # Arrow makes float16 only of NumPy's, and refuses integers that the narrower float types might round.
    wide = arrow_type(field, lambda leaf: arrow_type(Field("float64") if leaf.dtype.kind == "f" else leaf))
    return cast(pa.array(list(map(as_python, column)), wide), arrow_type(field))


def _value_to_arrow(value: Any) -> Any:
    value = as_value(value)
    if value is ABSENT or value is None:
        return pa.nulls(1)
    if isinstance(value, FeatureList):
        return pa.LargeListArray.from_arrays(offsets_of([len(value)]), column_to_arrow(object_column(value)))
    if isinstance(value, bytes | str):
        return column_to_arrow(object_column([value]))
    if isinstance(value, np.ndarray | np.generic):
        return column_to_arrow(np.asarray(value)[None])
    raise InvalidValueError(f"{value!r:.60} cannot be stored", "convert it to numbers, bytes or str")
