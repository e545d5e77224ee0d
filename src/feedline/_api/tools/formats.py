"""The formats that the file tools know, and how they tell which one some files have."""

from __future__ import annotations

import functools
import itertools
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any, TypeAlias

from feedline._api import readers
from feedline._api.tfds import read_tfds
from feedline._api.tools import classification_formats as labelled
from feedline._api.tools.tfds_format import TfdsAdapter
from feedline._formats.csv.adapter import CsvAdapter
from feedline._formats.folders.adapter import FilesAdapter
from feedline._formats.lines.adapter import JsonlAdapter, TextAdapter
from feedline._formats.mindrecord.adapter import MindRecordAdapter
from feedline._formats.parquet.adapter import ParquetAdapter
from feedline._formats.tfrecord.adapter import TFRecordAdapter
from feedline._formats.webdataset.adapter import WebDatasetAdapter
from feedline._io.discovery import discover, entries_of, find_loose_files, whole_sets
from feedline._io.file_names import USUAL_SUFFIXES, may_be_data, suffix_of
from feedline._io.files import kind_of, names_in
from feedline._io.magic import LIKELY_FORMATS, OTHER_FORMATS, identify
from feedline._io.paths import Files, locate, name_of, suffixed
from feedline._io.shard_sets import Found, refuse
from feedline._io.text_encoding import check_encoding
from feedline._protocols.adapter import READ_OPTIONS, FormatAdapter, Reader, ReadOptions, RecordAdapter, Sample
from feedline._protocols.recovery import Advance
from feedline._protocols.target import checking, is_file, refuse_argument
from feedline.errors import FeedlineError, Hint, NoFilesError

Format: TypeAlias = type[FormatAdapter]


@functools.wraps(readers.read_csv)
def _read_csv(files: Files, *, typed_by_all_rows: bool = False, **options: Any) -> Any:
    return (readers.read_csv_typed_by_all_rows if typed_by_all_rows else readers.read_csv)(files, **options)


# The first to claim a file has it.
_TABLE: list[tuple[str, Format, Reader]] = [
    ("mindrecord", MindRecordAdapter, readers.read_mindrecord),
    ("tfrecord", TFRecordAdapter, readers.read_tfrecord),
    ("tfds", TfdsAdapter, read_tfds),
    ("parquet", ParquetAdapter, readers.read_parquet),
    ("webdataset", WebDatasetAdapter, readers.read_webdataset),
    ("mnist", labelled.MnistAdapter, readers.read_mnist),
    ("cifar", labelled.CifarAdapter, readers.read_cifar),
    ("image-folder", labelled.ImageFolderAdapter, readers.read_image_folder),
    ("text-folder", labelled.TextFolderAdapter, readers.read_text_folder),
    ("jsonl", JsonlAdapter, readers.read_jsonl),
    ("text", TextAdapter, readers.read_text),
    ("csv", CsvAdapter, _read_csv),
    ("files", FilesAdapter, readers.read_files),
]
FORMATS = {name: format for name, format, _ in _TABLE}
READERS = {format: reader for _, format, reader in _TABLE}
WRITABLE = [name for name, format in FORMATS.items() if format.target]
REPAIRABLE = {name: format for name, format in FORMATS.items() if issubclass(format, RecordAdapter)}
_BY_SUFFIX = {suffix: format for format in READERS for suffix in format.suffixes}
_FALLBACK = TFRecordAdapter
"""For a file that no format claims. It may be damaged at its start, and if not, this reader says what it looks like."""
_DEFAULTS = [("encoding", "utf-8"), ("decimal", "."), ("skip_rows", 0)]
_MOST_SAMPLES = 20
_NAMED_AS_DATA = re.compile(r"\.(tfr|record|txt|csv|tsv|json)", re.IGNORECASE)


def by_name(argument: str, name: str, choices: Collection[str]) -> Format:
    if str(name).lower() not in choices:
        refuse_argument(argument, f"the format must be one of {', '.join(choices)}; got {name!r}")
    return FORMATS[name.lower()]


def by_suffix(path: str) -> Format | None:
    return _BY_SUFFIX.get(suffix_of(path))


def given_options(options: ReadOptions) -> ReadOptions:
    """Those that differ from their defaults."""
    for name in options.keys() - READ_OPTIONS:
        raise TypeError(f"unexpected keyword argument {name!r}; the options for reading are {', '.join(READ_OPTIONS)}")
    with checking("encoding"):
        check_encoding(options.get("encoding", "utf-8"))
    return {name: value for name, value in options.items() if value is not None and (name, value) not in _DEFAULTS}


def open_files(files: Files, name: str | None, options: ReadOptions, advance: Advance) -> FormatAdapter:
    """Raises if the files are of several formats, or a set of shards is not whole."""
    format, found = _find(files, name, options := given_options(options))
    paths = list(whole_sets(found))
    format = format or _common_format(paths, options)
    for fault in format.set_faults(found, options):
        refuse(fault)
    if options.get("split") and not issubclass(format, labelled.SplitAdapter | TfdsAdapter):
        cause = f"a split is only for MNIST and CIFAR and for TensorFlow Datasets folders, and not for {format.title}"
        refuse_argument("split", cause, "leave that out")
    return format(READERS[format], format.data_files(paths, options, damaged=False), options, advance)


def find_damaged(files: Files, name: str | None, options: ReadOptions) -> tuple[Format, list[str], list[Found]]:
    """The format that most of the files were meant to have, their paths, and what each of `files` gave."""
    format, found = _find(files, name, options)
    paths = list(dict.fromkeys(path for each in found for path in each.paths))
    if not format:
        votes = Counter(map(_intended_format, samples := _first_samples(paths, options)))
        format = max(filter(votes.get, READERS), key=lambda each: (issubclass(each, RecordAdapter), votes[each]))
        for sample in () if issubclass(format, RecordAdapter) else samples:
            if claimant := _claimant(sample):  # It would pass for sound text.
                _refuse_other_kind(sample, claimant)
    return format, format.data_files(paths, options, damaged=True), found


def as_records(format: Format, paths: list[str]) -> tuple[Format, list[str]]:
    """For the tools that copy or index records without decoding them, to which a TFDS folder is TFRecord files."""
    return (TFRecordAdapter, list(map(str, paths))) if format is TfdsAdapter else (format, paths)


def _find(files: Files, name: str | None, options: ReadOptions) -> tuple[Format | None, list[Found]]:
    """The format, if its name or a folder's layout tells it, and the files."""
    entries = entries_of(files)
    format = by_name("format", name, FORMATS) if name else _folder_format(locate(entries[0]), options)
    if "classes" in options and not (format and issubclass(format, labelled.FolderAdapter)):
        cause = "classes are only for folders of images or text that have a subfolder for each class"
        refuse_argument("classes", cause, "leave them out")
    return format, [found for entry in entries for found in _data_files(entry, format)]


def _first_samples(paths: Sequence[str], options: ReadOptions) -> list[Sample]:
    if not _any_records(samples := [Sample(path, options) for path in paths[:_MOST_SAMPLES]]):
        labelled.refuse_images_without_classes(samples)
    return samples


def _any_records(samples: Iterable[Sample]) -> bool:
    return any(format.claims(sample) for sample in samples for format in REPAIRABLE.values())


def _claimant(sample: Sample) -> Format | None:
    return next((format for format in READERS if format.claims(sample)), None)


def _refuse_other_kind(sample: Sample, claimant: Format | None) -> None:
    """Say what a file is, if that is known and no reader takes it. The formats of text would claim a web page."""
    if claimant not in (None, CsvAdapter, TextAdapter, JsonlAdapter):
        return
    # A guess must not hide a damaged TFRecord file, nor overrule a name.
    may_guess = not _NAMED_AS_DATA.search(name_of(sample.path))
    if kind := identify(sample.head, OTHER_FORMATS | LIKELY_FORMATS if may_guess else OTHER_FORMATS):
        as_text = [Hint('To read it as text, pass format="text"', "as_text")] * (claimant is not None)
        raise FeedlineError(f"{sample.path}: it looks like {kind[0]}", kind[1], *as_text)


def _common_format(paths: Sequence[str], options: ReadOptions) -> Format:
    first_of: dict[Format, str] = {}
    later = (Sample(path, options) for path in paths[_MOST_SAMPLES:])
    for sample in itertools.chain(_first_samples(paths, options), later):
        if sample.head.strip():
            _refuse_other_kind(sample, format := _claimant(sample))
            first_of.setdefault(format or _FALLBACK, sample.path)
    if len(first_of) > 1:
        found = " and ".join(f"{path} looks like {format.title}" for format, path in first_of.items())
        raise FeedlineError(found, "name files of one format", Hint("or pass format=", "name_format"))
    return next(iter(first_of), by_suffix(paths[0]) or _FALLBACK)


def _intended_format(sample: Sample) -> Format:
    """Where the content proves nothing, as after a failed download or a crash, the name and the neighbours decide."""
    # CSV claims any text.
    if (format := _claimant(sample)) and format is not CsvAdapter:
        return format
    if is_file(suffixed(sample.path, ".db")):
        return MindRecordAdapter
    return by_suffix(re.sub(r"(-\d+-of-)?\d+$", "", name_of(sample.path))) or format or _FALLBACK


def _folder_format(folder: str, options: ReadOptions) -> Format | None:
    if TfdsAdapter.claims_folder(folder):
        return TfdsAdapter
    if not os.path.isdir(folder):
        return None
    # Beside record files, subfolders are not classes. Tables do not count, as classes often have a list beside them.
    named = (os.path.join(folder, name) for name in names_in(folder) if may_be_data(name, records=True))
    files = itertools.islice(filter(os.path.isfile, named), _MOST_SAMPLES)
    has_records = _any_records(Sample(file, options) for file in files)
    formats = (each for each in READERS if issubclass(each, labelled.ClassificationAdapter))
    possible = (each for each in formats if not (has_records and issubclass(each, labelled.FolderAdapter)))
    return next((each for each in possible if each.claims_folder(folder, options, _BY_SUFFIX)), None)


def _data_files(name: str, format: Format | None) -> list[Found]:
    """A .json file is a schema beside record files, but is data beside text files or alone."""
    if format is FilesAdapter:
        return [Found(find_loose_files(name))]
    path = locate(name)
    if format is TfdsAdapter:
        return [Found([path])]
    takes_folders = format and issubclass(format, labelled.ClassificationAdapter)
    if format and takes_folders and (issubclass(format, labelled.FolderAdapter) or kind_of(path) == "directory"):
        return [Found([path])]
    MindRecordAdapter.check_path(path)
    try:
        found = discover(name, records=True)
    except NoFilesError:
        return discover(name, records=False)
    paths = [path for each in found for path in each.paths]
    format = format or next(filter(None, map(by_suffix, paths)), None)
    format = format or (TextAdapter if suffix_of(paths[0]) == ".txt" else None)
    if format and (suffixes := USUAL_SUFFIXES.get(READERS[format].__name__)):
        return discover(name, records=".json" not in format.suffixes, suffixes=suffixes)
    return found
