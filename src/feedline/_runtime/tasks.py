"""Blocks whose rows are yet to be copied, so that an operator decides in order while the workers move the bytes."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from feedline._columns.block import Block
from feedline._runtime.stream import Context, Stream, with_checkpoints
from feedline._runtime.threads import in_parallel
from feedline._settings import settings

# Tasks only copy, so that many take all the memory's bandwidth. More would only wait, full, for the consumer.
_MOST_TASKS = 32


class _Task(dict[str, Any]):
    """Stands in for a block's columns."""

    __slots__ = ("nbytes", "work")
    work: Callable[[], list[Block]]
    nbytes: int


def task_block(work: Callable[[], list[Block]], rows: int, nbytes: int = 0) -> Block:
    """Stands for what `work` gives: that many rows and error rows, of about `nbytes`.

    Until `run_tasks`, only its length and its checkpoint may be used.
    """
    task = _Task()
    task.work, task.nbytes = work, nbytes
    return Block(task, np.empty((rows, 0), np.int64))


def run_tasks(stream: Stream, context: Context, *, ahead: bool) -> Stream:
    """Replace each task by its rows. With `ahead`, tasks that follow each other run on the workers, ahead of use."""
    if not ahead or context.scope.cores == 1:
        for block in stream:
            yield from _run(block) if type(block.stored) is _Task else (block,)
        return
    for kind, blocks in itertools.groupby(stream, lambda block: type(block.stored)):
        yield from _on_workers(blocks, context) if kind is _Task else blocks  # noqa: B031


def _on_workers(tasks: Iterator[Block], context: Context) -> Stream:
    first = next(tasks)
    assert isinstance(first.stored, _Task)
    # Fewer are under way where one batch is larger than a task should be.
    larger = first.stored.nbytes // task_bytes()
    share = max(context.share * (1 + 2 * larger), 4 * context.scope.cores * max(larger, 1) // _MOST_TASKS)
    work = (partial(_run, block) for block in itertools.chain([first], tasks))
    del first
    for blocks in in_parallel(context.scope, work, share):
        yield from blocks


def task_bytes() -> int:
    """What a task should write. Padding is quicker than decoding, so it takes more of it to outweigh Python's cost."""
    return 2 * settings.block_bytes


def _run(block: Block) -> list[Block]:
    assert isinstance(block.stored, _Task)
    return with_checkpoints(block.stored.work(), block.checkpoint)
