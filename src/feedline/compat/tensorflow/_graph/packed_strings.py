"""Strings over a block with no Python object for each, for as long as the operations on them allow it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from feedline._internal import Array, Ragged, Stored, Text, plain
from feedline.compat.tensorflow._graph.values import Deferred, Rows, Uneven, from_column


@dataclass(frozen=True, eq=False)
class PackedStrings(Deferred):
    """One shape in all rows."""

    text: Text

    @property
    def spans(self) -> Array:
        assert isinstance(self.text.spans, np.ndarray)
        return self.text.spans

    @property
    def full_shape(self) -> tuple[int, ...]:
        """The rows, and then the shape of each."""
        return tuple(self.spans.shape[:-1])

    def force(self) -> Rows:
        return Rows(np.asarray(self.text.objects()))


@dataclass(frozen=True, eq=False)
class PackedVectors(Deferred):
    """A vector of any length in each row, such as the frames of a feature list."""

    text: Text

    @property
    def lengths(self) -> Array:
        assert isinstance(self.text.spans, Ragged)
        return self.text.spans.lengths

    def force(self) -> Uneven:
        return Uneven(self.text.objects())


def from_stored(column: Stored) -> Rows | Uneven | PackedStrings:
    if isinstance(column, Text) and isinstance(column.spans, np.ndarray) and not column.is_str:
        return PackedStrings(column)
    return from_column(plain(column))
