"""Running the graph of a real traced function on the layer's tensors, so that the layer traces the same work."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf

from feedline.compat.tensorflow._graph.tensor import Symbol, Tensor, ordinals
from feedline.compat.tensorflow._real.translation import operations, private_names
from feedline.compat.tensorflow._real.translation.failures import Untranslatable

_PLUMBING = "Placeholder", "Const", "Identity", "NoOp"


class Graph:
    """It takes the function's arguments and then its captures.

    Where TensorFlow has a variant, the value is a RaggedTensor, a SparseTensor, a dataset or a TensorArray. A ragged
    tensor with no ragged axis is a dense one.
    """

    def __init__(self, graph: Any) -> None:
        self._graph, self._nodes = graph, _needed(graph)
        self.name: str = graph.name
        self.work = [node for node in self._nodes if node.type not in _PLUMBING]
        """The nodes that do more than pass values on."""
        for node in self.work:
            operations.entry_for(node.type)

    @property
    def steps(self) -> list[str]:
        return [node.type for node in self.work]

    def all_work(self) -> Iterator[tuple[Any, bool]]:
        """That of inner functions too. With each node, whether TensorFlow runs it as it is, once in every call."""
        for node in self.work:
            yield node, True
            inlined = node.type.endswith("PartitionedCall") and not any(
                name in node.node_def.attr and node.get_attr(name) for name in ("_XlaMustCompile", "_noinline")
            )
            for name in (each.name for each in node.op_def.attr if "func" in each.type):
                for graph in tf.nest.flatten(self._attribute(node, name)):
                    yield from ((each, always and inlined) for each, always in graph.all_work())

    @staticmethod
    def source_of(tensor: Any) -> Any:
        """A tensor of the real graph, before it was passed on."""
        while tensor.op.type == "Identity":
            tensor = tensor.op.inputs[0]
        return tensor

    def argument_of(self, tensor: Any) -> int | None:
        """The number of the argument that a tensor of the real graph is."""
        source = self.source_of(tensor)
        return next((place for place, each in enumerate(self._graph.inputs) if each is source), None)

    def maker_of(self, output: int) -> Any:
        return self.source_of(self._graph.outputs[output]).op

    def passed_through(self) -> list[int | None]:
        """For each output, the number of the argument that it is."""
        return list(map(self.argument_of, self._graph.outputs))

    def __call__(self, arguments: Sequence[Any], *, own_arguments: bool = True) -> list[Any]:
        """Without `own_arguments`, what this graph assumes of their shapes need not hold outside it, as in a branch."""
        oldest = -1 if own_arguments else next(ordinals)
        values: dict[str, Any] = {}

        def bind(tensors: Sequence[Any], results: Sequence[Any]) -> None:
            for tensor, value in zip(tensors, results, strict=True):
                if isinstance(value, Tensor) and tensor.dtype not in (tf.variant, tf.resource):
                    if value.dtype.name != tensor.dtype.name:
                        raise Untranslatable(f"feedline's {tensor.op.type} does not give {tensor.dtype.name}")
                    if isinstance(value, Symbol) and value.ordinal > oldest:
                        value.set_shape(operations.plain(tensor.shape))
                values[tensor.name] = value

        bind(self._graph.inputs, arguments)
        for node in self._nodes:
            if node.type != "Placeholder":
                inputs = _grouped(node, [values[tensor.name] for tensor in node.inputs])
                bind(node.outputs, operations.call(node.op_def, inputs, functools.partial(self._attribute, node)))
        return [values[tensor.name] for tensor in self._graph.outputs]

    def _attribute(self, node: Any, name: str) -> Any:
        def converted(value: Any) -> Any:
            is_function = hasattr(value, "attr")
            return Graph(private_names.graph_of(value.name, self._graph)) if is_function else operations.plain(value)

        value = node.get_attr(name)
        return list(map(converted, value)) if isinstance(value, list) else converted(value)


def _needed(graph: Any) -> list[Any]:
    """TensorFlow runs what the outputs rest on, and what has effects."""
    nodes = graph.get_operations()
    unvisited = [*(tensor.op for tensor in graph.outputs), *(node for node in nodes if node.op_def.is_stateful)]
    found = set()
    while unvisited:
        if (node := unvisited.pop()).name not in found:
            found.add(node.name)
            unvisited += [*(tensor.op for tensor in node.inputs), *node.control_inputs]
    return [node for node in nodes if node.name in found]


def _grouped(node: Any, values: list[Any]) -> list[Any]:
    rest = iter(values)

    def group(argument: Any) -> Any:
        if argument.number_attr:
            return list(itertools.islice(rest, node.get_attr(argument.number_attr)))
        if argument.type_list_attr:
            return list(itertools.islice(rest, len(node.get_attr(argument.type_list_attr))))
        return next(rest)

    return list(map(group, node.op_def.input_arg))
