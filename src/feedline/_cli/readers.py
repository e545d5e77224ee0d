"""How the commands read each format."""

from __future__ import annotations

import base64
import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import feedline as fl
from feedline._api.csv import read_csv_typed_by_all_rows
from feedline._api.dataset import Dataset
from feedline._cli.arguments import Reading
from feedline._cli.census import Census, Found
from feedline._cli.records import Feature, Records, Summary
from feedline._cli.terminal import warn
from feedline._columns.cast import cast_exactly
from feedline._columns.column import FeatureList, object_column
from feedline._columns.schema import Field, Schema, type_string
from feedline._formats.lines.json_objects import BASE64_KEY
from feedline._formats.mindrecord.source import MindRecordSource
from feedline._formats.tfrecord.infer_schema import FeatureSummary, SchemaInference
from feedline._formats.tfrecord.source import TFRecordSource
from feedline._io.files import File
from feedline.errors import FeedlineError, SchemaError


class TFRecords(Records):
    title, reader = "TFRecord", "read_tfrecord"

    def __init__(self, paths: Sequence[str], reading: Reading) -> None:
        super().__init__(paths, reading)
        self._source = TFRecordSource(paths)

    @functools.cached_property
    def _survey(self) -> SchemaInference:
        return self._source.survey()

    @property
    def payload(self) -> str:
        return self._survey.payload

    def codecs(self) -> set[str]:
        return {self._source.codec(part) or "none" for part in range(self._source.parts)}

    def rows(self, schema: Schema | None = None, columns: Sequence[str] | None = None) -> Dataset:
        if self.payload == "raw" and schema:
            raise SchemaError(f"{self.paths[0]}: not all the payloads are Examples, so leave out --schema")
        if 0 < (odd := self._survey.malformed) < self._survey.records:
            warn(f"{odd:,} of the payloads are not Examples, so every payload is kept whole, in the column 'record'")
        return fl.read_tfrecord(self.paths, schema, columns, payload=self.payload)

    def first_rows(self, count: int) -> Dataset:
        # Only the records before any damage decide the payload, so that they are shown before the damage is raised.
        sound = 0
        with contextlib.suppress(FeedlineError):
            for _ in fl.read_tfrecord(self.paths, payload="raw").take(count):
                sound += 1
        return fl.read_tfrecord(self.paths, payload=self._source.survey(sound).payload).take(count)

    def census(self, rows: Dataset, advance: Callable[[int], None], *, as_stored: bool) -> Census:
        if not as_stored or self.payload == "raw":
            return super().census(rows, advance, as_stored=as_stored)
        return Census(self._survey.records, {name: _found(each) for name, each in self._survey.features.items()})

    def summarize(self) -> Summary:
        survey = self._survey
        found = {} if survey.payload == "raw" else survey.features
        schema, notes = {}, [_not_examples(survey)] if survey.payload == "raw" else []
        for name, feature in found.items():
            try:
                schema[name] = feature.field(name, survey.records)
            except SchemaError as error:
                notes.append(f"Left out of the schema: {error}.")
        arguments = ["files", *["schema"] * bool(schema)]
        if survey.payload != "example":
            arguments.append(f'payload="{survey.payload}"')
        features = {name: _feature(feature, survey.records) for name, feature in found.items()}
        types = {name: str(field) for name, field in schema.items()}
        defaults = {name: field.default.tolist() for name, field in schema.items() if field.default is not None}
        return self._summary(survey.records, features, types, defaults, arguments, notes)


def _feature(found: FeatureSummary, rows: int) -> Feature:
    steps = (found.min_steps, found.max_steps) if found.is_list else None
    return Feature(sorted(found.kinds), (found.min_length, found.max_length), steps, rows - found.present)


def _found(summary: FeatureSummary) -> Found:
    """The inferred type, as the rows that have the feature show it, so that an absent one stays absent."""
    shown = _feature(summary, summary.present)
    found = Found(set(summary.kinds), {}, shown.length, shown.steps, summary.present)
    with contextlib.suppress(SchemaError):
        field = summary.field("", summary.present)
        shape = (*field.shape, 1) if summary.is_list and len(field.shape) == 1 else field.shape
        found.kinds, found.shapes = {field.type}, {len(shape): shape}
    if not found.shapes:
        found.shapes = {1: (None,)}
    return found


def _not_examples(survey: SchemaInference) -> str:
    which = f"{survey.malformed:,} of the payloads" if 0 < survey.malformed < survey.records else "The payloads"
    return f'{which} are not Examples or SequenceExamples. With payload="raw", each is the bytes of a column, "record".'


class MindRecords(Records):
    title, reader = "MindRecord", "read_mindrecord"
    takes_schema = False

    def __init__(self, paths: Sequence[str], reading: Reading) -> None:
        super().__init__(paths, reading)
        # One shard's path stands for its whole set.
        self._files = paths[0] if len(paths) == 1 else paths
        self.paths = list(MindRecordSource(self._files, None, None, reading.key, "raise").paths)

    def rows(self, schema: Schema | None = None, columns: Sequence[str] | None = None) -> Dataset:
        return fl.read_mindrecord(self._files, columns, key=self.reading.key)

    def options(self) -> dict[str, Any]:
        return {} if self.reading.key is None else {"key": "YOUR KEY"}


class ParquetRecords(Records):
    title, reader = "Parquet", "read_parquet"

    def rows(self, schema: Schema | None = None, columns: Sequence[str] | None = None) -> Dataset:
        """The reader never rounds, but a float32 in --schema is how the command's user asks for that."""
        stored = fl.read_parquet(self.paths).schema if schema else {}
        wide = {
            name: Field(type_string("float64", field.shape), field.default)
            for name, field in (schema or {}).items()
            if field.type == "float32" and "float64" in str(stored.get(name))
        }
        rows = fl.read_parquet(self.paths, schema and schema | wide, columns)
        for name in wide:
            rows = rows.transform(name, _rounded)
        return rows

    def codecs(self) -> set[str]:
        import pyarrow.parquet as pq

        found = set()
        for path in self.paths:
            with File(path) as file:
                footer = pq.read_metadata(file)
            for group in map(footer.row_group, range(footer.num_row_groups)):
                found |= {group.column(column).compression.lower() for column in range(group.num_columns)}
        return {codec.replace("uncompressed", "none") for codec in found} or {"none"}


def _rounded(value: Any) -> Any:
    if isinstance(value, FeatureList):
        return FeatureList(map(_rounded, value))
    return cast_exactly(np.asarray(value), np.dtype(np.float32), round_floats=True)[()]


class _TextRecords(Records):
    def codecs(self) -> set[str]:
        return self._codecs_by_content()

    def options(self) -> dict[str, Any]:
        return self.reading.changed("encoding")


class LineRecords(_TextRecords):
    title, reader = "text", "read_text"
    takes_schema = False

    def rows(self, schema: Schema | None = None, columns: Sequence[str] | None = None) -> Dataset:
        return fl.read_text(self.paths, **self.options())


class JsonRecords(_TextRecords):
    title, reader = "JSON Lines", "read_jsonl"

    def rows(self, schema: Schema | None = None, columns: Sequence[str] | None = None) -> Dataset:
        rows = fl.read_jsonl(self.paths, schema, columns, **self.options())
        return rows if schema else rows.map(lambda row: {name: _with_bytes(value) for name, value in row.items()})


def _with_bytes(value: Any) -> Any:
    """Undo the form in which bytes that are not UTF-8 are written. Any other object is the user's own."""
    if isinstance(value, FeatureList):
        return FeatureList(map(_with_bytes, value))
    if isinstance(value, np.ndarray) and value.dtype.hasobject:
        return object_column(map(_with_bytes, value.flat)).reshape(value.shape)
    if isinstance(value, dict) and len(value) == 1 and isinstance(text := value.get(BASE64_KEY), str):
        with contextlib.suppress(ValueError):
            data = base64.b64decode(text, validate=True)
            if data.decode(errors="ignore").encode() != data:
                return data
    return value


class CsvRecords(_TextRecords):
    title, reader = "CSV", "read_csv"

    def rows(self, schema: Schema | None = None, columns: Sequence[str] | None = None) -> Dataset:
        if schema:
            return fl.read_csv(self.paths, schema, columns, **self.options())
        return read_csv_typed_by_all_rows(self.paths, columns, **self.options())

    def first_rows(self, count: int) -> Dataset:
        return fl.read_csv(self.paths, **self.options()).take(count)

    def options(self) -> dict[str, Any]:
        given = self.reading
        delimiter = "\t" if given.delimiter == r"\t" else given.delimiter
        values = {"delimiter": delimiter, "header": given.header, "quoting": given.quoting, "escape": given.escape}
        named = {name: value for name, value in values.items() if value is not None}
        return super().options() | given.changed("decimal", "skip_rows") | named
