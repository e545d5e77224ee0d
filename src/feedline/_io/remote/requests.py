"""Requests to an object store. Each is retried for a bounded time, and fails with an error that names its URL."""

from __future__ import annotations

import errno
import ftplib
import json
import random
import ssl
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from feedline._io.remote import direct
from feedline._io.remote.client import Client, FtpClient, GcsClient, HubClient, Receiver
from feedline._io.remote.s3 import S3Client
from feedline._io.remote.web import WebClient
from feedline._io.store import FileVersion, changed_error, deleted_error
from feedline.errors import FeedlineError, NoFilesError, RefusedError, StoreError

_Result = TypeVar("_Result")

_CLIENTS = {"s3": S3Client, "gs": GcsClient, "hf": HubClient, "ftp": FtpClient, "http": WebClient, "https": WebClient}
_ATTEMPTS, _FIRST_PAUSE, _PATIENCE = 8, 0.1, 60.0
# S3 blames the client for these, though they mean that a request broke on its way or met another.
_TRANSIENT_CODES = ("RequestTimeout", "IncompleteBody", "BadDigest", "XAmzContentSHA256Mismatch", "OperationAborted")
_REFUSING_CODES = ("ExpiredToken", "InvalidToken", "TokenRefreshRequired")


def client_type(url: str) -> type[Client]:
    return _CLIENTS.get(url.partition("://")[0], Client)


def retry(url: str, action: Callable[[], _Result], progress: Callable[[], int] = int) -> _Result:
    """Until `action` has failed too often, or has kept failing for too long, without `progress` rising."""
    failures, since, reached = 0, 0.0, progress()
    while True:
        try:
            return action()
        except FeedlineError:
            raise
        except Exception as error:
            if final := _final_error(url, error):
                raise final from error
            if not failures or progress() > reached:
                failures, since, reached = 0, time.monotonic(), progress()
            failures += 1
            if failures == _ATTEMPTS or time.monotonic() - since > _PATIENCE:
                last = f"{type(error).__name__}: {error}"
                raise StoreError(f"{url}: gave up after {failures} attempts; the last gave {last}") from error
        # The jitter keeps ranks from returning together, and leaves the user's random state alone.
        time.sleep(_FIRST_PAUSE * 2 ** (failures - 1) * random.SystemRandom().uniform(0.5, 1))


def request(url: str, action: Callable[[Client], _Result], progress: Callable[[], int] = int) -> _Result:
    def attempt() -> _Result:
        client = client_type(url)(url)
        try:
            return action(client)
        except Exception as error:
            if not isinstance(error, FeedlineError | FileNotFoundError):
                client.reset()
            raise

    return retry(url, attempt, progress)


def unless_missing(action: Callable[[], _Result]) -> _Result | None:
    """None if the object or the prefix does not exist. A missing bucket is still an error."""
    try:
        return action()
    except NoFilesError as error:
        if _answer_behind(error)[1] == "NoSuchBucket":
            raise
        return None


def download(url: str, expected: FileVersion, start: int, out: memoryview) -> None:
    """Fill `out` from that version. A read that breaks or is short goes on from the byte where it ended."""
    direct.download(client_type(url), url, expected, into := Receiver(start, out))
    if into.start == into.stop:
        return
    try:
        request(url, lambda client: client.read(into, expected), lambda: into.start)
    except NoFilesError as error:
        raise deleted_error(url) from error
    except StoreError as error:
        if _answer_behind(error)[0] == 416:  # The range lies past the end.
            raise changed_error(url) from error
        raise


def _final_error(url: str, error: Exception) -> FeedlineError | None:
    """The error to raise, or None if another attempt may succeed. Each client wraps failures in types of its own."""
    causes = list(_causes(error))
    status, code = _answer_behind(error)
    if code == "NoSuchBucket":
        return NoFilesError(f"{url} does not exist ({error})")
    if unverified := [each for each in causes if isinstance(each, ssl.SSLCertVerificationError)]:
        return StoreError(f"{url}: {unverified[0]}", "to trust the server, name its certificate in SSL_CERT_FILE")
    if code in _TRANSIENT_CODES or status in (408, 425, 429) or (status >= 500 and status != 501):
        return None
    # aiohttp gives the status 400 to a reply that is cut short or garbled.
    if any(type(each).__module__ == "aiohttp.http_exceptions" for each in causes):
        return None
    # The errno of an SSLError is OpenSSL's, in which 1 is not EPERM.
    if any(isinstance(each, ssl.SSLError | json.JSONDecodeError | ftplib.error_temp) for each in causes):
        return None
    if status in (401, 403, 407) or code in _REFUSING_CODES or client_type(url).is_refusal(error):
        return RefusedError(f"{url}: access was refused ({error})", "check your credentials")
    if status in (404, 410) or isinstance(error, FileNotFoundError | NotADirectoryError):
        return NoFilesError(f"{url} does not exist")
    mistaken = isinstance(error, ValueError | TypeError | NotImplementedError | ftplib.error_perm)
    invalid = "Validation" in type(error).__name__ or getattr(error, "errno", None) in (errno.EINVAL, errno.ENOSYS)
    return StoreError(f"{url}: {type(error).__name__}: {error}") if status >= 300 or mistaken or invalid else None


def _answer_behind(error: BaseException) -> tuple[int, str]:
    """The HTTP status, or 0, and S3's name for the error."""
    for each in _causes(error):
        if isinstance(reply := getattr(each, "response", None), dict):
            return reply.get("ResponseMetadata", {}).get("HTTPStatusCode", 0), reply.get("Error", {}).get("Code", "")
        status = getattr(reply, "status_code", None) or getattr(each, "status", None) or getattr(each, "code", None)
        if isinstance(status, int) and 300 <= status < 600:
            return status, ""
    return 0, ""


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(8):  # A chain may be a ring.
        if error is None:
            return
        yield error
        # botocore keeps what it wraps among its arguments.
        error = error.__cause__ or getattr(error, "kwargs", {}).get("error")
        error = error if isinstance(error, BaseException) else None
