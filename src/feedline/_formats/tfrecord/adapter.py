"""TFRecord, for `inspect`, `convert` and the like."""

from __future__ import annotations

import contextlib
import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from feedline._columns.schema import NUMBER_TYPES, TEXT_TYPES, Schema
from feedline._columns.schema_inference import ColumnProfile, DatasetProfile
from feedline._core import framing
from feedline._formats.tfrecord import recovery
from feedline._formats.tfrecord.damage import HEADER_BYTES
from feedline._formats.tfrecord.infer_schema import FeatureSummary, SchemaInference
from feedline._formats.tfrecord.source import TFRecordSource
from feedline._formats.tfrecord.writer import TFRECORD_CODECS, TFRecordSink
from feedline._protocols.adapter import Contents, ReadOptions, RecordAdapter, Sample
from feedline._protocols.recovery import RecoveryLog
from feedline._protocols.target import Target
from feedline.errors import FeedlineError, FeedlineWarning, Hint, SchemaError

_KEEP_FIRST_AXIS = Hint('or pass payload="sequence_example" to keep its first axis', "keep_first_axis")


class TFRecordTarget(Target):
    codecs, arguments = ("none", *TFRECORD_CODECS), ("payload",)

    def open(self, schema: Schema) -> TFRecordSink:
        return TFRecordSink(self.path, payload=self.payload or "auto", **self.sink_options())

    def holds(self, column: ColumnProfile) -> bool:
        return column.kinds <= set(NUMBER_TYPES) or column.kinds <= set(TEXT_TYPES)

    def needs_one_type(self, column: ColumnProfile) -> bool:
        # JSON has 1 beside 2.5, and [] of no type. A feature that changes its kind cannot be parsed with a schema.
        return column.field is not None and len(column.kinds) + bool(column.empty) > 1

    def warning(self, name: str, column: ColumnProfile, lacking: str | None) -> FeedlineWarning | None:
        if max(column.shapes, default=0) > 1 and not column.steps and self.payload != "sequence_example":
            cause = f"column {name!r} is {column.describe()}, and is flattened, as an Example keeps no shape"
            return FeedlineWarning(cause, "Read it with that type", _KEEP_FIRST_AXIS)
        return None


class TFRecordAdapter(RecordAdapter):
    title, target = "TFRecord", TFRecordTarget
    suffixes = (".tfrecord", ".tfrecords", ".tfrec", ".tfr", ".record")
    repair = staticmethod(recovery.repair)

    @classmethod
    def claims(cls, sample: Sample) -> bool:
        return framing.stated_length(sample.head[:HEADER_BYTES]) is not None

    @classmethod
    def verify(cls, path: str, options: ReadOptions, log: RecoveryLog) -> None:
        for _ in recovery.good_frames(path, log):
            pass

    @functools.cached_property
    def _inferred(self) -> SchemaInference:
        return TFRecordSource(self.paths).infer_schema(advance=self.advance)

    @property
    def payload(self) -> str:
        return self._inferred.payload

    def codecs(self, path: str) -> set[str]:
        return {recovery.file_codec(path) or "none"}

    def rows(self, schema: Schema | None = None, columns: Sequence[str] | None = None) -> Any:
        if self.payload == "raw" and schema:
            hint = Hint("leave out schema=", "no_schema")
            raise SchemaError(f"{self.paths[0]}: not all the payloads are Examples", hint)
        if 0 < (odd := self._inferred.malformed) < self._inferred.records:
            cause = f"{odd:,} of the payloads are not Examples, so every payload is kept whole, in the column 'record'"
            warnings.warn(cause, FeedlineWarning, stacklevel=1)
        return self.read(schema, columns, payload=self.payload)

    def first_rows(self, count: int) -> Any:
        # Only the records before any damage decide the payload, so that they are shown before the damage is raised.
        sound = 0
        with contextlib.suppress(FeedlineError):
            for _ in self.read(payload="raw").take(count):
                sound += 1
        return self.read(payload=TFRecordSource(self.paths).infer_schema(sound).payload).take(count)

    def stored_profile(self) -> DatasetProfile | None:
        if self.payload == "raw":
            return None
        columns = {name: _profile(summary) for name, summary in self._inferred.features.items()}
        return DatasetProfile(self._inferred.records, columns)

    def inspect(self, profile_of: Callable[[Any], DatasetProfile]) -> Contents:
        rows, malformed = self._inferred.records, self._inferred.malformed
        if self.payload == "raw":
            which = f"{malformed:,} of the payloads" if 0 < malformed < rows else "The payloads"
            how = 'With payload="raw", each is the bytes of a column, "record".'
            note = f"{which} are not Examples or SequenceExamples. {how}"
            return Contents(rows, {}, {}, [note], ["files", 'payload="raw"'])
        features, schema, notes = {}, {}, []
        for name, summary in self._inferred.features.items():
            features[name] = sorted(summary.kinds), _profile(summary)
            try:
                schema[name] = summary.field(name, rows)
            except SchemaError as error:
                notes.append(f"Left out of the schema: {error}.")
        arguments = ["files", *["schema"] * bool(schema), *[f'payload="{self.payload}"'] * (self.payload != "example")]
        return Contents(rows, features, schema, notes, arguments)


def _profile(summary: FeatureSummary) -> ColumnProfile:
    """The inferred type, as the rows that have the feature show it, so that an absent one stays absent."""
    steps = (summary.min_steps, summary.max_steps) if summary.is_list else None
    length = summary.min_length, summary.max_length
    column = ColumnProfile(set(summary.kinds), {1: (None,)}, length, steps, summary.present)
    with contextlib.suppress(SchemaError):
        field = summary.field("", summary.present)
        shape = (*field.shape, 1) if summary.is_list and len(field.shape) == 1 else field.shape
        column.kinds, column.shapes = {field.type}, {len(shape): shape}
    return column
