"""Requests to an object store. Each is retried for a bounded time, and fails with an error that names its URL."""

from __future__ import annotations

import contextlib
import errno
import hashlib
import os
import random
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import fsspec

from feedline._extras import MissingExtraError, require
from feedline._formats.files import NoFilesError, Signature, changed_error
from feedline.errors import FeedlineError

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_EXTRAS = {"s3": "s3fs", "gs": "gcsfs"}
_VERSION_KEYS = ("ETag", "etag", "generation", "mtime", "last_modified", "LastModified", "Last-Modified", "created")
_ATTEMPTS, _FIRST_PAUSE, _PATIENCE = 8, 0.1, 60.0
_AT_ONCE = 8
# Stands for the version of an object that has none, so that no later run trusts what this one cached.
_THIS_RUN = os.urandom(8).hex()
# Never emptied: a forked child that dropped its parent's clients would close the connections they share.
_clients: dict[int, Any] = {}


class StoreError(FeedlineError, OSError):
    """A store refuses a request, or does not answer."""

    errno = errno.EIO  # By this, readers tell it from damage.


def _extra(url: str) -> str | None:
    return _EXTRAS.get(url.partition("://")[0])


def _is_s3(url: str) -> bool:
    return _extra(url) == _EXTRAS["s3"]


def _connect(url: str, attempts: int = 1) -> tuple[Any, str]:
    """The file system and the path in it. fsspec keeps one client for each process and set of options."""
    options: dict[str, Any] = {}
    if extra := _extra(url):
        require(extra, url)
        options["use_listings_cache"] = False
    if _is_s3(url):
        # botocore's and s3fs's retries would multiply with ours.
        configured = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
        options["config_kwargs"] = {"retries": {"total_max_attempts": attempts}, **configured}
    try:
        system, path = fsspec.core.url_to_fs(url, **options)
    except ImportError as error:
        raise MissingExtraError(f"{url} needs a package that is not installed: {error}") from error
    except ValueError as error:
        raise StoreError(f"{url} is not a URL that fsspec can open: {error}") from error
    if _is_s3(url):
        system.retries = 1
    if not extra:
        system.invalidate_cache()
    if system.async_impl:
        _clients[id(system)] = system
    return system, path


def _request(
    url: str, action: Callable[[Any, str], _Result], progress: Callable[[], int] = int, *, attempts: int = 1
) -> _Result:
    """Retry until `action` has failed too often, or for too long, without `progress` rising."""
    system, path = _connect(url, attempts)
    failures, since, reached = 0, time.monotonic(), progress()
    while True:
        try:
            return action(system, path)
        except FeedlineError:
            raise
        except FileNotFoundError as error:
            raise NoFilesError(f"{url} does not exist" + f" ({error})" * ("bucket does" in str(error))) from error
        except Exception as error:  # Each store's client has exceptions of its own.
            if isinstance(error, PermissionError) or "Credential" in type(error).__name__:
                raise StoreError(f"{url}: access was refused ({error}); check your credentials") from error
            if _is_lasting(error):
                raise StoreError(f"{url}: {type(error).__name__}: {error}") from error
            if progress() > reached:
                failures, since, reached = 0, time.monotonic(), progress()
            failures += 1
            if failures == _ATTEMPTS or time.monotonic() - since > _PATIENCE:
                last = f"{type(error).__name__}: {error}"
                raise StoreError(f"{url}: gave up after {failures} attempts; the last gave {last}") from error
        # The jitter keeps ranks from returning together, and leaves the user's random state alone.
        time.sleep(_FIRST_PAUSE * 2 ** (failures - 1) * random.SystemRandom().uniform(0.5, 1))


def _is_lasting(error: Exception) -> bool:
    mistaken = isinstance(error, ValueError | TypeError | NotImplementedError) or "Validation" in type(error).__name__
    return mistaken or getattr(error, "errno", None) in (errno.EINVAL, errno.EPERM, errno.ENOSYS)


def together(function: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    """The results in order, with several requests in flight."""
    if len(items := list(items)) < 2:
        return list(map(function, items))
    with ThreadPoolExecutor(_AT_ONCE, "feedline-store") as pool:
        return list(pool.map(function, items))


def kind(url: str) -> str | None:
    """Whether it is a "file", a "directory" or nothing."""
    try:
        return str(_request(url, lambda system, path: system.info(path))["type"])
    except NoFilesError as error:
        if "bucket does" in str(error.__cause__):
            raise
        return None


def listing(folder: str) -> dict[str, str]:
    """The URL and the kind of everything directly under a prefix."""
    entries = _request(folder, lambda system, path: system.ls(path, detail=True))
    found = {_url_like(folder, entry["name"]): entry["type"] for entry in entries}
    # Consoles make an empty object to stand for the folder itself.
    return {url: kind for url, kind in found.items() if url != folder.rstrip("/")}


def matching(pattern: str) -> dict[str, str]:
    """The URL and the kind of everything that matches a glob."""
    entries = _request(pattern, lambda system, path: system.glob(path, detail=True))
    return {
        _url_like(pattern, name): "directory" if name.endswith("/") else entry["type"]
        for name, entry in entries.items()
    }


def _url_like(model: str, name: str) -> str:
    protocol, _, rest = model.partition("://")
    return (name if "://" in name else f"{protocol}://{'/' * rest.startswith('/')}{name.lstrip('/')}").rstrip("/")


def signature(url: str) -> Signature:
    """An object has no inode, so a digest of its version takes that place."""
    info = _request(url, lambda system, path: system.info(path))
    if info["type"] != "file" or info["size"] is None:
        raise FeedlineError(f"{url} is not a file of known size")
    return Signature(info["size"], 0, 0, _version(info))


def _version(info: dict[str, Any]) -> int:
    stated = next((info[key] for key in _VERSION_KEYS if info.get(key)), _THIS_RUN)
    return int.from_bytes(hashlib.sha256(str(stated).encode()).digest()[:8], "little")


def read(url: str, expected: Signature, start: int, stop: int) -> bytearray:
    """Exactly these bytes of that version. A read that breaks or is short goes on from the byte where it ended."""
    data = bytearray()

    async def stream(system: Any, path: str) -> None:
        # s3fs's own `cat_file` starts a broken range again, and does not tell which version answered.
        bucket, key, _ = system.split_path(path)
        wanted = f"{start + len(data)}-{stop - 1}"
        reply = await system._call_s3("get_object", system.req_kw, Bucket=bucket, Key=key, Range=f"bytes={wanted}")
        with contextlib.closing(reply["Body"]) as body:
            if _version(reply) != expected.inode:
                raise changed_error(url)
            if not reply.get("ContentRange", "bytes 0-").startswith(f"bytes {start + len(data)}-"):
                raise StoreError(f"{url}: the server does not honour ranges")
            while missing := stop - start - len(data):
                if not (part := await body.read(missing)):
                    break
                data.extend(part)

    def attempt(system: Any, path: str) -> None:
        if _is_s3(url):
            fsspec.asyn.sync(system.loop, stream, system, path)
        else:
            data.extend(system.cat_file(path, start=start + len(data), end=stop))
            if _version(system.info(path)) != expected.inode:
                raise changed_error(url)
        if len(data) > stop - start:
            raise StoreError(f"{url}: the server does not honour ranges")
        if len(data) < stop - start:
            raise EOFError(f"the reply ended at byte {start + len(data)}")

    try:
        _request(url, attempt, data.__len__)
    except NoFilesError as error:
        raise changed_error(url) from error
    except StoreError as error:
        if "InvalidRange" in str(error.__cause__ and error.__cause__.__cause__):
            raise changed_error(url) from error
        raise
    return data


def uploads_whole(url: str) -> bool:
    """Whether an object appears only once its upload is complete."""
    return _extra(url) is not None


def upload(local: str, url: str) -> None:
    def put(system: Any, path: str) -> None:
        # On S3 and GCS this would make the bucket.
        if not uploads_whole(url):
            system.makedirs(os.path.dirname(path), exist_ok=True)
        system.put_file(local, path)

    # The client repeats one part of a large upload, where we could only repeat it all.
    _request(url, put, attempts=3)


def move(source: str, destination: str) -> None:
    """In two steps, each of which is safe to repeat."""
    _, target = _connect(destination)
    _request(source, lambda system, path: system.cp_file(path, target))
    remove(source)


def remove(url: str) -> None:
    with contextlib.suppress(NoFilesError):
        _request(url, lambda system, path: system.rm_file(path))
