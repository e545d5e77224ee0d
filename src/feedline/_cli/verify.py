"""`feedline verify`."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import typer
from rich.filesize import decimal

import feedline as fl
from feedline._cli.arguments import AsJson, Files, Reading
from feedline._cli.census import every_block
from feedline._cli.cluster import RayAddress, connected, run_tasks
from feedline._cli.formats import FORMATS, find_damaged, is_file, mindrecord_faults, size_of
from feedline._cli.salvage import Fault, add_fault, walk_mindrecord, walk_tfrecord
from feedline._cli.terminal import counted, progress, say, say_json
from feedline._formats.mindrecord.encryption import open_data, parse_key
from feedline._formats.mindrecord.header import Header, parse_header, read_header
from feedline._formats.mindrecord.shard_discovery import same_set
from feedline._formats.mindrecord.stored_index import stored_index
from feedline._io.files import name_of
from feedline._io.shard_sets import SetFault
from feedline._runtime.threads import Closed, ExecutionScope, ordered
from feedline.errors import CorruptRecordError, FeedlineError

Advance = Callable[[int], None]


@dataclass
class Verdict:
    """What one file holds. `rows` counts the good ones."""

    path: str
    bytes: int
    rows: int = 0
    faults: list[Fault] = dataclasses.field(default_factory=list)


def verify(files: Files, reading: Reading, ray: RayAddress = None, as_json: AsJson = False) -> None:
    """Check every record, and list each fault. The exit status is 0 if all is sound, and 1 if not.

    Example: feedline verify 'train-*'
    """
    of_sets: list[SetFault] = []
    format, paths = find_damaged(files, reading, of_sets.append)
    verdicts = list(_verify_here(paths, format, reading) if ray is None else _verify_on(ray, paths, format, reading))
    # A MindRecord shard tells of its missing siblings itself, but not of a second set under its name.
    if format == "mindrecord" and not any(verdict.faults for verdict in verdicts):
        of_sets += mindrecord_faults(files, reading)
    _report(format, verdicts, of_sets, as_json)


def verify_file(
    path: str, format: str, reading: Reading, advance: Advance = lambda size: None, run: ExecutionScope | None = None
) -> Verdict:
    """Check one file, whose `format` is a key of FORMATS. It changes nothing, so it is safe to run again.

    The first three arguments and the result pickle. `advance` hears of the bytes done, and `run` lends threads.
    """
    verdict = Verdict(path, size_of(path))
    if format == "tfrecord":
        for found in walk_tfrecord(path, run):
            if isinstance(found, Fault):
                add_fault(verdict.faults, found)
            else:
                verdict.rows += len(found.records)
                advance(len(found.records.flat))
    elif format == "mindrecord":
        try:
            _verify_mindrecord(verdict, parse_key(reading.key), advance)
        except CorruptRecordError as error:
            verdict.faults.append(Fault.of(path, error))
    else:
        _verify_by_reading(verdict, format, reading, advance)
    return verdict


def _verify_here(paths: Sequence[str], format: str, reading: Reading) -> Iterator[Verdict]:
    sizes = list(map(size_of, paths))
    with progress("Verifying", sum(sizes) or None, in_bytes=True) as bar, contextlib.closing(ExecutionScope()) as run:

        def one(path: str, size: int) -> Verdict:
            def advance(done: int) -> None:
                nonlocal size
                if run.closed:
                    raise Closed
                # Compressed content is larger than its file.
                bar(done := min(done, size))
                size -= done

            verdict = verify_file(path, format, reading, advance, run if len(paths) < run.cores else None)
            advance(size)
            return verdict

        # The other formats' readers use every core themselves.
        pool = run.pool("files", min(run.cores, len(paths)) if format in ("tfrecord", "mindrecord") else 1)
        yield from ordered((pool.submit(functools.partial(one, *file)) for file in zip(paths, sizes)), len(paths))


def _verify_on(address: str, paths: Sequence[str], format: str, reading: Reading) -> Iterator[Verdict]:
    with connected(address), progress("Verifying", sum(map(size_of, paths)) or None, in_bytes=True) as bar:
        for verdict in run_tasks(functools.partial(verify_file, format=format, reading=reading), paths):
            bar(verdict.bytes)
            yield verdict


def _verify_mindrecord(verdict: Verdict, key: bytes | None, advance: Advance) -> None:
    path = verdict.path
    with open_data(path, key) as file:
        header = parse_header(file)
        with stored_index(path, header, key) as index:
            blob_sizes = np.full(min(header.rows, file.size), -1)
            for found in walk_mindrecord(file, header, index):
                if isinstance(found, Fault):
                    add_fault(verdict.faults, found)
                else:
                    verdict.rows += len(found.numbers)
                    blob_sizes[found.numbers] = found.blob.lengths
                    advance(len(found.raw.flat) + len(found.blob.flat))
            index.compare(file, blob_sizes)
    verdict.faults += [Fault(path + ".db", problem, rows=0) for problem in index.problems]
    verdict.faults += _set_faults(path, header, key)


def _set_faults(path: str, header: Header, key: bytes | None) -> Iterator[Fault]:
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
            yield Fault.of(sibling, error)
            continue
        if (other.shard_id, other.header_size) != (number, header.header_size) or not same_set(header, other):
            yield Fault(sibling, f"it is named as {about}, but its header disagrees with that of {written}")
        return


def _verify_by_reading(verdict: Verdict, format: str, reading: Reading, advance: Advance) -> None:
    try:
        records = FORMATS[format].records([verdict.path], reading)
        verdict.bytes = sum(map(size_of, records.paths))
        rows = records.rows()
        for block in every_block(rows.transform("image", fl.image.Decode()) if format == "image-folder" else rows):
            if block.error:
                add_fault(verdict.faults, Fault.of(verdict.path, block.error))
            else:
                verdict.rows += len(block)
                advance(block.nbytes)
    except FeedlineError as error:
        verdict.faults.append(Fault.of(verdict.path, error))


def _report(format: str, verdicts: Sequence[Verdict], of_sets: Sequence[SetFault], as_json: bool) -> None:
    # Each shard of a MindRecord set tells of the same missing one.
    faults = list({str(fault): fault for verdict in verdicts for fault in verdict.faults}.values())
    is_repairable = bool(faults) and format in ("tfrecord", "mindrecord")
    faults += [Fault(*fault) for fault in of_sets]
    rows, size = sum(each.rows for each in verdicts), sum(each.bytes for each in verdicts)
    title = FORMATS[format].records.title
    if as_json:
        totals = {"format": title, "ok": not faults, "files": [each.path for each in verdicts], "rows": rows}
        say_json(totals | {"bytes": size, "faults": list(map(dataclasses.asdict, faults))})
    else:
        for fault in faults:
            say(str(fault))
        found = f"{counted(len(faults), 'fault')} and {counted(rows, 'good row')}" if faults else counted(rows, "row")
        where = f"{counted(len(verdicts), 'file')} ({title}, {decimal(size)})"
        say(f"{'Damaged' if faults else 'Sound'}: {found} in {where}")
        if is_repairable:
            say("To keep what is good, run: feedline repair SRC DST")
    if faults:
        raise typer.Exit(1)
