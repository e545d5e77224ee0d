"""Checking files, and listing their faults."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from feedline._api.tools.cluster import connected, run_tasks
from feedline._api.tools.detection import find_damaged
from feedline._api.tools.formats import Format
from feedline._api.tools.inputs import Input, all_blocks, size_of
from feedline._api.tools.progress import progress_bar
from feedline._api.tools.results import VerifyResult
from feedline._io.paths import Files
from feedline._io.shard_sets import set_faults
from feedline._protocols.adapter import ReadOptions, RecordAdapter
from feedline._protocols.recovery import Advance, Fault, RecoveryLog, fault_of
from feedline._runtime.threads import Closed, ExecutionScope, in_parallel, ordered
from feedline.errors import FeedlineError
from feedline.image import Decode


class _Checked(NamedTuple):
    size: int
    rows: int
    faults: list[Fault]


def verify(files: Files, *, ray: str | None = None, progress: bool = True, **options: Any) -> VerifyResult:
    """Check every record, on all cores, and list each fault. Damage does not raise, and nothing is changed.

    `ray` is "auto" or the HOST:PORT of a Ray cluster, which runs a task for each file. `options` are as for `read`.
    """
    reading = ReadOptions(**options)
    format, paths, found = find_damaged(files, reading)
    sizes, check = list(map(size_of, paths)), partial(_check_file, format, reading)
    with progress_bar("Verifying", sum(sizes), shown=progress, in_bytes=True) as advance:
        if ray is None:
            checked = list(_check_here(check, paths, sizes, advance, in_threads=format.has_records))
        else:
            checked = []
            with connected(ray):
                for each in run_tasks(check, paths):
                    checked.append(each)
                    advance(each.size)
    # Each shard of a set may tell of the same missing one.
    in_files = list({fault.cause: fault for each in checked for fault in each.faults}.values())
    # A shard may tell of its missing siblings itself, but not of a second set under its name.
    in_sets = [*set_faults(found), *(() if in_files else format.adapter.set_faults(found, reading))]
    faults = in_files + [Fault(fault.path, fault.problem) for fault in in_sets]
    rows, size = sum(each.rows for each in checked), sum(each.size for each in checked)
    return VerifyResult(
        format.adapter.title, not faults, paths, rows, size, faults, bool(in_files) and format.has_records
    )


def _check_here(
    check: partial[_Checked], paths: list[str], sizes: list[int], advance: Advance, *, in_threads: bool
) -> Iterator[_Checked]:
    """`in_threads` checks several files at once. Readers need no such help to use every core."""

    def check_one(path: str, left: int) -> _Checked:
        def advance_within(done: int) -> None:
            nonlocal left
            if scope.closed:
                raise Closed
            # Compressed content is larger than its file.
            advance(done := min(done, left))
            left -= done

        log = RecoveryLog(advance_within)
        if len(paths) < scope.cores:
            log.run_in_order = partial(in_parallel, scope)
        result = check(path, log)
        advance_within(left)
        return result

    with contextlib.closing(ExecutionScope()) as scope:
        pool = scope.pool("files", min(scope.cores, len(paths)) if in_threads else 1)
        yield from ordered((pool.submit(partial(check_one, *file)) for file in zip(paths, sizes)), len(paths))


def _check_file(format: Format, options: ReadOptions, path: str, log: RecoveryLog | None = None) -> _Checked:
    log, size = log or RecoveryLog(lambda done: None), size_of(path)
    if issubclass(format.adapter, RecordAdapter):
        format.adapter.verify(path, options, log)
        return _Checked(size, log.rows, log.faults)
    try:
        source = Input(format, [path], options, lambda rows: None)
        size, rows = sum(map(size_of, source.paths)), source.stored_rows()
        for column in format.adapter.encoded_images:
            rows = rows.transform(column, Decode())
        for block in all_blocks(rows._plan):
            if block.error:
                log.add(fault_of(path, block.error))
            else:
                log.keep(len(block), block.nbytes)
    except FeedlineError as error:
        log.faults.append(fault_of(path, error))
    return _Checked(size, log.rows, log.faults)
