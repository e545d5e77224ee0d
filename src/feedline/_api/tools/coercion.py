"""Coercing a source's columns to what a target holds: their names, their types, and the values that rows lack."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline._columns.block import Block
from feedline._columns.cast import cast_exactly
from feedline._columns.column import ABSENT, Array, Column, FeatureList, Ragged, is_object_column, object_column
from feedline._columns.schema import TEXT_TYPES, Field, no_such_column, type_string
from feedline._columns.schema_inference import DatasetProfile
from feedline._protocols.target import Target
from feedline.errors import FeedlineWarning, Hint, SchemaError


@dataclass
class Coercion:
    """What becomes of one column."""

    source: str
    field: Field | None
    single: bool
    """Whether a list of one value becomes that value, and an empty one a missing value."""
    cast: bool
    """Whether each value is given the field's type here, for a sink that takes types from the values."""
    missing_value: Any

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
        elif self.field and {kind.__name__ for kind in set(map(type, column))} == {self.field.type}:
            return column
        values: list[Any] = []
        try:
            for value in column:
                values.append(self._value(value))
        except ValueError as error:
            hint = Hint("give it a type with schema=, or write JSON Lines", "give_type")
            raise SchemaError.at(f"{block.where(len(values))}: column {self.source!r}", error, hint) from None
        return object_column(values)

    def _value(self, value: Any) -> Any:
        if self.single and isinstance(value, np.ndarray):
            value = value[0] if len(value) else ABSENT
        if value is ABSENT:
            return self.missing_value
        if not self.cast or self.field is None:
            return value
        if isinstance(value, FeatureList):
            return FeatureList(_as_type(step, self.field) for step in value)
        if isinstance(value, np.ndarray):
            return _as_type(value, self.field) if len(value) else _empty_value(self.field)
        if isinstance(value, np.generic):
            return value if value.dtype == self.field.dtype else _as_type(np.atleast_1d(value), self.field)[0]
        return value.encode() if self.field.type == "bytes" and isinstance(value, str) else value


def _as_type(values: Array, field: Field) -> Array:
    if not values.size:
        return values.astype(field.dtype)
    if field.type == "bytes":
        encoded = object_column(item.encode() if isinstance(item, str) else item for item in values.flat)
        return encoded.reshape(values.shape)
    return values if field.type == "str" else cast_exactly(values, field.dtype)


def _empty_value(field: Field) -> Any:
    if field.shape:
        return np.empty((0, *(axis or 0 for axis in field.shape[1:])), field.dtype)
    return Field(field.type, {} if field.nested else "" if field.dtype.hasobject else 0).default


def target_names(names: list[str], renames: Mapping[str, str], target: Target, mend: bool) -> dict[str, str]:
    """The source of each column of the target."""
    for old in renames.keys() - names:
        raise SchemaError(f"cannot rename: {no_such_column(old, names)}")
    sources: dict[str, str] = {}
    for old in names:
        new = renames.get(old, old)
        if new != (legal := target.legal_name(new)) and not mend:
            remedy = f"pass mend_names=True to mend all such names, or rename={ {old: legal}!r}"
            hint = Hint(remedy, "mend_names", old=old, new=legal)
            raise SchemaError(f"{target.title} does not allow the name {new!r}", hint)
        if sources.setdefault(legal, old) != old:
            hint = Hint("give one another name with rename=", "rename_one")
            raise SchemaError(f"columns {sources[legal]!r} and {old!r} would both be named {legal!r}", hint)
    return sources


def coerce(name: str, profile: DatasetProfile, target: Target, fill: bool) -> tuple[Coercion, list[FeedlineWarning]]:
    """Raises SchemaError if the target cannot hold the column."""
    column = stored = profile.columns[name]
    lacking = f"{missing:,} of the {profile.rows:,} rows" if (missing := profile.rows - stored.present) else None
    single = column.field is not None and not column.field.shape
    at_most_one = column.length in ((0, 0), (0, 1), (1, 1)) and set(column.shapes) <= {1}
    if not target.holds(column) and at_most_one and column.kinds:
        column, single = dataclasses.replace(column, shapes={0: ()}, empty=0), True
        lacking = lacking if column.length == (1, 1) else "some of the rows"
    if not target.holds(column):
        what = "a feature list of " * bool(stored.steps) + stored.describe()
        raise SchemaError(
            f"column {name!r} is {what}, which {target.title} cannot hold",
            Hint("leave it out with columns=, give it another type with schema=", "cannot_hold"),
            f"or write {'Parquet' if stored.field else 'JSON Lines'}",
        )
    field, missing_value = column.field, target.missing_value
    warnings = [target.warning(name, column, None if fill else lacking)]
    if lacking and fill and field:
        if field.shape:
            field = Field(type_string(field.type, (None, *field.shape[1:])))
        missing_value = FeatureList() if column.steps else _empty_value(field)
        shown = "an empty array" if field.shape else "empty text" if field.type in TEXT_TYPES else str(missing_value)
        warnings.append(FeedlineWarning(f"column {name!r} has no value in {lacking}, and is given {shown} there"))
    elif lacking and missing_value is None:
        remedy = "pass fill_missing=True, give it a default in schema=, or leave it out with columns="
        hint = Hint(remedy, "needs_value")
        raise SchemaError(f"column {name!r} has no value in {lacking}, and {target.title} needs one in each", hint)
    coercion = Coercion(name, field, single, target.needs_one_type(column), missing_value)
    return coercion, list(filter(None, warnings))
