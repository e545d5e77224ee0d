"""What surrounds the operations of a `map`: workers, callbacks, and what becomes of a row that fails."""

from __future__ import annotations

import itertools
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np

import feedline as fl
from feedline._arguments import whole
from feedline._columns.block import Block, Row
from feedline._runtime.stream import Context, Stream
from feedline.compat._bridge import over_blocks, over_rows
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


def workers(count: int | None, processes: bool, code: object) -> dict[str, Any]:
    """The native `map`'s arguments. Code that cannot be sent to a process runs alone, as it may not bear threads."""
    if count is None or whole("num_parallel_workers", count, 1) == 1:
        return {}
    return {"workers": count, "processes": processes} if not processes or _can_be_sent(code) else {}


def _can_be_sent(code: object) -> bool:
    """Whether it pickles, and another process could import the modules that define it."""
    import cloudpickle

    class Check(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, part: Any) -> Any:
            if isinstance(part, type | FunctionType):
                package = part.__module__.partition(".")[0]
                if package in sys.modules and package != "__main__" and not _importable(package):
                    raise ImportError(package)
            return super().reducer_override(part)

    try:
        with open(os.devnull, "wb") as nowhere:
            Check(nowhere).dump(code)
    except Exception:
        return False
    return True


def _importable(package: str) -> bool:
    return any(finder.find_spec(package, None) for finder in sys.meta_path)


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

    def before(rows: Iterator[Row], _: int) -> Iterator[Row]:
        if (epoch := owner._iterator_epoch + 1) == 1:
            tell("ds_begin", 0, 0)
        tell("ds_epoch_begin", epoch, 0)
        for step, row in enumerate(rows, 1):
            tell("ds_step_begin", epoch, step)
            yield row

    def after(rows: Iterator[Row], _: int) -> Iterator[Row]:
        epoch, step = owner._iterator_epoch + 1, 0
        for step, row in enumerate(rows, 1):
            tell("ds_step_end", epoch, step)
            yield row
        tell("ds_epoch_end", epoch, step)
        earlier_steps[epoch + 1] = earlier_steps.get(epoch, 0) + step

    return over_rows(stage(over_rows(rows, before)), after) if callbacks else stage(rows)


def with_error_mode(stage: Stage, rows: fl.Dataset) -> fl.Dataset:
    """The stage, with its own failures treated as the config says. Those of earlier stages are still raised."""
    if (mode := config.get_error_samples_mode()) is config.ErrorSamplesMode.RETURN:
        return stage(rows)
    skip = partial(_skip_errors, mode is config.ErrorSamplesMode.REPLACE)
    vars(skip)["__name__"] = mode.name.lower()
    return over_blocks(stage(over_blocks(rows, _mark_errors)), skip)


def _mark_errors(stream: Stream, context: Context) -> Stream:
    for block in stream:
        if block.error is not None:
            vars(block.error)["_from_earlier_stage"] = True
        yield block


def _skip_errors(replace: bool, stream: Stream, context: Context) -> Stream:
    spares: list[Block] = []
    failed: list[Block] = []
    for block in stream:
        if block.error is None:
            wanted = min(len(block), _SPARE_ROWS - len(spares)) if replace else 0
            spares += (block.take(np.array([row])).copy() for row in range(wanted))
        elif not hasattr(block.error, "_from_earlier_stage"):
            failed += [block] * replace
            block = Block.skipped_row(block.error)
        yield block
    yield from (spare.copy() for _, spare in zip(failed, itertools.cycle(spares))) if spares else failed[:1]
