"""Random access to the rows of plain TFRecord files."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np

from feedline._columns.block import Block
from feedline._columns.column import Array, offsets_of
from feedline._columns.row_ids import file_ids, make_row_ids
from feedline._core import framing
from feedline._formats.tfrecord.damage import BAD_PAYLOAD, FRAME_BYTES, HEADER_BYTES, Problem, damage_error
from feedline._formats.tfrecord.index import forget_index, load_index, misframed
from feedline._io import files
from feedline._protocols.source import Table
from feedline.errors import FeedlineError

if TYPE_CHECKING:
    from feedline._formats.tfrecord.decode import Corrupt, Decoder

_MISFRAMED = Problem("the header is damaged, or the index beside the file is not this file's")


class Layout:
    """The indexes of several files, end to end.

    A *slot* is a place in `bounds`. Each record has one, and each file one more for its end.
    """

    def __init__(self, snapshot: files.Snapshot, compression: str | None, skips_damage: bool) -> None:
        self.snapshot, self.compression = snapshot, compression
        self.places = file_ids(snapshot.paths)
        indexes = [
            load_index(path, version, compression, verify=skips_damage)
            for path, version in zip(snapshot.paths, snapshot.versions)
        ]
        self.bounds = np.concatenate([index.bounds for index in indexes])
        self.first_slots = offsets_of([len(index.bounds) for index in indexes])
        self.damage = {
            int(first) + record: (path, record, int(index.bounds[record]), problem)
            for path, first, index in zip(snapshot.paths, self.first_slots, indexes)
            for record, problem in index.damage.items()
        }
        self.damaged_slots = np.array(list(self.damage), np.int64)
        rowless = np.sort(np.concatenate([self.first_slots[1:] - 1, self.damaged_slots[: None if skips_damage else 0]]))
        self._rows_before = rowless - np.arange(len(rowless))
        self.length = len(self.bounds) - len(rowless)
        self.record_bytes = sum(version.size for version in snapshot.versions) / max(self.length, 1)

    def slots(self, positions: Array) -> Array:
        return np.asarray(positions + self._rows_before.searchsorted(positions, "right"))


class TFRecordTable(Table):
    def __init__(self, layout: Layout, decoder: Decoder) -> None:
        self._layout, self._decoder = layout, decoder
        self.length = layout.length
        self.row_bytes = row_bytes(decoder, layout.record_bytes)
        self.damage = [damage_error(*details) for details in layout.damage.values()]

    def read(self, positions: Array) -> list[Block]:
        layout = self._layout
        slots = layout.slots(positions)
        if not layout.damage:
            return self._read_slots(slots)
        # Damaged stretches are not read: they can be of any size.
        blocks, start = [], 0
        for row in np.flatnonzero(np.isin(slots, layout.damaged_slots)).tolist():
            blocks += [*self._read_slots(slots[start:row]), Block.error_row(damage_error(*layout.damage[slots[row]]))]
            start = row + 1
        return blocks + self._read_slots(slots[start:])

    def _read_slots(self, slots: Array) -> list[Block]:
        if not len(slots):
            return []
        layout = self._layout
        parts = layout.first_slots[1:].searchsorted(slots, "right")
        records, offsets = slots - layout.first_slots[parts], layout.bounds[slots]
        sizes = layout.bounds[1:][slots] - offsets
        data, starts = layout.snapshot.gather(parts, offsets, sizes)
        # The index of an object may come from a sidecar, unchecked.
        wrong = misframed(data, starts, sizes) if layout.snapshot.slow_requests else ()
        for row in wrong:
            # A sound header of another size is no damage, and skipping it could drop sound rows uncounted.
            if framing.stated_length(data.data[starts[row] : starts[row] + HEADER_BYTES]) is not None:
                forget_index(layout.snapshot.paths[parts[row]], layout.compression)
                raise FeedlineError(
                    f"{layout.snapshot.paths[parts[row]]}: record {records[row]} is not where the index beside the "
                    "file says. Run `feedline index --overwrite` on the file, and make the dataset again"
                )

        def corrupt(row: int, problem: Problem) -> Exception:
            return damage_error(layout.snapshot.paths[parts[row]], records[row], offsets[row], problem._replace(rows=1))

        row_ids = make_row_ids(layout.places[parts], parts, records)
        return load_records(self._decoder, data, starts + HEADER_BYTES, sizes - FRAME_BYTES, row_ids, corrupt, wrong)


def row_bytes(decoder: Decoder, record_bytes: float) -> float:
    """What a row takes in memory. A narrow row still has to be read whole, and the cache is to hold both forms."""
    return max(decoder.row_bytes(record_bytes), 2 * record_bytes)


def load_records(
    decoder: Decoder,
    data: Array,
    starts: Array,
    sizes: Array,
    row_ids: Array,
    corrupt: Corrupt,
    wrong_headers: Collection[int] = (),
) -> list[Block]:
    """Verify and decode records, given by their payloads: a row or a fault for each."""
    if len(starts) and not wrong_headers:
        intact = decoder.decode_if_intact(data, starts, sizes, row_ids, corrupt)
        if intact is not None:
            return intact

    def decode(first: int, stop: int) -> list[Block]:
        if first == stop:
            return []
        rows = slice(first, stop)
        return decoder.decode(
            data, starts[rows], sizes[rows], row_ids[rows], lambda row, problem: corrupt(first + row, problem)
        )

    blocks, first = [], 0
    for row in sorted({*framing.verify(data, starts, sizes), *wrong_headers}):
        blocks += [
            *decode(first, row),
            Block.error_row(corrupt(row, _MISFRAMED if row in wrong_headers else BAD_PAYLOAD)),
        ]
        first = row + 1
    return blocks + decode(first, len(starts))
