"""Row groups as Arrow batches, and those as blocks. The scan and the table both read through here."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from feedline._columns.arrow import coerce_table
from feedline._columns.arrow_types import flattened
from feedline._columns.block import Block
from feedline._columns.column import Array
from feedline._columns.schema import Schema
from feedline._formats.parquet.footers import Footer, Selection, footer_of, is_damage
from feedline._formats.parquet.index import RowGroups
from feedline._formats.parquet.int96 import unwrapped
from feedline.errors import CorruptRecordError

_MOST_ROWS_BY_TRY = 1 << 30, 256, 1


class Batch(NamedTuple):
    """Consecutive rows of a file, as it stores them, or rows that are lost."""

    file: int
    first: int
    """The record number of its first row."""
    rows: int
    stored: Any = None
    coarse: Any = None
    """Any INT96 columns again, in microseconds."""
    damage: tuple[int, str] | None = None
    """An offset in the file, and the problem."""

    @property
    def stop(self) -> int:
        return self.first + self.rows

    def cut(self, start: int, stop: int) -> Batch:
        """Those of some records that it has."""
        start, stop = max(start, self.first), min(stop, self.stop)
        if stop - start == self.rows:
            return self
        rows = slice(start - self.first, stop - self.first)
        stored, coarse = (None if each is None else each[rows] for each in (self.stored, self.coarse))
        return Batch(self.file, start, stop - start, stored, coarse, self.damage)


class Decoder:
    """Some columns of the files, for one pass."""

    def __init__(
        self,
        groups: RowGroups,
        schema: Schema | None,
        columns: tuple[str, ...] | None,
        partitions: Sequence[dict[str, Any]],
    ) -> None:
        self.groups, self._schema, self._partitions = groups, schema, partitions
        self._wanted = tuple(schema or columns or ())
        """Empty for all columns."""
        self._wanted_set = frozenset(self._wanted)
        self._footer_locks: dict[str, threading.Lock] = {}
        self._latest: Footer | None = None

    def footer(self, source: Any) -> Footer:
        """Of threads that want one at once, one reads it. The latest stays, whatever other passes read meanwhile."""
        with self._footer_locks.setdefault(source.path, threading.Lock()):
            if (footer := self._latest) is None or footer.path != source.path:
                footer = self._latest = footer_of(source)
        return footer

    def select(self, footer: Footer) -> Selection:
        return footer.select(self.groups.whole, self._wanted)

    def row_bytes(self, first: int, stop: int) -> float:
        """About what a row of some groups takes in memory."""
        nbytes, bounds = self.groups.nbytes(self._wanted_set), self.groups.bounds
        return int(nbytes[first:stop].sum()) / max(int(bounds[stop] - bounds[first]), 1)

    def _locate(self, group: int) -> tuple[int, int, int]:
        """Its file, its number there, and the record number of its first row."""
        groups, file = self.groups, int(self.groups.files[group])
        return file, group - int(groups.first_groups[file]), int(groups.bounds[group] - groups.first_rows[file])

    def batches(self, source: Any, footer: Footer, group: int, size: int) -> Iterator[Batch]:
        """Every row of a group, once. `source` is its open file."""
        (file, number, first), rows = self._locate(group), int(self.groups.rows[group])
        columns, stamps, _ = self.select(footer)
        done = 0

        def read(names: list[str] | None, unit: str, size: int) -> Any:
            return footer.open(source, unit).iter_batches(size, [number], names, use_threads=False)

        # A batch that meets damage is lost whole, so each further try closes in on it with smaller ones.
        for most in _MOST_ROWS_BY_TRY if rows else ():
            try:
                row, size = 0, min(size, most)
                coarse = read(stamps, "us", size) if stamps else itertools.repeat(None)
                for pair in zip(read(columns, "ns", size), coarse):
                    batch = Batch(file, first + row, len(pair[0]), *pair)
                    if (row := min(row + batch.rows, rows)) > done:
                        yield batch.cut(first + done, first + row)
                        done = row
                problem = "it has fewer rows than the footer says"
            except (pa.ArrowException, OSError) as error:
                if not is_damage(error):
                    raise
                problem = " ".join(str(error).split())
            if done == rows:
                return
        if rows:
            cost = f"{rows - done:,} of its {rows:,} rows"
            problem = f"row group {number} cannot be read to its end, which costs {cost}: {problem}"
            yield Batch(file, first + done, rows - done, damage=(footer.start_of(number), problem))

    def run_batches(self, source: Any, footer: Footer, groups: range, size: int) -> Iterator[Batch]:
        """Like `batches`, for one of `RowGroups.runs`. Several groups are one batch, unless any is damaged."""
        if len(groups) > 1 and (batch := self._whole_run(source, footer, groups)):
            yield batch
        else:
            for group in groups:
                yield from self.batches(source, footer, group, size)

    def _whole_run(self, source: Any, footer: Footer, groups: range) -> Batch | None:
        (file, number, first), (columns, stamps, leaves) = self._locate(groups.start), self.select(footer)
        rows = int(self.groups.bounds[groups.stop] - self.groups.bounds[groups.start])

        def read(names: list[str] | None, unit: str) -> Any:
            return footer.open(source, unit).read_row_groups(range(number, number + len(groups)), names, False)

        try:
            stored, coarse = read(columns, "ns"), read(stamps, "us") if stamps else None
        except (pa.ArrowException, OSError) as error:
            if not is_damage(error):
                raise
            return None
        # pyarrow checks the types only of a group that is read alone, as in a scan.
        is_sound = all(footer.types_agree(each, leaves) for each in range(number, number + len(groups)))
        return Batch(file, first, rows, stored, coarse) if is_sound and len(stored) == rows else None

    def arrow(self, batch: Batch) -> Any:
        """A Table or RecordBatch with the columns that rows have."""
        stored, partitions = batch.stored, self._partitions[batch.file]
        is_as_stored = batch.coarse is None and not partitions and (self._schema or not self._wanted)
        if is_as_stored and not any(map(pa.types.is_struct, stored.schema.types)):
            return stored
        columns = {
            field.name: (field, array) for field, array in flattened(stored.schema, stored.columns, self.groups.whole)
        }
        if batch.coarse is not None:
            for field, array in flattened(batch.coarse.schema, batch.coarse.columns, self.groups.whole):
                wanted = (self._schema or {}).get(field.name)
                exact = unwrapped(columns[field.name][1], array, as_count=bool(wanted and not wanted.dtype.hasobject))
                columns[field.name] = field.with_type(exact.type), exact
        for name, value in partitions.items():
            if name not in columns and (name in self._wanted or not self._wanted):
                columns[name] = pa.field(name, value.type), value.take(np.zeros(batch.rows, np.int32))
        chosen = [columns[name] for name in self._wanted or columns if name in columns]
        return pa.Table.from_arrays([array for _, array in chosen], schema=pa.schema(field for field, _ in chosen))

    def blocks(self, arrow: Any, row_ids: Array) -> list[Block]:
        return coerce_table(arrow, self._schema, row_ids, round_floats=False)

    def error(self, batch: Batch, record: int) -> CorruptRecordError:
        """Each lost row has an error of its own, so that the later rows keep their positions."""
        assert batch.damage
        return CorruptRecordError(self.groups.paths[batch.file], record, *batch.damage, rows=1)
