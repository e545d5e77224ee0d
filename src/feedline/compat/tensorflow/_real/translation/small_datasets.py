"""A dataset for each element. Planning one takes several times TensorFlow's time, so small ones are made as arrays."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from feedline._internal import Array, Block, ScanInput, State, Stream, concat_blocks
from feedline.compat._bridge import scan
from feedline.compat.tensorflow._data.base import as_input
from feedline.compat.tensorflow._data.dataset import public
from feedline.compat.tensorflow._real.translation import costs, sliding_windows
from feedline.compat.tensorflow._real.translation.failures import Untranslatable
from feedline.compat.tensorflow._real.translation.operations import known

Columns = list[Array]
_FEW, _FEW_BYTES = 256, 256 << 10


def _range(start: Array, stop: Array, step: Array) -> Columns | None:
    numbers = range(int(start), int(stop), int(step))[: _FEW + 1] if step else None
    return None if numbers is None or len(numbers) > _FEW else [np.array(numbers, np.int64)]


def _repeat(columns: Columns, count: Array) -> Columns | None:
    if not 0 <= (times := int(count)) <= _FEW or times * sum(each.nbytes for each in columns) > _FEW_BYTES:
        return None
    return [np.concatenate([each] * times) if times else each[:0] for each in columns]


def _concatenate(first: Columns, second: Columns) -> Columns | None:
    alike = all(one.shape[1:] == other.shape[1:] for one, other in zip(first, second))
    return list(map(np.concatenate, zip(first, second))) if alike else None


_AT_HAND: dict[str, Callable[..., Columns | None]] = {
    "Tensor": lambda *arrays: [each[None] for each in arrays],
    "Range": _range,
    "Repeat": _repeat,
    "Concatenate": _concatenate,
    "Take": lambda columns, count: [each[: count if count >= 0 else None] for each in columns],
    "Skip": lambda columns, count: [each[count if count >= 0 else len(each) :] for each in columns],
}


def give_at_hand(dataset: Any) -> None:
    """For a dataset that a function makes. The layer cannot do so itself, as its rows' random keys would change."""
    dense = all(spec._dense for spec in dataset.element_spec)
    if dense and (dataset._name != "Range" or dataset.element_spec[0].dtype.name == "int64"):
        dataset._at_hand = _AT_HAND.get(dataset._name, dataset._at_hand)


def flattened(dataset: Any, function: Callable[..., Any], *cycle_and_block: Any) -> Any:
    traced: list[Any] = []

    def noting(*element: Any) -> Any:
        traced[:] = element, function(*element)
        return traced[1]

    noting.__name__ = function.__name__
    rows = dataset.interleave(noting, *cycle_and_block) if cycle_and_block else dataset.flat_map(noting)
    if not cycle_and_block and (slid := sliding_windows.batched(dataset, *traced)):
        return slid
    inner = list(_stages(traced[1]))
    if not all(_may_be_short(each) for each in inner if not each._inputs):
        return rows
    planned = not all(each._at_hand for each in inner)
    if planned and costs.python_counts() and (dataset._symbols or not 0 <= dataset._now().count() <= _FEW):
        raise Untranslatable("it makes a small dataset for each element, which takes feedline longer")
    return public(rows._then)("Gathered", lambda each: scan(each, "gathered", _gathered), cardinality=as_input)


def _stages(dataset: Any) -> Iterator[Any]:
    yield dataset
    for each in dataset._inputs:
        yield from _stages(each)


def _may_be_short(source: Any) -> bool:
    if source._name == "TensorSlice":
        first = source._arguments[0].shape
        return not first.rank or (first[0] or 0) <= _FEW
    if source._name == "Range":
        bounds = list(map(known, source._arguments))
        return None in bounds or len(range(*bounds)[: _FEW + 1]) <= _FEW
    return source._name in ("Tensor", "Variant")


def _gathered(blocks: ScanInput) -> Stream:
    """Each dataset is a block, and later stages cost as much for one row as for many."""
    held: list[Block] = []
    rows = size = 0
    for block in blocks:
        if held and (block.error is not None or rows >= _FEW or size >= _FEW_BYTES):
            yield _joined(held)
            held, rows, size = [], 0, 0
        if block.error is not None:
            yield block
        else:
            held.append(block)
            rows, size = rows + len(block), size + block.nbytes
    if held:
        yield _joined(held)


def _joined(blocks: list[Block]) -> Block:
    starts, checkpoints = [0, *itertools.accumulate(map(len, blocks))], [block.checkpoint for block in blocks]

    def checkpoint(rows: int) -> State:
        place = max(bisect.bisect_left(starts, rows) - 1, 0)
        return checkpoints[place](rows - starts[place])

    return concat_blocks(blocks).with_checkpoint(checkpoint)
