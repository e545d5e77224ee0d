"""Built-in steps for `Dataset.transform`, which work on a whole column at once."""

from __future__ import annotations

import abc
import os
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np

from feedline._columns.block import Block
from feedline._columns.builder import column_of
from feedline._columns.column import Array, Column
from feedline._columns.schema import Field, Schema
from feedline._columns.text import Stored


class Step(abc.ABC):
    """An immutable, picklable function of a column. Its `repr` shows every argument that decides its result.

    Users hold steps, and may only call them. So what the engine asks of one has an underscore.
    """

    _random = False
    """Whether `_apply` uses its keys."""

    _fixed: Field | None = None
    """The numeric type and full shape of every result, if the step alone decides them."""

    _writes_into = False
    """Whether `_apply_into` may use the array that it is given."""

    _takes_text = False
    """Whether its column may come as `Text`, with no object for each value."""

    _takes_single_rows = False
    """Whether, after `batch`, it is to be given each row of a batch rather than the whole."""

    @property
    def _unbatched(self) -> Step:
        """The step as the user gave it."""
        return self

    def _is_batch(self, shape: tuple[int, ...], size: int, certain: bool) -> bool:
        """Whether numbers of this shape, after a `batch` of this size, are still a batch. See `BatchAxis`."""
        return certain

    @abc.abstractmethod
    def _apply(self, column: Column, keys: Array) -> Column:
        """A new value for each row. `keys` holds 64 random bits for each, and is the only source of randomness.

        Several threads call this at once. If it raises, the engine calls it again a row at a time, and adds the
        row's file and record to the error.
        """

    def _apply_into(self, column: Column, keys: Array, out: Array) -> Column:
        """Like `_apply`. Where the results fit `out`, a contiguous part of the batch, it fills and gives that."""
        return self._apply(column, keys)

    def _field(self, given: Field) -> Field | None:
        """The type of the result, if it follows from the type of the input."""
        return None

    def _check_after(self, earlier: Iterable[Step]) -> None:  # noqa: B027
        """Raise ValueError if it would misread what these steps have made of the column."""

    def _fuse(self, following: Step) -> Step | None:
        """One step that gives exactly the result of this one and then `following`, if that is quicker.

        Its keys have a line for each of the steps that went into it, in order.
        """
        return None

    def __call__(self, value: Any) -> Any:
        """The result for one value. A random step draws afresh, from no seed."""
        return next(iter(self._apply(column_of([value]), np.frombuffer(os.urandom(8), np.uint64))))


class BlockStep(abc.ABC):
    """Like a `Step`, but from all of a block's columns to all of its new ones, a row for each row."""

    random = False
    fewest_rows = 1
    """How many it is worth being given at once, where its first few calls do not show that."""
    fixed: Mapping[str, Field] = MappingProxyType({})
    """The numeric columns of known shape that it can write straight into the batch."""

    @abc.abstractmethod
    def apply(self, block: Block, keys: Array, out: Mapping[str, Array]) -> Mapping[str, Stored]:
        """The new columns. `out` has an array to fill and return for each `fixed` column, or is empty."""


class BatchStep(BlockStep):
    """A step for `transform` that mixes the rows of each batch, and so turns a column of labels into probabilities."""

    random = True
    labels: str
    num_classes: int | None

    @abc.abstractmethod
    def _on(self, column: str, class_names: Sequence[str]) -> BatchStep:
        """The step for this column, in a dataset whose labels may have names."""


class TargetStep(BlockStep):
    """Moves the columns that belong to an image. Its keys have a line for each of the image's steps."""

    reads: tuple[str, ...]
    """The image's column, and then those of its targets."""

    @abc.abstractmethod
    def shortens(self, column: str) -> bool:
        """Whether it may drop entries along the column's first axis."""

    @abc.abstractmethod
    def schema(self, schema: Schema) -> Schema | None:
        """The types of the results, if they follow from those of the input."""

    @abc.abstractmethod
    def before(self, column: str, step: Step) -> TargetStep | None:
        """One with the same results that runs before this earlier step, which can then be fused with the later ones."""
