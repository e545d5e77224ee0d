"""The base of built-in transforms, and how `map` turns a list of them and of functions into stages."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import feedline as fl
from feedline._internal import Array, Column, Ragged, Row, Step, column_of, derive_seed, is_dense, properties
from feedline._internal import nodes as n
from feedline.compat._bridge import AddKeys
from feedline.compat._run import state
from feedline.compat.mindspore import _seeds
from feedline.compat.mindspore._failures import PipelineError, running
from feedline.compat.mindspore.dataset._values import from_user, to_numpy
from feedline.compat.mindspore.dataset._workers import Workers

_KEY = ""  # No MindSpore column can have this name.


@dataclass(frozen=True, eq=False)
class ArrayStep(Step):
    """A step made of `function(array)`, or with `_random` of `function(array, key)`, where `key` is the row's int."""

    function: Callable[..., Any]
    _random: bool = False

    def _apply(self, column: Column, keys: Array) -> Column:
        arguments = [map(to_numpy, column), *([keys.tolist()] if self._random else [])]
        return column_of([from_user(result) for result in map(self.function, *arguments)])

    def __repr__(self) -> str:
        return _name_of(self.function)


@dataclass(frozen=True, eq=False)
class StackStep(Step):
    """A step made of a function of like rows, stacked along a first axis. Text comes as an array of objects."""

    function: Callable[[Array], Array]
    elementwise: bool = False
    """Each value of the result depends on one value alone, so rows of unlike lengths go together too."""

    def _apply(self, column: Column, keys: Array) -> Column:
        if isinstance(column, Ragged):
            if self.elementwise:
                return Ragged.from_lengths(self.function(column.flat), column.lengths)
        elif is_dense(column):
            return self.function(column)
        return column_of([self.function(_stack_of_one(value))[0] for value in column])

    def __repr__(self) -> str:
        return _name_of(self.function)


def _name_of(function: Callable[..., Any]) -> str:
    owner = getattr(function, "__self__", function)
    return str(getattr(owner, "__name__", type(owner).__name__))


def _stack_of_one(value: Any) -> Array:
    return np.array([value], object) if isinstance(value, bytes | str) else np.asarray(value)[None]


class TensorOperation:
    """A built-in transform. It gives native `_steps`, which run over whole blocks and fuse, or overrides `_apply`."""

    _steps: Sequence[Step] | None = None
    """From one column to one."""
    _gives_pil = False
    """Its result may be a PIL image, so whatever follows it in a list is called a row at a time."""

    def _parts(self) -> Sequence[Callable[..., Any]]:
        """What it stands for in a list. `Compose` overrides this."""
        return [self]

    def _apply(self, *values: Any) -> Any:
        """The result for one row: a value, or a tuple of them."""
        assert self._steps is not None
        (value,) = values
        column = column_of([from_user(value)])
        for step in self._steps:
            column = step._apply(column, np.array([_seeds.next_key() if step._random else 0], np.uint64))
        return to_numpy(next(iter(column)))

    def __call__(self, *values: Any) -> Any:
        with running():
            return self._apply(*values)


def flattened(operations: Iterable[Callable[..., Any]]) -> list[Callable[..., Any]]:
    flat: list[Callable[..., Any]] = []
    for operation in operations:
        if not callable(operation):
            raise TypeError(f"an operation must be a transform or a function; got {operation!r:.60}")
        parts = operation._parts() if isinstance(operation, TensorOperation) else [operation]
        flat += parts if list(parts) == [operation] else flattened(parts)
    return flat


def call_in_turn(operations: Iterable[Callable[..., Any]], values: Sequence[Any]) -> tuple[Any, ...]:
    for operation in operations:
        result = operation(*values)
        values = result if isinstance(result, tuple) else (result,)
    return tuple(values)


class _RowCall:
    def __init__(self, operations: Sequence[Callable[..., Any]], inputs: Sequence[str], outputs: Sequence[str]) -> None:
        self._operations, self._inputs, self._outputs = operations, inputs, outputs
        self.__name__ = ", ".join(getattr(each, "__name__", type(each).__name__) for each in operations)

    def __call__(self, row: Row) -> Row:
        values = [to_numpy(row.pop(name)) for name in self._inputs]
        if _KEY in row:
            with _seeds.in_row(int(row.pop(_KEY))):
                results = call_in_turn(self._operations, values)
        else:
            results = call_in_turn(self._operations, values)
        if len(results) != len(self._outputs):
            raise PipelineError(
                f"map's operations gave {len(results)} values for the {len(self._outputs)} columns "
                f"{list(self._outputs)}; name them all in output_columns"
            )
        row.update(zip(self._outputs, map(from_user, results)))
        return row


def mapped(
    rows: fl.Dataset,
    operations: Sequence[Callable[..., Any]],
    inputs: Sequence[str],
    outputs: Sequence[str],
    seed: int,
    workers: Workers,
) -> fl.Dataset:
    """Runs of built-in transforms become native steps, and the rest are called on each row."""
    native, usable = [], True
    for place, operation in enumerate(operations):
        built_in = isinstance(operation, TensorOperation)
        usable = usable and not getattr(operation, "_gives_pil", False)
        one_to_one = (place > 0 or len(inputs) == 1) and (place + 1 < len(operations) or len(outputs) == 1)
        native.append(usable and built_in and one_to_one and getattr(operation, "_steps", None) is not None)
    if workers.processes and state.active() and (called := [place for place, each in enumerate(native) if not each]):
        # MindSpore's worker runs the whole list, so all its functions draw from one generator.
        native[called[0] : called[-1]] = [False] * (called[-1] - called[0])
    runs = [
        (kind, [each for _, each in run]) for kind, run in itertools.groupby(zip(native, operations), lambda x: x[0])
    ]
    for number, (is_native, run) in enumerate(runs):
        names = outputs if number + 1 == len(runs) else inputs[:1]
        if is_native:
            steps = [step for operation in run for step in getattr(operation, "_steps", ())]
            rows = rows.transform(inputs[0], *steps, seed=seed) if steps else rows
            rows = rows if names[0] == inputs[0] else rows.rename({inputs[0]: names[0]})
        else:
            if any(isinstance(operation, TensorOperation) for operation in run):
                seeds = (derive_seed("step", seed, properties.random_steps(rows._plan)),)
                rows = fl.Dataset(n.Compute(rows._plan, AddKeys(_KEY, "random keys"), seeds))
            rows = workers.map(rows, _RowCall(run, inputs, names), number // 2)
        inputs = names
    return rows
