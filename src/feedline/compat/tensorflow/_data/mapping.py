"""Running a user's function on a dataset's elements: over whole blocks if it can be traced, else on each row."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import feedline as fl
from feedline._columns.block import Block, Row
from feedline._columns.column import Array, Column, Ragged, copy_column, is_loose
from feedline._columns.schema import NUMBER_TYPES, Field, type_string
from feedline._columns.step import BlockStep
from feedline._plan import nodes as n
from feedline.compat.tensorflow._data import elements
from feedline.compat.tensorflow._graph import nest, scope
from feedline.compat.tensorflow._graph.freezing import frozen
from feedline.compat.tensorflow._graph.function import Function
from feedline.compat.tensorflow._graph.tensor import Tensor
from feedline.compat.tensorflow._graph.tracing import NotTraced, trace
from feedline.compat.tensorflow._graph.values import Deferred, as_column, from_column

_KEY = "key"
_WORTH_FILLING_BYTES = 16 << 10


class ElementFunction:
    """A function from an element to an element, fixed as it stands now."""

    def __init__(self, function: Callable[..., Any], specs: Any, *, keep_input: bool = False) -> None:
        """With `keep_input`, the result is (element, the function's result)."""
        if not callable(function):
            raise TypeError(f"expected a function; got {function!r:.60}")
        self.name = getattr(function, "__name__", type(function).__name__)
        self._function, self._keep_input, self._read = function, keep_input, elements.Reader(specs)
        self._seed = scope.next_key()
        self.traced: Function | None = None
        self.reason = ""
        try:
            traced = trace(self._call, specs)
            self.traced, self.specs = traced.function, traced.specs
            # Its random operations bring their own salts, so that one with a seed is repeatable.
            self._seed = 0
        except NotTraced as error:
            self._function, self.reason, self.specs = frozen(function), str(error), error.specs

    @property
    def captures(self) -> Sequence[Tensor]:
        return self.traced.captures if self.traced else ()

    @property
    def random(self) -> bool:
        return self.traced is None or self.traced.keyed

    def _call(self, element: Any) -> Any:
        result = self._function(*elements.arguments(element))
        result = elements.normalized(tuple(result) if isinstance(result, list) else () if result is None else result)
        return (element, result) if self._keep_input else result

    def specs_from(self, rows: fl.Dataset) -> Any:
        """The result's types, where tracing told nothing, from the first element."""
        for row in rows.epoch(0):
            with scope.eagerly(self._seed):
                found = elements.specs_of(self._call(self._read(row)))
            return nest.map_leaves(_rank_only, found)
        raise ValueError(f"cannot tell what {self.name} gives: {self.reason}, and the dataset is empty")

    def applied(self, rows: fl.Dataset, captured: Sequence[Array] = (), workers: int | None = None) -> fl.Dataset:
        if self.traced is not None and not self.traced.has_effects:
            return fl.Dataset(n.Compute(rows._plan, _OnBlocks(self.name, self.traced, captured), (self._seed,)))

        def on_row(row: Row) -> Row:
            key = int(row[_KEY])
            if self.traced is not None:
                return elements.to_row(self.traced.run_row([*self._read.arrays(row), *captured], key))
            with scope.eagerly(key):
                return elements.row_of(self._call(self._read(row)))

        why = "it has side effects, such as a py_function" if self.traced else f"it cannot be traced: {self.reason}"
        on_row.__name__ = f"{self.name}, on each row as {why}"
        return fl.Dataset(n.Compute(rows._plan, _WithKeys(), (self._seed,))).map(on_row, workers=workers)


def _rank_only(spec: Any) -> Any:
    """One element says nothing of the sizes of the others."""
    shape = getattr(spec, "shape", None)
    return spec if not shape else spec._either(type(spec)([None] * len(shape), spec.dtype))


class _WithKeys(BlockStep):
    random = True

    def apply(self, block: Block, keys: Array, out: Mapping[str, Array]) -> dict[str, Column]:
        return {**block.columns, _KEY: keys}

    def __repr__(self) -> str:
        return "a random key for each row"


class _OnBlocks(BlockStep):
    def __init__(self, name: str, function: Function, captured: Sequence[Array]) -> None:
        self._name, self._function, self._captured, self.random = name, function, captured, function.keyed
        self._inputs, self._outputs = elements.names(len(function.parameters)), elements.names(len(function.outputs))
        self.least_row_bytes = sum((each.shape.num_elements() or 0) * each.dtype.size for each in function.outputs)
        self.fixed = {
            name: Field(type_string(tensor.dtype.name, tensor.shape.as_list()))
            for name, tensor in zip(self._outputs, function.outputs)
            if tensor.dtype.name in NUMBER_TYPES
            and (tensor.shape.num_elements() or 0) * tensor.dtype.size >= _WORTH_FILLING_BYTES
            and not any(tensor is parameter for parameter in function.parameters)
        }

    def apply(self, block: Block, keys: Array, out: Mapping[str, Array]) -> dict[str, Column]:
        arguments = [from_column(block.columns[name]) for name in self._inputs]
        columns: dict[str, Column] = {}
        for name, value in zip(self._outputs, self._function.run_block([*arguments, *self._captured], keys)):
            if isinstance(value, Deferred) and name in out:
                value.fill(out[name])
                columns[name] = out[name]
                continue
            column = as_column(value, len(block))
            if name in out and isinstance(column, np.ndarray) and column.shape == out[name].shape:
                out[name][...] = column
                column = out[name]
            columns[name] = column if _is_own(column, columns) else copy_column(column)
        return columns

    def __repr__(self) -> str:
        looping = ", ".join(self._function.looping())
        return f"{self._name}, traced" + (f"; {looping} loop over the rows" if looping else "")


def _is_own(column: Column, others: Mapping[str, Column]) -> bool:
    """Whether it can be handed on as it is: writable, compact, and sharing no memory with the other columns."""
    array = column.values if isinstance(column, Ragged) else column
    arrays = (each.values if isinstance(each, Ragged) else each for each in others.values())
    if is_loose(column):
        return all(isinstance(value, bytes) for value in array)
    return array.flags.writeable and array.flags.c_contiguous and not any(np.may_share_memory(array, a) for a in arrays)
