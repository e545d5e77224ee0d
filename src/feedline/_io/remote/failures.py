"""What a failed request means. Each store's client has exceptions of its own, and wraps others in them."""

from __future__ import annotations

import errno
import ftplib
import json
import ssl
from collections.abc import Iterator

from feedline.errors import FeedlineError, NoFilesError, RefusedError, StoreError

# S3 blames the client for these, though they mean that a request broke on its way or met another.
_PASSING_CODES = ("RequestTimeout", "IncompleteBody", "BadDigest", "XAmzContentSHA256Mismatch", "OperationAborted")
_REFUSING_CODES = ("ExpiredToken", "InvalidToken", "TokenRefreshRequired")
_REFUSING_NAMES = ("Credential", "Authentication")


class NoBucketError(NoFilesError):
    """Not only the object is missing."""


def lasting(url: str, error: Exception) -> FeedlineError | None:
    """The error to raise, or None if another attempt may succeed."""
    causes = list(_causes(error))
    status, code = next(filter(None, map(_answer, causes)), (0, ""))
    if code == "NoSuchBucket":
        return NoBucketError(f"{url} does not exist ({error})")
    if unverified := [each for each in causes if isinstance(each, ssl.SSLCertVerificationError)]:
        return StoreError(f"{url}: {unverified[0]}; to trust the server, name its certificate in SSL_CERT_FILE")
    if code in _PASSING_CODES or status in (408, 425, 429) or (status >= 500 and status != 501):
        return None
    # aiohttp gives the status 400 to a reply that is cut short or garbled.
    if any(type(each).__module__ == "aiohttp.http_exceptions" for each in causes):
        return None
    # The errno of an SSLError is OpenSSL's, in which 1 is not EPERM.
    if any(isinstance(each, ssl.SSLError | json.JSONDecodeError | ftplib.error_temp) for each in causes):
        return None
    if status in (401, 403, 407) or code in _REFUSING_CODES or _is_refusal(error):
        return RefusedError(f"{url}: access was refused ({error}); check your credentials")
    if status in (404, 410) or isinstance(error, FileNotFoundError | NotADirectoryError):
        return NoFilesError(f"{url} does not exist")
    mistaken = isinstance(error, ValueError | TypeError | NotImplementedError | ftplib.error_perm)
    invalid = "Validation" in type(error).__name__ or getattr(error, "errno", None) in (errno.EINVAL, errno.ENOSYS)
    return StoreError(f"{url}: {type(error).__name__}: {error}") if status >= 300 or mistaken or invalid else None


def status_of(error: BaseException) -> int:
    """The HTTP status behind an error, or 0."""
    return next(filter(None, map(_answer, _causes(error))), (0, ""))[0]


def _is_refusal(error: Exception) -> bool:
    named = any(name in type(error).__name__ for name in _REFUSING_NAMES)
    # FTP and GCS tell only by the text.
    return named or isinstance(error, PermissionError) or str(error).startswith(("530 ", "Forbidden"))


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(8):  # A chain may be a ring.
        if error is None:
            return
        yield error
        # botocore keeps what it wraps among its arguments.
        error = error.__cause__ or getattr(error, "kwargs", {}).get("error")
        error = error if isinstance(error, BaseException) else None


def _answer(error: BaseException) -> tuple[int, str] | None:
    """The HTTP status, and S3's name for the error."""
    if isinstance(reply := getattr(error, "response", None), dict):
        return reply.get("ResponseMetadata", {}).get("HTTPStatusCode", 0), reply.get("Error", {}).get("Code", "")
    status = getattr(reply, "status_code", None) or getattr(error, "status", None) or getattr(error, "code", None)
    return (status, "") if isinstance(status, int) and 300 <= status < 600 else None
