"""A column of bytes or str with no Python object for each value, so that it can be worked on without the GIL."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from feedline._columns import column as col
from feedline._columns.column import Array, Column, Ragged
from feedline._core import example


@dataclass(frozen=True, slots=True, eq=False)
class Text:
    """`spans` is an int64 column of the text's shape and one more axis: each value's start in `data`, and its size.

    So choosing, reshaping or padding rows moves only `spans`. Nothing writes to `data`.
    """

    data: Array
    spans: Column
    is_str: bool = False
    """If so, each value is known to be UTF-8."""

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, rows: slice | Array) -> Text:
        return self.with_spans(self.spans[rows])

    @property
    def flat(self) -> Array:
        """The start and the size of every value, as contiguous lines of two."""
        values = self.spans.flat if isinstance(self.spans, Ragged) else self.spans
        return np.ascontiguousarray(values).reshape(-1, 2)

    @property
    def nbytes(self) -> int:
        return int(self.flat[:, 1].sum()) + self.spans.nbytes

    def with_spans(self, spans: Column) -> Text:
        return Text(self.data, spans, self.is_str)

    def shaped(self, values: Array) -> Column:
        """A column of this one's shape, from an entry for each line of `flat`."""
        spans = self.spans
        if isinstance(spans, Ragged):
            shape = (*spans.flat.shape[:-1], *values.shape[1:])
            return Ragged(values.reshape(shape), spans.offsets - spans.offsets[0])
        return values.reshape(*spans.shape[:-1], *values.shape[1:])

    def objects(self) -> Column:
        values = example.decode_raw(self.data, *self.flat.T.copy())
        return self.shaped(col.object_column(map(bytes.decode, values) if self.is_str else values))

    def compact(self) -> Text:
        """A copy whose values lie end to end, and which keeps no other data alive."""
        starts, sizes = self.flat.T.copy()
        taken = col.take_spans(self.data, starts, sizes)
        return Text(taken.values, self.shaped(np.stack([taken.offsets[:-1], sizes], axis=1)), self.is_str)


Stored: TypeAlias = Column | Text
"""A column as a block may hold it."""


def plain(column: Stored) -> Column:
    return column.objects() if isinstance(column, Text) else column


def take_stored(column: Stored, rows: Array) -> Stored:
    return column[rows] if isinstance(column, Text) else col.take_rows(column, rows)


def copy_stored(column: Stored) -> Stored:
    return column.compact() if isinstance(column, Text) else col.copy_column(column)


def concat_stored(columns: Sequence[Stored]) -> Stored:
    texts = [column for column in columns if isinstance(column, Text)]
    if len(texts) < len(columns) or len({_form(text) for text in texts}) > 1:
        return col.concat_columns(list(map(plain, columns)))
    if all(text.data is texts[0].data for text in texts):
        return texts[0].with_spans(col.concat_columns([text.spans for text in texts]))
    flats = [text.flat.T.copy() for text in texts]
    data, used, moved = col.new_array((sum(int(sizes.sum()) for _, sizes in flats),), np.dtype(np.uint8)), 0, []
    for text, (starts, sizes) in zip(texts, flats):
        places = col.offsets_of(sizes) + used
        col.copy_spans(text.data, starts, sizes, data, places[:-1])
        moved.append(text.shaped(np.stack([places[:-1], sizes], axis=1)))
        used = int(places[-1])
    return Text(data, col.concat_columns(moved), texts[0].is_str)


def _form(text: Text) -> tuple[object, ...]:
    spans = text.spans
    return text.is_str, type(spans), (spans.values if isinstance(spans, Ragged) else spans).shape[1:]
