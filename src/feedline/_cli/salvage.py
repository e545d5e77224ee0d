"""Walking a record file that may be damaged: its good records, as they are stored, and its faults, in order."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from feedline._cli.error_hints import WORDINGS
from feedline._columns.column import Array, Ragged
from feedline._core import framing
from feedline._formats.mindrecord import scanner
from feedline._formats.mindrecord.decode import BLOB, RAW, Decoder
from feedline._formats.mindrecord.encryption import DataFile
from feedline._formats.mindrecord.header import PREFIX_BYTES, Group, Header, read_header
from feedline._formats.mindrecord.shard_discovery import find_set, members_in_folder
from feedline._formats.mindrecord.stored_index import StoredIndex
from feedline._formats.tfrecord.damage import BAD_PAYLOAD, FRAME_BYTES, HEADER_BYTES, damage_error
from feedline._formats.tfrecord.scanner import Damage, RecordSpan, scan_file
from feedline._io.limits import MOST_FAULTS_KEPT
from feedline._protocols.block_sizer import rows_in_bulk
from feedline._runtime import threads
from feedline.errors import CorruptRecordError, FeedlineError, NoFilesError, describe, printable, with_hints

_UNLISTED = f"there is more damage from here on, but only {MOST_FAULTS_KEPT:,} faults are listed"


@dataclass
class Fault:
    """`--json` prints these, so scripts rely on the names. None is unknown, or does not apply."""

    path: str
    problem: str
    record: int | None = None
    offset: int | None = None
    rows: int | None = None
    """How many rows it costs."""
    bytes: int | None = None

    @classmethod
    def of(cls, path: str, error: Exception, rows: int | None = None, size: int | None = None) -> Fault:
        if isinstance(error, CorruptRecordError):
            problem = with_hints(error.problem, error.hints, WORDINGS | {"restore": "", "skip_damage": ""})
            return cls(error.path, problem, error.record, error.offset, error.rows if rows is None else rows, size)
        return cls(path, describe(error, WORDINGS).removeprefix(printable(path)).lstrip(": "), rows=rows)

    def __str__(self) -> str:
        place = "" if self.record is None else f"record {self.record} at offset {self.offset}: "
        return f"{self.path}: {place}{self.problem}"


def add_fault(faults: list[Fault], fault: Fault) -> None:
    """Once the list is full, one more entry for each file sums up the rest."""
    if len(faults) < MOST_FAULTS_KEPT:
        faults.append(fault)
    elif (faults[-1].path, faults[-1].problem) != (fault.path, _UNLISTED):
        faults.append(dataclasses.replace(fault, problem=_UNLISTED, bytes=None))
    else:
        rows = faults[-1].rows
        faults[-1].rows = None if rows is None or fault.rows is None else rows + fault.rows


class Frames(NamedTuple):
    """Consecutive good records of a TFRecord file, and where in its content the first starts."""

    offset: int
    records: Ragged


def walk_tfrecord(path: str, run: threads.ExecutionScope | None = None) -> Iterator[Frames | Fault]:
    """With `run`, its threads verify the checksums while this one reads on."""
    tasks = (functools.partial(_checked_frames, path, found) for found in scan_file(path, "auto"))
    for found in threads.in_parallel(run, tasks) if run else (task() for task in tasks):
        yield from found


def _checked_frames(path: str, found: RecordSpan | Damage) -> list[Frames | Fault]:
    if isinstance(found, Damage):
        error = damage_error(path, found.record, found.offset, found.problem)
        return [Fault.of(path, error, None, found.end - found.offset)]
    records = Ragged(found.data, np.append(found.starts - HEADER_BYTES, len(found.data)))
    parts: list[Frames | Fault] = []
    start = 0
    for row in [*framing.verify(found.data, found.starts, found.sizes), len(records)]:
        if row > start:
            parts.append(Frames(found.offset + int(records.offsets[start]), records[start:row]))
        if row < len(records):
            error = damage_error(path, found.record + row, found.offset + records.offsets[row], BAD_PAYLOAD)
            parts.append(Fault.of(path, error, 1, int(found.sizes[row]) + FRAME_BYTES))
        start = row + 1
    return parts


class Rows(NamedTuple):
    """Good rows of a MindRecord file: their numbers, and their two records."""

    numbers: Array
    raw: Ragged
    blob: Ragged


def walk_mindrecord(file: DataFile, header: Header, index: StoredIndex | None) -> Iterator[Rows | Fault]:
    """A damaged length hides the rest of its row group, unless there is an `index` to say where those rows lie."""
    decoder = Decoder(header, list(header.specs))
    for group in header.groups():
        for found in scanner.scan_group(file, group, (RAW, BLOB), rows_in_bulk, group.start_row):
            if isinstance(found, scanner.RecordSpan):
                yield from _checked_rows(file.path, decoder, found)
                continue
            for part in _found_by_index(file, header, group, found, index):
                yield from [part] if isinstance(part, Fault) else _checked_rows(file.path, decoder, part)


def _checked_rows(path: str, decoder: Decoder, run: scanner.RecordSpan) -> Iterator[Rows | Fault]:
    stored = {kind: Ragged(piece.data, piece.bounds) for kind, piece in run.pieces.items()}
    start = 0
    for block in decoder.decode_run(path, run, np.zeros((run.end - run.record, 3), np.int64)):
        stop = start + len(block)
        if block.error:
            yield Fault.of(path, block.error, 1)
        else:
            yield Rows(np.arange(start, stop) + run.record, stored[RAW][start:stop], stored[BLOB][start:stop])
        start = stop


def _found_by_index(
    file: DataFile, header: Header, group: Group, damage: scanner.Damage, index: StoredIndex | None
) -> Iterator[scanner.RecordSpan | Fault]:
    """The index is believed only for a row whose two stored lengths agree with it."""
    problem, due = damage.problem.partition("; records ")[0], damage.record

    def lost(end: int) -> Fault:
        rows = f"; records {due} to {end - 1} cannot be read" * (end - due > 1)
        return Fault(file.path, problem + rows, due, damage.offset, end - due)

    for row, *spans in index.spans(damage.record, damage.end) if index else ():
        pieces = {}
        for kind, extent in enumerate((group.raw, group.blob)):
            start, end = (header.page_offset(extent.page) + at for at in spans[2 * kind : 2 * kind + 2])
            if extent.start <= start <= end - PREFIX_BYTES and end <= min(extent.end, file.size):
                data = file.read_at(start, end - start)
                if int.from_bytes(data[:PREFIX_BYTES], "little") == len(data) - PREFIX_BYTES:
                    pieces[kind] = scanner.Piece(start, np.frombuffer(data, np.uint8), np.array([0, len(data)]))
        if len(pieces) == 2 and row >= due:
            yield from [lost(row)] * (row > due)
            yield scanner.RecordSpan(row, row + 1, pieces)
            due = row + 1
    yield from [lost(damage.end)] * (damage.end > due)


def surviving_set(path: str, key: bytes | None) -> list[str]:
    """The shards that are left of a file's set. Whoever reads them meets whatever is wrong with them."""
    with contextlib.suppress(CorruptRecordError, NoFilesError):
        return list(find_set(path, key))
    with contextlib.suppress(FeedlineError):
        return members_in_folder(path, read_header(path, key), key)
    # Its header says nothing, but a neighbour's may name it.
    for neighbour in (path[:-1] + digit for digit in "012"):
        with contextlib.suppress(FeedlineError):
            if path in (paths := members_in_folder(neighbour, read_header(neighbour, key), key)):
                return paths
    return [path]
