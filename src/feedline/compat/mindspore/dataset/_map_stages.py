"""How `map` turns a list of transforms and functions into stages."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import feedline as fl
from feedline._internal import Row, Step, migration
from feedline.compat._run import state
from feedline.compat.mindspore import _seeds
from feedline.compat.mindspore._failures import PipelineError
from feedline.compat.mindspore.dataset._draws import ByKind, Keys, Seeding, in_turn, numbered
from feedline.compat.mindspore.dataset._operation import (
    Implementation,
    TensorOperation,
    as_released,
    call_in_turn,
    to_pil,
)
from feedline.compat.mindspore.dataset._values import from_user, to_numpy
from feedline.compat.mindspore.dataset._workers import Workers

Operations = Sequence[Callable[..., Any]]
# No MindSpore column can have these names.
_OWN_KEY, _SHARED_KEY = "", "\0"


class _Planned(NamedTuple):
    operation: Any
    native: bool
    seeding: Seeding


class _RowCall:
    def __init__(self, operations: Operations, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        self._operations, self._inputs, self._outputs = operations, inputs, outputs
        self.__name__ = ", ".join(getattr(each, "__name__", type(each).__name__) for each in operations)

    def __call__(self, row: Row) -> Row:
        values = [to_numpy(row.pop(name)) for name in self._inputs]
        own = in_turn(int(row.pop(_OWN_KEY))) if _OWN_KEY in row else None
        shared = ByKind(int(row.pop(_SHARED_KEY))) if _SHARED_KEY in row else None
        if either := own or shared:
            results = Keys(shared or either, either).run(call_in_turn, self._operations, values)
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
    rows: fl.Dataset, operations: Operations, inputs: Sequence[str], outputs: Sequence[str], seed: int, workers: Workers
) -> fl.Dataset:
    """Runs of built-in transforms become native steps, and the rest are called on each row."""
    able = _may_be_native(operations, len(inputs), len(outputs))
    native = _without_several(operations, able, inputs, outputs)
    if workers.processes and state.active() and (called := [place for place, each in enumerate(native) if not each]):
        # MindSpore's worker runs the whole list, so all its functions draw from one generator.
        native[called[0] : called[-1]] = [False] * (called[-1] - called[0])
    released = _stages(rows, _as_released(operations, able), inputs, outputs, seed, workers)
    if _seeds.chosen is not None and (not all(native) or any(map(_is_random, operations))):
        rows = fl.Dataset(numbered(rows._plan))
    if 1 < len(inputs) == len(outputs) and all(map(_is_random_in_c, operations)):
        made = _transformed(rows, inputs, list(_planned(operations, [True] * len(operations), False)), seed)
        made = made if list(inputs) == list(outputs) else made.rename(dict(zip(inputs, outputs)))
    else:
        made = _stages(rows, _planned(operations, native, workers.processes), inputs, outputs, seed, workers)
    migration.note_released_form(made._plan, released._plan)
    return made


def _may_be_native(operations: Operations, inputs: int, outputs: int) -> list[bool]:
    return [
        isinstance(operation, TensorOperation)
        and (place > 0 or inputs == 1)
        and (place + 1 < len(operations) or outputs == 1)
        and operation._steps is not None
        for place, operation in enumerate(operations)
    ]


def _is_random(operation: Any) -> bool:
    return isinstance(operation, TensorOperation) and any(step._random for step in operation._steps or ())


def _is_random_in_c(operation: Any) -> bool:
    return _is_random(operation) and operation.implementation != Implementation.PY


def _without_several(
    operations: Sequence[Any], able: list[bool], inputs: Sequence[str], outputs: Sequence[str]
) -> list[bool]:
    """A random transform may be given an image and its mask, unless steps link it to a single column."""
    return [
        able[place]
        and (len(inputs) == len(outputs) == 1 or all(able[:place]) or all(able[place:]) or not _is_random(operation))
        for place, operation in enumerate(operations)
    ]


def _planned(operations: Operations, able: list[bool], processes: bool) -> Iterator[_Planned]:
    """As in MindSpore, a transform that has both forms takes the Python one after another Python transform."""
    in_c = Seeding.OWN if _seeds.chosen is None else Seeding.SHARED
    # MindSpore seeds the processes of every map alike.
    in_python = in_c if processes else Seeding.OWN
    after_python = after_row_call = False
    stands_for_pil = False  # Whether the array so far is a PIL image in MindSpore.
    for operation, native in zip(operations, able):
        form = getattr(operation, "implementation", Implementation.C)
        python = after_python if form is None else form == Implementation.PY
        stand_in: Any = operation if native and not (python and after_row_call) else None
        if stand_in is not None and python and (stands_for_pil or stand_in._gives_pil):
            stand_in = stand_in._on_arrays()
        if stand_in is not None:
            yield _Planned(stand_in, True, in_python if python else in_c)
        else:
            for each in [to_pil] * stands_for_pil + [operation]:
                yield _Planned(each, False, in_python)
        after_row_call = stand_in is None
        # In a process, the type of the value decides.
        after_python = python or (processes and after_row_call)
        gives_pil = getattr(operation, "_gives_pil", False) or (stands_for_pil and getattr(operation, "_keeps_pil", 0))
        stands_for_pil = python and not after_row_call and bool(gives_pil)


def _as_released(operations: Operations, able: list[bool]) -> Iterator[_Planned]:
    """0.1.0 called everything on each row from the first PIL image on."""
    usable = True
    for operation, native in zip(operations, able):
        usable = usable and not getattr(operation, "_gives_pil", False)
        yield _Planned(operation, native and usable, Seeding.RELEASED)


def _stages(
    rows: fl.Dataset,
    planned: Iterator[_Planned],
    inputs: Sequence[str],
    outputs: Sequence[str],
    seed: int,
    workers: Workers,
) -> fl.Dataset:
    runs = [list(run) for _, run in itertools.groupby(planned, lambda each: each.native)]
    for number, run in enumerate(runs):
        names = outputs if number + 1 == len(runs) else inputs[:1]
        if run[0].native:
            rows = _transformed(rows, inputs[:1], run, seed)
            rows = rows if names[0] == inputs[0] else rows.rename({inputs[0]: names[0]})
        else:
            operations, seeding = [each.operation for each in run], run[0].seeding
            if seeding is not Seeding.SHARED and any(isinstance(each, TensorOperation) for each in operations):
                rows = seeding.with_keys(rows, _OWN_KEY, seed)
            # A function may call transforms too.
            if seeding is not Seeding.RELEASED and _seeds.chosen is not None:
                rows = Seeding.SHARED.with_keys(rows, _SHARED_KEY, seed)
            call = _RowCall(operations, inputs, names)
            rows = workers.map(rows, partial(as_released, call) if seeding is Seeding.RELEASED else call, number // 2)
        inputs = names
    return rows


def _steps_of(operation: TensorOperation, seeding: Seeding) -> Sequence[Step]:
    if seeding is Seeding.RELEASED:
        return operation._released_steps or ()
    return (operation._sharing_steps if seeding is Seeding.SHARED else operation._steps) or ()


def _transformed(rows: fl.Dataset, columns: Sequence[str], run: Sequence[_Planned], seed: int) -> fl.Dataset:
    """Every column gets the same draws."""
    steps = [(step, seeding) for operation, _, seeding in run for step in _steps_of(operation, seeding)]
    if not steps:
        return rows
    plan, fields = rows._plan, dict[int, dict[str, Any]]()
    for column in columns:
        nodes: list[Any] = list(rows.transform(column, *(step for step, _ in steps), seed=seed)._plan.walk())
        for place, (node, (step, seeding)) in enumerate(zip(nodes[-len(steps) :], steps)):
            own = fields.setdefault(place, seeding.fields(plan, seed) if step._random else {})
            plan = dataclasses.replace(node, input=plan, **own)
    return fl.Dataset(plan)
