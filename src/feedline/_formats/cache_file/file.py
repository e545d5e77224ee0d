"""A file of rows that gives them back exactly, in any order, without pickle.

Version 1, with little-endian numbers. A *record* has a TFRecord frame, so checksums cover its length and payload.

    start    `_MAGIC`, then the version as uint32
    rows     a record for each row
    index    a record of int64: the offset of each row's record, then its own
    summary  a record of JSON: {"label": text, "places": [file name, ...], "layouts": [layout, ...]}
    end      the offsets of the index and of the summary as uint64, then `_END_MAGIC`

A row is a `_HEAD`, whose `layout` and `place` count into the summary's lists, and then its columns with no padding.
A layout has [name, element, shape, ragged] for each column. A column holds one array of that shape in C order or,
if ragged, an int64 count and that many. The element is a NumPy type string such as "<f4", "bfloat16", or else "bytes",
"str" or "any": then the array holds int64 sizes, and the items follow it. A str is UTF-8 that may hold surrogates. An
"any" is what `value_codec.pack` makes of a value.
"""

from __future__ import annotations

import array
import itertools
import json
import math
import struct
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from feedline._columns.block import Block, concat_blocks, with_error_rows
from feedline._columns.column import (
    Array,
    Column,
    Ragged,
    copy_spans,
    object_column,
    offsets_of,
    take_spans,
    tightened,
)
from feedline._columns.row_ids import file_ids, make_row_ids, name_of_file_id, without_checksums
from feedline._columns.text import Stored, Text
from feedline._core import empty, framing
from feedline._formats.cache_file.value_codec import UNPACK, named_type, number_type, pack
from feedline._io.files import File, Snapshot, file_version
from feedline._io.paths import PathLike, absolute
from feedline._protocols.table import Table
from feedline.errors import CorruptRecordError, FeedlineError, SchemaError

_VERSION = 1
_MAGIC, _END_MAGIC = b"\x89feedline rows\r\n", b"end rows"
_START, _END = struct.Struct("<16sI"), struct.Struct("<QQ8s")
# `row` is the row's own number, wrapped, so that a sound record in the wrong place is noticed too.
_HEAD = np.dtype([("row", "<u4"), ("layout", "<u4"), ("place", "<u4"), ("record", "<i8"), ("salt", "<i8")])
_SIZE = np.dtype("<i8")
_BEFORE_PAYLOAD, _FRAME = 12, 16
_DELETE = "delete the file, and it will be made again"


class _Form(NamedTuple):
    element: str
    shape: tuple[int, ...]
    ragged: bool


class CacheFileWriter:
    """Writes rows to an empty, buffered file, which the caller closes. It can be read only after `finish`."""

    def __init__(self, file: BinaryIO, label: str) -> None:
        self._file, self._label = file, label
        self._offsets = array.array("q", [_START.size])
        self._layouts: dict[tuple[Any, ...], int] = {}
        self._file_ids: dict[int, int] = {}
        file.write(_START.pack(_MAGIC, _VERSION))

    def append(self, block: Block) -> None:
        """Add a block's rows, or raise and add none. An error row is raised, and a skipped row adds nothing."""
        if not len(block):
            return
        if block.error is not None:
            raise block.error
        head = np.empty(len(block), _HEAD)
        layout, parts = [], [_as_bytes(head)]
        for name in block.stored:
            form, column_parts = _encode(block, name)
            layout.append((name, *form))
            parts += map(_as_bytes, column_parts)
        files, head["record"], head["salt"] = without_checksums(block.row_ids).T
        distinct, which = np.unique(files, return_inverse=True)
        numbers = [self._file_ids.setdefault(file, len(self._file_ids)) for file in distinct.tolist()]
        head["place"] = np.take(numbers, which)
        head["layout"] = self._layouts.setdefault(tuple(layout), len(self._layouts))
        head["row"] = np.arange(len(block)) + (len(self._offsets) - 1)

        sizes = [part.lengths if isinstance(part, Ragged) else part.shape[1] for part in parts]
        offsets = offsets_of(sum(sizes, np.full(len(block), _FRAME)))
        records, at = empty(int(offsets[-1])), offsets[:-1] + _BEFORE_PAYLOAD
        for part, size in zip(parts, sizes):
            if isinstance(part, Ragged):
                copy_spans(part.values, part.offsets[:-1], part.lengths, records, at)
            else:
                _windows(records, part.shape[1])[at] = part
            at += size
        framing.seal(records, offsets)
        self._file.write(records.data)
        self._offsets.frombytes((offsets[1:] + self._offsets[-1]).tobytes())

    def finish(self) -> None:
        names = list(map(name_of_file_id, self._file_ids))
        summary = {"label": self._label, "places": names, "layouts": list(self._layouts)}
        index_at = self._offsets[-1]
        summary_at = index_at + self._write_record(np.asarray(self._offsets, _SIZE).data)
        self._write_record(json.dumps(summary).encode())
        self._file.write(_END.pack(index_at, summary_at, _END_MAGIC))

    def _write_record(self, payload: bytes | memoryview) -> int:
        record = bytearray().join([bytes(_BEFORE_PAYLOAD), payload, bytes(_FRAME - _BEFORE_PAYLOAD)])
        framing.seal(record, offsets_of([len(record)]))
        self._file.write(record)
        return len(record)


class CacheFileTable(Table):
    """The rows of a finished cache file. It holds no file open, so the file must stay where and as it is."""

    def __init__(self, path: PathLike) -> None:
        self.path = absolute(path)
        with File(self.path) as file:
            start = file.read_at(0, _START.size)
            end = file.read_at(max(file.size - _END.size, _START.size), _END.size)
            self._snapshot = Snapshot([self.path], [file.version])
        if not start.startswith(_MAGIC):
            raise FeedlineError(f"{self.path} is not a feedline cache file", "choose another path, or delete the file")
        if len(start) == _START.size and (version := _START.unpack(start)[1]) != _VERSION:
            raise FeedlineError(
                f"{self.path} is a cache file of format version {version}, and this feedline reads version {_VERSION}",
                f"upgrade feedline, or {_DELETE}",
            )
        if len(end) < _END.size or not end.endswith(_END_MAGIC):
            raise FeedlineError(f"{self.path} is a cache file that was never finished, or was cut short", _DELETE)
        index_at, summary_at, _ = _END.unpack(end)
        end_at = file.size - _END.size
        self._offsets = self._read_footer(index_at, summary_at, end_at).view(_SIZE)
        summary = json.loads(self._read_footer(summary_at, end_at, end_at).tobytes())
        self.label: str = summary["label"]
        self.length = len(self._offsets) - 1
        self.row_bytes = index_at / max(self.length, 1)
        self._file_ids = file_ids(summary["places"])
        self._layouts = [{name: _Form(*form) for name, *form in layout} for layout in summary["layouts"]]

    def __reduce__(self) -> tuple[Any, ...]:
        # File ids hold in one process only.
        return CacheFileTable, (self.path,)

    @property
    def stale(self) -> bool:
        """Whether the file has changed since it was opened."""
        return [file_version(self.path)] != self._snapshot.versions

    def _read_footer(self, start: int, stop: int, limit: int) -> Array:
        if start + _FRAME <= stop <= limit:
            data, _, sound = self._gather(np.array([start]), np.array([stop - start]))
            if sound.all():
                return data[_BEFORE_PAYLOAD : _BEFORE_PAYLOAD - _FRAME].copy()
        raise CorruptRecordError(self.path, 0, min(start, limit), "the index of this cache file is damaged", _DELETE)

    def _gather(self, offsets: Array, sizes: Array) -> tuple[Array, Array, Array]:
        """Some records, where each one's payload starts, and whether its checksums hold."""
        data, starts = self._snapshot.gather(np.zeros(len(sizes), np.int64), offsets, sizes)
        starts += _BEFORE_PAYLOAD
        sound = np.ones(len(sizes), bool)
        sound[framing.verify(data, starts, sizes - _FRAME)] = False
        return data, starts, sound

    def read(self, positions: Array) -> list[Block]:
        if not len(positions):
            return []
        offsets = self._offsets[positions]
        data, starts, sound = self._gather(offsets, self._offsets[positions + 1] - offsets)
        heads = _Cursor(data, starts).take(_HEAD, (), None)
        sound &= heads["row"] == positions.astype(np.uint32)
        problem = "this row of the cache file is damaged"
        errors: dict[int, Exception] = {
            row: CorruptRecordError(self.path, positions[row], offsets[row], problem, _DELETE, rows=1)
            for row in np.flatnonzero(~sound).tolist()
        }
        if not sound.any():
            return list(map(Block.error_row, errors.values()))
        if errors:
            heads, starts = heads[sound], starts[sound]
        order = np.argsort(heads["layout"], kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(heads["layout"][order])) + 1)
        blocks = [self._decode(heads.take(rows), _Cursor(data, starts[rows] + _HEAD.itemsize)) for rows in groups]
        return with_error_rows(concat_blocks(blocks).take(np.argsort(order)) if len(blocks) > 1 else blocks[0], errors)

    def _decode(self, heads: Array, cursor: _Cursor) -> Block:
        columns = {name: cursor.column(form) for name, form in self._layouts[heads["layout"][0]].items()}
        return Block(columns, make_row_ids(self._file_ids[heads["place"]], heads["salt"], heads["record"]))


def _encode(block: Block, name: str) -> tuple[_Form, list[Column]]:
    """A column's form, and the numeric columns that are stored for it."""
    column = block.stored[name]
    if isinstance(column, Text):
        return _parts("str" if column.is_str else "bytes", column.shaped(column.flat[:, 1]), column.end_to_end().values)
    column = tightened(column)
    values, offsets = _apart(column)
    items: list[Any] = values.ravel().tolist() if values.dtype.hasobject else []
    kinds = set(map(type, items))
    if number := number_type(values.dtype):
        element = number
    elif values.dtype == object and kinds <= {bytes}:
        element = "bytes"
    elif values.dtype == object and kinds == {str}:
        element, items = "str", [item.encode(errors="surrogatepass") for item in items]
    else:
        element, values, offsets, items = "any", object_column(column), None, []
        try:
            for value in values:
                items.append(pack(value))
        except SchemaError as error:
            raise SchemaError(f"{block.where(len(items))}: column {name!r} {error.cause}", *error.hints) from None
    content = None
    if element in UNPACK:
        values = np.fromiter(map(len, items), _SIZE, len(items)).reshape(values.shape)
        content = np.frombuffer(b"".join(items), np.uint8)
    return _parts(element, values if offsets is None else Ragged(values, offsets), content)


def _apart(column: Column) -> tuple[Array, Array | None]:
    return (column.flat, offsets_of(column.lengths)) if isinstance(column, Ragged) else (column, None)


def _parts(element: str, column: Column, content: Array | None) -> tuple[_Form, list[Column]]:
    """With `content`, the column holds the sizes of the items that lie end to end in it."""
    values, offsets = _apart(column)
    parts: list[Column] = [values] if offsets is None else [np.diff(offsets).astype(_SIZE), Ragged(values, offsets)]
    if content is not None:
        parts.append(Ragged(content, _row_bounds(values, offsets)))
    return _Form(element, values.shape[1:], offsets is not None), parts


def _row_bounds(sizes: Array, offsets: Array | None) -> Array:
    """Where each row's bytes start and end, given the sizes of its items."""
    entries = np.arange(len(sizes) + 1) if offsets is None else offsets
    return offsets_of(sizes.ravel()).take(entries * math.prod(sizes.shape[1:]))


def _as_bytes(column: Column) -> Column:
    if isinstance(column, Ragged):
        entry = column.values[:1].nbytes
        return Ragged(column.values.ravel().view(np.uint8), column.offsets * entry)
    return column.ravel().view(np.uint8).reshape(len(column), -1)


class _Cursor:
    """A position in each of several records, which all move on together."""

    def __init__(self, data: Array, at: Array) -> None:
        self._data, self._at = data, at

    def column(self, form: _Form) -> Stored:
        offsets = offsets_of(self.take(_SIZE, (), None)) if form.ragged else None
        unpack = UNPACK.get(form.element)
        values = self.take(_SIZE if unpack else named_type(form.element), form.shape, offsets)
        if unpack:
            content = self._take_bytes(_row_bounds(values, offsets))
            if form.element != "any":
                text = Text.from_sizes(
                    content, values if offsets is None else Ragged(values, offsets), form.element == "str"
                )
                if not text.is_str or text.is_utf8().all():  # A str may hold surrogates.
                    return text
            data = content.tobytes()
            cuts = itertools.starmap(slice, itertools.pairwise(offsets_of(values.ravel()).tolist()))
            values = object_column(map(unpack, map(data.__getitem__, cuts))).reshape(values.shape)
        return values if offsets is None else Ragged(values, offsets)

    def take(self, dtype: np.dtype[Any], shape: tuple[int, ...], offsets: Array | None) -> Array:
        """An array of this shape from each record, or as many as `offsets` says."""
        width = dtype.itemsize * math.prod(shape)
        if offsets is not None:
            return np.ndarray((offsets[-1], *shape), dtype, self._take_bytes(offsets * width))
        taken = _windows(self._data, width)[self._at]
        self._at = self._at + width
        return np.ndarray((len(taken), *shape), dtype, taken)

    def _take_bytes(self, bounds: Array) -> Array:
        sizes = np.diff(bounds)
        taken = take_spans(self._data, self._at, sizes).values
        self._at = self._at + sizes
        return taken


def _windows(data: Array, width: int) -> Array:
    """A view whose row i is `data[i : i + width]`."""
    return np.ndarray((len(data) - width + 1, width), np.uint8, data, strides=(1, 1))
