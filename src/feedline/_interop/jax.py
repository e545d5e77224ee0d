"""Numbers in the types that JAX computes in. It would cut 64 bits to 32 itself, and without a word."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from feedline._columns import ragged as public
from feedline._columns.block import Block
from feedline._columns.cast import cast_for_writing
from feedline._columns.collate import is_dense
from feedline._columns.column import Array, Ragged, is_object_column, object_column, tightened, value_size
from feedline._columns.step import BlockStep
from feedline._columns.text import Stored, Text
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline.errors import SchemaError, cause_and_hints

_NARROWER = {"i": np.dtype(np.int32), "u": np.dtype(np.uint32), "f": np.dtype(np.float32)}
_LARGE_ROW_BYTES = 64 << 10
_AFTER_BATCHING = n.Prefetch | n.Distribute | n.Epoch | n.Take | n.Skip | n.Repeat

jax.tree_util.register_pytree_node(
    public.Ragged, lambda each: ((each.values, each.offsets), None), lambda _, parts: public.unchecked(*parts)
)


def for_jax(plan: n.Node) -> n.Node:
    return plan if jax.config.jax_enable_x64 else _narrowed(plan)


def _narrowed(plan: n.Node) -> n.Node:
    """Where it can, this works on rows before they are batched, so that an error names the very record."""
    last = properties.beneath(plan, _AFTER_BATCHING)
    if not isinstance(last, n.Batch | n.Bucket):
        return n.Compute(plan, _Narrow(), (0,))
    return plan.with_children([n.Compute(last.input, _Narrow(), (0,)) if plan is last else _narrowed(plan.children[0])])


class _Narrow(BlockStep):
    def __repr__(self) -> str:
        return "to_jax()"

    def apply(self, block: Block, keys: Array, out: Mapping[str, Array]) -> dict[str, Any]:
        columns = {}
        for name, column in block.stored.items():
            try:
                columns[name] = _narrow_column(column)
            except ValueError as error:
                cause = f"column {name!r}: {cause_and_hints(error)[0]}, to which JAX would cut it"
                raise SchemaError(cause, "Leave the column out", "or set jax_enable_x64") from None
        return columns


def _narrow_column(stored: Stored) -> Stored:
    if isinstance(stored, Text):
        return stored
    # Joining rows that user code made saves a cast for each, but costs a copy.
    column = tightened(stored) if is_object_column(stored) and value_size(stored[:1]) < _LARGE_ROW_BYTES else stored
    if isinstance(column, Ragged):
        return Ragged(_narrow(column.flat), column.offsets - column.offsets[0])
    return _narrow(column) if is_dense(column) else object_column(map(_narrow, column))


def _narrow(value: Any) -> Any:
    if isinstance(value, public.Ragged):
        return public.unchecked(_narrow(value.values), value.offsets)
    if isinstance(value, list):
        return type(value)(map(_narrow, value))
    if not isinstance(value, np.ndarray | np.generic) or value.dtype.kind not in _NARROWER or value.itemsize <= 4:
        return value
    result = cast_for_writing(np.atleast_1d(value), _NARROWER[value.dtype.kind])
    return result if value.ndim else result[0]
