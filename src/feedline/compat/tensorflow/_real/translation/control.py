"""Calls, branches and assertions."""

from __future__ import annotations

import functools
from typing import Any

from feedline.compat import tensorflow as layer
from feedline.compat.tensorflow._graph import tracing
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
    # `tf.Assert` puts itself in a branch only to spare a GPU some copies.
    if not then_branch.work and else_branch.steps == ["Assert"]:
        guarded = else_branch.argument_of(else_branch.work[0].inputs[0])
        if guarded is not None and inputs[guarded] is holds:
            else_branch(inputs, own_arguments=False)
            return then_branch(inputs, own_arguments=False)
    return tracing.cond(holds, _branch(then_branch, inputs), _branch(else_branch, inputs))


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
