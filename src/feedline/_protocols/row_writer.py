"""Writers of one row at a time. Rows that are sure to be storable wait as bytes, so that many are encoded at once."""

from __future__ import annotations

import abc
import os
import struct
import warnings
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from feedline._columns.block import Block
from feedline._columns.builder import RowCollector, as_value
from feedline._columns.cast import cast_exactly, cast_for_writing
from feedline._columns.column import Array, Column, Ragged, object_column
from feedline._columns.ragged_batch import with_feature_lists
from feedline._columns.row_ids import file_id, make_row_ids
from feedline._io.limits import LARGEST_RECORD
from feedline._protocols.sink import StagedSink
from feedline.errors import FeedlineWarning, printable

_Writer = TypeVar("_Writer", bound="RowWriter")
_HELD_ROWS, _HELD_BYTES = 2048, 1 << 20
ColumnTypes: TypeAlias = tuple[tuple[str, np.dtype[Any] | None], ...]
"""Each column's name, and the type of its numbers or None for text."""
PlainRow: TypeAlias = tuple[ColumnTypes, list[bytes]]

_NUMPY_NUMBERS = frozenset({np.int32, np.int64, np.float32, np.float64})
_CODES = {np.dtype(name): code for name, code in {"int32": "i", "int64": "q", "float32": "f", "float64": "d"}.items()}
# Below this, float32 moves no value by 0.5.
_SURELY_CLOSE = 2.0**23


class RowSink(StagedSink):
    @abc.abstractmethod
    def plain(self, row: dict[str, Any]) -> PlainRow:
        """The row, if `encode` surely takes it without a word. Otherwise ValueError or KeyError."""


class RowWriter:
    """Plain rows wait to be encoded together. Any other is encoded alone, so that its own `write` reports an error."""

    _never_closed = "its {} was never closed", "use it in a `with`"
    """The cause and the hint of the warning for a writer that is dropped."""

    def __init__(self, sink: RowSink) -> None:
        self._sink = sink
        self._path = sink.paths[0]
        self._records = 0
        self._failed = False
        self._types: ColumnTypes = ()
        self._held: list[list[bytes]] = []
        self._held_bytes = 0
        cause, hint = self._never_closed
        warning = FeedlineWarning(f"{self._path} was not written, because {cause.format(type(self).__name__)}", hint)
        self._unclosed = weakref.finalize(self, _abandon, sink, warning, os.getpid())

    def __enter__(self: _Writer) -> _Writer:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind is None:
            self.close()
        elif self._unclosed.detach():
            self._sink.discard()

    def close(self) -> None:
        """Finish the files and give them their names. Closing again does nothing."""
        if self._failed:
            self._failed = False
            raise OSError(f"{printable(self._path)} was not written, because an earlier write failed")
        if self._unclosed.detach():
            try:
                self._flush()
            except BaseException:
                self._failed = False
                self._sink.discard()
                raise
            self._sink.commit()

    def _check_open(self) -> None:
        if not self._unclosed.alive:
            raise ValueError(f"the writer of {printable(self._path)} is closed")

    def _write(self, row: Mapping[str, Any]) -> None:
        try:
            types, values = self._sink.plain(row) if type(row) is dict else ((), [])
        except (ValueError, KeyError):
            types, values = (), []
        size = sum(map(len, values))
        if not values or size > LARGEST_RECORD // 2:
            self._append(self._sink.encode(self._block(row)))
            return
        if types != self._types or len(self._held) >= _HELD_ROWS or self._held_bytes >= _HELD_BYTES:
            self._flush()
            self._types = types
        self._held.append(values)
        self._held_bytes += size
        self._records += 1

    def _block(self, row: Mapping[str, Any]) -> Block:
        collector = RowCollector(1)
        collector.add(row)
        row_ids = make_row_ids(file_id(self._path), 0, np.array([self._records]))
        return with_feature_lists(Block(collector.finish(), row_ids))

    def _append(self, encoded: object) -> None:
        self._flush()
        self._send(encoded)
        self._records += 1

    def _flush(self) -> None:
        if self._held:
            row_ids = make_row_ids(file_id(self._path), 0, np.arange(self._records - len(self._held), self._records))
            self._send(self._sink.encode(Block(plain_columns(self._types, self._held), row_ids)))

    def _send(self, encoded: object) -> None:
        try:
            self._held, self._held_bytes = [], 0
            self._sink.append(0, encoded)
        except BaseException:
            # Part of a record may have been written, so the file must never take its name.
            self._failed = True
            self._unclosed.detach()
            self._sink.discard()
            raise


def _abandon(sink: RowSink, warning: FeedlineWarning, owner: int) -> None:
    sink.discard()
    if os.getpid() == owner:
        warnings.warn(warning, stacklevel=1)


def plain_numbers(value: Any, dtype: np.dtype[Any], round_floats: bool) -> tuple[bytes, tuple[int, ...]]:
    """The bytes and the shape of a value as `dtype`. Raises ValueError unless it surely fits."""
    if type(value) in _NUMPY_NUMBERS and value.dtype != dtype:
        value = value.item()
    kind = type(value)
    if (kind is int or kind is float or kind is list) and (code := _CODES.get(dtype)):
        # `struct` checks the range of Python's numbers far sooner than NumPy can.
        items, kinds = (value, set(map(type, value))) if kind is list else ([value], {kind})
        if kinds <= ({int} if code in "iq" else {float}):
            layout = f"={len(items)}{code}"
            try:
                data = struct.pack(layout, *items)
            except (struct.error, OverflowError) as error:
                raise ValueError(error) from None
            close = code != "f" or (round_floats and max(map(abs, items), default=0) < _SURELY_CLOSE)
            if close or list(struct.unpack(layout, data)) == items:
                return data, (len(items),) if kind is list else ()
    value = as_value(value)
    if not isinstance(value, np.ndarray | np.generic):
        raise ValueError("not numbers")
    if value.dtype != dtype:
        value = _cast(np.asarray(value), dtype, round_floats)
    return value.tobytes(), value.shape


def _cast(values: Array, dtype: np.dtype[Any], round_floats: bool) -> Array:
    """A checked cast, with short cuts for the small arrays of one row."""
    if values.dtype.kind == dtype.kind and values.itemsize < dtype.itemsize:
        return values.astype(dtype)
    if values.dtype.kind in "iu" and dtype.kind == "i" and ((narrow := values.astype(dtype)) == values).all():
        return narrow
    return cast_for_writing(values, dtype) if round_floats else cast_exactly(values, dtype)


def plain_columns(types: ColumnTypes, rows: Sequence[list[bytes]]) -> dict[str, Column]:
    """The columns of such rows, with each row's numbers flat."""
    columns: dict[str, Column] = {}
    for (name, dtype), values in zip(types, zip(*rows)):
        if dtype is None:
            columns[name] = object_column(values)
        else:
            sizes = np.fromiter(map(len, values), np.int64, len(values))
            columns[name] = Ragged.from_lengths(np.frombuffer(b"".join(values), dtype), sizes // dtype.itemsize)
    return columns
