"""What `read`, `inspect`, `verify`, `convert` and the like ask of a file format."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeAlias

from feedline._columns.schema import Schema
from feedline._columns.schema_inference import DatasetProfile
from feedline._io.compression import HEAD_BYTES
from feedline._io.decompression import DecompressingReader
from feedline._io.file_names import suffix_of
from feedline._io.shard_sets import Found, SetFault
from feedline._protocols.recovery import Advance, RecoveryLog
from feedline._protocols.target import Target

Reader: TypeAlias = Callable[..., Any]
"""A format's public function, such as `read_csv`. Adapters are handed it, as Dataset lies above this layer."""

CSV_OPTIONS = ("decimal", "skip_rows", "delimiter", "header", "quoting", "escape")


@dataclass(frozen=True)
class ReadOptions:
    """Each but `format` is an argument of some readers."""

    format: str | None = None
    key: str | bytes | None = None
    encoding: str = "utf-8"
    split: str | None = None
    classes: Sequence[str] | None = None
    delimiter: str | None = None
    decimal: str = "."
    skip_rows: int = 0
    header: bool | None = None
    quoting: bool | None = None
    escape: str | None = None

    def given(self, names: Iterable[str]) -> dict[str, Any]:
        """Those of the options that differ from their defaults."""
        return {name: value for name in names if (value := getattr(self, name)) != getattr(ReadOptions, name)}


class Sample:
    """A file and the start of its content. `named_as` is the format that its suffix tells."""

    def __init__(self, path: str, options: ReadOptions, named_as: type[FormatAdapter] | None) -> None:
        self.path, self.options, self.named_as = path, options, named_as
        with DecompressingReader(path, "auto") as content:
            self.head = content.read(HEAD_BYTES)

    @property
    def text(self) -> str | None:
        """None unless it looks like text. UTF-16 does, so that its reader can ask for the encoding."""
        wide = self.head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and self.head[2:4] != b"\0\0"
        text = self.head.decode("utf-16" if wide else self.options.encoding, "replace").removeprefix("\ufeff")
        named = suffix_of(self.path) == ".txt" or (self.named_as and "encoding" in self.named_as.option_names)
        return None if not text or re.search(r"[\0-\x08\x0e-\x19]", text[:8] if named else text) else text


@dataclass(frozen=True)
class FeatureInfo:
    """What `inspect` finds in one column."""

    kinds: list[str]
    length: tuple[int, int]
    """The fewest and the most values, in the rows (or steps) that have it."""
    steps: tuple[int, int] | None
    """The fewest and the most steps, for a feature list."""
    missing: int
    """How many rows lack it."""


class Contents(NamedTuple):
    """A format's part of what `inspect` reports."""

    rows: int
    features: dict[str, FeatureInfo]
    schema: Schema
    notes: list[str]
    arguments: list[str]
    """Those of the call that reads the files, as Python source."""


class FormatAdapter:
    """Some files of one format. A subclass needs a `title`, `claims`, and a line in _api/tools/formats.py."""

    title: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]] = ()
    """Those that choose it as a target, or for a file whose content proves nothing."""
    target: ClassVar[type[Target] | None] = None
    """None for a format that is only read."""
    files_argument = "files"
    """What the reader calls its first argument."""
    option_names: ClassVar[tuple[str, ...]] = ()
    """The ReadOptions that the reader takes."""
    takes_schema = True
    """Whether the reader takes a schema. If not, `convert` casts the rows."""
    claims_any_text = False
    """If so, its claim is no proof, and gives way to the name of a file that may be damaged."""
    encoded_images: ClassVar[tuple[str, ...]] = ()
    """The columns that `verify` decodes."""

    @classmethod
    def claims(cls, sample: Sample) -> object:
        """Whether a file looks like this format."""
        return False

    @classmethod
    def check_path(cls, path: str) -> None:
        """Raise if a path that the user gave is a slip that is typical of this format."""

    @classmethod
    def check_samples(cls, samples: Sequence[Sample]) -> None:
        """Likewise for the first files that were found, if none is a record file."""

    @classmethod
    def set_faults(cls, found: Sequence[Found], options: ReadOptions) -> Iterable[SetFault]:
        """The sets of shards that their content shows to be incomplete or mixed."""
        return ()

    @classmethod
    def data_files(cls, paths: list[str], options: ReadOptions, *, damaged: bool) -> list[str]:
        """The files to read, given those that were found. With `damaged`, it must not raise for what is wrong."""
        return paths

    def __init__(self, read: Reader, paths: list[str], options: ReadOptions, advance: Advance) -> None:
        """`advance` hears of the rows that the adapter itself reads."""
        self.read, self.paths, self.options, self.advance = read, paths, options, advance

    @property
    def payload(self) -> str | None:
        """What each record is, in a format that has several kinds."""
        return None

    def reader_options(self) -> dict[str, Any]:
        return self.options.given(self.option_names)

    def rows(self, schema: Schema | None = None, columns: Sequence[str] | None = None) -> Any:
        """A Dataset of every row, as it is stored unless there is a schema. It may have more than `columns`."""
        chosen = {"schema": schema, "columns": columns} if self.takes_schema else {}
        return self.read(self.paths, **chosen, **self.reader_options())

    def first_rows(self, count: int) -> Any:
        """Up to `count` rows as they are stored, reading little more than those."""
        return self.rows().take(count)

    def codecs(self, path: str) -> set[str]:
        with DecompressingReader(path, "auto") as content:
            return {content.codec or "none"}

    def stored_profile(self) -> DatasetProfile | None:
        """What `rows` gives with no schema, where that is known without running it."""
        return None

    def inspect(self, read_profile: Callable[[], DatasetProfile]) -> Contents:
        profile, features, schema, notes = read_profile(), {}, {}, []
        for name, column in profile.columns.items():
            kinds, missing = sorted(column.kinds or {column.fallback.type}), profile.rows - column.present
            features[name] = FeatureInfo(kinds, column.length or (0, 0), column.steps, missing)
            if column.field and not missing:
                schema[name] = column.field
            else:
                need = ", and needs a default" if column.field else ""
                notes.append(f"Left out of the schema: column {name!r} is {column.describe()}{need}.")
        # A schema that leaves a column out would hide it.
        arguments = [self.files_argument, *["schema"] * (self.takes_schema and bool(schema) and not notes)]
        shown = {name: "YOUR KEY" if name == "key" else value for name, value in self.reader_options().items()}
        return Contents(profile.rows, features, schema, notes, arguments + [f"{k}={v!r}" for k, v in shown.items()])


class RecordAdapter(FormatAdapter):
    """A format that has a signature, and whose records can be found past damage. Others are verified by reading."""

    @classmethod
    def claims_damaged(cls, path: str) -> bool:
        """Whether the files beside one whose content proves nothing show it to be of this format."""
        return False

    @classmethod
    def verify(cls, path: str, options: ReadOptions, log: RecoveryLog) -> None:
        """Enter one file's good rows and its faults in the log. It changes nothing, so it is safe to run again."""
        raise NotImplementedError

    @classmethod
    def repair(cls, paths: list[str], target: str, overwrite: bool, log: RecoveryLog) -> list[str]:
        """Copy the good records to `target`, a file or a folder, and return the new files."""
        raise NotImplementedError
