"""Tracing a Python function into a `Function`.

A Python `if` on a symbol is traced by running the function again for each way that it can go, and joining the
paths with conditionals. A loop on a symbol has no end of paths, so such a function cannot be traced, though
the paths that did end still tell the types of its results.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline._internal import Array
from feedline.compat.tensorflow._graph import dtypes, nest, scope
from feedline.compat.tensorflow._graph.function import Function
from feedline.compat.tensorflow._graph.op_registry import Node, convert, op
from feedline.compat.tensorflow._graph.shapes import either
from feedline.compat.tensorflow._graph.tensor import EagerTensor, Static, Symbol, Tensor
from feedline.compat.tensorflow._graph.values import Deferred, Rows, Value, as_column, merge_values, some_rows
from feedline.compat.tensorflow.errors import OperatorNotAllowedInGraphError

_MOST_PATHS = 32


@dataclass
class Traced:
    function: Function
    specs: Any
    """The structure of the result, with a `TypeSpec` for each of the function's outputs."""


class NotTraced(OperatorNotAllowedInGraphError):
    def __init__(self, reason: str, specs: Any, sampled_widely: bool) -> None:
        super().__init__(reason)
        self.specs = specs
        """As far as the paths that ended tell. None if none did."""
        self.sampled_widely = sampled_widely
        """Whether so many paths ended that a size on which they all agree can be trusted."""


def leaf_static(spec: Any) -> Static:
    return Static(spec.dtype, spec.shape._dims) if spec._dense else Static(dtypes.variant, ())


def as_leaf(value: Any) -> Any:
    """A tensor or a composite value."""
    if scope.process.real is not None and not isinstance(value, Tensor):
        value = scope.process.real.as_layer(value)
    return value if hasattr(value, "_packed") else convert(value)


def unpacked(specs: Any, tensors: Sequence[Tensor]) -> Any:
    """The nest of values that the tensors of some leaves stand for."""
    return nest.pack(specs, [spec._unpacked(tensor) for spec, tensor in zip(nest.flatten(specs), tensors)])


def trace(function: Callable[[Any], Any], specs: Any) -> Traced:
    """Call `function` on a nest of symbols. Each leaf of the nest that it returns, lists included, is an output."""
    parameters = [Symbol(leaf_static(spec)) for spec in nest.flatten(specs)]
    tracer = _PathTracer(lambda: function(unpacked(specs, parameters)))
    try:
        path = tracer.explore([], [])
    except OperatorNotAllowedInGraphError as error:
        raise NotTraced(str(error), tracer.likely_specs(), len(tracer.ended) >= _MOST_PATHS) from None
    return Traced(Function(parameters, path.outputs, path.nodes), path.specs)


def trace_subgraph(function: Callable[[Any], Any], specs: Any) -> Traced:
    """A branch or a loop's body. If it cannot be traced, neither can the function around it."""
    try:
        return trace(function, specs)
    except NotTraced as error:
        scope.give_up(str(error))


@dataclass
class _Path:
    nodes: list[Node]
    outputs: list[Tensor]
    specs: Any


class _Recorder:
    """One call of the function. It is given the nodes and decisions of an earlier call, as far as they must agree."""

    def __init__(self, nodes: list[Node], decisions: list[bool]) -> None:
        self.nodes, self.decisions = list(nodes), list(decisions)
        self.forks: list[tuple[int, Tensor]] = []
        self.reason: str | None = None
        self._made = 0

    def record(self, node: Node) -> Node:
        if self._made == len(self.nodes):
            self.nodes.append(node)
        elif self.nodes[self._made].op is not node.op:
            scope.give_up("it does not do the same thing each time it is called")
        self._made += 1
        return self.nodes[self._made - 1]

    def decide(self, predicate: Tensor) -> bool:
        for (_, earlier), decision in zip(self.forks, self.decisions):
            if earlier is predicate:
                return decision
        if len(self.forks) >= _MOST_PATHS:
            scope.give_up("it loops on the value of a tensor")
        self.forks.append((self._made, predicate))
        # False first, since that is what ends a loop.
        self.decisions += [False] * (len(self.forks) - len(self.decisions))
        return self.decisions[len(self.forks) - 1]

    def give_up(self, reason: str) -> None:
        self.reason = self.reason or reason


class _PathTracer:
    def __init__(self, call: Callable[[], Any]) -> None:
        self._call = call
        self.ended: list[_Path] = []

    def explore(self, nodes: list[Node], decisions: list[bool]) -> _Path:
        """All the paths that start with these decisions, as one. Its nodes are those after the given ones."""
        if len(self.ended) >= _MOST_PATHS:
            raise OperatorNotAllowedInGraphError("it loops on the value of a tensor, or branches on too many")
        run = _Recorder(nodes, decisions)
        with scope.entered(run, scope.thread.draws):
            result = self._call()
            leaves = [as_leaf(leaf) for leaf in nest.flatten(result)]
            outputs = [leaf._packed() for leaf in leaves]
        if run.reason:
            raise OperatorNotAllowedInGraphError(run.reason)
        specs = nest.pack(result, [leaf._spec for leaf in leaves])
        self.ended.append(_Path([], list(outputs), specs))
        starts = [len(nodes), *(start for start, _ in run.forks[len(decisions) :])]
        path = _Path(run.nodes[starts[-1] :], outputs, specs)
        for depth in reversed(range(len(decisions), len(run.forks))):
            made, predicate = run.forks[depth]
            other = self.explore(run.nodes[:made], [*run.decisions[:depth], True])
            joining = _Recorder(run.nodes[starts[depth - len(decisions)] : made], [])
            joining._made = len(joining.nodes)
            with scope.entered(joining, None):
                outputs, specs = _joined(predicate, other, path)
            path = _Path(joining.nodes, outputs, specs)
        return path

    def likely_specs(self) -> Any:
        try:
            # Twice, so that the type of any path reaches all the others.
            for other in self.ended[1:] * 2:
                _agree_on_types(self.ended[0], other)
            return functools.reduce(_either_specs, (path.specs for path in self.ended))
        except TypeError:
            return None


def _either_specs(one: Any, other: Any) -> Any:
    return nest.map_leaves(lambda a, b: a._either(b), one, other)


def adopted(tensor: Tensor, dtype: dtypes.DType) -> Tensor:
    """What may have been a plain Python number takes the type that the other paths give, if it fits."""
    if isinstance(tensor, EagerTensor) and tensor.dtype in (dtypes.int32, dtypes.float32) and dtype.is_numeric:
        cast = tensor.array.astype(dtype.numpy, copy=False)
        if cast is not tensor.array and np.array_equal(cast, tensor.array):
            return EagerTensor(cast)
    return tensor


def _agree_on_types(one: _Path, other: _Path) -> None:
    nest.check_alike(one.specs, other.specs)
    for path, model in ((one, other), (other, one)):
        specs = nest.flatten(path.specs)
        for index, (ours, theirs) in enumerate(zip(path.outputs, model.outputs)):
            if (changed := adopted(ours, theirs.dtype)) is not ours:
                path.outputs[index], specs[index] = changed, changed._spec
        path.specs = nest.pack(path.specs, specs)


def _joined(predicate: Tensor, true: _Path, false: _Path) -> tuple[list[Tensor], Any]:
    _agree_on_types(true, false)
    specs = _either_specs(true.specs, false.specs)
    then, otherwise = Function([], true.outputs, true.nodes), Function([], false.outputs, false.nodes)
    return list(choose_branch(predicate, *then.captures, *otherwise.captures, true=then, false=otherwise)), specs


def cond(predicate: Any, true_fn: Callable[[], Any], false_fn: Callable[[], Any]) -> Any:
    """Each row runs only the branch that it takes."""
    predicate = convert(predicate)
    if isinstance(predicate, EagerTensor):
        return nest.map_leaves(
            lambda leaf: leaf if leaf is None else as_leaf(leaf), true_fn() if predicate else false_fn()
        )
    paths = []
    for branch in (true_fn, false_fn):
        traced = trace_subgraph(lambda _: () if (result := branch()) is None else result, ())  # noqa: B023
        paths.append(_Path(traced.function.nodes, traced.function.outputs, traced.specs))
    outputs, specs = _joined(predicate, *paths)
    return unpacked(specs, outputs)


def _infer_branch(predicate: Static, *captured: Static, true: Function, false: Function) -> tuple[Static, ...]:
    pairs = zip(true.outputs, false.outputs)
    return tuple(Static(one.dtype, either(one._static.dims, other._static.dims)) for one, other in pairs)


def _branch_rule(
    predicate: Value, *captured: Value, true: Function, false: Function, keys: Array
) -> tuple[Value, ...] | None:
    if not isinstance(predicate, np.ndarray | Rows) or np.prod(predicate.shape) != 1:
        return None
    if any(isinstance(value, Deferred) and not value.divisible for value in captured):
        return None
    taken = np.asarray(as_column(predicate, len(keys))).reshape(-1).astype(bool)
    groups, parts = (np.flatnonzero(taken), np.flatnonzero(~taken)), []
    inputs = captured[: len(true.captures)], captured[len(true.captures) :]
    for branch, arguments, rows in zip((true, false), inputs, groups):
        if len(rows) == len(keys):
            return tuple(branch.run_block(arguments, keys))
        if len(rows):
            parts.append(branch.run_block([some_rows(value, rows) for value in arguments], keys[rows]))
    return tuple(merge_values(groups, values) for values in zip(*parts))


@op(_infer_branch, _branch_rule, any_form=True, keyed=True, subgraphs=("true", "false"))
def choose_branch(predicate: Array, *captured: Array, true: Function, false: Function, key: int) -> tuple[Array, ...]:
    split = len(true.captures)
    return tuple(true.run_row(captured[:split], key) if predicate else false.run_row(captured[split:], key))


_MOST_UNROLLED = 64


@op(lambda tensor, *, row: Static(dtypes.bool_, ()))
def has_row(tensor: Array, *, row: int) -> Array:
    return np.asarray(row < len(tensor))


def _rows_of(symbol: Symbol) -> Any:
    if symbol._static.dims == ():
        raise TypeError("cannot iterate over a scalar tensor")
    length = symbol._static.dims[0] if symbol._static.dims else None
    if length is not None and length > _MOST_UNROLLED:
        scope.give_up("it loops over a long tensor")
    rows = itertools.takewhile(lambda row: has_row(symbol, row=row), itertools.count())
    return (symbol[row] for row in (rows if length is None else range(length)))


Symbol.__iter__ = _rows_of  # type: ignore[attr-defined]
