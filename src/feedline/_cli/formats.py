"""The file formats that the commands know."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from feedline import read_tfrecord
from feedline._cli.records import Feature, Records, Summary
from feedline._formats.files import signature
from feedline._formats.tfrecord.source import TFRecordSource
from feedline._formats.tfrecord.survey import FeatureSummary, Survey
from feedline.dataset import Dataset
from feedline.errors import FeedlineError, SchemaError


def open_records(files: Sequence[str]) -> Records:
    """TFRecord has no signature, so it takes what no other format claims. Its reader names a file that is not one."""
    return _TFRecords(files)


class _TFRecords:
    def __init__(self, files: Sequence[str]) -> None:
        self._source = TFRecordSource(files)

    def first_rows(self, count: int) -> Dataset:
        # Only the records before any damage decide the payload, so that they are shown before the damage is raised.
        sound = 0
        with contextlib.suppress(FeedlineError):
            for _ in read_tfrecord(self._source.paths, payload="raw").take(count):
                sound += 1
        return read_tfrecord(self._source.paths, payload=self._source.survey(sound).payload).take(count)

    def summarize(self) -> Summary:
        source = self._source
        survey = source.survey()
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
        return Summary(
            format="TFRecord",
            payload=survey.payload,
            files=list(source.paths),
            rows=survey.records,
            bytes=sum(signature(path).size for path in source.paths),
            codecs=sorted({source.codec(part) or "none" for part in range(source.parts)}),
            features={name: _feature(feature, survey.records) for name, feature in found.items()},
            schema={name: str(field) for name, field in schema.items()},
            defaults={name: field.default.tolist() for name, field in schema.items() if field.default is not None},
            call=f"fl.read_tfrecord({', '.join(arguments)})",
            notes=notes,
        )


def _feature(found: FeatureSummary, rows: int) -> Feature:
    steps = (found.min_steps, found.max_steps) if found.is_list else None
    return Feature(sorted(found.kinds), (found.min_length, found.max_length), steps, rows - found.present)


def _not_examples(survey: Survey) -> str:
    which = f"{survey.malformed:,} of the payloads" if 0 < survey.malformed < survey.records else "The payloads"
    return f'{which} are not Examples or SequenceExamples. With payload="raw", each is the bytes of a column, "record".'
