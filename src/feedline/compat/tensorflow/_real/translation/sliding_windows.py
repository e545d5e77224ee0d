"""`window` and then a `flat_map` that makes one batch of each, as for a series, done without any datasets."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import feedline as fl
from feedline._internal import NUMBER_TYPES, Array, Padding, ScanInput, Stream, collate, subset
from feedline.compat._bridge import replayed, scan
from feedline.compat.tensorflow._data.base import UNKNOWN
from feedline.compat.tensorflow._data.dataset import public
from feedline.compat.tensorflow._real.translation import failed_elements
from feedline.compat.tensorflow._real.translation.operations import known

_BLOCK_BYTES = 1 << 20


class _Window(NamedTuple):
    rows: Any
    size: int
    shift: int
    stride: int
    drops: bool


def window(dataset: Any, *settings: Any) -> Any:
    windows = failed_elements.around(dataset, lambda rows: rows.window(*settings))
    even = all(s._dense and s.dtype.name in NUMBER_TYPES and s.shape.is_fully_defined() for s in dataset.element_spec)
    if even and None not in (values := list(map(known, settings))):
        windows._window = _Window(dataset, *values)
    return windows


def batched(windows: Any, element: Sequence[Any], made: Any) -> Any:
    """The result of a `flat_map` whose function gives `made` for `element`, or None if it is of another kind."""
    if (found := getattr(windows, "_window", None)) is None:
        return None
    batches = made._inputs if made._name == "Zip" else [made]
    if len(batches) != len(element) or not all(_is_whole(found, *pair) for pair in zip(element, batches)):
        return None

    def make(rows: fl.Dataset) -> fl.Dataset:
        return replayed(scan(rows, "windows", functools.partial(_slid, found)))

    return public(found.rows._then)("Windows", make, specs=made.element_spec, cardinality=UNKNOWN)


def _is_whole(found: _Window, given: Any, batch: Any) -> bool:
    """Whether the batch is all of the given window, and there is none of a short window."""
    if batch._name != "Batch" or batch._inputs[0]._make is not given._make:
        return False
    size, drops = map(known, batch._arguments)
    return bool(size == found.size and (drops or found.drops))


def _slid(found: _Window, blocks: ScanInput) -> Stream:
    offsets = np.arange(1 - found.size, 1) * found.stride
    held: dict[str, Array] = {}
    reach = -int(offsets[0])
    last = reach  # The place of the next window's last row, from the start of the next block.
    for block in blocks:
        if block.error is not None:
            yield block
            continue
        new = {name: collate(name, column, Padding(), block.where) for name, column in block.columns.items()}
        columns = {name: np.concatenate([held.get(name, each[:0]), each]) for name, each in new.items()}
        ends, before = np.arange(last, len(block), found.shift), len(columns["0"]) - len(block)
        at_once = 1 + _BLOCK_BYTES // (1 + found.size * sum(each[:1].nbytes for each in columns.values()))
        for start in range(0, len(ends), at_once):
            some = ends[start : start + at_once]
            places = some[:, None] + (offsets + before)
            yield subset(block, some).with_columns({name: each[places] for name, each in columns.items()})
        last += len(ends) * found.shift - len(block)
        held = {name: each[max(len(each) - reach, 0) :] for name, each in columns.items()}
