"""Which leading axes of a column's values run over the rows of a batch."""

from __future__ import annotations

from feedline._columns.batched import BatchAxis
from feedline._plan import nodes as n
from feedline._plan.schemas import static_schema

_UNKNOWN = BatchAxis(size=0, certain=False)


def batch_axes(node: n.Node, column: str) -> tuple[BatchAxis, ...]:
    """One for each `batch` or `bucket` that the column has been through, outermost first."""
    match node:
        case n.Read() | n.Pack():
            return ()
        case n.Batch():
            return BatchAxis(node.size), *batch_axes(node.input, column)
        case n.Bucket():
            return BatchAxis(max(node.sizes)), *batch_axes(node.input, column)
        case n.Unbatch():
            return batch_axes(node.input, column)[1:]
        case n.Rename():
            return batch_axes(node.input, next((old for old, new in node.names.items() if new == column), column))
        case n.Map() | n.Compute():
            return tuple(axis._replace(certain=False) for axis in batch_axes(node.input, column))
        case n.FlatMap() | n.Custom():
            return tuple(_UNKNOWN for _ in batch_axes(node.input, column))
    inputs = _holding(node, column) if isinstance(node, n.Zip) else node.children
    found = [batch_axes(child, column) for child in inputs]
    if len(depths := set(map(len, found))) > 1:
        return (_UNKNOWN,) * max(depths)
    return tuple(BatchAxis(max(each.size for each in axes), all(each.certain for each in axes)) for axes in zip(*found))


def _holding(node: n.Zip, column: str) -> list[n.Node]:
    """The inputs from which the column may come."""
    schemas = [(child, static_schema(child)) for child in node.inputs]
    known = [child for child, schema in schemas if column in (schema or ())]
    return known or [child for child, schema in schemas if schema is None]
