"""Decoded rows of Parquet files, held for reading at random.

They stay in Arrow's form until they are read: as Python objects, nested values and nulls would take many times more.
"""

from __future__ import annotations

import threading
from typing import Any

import numpy as np

from feedline._columns.arrow_store import ArrowStore
from feedline._columns.block import Block, insert_error_rows, scatter
from feedline._columns.column import Array
from feedline._columns.row_ids import file_id, make_row_ids
from feedline._formats.parquet.decoder import Batch, Decoder
from feedline._protocols.table import Table

_LOST = -1


class Window(Table):
    """Threads `put` batches in any order. It can be read once every position has its row."""

    def __init__(self, decoder: Decoder, length: int, row_bytes: float) -> None:
        self._decoder, self.length, self.row_bytes = decoder, length, row_bytes
        self._lock = threading.Lock()
        self._stores: list[ArrowStore] = []
        """One for each schema, as files may differ."""
        self._batch_at = np.empty(length, np.int32)
        self._batches: list[tuple[int, int, int, int, int]] = []
        """Each one's store, file id and file, and what to add to a position for its row in the store and its record."""
        self._lost: dict[int, Batch] = {}
        self._lookup: Array | None = None

    def put(self, position: int, batch: Batch) -> None:
        arrow = None if batch.damage else self._decoder.arrow(batch)
        name = file_id(self._decoder.groups.paths[batch.file])
        with self._lock:
            number, store, row = len(self._batches), _LOST, 0
            if arrow is None:
                self._lost[number] = batch
            else:
                store = self._store_for(arrow.schema.remove_metadata())
                row = self._stores[store].append(arrow.columns, batch.rows)
            self._batches.append((store, name, batch.file, row - position, batch.first - position))
        self._batch_at[position : position + batch.rows] = number

    def _store_for(self, schema: Any) -> int:
        for number, store in enumerate(self._stores):
            if store.schema.equals(schema, check_metadata=True):
                return number
        self._stores.append(ArrowStore(schema, self.length))
        return len(self._stores) - 1

    def read(self, positions: Array) -> list[Block]:
        if not len(positions):
            return []
        if self._lookup is None:
            self._lookup = np.array(self._batches, np.int64).T.copy()
        batches = self._batch_at.take(positions)
        stores, names, files, rows, records = self._lookup.take(batches, axis=1)
        rows, records = rows + positions, records + positions
        row_ids = make_row_ids(names, files, records)
        if len(self._stores) == 1 and not self._lost:
            return self._decoder.blocks(self._stores[0].take(rows), row_ids)
        is_lost = stores == _LOST
        errors: dict[int, Exception] = {
            place: self._decoder.error(self._lost[int(batches[place])], int(records[place]))
            for place in np.flatnonzero(is_lost).tolist()
        }
        stores, rows, row_ids = stores[~is_lost], rows[~is_lost], row_ids[~is_lost]
        used, blocks = np.unique(stores).tolist(), []
        for store in used:
            own = stores == store
            blocks += self._decoder.blocks(self._stores[store].take(rows[own]), row_ids[own])
        return insert_error_rows(scatter(blocks, stores.argsort(kind="stable")) if used[1:] else blocks, errors)
