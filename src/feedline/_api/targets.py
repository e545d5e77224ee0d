"""The part of `Dataset.transform` that plans for masks and boxes."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping, Sequence

from feedline._columns.schema import column_names
from feedline._plan import nodes as n
from feedline._plan.schemas import batch_axes, steps_on
from feedline.errors import PlanError


def mover(
    plan: n.Node,
    column: str,
    steps: Sequence[object],
    masks: str | Iterable[str],
    mask_fill: float | Mapping[str, float],
    boxes: str | Sequence[str] | None,
    box_format: str,
    box_labels: str | Iterable[str],
) -> n.MoveTargets | None:
    """The node that goes before the image's steps, if there are targets. `with_seeds` completes it."""
    masks, box_labels = _names(masks), _names(box_labels)
    if not (masks or mask_fill or box_labels) and boxes is None and box_format == "xyxy":
        return None
    from feedline.image._targets import Targets

    step = Targets(column, steps, masks, mask_fill, boxes, box_format, box_labels)
    step.check_after(each._unbatched for each in steps_on(plan, column))
    if any(axis.size for axis in batch_axes(plan, column)):
        raise PlanError(
            "masks and boxes cannot be moved after batch, where padding could not be told from the real ones",
            "Put this transform before batch",
        )
    return n.MoveTargets(plan, step, seeds=())


def with_seeds(plan: n.Node, mover: n.MoveTargets) -> n.Node:
    """The same plan, in which `mover` draws as the steps after it do."""
    steps: list[n.Transform] = []
    while isinstance(plan, n.Transform):
        steps.insert(0, plan)
        plan = plan.input
    seeds = tuple(seed for step in steps for seed in step.seeds)
    draws = next((step.draws for step in steps if step.draws), None)
    plan = dataclasses.replace(mover, seeds=seeds, draws=draws)
    for step in steps:
        plan = step.with_children([plan])
    return plan


def _names(given: str | Iterable[str] | None) -> tuple[str, ...]:
    return column_names(names) if (names := [given] if isinstance(given, str) else list(given or ())) else ()
