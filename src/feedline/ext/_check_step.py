"""The contract of a step."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from feedline._columns.builder import column_of
from feedline._columns.counter_rng import mix
from feedline._columns.step import Step
from feedline.ext._comparing import Exact, pickled_copy, require, require_same, rule

_THREADS, _LEAST_ROWS = 4, 64


def check_step(step: Step, values: Sequence[Any]) -> None:
    """Test that a step of your own keeps its contract.

    Args:
        step: The step to test.
        values: Sample values of its column, one for each row.

    Raises:
        AssertionError: The step breaks a rule, which the message names.
    """
    if not isinstance(step, Step) or not len(values):
        raise TypeError("check_step takes a step, such as an instance of a RandomStep, and one or more values")
    # Each value comes with several keys, so that a rare draw has its turn.
    rows = np.arange(max(len(values), _LEAST_ROWS))
    keys, before = mix(rows, 0), repr(step)

    def run(step: Step, chosen: Any) -> list[Exact]:
        column = column_of([values[row % len(values)] for row in chosen.tolist()])
        return list(map(Exact.of, step._apply(column, keys[chosen])))

    with rule("The step must take the values"):
        expected = run(step, rows)
    with rule("The same rows must give the same results, so all random numbers must come from `random`"):
        require_same(run(step, rows), expected)
    with rule("A row's result must not depend on the rows beside it"):
        require_same([each for one in rows[:, None] for each in run(step, one)], expected)
        require_same(run(step, rows[::-1])[::-1], expected)
    with rule("Several threads must be able to use the step at once"), ThreadPoolExecutor(_THREADS) as pool:
        for found in pool.map(run, [step] * 2 * _THREADS, [rows] * 2 * _THREADS):
            require_same(found, expected)
    with rule("A pickled copy must give the same results"):
        require_same(run(copy := pickled_copy(step), rows), expected)
    with rule("The step's repr is part of a saved state, so it must be the same in every run"):
        for after in repr(step), repr(copy):
            require(after == before, f"{before} became {after}")
        require(" at 0x" not in before, f"{before} holds an address")
