"""What every dataset is: a node whose arguments may be symbols, so that it can be part of a trace or a graph."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

import feedline as fl
from feedline._internal import Array, EpochCounter, Epochs, derive_seed, properties
from feedline._internal import nodes as n
from feedline.compat._splitting import Cut, Exported, Lineage
from feedline.compat.tensorflow._data.iterators import OwnedIterator
from feedline.compat.tensorflow._graph import dtypes, nest, scope
from feedline.compat.tensorflow._graph.op_registry import convert, op
from feedline.compat.tensorflow._graph.shapes import TensorShape, TypeSpec
from feedline.compat.tensorflow._graph.tensor import EagerTensor, Static, Symbol, Tensor
from feedline.compat.tensorflow.errors import InvalidArgumentError

AUTOTUNE = -1
INFINITE, UNKNOWN = -1, -2
Name = str | None
Function = Callable[..., Any]
Bindings = Mapping[int, Array]
"""The value of each symbol, by its id."""


class DatasetNode:
    """`make` gets the native datasets of `inputs` and then the arrays of `arguments`, when a pass first needs it."""

    def __init__(
        self,
        name: str,
        specs: Any,
        make: Callable[..., fl.Dataset],
        inputs: Sequence[DatasetNode] = (),
        arguments: Sequence[Tensor] = (),
        *,
        random: bool = False,
        cardinality: int | Callable[..., int] | None = None,
        at_hand: Callable[..., list[Array] | None] | None = None,
        lineage: Lineage | None = None,
        cut: Cut | None = None,
        tokens: Iterable[Hashable] = (),
    ) -> None:
        """`specs` may be a function that finds them. `random` marks what differs from pass to pass.

        The cardinality is by default the length of the native stage. Where TensorFlow knows more or less than that,
        `cardinality` is the answer, or a function of the inputs' cardinalities and then the arguments' arrays.

        `at_hand` gives all the dense columns from those of the inputs and then the arguments' arrays, or None where
        it cannot. It spares a tiny inner dataset the cost of a plan.

        `lineage` is by default that of a stage that may move rows. A `cut` makes the stage in place of `make`.

        `tokens` stand for what it draws anew in each use: see `reuse`.
        """
        self._name, self._specs, self._make, self._cardinality = name, specs, make, cardinality
        self._at_hand, self._cut = at_hand, cut
        self._inputs, self._arguments = list(inputs), list(arguments)
        found = [*(each for parent in inputs for each in parent._symbols), *arguments]
        self._symbols: list[Symbol] = list({id(each): each for each in found if isinstance(each, Symbol)}.values())
        self._counters: list[EpochCounter] = [each for parent in inputs for each in parent._counters]
        self._counters += [EpochCounter()] if random else []
        inherited = (each._tokens for each in inputs)
        self._tokens: dict[Hashable, None] = dict.fromkeys(itertools.chain(tokens, tokens_in(arguments), *inherited))
        self._options: list[Any] = [each for parent in inputs for each in parent._options]
        self._lineage: Lineage = lineage or Lineage.of([each._lineage for each in inputs]).rearranged(name)
        self._made: dict[frozenset[Cut], fl.Dataset] = {}
        self._exported: Exported | None = None

    @property
    def element_spec(self) -> Any:
        if callable(self._specs):
            self._specs = self._specs()
        return self._specs

    def _then(self, name: str, make: Callable[..., fl.Dataset], *arguments: Tensor, **traits: Any) -> DatasetNode:
        """A stage on this dataset. Its elements have the same specs, unless `specs` is given."""
        return DatasetNode(name, traits.pop("specs", lambda: self.element_spec), make, [self], arguments, **traits)

    def _called(self, name: str) -> DatasetNode:
        self._name = name
        return self

    def _now(self) -> Bound:
        """For what needs the elements at once."""
        if self._symbols:
            scope.give_up("it reads a dataset that is made from symbolic tensors")
        return Bound(self, {})

    @property
    def _spec(self) -> DatasetSpec:
        return DatasetSpec(self.element_spec)

    def _packed(self) -> Tensor:
        return _bind_dataset(*self._symbols, node=self)  # type: ignore[no-any-return]

    def to_feedline(self) -> fl.Dataset:
        """The native dataset that this one runs as. TensorFlow has no such method.

        Its columns are the keys of a flat dict, and otherwise "0", "1" and so on.
        """
        if self._lineage.cuts and self._exported is None:
            self._exported = Exported(self._lineage, self._named)
        return self._exported or self._named()

    def _named(self) -> fl.Dataset:
        specs, rows = self.element_spec, self._now().native()
        if isinstance(specs, Mapping) and not any(map(nest.is_nested, specs.values())):
            return rows.rename({str(place): str(key) for place, key in enumerate(sorted(specs))})
        return rows

    def explain(self) -> str:
        """The stages as they will run, and for each function whether it was traced, or why not."""
        return self._now().native().explain()

    def __len__(self) -> int:
        if (count := self._now().count()) < 0:
            raise TypeError(f"the dataset is {'infinite' if count == INFINITE else 'of unknown length'}")
        return count

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> OwnedIterator:
        return self._now().elements()

    def __repr__(self) -> str:
        return f"<_{self._name}Dataset element_spec={self.element_spec}>"


@dataclass(eq=False, slots=True)
class Bound:
    """A dataset as a value: the payload of its variant."""

    node: DatasetNode
    bindings: Bindings

    def _inputs(self) -> list[Bound]:
        return [Bound(parent, self.bindings) for parent in self.node._inputs]

    def _arrays(self) -> list[Array]:
        given = self.node._arguments
        return [each.array if isinstance(each, EagerTensor) else self.bindings[id(each)] for each in given]

    def native(self) -> fl.Dataset:
        node = self.node
        if (parts := node._lineage.parts()) in node._made:
            return node._made[parts]
        if node._cut is None:
            made = node._make(*map(Bound.native, self._inputs()), *self._arrays())
        else:
            made = node._cut.rows(self._inputs()[0].native)
        if not node._symbols:
            node._made[parts] = made
        return made

    def count(self) -> int:
        if isinstance(rule := self.node._cardinality, int):
            return rule
        totals = [parent.count() for parent in self._inputs()]
        if rule is not None:
            return int(rule(*totals, *self._arrays()))
        rows = self.node._make(*map(_stand_in, totals), *self._arrays()) if totals else self.native()
        try:
            return len(rows)
        except TypeError:
            return INFINITE if properties.endless(rows._plan) else UNKNOWN

    def columns_at_hand(self) -> list[Array] | None:
        if self.node._at_hand is None:
            return None
        given = [Bound(parent, self.bindings).columns_at_hand() for parent in self.node._inputs]
        return None if None in given else self.node._at_hand(*given, *self._arrays())

    def next_pass(self) -> fl.Dataset:
        return self.node._lineage.for_pass(self.native, Epochs.counted_at(self.node._counters).take())

    def elements(self) -> OwnedIterator:
        return OwnedIterator(self)

    def rest(self, rows: Iterator[Any] | None) -> DatasetNode:
        """What a pass has left. `rows` is None if it has not started."""
        if rows is None and not self.bindings:
            return self.node
        left = iter(self.next_pass()) if rows is None else rows
        return DatasetNode("Rest", self.node.element_spec, lambda: fl.from_source(lambda: left), cardinality=UNKNOWN)


def tokens_in(tensors: Iterable[Tensor]) -> Iterator[Hashable]:
    """Those of the datasets that are constants among them."""
    for tensor in tensors:
        if tensor.dtype is dtypes.variant and isinstance(tensor, EagerTensor):
            yield from (token for each in tensor.array.flat if isinstance(each, Bound) for token in each.node._tokens)


def _stand_in(total: int) -> fl.Dataset:
    """A dataset with that cardinality and unknown columns. The real one may have to read files to be counted."""
    rows = fl.Dataset(n.Map(fl.range(abs(total))._plan, dict))
    return rows.repeat() if total == INFINITE else rows.skip_errors() if total == UNKNOWN else rows


def as_input(total: int, *arrays: Array) -> int:
    """The `cardinality` of a stage that gives an element for each, where the engine cannot tell so."""
    return total


@op(lambda *values, node: Static(dtypes.variant, ()))
def _bind_dataset(*values: Array, node: DatasetNode) -> Bound:
    return Bound(node, dict(zip(map(id, node._symbols), values)))


class DatasetSpec(TypeSpec):
    """Describes a dataset that is itself an element, or part of one."""

    value_type: ClassVar[type[DatasetNode]]
    """`Dataset`, which sets it."""

    def __init__(self, element_spec: Any, dataset_shape: Any = ()) -> None:
        self.element_spec, self._shape = element_spec, TensorShape(dataset_shape)

    @staticmethod
    def from_value(value: DatasetNode) -> DatasetSpec:
        return value._spec

    def is_compatible_with(self, spec_or_value: Any) -> bool:
        other = getattr(spec_or_value, "_spec", spec_or_value)
        try:
            agree = nest.map_leaves(lambda a, b: a.is_compatible_with(b), self.element_spec, other.element_spec)
        except (TypeError, AttributeError):
            return False
        return all(nest.flatten(agree))

    def _unpacked(self, tensor: Any) -> Any:
        if self._shape.rank:
            return tensor
        return self.value_type(
            "Variant",
            self.element_spec,
            lambda variant: variant.item().native(),
            arguments=[tensor],
            random=True,
            cardinality=lambda variant: variant.item().count(),
            at_hand=lambda variant: variant.item().columns_at_hand(),
        )

    def _either(self, other: Any) -> DatasetSpec:
        if not isinstance(other, DatasetSpec):
            raise TypeError(f"{self} and {other} have different types")
        return DatasetSpec(nest.map_leaves(lambda a, b: a._either(b), self.element_spec, other.element_spec))

    def _batch(self, size: int | None) -> TypeSpec:
        raise TypeError("datasets cannot be batched; batch within each, as in flat_map(lambda each: each.batch(n))")

    def _unbatch(self) -> TypeSpec:
        raise ValueError("a dataset cannot be cut into rows; use flat_map")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DatasetSpec) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(tuple(nest.flatten(self.element_spec)))

    def __repr__(self) -> str:
        return f"DatasetSpec({self.element_spec}, {self._shape!r})"


def number(value: Any) -> Tensor:
    return convert(value, hint=dtypes.int64)


def positive(what: str, value: Any, *also: int) -> Tensor:
    """A symbol is checked once it has a value."""
    tensor = number(value)
    if isinstance(tensor, EagerTensor) and any(each <= 0 and each not in also for each in np.ravel(tensor.array)):
        raise InvalidArgumentError(f"{what} must be greater than zero; got {tensor.array}")
    return tensor


def has_seed(seed: Any) -> bool:
    return seed is not None or scope.process.draws.seed is not None


def seed_for(seed: Any) -> int:
    """An operation's own seed and the global one decide together. With neither, each dataset draws its own."""
    return scope.next_key() if seed is None else derive_seed(scope.process.draws.seed or 0, int(seed))
