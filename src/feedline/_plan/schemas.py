"""The schema of a plan's rows, where it follows from the plan alone."""

from __future__ import annotations

from collections.abc import Iterable

from feedline._columns.schema import LEAVE_OUT, Field, Schema, Shape, no_such_column, select_fields, type_string
from feedline._plan import nodes as n
from feedline.errors import SchemaError

SEGMENT_IDS, POSITIONS = "segment_ids", "positions"


def static_schema(node: n.Node, *, stored: bool = False) -> Schema | None:
    """None where only the rows can tell. Raises if the plan names a column that cannot be there.

    With `stored`, a source that was given no schema may answer with its files' types, though rows may hold nulls.
    """
    if isinstance(node, n.Read):
        return node.source.stored_schema() if stored and node.source.schema is None else node.source.schema
    if stored and isinstance(node, n.Transform | n.Pack):
        return static_schema(node)
    schemas = [schema for child in node.children if (schema := static_schema(child, stored=stored)) is not None]
    if len(schemas) < len(node.children) or isinstance(node, n.Map | n.FlatMap | n.Compute | n.Custom):
        return None
    schema = schemas[0]
    match node:
        case n.Select():
            return select_fields(schema, node.columns)
        case n.Rename():
            return dict(zip(renamed(schema, node.names), schema.values()))
        case n.Transform():
            given = select_fields(schema, [node.column])[node.column]
            field = node.step._fixed or node.step._field(given)
            return None if field is None else {**schema, node.column: field}
        case n.Batch() | n.Bucket():
            select_fields(schema, [*node.pad.named, *([node.column] if isinstance(node, n.Bucket) else [])])
            size = node.size if isinstance(node, n.Batch) and node.drop_remainder else None
            return {name: _reshaped(field, (size, *field.shape)) for name, field in schema.items()}
        case n.Unbatch():
            return {name: _reshaped(field, field.shape[1:]) for name, field in schema.items()}
        case n.Pack():
            fields = select_fields(schema, node.columns) | dict.fromkeys((SEGMENT_IDS, POSITIONS), Field("int32"))
            return {name: _reshaped(field, (node.length, *field.shape[1:])) for name, field in fields.items()}
        case n.Zip():
            check_distinct(name for schema in schemas for name in schema)
            return {name: field for schema in schemas for name, field in schema.items()}
        case n.Combined():
            return schema if all(other == schema for other in schemas) else None
    return schema


def _reshaped(field: Field, shape: Shape) -> Field:
    return Field(type_string(field.type, shape))


def renamed(columns: Iterable[str], names: dict[str, str]) -> list[str]:
    columns = list(columns)
    for old in names:
        if old not in columns:
            raise SchemaError(no_such_column(old, columns))
    new = [names.get(name, name) for name in columns]
    check_distinct(new)
    return new


def check_distinct(names: Iterable[str]) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise SchemaError(f"two columns would be called {name!r}", LEAVE_OUT, "or rename one")
        seen.add(name)
