"""Working out several expressions together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from feedline._columns.schema import Field, Schema, require_columns, select_fields
from feedline._columns.text import Stored, copy_stored
from feedline._expr.expr import Expr, Term
from feedline._expr.op import ColumnRef, Constant, Op
from feedline.errors import SchemaError


class Program:
    """Each distinct part of the expressions has a *slot*, and is worked out once.

    Operations of one class that do not depend on each other form a group, which the class may do in one call.
    """

    def __init__(self, exprs: Sequence[Expr], labels: Sequence[str]) -> None:
        """An error starts with the label of its expression."""
        self.exprs, self._labels = exprs, labels
        self.has_constant_result = not all(expr._columns for expr in exprs)
        self._terms: list[tuple[Any, tuple[int, ...], str]] = []
        """For each slot: its term, the slots of its operands, and a label."""
        slots: dict[tuple[str, tuple[int, ...]], int] = {}
        depths: list[int] = []
        groups: dict[tuple[int, type[Op]], list[int]] = {}

        def add(label: str, term: Term, operands: list[int]) -> int:
            key = term.text(*["_"] * term.arity), tuple(operands)
            if (slot := slots.setdefault(key, len(slots))) == len(self._terms):
                self._terms.append((term, key[1], label))
                depths.append(1 + max((depths[each] for each in operands), default=0))
                if isinstance(term, Op):
                    groups.setdefault((depths[slot], type(term)), []).append(slot)
            return slot

        self._results = [expr._fold(partial(add, label)) for expr, label in zip(exprs, labels)]
        self._groups = [
            (kind, members, [self._terms[slot][0] for slot in members], [self._terms[slot][1] for slot in members])
            for (_, kind), members in sorted(groups.items(), key=lambda group: group[0][0])
        ]
        terms = [term for term, _, _ in self._terms]
        self._reads = {term.name: slot for slot, term in enumerate(terms) if isinstance(term, ColumnRef)}
        self._constants = [(slot, term) for slot, term in enumerate(terms) if isinstance(term, Constant)]
        # A result must not be another column's memory, or another result's.
        first_use = {slot: place for place, slot in reversed(list(enumerate(self._results)))}
        self._is_own = [
            isinstance(terms[slot], Op) and first_use[slot] == place for place, slot in enumerate(self._results)
        ]
        self.columns = tuple(self._reads)
        """Those that it reads."""

    @cached_property
    def apart(self) -> list[Program]:
        """A program for each expression."""
        return [Program([expr], [label]) for expr, label in zip(self.exprs, self._labels)]

    def fields(self, schema: Schema) -> list[Field | None]:
        """The type of each result, or None. Raises SchemaError for what would fail on every row."""
        found: list[Any] = []
        for term, operands, label in self._terms:
            try:
                if isinstance(term, ColumnRef):
                    found.append(Field(str(select_fields(schema, [term.name])[term.name])))
                else:
                    given = [found[slot] for slot in operands]
                    found.append(None if None in given else term.field(*given))
            except SchemaError as error:
                raise SchemaError.at(label, error) from None
        return [found[slot] for slot in self._results]

    def run(self, columns: Mapping[str, Stored], rows: int) -> list[Stored]:
        """Raises SchemaError if it fails on any row."""
        require_columns(columns, self.columns)
        values: list[Any] = [None] * len(self._terms)
        for name, slot in self._reads.items():
            values[slot] = columns[name]
        for slot, constant in self._constants:
            values[slot] = constant.column(rows)
        with np.errstate(all="ignore"):
            for kind, members, ops, operands in self._groups:
                given = [[values[slot] for slot in each] for each in operands]
                try:
                    results = kind.apply_all(ops, given)
                except SchemaError:
                    results = [self._alone(slot, each) for slot, each in zip(members, given)]
                for slot, result in zip(members, results):
                    values[slot] = result
        return [values[slot] if own else copy_stored(values[slot]) for slot, own in zip(self._results, self._is_own)]

    def _alone(self, slot: int, operands: list[Stored]) -> Stored:
        op, _, label = self._terms[slot]
        try:
            return op.apply(*operands)  # type: ignore[no-any-return]
        except SchemaError as error:
            raise SchemaError.at(label, error) from None
