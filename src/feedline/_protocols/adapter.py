"""What `read`, `inspect`, `verify`, `convert` and the like ask of a file format."""

from __future__ import annotations

import codecs
import inspect
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, TypeAlias

from feedline._columns.schema import Schema
from feedline._columns.schema_inference import ColumnProfile, DatasetProfile
from feedline._io.compression import DecompressingReader
from feedline._io.decompressors import HEAD_BYTES
from feedline._io.file_names import suffix_of
from feedline._io.shard_sets import Found, SetFault
from feedline._protocols.recovery import Advance, RecoveryLog
from feedline._protocols.target import Target, checking

Reader: TypeAlias = Callable[..., Any]
"""A format's public function, such as `read_csv`. Adapters are handed it, as Dataset lies above this layer."""

ReadOptions: TypeAlias = Mapping[str, Any]
"""The arguments for readers that the user gave, such as `key` and `encoding`."""

CLASS_NAME = "class_name"
"""The column that holds the name of each row's class, as no target has another place for the names."""
CSV_OPTIONS = ("decimal", "skip_rows", "delimiter", "header", "quoting", "escape")
READ_OPTIONS = ("key", "encoding", "split", "classes", *CSV_OPTIONS)


class Sample:
    """A file and the start of its content."""

    def __init__(self, path: str, options: ReadOptions) -> None:
        self.path, self.suffix, self.options = path, suffix_of(path), options
        with DecompressingReader(path, "auto") as content:
            self.head = content.read(HEAD_BYTES)

    @property
    def text(self) -> str | None:
        """None unless it looks like text. UTF-16 does, so that its reader can ask for the encoding."""
        wide = self.head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and self.head[2:4] != b"\0\0"
        encoding = "utf-16" if wide else self.options.get("encoding", "utf-8")
        text = self.head.decode(encoding, "replace").removeprefix("\ufeff")
        named = self.suffix in (".txt", ".csv", ".jsonl", ".ndjson", ".json")
        return None if not text or re.search(r"[\0-\x08\x0e-\x19]", text[:8] if named else text) else text


class Contents(NamedTuple):
    """A format's part of an InspectResult."""

    rows: int
    features: dict[str, tuple[list[str], ColumnProfile]]
    """The kinds of each column's values, and the rest of what is known of it."""
    schema: Schema
    notes: list[str]
    arguments: list[str]
    """Those of the call that reads the files, as Python source."""


class FormatAdapter:
    """Some files of one format. A subclass needs a `title`, `claims`, and a line in _api/tools/formats.py.

    The reader's signature tells which options it takes. If it takes no schema, `convert` casts the rows.
    """

    title: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]] = ()
    """Those that choose it as a target, or for a file whose content proves nothing."""
    target: ClassVar[type[Target] | None] = None
    """None for a format that is only read."""

    @classmethod
    def claims(cls, sample: Sample) -> object:
        """Whether a file looks like this format."""
        return False

    @classmethod
    def set_faults(cls, found: Sequence[Found], options: ReadOptions) -> Iterable[SetFault]:
        """The sets of shards that their content shows to be incomplete or mixed."""
        return ()

    @classmethod
    def data_files(cls, paths: list[str], options: ReadOptions, *, damaged: bool) -> list[str]:
        """The files to read, given those that were found. With `damaged`, it must not raise for what is wrong."""
        return paths

    def __init__(self, reader: Reader, paths: list[str], options: ReadOptions, advance: Advance) -> None:
        """`advance` hears of the rows that are read to learn what the files hold."""
        self.reader, self.paths, self.advance = reader, paths, advance
        self.parameters = list(inspect.signature(reader).parameters)
        self.options = {name: options[name] for name in READ_OPTIONS if name in options and name in self.parameters}

    @property
    def payload(self) -> str | None:
        """What each record is, in a format that has several kinds."""
        return None

    def read(self, *arguments: Any, **more: Any) -> Any:
        with checking(*self.options):
            return self.reader(self.paths, *arguments, **self.options, **more)

    def rows(self, schema: Schema | None = None, columns: Sequence[str] | None = None) -> Any:
        """A Dataset of every row, as it is stored unless there is a schema. Each applies if the reader takes it."""
        chosen = {"schema": schema, "columns": columns}
        return self.read(**{name: value for name, value in chosen.items() if name in self.parameters})

    def decoded_rows(self) -> Any:
        """A Dataset that meets all the damage that `verify` can find by reading."""
        return self.rows()

    def first_rows(self, count: int) -> Any:
        """Up to `count` rows as they are stored, reading little more than those."""
        return self.rows().take(count)

    def codecs(self, path: str) -> set[str]:
        with DecompressingReader(path, "auto") as content:
            return {content.codec or "none"}

    def stored_profile(self) -> DatasetProfile | None:
        """What `rows` gives with no schema, where that is known without running it."""
        return None

    def inspect(self, profile_of: Callable[[Any], DatasetProfile]) -> Contents:
        profile, features, schema, notes = profile_of(self.rows()), {}, {}, []
        for name, column in profile.columns.items():
            features[name] = sorted(column.kinds or {column.fallback.type}), column
            if column.field and column.present == profile.rows:
                schema[name] = column.field
            else:
                need = ", and needs a default" if column.field else ""
                notes.append(f"Left out of the schema: column {name!r} is {column.describe()}{need}.")
        # A schema that leaves a column out would hide it.
        arguments = [self.parameters[0], *["schema"] * ("schema" in self.parameters and bool(schema) and not notes)]
        shown = {name: "YOUR KEY" if name == "key" else value for name, value in self.options.items()}
        return Contents(profile.rows, features, schema, notes, arguments + [f"{k}={v!r}" for k, v in shown.items()])


class RecordAdapter(FormatAdapter):
    """A format that has a signature, and whose records can be found past damage. Others are verified by reading."""

    @classmethod
    def verify(cls, path: str, options: ReadOptions, log: RecoveryLog) -> None:
        """Enter one file's good rows and its faults in the log. It changes nothing, so it is safe to run again."""
        raise NotImplementedError

    @classmethod
    def repair(cls, paths: list[str], target: str, overwrite: bool, log: RecoveryLog) -> list[str]:
        """Copy the good records to `target`, a file or a folder, and return the new files."""
        raise NotImplementedError
