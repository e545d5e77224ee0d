"""Fitting a source's columns to a target: their names, their types, and the values that rows lack."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline._cli.census import Census, Found
from feedline._cli.writers import Target
from feedline._columns.block import Block
from feedline._columns.cast import cast_exactly
from feedline._columns.column import ABSENT, Array, Column, FeatureList, Ragged, is_object_column, object_column
from feedline._columns.schema import Field, no_such_column, type_string
from feedline.errors import SchemaError


@dataclass
class Fitting:
    """What becomes of one column."""

    source: str
    field: Field | None
    single: bool
    """Whether a list of one value becomes that value, and an empty one a gap."""
    cast: bool
    stack: bool
    """Whether a feature list becomes one array."""
    gap: Any
    warnings: list[str]

    def apply(self, block: Block) -> Column:
        column = block.columns[self.source] if self.source in block.columns else np.full(len(block), ABSENT)
        if self.single and isinstance(column, Ragged):
            column = column.flat if (column.lengths == 1).all() else object_column(column)
        elif self.single and isinstance(column, np.ndarray) and column.ndim > 1:
            column = column.reshape(-1) if column.size else object_column(column)
        if not is_object_column(column):
            dtype = (column.values if isinstance(column, Ragged) else column).dtype
            if not self.cast or (self.field and dtype == self.field.dtype and not dtype.hasobject):
                return column
        elif self.field and set(map(type, column)) == {{"bytes": bytes, "str": str}.get(self.field.type)}:
            return column
        values: list[Any] = []
        try:
            for value in column:
                values.append(self._value(value))
        except ValueError as error:
            problem = f"column {self.source!r}: {error}; give it a type with --schema, or write JSON Lines"
            raise SchemaError(f"{block.where(len(values))}: {problem}") from None
        return object_column(values)

    def _value(self, value: Any) -> Any:
        if self.single and isinstance(value, np.ndarray):
            value = value[0] if len(value) else ABSENT
        if value is ABSENT:
            return self.gap
        if not self.cast or self.field is None:
            return value
        if isinstance(value, FeatureList):
            steps = FeatureList(_as_type(step, self.field) for step in value)
            return steps if not self.stack else np.stack(steps) if steps else _nothing(self.field)
        if isinstance(value, np.ndarray):
            return _as_type(value, self.field) if len(value) else _nothing(self.field)
        if isinstance(value, np.generic):
            return value if value.dtype == self.field.dtype else _as_type(np.atleast_1d(value), self.field)[0]
        return value.encode() if self.field.type == "bytes" and isinstance(value, str) else value


def _as_type(values: Array, field: Field) -> Array:
    if not values.size:
        return values.astype(field.dtype)
    if field.type == "bytes":
        return object_column(item.encode() if isinstance(item, str) else item for item in values.flat).reshape(
            values.shape
        )
    return values if field.type == "str" else cast_exactly(values, field.dtype)


def _nothing(field: Field) -> Any:
    if field.nested and not field.shape:
        return Field(field.type, {}).default
    if field.shape:
        return np.empty((0, *(axis or 0 for axis in field.shape[1:])), field.dtype)
    return {"bytes": b"", "str": ""}[field.type] if field.dtype.hasobject else field.dtype.type(0)


def new_names(names: list[str], renames: Mapping[str, str], target: Target, title: str, mend: bool) -> dict[str, str]:
    """The source of each column of the target."""
    for old in renames.keys() - names:
        raise SchemaError(f"--rename: {no_such_column(old, names)}")
    sources: dict[str, str] = {}
    for old in names:
        new = renames.get(old, old)
        if new != (mended := target.mended(new)) and not mend:
            raise SchemaError(
                f"{title} does not allow the name {new!r}; pass --mend-names to mend all such names, "
                f"or --rename '{old}={mended}'"
            )
        if sources.setdefault(mended, old) != old:
            both = f"columns {sources[mended]!r} and {old!r}"
            raise SchemaError(f"{both} would both be named {mended!r}; give one another name with --rename")
    return sources


def fit(name: str, census: Census, target: Target, title: str, fill: bool) -> Fitting:
    """Raises SchemaError if the target cannot hold the column."""
    found = stored = census.columns[name]
    missing = census.rows - found.present
    lacking = f"{missing:,} of the {census.rows:,} rows" if missing else None
    single = found.field is not None and not found.field.shape
    if (
        not target.holds(found)
        and found.length in ((0, 0), (0, 1), (1, 1))
        and set(found.shapes) <= {1}
        and found.kinds
    ):
        found, single = dataclasses.replace(found, shapes={0: ()}, empty=0), True
        lacking = lacking if found.length == (1, 1) else "some of the rows"
    if not target.holds(found):
        raise SchemaError(_refusal(name, stored, title))
    field, gap = found.field, target.gap
    remarks = [target.remark(name, found, None if fill else lacking)]
    if lacking and fill and field:
        if field.shape:
            field = Field(type_string(field.type, (None, *field.shape[1:])))
        gap = FeatureList() if found.steps and target.gap is not None else _nothing(field)
        shown = "an empty array" if field.shape else "empty text" if field.dtype.hasobject else str(gap)
        remarks.append(f"column {name!r} has no value in {lacking}, so --fill-missing gives them {shown}")
    elif lacking and gap is None:
        raise SchemaError(
            f"column {name!r} has no value in {lacking}, and {title} needs one in each; pass --fill-missing, "
            "give it a default in --schema, or leave it out with --columns"
        )
    return Fitting(
        name, field, single, target.needs_one_type(found), target.gap is None, gap, list(filter(None, remarks))
    )


def _refusal(name: str, found: Found, title: str) -> str:
    what = "a feature list of " if found.steps else ""
    other = "Parquet" if found.field else "JSON Lines"
    return (
        f"column {name!r} is {what}{found.describe()}, which {title} cannot hold; "
        f"leave it out with --columns, give it another type with --schema, or write {other}"
    )
