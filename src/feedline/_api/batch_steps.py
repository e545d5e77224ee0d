"""Putting a step that mixes the rows of each batch, such as MixUp, into a plan."""

from __future__ import annotations

from typing import Any

from feedline._columns.schema import select_fields
from feedline._columns.step import BatchStep
from feedline._plan import nodes as n
from feedline._plan.schemas import batch_axes, classes_of, static_schema
from feedline.errors import PlanError

_AXES_OF_BATCH = 4


def mixing_rows(plan: n.Node, column: str, step: BatchStep, seeding: dict[str, Any]) -> n.Node:
    """It refuses what the plan shows to be wrong. The step finds the rest in the rows."""
    name, schema = type(step).__name__, static_schema(plan)
    if column == step.labels:
        raise ValueError(f"{name} needs the images and the labels in two columns; both are {column!r}")
    fields = schema and select_fields(schema, [column, step.labels])
    # A source may hold batches already.
    if fields and not batch_axes(plan, column) and len(fields[column].shape) < _AXES_OF_BATCH:
        raise PlanError(
            f"{name} mixes the images of a batch, but {column!r} has not been batched", "Put it after batch"
        )
    bound = step._on(column, classes_of(plan).get(step.labels, ()))
    if fields and bound.num_classes is None and len(fields[step.labels].shape) == 1:
        raise PlanError(f"{name} cannot tell how many classes {step.labels!r} has", "Give it num_classes=")
    return n.MixRows(plan, bound, **seeding)
