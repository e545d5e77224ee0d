"""The interface of an operation in an expression, and the two that have no operands."""

from __future__ import annotations

import abc
import hashlib
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from feedline._columns.builder import as_value, column_of
from feedline._columns.column import Array, FeatureList, Ragged, as_ragged, tightened
from feedline._columns.schema import NUMBER_TYPES, Field, type_string
from feedline._columns.text import Stored, Text, concat_stored, plain, take_stored
from feedline._expr.operands import Irregular, alike_rows, element_of, regular, regular_row, repeated, shaped
from feedline.errors import SchemaError

_LONGEST_SHOWN = 200


class Op(abc.ABC):
    """A function of some columns, row by row. It raises SchemaError if it fails on any row."""

    arity = 1

    def __init__(self, template: str) -> None:
        self.template = template
        """As it is written, with {} for each operand. Saved states hold this, so it shows all that decides the result,
        and must not change."""

    def text(self, *operands: str) -> str:
        return self.template.format(*operands)

    @abc.abstractmethod
    def field(self, *operands: Field) -> Field | None:
        """None where only the rows can tell."""

    @abc.abstractmethod
    def compute(self, *operands: Any) -> Stored:
        """From regular columns, a column that shares no writable memory with them."""

    def on_row(self, values: Sequence[Any]) -> Any:
        """For a row that cannot be worked on with others."""
        return next(iter(plain(self.compute(*map(regular_row, values)))))

    def apply(self, *operands: Stored) -> Stored:
        """`compute`, for columns of any form."""
        try:
            return _contiguous(self.compute(*map(regular, operands)))
        except Irregular:
            groups = alike_rows(operands)
        if len(groups) < 2:
            result = column_of([self.on_row(values) for values in zip(*map(plain, operands))])
            # After `batch`, a column's form shows.
            return (Ragged in map(type, operands) and as_ragged(tightened(result))) or result
        parts = [self.apply(*(each[rows] for each in operands)) for rows in groups]
        return take_stored(concat_stored(parts), np.argsort(np.concatenate(groups)))

    @classmethod
    def apply_all(cls, ops: Sequence[Any], operands: Sequence[Sequence[Stored]]) -> list[Stored]:
        """`apply` for several operations of this class."""
        return [op.apply(*each) for op, each in zip(ops, operands)]


def _contiguous(column: Stored) -> Stored:
    """NumPy gives a result the layout of its operands, and a row should not show that."""
    if isinstance(column, np.ndarray):
        return np.ascontiguousarray(column)
    return Ragged(np.ascontiguousarray(column.values), column.offsets) if isinstance(column, Ragged) else column


class Elementwise(Op):
    """It is given a feature list a step at a time."""

    def on_row(self, values: Sequence[Any]) -> Any:
        if not (steps := {len(value) for value in values if isinstance(value, FeatureList)}):
            return super().on_row(values)
        if len(steps) > 1:
            raise SchemaError(f"the feature lists have {' and '.join(map(str, sorted(steps)))} steps")
        return FeatureList(
            self.on_row([value[step] if isinstance(value, FeatureList) else value for value in values])
            for step in range(steps.pop())
        )


class NativeOp(Elementwise):
    """One call of the core does it for all columns, since each release of the GIL may mean a wait to get it back."""

    kernel: ClassVar[staticmethod[[list[Any]], list[Array]]]
    """From the `argument` for each column to its flat result."""

    @abc.abstractmethod
    def argument(self, column: Stored) -> Any: ...

    def compute(self, column: Stored) -> Stored:
        return shaped(column, self.kernel([self.argument(column)])[0])

    @classmethod
    def apply_all(cls, ops: Sequence[NativeOp], operands: Sequence[Sequence[Stored]]) -> list[Stored]:
        try:
            columns = [regular(column) for (column,) in operands]
        except Irregular:
            return super().apply_all(ops, operands)
        return list(map(shaped, columns, cls.kernel([op.argument(column) for op, column in zip(ops, columns)])))


class ColumnRef:
    arity = 0

    def __init__(self, name: str) -> None:
        self.name = name

    def text(self) -> str:
        return f"col({self.name!r})"


class Constant:
    """A number, an array of numbers or a text."""

    arity = 0

    def __init__(self, given: object) -> None:
        value = as_value(given)
        self.numbers: Array | None = None
        """As bool, int64, uint64 or float64, since beside a column its own type does not count."""
        if isinstance(value, np.ndarray | np.generic) and value.dtype.name in NUMBER_TYPES:
            huge = value.dtype.kind == "u" and int(np.max(value, initial=0)) >= 2**63
            widest = {"b": "bool", "f": "float64"}.get(value.dtype.kind, "uint64" if huge else "int64")
            value, self.numbers = np.array(value, value.dtype.name, order="C"), np.array(value, widest)
            shown = repr(value.tolist()) if value.dtype == widest else f"{value.dtype}({value.tolist()})"
        elif isinstance(value, bytes | str):
            shown = f"lit({value!r})"
        else:
            raise TypeError(f"expected an expression, a number, an array of numbers or a text; got {given!r:.60}")
        self._row = regular_row(value)
        digest = hashlib.blake2b(ascii(shown).encode(), digest_size=8).hexdigest()
        self._shown = shown if len(shown) <= _LONGEST_SHOWN else f"{shown[:40]}... {digest}"

    def text(self) -> str:
        return self._shown

    def field(self) -> Field:
        return Field(type_string(element_of(self._row), () if self.numbers is None else self.numbers.shape))

    def column(self, rows: int) -> Stored:
        """All its rows are one row in memory."""
        row: Any = self._row.spans if isinstance(self._row, Text) else self._row
        return self._row.with_spans(repeated(row, rows)) if isinstance(self._row, Text) else repeated(row, rows)
