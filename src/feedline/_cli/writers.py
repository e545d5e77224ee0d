"""How `convert` writes each format, and what each can hold."""

from __future__ import annotations

import abc
import os
import re
from dataclasses import dataclass
from typing import Any, ClassVar

from feedline._cli.census import Found
from feedline._columns.column import ABSENT
from feedline._columns.schema import NUMBER_TYPES, TEXT_TYPES, Schema
from feedline._formats.lines.writer import JsonlSink
from feedline._formats.mindrecord.fields import has_storable_shape, legal_name
from feedline._formats.mindrecord.merge_shards import join_set
from feedline._formats.mindrecord.shard_set import MOST_SHARDS, ShardSet, with_databases
from feedline._formats.mindrecord.writer import MindRecordSink
from feedline._formats.tfrecord.writer import TFRecordSink
from feedline._io.transaction import Transaction
from feedline._protocols.sink import ShardedSink
from feedline._runtime.writing import Sink

_SHARD_NUMBER = r"-\d{5,}-of-\d{5,}"


@dataclass
class Target(abc.ABC):
    """Files to be written. As it stands, it describes a format that holds any row."""

    path: str
    shards: int
    compression: str | None
    overwrite: bool
    payload: str
    escape_formulas: bool
    page_size: int | None

    codecs: ClassVar[tuple[str, ...]] = ("none", "gzip")
    """The first is the default."""
    gap: ClassVar[Any] = ABSENT
    """What the sink takes for a missing value. None if the format has no such thing."""

    @abc.abstractmethod
    def open(self, schema: Schema) -> Sink: ...

    def stage(self) -> tuple[list[str], Transaction]:
        """The shards' names, and the sink's own staging with nothing in it, for shards that are written elsewhere."""
        sink = self.open({})
        assert isinstance(sink, ShardedSink)
        sink.discard()
        return sink.paths, sink.transaction

    def join(self, pieces: list[str]) -> list[str]:
        """Make one dataset of shards that were each written alone. Gives a file for each target of the staging."""
        return pieces

    def replaces(self, name: str) -> bool:
        """Whether a file of that name, in the same folder, counts as part of the target."""
        return self.name in (name, re.sub(_SHARD_NUMBER, "", name))

    def mended(self, name: str) -> str:
        """The nearest name that a column may have."""
        return name

    def holds(self, found: Found) -> bool:
        return True

    def needs_one_type(self, found: Found) -> bool:
        return False

    def remark(self, name: str, found: Found, lacking: str | None) -> str | None:
        """What the column loses. `lacking` tells which rows have no value, if any."""
        return None

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    def _options(self) -> dict[str, Any]:
        codec = self.compression or self.codecs[0]
        return {"shards": self.shards, "overwrite": self.overwrite, "compression": None if codec == "none" else codec}


class JsonTarget(Target):
    def open(self, schema: Schema) -> Sink:
        return JsonlSink(self.path, **self._options())


class TFRecordTarget(Target):
    codecs = ("none", "gzip", "zlib")

    def open(self, schema: Schema) -> Sink:
        return TFRecordSink(self.path, payload=self.payload, **self._options())

    def holds(self, found: Found) -> bool:
        return found.kinds <= set(NUMBER_TYPES) or found.kinds <= set(TEXT_TYPES)

    def needs_one_type(self, found: Found) -> bool:
        # JSON has 1 beside 2.5, and [] of no type. A feature that changes its kind cannot be parsed with a schema.
        return found.field is not None and len(found.kinds) + bool(found.empty) > 1

    def remark(self, name: str, found: Found, lacking: str | None) -> str | None:
        if max(found.shapes, default=0) > 1 and not found.steps and self.payload != "sequence_example":
            return (
                f"column {name!r} is {found.describe()}, and is flattened, as an Example keeps no shape. "
                "Read it with that type, or pass --payload sequence_example to keep its first axis"
            )
        return None


class ParquetTarget(Target):
    codecs = ("zstd", "none", "snappy", "gzip", "lz4", "brotli")

    def open(self, schema: Schema) -> Sink:
        from feedline._formats.parquet.sink import ParquetSink

        return ParquetSink(self.path, schema=schema, **self._options())

    def join(self, pieces: list[str]) -> list[str]:
        from feedline._formats.parquet.merge_shards import share_columns

        share_columns(pieces, self.compression or self.codecs[0])
        return pieces

    def holds(self, found: Found) -> bool:
        return found.field is not None

    def needs_one_type(self, found: Found) -> bool:
        # The sink gives nested values their type.
        return found.kinds <= {*NUMBER_TYPES, *TEXT_TYPES}


class MindRecordTarget(Target):
    codecs = ("none",)
    gap = None

    def open(self, schema: Schema) -> Sink:
        return MindRecordSink(
            self.path, shards=self.shards, overwrite=self.overwrite, schema=schema, page_size=self.page_size
        )

    def stage(self) -> tuple[list[str], Transaction]:
        if self.shards > MOST_SHARDS:
            raise ValueError(f"MindRecord takes at most {MOST_SHARDS} shards; got {self.shards}")
        files = ShardSet.create(self.path, self.shards, overwrite=self.overwrite)
        return files.paths, files.transaction

    def join(self, pieces: list[str]) -> list[str]:
        join_set(pieces)
        return with_databases(pieces)

    def replaces(self, name: str) -> bool:
        return bool(re.fullmatch(re.escape(self.name) + r"\d*(\.db)?", name))

    def mended(self, name: str) -> str:
        return legal_name(name)

    def holds(self, found: Found) -> bool:
        field = found.field
        if field is None or field.nested:
            return False
        return not field.shape if field.type in TEXT_TYPES else has_storable_shape(field)

    def needs_one_type(self, found: Found) -> bool:
        return True


class CsvTarget(Target):
    gap = ""

    def open(self, schema: Schema) -> Sink:
        from feedline._formats.csv.sink import CsvSink

        return CsvSink(self.path, escape_formulas=self.escape_formulas, **self._options())

    def holds(self, found: Found) -> bool:
        flat = not any(found.shapes) and not (found.field and found.field.shape) and not found.empty
        return flat and found.kinds <= {*NUMBER_TYPES, *TEXT_TYPES}

    def remark(self, name: str, found: Found, lacking: str | None) -> str | None:
        if lacking and found.kinds & set(TEXT_TYPES):
            return (
                f"column {name!r} has no value in {lacking}, and CSV cannot tell that from empty text. "
                "To mark them, give it a default in --schema"
            )
        return None
