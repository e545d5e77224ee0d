"""Random steps that users write."""

from __future__ import annotations

import abc
import math
from collections import defaultdict
from typing import Any

import numpy as np

from feedline._columns import counter_rng
from feedline._columns.builder import column_of
from feedline._columns.column import Array, Column, concat_columns, is_object_column, take_rows
from feedline._columns.step import Step
from feedline._formats.memory.source import as_column
from feedline.errors import InvalidValueError, SchemaError

Shape = int | tuple[int, ...]


class RowRandom:
    """Random numbers for some rows. Each call gives new ones, as an array of `shape` for each row.

    A row's numbers depend only on the seed, the epoch, the row, and how many calls came before.
    """

    def __init__(self, keys: Array) -> None:
        self._keys, self._calls = keys, 0

    def _next_keys(self, shape: Shape) -> Array:
        axes = shape if isinstance(shape, tuple) else (shape,)
        self._calls += 1
        keys = counter_rng.mix(self._keys, self._calls)[:, None]
        return counter_rng.mix(keys, np.arange(math.prod(axes))).reshape(len(keys), *axes)

    def uniform(self, low: float | Array = 0.0, high: float | Array = 1.0, shape: Shape = ()) -> Array:
        """Draw float64 numbers from a uniform distribution.

        Args:
            low: The smallest value.
            high: The end of the range.
            shape: The shape of each row's array of numbers. By default, each row gets one number.
        """
        return low + (high - low) * counter_rng.uniform(self._next_keys(shape), 0)

    def integers(self, low: int | Array, high: int | Array, shape: Shape = ()) -> Array:
        """Draw int64 numbers from a uniform distribution.

        Args:
            low: The smallest value.
            high: The end of the range, which is not included.
            shape: The shape of each row's array of numbers. By default, each row gets one number.
        """
        if np.any(high <= low):
            raise InvalidValueError(f"high must be greater than low; got {low} and {high}")
        return low + counter_rng.below(self._next_keys(shape), 0, high - low)

    def normal(self, mean: float | Array = 0.0, std: float | Array = 1.0, shape: Shape = ()) -> Array:
        """Draw float64 numbers from a normal distribution, by the Box-Muller transform.

        Args:
            mean: The distribution's mean.
            std: Its standard deviation.
            shape: The shape of each row's array of numbers. By default, each row gets one number.
        """
        radius = np.sqrt(-2 * np.log1p(-self.uniform(shape=shape)))
        return np.asarray(mean + std * radius * np.cos(self.uniform(0, 2 * math.pi, shape)))

    def generators(self) -> list[np.random.Generator]:
        """A NumPy generator for each row, for any other draws. Making them is slow beside the other methods."""
        return list(map(np.random.default_rng, self._next_keys(()).tolist()))


class RandomStep(Step):
    """A step for `Dataset.transform` that runs on all cores, draws anew in each epoch, and resumes exactly.

    Subclass it and write `apply`. Its attributes are its arguments: a saved state must agree with their `repr`.
    """

    _random = _takes_single_rows = True

    @abc.abstractmethod
    def apply(self, values: Array, random: RowRandom) -> Any:
        """Return an array or a list with a new value for each row. Several threads call this at once.

        A row's result must not depend on the rows beside it.

        Args:
            values: A read-only array with the rows along its first axis. Rows that differ in shape come in separate
                calls, and text comes as an array of objects.
            random: The random numbers of these rows.
        """

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"

    def _apply(self, column: Column, keys: Array) -> Column:
        if isinstance(column, np.ndarray) and not is_object_column(column):
            return self._apply_to_alike(column, keys)
        values = list(column)
        groups = defaultdict(list)
        for row, value in enumerate(values):
            groups[(value.dtype, value.shape) if isinstance(value, np.ndarray | np.generic) else None].append(row)
        results = [
            self._apply_to_alike(np.asarray(column_of([values[row] for row in rows])), keys[rows])
            for rows in groups.values()
        ]
        return take_rows(concat_columns(results), np.argsort(np.concatenate(list(groups.values()))))

    def _apply_to_alike(self, values: Array, keys: Array) -> Column:
        # After an error the engine tries the same rows again, so they must be as they were.
        values = values.view()
        values.flags.writeable = False
        result = as_column(f"{type(self).__name__}.apply()", self.apply(values, RowRandom(keys)))
        if len(result) != len(values):
            raise SchemaError(f"{type(self).__name__}.apply gave {len(result)} values for {len(values)} rows")
        return np.require(result, requirements=["C", "W"]) if isinstance(result, np.ndarray) else result
