"""A run of one split's records as a source of rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from feedline._columns.block import State
from feedline._columns.schema import TEXT_TYPES, Schema, select_fields
from feedline._formats.tfrecord.damage import FRAME_BYTES, HEADER_BYTES, Problem, damage_error
from feedline._formats.tfrecord.scanner import Damage, RecordSpan
from feedline._formats.tfrecord.source import TFRecordSource
from feedline._formats.tfrecord.tfds.decode import make_tfds_decoder
from feedline._formats.tfrecord.tfds.features import Feature
from feedline._formats.tfrecord.tfds.folder import INFO, TfdsFolder
from feedline._formats.tfrecord.tfds.splits import Shard
from feedline._protocols.source import RESTORE
from feedline._protocols.table import SubsetTable, Table
from feedline.errors import SchemaError

_ENDED = -1
"""The offset in a cursor after which nothing is read."""


class TfdsSource(TFRecordSource):
    """Only the first shard may start late, and only the last may stop early."""

    name = "read_tfds"

    def __init__(
        self,
        shards: Sequence[Shard],
        features: Mapping[str, Feature],
        schema: Schema,
        class_names: Mapping[str, tuple[str, ...]],
    ) -> None:
        self._shards, self._features, self._class_names = shards, features, class_names
        self._start, self._rows = shards[0].start, sum(shard.stop - shard.start for shard in shards)
        super().__init__([shard.path for shard in shards], schema, compression=None)

    def _find_files(self, files: object, records: bool) -> tuple[str, ...]:
        return tuple(shard.path for shard in self._shards)

    def _choose(self, columns: tuple[str, ...] | None) -> None:
        self.schema = select_fields(given := self._given or {}, columns or given)
        self._decoder = make_tfds_decoder(self._features, self.schema)

    def _detect_codec(self, path: str) -> None:
        """TensorFlow Datasets compresses no file, so none need be opened to tell."""

    _auto_codec = _detect_codec

    def classes_by_column(self) -> dict[str, tuple[str, ...]]:
        return {name: names for name, names in self._class_names.items() if names and name in (self.schema or ())}

    def describe(self, *details: str) -> str:
        return f"{super().describe()}, rows {self._start} to {self._start + self._rows}"

    def options(self) -> str:
        return repr((self._start, self._rows, self.schema))

    def count(self) -> int:
        return self._rows

    def open_table(self) -> Table:
        table, index = super().open_table(), self.record_index()
        for shard, records, version in zip(self._shards, np.diff(index.firsts).tolist(), index.snapshot.versions):
            if records != shard.records:
                damage = (error for error in table.damage if error.path == shard.path)
                raise next(damage, damage_error(shard.path, records, version.size, _miscount(shard, f"{records:,}")))
        if table.length == self._rows:
            return table
        start, stop = self._start, self._start + self._rows
        return SubsetTable(table, partial(np.add, start), lambda rows: np.clip(rows, start, stop) - start, table.damage)

    def _walk(self, part: int, cursor: State, rows_wanted: Callable[[float], int]) -> Iterator[RecordSpan | Damage]:
        shard, (record, offset) = self._shards[part], cursor or (0, 0)
        # A shard that is read to its end is also checked for records beyond that.
        stop = shard.stop + (shard.stop == shard.records)
        if offset == _ENDED or record >= stop or shard.start == shard.stop:
            return
        for found in super()._walk(part, cursor, rows_wanted):
            if isinstance(found, Damage):
                record, offset = found.record + 1, found.end
                # Damage before the start matters if it leaves the numbers of the later records in doubt.
                if found.record >= shard.start or found.problem.rows != 1:
                    yield found
            else:
                record, offset = found.record + len(found.starts), found.end
                first, end = max(shard.start - found.record, 0), min(shard.stop, record) - found.record
                if first < end:
                    yield found if end - first == len(found.starts) else _part_of(found, first, end)
                if record > shard.stop == shard.records:
                    offset = found.offset + int(found.starts[max(end, 0)]) - HEADER_BYTES
                    yield Damage(shard.stop, offset, _ENDED, _miscount(shard, f"more than {shard.records:,}"))
            if record >= stop:
                return
        if record < shard.stop:
            yield Damage(record, offset, _ENDED, _miscount(shard, f"{record:,}"))


def _miscount(shard: Shard, found: str) -> Problem:
    text = f"the file has {found} records, but {INFO} says {shard.records:,}"
    return Problem(text, (RESTORE, f"or correct shardLengths in {INFO}"))


def _part_of(span: RecordSpan, first: int, end: int) -> RecordSpan:
    start = int(span.starts[first]) - HEADER_BYTES
    stop = int(span.starts[end - 1] + span.sizes[end - 1]) + FRAME_BYTES - HEADER_BYTES
    data, starts, sizes = span.data[start:stop], span.starts[first:end] - start, span.sizes[first:end]
    return RecordSpan(span.record + first, span.offset + start, span.offset + stop, data, starts, sizes)


def open_sources(
    folder: TfdsFolder, terms: Sequence[Sequence[Shard]], columns: Sequence[str] | None, changes: Schema
) -> list[TfdsSource]:
    """One for each run of shards. `changes` has the columns to which the user gives a default or another text type."""
    schema = {name: feature.field for name, feature in folder.features.items()}
    for name, own in select_fields(schema, changes).items():
        types = {own.type, changes[name].type}
        if own.shape != changes[name].shape or (len(types) > 1 and types != set(TEXT_TYPES)):
            raise SchemaError(
                f"column {name!r} is {own}, not {changes[name]}",
                "Here a schema can only add a default, or choose between str and bytes; cast it with with_columns",
            )
    schema |= changes
    if columns is not None:
        # The name of a nested feature stands for all that it holds.
        groups = ([each for each in schema if f"{each}/".startswith(f"{name}/")] or [name] for name in columns)
        schema = select_fields(schema, (name for group in groups for name in group))
    features = {name: folder.features[name] for name in schema}
    for feature in features.values():
        if feature.unreadable:
            cause = f"{folder.path}: feature {feature.name!r} cannot be read, as {feature.unreadable}"
            raise SchemaError(cause, "Name the others in columns=")
    folder.require_files(shard for shards in terms for shard in shards)
    class_names = folder.class_names(features.values())
    return [TfdsSource(shards, features, schema, class_names) for shards in terms]
