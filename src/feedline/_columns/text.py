"""A column of bytes or str with no Python object for each value, so that it can be worked on without the GIL."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from feedline._columns import column as col
from feedline._columns.column import Array, Column, Ragged
from feedline._core import text as native


@dataclass(frozen=True, slots=True, eq=False)
class Text:
    """`spans` is an int64 column of the text's shape and one more axis: each value's start in `data`, and its size.

    So choosing, reshaping or padding rows moves only `spans`. Nothing writes to `data`.
    """

    data: Array
    spans: Column
    is_str: bool = False
    """If so, each value is known to be UTF-8."""

    @classmethod
    def within(cls, data: Array, starts: Array, sizes: Array, is_str: bool = False) -> Text:
        """A value for each row, `trimmed`."""
        spans = np.empty((len(starts), 2), np.int64)
        spans[:, 0], spans[:, 1] = starts, sizes
        return cls(data, spans, is_str).trimmed()

    @classmethod
    def from_objects(cls, column: Column) -> Text | None:
        """None unless it has values, and all are bytes, or all are str that UTF-8 can hold."""
        values = column.flat if isinstance(column, Ragged) else column
        if not values.dtype.hasobject or not values.size or (found := native.from_objects(values)) is None:
            return None
        (data, flat), is_str = found
        return cls(data, _with_values(column, flat.reshape(*values.shape, 2)), is_str)

    @classmethod
    def from_sizes(cls, data: Array, sizes: Column, is_str: bool = False) -> Text:
        """Of values that lie end to end from the start of `data`. `sizes` is a column of the text's shape."""
        own = sizes.flat if isinstance(sizes, Ragged) else sizes
        spans = np.empty((*own.shape, 2), np.int64)
        spans[..., 0], spans[..., 1] = own.cumsum().reshape(own.shape) - own, own
        return cls(data, _with_values(sizes, spans), is_str)

    def __reduce__(self) -> tuple[Any, ...]:
        own = self.compact()
        return Text, (own.data, own.spans, own.is_str)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.objects())

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, rows: slice | Array) -> Text:
        return self.with_spans(self.spans[rows])

    @property
    def flat(self) -> Array:
        """The start and the size of every value, as contiguous lines of two."""
        return np.ascontiguousarray(self._own_spans).reshape(-1, 2)

    @property
    def _own_spans(self) -> Array:
        return self.spans.flat if isinstance(self.spans, Ragged) else self.spans

    @property
    def nbytes(self) -> int:
        return native.total_size(self._own_spans) + self.spans.nbytes

    def with_spans(self, spans: Column) -> Text:
        return Text(self.data, spans, self.is_str)

    def shaped(self, values: Array) -> Column:
        """A column of this one's shape, from an entry for each line of `flat`."""
        return _with_values(self.spans, values.reshape(self._own_spans.shape[:-1] + values.shape[1:]))

    def objects(self) -> Column:
        return self.shaped(native.objects(self.data, self._own_spans, self.is_str))

    def compact(self) -> Text:
        """A copy whose values lie end to end, and which keeps no other data alive."""
        data, flat = native.join([(self.data, self._own_spans)])
        return Text(data, self.shaped(flat), self.is_str)

    def trimmed(self) -> Text:
        """The values are copied unless they are most of what `data` keeps alive, so `nbytes` is near the truth."""
        data, flat = native.own(self.data, self._own_spans)
        return Text(data, self.shaped(flat), self.is_str)

    def end_to_end(self) -> Ragged:
        """The bytes of each line of `flat`, from offset 0. They are copied unless they lie so already."""
        starts, sizes = self.flat.T
        offsets = col.offsets_of(sizes)
        if len(starts) and np.array_equal(starts, offsets[:-1] + starts[0]):
            return Ragged(self.data[starts[0] : starts[0] + offsets[-1]], offsets)
        return Ragged(self.compact().data, offsets)

    def is_utf8(self) -> Array:
        """For each line of `flat`."""
        return native.is_utf8(self.data, self._own_spans)

    def row_sizes(self) -> Array:
        """What `column.row_sizes` gives for the objects."""
        lengths = native.count_code_points(self.data, self._own_spans) if self.is_str else self.flat[:, 1]
        sizes = self.shaped(lengths + col.OBJECT_BYTES)
        if not isinstance(sizes, Ragged):
            return sizes.sum(axis=tuple(range(1, sizes.ndim)))  # type: ignore[no-any-return]
        return np.diff(col.offsets_of(sizes.values.sum(axis=tuple(range(1, sizes.values.ndim))))[sizes.offsets])


def _with_values(like: Column, values: Array) -> Column:
    return Ragged(values, like.offsets - like.offsets[0]) if isinstance(like, Ragged) else values


Stored: TypeAlias = Column | Text
"""A column as a block may hold it."""


def plain(column: Stored) -> Column:
    return column.objects() if isinstance(column, Text) else column


def plain_if_large(column: Stored, value_bytes: int) -> Stored:
    """Text whose values have more than that many bytes on average, as objects."""
    large = isinstance(column, Text) and native.total_size(column.flat) > value_bytes * len(column.flat)
    return plain(column) if large else column


def take_stored(column: Stored, rows: Array) -> Stored:
    if isinstance(column, Text):
        return column.with_spans(col.take_rows(column.spans, rows)).trimmed()
    return col.take_rows(column, rows)


def copy_stored(column: Stored) -> Stored:
    return column.compact() if isinstance(column, Text) else col.copy_column(column)


def stored_row_sizes(column: Stored) -> Array:
    return column.row_sizes() if isinstance(column, Text) else col.row_sizes(column)


def concat_stored(columns: Sequence[Stored]) -> Stored:
    texts = [column for column in columns if isinstance(column, Text)]
    if len(texts) < len(columns) or len(set(map(_form, texts))) > 1:
        return col.concat_columns(list(map(plain, columns)))
    joined = texts[0].with_spans(col.concat_columns([text.spans for text in texts]))
    if all(text.data is joined.data for text in texts):
        return joined
    data, flat = native.join([(text.data, text._own_spans) for text in texts])
    return Text(data, joined.shaped(flat), joined.is_str)


def _form(text: Text) -> tuple[bool, tuple[int, ...]]:
    """What must agree for texts to be joined. A row's first axis need not."""
    spans = text.spans
    return text.is_str, spans.values.shape[1:] if isinstance(spans, Ragged) else spans.shape[2:]
