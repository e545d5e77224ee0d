"""Finding the data files that a path, a folder, a pattern or a list means."""

from __future__ import annotations

import fnmatch
import glob
import os
from collections.abc import Callable, Iterable
from typing import Any

from feedline._formats.files import INDEX_SUFFIXES, Files, NoFilesError, absolute, is_url, locate, publications_in
from feedline._formats.publication import UNFINISHED
from feedline.errors import FeedlineError

_BESIDE_RECORDS = (".crc", ".db", ".json", *INDEX_SUFFIXES)
_MARKERS = ("_SUCCESS", "_started_", "_committed_", "_metadata", "_common_metadata", "Thumbs.db", "desktop.ini")
_MOST_RELISTINGS = 3


def find_files(files: Files, *, records: bool) -> tuple[str, ...]:
    """The absolute paths or URLs meant by a path, a folder, a glob, or a list of those.

    A list keeps its order. Folders and globs are sorted, and pass over what is plainly not data; with `records`,
    that includes the indexes and schemas kept beside record files.
    """
    several = isinstance(files, Iterable) and not isinstance(files, str | bytes | os.PathLike)
    entries: list[Any] = list(files) if several else [files]  # type: ignore[arg-type]
    for entry in entries:
        if not isinstance(entry, str | bytes | os.PathLike):
            raise TypeError(f"files must be a path, a folder, a glob or a list of those; got {entry!r:.60}")
    if not entries:
        raise NoFilesError("the list of files is empty")
    names = list(map(os.fsdecode, entries))
    # A set's order differs from run to run.
    ordered = sorted(names) if isinstance(files, set | frozenset) else names
    return tuple(path for name in ordered for path in _expand(name, records))


def _expand(name: str, records: bool) -> list[str]:
    if not name:
        raise NoFilesError("the path is empty")
    path = locate(name := name.removeprefix("file://"))
    if is_url(path):
        return _expand_url(path, records)
    folder, pattern = os.path.split(path)
    if os.path.isfile(path):
        _refuse_unfinished([folder], glob.escape(pattern), records=False)
        return [path]
    if os.path.isdir(path):
        names = _listed(lambda: os.listdir(path), lambda: [path], "*", records)
        found = [os.path.join(path, entry) for entry in names]
    elif os.path.exists(path):
        raise FeedlineError(f"{path} is a pipe or a device; save its content to a file first")
    elif glob.escape(name) != name:
        found = _matches(os.path.expanduser(name), lambda each: map(absolute, glob.glob(each, recursive=True)), records)
    else:
        _refuse_unfinished([folder], glob.escape(pattern), records=False)
        raise _absent(name, bool(glob.glob(glob.escape(path) + "-*-of-*")))
    return _data_among(found, name, records, os.path.isdir)


def _expand_url(url: str, records: bool) -> list[str]:
    from feedline._formats.remote import store

    if (kind := store.kind(url)) == "file" and not url.endswith("/"):
        return [url]
    if not kind and glob.escape(url) == url:
        raise _absent(url, bool(store.matching(url + "-*-of-*")))
    kinds: dict[str, str] = {}

    def listing(each: str) -> dict[str, str]:
        kinds.update(entries := store.listing(each) if kind else store.matching(each))
        return entries

    found = _listed(lambda: listing(url), lambda: [url], "*", records) if kind else _matches(url, listing, records)
    return _data_among(found, url, records, lambda entry: kinds.get(entry, kind) == "directory")


def _matches(pattern: str, match: Callable[[str], Iterable[str]], records: bool) -> list[str]:
    folders, name = os.path.split(pattern)
    # A folder whose old files have all stepped aside has no match but its note.
    notes = os.path.join(pattern if name == "**" else folders, UNFINISHED)
    return _listed(lambda: match(pattern), lambda: map(os.path.dirname, match(notes)), name, records)


def _listed(
    listing: Callable[[], Iterable[str]], folders: Callable[[], Iterable[str]], pattern: str, records: bool
) -> list[str]:
    """A listing made while no write was renaming. One may have ended since, so a second listing must agree."""
    found = sorted(listing())
    for _ in range(_MOST_RELISTINGS):
        _refuse_unfinished(folders(), pattern, records)
        if found == (found := sorted(listing())):
            break
    return found


def _refuse_unfinished(folders: Iterable[str], pattern: str, records: bool) -> None:
    for folder in sorted(folders):
        for each in publications_in(folder):
            if any(_is_data(name, records) for name in fnmatch.filter([*each.old, *each.new], pattern)):
                raise FeedlineError(
                    f"{os.path.join(folder, each.dataset)} may lack some of its files, as a write is still renaming "
                    "them or was killed while it did. Wait for it, or write it again. To read the files as they "
                    f"are, delete {each.note}"
                )


def _absent(name: str, has_shards: bool) -> NoFilesError:
    return NoFilesError(f"{locate(name)} does not exist" + f"; for its shards, write {name + '-*'!r}" * has_shards)


def _data_among(found: list[str], name: str, records: bool, is_folder: Callable[[str], bool]) -> list[str]:
    path = locate(name)
    wanted = sorted({entry for entry in found if _is_data(os.path.basename(entry), records)})
    # A broken link stays in, so that reading it fails rather than a shard going missing.
    if data := [entry for entry in wanted if not is_folder(entry)]:
        return data
    if wanted:
        pattern = os.path.join(name, "*", "*") if is_folder(path) else os.path.join(name, "*")
        raise NoFilesError(f"{path} gives only folders, such as {wanted[0]}; for the files in them, write {pattern!r}")
    if found:
        raise NoFilesError(f"{path} gives no data files, only such as {min(found)}; name a file in full to read it")
    raise NoFilesError(f"the folder {path} is empty" if is_folder(path) else f"no files match {path}")


def _is_data(name: str, records: bool) -> bool:
    return not name.startswith((".", *_MARKERS)) and not (records and name.lower().endswith(_BESIDE_RECORDS))
