"""Calls, branches and assertions."""

from __future__ import annotations

import functools
from typing import Any

import tensorflow as tf

from feedline.compat import tensorflow as layer
from feedline.compat.tensorflow._graph import tracing
from feedline.compat.tensorflow._image.geometry import mirrored
from feedline.compat.tensorflow._real.translation.arrays import is_image
from feedline.compat.tensorflow._real.translation.graphs import Graph
from feedline.compat.tensorflow._real.translation.operations import Table, known


def _assert(holds: Any, data: list[Any], *, summarize: int) -> None:
    if known(holds) is not True:
        layer.Assert(holds, data, summarize)


def _call(inputs: list[Any], *, f: Graph) -> Any:
    return f(inputs, own_arguments=False)


def _branch(graph: Graph, inputs: list[Any]) -> Any:
    return lambda: graph(inputs, own_arguments=False)


def _if(holds: Any, inputs: list[Any], *, then_branch: Graph, else_branch: Graph) -> Any:
    if holds.ndim == 0 and holds.dtype.is_bool and known(holds) is None:
        if not then_branch.work and else_branch.steps == ["Assert"]:
            # `tf.Assert` puts itself in a branch only to spare a GPU some copies.
            guarded = else_branch.argument_of(else_branch.work[0].inputs[0])
            if guarded is not None and inputs[guarded] is holds:
                else_branch(inputs, own_arguments=False)
                return then_branch(inputs, own_arguments=False)
        if (flipped := _flip(holds, inputs, then_branch, else_branch)) is not None:
            return flipped
    return tracing.cond(holds, _branch(then_branch, inputs), _branch(else_branch, inputs))


def _flip(holds: Any, inputs: list[Any], then: Graph, otherwise: Graph) -> Any:
    """A random flip is one step of the layer, which it can fuse."""
    if then.steps != ["ReverseV2"] or otherwise.work or then.passed_through() != [None]:
        return None
    pixels, axes = then.work[0].inputs
    place, axes = then.argument_of(pixels), tf.get_static_value(axes)
    if place is None or otherwise.passed_through() != [place] or not is_image(inputs[place]):
        return None
    return mirrored(inputs[place], holds, axis=int(axes[0]) - 3) if axes is not None and [*axes] in ([0], [1]) else None


def _case(index: Any, inputs: list[Any], *, branches: list[Graph]) -> Any:
    """An index out of range takes the last branch."""
    chosen = _branch(branches[-1], inputs)
    for number in reversed(range(len(branches) - 1)):
        chosen = functools.partial(tracing.cond, layer.equal(index, number), _branch(branches[number], inputs), chosen)
    return chosen()


OPERATIONS: Table = {
    "NoOp": lambda: None,
    "Assert": _assert,
    **dict.fromkeys(("DummySeedGenerator", "DummyMemoryCache"), lambda: [None]),
    **dict.fromkeys(("PartitionedCall", "StatefulPartitionedCall"), _call),
    **dict.fromkeys(("If", "StatelessIf"), _if),
    **dict.fromkeys(("Case", "StatelessCase"), _case),
}
