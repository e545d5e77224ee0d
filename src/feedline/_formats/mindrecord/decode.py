"""MindRecord records to blocks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from feedline._columns.block import Block, with_error_rows
from feedline._columns.column import Array, Column, Ragged, object_column
from feedline._core import mindrecord_decode
from feedline._formats.mindrecord.header import Header, Spec
from feedline._formats.mindrecord.scanner import RecordSpan
from feedline.errors import CorruptRecordError

RAW, BLOB = range(2)
"""The two kinds of record that make a row."""

Records: TypeAlias = dict[int, tuple[Array, Array, Array]]
"""By kind: a buffer, and the start and size in it of each record, length prefix included."""


class Decoder:
    """Decodes some columns of the files that share a header's fields and version."""

    def __init__(self, header: Header, columns: Sequence[str]) -> None:
        self._header = header
        self._specs = {name: header.specs[name] for name in columns}
        self.kinds = tuple(sorted({BLOB if spec.is_blob else RAW for spec in self._specs.values()}))
        blobs = {name: place for place, name in enumerate(header.blob_fields)}
        wanted = [
            (name, each.type, blobs.get(name, -1), each.elements, each.varies) for name, each in self._specs.items()
        ]
        self._plan = mindrecord_decode.Plan(wanted, len(blobs), header.packs_integers)

    def __reduce__(self) -> tuple[Any, ...]:
        return Decoder, (self._header, tuple(self._specs))

    def row_bytes(self, record_bytes: float) -> float:
        """About what a row takes in memory. A narrow row still has to be read whole."""
        specs = self._specs.values()
        fixed = sum(spec.elements * (4 if spec.type.endswith("32") else 8) for spec in specs)
        unpacks = self._header.packs_integers and any(spec.varies and "int" in spec.type for spec in specs)
        return max(fixed, record_bytes * (4 if unpacks else 1))

    def decode(self, records: Records, row_ids: Array, corrupt: Callable[[int, int, str], Exception]) -> list[Block]:
        """A row or a fault for each origin. `corrupt` makes an error from a row, a kind of record and a problem."""
        faults: dict[int, Exception] = {}
        rows = np.arange(len(row_ids))
        while True:
            values, problems = mindrecord_decode.decode(self._plan, len(rows), records.get(RAW), records.get(BLOB))
            if not problems:
                break
            faults |= {int(rows[row]): corrupt(rows[row], int(kind), text) for row, (kind, text) in problems.items()}
            good = np.delete(np.arange(len(rows)), list(problems))
            rows, row_ids = rows[good], row_ids[good]
            records = {kind: (data, starts[good], sizes[good]) for kind, (data, starts, sizes) in records.items()}
        columns = {name: _column(spec, found) for (name, spec), found in zip(self._specs.items(), values)}
        return with_error_rows(Block(columns, row_ids), faults)

    def decode_run(self, path: str, run: RecordSpan, row_ids: Array) -> list[Block]:
        def corrupt(row: int, kind: int, problem: str) -> Exception:
            piece = run.pieces[kind]
            return CorruptRecordError(path, run.record + row, piece.offset + piece.bounds[row], problem, rows=1)

        records = {
            kind: (data, bounds[:-1], bounds[1:] - bounds[:-1]) for kind, (_, data, bounds) in run.pieces.items()
        }
        return self.decode(records, row_ids, corrupt)


def _column(spec: Spec, found: Any) -> Column:
    if isinstance(found, list):
        return object_column(found)
    values: Array = found[0].view(spec.type)
    if not spec.shape:
        return values
    if not spec.varies:
        return values.reshape(-1, *spec.shape)
    if spec.shape[0] == -1:
        return Ragged.from_lengths(values.reshape(spec.shape), found[1] // spec.elements)
    return object_column(row.reshape(spec.shape) for row in Ragged.from_lengths(values, found[1]))
