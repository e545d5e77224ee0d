"""Random access to the rows of MindRecord files, and choosing rows by their scalars."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from feedline._columns.block import Block
from feedline._columns.cast import cast_exactly
from feedline._columns.column import Array, Column, object_column, offsets_of
from feedline._columns.schema import select_fields
from feedline._formats.mindrecord.decode import RAW, Decoder
from feedline._formats.mindrecord.encryption import open_data
from feedline._formats.mindrecord.header import Header
from feedline._formats.mindrecord.scanner import Damage, RecordSpan
from feedline._io.files import Snapshot
from feedline._io.store import changed_error
from feedline._protocols.file_index import EXTENTS, FileIndex
from feedline._protocols.record_index import RecordIndex, Records
from feedline._protocols.record_table import RecordTable
from feedline._protocols.table import Table, read_all
from feedline.errors import SchemaError

_PREFIX_BYTES = 8
_MOST_HELD_BYTES = 64 << 20
# Holding every scalar record costs about as much as reading this share of them one by one.
_SHARE_WORTH_HOLDING = 1 / 256
Where: TypeAlias = dict[str, list[Any]]
"""The values that each of some fields may have, as the fields store them, in order."""


class MindRecordIndex(RecordIndex):
    """It has a stream for each of some kinds of record, and can read encrypted files."""

    def __init__(
        self,
        snapshot: Snapshot,
        key: bytes | None,
        kinds: Sequence[int],
        walk: Callable[[str], Iterator[RecordSpan | Damage]],
        skips_damage: bool,
    ) -> None:
        def index_file(part: int, index: FileIndex) -> None:
            for found in walk(snapshot.paths[part]):
                if isinstance(found, Damage):
                    index.add_damage(found.offset, found.problem, *found.hints, rows=found.rows, record=found.record)
                else:
                    bounds = [found.pieces[kind].offset + found.pieces[kind].bounds for kind in kinds]
                    index.extend(np.stack(bounds, axis=1), found.record)

        # A cached index would show the sizes of encrypted rows, and depends on the key being right.
        cache_key = None if key else f"mindrecord 3 {kinds}"
        super().__init__(snapshot, index_file, lambda part: cache_key, skips_damage=skips_damage, streams=len(kinds))
        self._secret, self._record_kinds, self._scalars_read = key, kinds, 0

    def table(self, decoder: Decoder) -> RecordTable:
        def decode(*streams: Records) -> list[Block]:
            blocks = decoder.decode(*streams)
            # A record that decodes states the length that the index has.
            for records in streams if any(block.error for block in blocks) else ():
                numbers = np.ndarray(max(len(records.data) - 7, 0), "<i8", records.data, strides=(1,))
                if (wrong := numbers[records.starts] + _PREFIX_BYTES != records.sizes).any():
                    raise self.misplaced(records, int(wrong.argmax()))
            return blocks

        return RecordTable(self, decode, decoder.row_bytes, list(map(self._record_kinds.index, decoder.kinds)))

    def gather(self, stream: int, entries: Array, parts: Array, offsets: Array, sizes: Array) -> tuple[Array, Array]:
        """Scalars are held in memory, so that a row costs one read."""
        if self._record_kinds[stream] == RAW and self.stream_bytes[stream] <= _MOST_HELD_BYTES:
            self._scalars_read += len(entries)
            if self._scalars_read > self.length * _SHARE_WORTH_HOLDING:
                data, firsts, shifts = self._held_scalars
                return data, shifts[firsts.searchsorted(entries, "right")] + offsets
        return self._read_plain(parts, offsets, sizes)

    @functools.cached_property
    def _held_scalars(self) -> tuple[Array, Array, Array]:
        """A buffer of stretches, the entry with which each but the first begins, and the shift of its offsets."""
        (pieces, firsts), column = self.pieces(), EXTENTS + 2 * self._record_kinds.index(RAW)
        lows, highs, parts = pieces[:, column], pieces[:, column + 1], self.firsts.searchsorted(firsts, "right") - 1
        apart = np.flatnonzero((lows[1:] != highs[:-1]) | (parts[1:] != parts[:-1])) + 1
        offsets = lows[begins := np.append(0, apart)]
        data, starts = self._read_plain(parts[begins], offsets, highs[np.append(apart, len(pieces)) - 1] - offsets)
        return data, firsts[apart], starts - offsets

    def _read_plain(self, parts: Array, offsets: Array, sizes: Array) -> tuple[Array, Array]:
        if not self._secret:
            return self.snapshot.gather(parts, offsets, sizes)
        pieces = [b""] * len(parts)
        for part in np.unique(parts).tolist():
            with open_data(self.snapshot.paths[part], self._secret) as file:
                if file.version != self.snapshot.versions[part]:
                    raise changed_error(file.path)
                for row in np.flatnonzero((parts == part) & (sizes > 0)).tolist():
                    pieces[row] = file.read_at(int(offsets[row]), int(sizes[row]))
        return np.frombuffer(b"".join(pieces), np.uint8), offsets_of(sizes)[:-1]


def parse_where(where: Mapping[str, Any] | None, header: Header) -> Where:
    if not isinstance(where, Mapping | None):
        raise TypeError(f"where is a dict such as {{'label': 3}} or {{'label': [3, 4]}}; got {where!r:.60}")
    parsed = {}
    for name, field in sorted(select_fields(header.schema, where or ()).items()):
        if header.specs[name].is_blob:
            cause = f"where takes only scalar fields, and {name!r} is stored as a blob"
            raise SchemaError(cause, "use filter() for it")
        given = (where or {})[name]
        given = given.tolist() if isinstance(given, np.ndarray | np.generic) else given
        values = list(given) if isinstance(given, Iterable) and not isinstance(given, str | bytes) else [given]
        try:
            fitted = object_column(_fit(value, field.dtype) for value in values)
            parsed[name] = np.unique(fitted.astype(field.dtype)).tolist()
        except ValueError as error:
            raise SchemaError(f"where: field {name!r} is {field}, and {error}") from None
    return parsed


def _fit(value: Any, dtype: np.dtype[Any]) -> Any:
    if dtype.hasobject and isinstance(value, str):
        return value
    if dtype.hasobject or not isinstance(value, int | float | np.number | np.bool_):
        raise ValueError(f"cannot equal {value!r:.60}")
    return cast_exactly(np.asarray(value), dtype, round_floats=True).item()


def matching(table: Table, where: Where) -> Array:
    """The positions of the rows that match, and of the error rows: nothing shows that those do not."""
    kept = [np.zeros(0, bool)]
    for block in read_all(table):
        kept.append(np.ones(len(block), bool))
        for name, column in block.columns.items():
            kept[-1] &= _among(column, where[name])
    return np.flatnonzero(np.concatenate(kept))


def _among(column: Column, values: list[Any]) -> Array:
    assert isinstance(column, np.ndarray)
    if column.dtype.hasobject:
        return np.fromiter(map(set(values).__contains__, column), bool, len(column))
    wanted = np.array(values, column.dtype)
    return np.asarray(np.isin(column, wanted) | np.isnan(column) & np.isnan(wanted).any())
