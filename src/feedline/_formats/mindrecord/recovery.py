"""Walking MindRecord files that may be damaged, to verify them or to copy their good rows."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Sequence

import numpy as np

from feedline._columns.column import Array, Ragged
from feedline._formats.mindrecord import scanner, shard_discovery
from feedline._formats.mindrecord.database import StoredIndex, default_index, stored_index
from feedline._formats.mindrecord.decode import BLOB, RAW, Decoder
from feedline._formats.mindrecord.encryption import DataFile, encryption_mode, open_data, parse_key
from feedline._formats.mindrecord.header import PREFIX_BYTES, Group, Header, parse_header, read_header
from feedline._formats.mindrecord.shard_set import ShardSet, with_databases
from feedline._io.files import File
from feedline._io.paths import name_of
from feedline._protocols.adapter import ReadOptions
from feedline._protocols.block_sizer import rows_in_bulk
from feedline._protocols.recovery import Fault, RecoveryLog, fault_of, repaired_path
from feedline._protocols.target import checking, is_file, refuse_sources
from feedline.errors import CorruptRecordError, FeedlineError, Hint, NoFilesError

_Rows = tuple[Array, Ragged, Ragged]
"""Consecutive good rows: their numbers, and their raw and blob records as they are stored."""


def _good_rows(file: DataFile, header: Header, index: StoredIndex, log: RecoveryLog) -> Iterator[_Rows]:
    """A damaged length hides the rest of its row group, unless the index says where those rows lie."""
    decoder = Decoder(header, list(header.specs))
    for group in header.groups():
        for found in scanner.scan_group(file, group, (RAW, BLOB), rows_in_bulk, group.start_row):
            if not isinstance(found, scanner.Damage):
                yield from _decodable_rows(file.path, decoder, found, log)
                continue
            for span in _found_by_index(file, header, group, found, index, log):
                yield from _decodable_rows(file.path, decoder, span, log)


def _decodable_rows(path: str, decoder: Decoder, span: scanner.RecordSpan, log: RecoveryLog) -> Iterator[_Rows]:
    stored = {kind: Ragged(piece.data, piece.bounds) for kind, piece in span.pieces.items()}
    start = 0
    for block in decoder.decode_span(path, span):
        stop = start + len(block)
        if block.error:
            log.add(fault_of(path, block.error, 1))
        else:
            raw, blob = stored[RAW][start:stop], stored[BLOB][start:stop]
            log.keep(len(block), len(raw.flat) + len(blob.flat))
            yield np.arange(start, stop) + span.record, raw, blob
        start = stop


def _found_by_index(
    file: DataFile, header: Header, group: Group, damage: scanner.Damage, index: StoredIndex, log: RecoveryLog
) -> Iterator[scanner.RecordSpan]:
    """The index is believed only for a row whose two stored lengths agree with it."""
    due = damage.record

    def lose_until(end: int) -> None:
        if end > due:
            problem = damage._replace(record=due, end=end, rows=end - due).problem
            log.add(Fault(file.path, problem, due, damage.offset, end - due))

    for row, *spans in index.spans(damage.record, damage.end):
        pieces = {}
        for kind, extent in enumerate((group.raw, group.blob)):
            start, end = (header.page_offset(extent.page) + at for at in spans[2 * kind : 2 * kind + 2])
            if extent.start <= start <= end - PREFIX_BYTES and end <= min(extent.end, file.size):
                data = file.read_at(start, end - start)
                if int.from_bytes(data[:PREFIX_BYTES], "little") == len(data) - PREFIX_BYTES:
                    pieces[kind] = scanner.Piece(start, np.frombuffer(data, np.uint8), np.array([0, len(data)]))
        if len(pieces) == 2 and row >= due:
            lose_until(row)
            yield scanner.RecordSpan(row, row + 1, pieces)
            due = row + 1
    lose_until(damage.end)


def surviving_set(path: str, key: bytes | None) -> list[str]:
    """The shards that are left of a file's set. Whoever reads them meets whatever is wrong with them."""
    with contextlib.suppress(CorruptRecordError, NoFilesError):
        return list(shard_discovery.find_set(path, key))
    with contextlib.suppress(FeedlineError):
        return shard_discovery.members_in_folder(path, read_header(path, key), key)
    # Its header says nothing, but a neighbour's may name it.
    for neighbour in (path[:-1] + digit for digit in "012"):
        with contextlib.suppress(FeedlineError):
            if path in (paths := shard_discovery.members_in_folder(neighbour, read_header(neighbour, key), key)):
                return paths
    return [path]


@checking("key")
def key_of(options: ReadOptions) -> bytes | None:
    return parse_key(options.get("key"))


def verify(path: str, options: ReadOptions, log: RecoveryLog) -> None:
    key = key_of(options)
    try:
        with open_data(path, key) as file, stored_index(path, header := parse_header(file), key) as index:
            blob_sizes = np.full(min(header.rows, file.size), -1)
            for numbers, _, blob in _good_rows(file, header, index, log):
                blob_sizes[numbers] = blob.lengths
            index.compare(file, blob_sizes)
        log.faults += [Fault(path + ".db", problem, rows=0) for problem in index.problems]
        log.faults += _sibling_faults(path, header, key)
    except CorruptRecordError as error:
        log.faults.append(fault_of(path, error))


def _sibling_faults(path: str, header: Header, key: bytes | None) -> Iterator[Fault]:
    names = header.shard_addresses
    if (written := names[header.shard_id]) != name_of(path):
        yield Fault(path, f"it was written as {written!r}, and MindSpore looks for it by that name", rows=0)
        return
    # Each shard looks as far as the next good one, so together they look at all, and only once.
    for number in [*range(header.shard_id + 1, len(names)), *range(header.shard_id)]:
        sibling, about = os.path.join(os.path.dirname(path), names[number]), f"shard {number} of {len(names)}"
        if not is_file(sibling):
            yield Fault(sibling, f"{about} is missing, or has been renamed")
            continue
        try:
            other = read_header(sibling, key)
        except CorruptRecordError as error:
            yield fault_of(sibling, error)
            continue
        is_same = shard_discovery.same_set(header, other) and other.header_size == header.header_size
        if other.shard_id != number or not is_same:
            yield Fault(sibling, f"it is named as {about}, but its header disagrees with that of {written}")
        return


def repair(paths: list[str], target: str, overwrite: bool, log: RecoveryLog) -> list[str]:
    """One set, with a shard for each source whose header can be read."""
    if not (headers := _readable_headers(paths, log)):
        log.require_rows()
    log.faults += _absent_shards(headers, paths)
    first = os.path.basename(paths[0])
    path = repaired_path(target, (first.rstrip("0123456789") or first) if len(paths) > 1 else first)
    names = {path, *shard_discovery.shard_paths(path, len(headers)), *shard_discovery.numbered_set(path)}
    refuse_sources(with_databases(sorted(names)), with_databases(paths))
    model = _common_header(headers)
    files = ShardSet.create(path, len(headers), overwrite=overwrite)
    files.header = model
    try:
        for shard, (source, header) in enumerate(headers.items()):
            with File(source) as file, stored_index(source, header, None) as index:
                for _, raw, blob in _good_rows(file, header, index, log):
                    files.add(shard, raw, blob)
        log.require_rows()
        files.commit()
    finally:
        files.discard()
    return files.paths


def _readable_headers(paths: Sequence[str], log: RecoveryLog) -> dict[str, Header]:
    headers = {}
    for path in paths:
        with File(path) as file:
            if encryption_mode(file):
                hint = Hint("for a plain copy, use fl.convert with key=", "decrypt")
                raise FeedlineError(f"{path} is encrypted", hint)
            try:
                headers[path] = parse_header(file)
            except CorruptRecordError as error:
                log.faults.append(fault_of(path, error))
    return headers


def _absent_shards(headers: dict[str, Header], paths: Sequence[str]) -> list[Fault]:
    """Those that a header lists, and that are not among the sources under any name."""
    found = {(tuple(header.shard_addresses), header.shard_id) for header in headers.values()}
    sets = {tuple(header.shard_addresses): os.path.dirname(path) for path, header in headers.items()}
    return [
        Fault(path, f"shard {number} of {len(names)} is not among the sources")
        for names, folder in sets.items()
        for number, name in enumerate(names)
        if (names, number) not in found and (path := os.path.join(folder, name)) not in paths
    ]


def _common_header(headers: dict[str, Header]) -> Header:
    (first, model), *others = headers.items()
    for path, header in others:
        if (header.specs, header.version) != (model.specs, model.version):
            raise FeedlineError(f"{first} and {path} differ in their fields or version", "repair them apart")
    indexable = default_index(set(model.index_fields) & set(model.scalar_fields))
    return dataclasses.replace(
        model,
        page_size=max(header.page_size for header in headers.values()),
        index_fields=[name for name in model.index_fields if name in indexable],
    )
