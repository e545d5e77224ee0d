"""Random access to the rows of MindRecord files."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from feedline._columns.block import Block, reorder
from feedline._columns.column import Array, offsets_of
from feedline._columns.row_ids import file_ids, make_row_ids
from feedline._formats.mindrecord.decode import RAW, Decoder, Records
from feedline._formats.mindrecord.encryption import open_data
from feedline._formats.mindrecord.scanner import Damage, RecordSpan
from feedline._io import files, index_cache
from feedline._io.versions import changed_error
from feedline._protocols.source import Table
from feedline.errors import CorruptRecordError

_MOST_HELD_BYTES = 64 << 20
# Holding every scalar record costs about as much as reading this share of them one by one.
_SHARE_WORTH_HOLDING = 1 / 256

Scan: TypeAlias = Callable[[str], Iterator[RecordSpan | Damage]]


def _index(found: Iterator[RecordSpan | Damage], kinds: Sequence[int]) -> index_cache.Entry:
    """The bounds of a file's stretches, with a column for each kind, and (record, rows, damage) for each stretch."""
    bounds = [np.empty((0, len(kinds)), np.int64)]
    stretches: list[list[Any]] = []
    for each in found:
        if isinstance(each, Damage):
            bounds.append(np.zeros((2, len(kinds)), np.int64))
            stretches.append([each.record, 1, [each.offset, each.problem, each.rows]])
            continue
        new = np.stack([each.pieces[kind].offset + each.pieces[kind].bounds for kind in kinds], axis=1)
        if stretches and not stretches[-1][2] and (bounds[-1][-1] == new[0]).all():
            bounds.append(new[1:])
            stretches[-1][1] += len(new) - 1
        else:
            bounds.append(new)
            stretches.append([each.record, len(new) - 1, None])
    return np.concatenate(bounds).ravel(), stretches


class Layout:
    """The indexes of several files, end to end.

    A *stretch* is some rows whose records lie back to back, or one place that stands for damage. A *slot* is a line of
    `bounds`. Each place has one, and each stretch one more for its end.
    """

    def __init__(self, snapshot: files.Snapshot, key: bytes | None, kinds: Sequence[int], scan: Scan) -> None:
        self.snapshot, self._key = snapshot, key
        self.places = file_ids(snapshot.paths)

        def load(path: str, version: files.FileVersion) -> index_cache.Entry:
            def build() -> index_cache.Entry:
                return _index(scan(path), kinds)

            # An index would show the sizes of encrypted rows, and depends on the key being right.
            return build() if key else index_cache.cached(path, version, f"mindrecord 2 {kinds}", build)

        indexes = list(map(load, snapshot.paths, snapshot.versions))
        self.bounds = dict(zip(kinds, np.concatenate([bounds for bounds, _ in indexes]).reshape(-1, len(kinds)).T))
        stretches: list[Any] = [(part, *each) for part, (_, notes) in enumerate(indexes) for each in notes]
        self.parts, self.first_records, rows = np.array([each[:3] for each in stretches], np.int64).reshape(-1, 3).T
        self.first_places = offsets_of(rows)
        self.length = int(self.first_places[-1])
        self.damage: dict[int, tuple[str, int, int, str, int | None]] = {
            int(place): (snapshot.paths[part], record, damage[0], damage[1], damage[2])
            for place, (part, record, _, damage) in zip(self.first_places, stretches)
            if damage
        }
        """The arguments of a CorruptRecordError, by place."""
        first_slots = self.first_places + np.arange(len(self.first_places))
        self._starts = {kind: bounds[first_slots[:-1]] for kind, bounds in self.bounds.items()}
        self._sizes = {kind: bounds[first_slots[1:] - 1] - self._starts[kind] for kind, bounds in self.bounds.items()}
        self.total_bytes = {kind: int(sizes.sum()) for kind, sizes in self._sizes.items()}
        self._scalars_read = 0

    def read(self, kind: int, stretches: Array, slots: Array) -> tuple[Array, Array, Array]:
        """Records of one kind: (buffer, starts, sizes). Scalars are held in memory, so a row costs one read."""
        offsets = self.bounds[kind][slots]
        sizes = self.bounds[kind][slots + 1] - offsets
        if kind == RAW and self.total_bytes[RAW] <= _MOST_HELD_BYTES:
            self._scalars_read += len(slots)
            if self._scalars_read > self.length * _SHARE_WORTH_HOLDING:
                data, starts = self._held_scalars
                return data, (starts - self._starts[RAW])[stretches] + offsets, sizes
        return *self._gather(self.parts[stretches], offsets, sizes), sizes

    @functools.cached_property
    def _held_scalars(self) -> tuple[Array, Array]:
        return self._gather(self.parts, self._starts[RAW], self._sizes[RAW])

    def _gather(self, parts: Array, offsets: Array, sizes: Array) -> tuple[Array, Array]:
        if not self._key:
            return self.snapshot.gather(np.ascontiguousarray(parts), offsets, sizes)
        pieces = [b""] * len(parts)
        for part in np.unique(parts).tolist():
            with open_data(self.snapshot.paths[part], self._key) as file:
                if file.version != self.snapshot.versions[part]:
                    raise changed_error(file.path)
                for row in np.flatnonzero((parts == part) & (sizes > 0)).tolist():
                    pieces[row] = file.read_at(int(offsets[row]), int(sizes[row]))
        return np.frombuffer(b"".join(pieces), np.uint8), offsets_of(sizes)[:-1]


class MindRecordTable(Table):
    """The given places of a layout, or all of them."""

    def __init__(self, layout: Layout, decoder: Decoder, chosen: Array | None = None) -> None:
        self._layout, self._decoder, self._chosen = layout, decoder, chosen
        self._damaged = np.array(list(layout.damage), np.int64)
        self.length = layout.length if chosen is None else len(chosen)
        stored = sum(layout.total_bytes[kind] for kind in decoder.kinds)
        self.row_bytes = decoder.row_bytes(stored / max(layout.length, 1))
        self.damage = [_damage_error(*details) for details in layout.damage.values()]

    def read(self, positions: Array) -> list[Block]:
        places = positions if self._chosen is None else self._chosen[positions]
        if not self.damage or not (damaged := np.isin(places, self._damaged)).any():
            return self._read_places(places)
        faults = [Block.error_row(_damage_error(*self._layout.damage[place])) for place in places[damaged].tolist()]
        return reorder(self._read_places(places[~damaged]) + faults, damaged.argsort(kind="stable").argsort())

    def _read_places(self, places: Array) -> list[Block]:
        if not len(places):
            return []
        layout = self._layout
        stretches = layout.first_places[1:].searchsorted(places, "right")
        parts, slots = layout.parts[stretches], places + stretches
        numbers = places - layout.first_places[stretches] + layout.first_records[stretches]
        records: Records = {kind: layout.read(kind, stretches, slots) for kind in self._decoder.kinds}

        def corrupt(row: int, kind: int, problem: str) -> Exception:
            path = layout.snapshot.paths[parts[row]]
            return CorruptRecordError(path, numbers[row], layout.bounds[kind][slots[row]], problem, rows=1)

        return self._decoder.decode(records, make_row_ids(layout.places[parts], parts, numbers), corrupt)


def _damage_error(path: str, record: int, offset: int, problem: str, rows: int | None) -> CorruptRecordError:
    return CorruptRecordError(path, record, offset, problem, rows=rows)
