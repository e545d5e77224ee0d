"""What surrounds the operations of a `map`: callbacks, and what becomes of a row that fails."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import Any

import feedline as fl
from feedline._internal import Block, ScanInput, Stream, fixed, whole
from feedline.compat._bridge import scan
from feedline.compat.mindspore.dataset import config
from feedline.compat.mindspore.dataset._node import DatasetNode

Stage = Callable[[fl.Dataset], fl.Dataset]
_SPARE_ROWS = 16


class DatasetCache:
    """Accepted wherever MindSpore takes one. A cache changes no row, so no server is asked."""

    def __init__(self, session_id: int, *options: Any, **named_options: Any) -> None:
        self.session_id = whole("session_id", session_id)


class DSCallback:
    """A subclass hears of a `map`'s epochs, and of every `step_size`th row."""

    def __init__(self, step_size: int = 1) -> None:
        self.step_size = whole("step_size", step_size, 1)

    def ds_begin(self, ds_run_context: Any) -> None:
        """Called before an iterator's first epoch."""

    ds_epoch_begin = ds_epoch_end = ds_step_begin = ds_step_end = ds_begin


def listeners(callbacks: Any) -> list[DSCallback]:
    found = list(callbacks) if isinstance(callbacks, list | tuple) else [] if callbacks is None else [callbacks]
    if not all(isinstance(each, DSCallback) for each in found):
        raise TypeError(f"callbacks must be a DSCallback or a list of them; got {callbacks!r:.60}")
    return found


def calling_back(rows: fl.Dataset, stage: Stage, callbacks: Sequence[DSCallback], owner: DatasetNode) -> fl.Dataset:
    earlier_steps: dict[int, int] = {}

    def tell(event: str, epoch: int, step: int) -> None:
        total = earlier_steps.get(epoch, 0) + step
        for each in callbacks:
            if "step" not in event or (step - 1) % getattr(each, "step_size", 1) == 0:
                getattr(each, event)(
                    SimpleNamespace(cur_epoch_num=epoch, cur_step_num_in_epoch=step, cur_step_num=total)
                )

    def stepping(event: str, blocks: ScanInput, epoch: int) -> Stream:
        """No row is told of before the consumer is about to take it."""
        size = blocks.context.batch_hint
        for block in blocks:
            if block.error is not None:
                yield block
            for start in range(0, len(block) * (block.error is None), size):
                for row in range(start, min(start + size, len(block))):
                    tell(event, epoch, blocks.position + row + 1)
                yield block.slice(start, start + size)

    def before(blocks: ScanInput) -> Stream:
        epoch = owner._iterator_epoch + 1
        if blocks.state is None:
            if epoch == 1:
                tell("ds_begin", 0, 0)
            tell("ds_epoch_begin", epoch, 0)
        yield from stepping("ds_step_begin", blocks, epoch)

    def after(blocks: ScanInput) -> Stream:
        epoch = owner._iterator_epoch + 1
        yield from stepping("ds_step_end", blocks, epoch)
        tell("ds_epoch_end", epoch, blocks.position)
        earlier_steps[epoch + 1] = earlier_steps.get(epoch, 0) + blocks.position

    return scan(stage(scan(rows, "callbacks", before)), "callbacks", after) if callbacks else stage(rows)


def with_error_mode(stage: Stage, rows: fl.Dataset) -> fl.Dataset:
    """The stage, with its own failures treated as the config says. Those of earlier stages are still raised."""
    if (mode := config.get_error_samples_mode()) is config.ErrorSamplesMode.RETURN:
        return stage(rows)
    handle = _replace_errors if mode is config.ErrorSamplesMode.REPLACE else _skip_errors
    return scan(stage(scan(rows, "earlier_errors", _tag_errors)), mode.name.lower(), handle)


def _tag_errors(blocks: ScanInput) -> Stream:
    for block in blocks:
        if block.error is not None:
            vars(block.error)["_from_earlier_stage"] = True
        yield block


def _failed_here(block: Block) -> bool:
    return block.error is not None and not hasattr(block.error, "_from_earlier_stage")


def _skip_errors(blocks: ScanInput) -> Stream:
    return (Block.skipped_row(block.error) if block.error and _failed_here(block) else block for block in blocks)


def _replace_errors(blocks: ScanInput) -> Stream:
    """After the last row come as many of the first ones as have failed. A resumed pass reads those again."""
    (failed, replaced), spares, error = blocks.carry or (0, 0), list[Block](), None
    for block in blocks:
        if block.error is not None and _failed_here(block):
            failed, error = failed + 1, error or block
            yield Block.skipped_row(block.error)
        else:
            spares += itertools.islice(_good_rows([block]), _SPARE_ROWS - len(spares))
            yield blocks.carrying(block, fixed([failed, 0]))
    if blocks.state is not None and replaced < failed:
        spares = list(itertools.islice(_good_rows(blocks.open_input(None)), _SPARE_ROWS))
    for number in range(replaced, failed) if spares else ():
        yield blocks.after_end(spares[number % len(spares)].copy(), [failed, number + 1])
    if error is not None and not spares:
        yield blocks.after_end(error)


def _good_rows(blocks: Iterable[Block]) -> Stream:
    return (block.slice(row, row + 1).copy() for block in blocks if block.error is None for row in range(len(block)))
