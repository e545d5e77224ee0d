"""Random access to the rows of MindRecord files."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from feedline._columns.column import Array, offsets_of
from feedline._formats.mindrecord.decode import RAW, Decoder
from feedline._formats.mindrecord.encryption import open_data
from feedline._formats.mindrecord.scanner import Damage, RecordSpan
from feedline._io.files import Snapshot
from feedline._io.versions import changed_error
from feedline._protocols.record_index import FileIndex, RecordIndex, RecordTable

_MOST_HELD_BYTES = 64 << 20
# Holding every scalar record costs about as much as reading this share of them one by one.
_SHARE_WORTH_HOLDING = 1 / 256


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
        super().__init__(snapshot, index_file, cache_key, skips_damage=skips_damage, streams=len(kinds))
        self._secret, self._kinds, self._scalars_read = key, kinds, 0

    def table(self, decoder: Decoder) -> RecordTable:
        return RecordTable(self, decoder.decode, decoder.row_bytes, list(map(self._kinds.index, decoder.kinds)))

    def _gather(self, stream: int, runs: Array, offsets: Array, sizes: Array) -> tuple[Array, Array]:
        """Scalars are held in memory, so that a row costs one read."""
        if self._kinds[stream] == RAW and self.stream_bytes[stream] <= _MOST_HELD_BYTES:
            self._scalars_read += len(runs)
            if self._scalars_read > self.length * _SHARE_WORTH_HOLDING:
                data, shifts = self._held_scalars
                return data, shifts[runs] + offsets
        return self._read_plain(self._run_parts[runs], offsets, sizes)

    @functools.cached_property
    def _held_scalars(self) -> tuple[Array, Array]:
        offsets, sizes = self.run_ranges(self._kinds.index(RAW))
        data, starts = self._read_plain(self._run_parts, offsets, sizes)
        return data, starts - offsets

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
