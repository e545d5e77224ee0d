"""Choosing rows by their scalars."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from feedline._columns.block import Block
from feedline._columns.cast import cast_exactly
from feedline._columns.column import Array, Column, object_column
from feedline._columns.schema import select_fields
from feedline._formats.mindrecord.header import Header
from feedline._protocols.block_sizer import rows_in_bulk
from feedline._protocols.source import Table
from feedline.errors import SchemaError

Where: TypeAlias = dict[str, list[Any]]
"""The values that each of some fields may have, as the fields store them, in order."""


def parse_where(where: Mapping[str, Any] | None, header: Header) -> Where:
    if not isinstance(where, Mapping | None):
        raise TypeError(f"where is a dict such as {{'label': 3}} or {{'label': [3, 4]}}; got {where!r:.60}")
    parsed = {}
    for name, field in sorted(select_fields(header.schema, where or ()).items()):
        if header.specs[name].is_blob:
            cause = f"where takes only scalar fields, and {name!r} is stored as a blob"
            raise SchemaError(cause, "use filter() for it")
        given = (where or {})[name]
        given = given.tolist() if isinstance(given, np.ndarray | np.generic) else given
        values = list(given) if isinstance(given, Iterable) and not isinstance(given, str | bytes) else [given]
        try:
            parsed[name] = np.unique(
                object_column(_fit(value, field.dtype) for value in values).astype(field.dtype)
            ).tolist()
        except ValueError as error:
            raise SchemaError(f"where: field {name!r} is {field}, and {error}") from None
    return parsed


def _fit(value: Any, dtype: np.dtype[Any]) -> Any:
    if dtype.hasobject and isinstance(value, str):
        return value
    if dtype.hasobject or not isinstance(value, int | float | np.number | np.bool_):
        raise ValueError(f"cannot equal {value!r:.60}")
    return cast_exactly(np.asarray(value), dtype, round_floats=True).item()


class SelectedRows(Table):
    def __init__(self, table: Table, positions: Array) -> None:
        self._table, self._positions = table, positions
        self.length, self.row_bytes, self.damage = len(positions), table.row_bytes, table.damage

    def read(self, positions: Array) -> list[Block]:
        return self._table.read(self._positions[positions])


def matching(table: Table, where: Where) -> Array:
    """The positions of the rows that match, and of the error rows: nothing shows that those do not."""
    step, kept = rows_in_bulk(table.row_bytes), [np.zeros(0, bool)]
    for start in range(0, table.length, step):
        for block in table.read(np.arange(start, min(start + step, table.length))):
            kept.append(np.ones(len(block), bool))
            for name, column in block.columns.items():
                kept[-1] &= _among(column, where[name])
    return np.flatnonzero(np.concatenate(kept))


def _among(column: Column, values: list[Any]) -> Array:
    assert isinstance(column, np.ndarray)
    if column.dtype.hasobject:
        return np.fromiter(map(set(values).__contains__, column), bool, len(column))
    wanted = np.array(values, column.dtype)
    return np.asarray(np.isin(column, wanted) | np.isnan(column) & np.isnan(wanted).any())
