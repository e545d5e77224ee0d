"""Datasets of what is already in the process."""

from __future__ import annotations

import builtins
from collections.abc import Iterable, Mapping
from typing import Any

from feedline import _arguments as arguments
from feedline._api.dataset import Dataset
from feedline._formats.memory.frame_kinds import frame_source
from feedline._formats.memory.source import ArraySource, IndexedSource, IteratedSource, RangeSource
from feedline._plan.nodes import Read


def from_arrays(arrays: Mapping[str, Any] | Any) -> Dataset:
    """Give a row for each entry along the first axis of some columns.

    Arrays and frames are not copied, so a memory map stays on disk. The rows that come out are copies.

    Args:
        arrays: A dict from column name to an array or a list, all equally long. It may also be a pandas or Polars
            frame, an Arrow table or record batch, or a Hugging Face dataset. A pandas frame gives its values as NumPy
            has them. A Hugging Face dataset gives them as they are stored, with images and audio as bytes.
    """
    return Dataset(Read(frame_source("from_arrays", arrays) or ArraySource(arrays)))


def from_source(source: Any) -> Dataset:
    """Give the rows of a frame or of your own object.

    Each row is copied as it is made, so the source may reuse its arrays.

    Args:
        source: A pandas or Polars frame, an Arrow table or record batch, or a Hugging Face dataset, which are read by
            blocks and can seek. It may also be anything that gives dicts: an object with `__getitem__` and `__len__`,
            which can seek, or an iterable or a generator function, which cannot. An iterator can be read once, so
            pass the function that makes it to read it again.
    """
    if (frame := frame_source("from_source", source)) is not None:
        return Dataset(Read(frame))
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
