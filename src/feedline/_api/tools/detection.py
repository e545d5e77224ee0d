"""Finding the files that some paths mean, and telling their format."""

from __future__ import annotations

import functools
import itertools
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from feedline._api.tools.formats import FALLBACK, FORMATS, Format, by_name, by_suffix
from feedline._io.discovery import discover, entries_of, whole_sets
from feedline._io.file_names import USUAL_SUFFIXES, may_be_data, suffix_of
from feedline._io.files import kind_of, names_in
from feedline._io.paths import Files, locate, name_of
from feedline._io.shard_sets import Found, refuse
from feedline._io.text_encoding import check_encoding
from feedline._protocols.adapter import ReadOptions, RecordAdapter, Sample
from feedline._protocols.classification_formats import ClassificationAdapter
from feedline.errors import FeedlineError, Hint, InvalidValueError, NoFilesError

_MOST_SAMPLES = 20


def find_sound(files: Files, options: ReadOptions) -> tuple[Format, list[str]]:
    """The format and the paths. Raises if the files are of several formats, or a set of shards is not whole."""
    format, found = _find(files, options)
    paths = list(whole_sets(found))
    format = format or _common_format(paths, options)
    for fault in format.adapter.set_faults(found, options):
        refuse(fault)
    return format, format.adapter.data_files(paths, options, damaged=False)


def find_damaged(files: Files, options: ReadOptions) -> tuple[Format, list[str], list[Found]]:
    """The format that most of the files were meant to have, their paths, and what each of `files` gave."""
    format, found = _find(files, options)
    paths = list(dict.fromkeys(path for each in found for path in each.paths))
    if not format:
        votes = Counter(map(_intended_format, _first_samples(paths, options)))
        format = max(filter(votes.get, FORMATS.values()), key=lambda each: (each.has_records, votes[each]))
    return format, format.adapter.data_files(paths, options, damaged=True), found


def _find(files: Files, options: ReadOptions) -> tuple[Format | None, list[Found]]:
    """The format, if the options or a folder's layout tell it, and the files."""
    check_encoding(options.encoding)
    names = entries_of(files)
    format = by_name(options.format, "read", list(FORMATS)) if options.format else _folder_format(names[0], options)
    if options.classes is not None and not (format and "classes" in format.adapter.option_names):
        cause = "classes are only for folders of images or text that have a subfolder for each class"
        raise InvalidValueError(cause, Hint("leave out classes=", "leave_out_argument", name="classes"))
    return format, [found for name in names for found in _data_files(name, format)]


def _sample(path: str, options: ReadOptions) -> Sample:
    named = by_suffix(path)
    return Sample(path, options, named.adapter if named else None)


def _first_samples(paths: Sequence[str], options: ReadOptions) -> list[Sample]:
    samples = [_sample(path, options) for path in paths[:_MOST_SAMPLES]]
    if not _any_records(samples):
        for each in FORMATS.values():
            each.adapter.check_samples(samples)
    return samples


def _any_records(samples: Iterable[Sample]) -> bool:
    return any(each.has_records and each.adapter.claims(sample) for sample in samples for each in FORMATS.values())


def _claimant(sample: Sample) -> Format | None:
    return next((each for each in FORMATS.values() if each.adapter.claims(sample)), None)


def _common_format(paths: Sequence[str], options: ReadOptions) -> Format:
    first_of: dict[Format, str] = {}
    later = (_sample(path, options) for path in paths[_MOST_SAMPLES:])
    for sample in itertools.chain(_first_samples(paths, options), later):
        if sample.head.strip():
            first_of.setdefault(_claimant(sample) or FALLBACK, sample.path)
    if len(first_of) > 1:
        found = " and ".join(f"{path} looks like {format.adapter.title}" for format, path in first_of.items())
        raise FeedlineError(found, "name files of one format", Hint("or pass format=", "name_format"))
    return next(iter(first_of), by_suffix(paths[0]) or FALLBACK)


def _intended_format(sample: Sample) -> Format:
    """Where the content proves nothing, as after a failed download or a crash, the name and the neighbours decide."""
    if (format := _claimant(sample)) and not format.adapter.claims_any_text:
        return format
    for each in FORMATS.values():
        if issubclass(each.adapter, RecordAdapter) and each.adapter.claims_damaged(sample.path):
            return each
    return by_suffix(re.sub(r"(-\d+-of-)?\d+$", "", name_of(sample.path))) or format or FALLBACK


def _folder_format(name: str, options: ReadOptions) -> Format | None:
    if not os.path.isdir(folder := locate(name)):
        return None
    sample = functools.partial(_sample, options=options)
    # Beside record files, subfolders are not classes. Tables do not count, as classes often have a list beside them.
    named = (os.path.join(folder, name) for name in names_in(folder) if may_be_data(name, records=True))
    has_records = _any_records(map(sample, itertools.islice(filter(os.path.isfile, named), _MOST_SAMPLES)))
    for format in FORMATS.values():
        if not issubclass(adapter := format.adapter, ClassificationAdapter):
            continue
        if not (adapter.has_class_folders and has_records) and adapter.claims_folder(folder, sample):
            return format
    return None


def _data_files(name: str, format: Format | None) -> list[Found]:
    """A .json file is a schema beside record files, but is data beside text files or alone."""
    path, adapter = locate(name), format.adapter if format else None
    if (
        adapter
        and issubclass(adapter, ClassificationAdapter)
        and (adapter.has_class_folders or kind_of(path) == "directory")
    ):
        return [Found([path])]
    for each in FORMATS.values():
        each.adapter.check_path(path)
    try:
        found = discover(name, records=True)
    except NoFilesError:
        return discover(name, records=False)
    paths = [path for each in found for path in each.paths]
    format = format or next(filter(None, map(by_suffix, paths)), None)
    format = format or (FORMATS["text"] if suffix_of(paths[0]) == ".txt" else None)
    if format and (suffixes := USUAL_SUFFIXES.get(format.read.__name__)):
        return discover(name, records=".json" not in format.adapter.suffixes, suffixes=suffixes)
    return found
