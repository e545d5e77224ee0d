"""The stages that treat a failed element otherwise in TensorFlow than in the layer.

Each is the layer's own stage where no element can fail, as that one can seek.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import feedline as fl
from feedline._internal import Array, ScanInput, Stream, subset
from feedline.compat._bridge import scan
from feedline.compat.tensorflow._data import elements
from feedline.compat.tensorflow._data.base import UNKNOWN, as_input, number
from feedline.compat.tensorflow._data.dataset import public
from feedline.compat.tensorflow._real.translation import traits
from feedline.compat.tensorflow._real.translation.failures import Untranslatable
from feedline.compat.tensorflow._real.translation.operations import known
from feedline.compat.tensorflow._real.translation.traits import Trait
from feedline.ext import Block


def _may_fail() -> bool:
    return Trait.FAILS in traits.context().traits


def _scanned(dataset: Any, name: str, function: Callable[..., Stream], *arguments: Any, cardinality: Any) -> Any:
    def make(rows: fl.Dataset, *arrays: Array) -> fl.Dataset:
        return scan(rows, name, functools.partial(function, *map(int, arrays)))

    return public(dataset._then)(name, make, *arguments, cardinality=cardinality)


def shard(dataset: Any, count: Any, index: Any) -> Any:
    sharded = dataset.shard(count, index)
    return _scanned(dataset, "shard", _every_nth, index, count, cardinality=_count_from) if _may_fail() else sharded


def skip(dataset: Any, count: Any) -> Any:
    if not _may_fail() or (known(count) or 0) <= 0:
        return dataset.skip(count)
    return _scanned(dataset, "skip", _every_nth, count, number(1), cardinality=_count_from)


def _count_from(total: int, first: Array, step: Array) -> int:
    return total if total < 0 else len(range(int(first), total, int(step)))


def _every_nth(first: int, step: int, blocks: ScanInput) -> Stream:
    """A failed element is raised even where it would have been left out."""
    if first < 0 or step <= 0:
        raise ValueError(f"there is no shard {first} of {step}")
    for block in blocks:
        start = max(first - blocks.position, (first - blocks.position) % step)
        if block.error is not None:
            yield block
        elif start < len(block):
            yield block.slice(start, len(block)) if step == 1 else subset(block, np.arange(start, len(block), step))


def whole_batches(batches: Any, size: Any, drop_remainder: Any) -> Any:
    """The elements of a batch in which one fails are lost. The layer would give them as a short batch."""
    if not _may_fail() or known(drop_remainder):
        return batches
    spec = batches.element_spec[0]

    def rows_in(batch: Any) -> Any:
        return len(batch) if spec._dense else elements.composite_of(spec, batch).shape[0]

    def without_short_ones(size: int, blocks: ScanInput) -> Stream:
        short: list[Block] = []
        for block in blocks:
            if block.error is not None:
                short = [] if len(block) else short
                yield block
            elif len(block):
                yield from short
                whole = len(block) - (rows_in(next(iter(block.columns["0"][-1:]))) < size)
                short = [block.slice(whole, len(block))] if whole < len(block) else []
                if whole:
                    yield block.slice(0, whole) if short else block
        yield from short

    return _scanned(batches, "whole_batches", without_short_ones, size, cardinality=as_input)


class _Passing(Exception):
    """Holds an error while it goes round a stage as a skipped row."""


def around(dataset: Any, stage: Callable[[Any], Any]) -> Any:
    """The stage keeps the elements that it holds, where the layer would give them up before an error."""

    def hidden(blocks: ScanInput) -> Stream:
        for block in blocks:
            failed = block.error is not None and len(block)
            yield _in_place_of(block, Block.skipped_row(_Passing(block.error))) if failed else block

    def shown(blocks: ScanInput) -> Stream:
        for block in blocks:
            error = block.error
            yield _in_place_of(block, Block.error_row(error.args[0])) if isinstance(error, _Passing) else block

    if not _may_fail():
        return stage(dataset)
    made = stage(_scanned(dataset, "errors_aside", hidden, cardinality=as_input))
    return _scanned(made, "errors_back", shown, cardinality=UNKNOWN)


def _in_place_of(old: Block, new: Block) -> Block:
    """A pass goes on after an error from the error's checkpoint."""
    return new.with_checkpoint(lambda _: old.checkpoint(len(old)))


def ignore_errors(dataset: Any) -> Any:
    own = traits.context()
    if Trait.RECORDS in own.traits:
        raise Untranslatable("it ignores errors in record or CSV files, of which feedline keeps more after damage")
    if Trait.HOLDS_FAILURES in own.traits:
        raise Untranslatable("it ignores errors only after a stage that counts or holds elements, such as batch")
    own.traits &= ~Trait.FAILS
    return dataset.ignore_errors()
