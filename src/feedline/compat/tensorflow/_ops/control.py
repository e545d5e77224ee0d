"""Branches and loops. On eager tensors they are Python's own; in a trace each row goes its own way."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from feedline._internal import Array, mix
from feedline.compat.tensorflow._graph import nest, scope, tracing
from feedline.compat.tensorflow._graph.function import Function
from feedline.compat.tensorflow._graph.op_registry import convert, op, with_row_axis
from feedline.compat.tensorflow._graph.shapes import TensorSpec, TypeSpec, merged
from feedline.compat.tensorflow._graph.tensor import EagerTensor, Static, Tensor
from feedline.compat.tensorflow._graph.tracing import as_leaf, unpacked
from feedline.compat.tensorflow._graph.values import (
    Deferred,
    Rows,
    Value,
    as_column,
    from_column,
    merge_rows,
    some_rows,
)
from feedline.compat.tensorflow._ops.casting import cast
from feedline.compat.tensorflow._ops.checks import assert_less_equal

__all__ = ["case", "cond", "map_fn", "switch_case", "vectorized_map", "while_loop"]

# A turn of a loop costs about as much over a block as for this many rows on their own.
_FEWEST_ROWS_TOGETHER = 8


def _branch(pred: Any, true_fn: Any, false_fn: Any) -> Any:
    return tracing.cond(pred, true_fn, false_fn) if scope.symbolic() else true_fn() if pred else false_fn()


def cond(pred: Any, true_fn: Any = None, false_fn: Any = None, name: str | None = None) -> Any:
    if not (callable(true_fn) and callable(false_fn)):
        raise TypeError("true_fn and false_fn must be functions")
    result = _branch(pred, true_fn, false_fn)
    return result[0] if type(result) in (list, tuple) and len(result) == 1 else result


def case(
    pred_fn_pairs: Any, default: Any = None, exclusive: bool = False, strict: bool = False, name: str = "case"
) -> Any:
    """The first branch whose predicate holds. With no default, the last branch serves as one."""
    pairs = list(pred_fn_pairs)
    if exclusive:
        assert_less_equal(sum(cast(pred, "int32") for pred, _ in pairs), 1, "more than one case is true")
    chosen = default or pairs.pop()[1]
    for pred, branch in reversed(pairs):
        chosen = functools.partial(_branch if strict else cond, pred, branch, chosen)
    return chosen()


def switch_case(branch_index: Any, branch_fns: Any, default: Any = None, name: str = "switch_case") -> Any:
    """An index out of range takes the default, or else the last branch."""
    is_list = not isinstance(branch_fns, dict) and all(map(callable, branch_fns))
    branches = dict(enumerate(branch_fns) if is_list else branch_fns)
    if not branches or sorted(branches) != list(range(len(branches))):
        raise ValueError(f"branches must be numbered 0, 1, 2 and so on; got {sorted(branches)}")
    index: Any = convert(branch_index)
    pairs = [(index <= number, branches[number]) for number in range(len(branches))]
    fallback = default or pairs[-1][1]
    return case([(index < 0, fallback), *pairs], fallback, strict=True)


def _salted(key: int, salts: int | Array) -> Array:
    return mix(np.array([key], np.uint64), salts)


def _loop_inputs(values: Sequence[Any], test: Function, body: Function) -> tuple[list[Any], list[Any], list[Any]]:
    """The variables, and what the test and the body capture."""
    first, second = len(body.parameters), len(body.parameters) + len(test.captures)
    return list(values[:first]), list(values[first:second]), list(values[second:])


def _loop_rule(*values: Value, test: Function, body: Function, keys: Array) -> tuple[Value, ...] | None:
    if len(keys) < _FEWEST_ROWS_TOGETHER or any(isinstance(value, Deferred) for value in values):
        return None
    state, for_test, for_body = _loop_inputs(values, test, body)
    rows, ended_rows, ended = np.arange(len(keys)), [], []
    for turn in itertools.count(0, 2):
        [verdict] = test.run_block([*state, *for_test], mix(keys[rows], turn))
        going = np.array(list(map(bool, as_column(verdict, len(rows)))))
        if not going.all():
            done, rest = np.flatnonzero(~going), np.flatnonzero(going)
            ended_rows.append(rows[done])
            ended.append([as_column(some_rows(value, done), len(done)) for value in state])
            if not len(rows := rows[rest]):
                break
            state, for_test, for_body = ([some_rows(v, rest) for v in part] for part in (state, for_test, for_body))
        state = body.run_block([*state, *for_body], mix(keys[rows], turn + 1))
    return merge_rows(ended_rows, ended)


def _infer_loop(*values: Static, test: Function, body: Function) -> tuple[Static, ...]:
    return tuple(parameter._static for parameter in body.parameters)


@op(_infer_loop, _loop_rule, any_form=True, keyed=True, subgraphs=("test", "body"))
def _while_loop(*values: Array, test: Function, body: Function, key: int) -> tuple[Array, ...]:
    state, for_test, for_body = _loop_inputs(values, test, body)
    keys = (
        (int(_salted(key, turn)[0]) for turn in itertools.count()) if test.draws or body.draws else itertools.repeat(0)
    )
    while test.run_row([*state, *for_test], next(keys))[0]:
        state = body.run_row([*state, *for_body], next(keys))
    return tuple(state)


def has_loop(function: Function) -> bool:
    inner = (node.attributes[name] for node in function.nodes for name in node.op.subgraphs)
    return any(node.op is _while_loop for node in function.nodes) or any(map(has_loop, inner))


def _loop(test: Callable[[Any], Any], step: Callable[[Any], Any], state: list[Any]) -> list[Any]:
    if not scope.symbolic():
        while test(state):
            state = step(state)
        return state
    # Sizes that the body changes become unknown, which makes shape invariants needless.
    specs = [leaf._spec for leaf in state]
    body = tracing.trace_subgraph(step, specs)
    while (wider := [before._either(after) for before, after in zip(specs, body.specs)]) != specs:
        specs, body = wider, tracing.trace_subgraph(step, wider)
    check = tracing.trace_subgraph(test, specs).function
    inputs = (*(leaf._packed() for leaf in state), *check.captures, *body.function.captures)
    return list(unpacked(specs, _while_loop(*inputs, test=check, body=body.function)))


def while_loop(
    cond: Any,
    body: Any,
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    maximum_iterations: Any = None,
    name: str | None = None,
) -> Any:
    variables = loop_vars if isinstance(loop_vars, list | tuple) else [loop_vars]

    def test(state: list[Any]) -> Any:
        going = convert(cond(*nest.pack(variables, state[1:])))
        return going if maximum_iterations is None else going & (state[0] < maximum_iterations)

    def step(state: list[Any]) -> list[Any]:
        leaves = nest.flatten(body(*nest.pack(variables, state[1:])))
        if len(leaves) != len(state) - 1:
            raise ValueError(f"the body gives {len(leaves)} values for {len(state) - 1} loop variables")
        pairs = zip([state[0] + 1, *leaves], state)
        return [new if hasattr(new, "_packed") else convert(new, hint=old.dtype) for new, old in pairs]

    turns = convert(0, getattr(maximum_iterations, "dtype", None))
    return nest.pack(loop_vars, _loop(test, step, [turns, *map(as_leaf, nest.flatten(variables))])[1:])


def _infer_map(*values: Static, body: Function) -> tuple[Static, ...]:
    lengths = ((value.dims or (None,))[:1] for value in values[: len(body.parameters)])
    length = functools.reduce(merged, lengths, None) or (None,)
    statics = (output._static for output in body.outputs)
    return tuple(Static(each.dtype, None if each.dims is None else length + each.dims) for each in statics)


def _map_rule(*values: Array | Rows, body: Function, keys: Array) -> tuple[Rows, ...] | None:
    """The items of all the rows make one block."""
    count = len(body.parameters)
    lengths = {value.shape[:1] for value in values[:count]}
    if len(lengths) != 1 or lengths & {(), (0,)} or body.has_effects:
        return None
    [(length,)] = lengths
    items = [
        Rows(each.reshape(len(keys) * length, *each.shape[2:]))
        for each in with_row_axis(Rows(keys), *values[:count])[1:]
    ]
    captured = [some_rows(value, np.arange(len(keys)).repeat(length)) for value in values[count:]]
    results = body.run_block([*items, *captured], mix(keys[:, None], np.arange(length)).ravel())
    even = [from_column(as_column(result, len(keys) * length)) for result in results]
    columns = [each.data for each in even if isinstance(each, Rows)]
    if len(columns) < len(even):
        return None
    return tuple(Rows(column.reshape(len(keys), length, *column.shape[1:])) for column in columns)


@op(_infer_map, _map_rule, keyed=True, subgraphs=("body",))
def _map_fn(*values: Array, body: Function, key: int) -> tuple[Array, ...]:
    items, captured = values[: len(body.parameters)], values[len(body.parameters) :]
    if len(set(map(len, items))) != 1:
        raise ValueError(f"map_fn needs tensors of one length; got {list(map(len, items))}")
    keys = _salted(key, np.arange(len(items[0]))).tolist()
    results = [body.run_row([*(each[row, ...] for each in items), *captured], key) for row, key in enumerate(keys)]
    if not results:
        statics = (output._static for output in body.outputs)
        return tuple(np.empty([0, *(size or 0 for size in each.dims or ())], each.dtype.numpy) for each in statics)
    return tuple(map(np.stack, zip(*results)))


def _stacked(kind: Any, values: list[Any]) -> Any:
    if isinstance(kind, TypeSpec) and not isinstance(kind, TensorSpec):
        return kind._stack(values)
    return convert(values, getattr(kind, "dtype", kind))


def map_fn(
    fn: Any,
    elems: Any,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    name: str | None = None,
    fn_output_signature: Any = None,
) -> Any:
    """`fn` of each slice along the first axis, stacked."""
    elems, signature = nest.map_leaves(as_leaf, elems), dtype if fn_output_signature is None else fn_output_signature
    leaves = nest.flatten(elems)
    kinds = [kind for kind in nest.flatten(signature) if isinstance(kind, TypeSpec)]

    def typed(item: Any) -> Any:
        result = fn(item)
        if signature is None:
            return result
        pairs = zip(nest.flatten(result), nest.flatten(signature), strict=True)
        dtypes_of = ((leaf, getattr(kind, "dtype", kind)) for leaf, kind in pairs)
        return nest.pack(signature, [x if hasattr(x, "_packed") else convert(x, kind) for x, kind in dtypes_of])

    if all(isinstance(each, Tensor | TensorSpec) for each in (*leaves, *kinds)):
        if scope.symbolic() or not len(leaves[0]):
            body = tracing.trace_subgraph(typed, nest.map_leaves(lambda leaf: leaf._spec._unbatch(), elems))
            return nest.pack(body.specs, _map_fn(*leaves, *body.function.captures, body=body.function))
    elif scope.symbolic():
        scope.give_up("it uses map_fn with ragged or sparse tensors")
    rows = (leaf if isinstance(leaf, EagerTensor) else leaf._spec._unstack(leaf) for leaf in leaves)
    results = [nest.map_leaves(as_leaf, typed(nest.pack(elems, items))) for items in zip(*rows, strict=True)]
    outline = nest.map_leaves(lambda leaf: leaf._spec, results[0]) if signature is None else signature
    columns = [[nest.flatten(result)[position] for result in results] for position in range(len(nest.flatten(outline)))]
    return nest.pack(outline, map(_stacked, nest.flatten(outline), columns))


def vectorized_map(fn: Any, elems: Any, fallback_to_while_loop: bool = True, warn: bool = True) -> Any:
    return map_fn(fn, elems)
