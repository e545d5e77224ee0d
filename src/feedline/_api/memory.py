"""Datasets of what is already in the process."""

from __future__ import annotations

import builtins
from collections.abc import Iterable, Mapping
from typing import Any

from feedline import _arguments as arguments
from feedline._api.dataset import Dataset
from feedline._formats.memory.source import ArraySource, IndexedSource, IteratedSource, RangeSource
from feedline._plan.nodes import Read


def from_arrays(arrays: Mapping[str, Any]) -> Dataset:
    """A row for each entry along the first axis of the arrays or lists, which must be equally long.

    Arrays are not copied, so a memory map stays on disk. The rows that come out are copies.
    """
    return Dataset(Read(ArraySource(arrays)))


def from_source(source: Any) -> Dataset:
    """The rows (dicts) of an object with `__getitem__` and `__len__`, an iterable, or a generator function.

    Only the first can seek. Each row is copied as it is made, so the source may reuse its arrays. An iterator
    can be read once; pass the function that makes it to read it again.
    """
    if isinstance(source, Mapping | str | bytes):
        raise TypeError("from_source takes rows; for a dict of columns use from_arrays, and for files a read_ function")
    if hasattr(source, "__getitem__") and hasattr(source, "__len__") and not isinstance(source, Dataset | type):
        return Dataset(Read(IndexedSource(source)))
    if isinstance(source, Iterable) or callable(source):
        return Dataset(Read(IteratedSource(source)))
    raise TypeError(f"from_source takes a sequence, an iterable or a generator function; got {source!r:.60}")


def range(start: int, stop: int | None = None, step: int = 1) -> Dataset:
    """Give the numbers of Python's `range`, as the int64 column `id`.

    Args:
        start: The first number. Given alone, it is the end, and the numbers start at 0.
        stop: The end, which is not included.
        step: The difference from one number to the next.
    """
    bounds = (0, start, step) if stop is None else (start, stop, step)
    return Dataset(Read(RangeSource(builtins.range(*(arguments.whole("a bound", each, None) for each in bounds)))))
