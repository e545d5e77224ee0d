"""One iterator's position in a dataset, and its elements as flat lists of arrays."""

from __future__ import annotations

import abc
import contextlib
import itertools
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from feedline._columns.block import Row
from feedline._columns.column import Array
from feedline._runtime.iterator import DatasetIterator

_GROUP_BYTES = 1 << 20
_GROUP_ELEMENTS = 1024


class Feed(abc.ABC):
    """What is handed over. `specs` are real, flat, and dense, ragged or sparse. `count` is TensorFlow's cardinality."""

    def __init__(self, specs: Sequence[Any], count: int) -> None:
        self.specs, self.count = tuple(specs), count
        self.parts = [part for spec in specs for part in part_specs(spec)]

    @abc.abstractmethod
    def start(self) -> Callable[[], DatasetIterator]:
        """A new pass, as a function to call when its first row is wanted."""

    @abc.abstractmethod
    def values(self, row: Row) -> Sequence[Any]:
        """A value for each of `parts`."""

    def may_read_ahead(self, current: Any, count: int) -> int:
        """How many of the next rows of a pass may be taken before the program asks for them."""
        return count

    def error(self, error: Exception) -> Any:
        """As one of `tf.errors`."""
        kind = tf.errors.InvalidArgumentError if isinstance(error, ValueError | TypeError) else tf.errors.UnknownError
        return kind(None, None, " ".join([f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())]))


def part_specs(spec: Any) -> list[Any]:
    """The dense tensors of a value: flat values and row splits, outermost first; or indices, values and shape."""
    if isinstance(spec, tf.SparseTensorSpec):
        return [
            tf.TensorSpec([None, None], tf.int64),
            tf.TensorSpec([None], spec.dtype),
            tf.TensorSpec([None], tf.int64),
        ]
    if isinstance(spec, tf.RaggedTensorSpec):
        return [tf.TensorSpec(None, spec.dtype), *[tf.TensorSpec([None], spec.row_splits_dtype)] * spec.ragged_rank]
    return [spec]


class Reader:
    """Eager code takes single elements from it. A graph takes groups, and from then on holds the next elements."""

    def __init__(self, feed: Feed, count: int | None = None) -> None:
        """A graph that is told the `count` of elements asks for no more."""
        self.feed, self._count = feed, count
        self.lock = threading.RLock()
        self.in_graph = False
        self.calls = 0
        """How many groups, errors and ends a graph has been given."""
        self._dtypes = [np.dtype(part.dtype.as_numpy_dtype) for part in feed.parts]
        self._shapes: list[tuple[int, ...]] = []
        self.go_on_with(feed.start())

    def go_on_with(self, current: Callable[[], DatasetIterator]) -> None:
        self.current = current
        self._rows: DatasetIterator | None = None
        self._given = 0

    @property
    def rows(self) -> DatasetIterator:
        if self._rows is None:
            self._rows = self.current()
        return self._rows

    def element(self) -> list[Array]:
        """Raises StopIteration, or one of `tf.errors`, after which it goes on with the next element."""
        try:
            arrays = list(map(np.asarray, self.feed.values(next(self.rows)), self._dtypes))
            if (shapes := [array.shape for array in arrays]) != self._shapes:
                self._check(shapes)
        except StopIteration:
            raise
        except Exception as error:
            raise self.feed.error(error) from error
        return arrays

    def _check(self, shapes: list[tuple[int, ...]]) -> None:
        for part, shape, before in itertools.zip_longest(self.feed.parts, shapes, self._shapes):
            if shape != before and part.shape.rank is not None:
                wanted = part.shape.as_list()
                if len(wanted) != len(shape) or any(size not in (None, got) for size, got in zip(wanted, shape)):
                    raise ValueError(f"an element has the shape {shape}, where {part.shape} was expected")
        self._shapes = shapes

    def group(self, first: bool) -> list[Array]:
        """The next elements that have the same shapes and need no waiting for, stacked. `first` starts a pass."""
        with self.lock:
            try:
                if first and self.in_graph:
                    self.go_on_with(self.feed.start())
                elif not first and not self.in_graph:
                    raise tf.errors.FailedPreconditionError(None, None, "the checkpoint lacks feedline's position")
                self.in_graph = True
                return self._group()
            finally:
                self.calls += 1

    def _group(self) -> list[Array]:
        elements = [self.element()]
        try:
            self._add_those_at_hand(elements)
            group = [_stacked(arrays) for arrays in zip(*elements)]
        except KeyboardInterrupt:
            for _ in elements:  # A notebook may go on with this iterator.
                self.rows._take_back(counted=True)
            raise
        self._given += len(elements)
        if self._given == self._count:
            with contextlib.suppress(StopIteration):
                self.element()  # Only the end of a pass completes a cache.
        return group

    def _add_those_at_hand(self, elements: list[list[Array]]) -> None:
        rows, shapes = self.rows, self._shapes
        most = min(rows._at_hand(), _GROUP_ELEMENTS)
        most = most and min(most, _GROUP_BYTES // (1 + sum(map(_size, elements[0]))))
        for _ in range(most and self.feed.may_read_ahead(self.current, most)):
            try:
                element = self.element()
            except tf.errors.OpError:
                element = None
            if element is None or self._shapes is not shapes:
                rows._take_back(counted=True)
                break
            elements.append(element)


def _size(array: Array) -> int:
    """In bytes. That of strings is a guess from the first."""
    return array.nbytes + (len(array.flat[0]) * array.size if array.dtype.hasobject and array.size else 0)


def _stacked(arrays: Sequence[Array]) -> Array:
    if len(arrays) == 1:
        return arrays[0][None]
    # np.array is several times quicker, but would keep object arrays of no axes as items.
    return np.stack(arrays) if arrays[0].dtype.hasobject else np.array(arrays)
