"""Driving a plan into files, for any format."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from feedline._columns.block import Block
from feedline._columns.ragged_batch import with_feature_lists
from feedline._formats.cache_file.file import CacheFileTable, CacheFileWriter
from feedline._formats.memory.source import ArraySource
from feedline._io.transaction import scratch_folder
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._plan.passes import prepare
from feedline._protocols.sink import Sink
from feedline._runtime.compiler import open_stream
from feedline._runtime.counting import Unknown, count_rows
from feedline._runtime.operators.error_skipping import failing_if_all_fail
from feedline._runtime.operators.reading import walk_table
from feedline._runtime.partition import runs
from feedline._runtime.skipped_rows import SkippedRows, short_run
from feedline._runtime.stream import LOOKAHEAD, Context, Stream, fixed
from feedline._runtime.threads import in_parallel
from feedline.errors import PlanError


def write(plan: n.Node, epoch: int, open_sink: Callable[[], Sink]) -> list[str]:
    """Shards are consecutive runs of rows, as equal as can be, so reading them in order gives the rows in order."""
    if properties.endless(plan):
        raise PlanError("this dataset repeats for ever, so it cannot be written", "put take(n) after repeat()")
    if isinstance(plan, n.Read) and isinstance(plan.source, ArraySource):
        plan = dataclasses.replace(plan, source=plan.source.uncopied())
    plan, skipped, sink = prepare(plan), SkippedRows(), open_sink()
    with sink, contextlib.ExitStack() as cleanup, short_run(skipped, epoch, LOOKAHEAD) as context:
        shards = len(sink.paths)
        stream = skipped.good_blocks(failing_if_all_fail(open_stream(plan, context, None), context))
        try:
            total = count_rows(plan, context) if shards > 1 else 0
        except Unknown:
            folder = scratch_folder(sink.paths[0])
            total, stream = _counted_on_disk(stream, os.path.join(cleanup.enter_context(folder), "rows"), context)
            stream = skipped.good_blocks(stream)
        tasks = (partial(_encode, sink, shard, block) for shard, block in _cut(stream, total, shards))
        for shard, encoded in in_parallel(context.scope, tasks):
            sink.append(shard, encoded)
    return list(sink.paths)


def _encode(sink: Sink, shard: int, block: Block) -> tuple[int, Any]:
    return shard, sink.encode(with_feature_lists(block))


def _counted_on_disk(stream: Stream, path: str, context: Context) -> tuple[int, Stream]:
    with open(path, "xb") as file:
        writer = CacheFileWriter(file, "")
        for block in stream:
            writer.append(block)
        writer.finish()
    table = CacheFileTable(path)
    return table.length, walk_table(table, context, 0, fixed(None), on_demand=False, parallel=True)


def _cut(stream: Stream, total: int, shards: int) -> Iterator[tuple[int, Block]]:
    sizes = list(map(len, runs(total, shards)))
    shard, room = 0, sizes[0]
    for block in stream:
        while len(block) > room and shard + 1 < shards:
            if room:
                yield shard, block.slice(0, room)
            block = block.slice(room, len(block))
            shard += 1
            room = sizes[shard]
        room -= len(block)
        yield shard, block
