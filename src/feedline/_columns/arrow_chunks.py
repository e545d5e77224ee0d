"""Taking rows from a chunked Arrow array where it lies, with a few calls however many chunks it has.

Arrow's own `take` first joins the chunks, which would bring a memory-mapped dataset into memory. A call for each chunk
would be a call for each row of a shuffled block, since Hugging Face writes chunks of 1,000 rows.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from zlib_ng.zlib_ng import crc32

from feedline._columns.arrow_store import ArrowValues, fixed_dtype
from feedline._columns.arrow_types import BINARIES, TEXTS, children, lengths_of, text_bounds, unwrap, with_children
from feedline._columns.column import Array, offsets_of, spans, take_rows, take_spans

_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
_VIEW_BYTES, _INLINE_BYTES = 16, 12


class _Scattered:
    """One or more 1-D arrays of one type, read as if they lay end to end. A run stays within one of them."""

    def __init__(self, parts: Sequence[Array]) -> None:
        self._parts = parts = [part for part in parts if len(part)] or parts[:1]
        if len(parts) > 1:
            self._firsts = offsets_of(list(map(len, parts)))[:-1]
            addresses = np.array([part.ctypes.data for part in parts], np.int64)
            low, high = addresses.min(), (addresses + [part.nbytes for part in parts]).max()
            # One view of all the memory between them lets one native call gather from any. Only the parts are read.
            self._memory = np.frombuffer(pa.foreign_buffer(int(low), int(high - low), parts), np.uint8)
            self._origins = addresses - low - self._firsts * parts[0].itemsize

    def take(self, starts: Array, lengths: Array | None) -> Array:
        first = self._parts[0]
        if len(self._parts) == 1:
            return np.asarray(
                take_rows(first, starts) if lengths is None else take_spans(first, starts, lengths).values
            )
        places = self._origins[self._firsts.searchsorted(starts, "right") - 1] + starts * first.itemsize
        sizes = np.full(len(starts), first.itemsize) if lengths is None else lengths * first.itemsize
        return take_spans(self._memory, places, sizes).values.view(first.dtype)


def _buffer(array: Any, number: int, dtype: Any, start: int, stop: int) -> Array:
    return np.frombuffer(array.buffers()[number] or b"", dtype, stop)[start:]


def _flags(arrays: Sequence[Any]) -> _Scattered:
    return _Scattered([array.to_numpy(zero_copy_only=False) for array in arrays])


def _without_wrappers(array: Any) -> Any:
    """Unlike `unwrap`, it decodes only the encodings that cannot be read in place."""
    if isinstance(array, pa.ExtensionArray) and not isinstance(array.type, pa.FixedShapeTensorType):
        return _without_wrappers(array.storage)
    if isinstance(array, pa.ListViewArray | pa.LargeListViewArray):
        return with_children(array, children(array))
    return pc.run_end_decode(array) if isinstance(array, pa.RunEndEncodedArray) else array


class ChunkedValues(ArrowValues):
    """The values of some arrays of one type. Only nulls and booleans are copied, to a byte each."""

    def __init__(self, chunks: Sequence[Any]) -> None:
        super().__init__()
        chunks = [_without_wrappers(chunk) for chunk in [chunk for chunk in chunks if len(chunk)] or chunks[:1]]
        self._type = kind = chunks[0].type
        self._edges = offsets_of(list(map(len, chunks)))
        self._dtype = None if pa.types.is_dictionary(kind) else fixed_dtype(kind)
        if self._edges[-1] == 0:
            self._empty = unwrap(chunks[0])
            return
        if any(chunk.null_count for chunk in chunks):
            self._nulls = _flags([chunk.is_null() for chunk in chunks])
        if self._dtype is not None:
            parts = [_buffer(each, 1, self._dtype, each.offset, each.offset + len(each)) for each in chunks]
            self._data = _Scattered(parts)
        elif kind == pa.bool_():
            self._data = _flags([chunk.fill_null(False) for chunk in chunks])
        elif kind in _VIEWS:
            self._begin_views(chunks)
        elif kind in TEXTS + BINARIES:
            bounds = self._begin_offsets(list(map(text_bounds, chunks)))
            self._data = _Scattered([_buffer(each, 2, np.uint8, *ends) for each, ends in zip(chunks, bounds)])
        elif kind != pa.null():
            self._children = [ChunkedValues(parts) for parts in zip(*self._members(chunks))]

    def _members(self, chunks: Sequence[Any]) -> list[list[Any]]:
        """The arrays within each chunk."""
        kind = self._type
        if pa.types.is_dictionary(kind):
            self._shifts = offsets_of([len(each.dictionary) for each in chunks])
            return [[each.indices, each.dictionary] for each in chunks]
        if isinstance(kind, pa.FixedShapeTensorType):
            return [[each.storage] for each in chunks]
        if isinstance(kind, pa.FixedSizeListType):
            return [[each.values.slice(each.offset * kind.list_size, len(each) * kind.list_size)] for each in chunks]
        if pa.types.is_struct(kind):
            return [[each.field(number) for number in range(kind.num_fields)] for each in chunks]
        dtype = np.int64 if pa.types.is_large_list(kind) else np.int32
        offsets = [_buffer(each, 1, dtype, each.offset, each.offset + len(each) + 1) for each in chunks]
        items = [each.values[start:stop] for each, (start, stop) in zip(chunks, self._begin_offsets(offsets))]
        return [each.flatten() if pa.types.is_map(kind) else [each] for each in items]

    def _begin_offsets(self, offsets: Sequence[Array]) -> list[tuple[int, int]]:
        """Gives the range of its values that each chunk uses."""
        ends = [(int(each[0]), int(each[-1])) for each in offsets]
        starts, stops = np.array(ends, np.int64).T
        self._chunk_offsets, self._shifts = _Scattered(offsets), offsets_of(stops - starts)[:-1] - starts
        return ends

    def _begin_views(self, chunks: Sequence[Any]) -> None:
        """The data is each chunk's views, which hold the short values themselves, and then each of its buffers."""
        self._type = _VIEWS[self._type]
        views = [_buffer(each, 1, f"V{_VIEW_BYTES}", each.offset, each.offset + len(each)) for each in chunks]
        buffers = [[np.frombuffer(data or b"", np.uint8) for data in each.buffers()[2:]] for each in chunks]
        parts = [*(each.view(np.uint8) for each in views), *(data for own in buffers for data in own)]
        self._views, self._data = _Scattered(views), _Scattered(parts)
        self._part_starts = offsets_of(list(map(len, parts)))
        self._shifts = len(views) + offsets_of(list(map(len, buffers)))

    def _chunks_of(self, rows: Array) -> Array:
        return self._edges.searchsorted(rows, "right") - 1

    def _bounds(self, rows: Array) -> tuple[Array, Array]:
        chunks = self._chunks_of(rows)
        if hasattr(self, "_views"):
            sizes, _, buffers, starts = self._views.take(rows, None).view(np.int32).reshape(-1, 4).T.astype(np.int64)
            sizes = sizes if self._nulls is None else np.where(self._nulls.take(rows, None), 0, sizes)
            starts = starts + self._part_starts.take(self._shifts[chunks] + buffers, mode="clip")
            return np.where(sizes <= _INLINE_BYTES, rows * _VIEW_BYTES + 4, starts), sizes
        # Each chunk has one offset more than it has rows.
        starts, stops = self._chunk_offsets.take(rows + chunks, np.full(len(rows), 2)).reshape(-1, 2).T
        return starts + self._shifts[chunks], np.subtract(stops, starts, dtype=np.int64)

    def take(self, starts: Array, lengths: Array | None = None) -> Any:
        if self._edges[-1] == 0:
            return self._empty
        if not pa.types.is_dictionary(self._type):
            return super().take(starts, lengths)
        rows = starts if lengths is None else spans(starts, lengths)
        indices, values = self._children[0].take(rows), self._children[1]
        if not indices.null_count:
            return values.take(indices.to_numpy().astype(np.int64) + self._shifts[self._chunks_of(rows)])
        valid = indices.is_valid().to_numpy(zero_copy_only=False)
        return self.take(rows[valid]).take(pa.array(valid.cumsum() - 1, mask=~valid))

    def take_rows(self, rows: Array) -> Any:
        """An array with memory of its own. Consecutive rows are copied a chunk at a time."""
        if len(rows) < 2 or rows[-1] - rows[0] != len(rows) - 1 or (np.diff(rows) != 1).any():
            return self.take(rows)
        first, last = self._chunks_of(rows[[0, -1]])
        edges = self._edges[first : last + 2].clip(rows[0], rows[-1] + 1)
        return self.take(edges[:-1], np.diff(edges))


def arrow_checksum(array: Any, checksum: int = 0) -> int:
    """A running CRC of the values. States hold it, so it must not depend on chunks or on what lies under nulls."""
    array = array.storage if isinstance(array, pa.ExtensionArray) else array
    if array.null_count:
        checksum = crc32(array.is_valid().to_numpy(zero_copy_only=False).tobytes(), checksum)
        return checksum if array.null_count == len(array) else arrow_checksum(array.drop_null(), checksum)
    if not len(array):
        return checksum
    if array.type in TEXTS + BINARIES:
        bounds = text_bounds(array)
        checksum = crc32(np.diff(bounds).astype("<i8").data, checksum)
        return crc32(_buffer(array, 2, np.uint8, bounds[0], bounds[-1]).data, checksum)
    if not pa.types.is_nested(array.type):
        if (dtype := fixed_dtype(array.type)) is None:
            return crc32(array.to_numpy(zero_copy_only=False).tobytes(), checksum)
        return crc32(_buffer(array, 1, dtype, array.offset, array.offset + len(array)).view(np.uint8).data, checksum)
    if not pa.types.is_struct(array.type):
        checksum = crc32(lengths_of(array).data, checksum)
    for child in children(array):
        checksum = arrow_checksum(child, checksum)
    return checksum
