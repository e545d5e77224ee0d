"""Whether a function would run more slowly here than on TensorFlow.

An operation with no rule for a block is called from Python for each row. That takes about as long as TensorFlow does
for ten operations, and its own cost for an element is that of several such calls.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from feedline.compat._run import state
from feedline.compat.tensorflow._graph.function import needed
from feedline.compat.tensorflow._graph.op_registry import Node
from feedline.compat.tensorflow._graph.tensor import Tensor
from feedline.compat.tensorflow._real.translation import traits
from feedline.compat.tensorflow._real.translation.failures import Untranslatable
from feedline.compat.tensorflow._real.translation.operations import known
from feedline.compat.tensorflow._real.translation.traits import Trait

_CALLS_PER_ELEMENT, _OPERATIONS_PER_CALL = 5, 10
_LIKELY_TURNS = 10
_LARGE_BATCH, _LARGE_TENSOR = 16, 4096


def note_batches(size: Any) -> None:
    if (known(size) or _LARGE_BATCH) >= _LARGE_BATCH:
        traits.note(Trait.BATCHED)


def python_counts() -> bool:
    """Whether Python's time for each element is a reason to fall back. With `--strict`, slow is better than refused."""
    return not (state.current and state.current.strict) and Trait.HEAVY not in traits.context().traits


def refuse_if_slower(arguments: Sequence[Any], results: Sequence[Any], *, by_row: bool = False) -> None:
    """`by_row` is for a function that never gets a block."""
    sizes = (each.shape.num_elements() or 0 for each in arguments if isinstance(each, Tensor))
    if not python_counts() or max(sizes, default=0) >= _LARGE_TENSOR:
        return
    nodes = needed(part for result in results for part in getattr(result, "_parts", [result]))
    # A batch shares each call among its elements, but a loop in the function is likely to go over them.
    counted = [node for node in nodes if _is_loop(node)] if Trait.BATCHED in traits.context().traits else nodes
    if _calls(counted, by_row) > _CALLS_PER_ELEMENT + len(nodes) / _OPERATIONS_PER_CALL:
        raise Untranslatable("its function has many steps that feedline takes for one row at a time, and more slowly")


def _is_loop(node: Node) -> bool:
    return node.op.name == "while_loop"


def _calls(nodes: Iterable[Node], by_row: bool) -> int:
    def of(node: Node) -> int:
        inner = sum(_calls(node.attributes[name].nodes, by_row) for name in node.op.subgraphs)
        uneven = not all(each.shape.is_fully_defined() for each in node.inputs)
        loops = by_row or node.op.rule is None or (uneven and not node.op.any_form)
        return loops + inner * (_LIKELY_TURNS if _is_loop(node) else 1)

    return sum(map(of, nodes))
