"""A step after `batch`, which works on each row of a batch."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline._columns.column import Array, Column, concat_columns, copy_column, object_column, offsets_of, spans
from feedline._columns.counter_rng import mix
from feedline._columns.ragged import Ragged
from feedline._columns.ragged_batch import holds_ragged, join_rows, rows_of
from feedline._columns.schema import Field, type_string
from feedline._columns.step import Step
from feedline.errors import FeedlineError, SchemaError


class BatchAxis(NamedTuple):
    size: int
    """The most rows that a batch has, or 0 if rows may be anything by now."""
    certain: bool = True
    """False after user code, which may have merged a batch's rows or taken them apart."""


def per_row(step: Step, axes: Sequence[BatchAxis], *, last: bool) -> Step:
    """The step for a column with these batch axes. Unless it is the `last`, a later one may even out its results."""
    if not step._takes_single_rows:
        return step
    for inner, axis in enumerate(reversed(axes)):
        step = _EachRow(step, axis, inner, last)
    return step


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class _EachRow(Step):
    step: Step
    axis: BatchAxis
    inner_axes: int
    """How many more batch axes follow this one."""
    last: bool

    @property
    def _random(self) -> bool:  # type: ignore[override]
        return self.step._random

    @property
    def _unbatched(self) -> Step:
        return self.step._unbatched

    def _apply(self, column: Column, keys: Array) -> Column:
        if isinstance(column, np.ndarray) and column.ndim > 2 and column.size and not column.dtype.hasobject:
            return self._on_stacked(column, keys) if self._holds_rows(column[0]) else self.step._apply(column, keys)
        values = list(column)
        split = set(map(self._holds_rows, values))
        if split != {True}:
            if True not in split:
                return self.step._apply(column, keys)
            return concat_columns(
                [self._apply(column[at : at + 1], keys[..., at : at + 1]) for at in range(len(values))]
            )
        batches = list(map(rows_of, values))
        lengths = np.array(list(map(len, batches)))
        keys = mix(np.repeat(keys, lengths, axis=-1), spans(0 * lengths, lengths))
        rows = self._on_rows(concat_columns(batches), keys, name_row=len(batches) == 1)
        return self._as_batches(rows, lengths, column)

    def _on_stacked(self, batches: Array, keys: Array) -> Column:
        count, size, *shape = batches.shape
        keys = mix(keys[..., np.newaxis], np.arange(size)).reshape(*keys.shape[:-1], -1)
        rows = self._on_rows(batches.reshape(-1, *shape), keys, name_row=count == 1)
        return self._as_batches(rows, np.full(count, size), batches)

    def _as_batches(self, rows: Column, lengths: Array, given: Column) -> Column:
        even = (lengths == lengths[0]).all() and not holds_ragged(given)
        if isinstance(rows, np.ndarray) and rows.ndim > 1 and even:
            return rows.reshape(len(lengths), lengths[0], *rows.shape[1:])
        ends = offsets_of(lengths).tolist()
        return object_column(
            self._rejoined(rows[start:stop]) if isinstance(value, Ragged) else self._stacked(rows[start:stop])
            for value, (start, stop) in zip(given, itertools.pairwise(ends))
        )

    def _holds_rows(self, value: Any) -> bool:
        if not isinstance(value, np.ndarray):
            return isinstance(value, list | Ragged)
        if value.dtype.hasobject:
            # A row of a TFRecord without a schema holds its value in a list of one.
            return bool(self.axis.size) or value.shape != (1,)
        return self._unbatched._is_batch(value.shape[self.inner_axes :], self.axis.size, self.axis.certain)

    def _on_rows(self, rows: Column, keys: Array, name_row: bool) -> Column:
        try:
            return self.step._apply(rows, keys)
        except FeedlineError:
            # The engine knows only where the batch starts.
            for at in range(len(rows) if name_row else 0):
                try:
                    self.step._apply(rows[at : at + 1], keys[..., at : at + 1])
                except FeedlineError as error:
                    error.cause = f"row {at} of the batch that starts here: {error.cause}"
                    raise error from None
            raise

    def _rejoined(self, rows: Column) -> Any:
        """A ragged batch stays ragged, unless the step has made one value of each row."""
        if not isinstance(next(iter(rows), None), np.ndarray):
            return copy_column(rows)
        try:
            return join_rows(rows, "row {} of this batch".format)
        except SchemaError as error:
            raise SchemaError.at(f"the result of {type(self._unbatched).__name__} cannot be ragged", error) from None

    def _stacked(self, rows: Column) -> Array:
        values = list(rows)
        if not values or not all(isinstance(value, np.ndarray) for value in values):
            return object_column(values)
        forms = list(dict.fromkeys(f"{value.dtype} {value.shape}" for value in values))
        if len(forms) == 1:
            return np.stack(values)
        if not self.last:
            return object_column(values)
        raise SchemaError(
            f"{type(self._unbatched).__name__} gives {forms[0]} for one row of this batch and {forms[1]} for another, "
            "which cannot be stacked",
            "Put the transform before batch, or end it with a step that fixes the size",
        )

    def _field(self, given: Field) -> Field | None:
        if not (self.axis.certain and given.shape):
            return None
        row = self.step._fixed or self.step._field(Field(type_string(given.type, given.shape[1:])))
        return row and Field(type_string(row.type, (given.shape[0], *row.shape)))

    def _fuse(self, following: Step) -> Step | None:
        # Fusing past the last step would hide its refusal of uneven rows.
        if self.last or not isinstance(following, _EachRow) or (fused := self.step._fuse(following.step)) is None:
            return None
        return dataclasses.replace(following, step=fused)

    def __repr__(self) -> str:
        return repr(self.step)
