"""Running a user's function on a dataset's elements: over whole blocks if it can be traced, else on each row."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

import feedline as fl
from feedline._internal import (
    NUMBER_TYPES,
    Array,
    BlockStep,
    Column,
    Ragged,
    Row,
    Stored,
    copy_column,
    is_object_column,
    settings,
    type_string,
)
from feedline._internal import nodes as n
from feedline.compat._bridge import AddKeys
from feedline.compat._splitting import Lineage
from feedline.compat.tensorflow._data import elements
from feedline.compat.tensorflow._data.base import AUTOTUNE, DatasetNode, DatasetSpec, Name, positive, tokens_in
from feedline.compat.tensorflow._data.rewrites import with_packed_records
from feedline.compat.tensorflow._graph import nest, scope
from feedline.compat.tensorflow._graph.closure_capture import frozen
from feedline.compat.tensorflow._graph.function import Function
from feedline.compat.tensorflow._graph.packed_strings import PackedStrings, from_stored
from feedline.compat.tensorflow._graph.shapes import TensorSpec
from feedline.compat.tensorflow._graph.tensor import Tensor
from feedline.compat.tensorflow._graph.tracing import NotTraced, adopted, trace
from feedline.compat.tensorflow._graph.values import Deferred, Value, as_column
from feedline.compat.tensorflow._ops.control import has_loop
from feedline.compat.tensorflow._ops.records import PackedRecords, parse_records
from feedline.ext import Block

_KEY = "key"
_WORTH_FILLING_BYTES = 16 << 10
_ROWS_FOR_A_LOOP, _ROWS_FOR_BRANCHES = 128, 12


def mapped(
    dataset: DatasetNode,
    map_func: Callable[..., Any],
    num_parallel_calls: Any = None,
    deterministic: bool | None = None,
    synchronous: bool | None = None,
    use_unbounded_threadpool: bool = False,
    name: Name = None,
) -> DatasetNode:
    function = ElementFunction(map_func, dataset.element_spec)
    calls = positive("num_parallel_calls", 1 if num_parallel_calls is None else num_parallel_calls, AUTOTUNE)

    def make(rows: fl.Dataset, calls: Array, *captured: Array) -> fl.Dataset:
        workers = settings.threads if calls == AUTOTUNE else int(calls)
        return function.applied(rows, captured, workers if workers > 1 else None)

    kind = "Map" if num_parallel_calls is None else "ParallelMap"
    specs = function.specs if function.specs is not None else lambda: function.specs_on(dataset)
    lineage = function.lineage(dataset)
    return dataset._then(kind, make, calls, *function.captures, specs=specs, lineage=lineage, **function.traits)


class ElementFunction:
    """A function from an element to an element, fixed as it stands now."""

    def __init__(self, function: Callable[..., Any], specs: Any, *, keep_input: bool = False) -> None:
        """With `keep_input`, the result is (element, the function's result)."""
        if not callable(function):
            raise TypeError(f"expected a function; got {function!r:.60}")
        self.name = getattr(function, "__name__", type(function).__name__)
        self._function, self._keep_input, self._read = function, keep_input, elements.reader(specs)
        self._width, self._seed = len(nest.flatten(specs)), scope.next_salt()
        self.traced: Function | None = None
        self.reason, keys, token = "", scope.unseeded_keys(), self._seed
        try:
            with (scope.thread.watch or contextlib.nullcontext)():
                traced = trace(self._call, specs)
            self.traced, self.specs = traced.function, traced.specs
            # Its random operations bring their own salts, so that one with a seed is repeatable.
            self._seed = 0
        except NotTraced as error:
            if scope.thread.recorder is not None:
                # It may use the symbols of the function that is being traced, which then needs their values too.
                scope.give_up(str(error))
            self._function, self.reason, self.specs = frozen(function), str(error), error.specs
            if self.specs is not None and not error.sampled_widely:
                self.specs = nest.map_leaves(loosened, self.specs)
            if self.specs is not None and keep_input:
                self.specs = specs, self.specs[1]
        self._unseeded = token if scope.unseeded_keys() > (keys if self.traced else 0) else None

    @property
    def captures(self) -> Sequence[Tensor]:
        return self.traced.captures if self.traced else ()

    @property
    def random(self) -> bool:
        return self.traced is None or self.traced.keyed

    @property
    def traits(self) -> dict[str, Any]:
        """Those of a stage that calls it."""
        tokens: list[Hashable] = [] if self._unseeded is None else [self._unseeded]
        for node in self.traced.nodes if self.traced else ():
            tokens += [*tokens_in(node.inputs), *getattr(node.attributes.get("node"), "_tokens", ())]
        return {"random": self.random, "tokens": [*tokens, *tokens_in(self.traced.outputs if self.traced else ())]}

    def lineage(self, dataset: DatasetNode) -> Lineage:
        """A function that gives reshuffled datasets, as for `flat_map`, brings an order of its own."""
        inner = (node.attributes.get("node") for node in (self.traced.nodes if self.traced else ()))
        reshuffles = any(each is not None and each._lineage.places for each in inner)
        return dataset._lineage.shuffled() if reshuffles else dataset._lineage

    def _call(self, element: Any) -> Any:
        result = self._function(*elements.arguments(element))
        result = elements.normalized(tuple(result) if isinstance(result, list) else result)
        return (elements.normalized(element), result) if self._keep_input else result

    def require(self, spec: TensorSpec, what: str) -> None:
        """For a function that keeps its input."""
        if self.specs is not None and not (
            isinstance(found := self.specs[1], TensorSpec) and spec.is_compatible_with(found)
        ):
            raise ValueError(f"{what} must return a scalar of {spec.dtype!r}; it returns {self.specs[1]}")

    def specs_on(self, dataset: DatasetNode, argument: Callable[[Any], Any] = lambda element: element) -> Any:
        """The result's types. Where tracing told nothing, they come from the first element."""
        if self.specs is None:
            row = next(iter(dataset._now().native().epoch(0)), None)
            if row is None:
                raise ValueError(f"cannot tell what {self.name} gives: {self.reason}, and the dataset is empty")
            with scope.eagerly(self._seed):
                found = elements.specs_of(self._call(argument(elements.reader(dataset.element_spec)(row))))
            self.specs = nest.map_leaves(loosened, found)
        return self.specs

    def on_row(self, arrays: Sequence[Array], captured: Sequence[Array], key: int) -> list[Array]:
        if self.traced is not None:
            return self.traced.run_row([*arrays, *captured], key)
        with scope.eagerly(key, as_traced=True):
            results = elements.tensors_of(self._call(self._read(elements.to_row(arrays))))
        if self.specs is not None:
            results = list(map(self._as_declared, results, nest.flatten(self.specs)))
        return [tensor.array for tensor in results]

    def _as_declared(self, tensor: Tensor, spec: Any) -> Tensor:
        if isinstance(spec, TensorSpec):
            tensor = adopted(tensor, spec.dtype)
            if tensor.dtype is not spec.dtype:
                raise TypeError(f"{self.name} gives both {spec.dtype!r} and {tensor.dtype!r}; use tf.cast")
        return tensor

    def applied(self, rows: fl.Dataset, captured: Sequence[Array] = (), workers: int | None = None) -> fl.Dataset:
        if self.traced is not None and not self.traced.has_effects:
            parses = any(node.op is parse_records for node in self.traced.nodes)
            packed = with_packed_records(rows._plan) if parses else None
            step = _OnBlocks(self.name, self.traced, captured, packed=packed is not None)
            step.unseeded = self._unseeded
            return fl.Dataset(n.Compute(rows._plan if packed is None else packed, step, (self._seed,)))

        def on_row(row: Row) -> Row:
            return elements.to_row(self.on_row(elements.arrays_of(row, self._width), captured, int(row[_KEY])))

        why = "it has side effects, such as a py_function" if self.traced else f"it cannot be traced: {self.reason}"
        on_row.__name__ = f"{self.name}, on each row as {why}"
        keyed = n.Compute(rows._plan, AddKeys(_KEY, "a random key for each row", self._unseeded), (self._seed,))
        return fl.Dataset(keyed).map(on_row, workers=workers)


def split_off(block: Block) -> tuple[Block, Array]:
    """The elements, and the scalar for each, that a function which keeps its input has given."""
    columns = dict(block.columns)
    last = columns.pop(str(len(columns) - 1))
    scalars = np.array(list(last)) if is_object_column(last) else np.asarray(last)
    return block.with_columns(columns), scalars.reshape(len(block))


def loosened(spec: Any) -> Any:
    """Only the rank: some elements say nothing of the sizes of the others."""
    if isinstance(spec, DatasetSpec):
        return DatasetSpec(nest.map_leaves(loosened, spec.element_spec))
    return TensorSpec([None] * len(spec.shape), spec.dtype) if isinstance(spec, TensorSpec) and spec.shape else spec


class _OnBlocks(BlockStep):
    unseeded: int | None = None

    def __init__(self, name: str, function: Function, captured: Sequence[Array], *, packed: bool = False) -> None:
        self._packed = packed
        self._name, self._function, self._captured, self.random = name, function, captured, function.keyed
        self._inputs, self._outputs = elements.names(len(function.parameters)), elements.names(len(function.outputs))
        # Each branch that some row takes costs its calls, so two rows take twice as long as one, but many do not.
        branches = any(node.op.subgraphs for node in function.nodes)
        self.fewest_rows = _ROWS_FOR_A_LOOP if has_loop(function) else _ROWS_FOR_BRANCHES if branches else 1
        self.least_row_bytes = sum((each.shape.num_elements() or 0) * each.dtype.size for each in function.outputs)
        self.fixed = {
            name: fl.Field(type_string(tensor.dtype.name, tensor.shape.as_list()))
            for name, tensor in zip(self._outputs, function.outputs)
            if tensor.dtype.name in NUMBER_TYPES
            and (tensor.shape.num_elements() or 0) * tensor.dtype.size >= _WORTH_FILLING_BYTES
            and not any(tensor is parameter for parameter in function.parameters)
        }

    def apply(self, block: Block, keys: Array, out: Mapping[str, Array]) -> dict[str, Stored]:
        if self._packed:
            arguments: list[Value] = [PackedRecords.of(block.columns[name]) for name in self._inputs]
        else:
            arguments = [from_stored(block.stored[name]) for name in self._inputs]
        columns: dict[str, Stored] = {}
        handed_on: dict[int, list[Array]] = {}
        for name, value in zip(self._outputs, self._function.run_block([*arguments, *self._captured], keys)):
            if isinstance(value, PackedStrings):
                columns[name] = value.text.with_spans(value.spans.copy())
                continue
            if isinstance(value, Deferred) and name in out:
                value.fill(out[name])
                columns[name] = out[name]
                continue
            column = as_column(value, len(block))
            if name in out and isinstance(column, np.ndarray) and column.shape == out[name].shape:
                out[name][...] = column
                column = out[name]
            columns[name] = column if _is_own(column, handed_on) else copy_column(column)
        return columns

    def __repr__(self) -> str:
        looping = ", ".join(self._function.looping())
        return f"{self._name}, traced" + (f"; {looping} loop over the rows" if looping else "")


def _is_own(column: Column, handed_on: dict[int, list[Array]]) -> bool:
    """Whether it can be handed on as it is: writable, compact, and sharing no memory with the other columns.

    `handed_on` has those by the id of their memory's owner, as a table may have hundreds. This one is added.
    """
    array = column.values if isinstance(column, Ragged) else column
    if is_object_column(column):
        return set(map(type, array.tolist())) <= {bytes}
    owner: Any = array
    while getattr(owner, "base", None) is not None:
        owner = owner.base
    others = handed_on.setdefault(id(owner), [])
    if (
        own := array.flags.writeable
        and array.flags.c_contiguous
        and not any(np.may_share_memory(array, a) for a in others)
    ):
        others.append(array)
    return own
