"""A finished trace, and the two ways to run it: a row at a time, which is the reference, and a block at a time."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import numpy as np

from feedline._internal import Array, mix
from feedline.compat.tensorflow._graph import unwritten
from feedline.compat.tensorflow._graph.failures import as_op_error
from feedline.compat.tensorflow._graph.op_registry import Node
from feedline.compat.tensorflow._graph.tensor import EagerTensor, Symbol, Tensor
from feedline.compat.tensorflow._graph.values import Deferred, Rows, Uneven, Value, each_row, from_rows

_SHARED, _EVEN, _NOT_DEFERRED = {np.ndarray}, {np.ndarray, Rows}, {np.ndarray, Rows, Uneven}


def needed(outputs: Iterable[Tensor], nodes: Collection[Node] | None = None, given: Collection[int] = ()) -> list[Node]:
    """The nodes that the outputs and any effects rest on, in the order that they were made.

    Only `nodes` are searched, if there are any. `given` holds the ids of symbols whose values are at hand.
    """
    found = {n for n in nodes or () if n.op.has_effects(n.attributes) or n.op.has_checks(n.attributes)}
    unvisited = [*outputs, *(tensor for node in found for tensor in node.inputs)]
    while unvisited:
        tensor = unvisited.pop()
        node = tensor.node if isinstance(tensor, Symbol) and id(tensor) not in given else None
        if node is not None and node not in found and (nodes is None or node in nodes):
            found.add(node)
            unvisited += node.inputs
    return sorted(found, key=lambda node: node.ordinal)


class Function:
    """Takes a value for each parameter and then for each capture: a symbol from outside that it uses."""

    def __init__(self, parameters: Sequence[Symbol], outputs: Sequence[Tensor], nodes: Iterable[Node]) -> None:
        self.parameters, self.outputs = list(parameters), list(outputs)
        self.nodes = needed(outputs, set(nodes))
        own = {id(symbol) for symbol in (*parameters, *(symbol for node in self.nodes for symbol in node.outputs))}
        used = (*(tensor for node in self.nodes for tensor in node.inputs), *outputs)
        self.captures = list(
            {id(each): each for each in used if isinstance(each, Symbol) and id(each) not in own}.values()
        )
        self.has_effects = any(node.op.has_effects(node.attributes) for node in self.nodes)
        self.has_checks = any(node.op.has_checks(node.attributes) for node in self.nodes)
        self.keyed = any(node.op.keyed for node in self.nodes)
        self._node_draws = [node.op.draws(node.attributes) for node in self.nodes]
        self.draws = any(self._node_draws)
        self._last_uses = _last_uses(self.nodes, self.outputs)
        self._read_again = _read_again(self.nodes, self.outputs)
        self._unwritten_rules = list(map(unwritten.rule_of, self.nodes))
        self._starts_unwritten = list(map(unwritten.starts_unwritten, self.nodes))

    def run_row(self, arguments: Sequence[Array], key: int) -> list[Array]:
        """`key` is the row's 64 random bits."""
        known = self._bind(arguments)
        with np.errstate(all="ignore"):
            for number, node in enumerate(self.nodes):
                own_key = int(_keys_for(node, number, np.array([key], np.uint64))[0]) if self._node_draws[number] else 0
                result = node.op.run(_values(known, node.inputs), node.attributes, own_key)
                if type(result) is tuple:
                    known.update(zip(map(id, node.outputs), result))
                else:
                    known[id(node.outputs[0])] = result
        return _values(known, self.outputs)

    def run_block(self, arguments: Sequence[Value], keys: Array) -> list[Value]:
        """Gives what `run_row` does for each row. If any row would raise, it raises some row's error."""
        with np.errstate(all="ignore"):
            return self._run_block(arguments, keys)

    def _run_block(self, arguments: Sequence[Value], keys: Array) -> list[Value]:
        known = self._bind(arguments)

        def write(tensors: Iterable[Tensor]) -> None:
            for key in map(id, tensors):
                if isinstance(value := known.get(key), unwritten.Unwritten):
                    known[key] = value.written()

        # Most functions have only small values, and then no node needs to look for unwritten ones.
        any_unwritten = False
        for number, node in enumerate(self.nodes):
            if any_unwritten:
                write(self._read_again[number])
            for symbol in self._read_again[number]:
                if isinstance(value := known[id(symbol)], Deferred):
                    value.keep()
            rule = self._unwritten_rules[number] if any_unwritten or self._starts_unwritten[number] else None
            if rule is not None and (result := _left_unwritten(node, rule, known, len(keys))) is not None:
                known[id(node.outputs[0])] = result
                any_unwritten = any_unwritten or isinstance(result, unwritten.Unwritten)
            else:
                if any_unwritten:
                    write(node.inputs)
                results = _on_block(node, known, _keys_for(node, number, keys) if self._node_draws[number] else keys)
                known.update(zip(map(id, node.outputs), results))
            # The next results then take memory that is still in the cache.
            for symbol in self._last_uses[number]:
                del known[id(symbol)]
        write(self.outputs)
        return _values(known, self.outputs)

    def looping(self) -> list[str]:
        """The operations that have no block rule."""
        return list(dict.fromkeys(node.op.name for node in self.nodes if node.op.rule is None))

    def _bind(self, arguments: Sequence[Any]) -> dict[int, Any]:
        return dict(zip(map(id, (*self.parameters, *self.captures)), arguments, strict=True))


def _read_again(nodes: Sequence[Node], outputs: Sequence[Tensor]) -> list[list[Symbol]]:
    """For each node, the inputs whose values are needed after it too."""
    later, found = set(map(id, outputs)), []
    for node in reversed(nodes):
        read = () if node.op.name in unwritten.MEASURES else node.inputs
        found.append([each for each in read if isinstance(each, Symbol) and id(each) in later])
        later.update(map(id, read))
    return found[::-1]


def _left_unwritten(node: Node, rule: Callable[..., Any], known: dict[int, Any], count: int) -> Any:
    values = _values(known, node.inputs)
    if (result := rule(values, count)) is None:
        return None
    # The core does more for images, so it comes first.
    if node.op.fused is not None and not any(isinstance(value, unwritten.Unwritten) for value in values):
        return node.op.fused(*values, **node.attributes) or result
    return result


def _keys_for(node: Node, number: int, keys: Array) -> Array:
    return keys if "salt" in node.attributes else mix(keys, number)


def _last_uses(nodes: Sequence[Node], outputs: Sequence[Tensor]) -> list[list[Symbol]]:
    """For each node, the inputs that nothing needs after it."""
    later, found = set(map(id, outputs)), []
    for node in reversed(nodes):
        last = {id(each): each for each in node.inputs if isinstance(each, Symbol) and id(each) not in later}
        found.append(list(last.values()))
        later.update(last)
    return found[::-1]


def _values(known: dict[int, Any], tensors: Sequence[Tensor]) -> list[Any]:
    return [tensor.array if isinstance(tensor, EagerTensor) else known[id(tensor)] for tensor in tensors]


def _on_block(node: Node, known: dict[int, Any], keys: Array) -> Sequence[Value]:
    op, values = node.op, _values(known, node.inputs)
    forms = set(map(type, values))
    if forms <= _SHARED and not (op.keyed or op.has_effects(node.attributes)):
        return _as_tuple(op.run(values, node.attributes, 0))
    if op.fused is not None and (fused := op.fused(*values, **node.attributes)) is not None:
        return (fused,)
    any_deferred = not forms <= _NOT_DEFERRED
    if op.any_form and (result := _by_rule(node, values, keys)) is not None:
        return _as_tuple(result)
    if any_deferred:
        for tensor in node.inputs:
            if isinstance(deferred := known.get(id(tensor)), Deferred):
                known[id(tensor)] = deferred.force()
        values = _values(known, node.inputs)
    untried = any_deferred if op.any_form else set(map(type, values)) <= _EVEN
    if op.rule is not None and untried and (result := _by_rule(node, values, keys)) is not None:
        return _as_tuple(result)
    rows = zip(keys.tolist(), *(each_row(value, len(keys)) for value in values))
    results = [_as_tuple(op.run(arrays, node.attributes, key)) for key, *arrays in rows]
    return [from_rows(column) for column in zip(*results)]


def _by_rule(node: Node, values: Sequence[Value], keys: Array) -> Any:
    assert node.op.rule is not None
    try:
        return node.op.rule(*values, **node.attributes, **({"keys": keys} if node.op.keyed else {}))
    except Exception as error:
        raise as_op_error(error)  # noqa: B904


def _as_tuple(result: Any) -> tuple[Any, ...]:
    return result if isinstance(result, tuple) else (result,)
