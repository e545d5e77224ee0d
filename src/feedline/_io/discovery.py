"""Finding the data files that a path, a folder, a pattern or a list means."""

from __future__ import annotations

import fnmatch
import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from feedline._io.commit_journal import UNFINISHED
from feedline._io.file_names import is_litter, may_be_data, without_descriptions
from feedline._io.files import (
    Files,
    absolute,
    is_url,
    journals_in,
    kind_of,
    locate,
    name_of,
    sibling,
    split_query,
    suffixed,
)
from feedline._io.shard_sets import Found, refuse, set_faults
from feedline._io.split_files import refuse_alternatives
from feedline.errors import FeedlineError, NoFilesError

_TABLE_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}
_MOST_RELISTINGS, _MOST_EXPANSIONS = 3, 1_000_000

Listing = dict[str, bool]
"""Paths, and whether each is a folder."""


def find_files(files: Files, *, records: bool, suffixes: Sequence[str] = ()) -> tuple[str, ...]:
    """The absolute paths or URLs meant by a path, a folder, a pattern, or a list of those.

    A list keeps its order. Folders and globs are sorted, take in subfolders, and pass over what is plainly not data;
    with `records`, that includes the indexes and schemas kept beside record files. They must give whole sets of shards.
    `suffixes` are the usual ones of a text format, and help to tell its files from those that describe them.
    """
    return whole_sets(discover(files, records=records, suffixes=suffixes))


def whole_sets(found: Sequence[Found]) -> tuple[str, ...]:
    """All the paths. Raises if their names show a set of shards to be incomplete or mixed."""
    for fault in set_faults(found):
        refuse(fault)
    return tuple(path for each in found for path in each.paths)


def discover(files: Files, *, records: bool, suffixes: Sequence[str] = ()) -> list[Found]:
    """What each entry gives, as for `find_files`, whether or not the sets of shards are whole."""
    return [found for name in entries_of(files) for found in _with_braces(name, records, suffixes)]


def entries_of(files: Files) -> list[str]:
    """The paths, folders and patterns in a `files` argument."""
    several = isinstance(files, Iterable) and not isinstance(files, str | bytes | os.PathLike)
    entries: list[Any] = list(files) if several else [files]  # type: ignore[arg-type]
    for entry in entries:
        if not isinstance(entry, str | bytes | os.PathLike):
            raise TypeError(f"files must be a path, a folder, a glob or a list of those; got {entry!r:.60}")
    if not entries:
        raise NoFilesError("the list of files is empty")
    names = list(map(os.fsdecode, entries))
    # A set's order differs from run to run.
    return sorted(names) if isinstance(files, set | frozenset) else names


def _with_braces(name: str, records: bool, suffixes: Sequence[str]) -> list[Found]:
    """Braces stand for a list, unless there are files that have them in their names."""
    try:
        return [_expand(name, records, suffixes)]
    except NoFilesError:
        if "{" not in name or kind_of(locate(name)):
            raise
    import bracex

    try:
        names = bracex.expand(name, keep_escapes=True, limit=_MOST_EXPANSIONS)
    except bracex.ExpansionLimitException:
        raise FeedlineError(f"{name} stands for more than {_MOST_EXPANSIONS:,} names; narrow its ranges") from None
    return [_expand(each, records, suffixes) for each in names]


def _expand(name: str, records: bool, suffixes: Sequence[str]) -> Found:
    if not name:
        raise NoFilesError("the path is empty")
    path = locate(name := name.removeprefix("file://"))
    folder, last = os.path.dirname(path), name_of(path)
    kind = kind_of(path)
    if kind == "file" and last:
        if not is_url(path):
            _refuse_unfinished([folder], glob.escape(last), records=False)
        return Found([path])
    if kind in ("file", "directory"):
        return _data_among(path, _in_folder(path, records), None, records, suffixes)
    if kind and os.path.exists(path):
        raise FeedlineError(f"{path} is a pipe or a device; save its content to a file first")
    if glob.escape(bare := split_query(name)[0]) != bare:
        pattern = path if is_url(path) else os.path.expanduser(name)
        return _data_among(path, _matches(pattern, records), name_of(path.rstrip("/")), records, suffixes)
    if not is_url(path):
        _refuse_unfinished([folder], glob.escape(last), records=False)
    has_shards = not split_query(path)[1] and _has_shards(path)
    raise NoFilesError(f"{path} does not exist" + f"; for its shards, write {name + '-*'!r}" * has_shards)


def _has_shards(path: str) -> bool:
    try:
        return bool(_glob(glob.escape(path) + "-*-of-*"))
    except OSError:  # Most web servers do not list their folders.
        return False


def _list(folder: str) -> Listing:
    if is_url(folder):
        from feedline._io.remote import store

        return {url: kind == "directory" for url, kind in store.listing(folder).items()}
    # A broken link counts as a file, so that reading it fails rather than a shard going missing.
    return {path: os.path.isdir(path) for path in (os.path.join(folder, name) for name in os.listdir(folder))}


def _glob(pattern: str) -> Listing:
    if is_url(pattern):
        from feedline._io.remote import store

        return {url: kind == "directory" for url, kind in store.matching(pattern).items()}
    return {path: os.path.isdir(path) for path in map(absolute, glob.glob(pattern, recursive=True))}


def _in_folder(folder: str, records: bool) -> Listing:
    found = _listed(lambda: _list(folder), lambda: [folder], "*", records)
    for path in found:
        if table := _TABLE_LOGS.get(name_of(path)):
            raise FeedlineError(
                f"{folder} is a {table} table, so its files may hold rows that were deleted or replaced. Export it; "
                f"or, to read every file as it is, write {os.path.join(folder, '**', '*.parquet')!r}"
            )
    return found


def _matches(pattern: str, records: bool) -> Listing:
    name = name_of(pattern)
    # A folder whose old files have all stepped aside has no match but its note.
    notes = suffixed(pattern, f"/{UNFINISHED}") if name == "**" else sibling(pattern, UNFINISHED)
    found = _listed(lambda: _glob(pattern), lambda: [sibling(each, "") for each in _glob(notes)], name, records)
    parts = split_query(locate(pattern))[0].split("/")
    fixed = next((place for place, part in enumerate(parts) if glob.escape(part) != part), len(parts))
    asked = [part for part in parts[fixed:] if is_litter(part)]

    def is_entered(folder: str) -> bool:
        return not is_litter(folder) or any(fnmatch.fnmatchcase(folder, part) for part in asked)

    # Wildcards pass over hidden folders, but enter the likes of _temporary.
    return {path: is_folder for path, is_folder in found.items() if all(map(is_entered, path.split("/")[fixed:-1]))}


def _listed(
    listing: Callable[[], Listing], folders: Callable[[], Iterable[str]], pattern: str, records: bool
) -> Listing:
    """A listing made while no write was renaming. One may have ended since, so a second listing must agree."""
    found = listing()
    for _ in range(_MOST_RELISTINGS):
        _refuse_unfinished(folders(), pattern, records)
        if found == (found := listing()):
            break
    return found


def _refuse_unfinished(folders: Iterable[str], pattern: str, records: bool) -> None:
    for folder in sorted(folders):
        for each in journals_in(folder):
            if any(may_be_data(name, records) for name in fnmatch.filter([*each.old, *each.new], pattern)):
                raise FeedlineError(
                    f"{os.path.join(folder, each.dataset)} may lack some of its files, as a write is still renaming "
                    "them or was killed while it did. Wait for it, or write it again. To read the files as they "
                    f"are, give them as a list and delete {each.note}"
                )


def _data_among(where: str, listing: Listing, pattern: str | None, records: bool, suffixes: Sequence[str]) -> Found:
    """The data files in the listing of a folder or of a pattern, and in the folders among it."""
    bare, query = split_query(where)
    if re.search(r"\*\*(/\*)?$", bare) and pattern:
        listing = {path: False for path, is_folder in listing.items() if not is_folder}  # It has every depth already.
    seen = {_identity(sibling(where, "") if pattern else where)}
    every = sorted({path.removesuffix(query) for path in _files_under(listing, seen, records)})
    listing = {path.removesuffix(query): is_folder for path, is_folder in listing.items()}
    paths = [path for path in every if may_be_data(os.path.basename(path), records)]
    nested = {path for path in paths if path not in listing}
    # Among text, a pattern such as *.md has said which files are data.
    if records or not (pattern or "").strip("*"):
        paths = without_descriptions(paths, nested, records, suffixes)
    if not paths:
        if example := min(every or listing, default=None):
            raise NoFilesError(f"{where} gives no data files, only such as {example}; name a file in full to read it")
        raise NoFilesError(f"no files match {where}" if pattern else f"the folder {where} is empty")
    if nested:
        refuse_alternatives(paths, {os.path.dirname(path) for path in listing})
    return Found([path + query for path in paths], "*" if not pattern or nested.intersection(paths) else pattern)


def _files_under(listing: Listing, seen: set[str], records: bool) -> Iterator[str]:
    """Links are followed, but no folder is read twice. It is read under its own name if that is beside the link."""
    yield from (path for path, is_folder in listing.items() if not is_folder)
    folders = [path for path, is_folder in listing.items() if is_folder and not is_litter(name_of(path))]
    for folder in sorted(folders, key=lambda path: (os.path.islink(path), path)):
        if (identity := _identity(folder)) not in seen:
            seen.add(identity)
            yield from _files_under(_in_folder(folder, records), seen, records)


def _identity(folder: str) -> str:
    return folder.rstrip("/") if is_url(folder) else os.path.realpath(folder)
