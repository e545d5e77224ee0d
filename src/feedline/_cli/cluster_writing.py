"""Writing each shard of a conversion as one Ray task."""

from __future__ import annotations

import dataclasses
import os
import tempfile
import warnings
from collections.abc import Callable
from functools import partial

from feedline._cli.cluster import run_tasks
from feedline._cli.writers import Target
from feedline._io.transaction import scratch_folder
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._plan.passes import prepare
from feedline._runtime.compiler import open_stream, open_table
from feedline._runtime.partition import between, cut, regroup, runs
from feedline._runtime.skipped_rows import SkippedRows, short_run
from feedline._runtime.stream import LOOKAHEAD
from feedline._runtime.writing import Sink, write
from feedline.errors import FeedlineError

# A shard that starts within a run of files reads that run from its start, so runs are kept short.
_RUNS_FOR_A_SHARD = 4


def write_on_cluster(
    plan: n.Node, rows: int, target: Target, open_sink: Callable[[Target], Sink], advance: Callable[[int], None]
) -> list[str]:
    """Every attempt has a folder of its own, so one that is lost or runs twice harms nothing."""
    paths, transaction = target.stage()
    with transaction, scratch_folder(target.path) as scratch:
        tasks = zip(_shard_plans(prepare(plan), rows, len(paths)), paths)
        pieces = []
        for piece, run in zip(run_tasks(partial(_write, scratch, target, open_sink), tasks), runs(rows, len(paths))):
            pieces.append(piece)
            advance(len(run))
        for file, temporary in zip(target.join(pieces), transaction.temporaries, strict=True):
            os.replace(file, temporary)
    return paths


def _shard_plans(plan: n.Node, rows: int, shards: int) -> list[n.Node]:
    with short_run(SkippedRows()) as context:
        files = sum(node.source.parts for node in plan.walk() if isinstance(node, n.Read))
        if properties.seekable(plan) and (files < shards or properties.latest_shuffle(plan)):
            # This also fills the cache, if any, that the tasks then share.
            _check_rows(open_table(plan, context).length, rows)
            return [between(plan, run.start, run.stop) for run in runs(rows, shards)]
        pieces = cut(plan, min(shards * _RUNS_FOR_A_SHARD, max(files, 1)), context)
    lengths = list(run_tasks(_count, pieces))
    _check_rows(sum(lengths), rows)
    return regroup(pieces, lengths, shards)


def _check_rows(found: int, checked: int) -> None:
    if found != checked:
        raise FeedlineError(f"SRC had {checked:,} rows and now has {found:,}; it changed, or the nodes see other files")


def _count(piece: n.Node) -> int:
    with short_run(losses := SkippedRows(), 0, LOOKAHEAD) as context:
        return sum(map(len, losses.good_blocks(open_stream(piece, context, None))))


def _write(scratch: str, target: Target, open_sink: Callable[[Target], Sink], task: tuple[n.Node, str]) -> str:
    plan, path = task
    if not os.path.isdir(scratch):
        raise FeedlineError(f"--ray needs {os.path.dirname(path)} on a file system that every node shares")
    piece = os.path.join(tempfile.mkdtemp(prefix=f"{os.getpid()}-", dir=scratch), os.path.basename(path))
    with warnings.catch_warnings(record=True) as caught:
        write(plan, 0, partial(open_sink, dataclasses.replace(target, path=piece, shards=1)))
    for each in caught:
        warnings.warn(str(each.message).replace(piece, target.path), each.category, stacklevel=1)
    return piece
