"""Arithmetic that writes over its input. On large rows, a chain such as `cast(x) * a - b` is bound by memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from feedline._internal import Ragged
from feedline.compat.tensorflow._graph.failures import as_op_error
from feedline.compat.tensorflow._graph.op_registry import Node
from feedline.compat.tensorflow._graph.tensor import EagerTensor, Tensor
from feedline.compat.tensorflow._graph.values import Rows, Uneven, Value


def overwriting(nodes: Sequence[Node], outputs: Sequence[Tensor]) -> list[bool]:
    """For each node, whether it applies one number to a new array that nothing else reads."""
    readers = Counter(id(tensor) for tensors in (outputs, *(node.inputs for node in nodes)) for tensor in tensors)
    new = {id(node.outputs[0]) for node in nodes if node.op.ufunc is not None or node.op.name == "cast"}
    return [
        node.op.ufunc is not None
        and id(node.inputs[0]) in new
        and readers[id(node.inputs[0])] == 1
        and all(isinstance(other, EagerTensor) and not other.array.ndim for other in node.inputs[1:])
        for node in nodes
    ]


def overwritten(node: Node, value: Value) -> bool:
    """Make the value of the node's first input its result, if that is one array."""
    if isinstance(value, Rows):
        array = value.data
    elif isinstance(value, Uneven) and isinstance(value.column, Ragged):
        array = value.column.flat
    else:
        return False
    assert node.op.ufunc is not None
    try:
        node.op.ufunc(array, *(other.array for other in node.inputs[1:]), out=array)
    except ValueError as error:
        raise as_op_error(error)  # noqa: B904
    return True
