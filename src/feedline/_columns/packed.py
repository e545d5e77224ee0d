"""Object columns of arrays, held with no Python object for each row until something asks for them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from feedline._columns import column as col
from feedline._columns.column import ABSENT, Array, Ragged
from feedline._columns.text import Stored, concat_stored, plain, take_stored


@dataclass(frozen=True, slots=True, eq=False)
class Packed:
    """Rows that are like those of a `Ragged`, except that some lack the key, or that all are feature lists."""

    rows: Ragged
    """A row that lacks the key is empty here."""
    present: Array
    is_feature_list: bool = False

    @classmethod
    def spread(cls, given: Ragged, places: Array, length: int, is_feature_list: bool = False) -> Packed:
        """From the rows that have the key, and their rising numbers."""
        lengths, present = np.zeros(length, np.int64), np.zeros(length, bool)
        lengths[places], present[places] = given.lengths, True
        return cls(Ragged.from_lengths(given.flat, lengths), present, is_feature_list)

    def __getitem__(self, rows: slice | Array) -> Packed:
        return Packed(self.rows[rows], self.present[rows], self.is_feature_list)

    def objects(self) -> Array:
        column, values, lengths = np.full(len(self.rows), ABSENT), self.rows.flat, self.rows.lengths[self.present]
        if self.is_feature_list:
            column[self.present] = col.feature_lists(values, lengths)
        elif len(lengths):
            column[self.present] = col.row_objects(Ragged.from_lengths(values, lengths))
        return column

    def for_batches(self, sizes: Sequence[int], order: Array | None, may_differ: bool) -> Stored:
        """A column that makes the same batches of those sizes, from all the rows or those in `order`."""
        lengths = self.rows.lengths if order is None else self.rows.lengths[order]
        # Only the objects tell whether a batch with no values has the key, and why rows cannot be stacked.
        if col.batch_widths(lengths, sizes).all() and (may_differ or lengths.min() == lengths.max()):
            return self.rows
        return self.objects()


Held: TypeAlias = Stored | Packed


class PackedColumns(Mapping[str, Stored]):
    """A block's columns, of which some are `Packed`. Looking one up unpacks it, so only `held` shows the form."""

    def __init__(self, held: Mapping[str, Held]) -> None:
        self.held = dict(held)

    def __getitem__(self, name: str) -> Stored:
        # The objects are kept, as their holder may change them.
        column = self.held[name] = unpacked(self.held[name])
        return column

    def __contains__(self, name: object) -> bool:
        return name in self.held

    def __iter__(self) -> Iterator[str]:
        return iter(self.held)

    def __len__(self) -> int:
        return len(self.held)


def holding(columns: Mapping[str, Held]) -> Mapping[str, Stored]:
    """The columns as a block takes them."""
    return PackedColumns(columns) if Packed in map(type, columns.values()) else columns  # type: ignore[return-value]


def unpacked(column: Held) -> Stored:
    return column.objects() if isinstance(column, Packed) else column


def values_of(column: Held) -> Stored:
    """A column whose rows have the same sizes."""
    return column.rows if isinstance(column, Packed) else column


def take_held(column: Held, rows: Array) -> Held:
    return column[rows] if isinstance(column, Packed) else take_stored(column, rows)


def concat_held(columns: Sequence[Held]) -> Held:
    if Packed in map(type, columns):
        parts = [part for part in map(_packed, columns) if part is not None]
        forms = {(part.is_feature_list, part.rows.values.dtype, part.rows.values.shape[1:]) for part in parts}
        if len(parts) == len(columns) and len(forms) == 1:
            rows = col.concat_columns([part.rows for part in parts])
            assert isinstance(rows, Ragged)
            return Packed(rows, np.concatenate([part.present for part in parts]), parts[0].is_feature_list)
    return concat_stored(list(map(unpacked, columns)))


def _packed(column: Held) -> Packed | None:
    if isinstance(column, Packed):
        return column
    rows = col.as_ragged(plain(column))
    return None if rows is None else Packed(rows, np.ones(len(rows), bool))
