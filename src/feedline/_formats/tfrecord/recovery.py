"""Walking TFRecord files that may be damaged, to copy or to index their good records."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from feedline._columns.column import Ragged
from feedline._core import framing
from feedline._formats.tfrecord.damage import BAD_PAYLOAD, FRAME_BYTES, HEADER_BYTES, damage_error
from feedline._formats.tfrecord.read_buffer import codec_of
from feedline._formats.tfrecord.scanner import Damage, RecordSpan, scan_file
from feedline._io.compressing import Compressor
from feedline._io.files import File
from feedline._io.paths import locate, target_path
from feedline._io.transaction import Output, Transaction
from feedline._protocols.recovery import Fault, RecoveryLog, fault_of, repaired_path
from feedline._protocols.target import is_file, refuse_sources
from feedline.errors import FeedlineError, Hint

Frames: TypeAlias = tuple[int, Ragged]
"""Consecutive good records: where in the file's content the first starts, and the records as they are stored."""


def good_frames(path: str, log: RecoveryLog) -> Iterator[Frames]:
    """The log's threads verify the checksums while this one reads on."""
    for parts in log.run_in_order(functools.partial(_check, path, found) for found in scan_file(path, "auto")):
        for part in parts:
            if isinstance(part, Fault):
                log.add(part)
            else:
                log.keep(len(part[1]), len(part[1].flat))
                yield part


def _check(path: str, found: RecordSpan | Damage) -> list[Frames | Fault]:
    if isinstance(found, Damage):
        error = damage_error(path, found.record, found.offset, found.problem)
        return [fault_of(path, error, None, found.end - found.offset)]
    records = Ragged(found.data, np.append(found.starts - HEADER_BYTES, len(found.data)))
    parts: list[Frames | Fault] = []
    start = 0
    for row in [*framing.verify(found.data, found.starts, found.sizes), len(records)]:
        if row > start:
            parts.append((found.offset + int(records.offsets[start]), records[start:row]))
        if row < len(records):
            error = damage_error(path, found.record + row, found.offset + records.offsets[row], BAD_PAYLOAD)
            parts.append(fault_of(path, error, 1, int(found.sizes[row]) + FRAME_BYTES))
        start = row + 1
    return parts


def file_codec(path: str) -> str | None:
    with File(path) as file:
        return codec_of(file)


def repair(paths: list[str], target: str, overwrite: bool, log: RecoveryLog) -> list[str]:
    """A file for each source, with its codec. In a folder, each keeps its name."""
    if len(paths) > 1 and is_file(locate(target)):
        raise FeedlineError(f"{target} is a file, but the target must be a folder for {len(paths)} files")
    targets = [repaired_path(target, os.path.basename(path), in_folder=len(paths) > 1) for path in paths]
    _check_targets(targets, paths, "repair them apart")
    with Transaction(targets, overwrite=overwrite) as transaction:
        for path, temporary, name in zip(paths, transaction.temporaries, targets):
            with contextlib.closing(Output(temporary, name)) as output:
                compressor = Compressor(output.write, file_codec(path))
                for _, records in good_frames(path, log):
                    compressor.write(records.flat.data)
                compressor.finish()
        log.require_rows()
    return targets


def write_indexes(paths: list[str], folder: str, overwrite: bool, log: RecoveryLog) -> list[dict[str, Any]]:
    """No index takes its name until all are made."""
    for path in paths:
        if codec := file_codec(path):
            hint = Hint("make a plain copy with fl.convert", "plain_copy")
            raise FeedlineError(f"{path} is compressed with {codec}, so its records have no offsets in the file", hint)
    targets = [
        target_path((os.path.join(folder, os.path.basename(path)) if folder else path) + ".idx") for path in paths
    ]
    _check_targets(targets, paths, "index each folder apart")
    with contextlib.ExitStack() as stack:
        temporaries, written = dict[str, str](), []
        for _, together in itertools.groupby(sorted(targets, key=os.path.dirname), os.path.dirname):
            transaction = stack.enter_context(Transaction(list(together), overwrite=overwrite))
            temporaries.update(zip(transaction.targets, transaction.temporaries))
        for path, target in zip(paths, targets):
            with contextlib.closing(Output(temporaries[target], target)) as output:
                written.append({"path": path, "index": target, "rows": _write_index(path, output, log)})
    return written


def _write_index(path: str, output: Output, log: RecoveryLog) -> int:
    """A line for each record: its offset and its size, frame included. Gives their number, and raises at damage."""
    earlier = log.rows
    for offset, records in good_frames(path, log):
        if log.faults:
            break
        numbers = np.column_stack([records.offsets[:-1] - records.offsets[0] + offset, records.lengths])
        output.write(memoryview(b"%d %d\n" * len(records) % tuple(numbers.ravel().tolist())))
    if log.faults:
        hint = Hint("first copy the good records with fl.repair", "repair_first")
        raise FeedlineError(log.faults[0].cause, "No index was written", hint)
    return log.rows - earlier


def _check_targets(targets: list[str], sources: list[str], remedy: str) -> None:
    if len(set(targets)) < len(targets):
        raise FeedlineError(f"two sources would both become {max(targets, key=targets.count)}", remedy)
    refuse_sources(targets, sources)
