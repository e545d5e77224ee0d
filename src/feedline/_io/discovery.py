"""Finding the data files that a path, a folder, a pattern or a list means."""

from __future__ import annotations

import fnmatch
import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from feedline._io.commit_journal import UNFINISHED, journals_in
from feedline._io.file_names import is_junk, may_be_data, without_descriptions
from feedline._io.files import kind_of, store_for
from feedline._io.paths import Files, is_url, locate, name_of, normalize, sibling, split_query, suffixed
from feedline._io.shard_sets import Found, refuse, refuse_copies, set_faults
from feedline._io.split_files import refuse_alternatives
from feedline._io.store import Listing, together
from feedline.errors import FeedlineError, NoFilesError

_TABLE_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}
_MOST_RELISTINGS, _MOST_EXPANSIONS = 3, 1_000_000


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
    expand = partial(_expand, records=records, suffixes=suffixes)
    return [found for name in entries_of(files) for found in _with_braces(name, expand)]


def find_loose_files(files: Files) -> list[str]:
    """Like `find_files`, for files that are a row each. Any file may be one, so only junk is passed over."""
    names, expand = entries_of(files), partial(_with_braces, expand=_expand_loose)
    found = together(expand, names) if any(map(is_url, names)) else map(expand, names)
    return [path for some in found for each in some for path in each.paths]


def entries_of(files: Files) -> list[str]:
    """The paths, folders and patterns in a `files` argument."""
    if hasattr(files, "columns") or hasattr(files, "column_names"):  # A frame iterates over names or rows.
        raise TypeError(f"files must name files, but is a {type(files).__name__}. Read that with fl.from_source")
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


def _with_braces(name: str, expand: Callable[[str], Found]) -> list[Found]:
    """Braces stand for a list, unless there are files that have them in their names."""
    try:
        return [expand(name)]
    except NoFilesError:
        if "{" not in name or kind_of(locate(name)):
            raise
    import bracex

    try:
        names = bracex.expand(name, keep_escapes=True, limit=_MOST_EXPANSIONS)
    except bracex.ExpansionLimitException:
        raise FeedlineError(f"{name} stands for more than {_MOST_EXPANSIONS:,} names", "narrow its ranges") from None
    return list(map(expand, names))


def _kind_of_entry(name: str) -> tuple[str, str]:
    """The absolute path, and "folder", "pattern", "file" or "missing"."""
    if not name:
        raise NoFilesError("the path is empty")
    kind = kind_of(path := locate(name))
    if kind == "directory" or (kind == "file" and not name_of(path)):
        return path, "folder"
    if kind == "device":
        raise FeedlineError(f"{path} is a pipe or a device", "save its content to a file first")
    if kind == "file":
        return path, kind
    return path, "pattern" if glob.escape(bare := split_query(name)[0]) != bare else "missing"


def _expand_loose(name: str) -> Found:
    path, kind = _kind_of_entry(name := name.removeprefix("file://"))
    if kind == "file":
        return Found([path])
    if kind == "missing":
        raise NoFilesError(f"{path} does not exist")
    if kind == "folder":
        listing, top, takes_junk = _in_folder(path, False), path, False
    else:
        listing, top, takes_junk = _matches(normalize(name), False), sibling(path, ""), is_junk(name_of(path))
    found = set(_files_under(_without_covered(path, listing), {store_for(path).real_path(top)}, False))
    if not (paths := sorted(each for each in found if takes_junk or not is_junk(name_of(each)))):
        raise NoFilesError(f"no files match {path}" if kind == "pattern" else f"the folder {path} has no files to read")
    return Found(paths)


def _without_covered(pattern: str, listing: Listing) -> Listing:
    """The matches of a pattern that ends in ** have every depth already, so their folders need not be entered."""
    if re.search(r"\*\*(/\*)?$", split_query(pattern)[0]):
        return {path: False for path, is_folder in listing.items() if not is_folder}
    return listing


def _expand(name: str, records: bool, suffixes: Sequence[str]) -> Found:
    path, kind = _kind_of_entry(name := name.removeprefix("file://"))
    store, last = store_for(path), name_of(path)
    if kind == "folder":
        return _data_among(path, _in_folder(path, records), None, records, suffixes)
    if kind == "pattern":
        # The pattern stays relative, as the working folder's own name may hold wildcards.
        return _data_among(path, _matches(normalize(name), records), name_of(path.rstrip("/")), records, suffixes)
    if not store.slow_requests:  # A long list of names would cost a request for each.
        _refuse_unfinished([os.path.dirname(path)], glob.escape(last), records=False)
    if kind == "file":
        return Found([path])
    has_shards = not split_query(path)[1] and _has_shards(path)
    raise NoFilesError(f"{path} does not exist", f"for its shards, write {name + '-*'!r}" * has_shards)


def _has_shards(path: str) -> bool:
    try:
        return bool(store_for(path).glob(glob.escape(path) + "-*-of-*"))
    except OSError:  # Most web servers do not list their folders.
        return False


def _in_folder(folder: str, records: bool) -> Listing:
    found = _listed(lambda: store_for(folder).listing(folder), lambda: [folder], "*", records)
    for path in found:
        if table := _TABLE_LOGS.get(name_of(path)):
            raise FeedlineError(
                f"{folder} is a {table} table, so its files may hold rows that were deleted or replaced",
                f"Export it; or, to read every file as it is, write {os.path.join(folder, '**', '*.parquet')!r}",
            )
    return found


def _matches(pattern: str, records: bool) -> Listing:
    name, match = name_of(pattern), store_for(pattern).glob
    # A folder whose old files have all moved to backups has no match but its journal.
    journals = suffixed(pattern, f"/{UNFINISHED}") if name == "**" else sibling(pattern, UNFINISHED)
    found = _listed(lambda: match(pattern), lambda: [sibling(each, "") for each in match(journals)], name, records)
    parts = split_query(locate(pattern))[0].split("/")
    fixed = next((depth for depth, part in enumerate(parts) if glob.escape(part) != part), len(parts))
    asked = [part for part in parts[fixed:] if is_junk(part)]

    def is_entered(folder: str) -> bool:
        return not is_junk(folder) or any(fnmatch.fnmatchcase(folder, part) for part in asked)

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
        for journal in journals_in(folder):
            if any(may_be_data(name, records) for name in fnmatch.filter([*journal.old, *journal.new], pattern)):
                raise FeedlineError(
                    f"{os.path.join(folder, journal.dataset)} may lack some of its files, as a write is still renaming "
                    "them or was killed while it did",
                    "Wait for it, or write it again",
                    f"To read the files as they are, give them as a list and delete {journal.path}",
                )


def _data_among(where: str, listing: Listing, pattern: str | None, records: bool, suffixes: Sequence[str]) -> Found:
    """The data files in the listing of a folder or of a pattern, and in the folders among it."""
    query = split_query(where)[1]
    listing = _without_covered(where, listing) if pattern else listing
    seen = {store_for(where).real_path(sibling(where, "") if pattern else where)}
    every = sorted({path.removesuffix(query) for path in _files_under(listing, seen, records)})
    listing = {path.removesuffix(query): is_folder for path, is_folder in listing.items()}
    paths = [path for path in every if may_be_data(os.path.basename(path), records)]
    nested = {path for path in paths if path not in listing}
    # Among text, a pattern such as *.md has said which files are data.
    if records or not (pattern or "").strip("*"):
        paths = without_descriptions(paths, nested, records, suffixes)
    if not paths:
        if example := min(every or listing, default=None):
            raise NoFilesError(f"{where} gives no data files, only such as {example}", "name a file in full to read it")
        raise NoFilesError(f"no files match {where}" if pattern else f"the folder {where} is empty")
    refuse_copies(paths)
    if nested:
        refuse_alternatives(paths, {os.path.dirname(path) for path in listing})
    return Found([path + query for path in paths], "*" if not pattern or nested.intersection(paths) else pattern)


def _files_under(listing: Listing, seen: set[str], records: bool) -> Iterator[str]:
    """Links are followed, but no folder is read twice. It is read under its own name if that is beside the link."""
    yield from (path for path, is_folder in listing.items() if not is_folder)
    folders = [path for path, is_folder in listing.items() if is_folder and not is_junk(name_of(path))]
    for folder in sorted(folders, key=lambda path: (os.path.islink(path), path)):
        if (real := store_for(folder).real_path(folder)) not in seen:
            seen.add(real)
            yield from _files_under(_in_folder(folder, records), seen, records)
