"""The one table of the formats that the commands know."""

from __future__ import annotations

import codecs
import contextlib
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from feedline._cli import labelled, readers, writers
from feedline._cli.arguments import Reading
from feedline._cli.records import Records
from feedline._cli.salvage import surviving_set
from feedline._core import framing
from feedline._formats.cifar import source as cifar
from feedline._formats.folders.source import starts_as_image
from feedline._formats.mindrecord.encryption import parse_key
from feedline._formats.mindrecord.header import is_mindrecord
from feedline._formats.mindrecord.shard_discovery import header_faults, readable_headers, refuse_set_name
from feedline._formats.mnist import source as mnist
from feedline._io.compression import HEAD_BYTES
from feedline._io.discovery import discover, whole_sets
from feedline._io.file_names import IMAGE_SUFFIXES, USUAL_SUFFIXES, may_be_data, suffix_of
from feedline._io.files import file_version, kind_of, locate, name_of, names_in, suffixed
from feedline._io.shard_sets import Found, SetFault, refuse, set_faults
from feedline._io.split_files import splits_in
from feedline._io.text_encoding import check_encoding
from feedline._protocols.content import DecompressingReader
from feedline.errors import FeedlineError, NoFilesError


@dataclass(frozen=True)
class Sample:
    """A file and the start of its content."""

    path: str
    head: bytes = b""
    encoding: str = "utf-8"

    @classmethod
    def of(cls, path: str, encoding: str) -> Sample:
        with DecompressingReader(path, "auto") as content:
            return cls(path, content.read(HEAD_BYTES), encoding)

    @property
    def is_txt(self) -> bool:
        return name_of(self.path).lower().removesuffix(".gz").endswith(".txt")

    @property
    def text(self) -> str | None:
        """None unless it looks like text. UTF-16 does, so that its reader can ask for --encoding."""
        wide = self.head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and self.head[2:4] != b"\0\0"
        text = self.head.decode("utf-16" if wide else self.encoding, "replace").removeprefix("\ufeff")
        named = self.is_txt or by_suffix(self.path) in (FORMATS["csv"], FORMATS["jsonl"])
        return None if not text or re.search(r"[\0-\x08\x0e-\x19]", text[:8] if named else text) else text


@dataclass(frozen=True)
class Format:
    records: type[Records]
    claims: Callable[[Sample], object] | None
    """None for a format that is always a folder."""
    suffixes: tuple[str, ...] = ()
    target: type[writers.Target] | None = None
    """None for a format that is only read."""
    claims_folder: Callable[[str, Reading], object] | None = None
    """If there is one, `records` is given a folder rather than its files."""


def _is_json(sample: Sample) -> object:
    """The name counts too, so that a stray first line is not explained as a CSV file's title."""
    text = sample.text
    return text and (re.match(r'\s*(\{\s*["}]|\[\s*[\[\]{])', text) or by_suffix(sample.path) is FORMATS["jsonl"])


def _is_prose(sample: Sample) -> bool:
    """Spreadsheets save tables as .txt too. Most lines of those have the same number of one delimiter."""
    lines = [line for line in (sample.text or "").splitlines() if line.strip()]
    if not lines or not sample.is_txt:
        return False
    cells = Counter((mark, line.count(mark)) for line in lines for mark in "\t;,|" if mark in line)
    return 2 * max(cells.values(), default=0) <= max(len(lines), 2)


def _is_idx(sample: Sample) -> bool:
    """A TFRecord file may start alike, but then has a checksum of its first record's length."""
    return sample.head[:4] in mnist.MAGIC.values() and framing.stated_length(sample.head[:12]) is None


def _holds_texts(folder: str, reading: Reading) -> bool:
    """Subfolders of tables are more likely partitions or splits than classes."""
    files = labelled.sampled_files(folder)
    texts = [Sample.of(file, reading.encoding) for file in files if not by_suffix(file)]
    return 2 * sum(sample.text is not None or not sample.head for sample in texts) > len(files)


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
    "mnist": Format(labelled.MnistRecords, _is_idx, claims_folder=lambda folder, _: splits_in(folder, mnist.split_of)),
    "cifar": Format(
        labelled.CifarRecords,
        lambda sample: labelled.is_cifar_or_its_pickle(sample.path),
        claims_folder=lambda folder, _: any(map(labelled.is_cifar_or_its_pickle, splits_in(folder, cifar.split_of))),
    ),
    "image-folder": Format(
        labelled.ImageFolderRecords, None, claims_folder=lambda folder, _: labelled.holds_images(folder)
    ),
    "text-folder": Format(labelled.TextFolderRecords, None, claims_folder=_holds_texts),
    "jsonl": Format(
        readers.JsonRecords,
        _is_json,
        (".jsonl", ".ndjson", ".json"),
        writers.JsonTarget,
    ),
    "text": Format(readers.LineRecords, _is_prose),
    "csv": Format(readers.CsvRecords, lambda sample: (sample.text or "").strip(), (".csv",), writers.CsvTarget),
    "tfrecord": Format(
        readers.TFRecords,
        lambda sample: True,
        (".tfrecord", ".tfrecords", ".tfrec", ".tfr", ".record"),
        writers.TFRecordTarget,
    ),
}
_RECORD_FORMATS = FORMATS["tfrecord"], FORMATS["mindrecord"]
_MOST_VOTERS = 20
WRITABLE = [name for name, format in FORMATS.items() if format.target]


def by_name(name: str, flag: str, choices: Sequence[str]) -> Format:
    if name.lower() not in choices:
        raise ValueError(f"{flag} must be one of {', '.join(choices)}; got {name!r}")
    return FORMATS[name.lower()]


def by_suffix(path: str) -> Format | None:
    name = name_of(path).lower().removesuffix(".gz")
    return next((format for format in FORMATS.values() if name.endswith(format.suffixes)), None)


def open_records(files: Sequence[str], reading: Reading) -> Records:
    """The files, in the format that `--from` or else their content tells."""
    format, found = _find(files, reading)
    paths = whole_sets(found)
    records = (format or _of_files(paths, reading.encoding)).records
    if records is readers.MindRecords:
        for fault in _header_faults(found, reading):
            refuse(fault)
    if records is readers.LineRecords and not format and reading.is_for_csv:
        records = readers.CsvRecords
    if reading.split and not records.has_splits:
        raise ValueError(f"--split is only for MNIST and CIFAR, and not for {records.title}")
    return records(paths, reading)


def _find(files: Sequence[str], reading: Reading) -> tuple[Format | None, list[Found]]:
    """The format, if `--from` or a folder's layout tells it, and the files."""
    check_encoding(reading.encoding)
    format = by_name(reading.format, "--from", list(FORMATS)) if reading.format else _of_folder(files[0], reading)
    if reading.classes is not None and not (format and issubclass(format.records, labelled.FolderRecords)):
        raise ValueError("--classes is only for folders of images or text that have a subfolder for each class")
    return format, [found for name in files for found in _data_files(name, format)]


def _header_faults(found: Sequence[Found], reading: Reading) -> Iterator[SetFault]:
    return header_faults(found, readable_headers(found, parse_key(reading.key)))


def mindrecord_faults(files: Sequence[str], reading: Reading) -> Iterator[SetFault]:
    """What the headers tell of the sets that folders and patterns give."""
    return _header_faults(_find(files, reading)[1], reading)


def find_damaged(
    files: Sequence[str], reading: Reading, on_fault: Callable[[SetFault], None] = refuse
) -> tuple[str, list[str]]:
    """The name of the files' format, and their paths. Unlike `open_records`, it takes files however damaged.

    `on_fault` hears of each set of shards that its names show to be incomplete or mixed.
    """
    format, found = _find(files, reading)
    for fault in set_faults(found):
        on_fault(fault)
    paths = list(dict.fromkeys(path for each in found for path in each.paths))
    if not format:
        _refuse_loose_images(paths)
        votes = Counter(_meant_format(path, reading.encoding) for path in paths[:_MOST_VOTERS])
        format = max(votes, key=lambda each: (each in _RECORD_FORMATS, votes[each], each is FORMATS["mindrecord"]))
        format = FORMATS["csv"] if format is FORMATS["text"] and reading.is_for_csv else format
    if format is FORMATS["mindrecord"] and len(paths) == 1:
        paths = surviving_set(paths[0], parse_key(reading.key))
    if format is FORMATS["mnist"]:
        paths = [path for path in paths if not mnist.is_labels_name(path)] or paths
    return next(name for name in FORMATS if FORMATS[name] is format), paths


def _meant_format(path: str, encoding: str) -> Format:
    """Where the content proves nothing, as after a failed download or a crash, the name and the index decide."""
    sample = Sample.of(path, encoding)
    format = _claimant(sample)
    if format not in (FORMATS["csv"], FORMATS["tfrecord"]) or framing.stated_length(sample.head[:12]) is not None:
        return format
    if is_file(suffixed(path, ".db")):
        return FORMATS["mindrecord"]
    return by_suffix(re.sub(r"(-\d+-of-)?\d+$", "", name_of(path))) or format


def _claimant(sample: Sample) -> Format:
    return next(each for each in FORMATS.values() if each.claims and each.claims(sample))


def _refuse_loose_images(paths: Sequence[str]) -> None:
    samples = [Sample.of(path, "utf-8") for path in paths[:_MOST_VOTERS]]
    images = [each.path for each in samples if each.path.lower().endswith(IMAGE_SUFFIXES) or starts_as_image(each.head)]
    if 0 < len(samples) <= 3 * len(images) and not any(map(_is_record_file, samples)):
        raise FeedlineError(
            f"{images[0]} is an image, and a folder with a subfolder for each class is expected, "
            "as in photos/cats/1.jpg; name such a folder"
        )


def _is_record_file(sample: Sample) -> bool:
    return framing.stated_length(sample.head[:12]) is not None or is_mindrecord(sample.path)


def is_file(path: str) -> bool:
    with contextlib.suppress(FeedlineError, OSError):
        return bool(file_version(path))
    return False


def size_of(path: str) -> int:
    """0 for a folder."""
    return file_version(path).size if is_file(path) else 0


def refuse_sources(targets: Sequence[str], sources: Sequence[str]) -> None:
    """Raises if writing a target would replace a source, under whatever name."""
    taken = set(map(identity, filter(is_file, sources)))
    for target in filter(is_file, targets):
        if identity(target) in taken:
            raise FeedlineError(f"{target} is a source, and a source is never changed; choose another name")


def identity(path: str) -> object:
    """What is the same for every name of one file."""
    return (status.st_dev, status.st_ino) if os.path.exists(path) and (status := os.stat(path)) else path


def _of_folder(name: str, reading: Reading) -> Format | None:
    if not os.path.isdir(folder := locate(name)):
        return None
    formats = (each for each in FORMATS.values() if each.claims or not _holds_records(folder))
    return next((each for each in formats if each.claims_folder and each.claims_folder(folder, reading)), None)


def _holds_records(folder: str) -> bool:
    """If so, its subfolders are not classes. Tables do not count, as classes often have a list of files beside them."""
    named = (os.path.join(folder, name) for name in names_in(folder) if may_be_data(name, records=True))
    paths = list(filter(os.path.isfile, named))
    return any(_is_record_file(Sample.of(path, "utf-8")) for path in paths[:_MOST_VOTERS])


def _data_files(name: str, format: Format | None) -> list[Found]:
    """A .json file is a schema beside record files, but is data beside text files or alone."""
    if format and format.claims_folder and (not format.claims or kind_of(locate(name)) == "directory"):
        return [Found([locate(name)])]
    refuse_set_name(path := locate(name))
    if path.endswith(".db") and is_file(data := path.removesuffix(".db")) and is_mindrecord(data):
        raise FeedlineError(f"{path} is the index of a MindRecord file; name the data file, {data}")
    try:
        found = discover(name, records=True)
    except NoFilesError:
        return discover(name, records=False)
    paths = [path for each in found for path in each.paths]
    format = format or next(filter(None, map(by_suffix, paths)), None)
    format = format or (FORMATS["text"] if suffix_of(paths[0]) == ".txt" else None)
    if format and (suffixes := USUAL_SUFFIXES.get(format.records.reader)):
        return discover(name, records=format is not FORMATS["jsonl"], suffixes=suffixes)
    return found


def _of_files(paths: Sequence[str], encoding: str) -> Format:
    _refuse_loose_images(paths)
    first_of: dict[Format, str] = {}
    for path in paths:
        if (sample := Sample.of(path, encoding)).head.strip():
            first_of.setdefault(_claimant(sample), path)
    if len(first_of) > 1:
        found = " and ".join(f"{path} looks like {format.records.title}" for format, path in first_of.items())
        raise FeedlineError(f"{found}; name files of one format, or pass --from")
    return next(iter(first_of), by_suffix(paths[0]) or FORMATS["tfrecord"])
