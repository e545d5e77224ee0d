"""The iterators of eager programs."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

from feedline.compat.tensorflow._data import elements
from feedline.compat.tensorflow._graph.failures import Unsupported, as_op_error
from feedline.compat.tensorflow._graph.op_registry import convert
from feedline.compat.tensorflow._graph.tensor import Tensor
from feedline.compat.tensorflow.errors import InvalidArgumentError, OutOfRangeError


class _Pass(Iterator[Any]):
    """After an error about one element it goes on with the next."""

    _as_numpy = False
    _moved = _checkpointed = False
    """Whether a real iterator now gives its elements, and whether a real checkpoint holds its position."""

    def __init__(self, dataset: Any) -> None:
        """`dataset` is a `Bound`."""
        self.element_spec, self._dataset = dataset.node.element_spec, dataset
        self._read = elements.reader(self.element_spec, as_numpy=self._as_numpy)
        self._rows: Iterator[Any] | None = None

    def _started(self) -> Any:
        if self._rows is None:
            self._rows = iter(self._dataset.next_pass())
        return self._rows

    def _next_row(self) -> Any:
        try:
            return next(self._started() if self._rows is None else self._rows)
        except StopIteration:
            raise
        except Exception as error:
            raise as_op_error(error)  # noqa: B904

    def __next__(self) -> Any:
        return self._read(self._next_row())

    next = __next__


class OwnedIterator(_Pass):
    def _rest(self) -> Any:
        """The elements that are left, as a dataset."""
        return self._dataset.rest(self._rows)

    def get_next(self) -> Any:
        try:
            return next(self)
        except StopIteration:
            raise OutOfRangeError("End of sequence") from None

    def get_next_as_optional(self) -> Optional:
        return Optional(self.element_spec, list(itertools.islice(self, 1)))


class NumpyIterator(_Pass):
    _as_numpy = True

    def save(self) -> Any:
        raise Unsupported("NumpyIterator.save is not supported; use iter(dataset.to_feedline()).state_dict()")

    def restore(self, state: Any) -> Any:
        raise Unsupported("NumpyIterator.restore is not supported; use iter(dataset.to_feedline()).load_state_dict()")


class Optional:
    """An element, or none."""

    def __init__(self, element_spec: Any, held: list[Any]) -> None:
        self.element_spec, self._held = element_spec, held

    @staticmethod
    def empty(element_spec: Any) -> Optional:
        return Optional(element_spec, [])

    @staticmethod
    def from_value(value: Any) -> Optional:
        element = elements.normalized(value)
        return Optional(elements.specs_of(element), [element])

    def has_value(self, name: str | None = None) -> Tensor:
        return convert(bool(self._held))

    def get_value(self, name: str | None = None) -> Any:
        if not self._held:
            raise InvalidArgumentError("this optional has no value")
        return self._held[0]
