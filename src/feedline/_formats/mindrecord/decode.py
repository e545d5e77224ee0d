"""MindRecord records to blocks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline._columns.block import Block, with_error_rows
from feedline._columns.column import Array, Ragged, object_column
from feedline._columns.row_ids import file_id
from feedline._columns.text import Stored, Text
from feedline._core import mindrecord_decode, positions
from feedline._formats.mindrecord.header import Header, Spec
from feedline._formats.mindrecord.scanner import RecordSpan
from feedline._protocols.record_index import Records

RAW, BLOB = range(2)
"""The two kinds of record that make a row."""


class Decoder:
    """Decodes some columns of the files that share a header's fields and version."""

    def __init__(self, header: Header, columns: Sequence[str]) -> None:
        self._header = header
        self._specs = {name: header.specs[name] for name in columns}
        self.kinds = tuple(sorted({BLOB if spec.is_blob else RAW for spec in self._specs.values()}))
        blobs = {name: number for number, name in enumerate(header.blob_fields)}
        wanted = [
            (name, each.type, blobs.get(name, -1), each.elements, each.varies) for name, each in self._specs.items()
        ]
        self._plan = mindrecord_decode.Plan(wanted, len(blobs), header.packs_integers)
        specs = self._specs.values()
        self._fixed_bytes = sum(spec.elements * (4 if spec.type.endswith("32") else 8) for spec in specs)
        self._growth = 4 if header.packs_integers and any(spec.varies and "int" in spec.type for spec in specs) else 1

    def __reduce__(self) -> tuple[Any, ...]:
        return Decoder, (self._header, tuple(self._specs))

    def row_bytes(self, record_bytes: float) -> float:
        """About what a row takes in memory. A narrow row still has to be read whole."""
        return max(self._fixed_bytes, record_bytes * self._growth)

    def decode(self, *streams: Records) -> list[Block]:
        """A row or an error row for each row's records, given for each of `kinds` with their length prefixes."""
        errors: dict[int, Exception] = {}
        records, rows = dict(zip(self.kinds, streams)), np.arange(len(streams[0]))
        while True:
            found = {kind: (each.data, each.starts, each.sizes) for kind, each in records.items()}
            values, problems = mindrecord_decode.decode(self._plan, len(rows), found.get(RAW), found.get(BLOB))
            if not problems:
                break
            errors |= {int(rows[row]): records[int(kind)].corrupt(row, text) for row, (kind, text) in problems.items()}
            good = np.delete(np.arange(len(rows)), list(problems))
            records, rows = {kind: each.take(good) for kind, each in records.items()}, rows[good]
        columns = {name: _column(spec, found) for (name, spec), found in zip(self._specs.items(), values)}
        return with_error_rows(Block(columns, records[self.kinds[0]].row_ids), errors)

    def decode_span(self, path: str, span: RecordSpan, part: int = 0) -> list[Block]:
        row_ids = positions.consecutive(file_id(path), int(part), int(span.record), int(span.end - span.record))
        pieces = map(span.pieces.__getitem__, self.kinds)
        streams = [Records(data, at[:-1], at[1:] - at[:-1], row_ids, at, offset) for offset, data, at in pieces]
        return self.decode(*streams)


def _column(spec: Spec, found: Any) -> Stored:
    if spec.type in ("bytes", "string"):
        return Text(found[0], found[1], spec.type == "string")
    values: Array = found[0].view(spec.type)
    if not spec.shape:
        return values
    if not spec.varies:
        return values.reshape(-1, *spec.shape)
    if spec.shape[0] == -1:
        return Ragged.from_lengths(values.reshape(spec.shape), found[1] // spec.elements)
    return object_column(row.reshape(spec.shape) for row in Ragged.from_lengths(values, found[1]))
