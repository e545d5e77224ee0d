"""Copying the good records of damaged files."""

from __future__ import annotations

import contextlib
import os
from functools import partial

from feedline._api.tools.detection import find_damaged
from feedline._api.tools.formats import FORMATS, by_name
from feedline._api.tools.inputs import size_of
from feedline._api.tools.progress import progress_bar
from feedline._api.tools.results import RepairResult
from feedline._io.paths import Files, PathLike
from feedline._io.shard_sets import set_faults
from feedline._protocols.adapter import ReadOptions, RecordAdapter
from feedline._protocols.recovery import Fault, RecoveryLog
from feedline._runtime.threads import ExecutionScope, in_parallel
from feedline.errors import FeedlineError, InvalidValueError

_REPAIRABLE = {name: format.adapter.title for name, format in FORMATS.items() if format.has_records}


def repair(
    files: Files, path: PathLike, *, format: str | None = None, overwrite: bool = False, progress: bool = True
) -> RepairResult:
    """Copy every good record of TFRecord or MindRecord files byte for byte, in order, and list what was lost.

    `path` is the new file or MindRecord set, or a folder in which each file keeps its name. MindRecord gets new
    indexes and shard names. If no record can be saved, it raises and writes nothing. A source is never replaced.
    """
    if not (target := os.fsdecode(path)):
        raise InvalidValueError("the path to write is empty", "name the new file, or a folder")
    if format:
        by_name(format, "repair", list(_REPAIRABLE))
    (adapter, _), paths, found = find_damaged(files, ReadOptions(format))
    if not issubclass(adapter, RecordAdapter):
        raise FeedlineError(
            f"repair takes {' and '.join(_REPAIRABLE.values())}, but {paths[0]} looks like {adapter.title}"
        )
    with (
        progress_bar("Repairing", sum(map(size_of, paths)), shown=progress, in_bytes=True) as advance,
        contextlib.closing(ExecutionScope()) as scope,
    ):
        log = RecoveryLog(advance, partial(in_parallel, scope))
        log.faults += [Fault(fault.path, fault.problem) for fault in set_faults(found)]
        written = adapter.repair(paths, target, overwrite, log)
    return RepairResult(adapter.title, written, log.rows, log.faults)
