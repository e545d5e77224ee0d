"""Values made of several tensors, and the scalar variant in which they cross traces and columns."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from feedline._internal import Array, Ragged, object_column
from feedline.compat.tensorflow._graph import dtypes
from feedline.compat.tensorflow._graph.op_registry import op
from feedline.compat.tensorflow._graph.shapes import ShapedSpec, TensorShape
from feedline.compat.tensorflow._graph.tensor import Static, Tensor, boxed
from feedline.compat.tensorflow._graph.values import Deferred, Rows, Uneven, Value, each_row, from_rows, row_count


@dataclass(frozen=True, slots=True, eq=False)
class Parts:
    """The payload of the variant."""

    arrays: Sequence[Array]


def _pack_rule(*parts: Value) -> Rows | None:
    if any(isinstance(part, Deferred) for part in parts):
        return None
    count = row_count(*parts)
    return Rows(object_column(map(Parts, zip(*(each_row(part, count) for part in parts)))))


@op(lambda *parts: Static(dtypes.variant, ()), _pack_rule, any_form=True)
def pack_parts(*parts: Array) -> Array:
    return boxed(Parts(parts))


def _joined(arrays: Sequence[Array]) -> Rows | Uneven:
    shapes = {array.shape for array in arrays}
    if len(shapes) == 1 or () in shapes or len({shape[1:] for shape in shapes}) > 1:
        return from_rows(arrays)
    return Uneven(Ragged.from_rows(arrays))


def _unpack_rule(variant: Rows, *, statics: tuple[Static, ...]) -> tuple[Value, ...]:
    return tuple(map(_joined, zip(*(parts.arrays for parts in variant.data))))


@op(lambda variant, *, statics: statics, _unpack_rule)
def unpack_parts(variant: Array, *, statics: tuple[Static, ...]) -> tuple[Array, ...]:
    return tuple(variant.item().arrays)


class Composite(abc.ABC):
    """Its parts may be eager or symbolic."""

    __array_priority__ = 100

    @property
    @abc.abstractmethod
    def _parts(self) -> Sequence[Tensor]: ...

    @property
    @abc.abstractmethod
    def shape(self) -> TensorShape: ...

    def get_shape(self) -> TensorShape:
        return self.shape

    def _packed(self) -> Any:
        return pack_parts(*self._parts)

    def _arrays(self) -> list[Array]:
        """Of an eager value."""
        return [part.array if hasattr(part, "array") else part.numpy() for part in self._parts]

    def eval(self, feed_dict: Any = None, session: Any = None) -> Any:
        return Tensor._evaluate(self, feed_dict, session)


class CompositeSpec(ShapedSpec):
    """Equal when the arguments that it was made from are."""

    def is_compatible_with(self, spec_or_value: Any) -> bool:
        other = getattr(spec_or_value, "_spec", spec_or_value)
        try:
            self._either(other)
        except TypeError:
            return False
        return self.shape.is_compatible_with(other.shape)

    @staticmethod
    def from_value(value: Any) -> Any:
        return value._spec

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, vars(self).values()))})"
