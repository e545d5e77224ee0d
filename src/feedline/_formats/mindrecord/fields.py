"""Choosing the fields of a new MindRecord dataset."""

from __future__ import annotations

import re

from feedline._columns.block import Block
from feedline._columns.column import ABSENT, Ragged, is_object_column
from feedline._columns.schema import LEAVE_OUT, TEXT_TYPES, Field, Schema, field_of, refuse_nested, type_string
from feedline.errors import FeedlineError, Hint, SchemaError

_WIDER = dict.fromkeys(("bool", "int8", "int16", "uint8", "uint16"), "int32") | {
    "uint32": "int64",
    "uint64": "int64",
    "float16": "float32",
}


def text_array_error(found: str, kind: type[FeedlineError] = SchemaError) -> FeedlineError:
    join = Hint("or join each row's values into one with map", "map")
    return kind(f"{found}, and MindRecord has no arrays of bytes or str", LEAVE_OUT, join)


def widened(field: Field) -> Field:
    """The field with the nearest type that the format has."""
    if field.type in TEXT_TYPES and field.shape in ((1,), (None,)):
        return Field(field.type)  # TFRecord holds a single value as a list of one.
    return Field(type_string(_WIDER.get(field.type, field.type), field.shape))


def legal_name(name: str) -> str:
    """The nearest name that a column may have."""
    return re.sub("[^0-9A-Za-z_]", "_", name) or "_"


def has_storable_shape(field: Field) -> bool:
    return field.shape.count(None) <= 1 and 0 not in field.shape


def stored_schema(schema: Schema) -> Schema:
    """The schema as the file has it. Raises if the format cannot hold it."""
    if not schema:
        raise SchemaError("a MindRecord file needs at least one column")
    if renames := {name: legal for name in schema if (legal := legal_name(name)) != name}:
        raise SchemaError(
            f"a MindRecord column's name has only ASCII letters, digits and _, unlike {', '.join(map(repr, renames))}",
            Hint(f"Use rename({renames!r})", "rename"),
        )
    for name, field in refuse_nested(schema, "MindRecord").items():
        if field.type in TEXT_TYPES and widened(field).shape:
            raise text_array_error(f"column {name!r} is {field}")
        if not has_storable_shape(field):
            raise SchemaError(
                f"column {name!r} is {field}, but in MindRecord only one axis can vary, and no fixed one is 0",
                "Pad the arrays, or flatten them and keep their shapes in another column",
            )
    return {name: widened(schema[name]) for name in sorted(schema)}


def schema_of_rows(sample: Block) -> Schema:
    """A schema for these rows and for later ones, whose arrays may have other lengths."""
    schema = {}
    for name, column in sample.columns.items():
        values = column if isinstance(column, Ragged) or is_object_column(column) else column[:1]
        if present := [value for value in values if value is not ABSENT]:
            field = field_of(name, present)
            shape = [axis or None for axis in field.shape]
            if shape and None not in shape:
                shape[0] = None
            schema[name] = widened(Field(type_string(field.type, shape)))
    return schema
