"""The one table of the formats that the commands know."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from feedline._cli import readers, writers
from feedline._cli.arguments import Reading
from feedline._cli.records import Records
from feedline._formats.compression import HEAD_BYTES
from feedline._formats.content import Content
from feedline._formats.files import NoFilesError, absolute, find_files
from feedline._formats.mindrecord.header import is_mindrecord
from feedline._formats.text_encoding import check_encoding
from feedline.errors import FeedlineError


@dataclass(frozen=True)
class Sample:
    """A file and the start of its content, or a folder."""

    path: str
    head: bytes = b""
    encoding: str = "utf-8"

    @property
    def text(self) -> str | None:
        """None unless it looks like text. UTF-16 does, so that its reader can ask for --encoding."""
        wide = self.head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and self.head[2:4] != b"\0\0"
        text = self.head.decode("utf-16" if wide else self.encoding, "replace").removeprefix("\ufeff")
        named = by_suffix(self.path) in (FORMATS["csv"], FORMATS["jsonl"])
        return None if not text or re.search(r"[\0-\x08\x0e-\x19]", text[:8] if named else text) else text


@dataclass(frozen=True)
class Format:
    records: type[Records]
    claims: Callable[[Sample], object]
    suffixes: tuple[str, ...] = ()
    target: type[writers.Target] | None = None
    """None for a format that is only read."""
    is_folder: bool = False
    """If so, `claims` and `records` are given a folder rather than its files."""


def _is_json(sample: Sample) -> object:
    """The name counts too, so that a stray first line is not explained as a CSV file's title."""
    text = sample.text
    return text and (re.match(r'\s*(\{\s*["}]|\[\s*[\[\]{])', text) or by_suffix(sample.path) is FORMATS["jsonl"])


# The first to claim a file has it. TFRecord has no signature, so it takes the rest, and its reader names a stranger.
FORMATS = {
    "parquet": Format(
        readers.ParquetRecords,
        lambda sample: re.match(rb"PAR1[\0-\x19]", sample.head),
        (".parquet", ".parq", ".pq"),
        writers.ParquetTarget,
    ),
    "mindrecord": Format(
        readers.MindRecords, lambda sample: is_mindrecord(sample.path), (".mindrecord", ".mr"), writers.MindRecordTarget
    ),
    "jsonl": Format(
        readers.JsonRecords,
        _is_json,
        (".jsonl", ".ndjson", ".json"),
        writers.JsonTarget,
    ),
    "csv": Format(readers.CsvRecords, lambda sample: (sample.text or "").strip(), (".csv",), writers.CsvTarget),
    "tfrecord": Format(
        readers.TFRecords,
        lambda sample: True,
        (".tfrecord", ".tfrecords", ".tfrec", ".tfr", ".record"),
        writers.TFRecordTarget,
    ),
}
WRITABLE = [name for name, format in FORMATS.items() if format.target]


def by_name(name: str, flag: str, choices: Sequence[str]) -> Format:
    if name.lower() not in choices:
        raise ValueError(f"{flag} must be one of {', '.join(choices)}; got {name!r}")
    return FORMATS[name.lower()]


def by_suffix(path: str) -> Format | None:
    name = path.lower().removesuffix(".gz")
    return next((format for format in FORMATS.values() if name.endswith(format.suffixes)), None)


def open_records(files: Sequence[str], reading: Reading) -> Records:
    """The files, in the format that `--from` or else their content tells."""
    check_encoding(reading.encoding)
    format = by_name(reading.format, "--from", list(FORMATS)) if reading.format else _of_folders(files)
    if format and format.is_folder:
        return format.records(list(map(absolute, files)), reading)
    paths = [path for name in files for path in _data_files(name, format)]
    return (format or _of_files(paths, reading.encoding)).records(paths, reading)


def _of_folders(files: Sequence[str]) -> Format | None:
    if not os.path.isdir(folder := absolute(files[0])):
        return None
    return next((format for format in FORMATS.values() if format.is_folder and format.claims(Sample(folder))), None)


def _data_files(name: str, format: Format | None) -> Sequence[str]:
    """A .json file is a schema beside record files, but is data beside text files or alone."""
    every = find_files(name, records=False)
    try:
        records = find_files(name, records=True)
    except NoFilesError:
        return every
    return every if (format or by_suffix(records[0])) is FORMATS["jsonl"] else records


def _of_files(paths: Sequence[str], encoding: str) -> Format:
    first_of: dict[Format, str] = {}
    for path in paths:
        with Content(path, "auto") as content:
            sample = Sample(path, content.read(HEAD_BYTES), encoding)
        if sample.head.strip():
            first_of.setdefault(
                next(each for each in FORMATS.values() if not each.is_folder and each.claims(sample)), path
            )
    if len(first_of) > 1:
        found = " and ".join(f"{path} looks like {format.records.title}" for format, path in first_of.items())
        raise FeedlineError(f"{found}; name files of one format, or pass --from")
    return next(iter(first_of), by_suffix(paths[0]) or FORMATS["tfrecord"])
