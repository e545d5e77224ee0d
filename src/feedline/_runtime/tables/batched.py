"""Batches by position."""

from __future__ import annotations

from collections import deque

import numpy as np

from feedline._columns.block import Block, concat_blocks
from feedline._columns.column import (
    Array,
    spans,
)
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._protocols.source import Table
from feedline._runtime.batches import make_batches
from feedline._runtime.stream import Context, InputCursor
from feedline.errors import CorruptRecordError, costing


class BatchedTable(Table):
    """A batch keeps its number, so one with a skipped row comes out short instead of taking rows from the next."""

    def __init__(self, table: Table, node: n.Batch, context: Context, cut: bool) -> None:
        self._table, self._node, self._context = table, node, context
        self._skips_damage = properties.table_skips_damage(node)
        self.length = table.length // node.size + 1 if cut else node.batches_of(table.length)
        self.row_bytes, self._cut = table.row_bytes * node.size, cut

    def read(self, positions: Array) -> list[Block]:
        starts, stops = self._start_of(positions), self._start_of(positions + 1)
        sizes = stops - starts
        rows = InputCursor(iter(self._table.read(spans(starts, sizes))), None)
        batches = []
        for size in sizes.tolist():
            pieces: list[Block] = []
            while wanted := size - sum(map(len, pieces)):
                deque(rows.fill(), 0)
                pieces.append(rows.pop(wanted))
            batches += self._batch_of(pieces)
        return batches

    def _start_of(self, batches: Array) -> Array:
        """If the last batch is cut in two, the second part has one row."""
        rows = self._table.length - (self._cut & (batches < self.length))
        return np.minimum(batches * self._node.size, rows)  # type: ignore[no-any-return]

    def _batch_of(self, pieces: list[Block]) -> list[Block]:
        good = [piece for piece in pieces if piece.error is None]
        errors = [piece.error for piece in pieces if piece.error is not None]
        for error in errors:
            if not self._context.skips_errors and not (self._skips_damage and isinstance(error, CorruptRecordError)):
                return [Block.error_row(error)]
        whole_batch_lost = bool(errors) and (not good or self._node.drop_remainder)
        for error in errors[whole_batch_lost:]:
            self._context.report(error)
        if whole_batch_lost:
            return [Block.error_row(costing(errors[0], 1 + sum(map(len, good))))]
        return make_batches(concat_blocks(good), sum(map(len, good)), self._node.pad)
