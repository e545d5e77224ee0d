"""The tools that walk files which may be damaged: `verify` and `repair`."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from functools import partial
from typing import Any

from feedline._api.tools.cluster import connected, run_tasks
from feedline._api.tools.formats import READERS, REPAIRABLE, Format, as_records, by_name, find_damaged, given_options
from feedline._api.tools.inspection import all_blocks
from feedline._api.tools.progress import progress_bar
from feedline._api.tools.results import RepairResult, VerifyResult
from feedline._io.files import file_version
from feedline._io.paths import Files, PathLike
from feedline._io.shard_sets import set_faults
from feedline._protocols.adapter import ReadOptions, RecordAdapter
from feedline._protocols.recovery import Advance, Fault, RecoveryLog, fault_of
from feedline._protocols.target import is_file
from feedline._runtime.threads import Closed, ExecutionScope, in_parallel, ordered
from feedline.errors import FeedlineError, InvalidValueError

_Checked = tuple[int, int, list[Fault]]
"""A file's size, its good rows and its faults."""


def verify(
    files: Files, *, format: str | None = None, ray: str | None = None, progress: bool = True, **options: Any
) -> VerifyResult:
    """Check every record, on all cores, and list each fault. Damage does not raise, and nothing is changed.

    Args:
        files: A path, a folder, a glob, a URL, or a list of those.
        format: The format of the files, such as "csv", where their content misleads.
        ray: "auto" or the HOST:PORT of a Ray cluster, which then runs a task for each file.
        progress: Show a progress bar for long work, in a terminal or a notebook.
        **options: Arguments for reading the files, as for `read`.
    """
    adapter, paths, found = find_damaged(files, format, given := given_options(options))
    check, has_records, checked = (
        partial(_check_file, adapter, given),
        issubclass(adapter, RecordAdapter),
        list[_Checked](),
    )
    with walk("Verifying", paths, progress) as (scope, log):
        if ray is None:
            # The other formats' readers use every core themselves.
            pool = scope.pool("files", min(scope.cores, len(paths)) if has_records else 1)
            tasks = (partial(_check_here, check, path, scope, log.advance, len(paths) < scope.cores) for path in paths)
            checked += ordered(map(pool.submit, tasks), len(paths))
        else:
            with connected(ray):
                for each in run_tasks(check, paths):
                    checked.append(each)
                    log.advance(each[0])
    sizes, rows, listed = zip(*checked)
    # Each shard of a set may tell of the same missing one.
    in_files = list({fault.cause: fault for some in listed for fault in some}.values())
    # A shard may tell of its missing siblings itself, but not of a second set under its name.
    in_sets = [*set_faults(found), *(() if in_files else adapter.set_faults(found, given))]
    faults = in_files + [Fault(fault.path, fault.problem, hints=fault.hints) for fault in in_sets]
    return VerifyResult(adapter.title, paths, sum(rows), not faults, sum(sizes), faults, has_records and bool(in_files))


def repair(
    files: Files, path: PathLike, *, format: str | None = None, overwrite: bool = False, progress: bool = True
) -> RepairResult:
    """Copy every good record of TFRecord or MindRecord files byte for byte, in order, and list what was lost.

    MindRecord gets new indexes and shard names. If no record can be saved, it raises an error and writes nothing.

    Args:
        files: A path, a folder, a glob, a URL, or a list of those.
        path: The new file or MindRecord set, or a folder in which each file keeps its name.
        format: "tfrecord" or "mindrecord", for files whose content misleads.
        overwrite: Replace existing data at `path`. A source is never replaced.
        progress: Show a progress bar for long work, in a terminal or a notebook.
    """
    if not (target := os.fsdecode(path)):
        raise InvalidValueError("the path to write is empty", "name the new file, or a folder")
    if format:
        by_name("format", format, REPAIRABLE)
    adapter, paths, found = find_damaged(files, format, {})
    adapter, paths = as_records(adapter, paths)
    if not issubclass(adapter, RecordAdapter):
        raise FeedlineError(f"repair takes TFRecord and MindRecord, but {paths[0]} looks like {adapter.title}")
    with walk("Repairing", paths, progress) as (_, log):
        log.faults += [Fault(fault.path, fault.problem, hints=fault.hints) for fault in set_faults(found)]
        return RepairResult(adapter.title, adapter.repair(paths, target, overwrite, log), log.rows, log.faults)


@contextlib.contextmanager
def walk(activity: str, paths: list[str], progress: bool) -> Iterator[tuple[ExecutionScope, RecoveryLog]]:
    bar = progress_bar(activity, sum(map(_size, paths)), shown=progress, in_bytes=True)
    with bar as advance, contextlib.closing(ExecutionScope()) as scope:
        yield scope, RecoveryLog(advance, partial(in_parallel, scope))


def _check_here(
    check: partial[_Checked], path: str, scope: ExecutionScope, advance: Advance, spare_cores: bool
) -> _Checked:
    left = _size(path)

    def advance_within(done: int) -> None:
        nonlocal left
        if scope.closed:
            raise Closed
        # Compressed content is larger than its file.
        advance(done := min(done, left))
        left -= done

    log = RecoveryLog(advance_within, partial(in_parallel, scope)) if spare_cores else RecoveryLog(advance_within)
    result = check(path, log)
    advance_within(left)
    return result


def _check_file(format: Format, options: ReadOptions, path: str, log: RecoveryLog | None = None) -> _Checked:
    log, size = log or RecoveryLog(lambda done: None), _size(path)
    if issubclass(format, RecordAdapter):
        format.verify(path, options, log)
        return size, log.rows, log.faults
    try:
        source = format(READERS[format], [path], options, lambda rows: None)
        size = sum(map(_size, source.paths))
        for block in all_blocks(source.decoded_rows()._plan):
            if block.error:
                log.add(fault_of(path, block.error))
            else:
                log.keep(len(block), block.nbytes)
    except FeedlineError as error:
        log.faults.append(fault_of(path, error))
    return size, log.rows, log.faults


def _size(path: str) -> int:
    """0 for a folder."""
    return file_version(path).size if is_file(path) else 0
