"""Requests to an object store. Each is retried for a bounded time, and fails with an error that names its URL."""

from __future__ import annotations

import random
import time
from collections.abc import Callable
from typing import TypeVar

from feedline._io.remote.client import Client, FtpClient, GcsClient, HubClient
from feedline._io.remote.failures import answer_behind, final_error
from feedline._io.remote.s3 import S3Client
from feedline._io.remote.web import WebClient
from feedline._io.versions import FileVersion, changed_error, deleted_error
from feedline.errors import FeedlineError, NoFilesError, StoreError

_Result = TypeVar("_Result")

_CLIENTS = {"s3": S3Client, "gs": GcsClient, "hf": HubClient, "ftp": FtpClient, "http": WebClient, "https": WebClient}
_ATTEMPTS, _FIRST_PAUSE, _PATIENCE = 8, 0.1, 60.0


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
            if final := final_error(url, error, client_type(url).is_refusal(error)):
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
        if answer_behind(error)[1] == "NoSuchBucket":
            raise
        return None


def download(url: str, expected: FileVersion, start: int, stop: int) -> bytearray:
    """Exactly these bytes of that version. A read that breaks or is short goes on from the byte where it ended."""
    data = bytearray()
    try:
        request(url, lambda client: client.read(data, expected, start, stop), data.__len__)
    except NoFilesError as error:
        raise deleted_error(url) from error
    except StoreError as error:
        if answer_behind(error)[0] == 416:  # The range lies past the end.
            raise changed_error(url) from error
        raise
    return data
