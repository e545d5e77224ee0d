"""What follows from a plan alone about its columns: their types, their batch axes and their classes."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence

from feedline._columns.per_row_step import BatchAxis
from feedline._columns.schema import Schema
from feedline._columns.step import Step
from feedline._plan import nodes as n
from feedline.errors import PlanError


def static_schema(node: n.Node, *, stored: bool = False) -> Schema | None:
    """None where only the rows can tell. Raises if the plan names a column that cannot be there.

    With `stored`, a source that was given no schema may answer with its files' types, though rows may hold nulls.
    """
    if isinstance(node, n.Read):
        return node.source.stored_schema() if stored and node.source.schema is None else node.source.schema
    stored = stored and not isinstance(node, n.Transform | n.MoveTargets | n.WithColumns | n.Pack)
    schemas = [schema for child in node.children if (schema := static_schema(child, stored=stored)) is not None]
    return node.schema(*schemas) if node.known_columns and len(schemas) == len(node.children) else None


def column_names_of(node: n.Node) -> tuple[str, ...] | None:
    """All the columns that its rows may have. They are often known where their types are not."""
    if (schema := static_schema(node)) is not None:
        return tuple(schema)
    if isinstance(node, n.Read):
        return node.source.known_column_names()
    if isinstance(node, n.Select):
        return node.columns
    if not node.known_columns or not isinstance(node, n.Unary) or (names := column_names_of(node.input)) is None:
        return None
    match node:
        case n.Drop():
            return tuple(name for name in names if name not in node.columns)
        case n.Rename():
            return tuple(node.names.get(name, name) for name in names)
        case n.WithColumns():
            return tuple(dict.fromkeys((*names, *node.step.exprs)))
    adds_none = type(node) is n.Transform or isinstance(node, n.Filter | n.SkipErrors | n.Prefetch | n.Epoch)
    return (
        names
        if adds_none or isinstance(node, n.Shuffles | n.Skip | n.Take | n.Stride | n.Split | n.Repeat | n.Share)
        else None
    )


def batch_axes(node: n.Node, column: str) -> tuple[BatchAxis, ...]:
    """One for each `batch` or `bucket` that the column has been through, outermost first."""
    inputs = _holding(node, column) if isinstance(node, n.Zip) else node.children
    found = [batch_axes(child, node.input_column(column)) for child in inputs]
    if len(depths := set(map(len, found))) > 1:
        return (n.UNKNOWN_AXIS,) * max(depths)
    joined = (BatchAxis(max(each.size for each in axes), all(each.certain for each in axes)) for axes in zip(*found))
    return node.batch_axes(tuple(joined))


def shared_batch_axes(node: n.Node, reads: Iterable[Sequence[str]]) -> int:
    """How many batch axes the columns that each expression reads are known to have; given none, any column."""
    if not any(each.batches for each in node.walk()):
        return 0

    def depth(name: str) -> int:
        return len(list(itertools.takewhile(lambda axis: axis.size, batch_axes(node, name))))

    depths = {min(map(depth, names)) for names in reads if names} or {depth(next(iter(static_schema(node) or [""])))}
    if len(depths) > 1:
        raise PlanError(
            "some of these expressions are on columns that have been batched more often than those of the others",
            "Give them to separate calls of with_columns",
        )
    return depths.pop()


def _holding(node: n.Zip, column: str) -> list[n.Node]:
    """The inputs from which the column may come."""
    schemas = [(child, static_schema(child)) for child in node.inputs]
    known = [child for child, schema in schemas if column in (schema or ())]
    return known or [child for child, schema in schemas if schema is None]


def steps_on(node: n.Node, column: str) -> Iterator[Step]:
    """The steps that have made a column what it is, as far back as any user code or expression."""
    if isinstance(node, n.Transform) and node.column == column:
        yield node.step
    if isinstance(node, n.WithColumns) and column in node.step.exprs:
        return
    for child in node.children if node.known_columns else ():
        yield from steps_on(child, node.input_column(column))


def is_shortened(node: n.Node, column: str) -> bool:
    """Whether the column has an entry for each box that stays in the picture, so that any row may have fewer."""
    if isinstance(node, n.MoveTargets) and node.step.shortens(column):
        return True
    if node.batches or not node.known_columns or (isinstance(node, n.WithColumns) and column in node.step.exprs):
        return False
    return any(is_shortened(child, node.input_column(column)) for child in node.children)


def classes_of(node: n.Node) -> n.Classes:
    """For each column that holds a source's labels, their names. Raises if a join gives a label two meanings."""
    if isinstance(node, n.Read) and node.source.given is not None:
        return {}  # Hugging Face datasets for several tasks are often mixed for their text alone.
    found: n.Classes = {}
    for child in node.children:
        for column, classes in classes_of(child).items():
            found[column] = _joined(node, column, found.get(column, ()), classes)
    return node.classes(found)


def main_classes(plan: n.Node) -> set[tuple[str, ...]]:
    """Each source's class names. Of several columns of labels, those that the plan keeps count, and "label" first."""
    found: set[tuple[str, ...]] = set()
    for own in (node.classes({}) for node in plan.walk()):
        if len(own) > 1:
            kept = classes_of(plan).values()
            own = {column: names for column, names in own.items() if names in kept}
            own = {"label": own["label"]} if "label" in own else own
        found.update(own.values())
    return found


def _joined(node: n.Node, column: str, first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, ...]:
    for number, (one, other) in enumerate(zip(first, second)):
        if one != other and not isinstance(node, n.Zip):
            raise PlanError(
                f"{node.key}() would give {column} {number} two meanings, {one!r} and {other!r}",
                f"Give both class folders classes={sorted({*first, *second})!r:.200}",
                f"or number one anew with transform({column!r}, function)",
            )
    return max(first, second, key=len)
