"""MindRecord files as a source of rows."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from feedline._columns.block import State
from feedline._columns.column import Array
from feedline._columns.schema import Schema, column_names, select_fields
from feedline._formats.mindrecord.decode import RAW, Decoder
from feedline._formats.mindrecord.encryption import open_data, parse_key
from feedline._formats.mindrecord.header import Header, parse_header, read_header
from feedline._formats.mindrecord.index import MindRecordIndex, matching, parse_where
from feedline._formats.mindrecord.scanner import Damage, RecordSpan, scan_group
from feedline._formats.mindrecord.shard_discovery import find_set, header_faults, refuse_set_name
from feedline._io.discovery import discover, whole_sets
from feedline._io.files import Snapshot, store_for
from feedline._io.index_cache import Memo
from feedline._io.paths import Files, locate
from feedline._io.shard_sets import refuse
from feedline._protocols.block_sizer import BlockSizer, rows_in_bulk
from feedline._protocols.file_sources import ProjectingSource
from feedline._protocols.source import Chunk, ScanSource, TableSource, counting_from, skips
from feedline._protocols.table import SubsetTable, Table
from feedline.errors import CorruptRecordError, FeedlineError, SchemaError

_PAST_THE_END = 1 << 52


class MindRecordSource(ProjectingSource, TableSource, ScanSource):
    """Takes the arguments of `read_mindrecord`. A cursor is a record's number, whichever columns are read."""

    name, index_key = "read_mindrecord", "mindrecord 1"
    schema: Schema

    def __init__(
        self,
        files: Files,
        columns: str | Iterable[str] | None = None,
        where: Mapping[str, Any] | None = None,
        key: str | bytes | None = None,
        on_corrupt: str = "raise",
    ) -> None:
        self.skips_damage = skips(on_corrupt)
        self._key = parse_key(key)
        if single := isinstance(files, str | bytes | os.PathLike) and locate(files):
            refuse_set_name(single)
        self.paths = whole_sets(found := discover(files, records=True))
        if self.paths == (single,):
            self.paths = find_set(self.paths[0], self._key)
        self._set_sizes: dict[str, int] = {}
        headers = dict(self._readable_headers(skips_errors=True))
        self._model_path, self._model = _agreed(headers.items())
        for fault in header_faults(found, headers):
            refuse(fault)
        self._where = parse_where(where, self._model)
        self._columns = None if columns is None else column_names(columns)
        self._choose(self._columns or tuple(self._model.specs))
        self._kinds_asked_for = self._decoder.kinds
        # There is an index for each choice of kinds.
        self._memos: defaultdict[tuple[int, ...], Memo[tuple[MindRecordIndex, Array | None]]] = defaultdict(Memo)

    @property
    def headers(self) -> list[Header]:
        """Each file's header as it stands. A damaged one is raised, or left out if the source skips damage."""
        return [header for _, header in self._readable_headers(self.skips_damage)]

    def _readable_headers(self, skips_errors: bool) -> Iterator[tuple[str, Header]]:
        errors = []
        for path in self.paths:
            try:
                yield path, self._of_same_set(path, read_header(path, self._key))
            except CorruptRecordError as error:
                errors.append(error)
                if not skips_errors or len(errors) == len(self.paths):
                    raise errors[0] from None

    def _of_same_set(self, path: str, header: Header) -> Header:
        """A set written again with more shards keeps the old names, and those alone would give a part of its rows."""
        if (shards := len(header.shard_addresses)) != self._set_sizes.setdefault(path, shards):
            cause = f"{path} was written again, and is now one of {shards} shards"
            raise FeedlineError(cause, "make the dataset again")
        return header

    def _choose(self, columns: Sequence[str]) -> None:
        self.schema = select_fields(self._model.schema, columns)
        self._decoder = Decoder(self._model, columns)

    @property
    def _kinds(self) -> tuple[int, ...]:
        """The kinds of record to walk. A projection walks the same where they decide the spans, or what is skipped."""
        decoded = self._kinds_asked_for if self.skips_damage or self.has_spans else self._decoder.kinds
        return tuple(sorted({*decoded, *([RAW] if self._where else [])}))

    def describe(self, *details: str) -> str:
        return super().describe(*[f"where={self._where!r:.80}"] * bool(self._where))

    def options(self) -> str:
        return repr((self.schema, self._where, self.skips_damage))

    @property
    def scannable(self) -> bool:
        """Which rows match `where` is known only from an index."""
        return not self._where

    @property
    def has_spans(self) -> bool:
        return self.remote and not self._key

    def open_table(self) -> Table:
        index, chosen = self._memos[self._kinds].current(self.paths, self._index)
        table = index.table(self._decoder)
        return table if chosen is None else SubsetTable.of(table, chosen)

    def _index(self, snapshot: Snapshot) -> tuple[MindRecordIndex, Array | None]:
        """The index, and the positions in it that match `where`."""
        # A cached index says nothing of the fields, and the files may have been replaced.
        _check_alike(self._model_path, self._model, *_agreed(self._readable_headers(skips_errors=True)))
        index = MindRecordIndex(snapshot, self._key, self._kinds, self._walk, self.skips_damage)
        if not self._where:
            return index, None
        return index, matching(index.table(Decoder(self._model, tuple(self._where))), self._where)

    def _walk(
        self, path: str, rows_wanted: Callable[[float], int] = rows_in_bulk, record: int = 0
    ) -> Iterator[RecordSpan | Damage]:
        total = None
        try:
            with open_data(path, self._key) as file:
                header = self._of_same_set(path, parse_header(file))
                _check_alike(self._model_path, self._model, path, header)
                total = header.rows
                for group in header.groups():
                    for found in scan_group(file, group, self._kinds, rows_wanted, record):
                        yield found
                        record = found.end
        except CorruptRecordError as error:
            # A bad header, or a failed decryption, takes the rest of the file with it.
            if record < _PAST_THE_END:
                rows = None if total is None else total - record
                yield Damage(record, _PAST_THE_END, error.offset, error.problem, rows, hints=error.hints)

    def scan(self, part: int, cursor: State, sizer: BlockSizer) -> Iterator[Chunk]:
        def rows_wanted(record_bytes: float) -> int:
            return sizer.next_rows(self._decoder.row_bytes(record_bytes))

        for found in self._walk(self.paths[part], rows_wanted, cursor or 0):
            if isinstance(found, Damage):
                details = self.paths[part], found.record, found.offset, found.problem
                yield Chunk.damaged(CorruptRecordError(*details, *found.hints, rows=found.rows), found.end)
            else:
                load = partial(self._decoder.decode_span, self.paths[part], found, part)
                held = sum(len(piece.data) for piece in found.pieces.values())
                yield Chunk(found.end - found.record, load, counting_from(found.record), held)

    def slow_to_scan(self, part: int) -> bool:
        return store_for(self.paths[part]).slow_requests


def _agreed(headers: Iterable[tuple[str, Header]]) -> tuple[str, Header]:
    """The first good header. A damaged one is reported when its rows are due."""
    first, *others = headers
    for path, header in others:
        _check_alike(*first, path, header)
    return first


def _check_alike(first_path: str, first: Header, path: str, header: Header) -> None:
    hint = "read them separately, and join the datasets with concat"
    for name in first.specs | header.specs:
        if first.specs.get(name) != header.specs.get(name):
            one, other = (each.schema.get(name, "absent") for each in (first, header))
            raise SchemaError(f"field {name!r} is {one} in {first_path} but {other} in {path}", hint)
    if first.version != header.version:
        raise SchemaError(f"{first_path} has format {first.version} but {path} has {header.version}", hint)
