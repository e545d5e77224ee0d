"""Single attempts at what feedline asks of a store, through fsspec. Subclasses stand in where that hides faults."""

from __future__ import annotations

import ftplib
import hashlib
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, TypeAlias

import fsspec

from feedline._extras import require
from feedline._io.store import FileVersion, changed_error
from feedline.errors import FeedlineError, MissingExtraError, StoreError

Info: TypeAlias = Mapping[str, Any]
"""What fsspec says of an object: its "type", its "size", and whatever the store adds."""
Page: TypeAlias = tuple[list[tuple[str, Info]], str | None]
"""Names in a folder, and what to ask with for the next page."""
Retry: TypeAlias = Callable[[Callable[[], Any]], Any]

_VERSION_KEYS = (
    *("ETag", "etag", "generation", "blob_id", "xet_hash"),
    *("mtime", "last_modified", "LastModified", "Last-Modified", "modify", "modificationTime", "created"),
)
_SAMPLE_BYTES = 64 << 10
# Part of the version of an object that states none, so that no later run trusts what this one cached.
_THIS_RUN = os.urandom(8)
# Never emptied: a forked child that dropped its parent's clients would close the connections they share.
_systems: dict[int, Any] = {}


def stated_version(info: Info) -> int | None:
    stated = next((info[key] for key in _VERSION_KEYS if info.get(key)), None)
    return None if stated is None else _number(str(stated).encode())


def _number(version: bytes) -> int:
    return int.from_bytes(hashlib.sha256(version).digest()[:8], "little")


class Receiver:
    """Fills a buffer with an object's bytes from `start` on. What arrives before a failure stays in it."""

    def __init__(self, start: int, out: memoryview) -> None:
        self.start, self.stop, self._rest = start, start + len(out), out

    def add(self, part: bytes | memoryview) -> None:
        self._rest[: len(part)] = part
        self.start, self._rest = self.start + len(part), self._rest[len(part) :]

    def read_from(self, readinto: Callable[[memoryview], int]) -> None:
        while self._rest and (size := readinto(self._rest)):
            self.start, self._rest = self.start + size, self._rest[size:]


@dataclass(frozen=True)
class Link:
    """Where a bare GET gives an object, for at least `SECONDS`."""

    SECONDS: ClassVar[int] = 900
    url: str = field(repr=False)
    """It may be signed, so no message may show it."""
    certificates: str = ""
    """The file of those to trust, if not the system's."""
    timeout: float = 15


class Client:
    """Of one URL. fsspec keeps a file system for each set of options, and for each thread unless it is async."""

    uploads_whole = False
    """Whether an object appears only once its upload is complete."""
    lists_versions = False
    """Whether a listing states the same versions as `info`."""
    has_links = False
    _read_options: ClassVar[Info] = {}

    def __init__(self, url: str) -> None:
        self.url = url
        try:
            self.system, self.path = self._open()
        except MissingExtraError:
            raise
        except ImportError as error:
            raise MissingExtraError(f"{url} needs a package that is not installed: {error}") from error
        except ValueError as error:
            raise StoreError(f"{url} is not a URL that fsspec can open: {error}") from error
        if self.system.async_impl:
            _systems[id(self.system)] = self.system

    def _open(self) -> Any:
        return fsspec.core.url_to_fs(self.url)

    def _forget(self) -> None:
        self.system.invalidate_cache()

    @staticmethod
    def is_refusal(error: Exception) -> bool:
        """Whether an error that carries no HTTP status means that access was refused."""
        named = any(word in type(error).__name__ for word in ("Credential", "Authentication"))
        return named or isinstance(error, PermissionError)

    def reset(self) -> None:
        """After a failure. A file system that holds one connection does not open it again by itself."""
        if not self.system.async_impl:
            self.system.clear_instance_cache()

    def info(self) -> Info:
        self._forget()
        return self.system.info(self.path)  # type: ignore[no-any-return]

    def page(self, start: str, token: str | None) -> Page:
        """What lies directly in the folder. Names that do not begin with `start` may be left out."""
        self._forget()
        entries = []
        for each in self.system.ls(self.path, detail=True):
            if (name := each["name"]).strip("/") != str(self.path).strip("/"):
                entries.append(
                    (os.path.basename(name.rstrip("/")), {"type": "directory"} if name[-1:] == "/" else each)
                )
        return entries, None

    def file_version(self) -> FileVersion:
        """An object has no inode, so a digest of its version takes that place."""
        info = self.info()
        if info["type"] != "file" or info["size"] is None:
            raise FeedlineError(f"{self.url} is not a file of known size")
        if (version := stated_version(info)) is None:
            self.read(Receiver(0, memoryview(sample := bytearray(min(info["size"], _SAMPLE_BYTES)))), None)
            version = _number(_THIS_RUN + sample)
        return FileVersion(info["size"], 0, 0, version)

    def link(self) -> Link | None:
        """None unless a bare GET is known to mean the same as this client's, with the options that it has."""
        return None

    def read(self, into: Receiver, expected: FileVersion | None) -> None:
        if into.start < into.stop:
            self._download(into, expected)
        if into.start < into.stop:
            raise EOFError(f"the reply ended {into.stop - into.start} bytes early")

    def _download(self, into: Receiver, expected: FileVersion | None) -> None:
        """Add bytes, but only those of the expected version."""
        part = self.system.cat_file(self.path, start=into.start, end=into.stop, **self._read_options)
        self._check(expected)
        if len(part) > into.stop - into.start:
            raise StoreError(f"{self.url}: the server does not honour ranges")
        into.add(part)

    def _check(self, expected: FileVersion | None) -> None:
        if expected and self.file_version() != expected:
            raise changed_error(self.url)

    def upload(self, local: str, retry: Retry, at_once: int) -> None:
        """`retry` repeats a request. At most `at_once` parts are in flight."""
        # On S3 and GCS this would make the bucket.
        if not self.uploads_whole:
            retry(lambda: self.system.makedirs(os.path.dirname(self.path), exist_ok=True))
        retry(lambda: self.system.put_file(local, self.path))

    def copy_from(self, source: Client, retry: Retry) -> None:
        retry(lambda: self.system.cp_file(source.path, self.path))

    def remove(self) -> None:
        self.system.rm_file(self.path)


class GcsClient(Client):
    uploads_whole = True

    def _open(self) -> Any:
        require("gcsfs", self.url)
        return fsspec.core.url_to_fs(self.url, use_listings_cache=False)

    @staticmethod
    def is_refusal(error: Exception) -> bool:
        # For the status 403, gcsfs raises a bare OSError.
        return Client.is_refusal(error) or (type(error) is OSError and error.errno is None)


class HubClient(Client):
    """The Hugging Face Hub limits calls to its API, so that a repository exists is asked only once."""

    lists_versions = True
    _read_options: ClassVar[Info] = {"cache_type": "none"}  # By default it reads some megabytes more.

    def _forget(self) -> None:
        self.system.dircache.clear()


class FtpClient(Client):
    def _open(self) -> Any:
        try:
            system, path = super()._open()
        except ftplib.error_perm as error:  # Opening does nothing but log in.
            raise PermissionError(str(error)) from error
        # fsspec takes a busy server's answer for an empty folder, and so for a missing file, but lets an OSError by.
        system.ftp.mlsd = partial(_entries_or_failure, system.ftp)
        return system, path


def _entries_or_failure(connection: ftplib.FTP, path: str) -> list[tuple[str, dict[str, str]]]:
    try:
        return list(ftplib.FTP.mlsd(connection, path))
    except ftplib.error_temp as error:
        raise ConnectionError(str(error)) from error
