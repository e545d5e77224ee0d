"""Files of records that all have one size."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from feedline._columns.block import Block, State
from feedline._columns.column import Array, Column, offsets_of
from feedline._columns.row_ids import file_id, file_ids, make_row_ids
from feedline._columns.schema import Field
from feedline._io.files import Snapshot
from feedline._io.limits import LARGEST_RECORD, amount
from feedline._io.paths import Files
from feedline._protocols.block_sizer import BlockSizer
from feedline._protocols.content import ContentSource, DecompressingReader
from feedline._protocols.source import Chunk, Table
from feedline.errors import CorruptRecordError


class MisfitError(CorruptRecordError):
    """A file's size does not suit the sizes that were given."""


class FixedLengthSource(ContentSource):
    """A format built on such records sets `name` and `schema`, and overrides `decode`."""

    name = "read_fixed_length"

    def __init__(
        self,
        files: Files,
        record_bytes: int,
        header_bytes: int = 0,
        footer_bytes: int = 0,
        compression: str | None = "auto",
    ) -> None:
        for name, size in ("record_bytes", record_bytes), ("footer_bytes", footer_bytes):
            if size > LARGEST_RECORD:
                raise ValueError(f"{name} must be at most {amount(LARGEST_RECORD)}; got {size}")
        super().__init__(files, compression, records=True)
        self.record_bytes, self.header_bytes, self.footer_bytes = record_bytes, header_bytes, footer_bytes
        self.framing = f"fixed 1 {record_bytes} {header_bytes} {footer_bytes}"
        self.schema = {"record": Field("bytes")}

    def decode(self, records: Array, row_ids: Array) -> list[Block]:
        """A row or a fault for each line of an (n, record_bytes) uint8 array, which may be read-only."""
        column: Column = records.view(f"V{self.record_bytes}")[:, 0].astype(object)
        return [Block({"record": column}, row_ids)]

    def describe(self) -> str:
        return f"{super().describe()}, record_bytes={self.record_bytes}"

    def options(self) -> str:
        return self.framing

    def open_table(self) -> Table:
        return _FixedLengthTable(self) if self.seekable else super().open_table()

    def offset_of(self, record: int) -> int:
        return self.header_bytes + record * self.record_bytes

    def misfit(self, path: str, size: int) -> CorruptRecordError | None:
        """What is wrong with a file whose content has this size."""
        body = size - self.header_bytes - self.footer_bytes
        if body < 0:
            return MisfitError(path, 0, 0, f"its {size} bytes are fewer than header_bytes and footer_bytes")
        records, extra = divmod(body, self.record_bytes)
        problem = (
            f"the last record has only {extra} of its {self.record_bytes} bytes; "
            "the file is cut short, or record_bytes, header_bytes or footer_bytes is wrong"
        )
        return MisfitError(path, records, self.offset_of(records), problem) if extra else None

    def walk(self, part: int, cursor: State, sizer: BlockSizer) -> Iterator[tuple[int, Chunk]]:
        path, size = self.paths[part], self.record_bytes
        record, held, ended = cursor[0] if cursor else 0, b"", False
        with DecompressingReader(path, self.compression) as content:
            content.move_to(self.offset_of(record))
            while not ended:
                # Until the end is seen, the last bytes read may be the footer.
                wanted = sizer.next_rows(size) * size + self.footer_bytes
                data = held + content.read(wanted - len(held))
                rows, ended = max(len(data) - self.footer_bytes, 0) // size, len(data) < wanted
                if rows:
                    records = np.frombuffer(data, np.uint8, rows * size).reshape(rows, size)
                    row_ids = make_row_ids(file_id(path), part, np.arange(record, record + rows))
                    yield rows, Chunk(partial(self.decode, records, row_ids), partial(self._cursor, record), len(data))
                record, held = record + rows, data[rows * size :]
        if content.broken:
            cure = "" if self.compression != "auto" else "; if the file only looks like gzip, pass compression=None"
            raise CorruptRecordError(path, record, self.offset_of(record), content.broken + cure)
        if error := self.misfit(path, content.offset):
            raise error

    def _cursor(self, first: int, rows: int) -> State:
        return [first + int(rows), self.offset_of(first + int(rows))]


class _FixedLengthTable(Table):
    """A partial record has a row's place, after its file's whole ones."""

    def __init__(self, source: FixedLengthSource) -> None:
        self._source, self._snapshot, self._places = source, Snapshot(source.paths), file_ids(source.paths)
        self._sizes = [version.size for version in self._snapshot.versions]
        misfits = list(map(source.misfit, source.paths, self._sizes))
        bodies = np.array(self._sizes) - source.header_bytes - source.footer_bytes
        self._whole = np.maximum(bodies, 0) // source.record_bytes
        self._firsts = offsets_of(self._whole + [error is not None for error in misfits])
        self.length, self.row_bytes = int(self._firsts[-1]), source.record_bytes
        self.damage = list(filter(None, misfits))

    def read(self, positions: Array) -> list[Block]:
        parts = self._firsts[1:].searchsorted(positions, "right")
        records = positions - self._firsts[parts]
        blocks, start = [], 0
        for row in np.flatnonzero(records == self._whole[parts]).tolist():
            error = self._source.misfit(self._source.paths[parts[row]], self._sizes[parts[row]])
            assert error is not None
            blocks += [*self._read_whole(parts[start:row], records[start:row]), Block.error_row(error)]
            start = row + 1
        return blocks + self._read_whole(parts[start:], records[start:])

    def _read_whole(self, parts: Array, records: Array) -> list[Block]:
        if not len(records):
            return []
        size = self._source.record_bytes
        offsets = self._source.header_bytes + records * size
        data, starts = self._snapshot.gather(parts, offsets, np.full(len(records), size))
        rows = np.lib.stride_tricks.sliding_window_view(data, size)[starts]
        return self._source.decode(rows, make_row_ids(self._places[parts], parts, records))
