"""The value that a batch has for a column whose rows differ in length."""

from __future__ import annotations

from typing import Any


class Ragged:
    """Rows of different lengths, with no padding: row `i` is `values[offsets[i]:offsets[i + 1]]`.

    `values` holds the rows end to end along its first axis. `offsets` is int64, has one entry more than there are
    rows, starts at 0 and ends at `len(values)`. Both are NumPy arrays, or after `to_torch` tensors.
    """

    # The engine's column of the same name is a view whose offsets may start anywhere, which a model must never get.
    __slots__ = ("offsets", "values")
    values: Any
    offsets: Any

    def __init__(self, values: Any, offsets: Any) -> None:
        self.values, self.offsets = values, offsets

    def __len__(self) -> int:
        return len(self.offsets) - 1
