"""What the numbers in a label column stand for."""

from __future__ import annotations

import itertools

from feedline._plan import nodes as n
from feedline.errors import PlanError


def classes_of(node: n.Node) -> dict[str, tuple[str, ...]]:
    """For each column that holds a source's labels, their names. Raises if a join gives a label two meanings."""
    if isinstance(node, n.Read):
        classes = getattr(node.source, "classes", ())
        return {"label": classes} if classes else {}
    found: dict[str, tuple[str, ...]] = {}
    for column, classes in itertools.chain.from_iterable(classes_of(child).items() for child in node.children):
        found[column] = _joined(node, column, found.get(column, ()), classes)
    if isinstance(node, n.Rename):
        return {node.names.get(column, column): classes for column, classes in found.items()}
    if isinstance(node, n.Select | n.Pack):
        return {column: classes for column, classes in found.items() if column in node.columns}
    # A function of that one column is taken to number the classes anew.
    found.pop(getattr(getattr(node, "function", None), "column", ""), None)
    return found


def _joined(node: n.Node, column: str, first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, ...]:
    for number, (one, other) in enumerate(zip(first, second)):
        if one != other and not isinstance(node, n.Zip):
            raise PlanError(
                f"{node.key}() would give {column} {number} two meanings, {one!r} and {other!r}. Give both class "
                f"folders classes={sorted({*first, *second})!r:.200}, or number one anew with "
                f"transform({column!r}, function)"
            )
    return max(first, second, key=len)
