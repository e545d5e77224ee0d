"""Records that all have one size, and so need no index unless they are read by spans."""

from __future__ import annotations

import abc
import copy
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from feedline._columns.block import Block, State, insert_error_rows
from feedline._columns.column import Array, offsets_of
from feedline._columns.row_ids import file_ids, make_row_ids
from feedline._io.compression import DecompressingReader
from feedline._io.files import Snapshot
from feedline._io.paths import Files, describe_files
from feedline._protocols.block_sizer import BlockSizer
from feedline._protocols.file_index import FileIndex
from feedline._protocols.file_sources import ends_at_damage
from feedline._protocols.record_index import Records
from feedline._protocols.record_source import CompressibleRecordSource
from feedline._protocols.record_table import RecordTable
from feedline._protocols.source import Chunk
from feedline._protocols.table import Table
from feedline.errors import CorruptRecordError, Hint

_RECORDS_AT_ONCE = 1 << 16
_NOT_COMPRESSED = Hint("if the file only looks compressed, pass compression=None", "not_gzip")


class FixedSizeTable(Table):
    """Each file has some whole records, and then perhaps damage, which has a row's position.

    `read_whole` is given the files' numbers, the records' numbers and the row ids.
    """

    def __init__(
        self,
        paths: Sequence[str],
        ends: Sequence[tuple[int, CorruptRecordError | None]],
        row_bytes: float,
        read_whole: Callable[[Array, Array, Array], list[Block]],
        snapshot: Snapshot | None = None,
    ) -> None:
        self._snapshot = snapshot
        self._file_ids, self._read_whole, self.row_bytes = file_ids(paths), read_whole, row_bytes
        self._whole = np.array([whole for whole, _ in ends])
        self._errors = {part: error for part, (_, error) in enumerate(ends) if error}
        self._firsts = offsets_of([whole + bool(error) for whole, error in ends])
        self.length, self.damage = int(self._firsts[-1]), list(self._errors.values())

    def read(self, positions: Array) -> list[Block]:
        parts = self._firsts[1:].searchsorted(positions, "right")
        records = positions - self._firsts[parts]
        whole = records < self._whole[parts]
        errors = {row: copy.copy(self._errors[parts[row]]) for row in np.flatnonzero(~whole).tolist()}
        parts, records = parts[whole], records[whole]
        row_ids = make_row_ids(self._file_ids[parts], parts, records)
        return insert_error_rows(self._read_whole(parts, records, row_ids) if len(records) else [], errors)

    def hold_open(self) -> object:
        return self._snapshot and self._snapshot.hold_open()


class FixedSizeSource(CompressibleRecordSource):
    """Files of a header, records and a footer. A cursor is [record, offset]."""

    def __init__(
        self, files: Files, record_bytes: int, header_bytes: int, footer_bytes: int, compression: str | None
    ) -> None:
        super().__init__(files, compression, records=True)
        self.record_bytes, self.header_bytes, self.footer_bytes = record_bytes, header_bytes, footer_bytes
        self.index_key = f"{self.options()} {self.compression}"

    @abc.abstractmethod
    def decode(self, records: Array, row_ids: Array) -> list[Block]:
        """A row or an error row for each line of an (n, record_bytes) uint8 array, which may be read-only."""

    @abc.abstractmethod
    def size_error(self, path: str, size: int) -> CorruptRecordError | None:
        """What is wrong with a file whose content has this size."""

    def describe(self) -> str:
        return f"{describe_files(self.paths)}, record_bytes={self.record_bytes}"

    def options(self) -> str:
        return f"fixed 1 {self.record_bytes} {self.header_bytes} {self.footer_bytes}"

    def offset_of(self, record: int) -> int:
        return self.header_bytes + record * self.record_bytes

    def _index_kind(self, part: int) -> str:
        return f"{self.name} {self.options()}"

    def index_file(self, part: int, index: FileIndex) -> None:
        path = self.paths[part]
        with DecompressingReader(path, self.compression) as content:
            content.move_to(1 << 62)
        whole = max(content.offset - self.header_bytes - self.footer_bytes, 0) // self.record_bytes
        for first in range(0, whole, _RECORDS_AT_ONCE):
            index.extend(
                self.header_bytes + np.arange(first, min(first + _RECORDS_AT_ONCE, whole) + 1) * self.record_bytes
            )
        with index.until_damage():
            self._check_end(path, content, whole)

    def _check_end(self, path: str, content: DecompressingReader, record: int) -> None:
        if content.broken:
            hint = _NOT_COMPRESSED if self.compression == "auto" else ""
            raise CorruptRecordError(path, record, self.offset_of(record), content.broken, hint)
        if error := self.size_error(path, content.offset):
            raise error

    def _decode_at(self, data: Array, starts: Array, row_ids: Array) -> list[Block]:
        return self.decode(np.lib.stride_tricks.sliding_window_view(data, self.record_bytes)[starts], row_ids)

    def _decode_indexed(self, records: Records) -> list[Block]:
        return self._decode_at(records.data, records.starts, records.row_ids)

    @property
    def has_spans(self) -> bool:
        """Plain local files are read with no index."""
        return self.remote or not self.seekable

    def open_table(self) -> Table:
        if self.has_spans:
            return RecordTable(self.record_index(), self._decode_indexed, lambda stored: self.record_bytes)
        snapshot, size, margins = Snapshot(self.paths), self.record_bytes, self.header_bytes + self.footer_bytes

        def read_whole(parts: Array, records: Array, row_ids: Array) -> list[Block]:
            data, starts = snapshot.gather(parts, self.header_bytes + records * size, np.full(len(records), size))
            return self._decode_at(data, starts, row_ids)

        files = zip(self.paths, snapshot.versions)
        ends = [(max(file.size - margins, 0) // size, self.size_error(path, file.size)) for path, file in files]
        return FixedSizeTable(self.paths, ends, size, read_whole, snapshot)

    @ends_at_damage
    def scan(self, part: int, cursor: State, sizer: BlockSizer) -> Iterator[Chunk]:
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
                    load = partial(self.decode, records, self.row_ids(part, record, rows))
                    yield Chunk(rows, load, partial(self._cursor, record), len(data))
                record, held = record + rows, data[rows * size :]
        self._check_end(path, content, record)

    def _cursor(self, first: int, rows: int) -> State:
        return [first + int(rows), self.offset_of(first + int(rows))]
