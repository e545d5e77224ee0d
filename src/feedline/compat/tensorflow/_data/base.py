"""What every dataset is: a recipe whose arguments may be symbols, so that it can be part of a trace or a graph."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import feedline as fl
from feedline._columns.column import Array
from feedline._plan.facts import endless
from feedline.compat.tensorflow._data.elements import Reader
from feedline.compat.tensorflow._graph import nest, scope
from feedline.compat.tensorflow._graph.failures import as_op_error
from feedline.compat.tensorflow._graph.tensor import EagerTensor, Symbol, Tensor
from feedline.compat.tensorflow.errors import OutOfRangeError

INFINITE, UNKNOWN = -1, -2
Bindings = Mapping[int, Array]
"""The value of each symbol, by its id."""


class Recipe:
    """`make` gets the native datasets of `inputs` and then the arrays of `arguments`, when a pass first needs it."""

    def __init__(
        self,
        name: str,
        specs: Any,
        make: Callable[..., fl.Dataset],
        inputs: Sequence[Recipe] = (),
        arguments: Sequence[Tensor] = (),
        *,
        random: bool = False,
        counted: bool = True,
    ) -> None:
        """`specs` may be a function that finds them. `random` marks what differs from pass to pass. `counted` is
        whether TensorFlow knows how many elements there are, given that it knows of the inputs."""
        self._name, self._specs, self._make = name, specs, make
        self._inputs, self._arguments = list(inputs), list(arguments)
        found = [*(each for parent in inputs for each in parent._symbols), *arguments]
        self._symbols: list[Symbol] = list({id(each): each for each in found if isinstance(each, Symbol)}.values())
        self._passes: list[list[int]] = [*(each for parent in inputs for each in parent._passes), *[[0]] * random]
        self._counted: bool = counted and all(parent._counted for parent in inputs)
        self._made: fl.Dataset | None = None

    @property
    def element_spec(self) -> Any:
        if callable(self._specs):
            self._specs = self._specs()
        return self._specs

    def _native(self, bindings: Bindings) -> fl.Dataset:
        if self._made is not None:
            return self._made
        arrays = [each.array if isinstance(each, EagerTensor) else bindings[id(each)] for each in self._arguments]
        made = self._make(*(parent._native(bindings) for parent in self._inputs), *arrays)
        self._made = None if self._symbols else made
        return made

    def _next_pass(self, bindings: Bindings) -> fl.Dataset:
        """Passes are counted at the random stages, so that `ds.batch(n)` made anew in each epoch still reshuffles."""
        epoch = max((count[0] for count in self._passes), default=0)
        for count in self._passes:
            count[0] = epoch + 1
        return self._native(bindings).epoch(epoch)

    def to_feedline(self) -> fl.Dataset:
        """The native dataset that this one runs as. TensorFlow has no such method.

        Its columns are the keys of a flat dict, and otherwise "0", "1" and so on.
        """
        self._require_values()
        specs, rows = self.element_spec, self._native({})
        if isinstance(specs, Mapping) and not any(map(nest.is_nested, specs.values())):
            return rows.rename({str(place): str(key) for place, key in enumerate(sorted(specs))})
        return rows

    def explain(self) -> str:
        """The stages as they will run, and for each function whether it was traced, or why not."""
        self._require_values()
        return self._native({}).explain()

    def _require_values(self) -> None:
        if self._symbols:
            scope.give_up("it reads a dataset that is made from symbolic tensors")

    def _cardinality(self) -> int:
        self._require_values()
        rows = self._native({})
        if endless(rows._plan):
            return INFINITE if self._counted or self._name == "Repeat" else UNKNOWN
        try:
            return len(rows) if self._counted else UNKNOWN
        except TypeError:
            return UNKNOWN

    def __len__(self) -> int:
        if (count := self._cardinality()) < 0:
            raise TypeError(f"the dataset is {'infinite' if count == INFINITE else 'of unknown length'}")
        return count

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> OwnedIterator:
        self._require_values()
        return OwnedIterator(self, {})

    def __repr__(self) -> str:
        return f"<_{self._name}Dataset element_spec={self.element_spec}>"


class OwnedIterator(Iterator[Any]):
    """After an error about one element it goes on with the next."""

    def __init__(self, dataset: Recipe, bindings: Bindings) -> None:
        self.element_spec = dataset.element_spec
        self._read = Reader(self.element_spec)
        self._open = functools.partial(dataset._next_pass, bindings)
        self._rows: Iterator[Any] | None = None

    def _next_row(self) -> Any:
        try:
            if self._rows is None:
                self._rows = iter(self._open())
            return next(self._rows)
        except StopIteration:
            raise
        except Exception as error:
            raise as_op_error(error)  # noqa: B904

    def __next__(self) -> Any:
        return self._read(self._next_row())

    next = __next__

    def get_next(self) -> Any:
        try:
            return next(self)
        except StopIteration:
            raise OutOfRangeError("End of sequence") from None
