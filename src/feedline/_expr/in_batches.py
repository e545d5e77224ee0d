"""Expressions after `batch`, which work on each row of a batch."""

from __future__ import annotations

import itertools
from collections.abc import Mapping

import numpy as np

from feedline._columns.column import object_column
from feedline._columns.ragged import Ragged
from feedline._columns.ragged_batch import join_rows, rows_of
from feedline._columns.schema import Field, Schema, require_columns, type_string
from feedline._columns.text import Stored, Text, concat_stored, plain
from feedline._expr.program import Program
from feedline.errors import SchemaError


def fields_in_batches(program: Program, schema: Schema, axes: int) -> list[Field | None]:
    """`Program.fields`, where each column has that many batch axes in front."""
    if not axes:
        return program.fields(schema)
    found = program.fields({name: Field(type_string(each.type, each.shape[axes:])) for name, each in schema.items()})
    outer = schema[next(iter(program.columns or schema))].shape[:axes]
    return [each and Field(type_string(each.type, outer + each.shape)) for each in found]


def run_in_batches(program: Program, columns: Mapping[str, Stored], count: int, axes: int) -> list[Stored]:
    """`Program.run`, for `count` batches."""
    if not axes:
        return program.run(columns, count)
    # Constants alone take the size of the batch from the first column.
    names = dict.fromkeys([*program.columns, *itertools.islice(columns, int(program.has_constant_result))])
    require_columns(columns, program.columns)
    rows = {name: each for name in names if (each := _rows_of(columns[name])) is not None}
    sizes = set(map(len, rows.values()))
    even = len(rows) == len(names) and len(sizes) == 1
    if not even and len(program.exprs) > 1:
        return [run_in_batches(each, columns, count, axes)[0] for each in program.apart]
    if not even and count > 1:
        batches = ({name: columns[name][at : at + 1] for name in names} for at in range(count))
        return list(map(concat_stored, zip(*(run_in_batches(program, batch, 1, axes) for batch in batches))))
    if not rows:
        return program.run(columns, count)
    if len(sizes) > 1:
        found = ", ".join(f"{name!r} has {len(each)}" for name, each in rows.items())
        raise SchemaError(f"an expression works on each row of a batch, but the columns differ in their rows: {found}")
    size = sizes.pop()
    # User code may have left one value for the whole batch.
    rows |= {name: columns[name][np.zeros(size, np.int64)] for name in names if name not in rows}
    return [_batches_of(each, count) for each in run_in_batches(program, rows, size, axes - 1)]


def _rows_of(batches: Stored) -> Stored | None:
    """The rows of all the batches. None if those must be taken one at a time, or if the only one is a scalar."""
    array = batches.spans if isinstance(batches, Text) else batches
    # Objects may differ from batch to batch, and no batch's result may depend on its neighbours.
    if isinstance(array, np.ndarray) and array.ndim > 1 + isinstance(batches, Text) and not array.dtype.hasobject:
        rows = array.reshape(array.shape[0] * array.shape[1], *array.shape[2:])
        return batches.with_spans(rows) if isinstance(batches, Text) else rows
    batch = next(iter(plain(batches))) if len(batches) == 1 else None
    return rows_of(batch) if isinstance(batch, np.ndarray | list | Ragged) else None


def _batches_of(rows: Stored, count: int) -> Stored:
    array = rows.spans if isinstance(rows, Text) else rows
    if not isinstance(array, np.ndarray):
        # Several batches are taken together only if they are dense.
        return object_column([join_rows(plain(rows), str)])
    batches = array.reshape(count, len(rows) // count, *array.shape[1:])
    return rows.with_spans(batches) if isinstance(rows, Text) else batches
