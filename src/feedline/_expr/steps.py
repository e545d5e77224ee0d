"""What `with_columns` and `filter` do to a block. Saved states and cache files know each by its `repr`."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from feedline._columns.block import Block
from feedline._columns.column import Array, Ragged
from feedline._columns.schema import Field, Schema, Shape
from feedline._columns.step import BlockStep
from feedline._columns.text import Stored
from feedline._expr.expr import Expr
from feedline._expr.in_batches import fields_in_batches, run_in_batches
from feedline._expr.op import Op
from feedline._expr.operands import element_of, values_of
from feedline._expr.program import Program
from feedline._expr.type_rules import listed
from feedline.errors import SchemaError

_LONGEST_LABEL = 120


def _label(text: str) -> str:
    return text if len(text) <= _LONGEST_LABEL else f"{text[:_LONGEST_LABEL]}..."


class NewColumns(BlockStep):
    """Each expression sees the columns as they were before any was set."""

    def __init__(self, exprs: Mapping[str, Expr], batch_axes: int) -> None:
        self.exprs, self._batch_axes = dict(exprs), batch_axes
        texts = [f"{name if name.isidentifier() else repr(name)}={expr!r}" for name, expr in exprs.items()]
        self._text, self._program = ", ".join(texts), Program(list(exprs.values()), list(map(_label, texts)))
        self.reads = self._program.columns

    def only(self, names: Collection[str]) -> NewColumns:
        kept = {name: expr for name, expr in self.exprs.items() if name in names}
        return self if len(kept) == len(self.exprs) else NewColumns(kept, self._batch_axes)

    def fused(self, following: NewColumns) -> NewColumns | None:
        """One step for both, if the second neither reads nor replaces a column that this one sets."""
        apart = self.exprs.keys().isdisjoint([*following.exprs, *following.reads])
        alike = self._batch_axes == following._batch_axes
        return NewColumns(self.exprs | following.exprs, self._batch_axes) if apart and alike else None

    def schema(self, schema: Schema) -> Schema | None:
        fields = fields_in_batches(self._program, schema, self._batch_axes)
        known = {name: field for name, field in zip(self.exprs, fields) if field is not None}
        return schema | known if len(known) == len(fields) else None

    def apply(self, block: Block, keys: Array, out: Mapping[str, Array]) -> dict[str, Stored]:
        columns = dict(block.stored)
        columns.update(zip(self.exprs, run_in_batches(self._program, block.stored, len(block), self._batch_axes)))
        return columns

    def __repr__(self) -> str:
        return self._text


class Predicate:
    def __init__(self, expr: Expr) -> None:
        self._text = repr(expr)
        self._program = Program([expr._then(_OneBool("one_bool({})"))], [_label(f"filter({self._text})")])
        self.reads = self._program.columns

    def check(self, schema: Schema) -> None:
        self._program.fields(schema)

    def __call__(self, block: Block) -> Any:
        """A bool for each row."""
        return self._program.run(block.stored, len(block))[0]

    def __repr__(self) -> str:
        return self._text


class _OneBool(Op):
    """An array of one will do, since that is what a scalar is in a source with no schema."""

    def field(self, *operands: Field) -> Field:
        _check_bool(operands[0].type)
        _check_single(operands[0].shape)
        return Field("bool")

    def compute(self, column: Any) -> Stored:
        _check_bool(element_of(column))
        values = values_of(column)
        if isinstance(column, Ragged):
            _check_single((int(column.lengths[np.argmax(column.lengths != 1)]), *values.shape[1:]))
        else:
            _check_single(values.shape[1:])
        return values.flatten()


def _check_bool(element: str) -> None:
    if element != "bool":
        raise SchemaError(f"a filter needs a bool, but found {element}", "Compare it, as in col('x') != 0")


def _check_single(shape: Shape) -> None:
    if not set(shape) <= {1, None}:
        hint = "Choose one entry, as in col('x')[0], or use length()"
        raise SchemaError(f"a filter needs one bool for each row, but found the shape {listed([shape])}", hint)
