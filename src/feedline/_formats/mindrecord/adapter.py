"""MindRecord, for `inspect`, `convert` and the like."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence

from feedline._columns.schema import TEXT_TYPES, Schema
from feedline._columns.schema_inference import ColumnProfile
from feedline._formats.mindrecord import recovery
from feedline._formats.mindrecord.encode import has_storable_shape, legal_name
from feedline._formats.mindrecord.header import is_mindrecord
from feedline._formats.mindrecord.shard_discovery import find_set, header_faults, readable_headers, refuse_set_name
from feedline._formats.mindrecord.shard_set import MOST_SHARDS, ShardSet, join_set, with_databases
from feedline._formats.mindrecord.writer import MindRecordSink
from feedline._io.shard_sets import Found, SetFault
from feedline._io.transaction import Transaction
from feedline._protocols.adapter import ReadOptions, RecordAdapter, Sample
from feedline._protocols.target import Target, is_file, refuse_argument
from feedline.errors import FeedlineError


class MindRecordTarget(Target):
    codecs, arguments, missing_value = ("none",), ("page_size",), None
    legal_name = staticmethod(legal_name)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.shards > MOST_SHARDS:
            refuse_argument("shards", f"MindRecord takes at most {MOST_SHARDS} shards; got {self.shards}")

    def open(self, schema: Schema) -> MindRecordSink:
        return MindRecordSink(
            self.path, shards=self.shards, overwrite=self.overwrite, schema=schema, page_size=self.page_size
        )

    def stage(self) -> tuple[list[str], Transaction]:
        files = ShardSet.create(self.path, self.shards, overwrite=self.overwrite)
        return files.paths, files.transaction

    def merge(self, shards: list[str]) -> list[str]:
        join_set(shards)
        return with_databases(shards)

    def replaces(self, name: str) -> bool:
        return bool(re.fullmatch(re.escape(os.path.basename(self.path)) + r"\d*(\.db)?", name))

    def holds(self, column: ColumnProfile) -> bool:
        field = column.field
        if field is None or field.nested:
            return False
        return not field.shape if field.type in TEXT_TYPES else has_storable_shape(field)


class MindRecordAdapter(RecordAdapter):
    title, suffixes, target = "MindRecord", (".mindrecord", ".mr"), MindRecordTarget
    verify, repair = staticmethod(recovery.verify), staticmethod(recovery.repair)

    @classmethod
    def claims(cls, sample: Sample) -> bool:
        return is_mindrecord(sample.path)

    @classmethod
    def check_path(cls, path: str) -> None:
        """Raise if the user named a set or an index, rather than a data file."""
        refuse_set_name(path)
        if path.endswith(".db") and is_file(data := path.removesuffix(".db")) and is_mindrecord(data):
            raise FeedlineError(f"{path} is the index of a MindRecord file", f"name the data file, {data}")

    @classmethod
    def set_faults(cls, found: Sequence[Found], options: ReadOptions) -> Iterable[SetFault]:
        return header_faults(found, readable_headers(found, recovery.key_of(options)))

    @classmethod
    def data_files(cls, paths: list[str], options: ReadOptions, *, damaged: bool) -> list[str]:
        """One shard's path stands for its whole set."""
        find = recovery.surviving_set if damaged else find_set
        return list(find(paths[0], recovery.key_of(options))) if len(paths) == 1 else paths
