"""The `Store` of URLs. An object store has no links, locks or renames, and no folders to make, sync or remove."""

from __future__ import annotations

import contextlib
import fnmatch
import os
import re
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from feedline._io.paths import child, name_of, split_query
from feedline._io.remote.client import Info, stated_version
from feedline._io.remote.read_ahead import ReadAhead, RemoteReader
from feedline._io.remote.reading import RemoteGatherer, read_span
from feedline._io.remote.requests import client_type, download, request, retry, unless_missing
from feedline._io.remote.web import WebClient
from feedline._io.store import FileVersion, Listing, Store, parts_at_once, together
from feedline._io.temp_files import abandoned, clear_abandoned, hidden_name
from feedline.errors import NoFilesError, StoreError, printable

_WORTH_A_LISTING = 16
_HADOOP_MARKER = "_$folder$"
_WILDCARD = re.compile(r"[*?[]")


class RemoteStore(Store):
    slow_requests = exact_versions = True
    can_rename = False

    gatherer = RemoteGatherer
    read_span = staticmethod(read_span)

    def kind(self, path: str) -> str | None:
        if not (info := unless_missing(partial(request, path, lambda client: client.info()))):
            return None
        return "directory" if info["type"] == "file" and info["size"] == 0 and _marks_folder(path) else info["type"]

    def listing(self, folder: str) -> Listing:
        return {child(folder, name): is_folder for name, is_folder in _names(folder).items()}

    def glob(self, pattern: str) -> Listing:
        base, query = split_query(pattern)
        protocol, _, path = base.partition("://")
        root, parts = f"{protocol}://", path.split("/")
        if len(parts) > 1 and (not parts[0] or ":" in parts[0] or "@" in parts[0]):  # No pattern, whatever it holds.
            root += parts.pop(0) + "/"

        def names(folder: str, start: str) -> Listing:
            return unless_missing(partial(_names, folder + query, start)) or {}

        return {url + query: is_folder for url, is_folder in _matches(root, parts, names).items()}

    def version(self, path: str) -> FileVersion:
        return request(path, lambda client: client.file_version())

    def versions(self, paths: Sequence[str]) -> list[FileVersion | None]:
        listed = _listed_versions(paths)

        def find(url: str) -> FileVersion | None:
            with contextlib.suppress(NoFilesError):
                return listed.get(url) or self.version(url)
            return None

        return together(find, paths)

    def open(self, path: str, hold: bool) -> RemoteReader:
        return ReadAhead({path: self.version(path)}).open(path)

    def scan_opener(self, versions: Mapping[str, FileVersion]) -> Callable[[str], RemoteReader]:
        return ReadAhead(versions).open

    def read_ranges(self, path: str, version: FileVersion, starts: Sequence[int], size: int) -> list[bytearray]:
        found = [bytearray(min(size, version.size - start)) for start in starts]
        together(lambda each: download(path, version, each[0], memoryview(each[1])), zip(starts, found))
        return found

    def prepare(self, target: str) -> str:
        if os.path.dirname(target).endswith(":"):
            raise ValueError(f"{printable(target)} names no object; add a file's name to it")
        if query := split_query(target)[1]:
            raise ValueError(f"{printable(target)} cannot be written; remove {query!r}")
        if "//" in target.partition("://")[2]:
            # A listing would show the objects of the folder with one slash, and those would be replaced.
            raise ValueError(f"{printable(target)} has two slashes in a row; remove one")
        return tempfile.gettempdir()

    def existing(self, targets: Sequence[str], family: str | None) -> Listing:
        present = unless_missing(partial(self.listing, os.path.dirname(targets[0]))) or {}
        related = [url for url in present if family and not present[url] and re.fullmatch(family, name_of(url))]
        return {url: present[url] for url in [*related, *targets] if url in present}

    def clear_abandoned(self, folder: str) -> None:
        self.try_remove(abandoned(unless_missing(partial(self.listing, folder)) or ()))
        clear_abandoned(tempfile.gettempdir())

    def uploads_atomically(self, path: str) -> bool:
        return client_type(path).uploads_whole

    def put(self, temporaries: Sequence[str], paths: Sequence[str]) -> None:
        at_once = max(parts_at_once() // len(paths), 1)

        def upload(local: str, url: str) -> None:
            request(url, lambda client: client.upload(local, partial(retry, url), at_once))

        together(lambda pair: upload(*pair), zip(temporaries, paths), parts_at_once())

    def write_bytes(self, path: str, content: bytes) -> None:
        with tempfile.NamedTemporaryFile(prefix=hidden_name()) as file:
            file.write(content)
            file.flush()
            self.put([file.name], [path])

    def move(self, source: str, destination: str) -> None:
        """In two steps, each of which is safe to repeat."""
        request(destination, lambda client: client.copy_from(type(client)(source), partial(retry, source)))
        self.remove(source)

    def remove(self, path: str) -> None:
        with contextlib.suppress(NoFilesError):
            request(path, lambda client: client.remove())

    def try_remove(self, paths: Sequence[str]) -> None:
        with contextlib.suppress(StoreError):
            together(self.remove, paths)


REMOTE = RemoteStore()


def _marks_folder(url: str) -> bool:
    """Some tools make an empty object to stand for a folder, with no final slash."""
    if client_type(url) is WebClient or split_query(url)[1]:
        return False
    try:
        return bool(request(url, lambda client: client.page("", None))[0])
    except (NoFilesError, PermissionError):  # One may be allowed to read and not to list.
        return False


def _names(folder: str, start: str = "") -> Listing:
    return {name: info["type"] == "directory" for name, info in _entries(folder, start).items()}


def _entries(folder: str, start: str, most_pages: int = sys.maxsize) -> dict[str, Info]:
    """By name. A folder that shares its name with an object that has content ends in a slash."""
    found: list[tuple[str, Info]] = []
    token = None
    for _ in range(most_pages):
        page, token = request(folder, lambda client: client.page(start, token))  # noqa: B023
        found += [(name, info) for name, info in page if name and not name.endswith(_HADOOP_MARKER)]
        if not token:
            break
    entries = {name: info for name, info in found if info["type"] != "directory"}
    for name, info in found:
        if info["type"] == "directory":
            entries[name + "/" * bool(entries.get(name, {}).get("size"))] = info
    return entries


def _listed_versions(urls: Sequence[str]) -> dict[str, FileVersion]:
    """Of those that share a folder with many others, for which a listing takes far fewer requests."""
    folders = defaultdict(list)
    for url in urls:
        if client_type(url).lists_versions and not split_query(url)[1]:
            folder, name = os.path.split(url)
            folders[folder].append(name)

    def listed(folder: str) -> dict[str, FileVersion]:
        try:
            # The folder may hold millions of other objects.
            start = os.path.commonprefix(folders[folder])  # noqa: RUF071
            entries = _entries(folder, start, len(folders[folder]) // _WORTH_A_LISTING)
        except (NoFilesError, PermissionError):
            return {}
        versions = {name: stated_version(info) for name, info in entries.items() if info["type"] == "file"}
        return {f"{folder}/{name}": FileVersion(entries[name]["size"], 0, 0, v) for name, v in versions.items() if v}

    crowded = [folder for folder, names in folders.items() if len(names) >= _WORTH_A_LISTING]
    return {url: found for each in together(listed, crowded) for url, found in each.items()}


def _matches(root: str, parts: list[str], names: Callable[[str, str], Listing]) -> Listing:
    """Everything under `root` whose path has these parts, by the rules of a local glob.

    fsspec's own globs enter hidden folders, and drop a folder whose listing fails.
    `names(folder, start)` lists the names in a folder, at least those that begin with `start`.
    """
    listed: dict[tuple[str, str], Listing] = {}

    def within(folders: list[str], part: str) -> Listing:
        start = _WILDCARD.split(part)[0]
        unlisted = [each for each in folders if (each, "") not in listed]
        listed.update(zip([(each, start) for each in unlisted], together(lambda each: names(each, start), unlisted)))
        return {
            os.path.join(folder, name): is_folder
            for folder in folders
            for name, is_folder in listed.get((folder, ""), listed.get((folder, start), {})).items()
            if fnmatch.fnmatchcase(name.removesuffix("/"), part) and (part[0] == "." or name[0] != ".")
        }

    found = {root: True}
    for number, part in enumerate(parts, 1):
        found = dict.fromkeys(folders := list(filter(found.get, found)), True)
        if part == "**":
            while folders:
                found |= (below := within(folders, "*"))
                folders = list(filter(below.get, below))
        elif part and (number == len(parts) or _WILDCARD.search(part)):
            found = within(folders, part)
        elif part:
            found = {os.path.join(folder, part): True for folder in folders}
    return found
