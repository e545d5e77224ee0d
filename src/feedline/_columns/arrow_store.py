"""Arrow rows that arrive in batches, kept so that any of them can be taken with a few calls for each column.

Arrow's own `take` first joins the chunks of a column, which would hold them twice, and it copies a list item by item.
"""

from __future__ import annotations

import abc
import contextlib
import mmap
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from feedline._columns.arrow_types import BINARIES, TEXTS, children, lengths_of, text_bounds, unwrap
from feedline._columns.column import Array, Ragged, new_array, offsets_of, spans, take_rows, take_spans

_SMALLEST_MAPPED, _SMALLEST_WITH_HUGE_PAGES = 256 << 10, 8 << 20
_MOST_RESERVED = 512 << 20
_OF_NO_WIDTH = (*TEXTS, *BINARIES, pa.bool_(), pa.null())
_LARGE = {pa.string(): pa.large_string(), pa.binary(): pa.large_binary()}


class ArrowStore:
    """Batches of one schema. One thread at a time may `append`, and after that any number may `take`."""

    def __init__(self, schema: Any, most_rows: int) -> None:
        self.schema, self._most_rows, self._rows = schema, most_rows, 0
        self._columns = [_Values() for _ in schema]

    def append(self, arrays: Sequence[Any], rows: int) -> int:
        """Copy a batch. Gives the number of its first row."""
        self._rows += rows
        for column, array in zip(self._columns, arrays):
            column.append(array, self._most_rows / self._rows)
        return self._rows - rows

    def take(self, rows: Array) -> Any:
        """A RecordBatch with memory of its own. Its types are without the encodings that `unwrap` removes."""
        arrays = [column.take(rows) for column in self._columns]
        fields = [field.with_type(array.type) for field, array in zip(self.schema, arrays)]
        return pa.RecordBatch.from_arrays(arrays, schema=pa.schema(fields))


class _Buffer:
    """A 1-D array that grows. Memory costs nothing until it is written, so it reserves enough to be seldom moved."""

    def __init__(self, first: Array) -> None:
        self.array, self.size = first, len(first)

    def append(self, values: Array, growth: float) -> None:
        """`growth` is how many times its size with these values it is likely to reach."""
        stop = self.size + len(values)
        if stop > len(self.array):
            spare = min(int(2 * stop * growth), _MOST_RESERVED // values.itemsize)
            self._move(max(2 * stop, spare), self.array.dtype)
        self.array[self.size : stop], self.size = values, stop

    def _move(self, capacity: int, dtype: np.dtype[Any]) -> None:
        filled, self.array = self.array[: self.size], _reserve(capacity, dtype)
        self.array[: self.size] = filled

    def append_ends(self, ends: Array, growth: float) -> None:
        """For offsets, given from the start of their batch."""
        self.append(ends + self.array[self.size - 1], growth)

    def take(self, starts: Array, lengths: Array | None) -> Array:
        taken = take_rows(self.array, starts) if lengths is None else take_spans(self.array, starts, lengths)
        return taken.values if isinstance(taken, Ragged) else taken


class _Integers(_Buffer):
    """int64 values take half the memory for as long as they fit int32, as token ids and offsets do."""

    def append(self, values: Array, growth: float) -> None:
        if self.array.dtype == np.int32 and not _fit_int32(values):
            self._move(len(self.array), values.dtype)
        super().append(values, growth)

    def take(self, starts: Array, lengths: Array | None) -> Array:
        if (taken := super().take(starts, lengths)).dtype == np.int64:
            return taken
        np.copyto(wide := new_array(taken.shape, np.dtype(np.int64)), taken)
        return wide


def _fit_int32(values: Array) -> bool:
    """One pass tells, unless some are negative."""
    return 0 <= np.bitwise_or.reduce(values) < 1 << 31 or bool(-(1 << 31) <= values.min() <= values.max() < 1 << 31)


def _reserve(count: int, dtype: np.dtype[Any]) -> Array:
    """Not from malloc, which would hand out pages that were written before, and keep them afterwards."""
    if (size := count * dtype.itemsize) < _SMALLEST_MAPPED:
        return np.empty(count, dtype)
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    if size >= _SMALLEST_WITH_HUGE_PAGES:
        with contextlib.suppress(AttributeError, OSError):  # Only Linux has them, and not every build of it.
            memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory, dtype)


def fixed_dtype(kind: Any) -> np.dtype[Any] | None:
    """One of the same width, if each value of that type takes a fixed number of bytes."""
    if pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType) or kind in _OF_NO_WIDTH:
        return None
    return np.dtype(f"{'i' if kind.byte_width in (1, 2, 4, 8) else 'V'}{kind.byte_width}")


class _Readable(Protocol):
    def take(self, starts: Array, lengths: Array | None) -> Array: ...


class ArrowValues(abc.ABC):
    """Those of a column, or of one level of a nested column."""

    _data: _Readable
    _dtype: np.dtype[Any] | None

    def __init__(self) -> None:
        self._type: Any = None
        self._nulls: _Readable | None = None
        self._children: Sequence[ArrowValues] = []

    @abc.abstractmethod
    def _bounds(self, rows: Array) -> tuple[Array, Array]:
        """Where each row of text, lists or maps starts among the values, and its length."""

    def take(self, starts: Array, lengths: Array | None = None) -> Any:
        """Single values, or a run of each length."""
        kind, count = self._type, len(starts) if lengths is None else int(lengths.sum())
        valid = self._nulls and pa.py_buffer(np.packbits(~self._nulls.take(starts, lengths), bitorder="little"))
        if self._dtype is not None or kind == pa.bool_():
            values = self._data.take(starts, lengths)
            data = np.packbits(values, bitorder="little") if self._dtype is None else values
            return pa.Array.from_buffers(kind, count, [valid, pa.py_buffer(data)])
        if kind == pa.null():
            return pa.nulls(count)
        if isinstance(kind, pa.FixedShapeTensorType):
            return pa.ExtensionArray.from_storage(kind, self._children[0].take(starts, lengths).cast(kind.storage_type))
        if isinstance(kind, pa.StructType):
            parts = [child.take(starts, lengths) for child in self._children]
            kind = pa.struct([(field.name, part.type) for field, part in zip(kind, parts)])
            return pa.Array.from_buffers(kind, count, [valid], children=parts)
        if isinstance(kind, pa.FixedSizeListType):
            lengths = np.ones_like(starts) if lengths is None else lengths
            items = self._children[0].take(starts * kind.list_size, lengths * kind.list_size)
            return pa.Array.from_buffers(pa.list_(items.type, kind.list_size), count, [valid], children=[items])
        return self._take_varying(starts if lengths is None else spans(starts, lengths), valid)

    def _take_varying(self, rows: Array, valid: Any) -> Any:
        """Of text, lists or maps."""
        kind, (starts, lengths) = self._type, self._bounds(rows)
        offsets, parts = offsets_of(lengths), [child.take(starts, lengths) for child in self._children]
        if not parts:
            if kind in _LARGE:
                kind, offsets = (kind, offsets.astype(np.int32)) if offsets[-1] < 1 << 31 else (_LARGE[kind], offsets)
            data = pa.py_buffer(self._data.take(starts, lengths))
            return pa.Array.from_buffers(kind, len(rows), [valid, pa.py_buffer(offsets), data])
        if isinstance(kind, pa.MapType):
            kind, offsets = pa.map_(*(part.type for part in parts)), offsets.astype(np.int32)
            parts = [pa.StructArray.from_arrays(parts, fields=[kind.key_field, kind.item_field])]
        else:
            kind = pa.large_list(parts[0].type)
        return pa.Array.from_buffers(kind, len(rows), [valid, pa.py_buffer(offsets)], children=parts)


class _Values(ArrowValues):
    """Values that are copied in."""

    _data: _Buffer
    _nulls: _Buffer | None
    _children: list[_Values]
    _length = 0

    def _begin(self, kind: Any) -> None:
        self._type, self._offsets = kind, _Integers(np.zeros(1, np.int32))
        self._is_text, self._dtype = kind in TEXTS + BINARIES, fixed_dtype(kind)
        self._data = (
            _Integers(np.empty(0, np.int32))
            if self._dtype == np.int64
            else _Buffer(np.empty(0, np.uint8 if self._dtype is None else self._dtype))
        )

    def append(self, array: Any, growth: float) -> None:
        array = unwrap(array)
        if self._type is None:
            self._begin(array.type)
        kind, count = self._type, len(array)
        if array.null_count or self._nulls:
            self._nulls = self._nulls or _Buffer(np.zeros(self._length, bool))
            self._nulls.append(array.is_null().to_numpy(zero_copy_only=False), growth)
        self._length += count
        parts = []
        if self._dtype is not None or self._is_text:
            if count:
                self._append_buffers(array, growth)
        elif kind == pa.bool_():
            self._data.append(array.fill_null(False).to_numpy(zero_copy_only=False), growth)
        elif isinstance(kind, pa.FixedShapeTensorType):
            parts = [array.storage]
        elif isinstance(kind, pa.FixedSizeListType):
            parts = [array.values.slice(array.offset * kind.list_size, count * kind.list_size)]
        elif kind != pa.null():
            parts = children(array)
            if not isinstance(kind, pa.StructType):
                self._offsets.append_ends(lengths_of(array).cumsum(), growth)
        self._children = self._children or [_Values() for _ in parts]
        for child, part in zip(self._children, parts):
            child.append(part, growth)

    def _append_buffers(self, array: Any, growth: float) -> None:
        start, stop, data = array.offset, array.offset + len(array), array.buffers()[-1]
        if self._is_text:
            bounds = text_bounds(array)
            start, stop = bounds[0], bounds[-1]
            self._offsets.append_ends(bounds[1:].astype(np.int64) - start, growth)
        self._data.append(
            np.frombuffer(data or b"", np.uint8 if self._dtype is None else self._dtype, stop)[start:], growth
        )

    def _bounds(self, rows: Array) -> tuple[Array, Array]:
        starts = self._offsets.take(rows, None)
        return starts, self._offsets.array[1:].take(rows) - starts
