"""Writing each shard of a conversion as one Ray task."""

from __future__ import annotations

import dataclasses
import os
import tempfile
from collections.abc import Callable
from functools import partial

from feedline._api.tools.cluster import run_tasks
from feedline._api.tools.inputs import good_blocks
from feedline._io.transaction import scratch_folder
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._plan.passes import prepare
from feedline._protocols.recovery import Advance
from feedline._protocols.sink import Sink
from feedline._protocols.source import can_scan
from feedline._protocols.target import Target
from feedline._runtime.compiler import open_table
from feedline._runtime.partition import between, cut, regroup, runs
from feedline._runtime.skipped_rows import SkippedRows, short_run
from feedline._runtime.writing import write
from feedline.errors import FeedlineError

# A shard that starts within a run of files reads that run from its start, so runs are kept short.
_RUNS_FOR_A_SHARD = 4


def write_on_cluster(
    plan: n.Node, rows: int, target: Target, open_sink: Callable[[Target], Sink], advance: Advance
) -> list[str]:
    """Every attempt has a folder of its own, so one that is lost or runs twice harms nothing."""
    paths, transaction = target.stage()
    with transaction, scratch_folder(target.path) as scratch:
        tasks = zip(_shard_plans(prepare(plan), rows, len(paths)), paths)
        written = []
        for file, run in zip(run_tasks(partial(_write, scratch, target, open_sink), tasks), runs(rows, len(paths))):
            written.append(file)
            advance(len(run))
        for file, temporary in zip(target.merge(written), transaction.temporaries, strict=True):
            os.replace(file, temporary)
    return paths


def _shard_plans(plan: n.Node, rows: int, shards: int) -> list[n.Node]:
    with short_run(SkippedRows()) as context:
        files = sum(source.count_parts() for source in properties.sources(plan) if can_scan(source))
        if properties.seekable(plan) and (files < shards or properties.latest_shuffle(plan)):
            # This also fills the cache, if any, that the tasks then share.
            _check_rows(open_table(plan, context).length, rows)
            return [between(plan, run.start, run.stop) for run in runs(rows, shards)]
        partitions = cut(plan, min(shards * _RUNS_FOR_A_SHARD, max(files, 1)), context)
    lengths = list(run_tasks(_count, partitions))
    _check_rows(sum(lengths), rows)
    return regroup(partitions, lengths, shards)


def _check_rows(found: int, checked: int) -> None:
    if found != checked:
        raise FeedlineError(
            f"the source had {checked:,} rows and now has {found:,}; it changed, or the nodes see other files"
        )


def _count(partition: n.Node) -> int:
    return sum(map(len, good_blocks(partition)))


def _write(scratch: str, target: Target, open_sink: Callable[[Target], Sink], task: tuple[n.Node, str]) -> str:
    plan, path = task
    if not os.path.isdir(scratch):
        raise FeedlineError(f"on a cluster, {os.path.dirname(path)} must be on a file system that every node shares")
    file = os.path.join(tempfile.mkdtemp(prefix=f"{os.getpid()}-", dir=scratch), os.path.basename(path))
    write(plan, 0, partial(open_sink, dataclasses.replace(target, path=file, shards=1)))
    return file
