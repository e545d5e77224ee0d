"""Requests to an object store. Each is retried for a bounded time, and fails with an error that names its URL."""

from __future__ import annotations

import contextlib
import os
import random
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from feedline._io.files import FileVersion, changed_error, deleted_error, split_query
from feedline._io.remote import patterns
from feedline._io.remote.client import Client, FtpClient, GcsClient, HubClient, Info, stated_version
from feedline._io.remote.concurrency import together
from feedline._io.remote.failures import NoBucketError, lasting, status_of
from feedline._io.remote.s3 import S3Client
from feedline._io.remote.web import WebClient
from feedline.errors import FeedlineError, MissingExtraError, NoFilesError, StoreError

__all__ = ["StoreError", "together"]

_Result = TypeVar("_Result")

_CLIENTS = {"s3": S3Client, "gs": GcsClient, "hf": HubClient, "ftp": FtpClient, "http": WebClient, "https": WebClient}
_ATTEMPTS, _FIRST_PAUSE, _PATIENCE = 8, 0.1, 60.0
_WORTH_A_LISTING = 16
_HADOOP_MARKER = "_$folder$"


def _client(url: str) -> type[Client]:
    return _CLIENTS.get(url.partition("://")[0], Client)


def _retry(url: str, action: Callable[[], _Result], progress: Callable[[], int] = int) -> _Result:
    """Until `action` has failed too often, or has kept failing for too long, without `progress` rising."""
    failures, since, reached = 0, 0.0, progress()
    while True:
        try:
            return action()
        except (FeedlineError, MissingExtraError):
            raise
        except Exception as error:
            if final := lasting(url, error):
                raise final from error
            if not failures or progress() > reached:
                failures, since, reached = 0, time.monotonic(), progress()
            failures += 1
            if failures == _ATTEMPTS or time.monotonic() - since > _PATIENCE:
                last = f"{type(error).__name__}: {error}"
                raise StoreError(f"{url}: gave up after {failures} attempts; the last gave {last}") from error
        # The jitter keeps ranks from returning together, and leaves the user's random state alone.
        time.sleep(_FIRST_PAUSE * 2 ** (failures - 1) * random.SystemRandom().uniform(0.5, 1))


def _request(url: str, action: Callable[[Client], _Result], progress: Callable[[], int] = int) -> _Result:
    def attempt() -> _Result:
        client = _client(url)(url)
        try:
            return action(client)
        except Exception as error:
            if not isinstance(error, FeedlineError | FileNotFoundError):
                client.reset()
            raise

    return _retry(url, attempt, progress)


def kind(url: str) -> str | None:
    """Whether it is a "file", a "directory" or nothing."""
    try:
        info = _request(url, lambda client: client.info())
    except NoBucketError:
        raise
    except NoFilesError:
        return None
    return "directory" if info["type"] == "file" and info["size"] == 0 and _marks_folder(url) else str(info["type"])


def _marks_folder(url: str) -> bool:
    """Some tools make an empty object to stand for a folder, with no final slash."""
    if _client(url) is WebClient or split_query(url)[1]:
        return False
    try:
        return bool(_request(url, lambda client: client.page("", None))[0])
    except (NoFilesError, PermissionError):  # One may be allowed to read and not to list.
        return False


def _entries(folder: str, start: str = "", most_pages: int = sys.maxsize) -> dict[str, Info]:
    """By name. A folder that shares its name with an object that has content ends in a slash."""
    found: list[tuple[str, Info]] = []
    token = None
    for _ in range(most_pages):
        page, token = _request(folder, lambda client: client.page(start, token))  # noqa: B023
        found += [(name, info) for name, info in page if name and not name.endswith(_HADOOP_MARKER)]
        if not token:
            break
    entries = {name: info for name, info in found if info["type"] != "directory"}
    for name, info in found:
        if info["type"] == "directory":
            entries[name + "/" * bool(entries.get(name, {}).get("size"))] = info
    return entries


def listing(folder: str) -> dict[str, str]:
    """The URL and the kind of everything directly under a prefix."""
    base, query = split_query(folder)
    return {patterns.child(base, name) + query: info["type"] for name, info in _entries(folder).items()}


def matching(pattern: str) -> dict[str, str]:
    """The URL and the kind of everything that matches a glob."""
    base, query = split_query(pattern)
    protocol, _, path = base.partition("://")
    root, parts = f"{protocol}://", path.split("/")
    if len(parts) > 1 and (not parts[0] or ":" in parts[0] or "@" in parts[0]):  # No pattern, whatever it holds.
        root += parts.pop(0) + "/"

    def names(folder: str, start: str) -> dict[str, str]:
        try:
            return {name: info["type"] for name, info in _entries(folder + query, start).items()}
        except NoBucketError:
            raise
        except NoFilesError:
            return {}

    return {url + query: kind for url, kind in patterns.matches(root, parts, names).items()}


def file_version(url: str) -> FileVersion:
    return _request(url, lambda client: client.file_version())


def listed_versions(urls: Sequence[str]) -> dict[str, FileVersion]:
    """Of those that share a folder with many others, for which a listing takes far fewer requests."""
    folders = defaultdict(list)
    for url in urls:
        if _client(url).lists_versions and not split_query(url)[1]:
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


def read(url: str, expected: FileVersion, start: int, stop: int) -> bytearray:
    """Exactly these bytes of that version. A read that breaks or is short goes on from the byte where it ended."""
    data = bytearray()
    try:
        _request(url, lambda client: client.read(data, expected, start, stop), data.__len__)
    except NoFilesError as error:
        raise deleted_error(url) from error
    except StoreError as error:
        if status_of(error) == 416:  # The range lies past the end.
            raise changed_error(url) from error
        raise
    return data


def uploads_whole(url: str) -> bool:
    return _client(url).uploads_whole


def upload(local: str, url: str, at_once: int = 1) -> None:
    """With at most `at_once` parts in memory."""
    _request(url, lambda client: client.upload(local, partial(_retry, url), at_once))


def move(source: str, destination: str) -> None:
    """In two steps, each of which is safe to repeat."""
    _request(destination, lambda client: client.copy_from(type(client)(source), partial(_retry, source)))
    remove(source)


def remove(url: str) -> None:
    with contextlib.suppress(NoFilesError):
        _request(url, lambda client: client.remove())
