"""Running the tools as Ray tasks. Ray places them, and runs again those whose worker or node is lost."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import os
import socket
import tempfile
import urllib.parse
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, TypeVar

from feedline._api.tools.inspection import good_blocks
from feedline._extras import require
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
from feedline.errors import FeedlineError, FeedlineWarning

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_OpenSink = Callable[[Target, Advance], Sink]
_RETRIES = 3
_SECONDS_TO_CONNECT = _SECONDS_TO_STOP = 10
# A shard that starts within a run of files reads that run from its start, so runs are kept short.
_RUNS_FOR_A_SHARD = 4


@contextlib.contextmanager
def connected(address: str) -> Iterator[None]:
    """A process that has already joined a cluster stays with that one, and is left connected."""
    require("ray", "running on a cluster")
    import ray

    with contextlib.ExitStack() as cleanup:
        try:
            if address not in ("auto", "local"):
                # Ray itself goes on trying a dead address for minutes.
                head = urllib.parse.urlsplit(address if "://" in address else f"//{address}")
                if not head.hostname or not head.port:
                    raise ValueError("give HOST:PORT, or auto")
                socket.create_connection((head.hostname, head.port), _SECONDS_TO_CONNECT).close()
            if not ray.is_initialized():
                ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
                cleanup.callback(ray.shutdown)
        except (OSError, RuntimeError, ValueError) as error:
            raise FeedlineError(f"cannot join a Ray cluster at {address}: {_last_line(error)}") from None
        yield


def run_tasks(function: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """The results in order, with their warnings and errors as if the function had run here. It may run twice."""
    import ray

    task, shared = ray.remote(max_retries=_RETRIES)(_attempt), ray.put(function)
    pending = [task.remote(shared, item) for item in items][::-1]
    try:
        while pending:
            result, messages = ray.get(pending[-1])
            pending.pop()
            for message in messages:
                warnings.warn(message, stacklevel=1)
            yield result
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None
    except ray.exceptions.RayError as error:
        raise FeedlineError(f"Ray could not finish a task in {_RETRIES + 1} attempts: {_last_line(error)}") from None
    finally:
        # Nothing may still be writing when the caller clears up.
        for each in pending:
            ray.cancel(each, force=True)
        if pending:
            ray.wait(pending, num_returns=len(pending), timeout=_SECONDS_TO_STOP)


def _attempt(function: Callable[[Any], Any], item: Any) -> tuple[Any, list[Any]]:
    # Ray gives a task one core. The worker may go on to the user's own tasks.
    with contextlib.ExitStack() as cleanup, warnings.catch_warnings(record=True) as caught:
        if "FEEDLINE_THREADS" not in os.environ:
            os.environ["FEEDLINE_THREADS"] = "1"
            cleanup.callback(os.environ.pop, "FEEDLINE_THREADS")
        return function(item), [each.message for each in caught if each.category is FeedlineWarning]


def _last_line(error: Exception) -> str:
    return str(error).strip().rpartition("\n")[2]


def write_on_cluster(plan: n.Node, rows: int, target: Target, open_sink: _OpenSink, advance: Advance) -> list[str]:
    """A task writes each shard. Every attempt has its own folder, so a lost or repeated one harms nothing."""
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
    lengths = list(run_tasks(lambda partition: sum(map(len, good_blocks(partition))), partitions))
    _check_rows(sum(lengths), rows)
    return regroup(partitions, lengths, shards)


def _check_rows(found: int, checked: int) -> None:
    if found != checked:
        cause = f"the source had {checked:,} rows and now has {found:,}"
        raise FeedlineError(cause, "check that it is not changing, and that the nodes see the same files")


def _write(scratch: str, target: Target, open_sink: _OpenSink, task: tuple[n.Node, str]) -> str:
    plan, path = task
    if not os.path.isdir(scratch):
        raise FeedlineError(f"on a cluster, {os.path.dirname(path)} must be on a file system that every node shares")
    file = os.path.join(tempfile.mkdtemp(prefix=f"{os.getpid()}-", dir=scratch), os.path.basename(path))
    write(plan, 0, partial(open_sink, dataclasses.replace(target, path=file, shards=1), lambda rows: None))
    return file
