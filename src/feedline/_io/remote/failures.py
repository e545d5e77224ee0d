"""What a failed request means. Each store's client has exceptions of its own, and wraps others in them."""

from __future__ import annotations

import errno
import ftplib
import json
import ssl
from collections.abc import Iterator

from feedline.errors import FeedlineError, NoFilesError, RefusedError, StoreError

# S3 blames the client for these, though they mean that a request broke on its way or met another.
_TRANSIENT_CODES = ("RequestTimeout", "IncompleteBody", "BadDigest", "XAmzContentSHA256Mismatch", "OperationAborted")
_REFUSING_CODES = ("ExpiredToken", "InvalidToken", "TokenRefreshRequired")


def final_error(url: str, error: Exception, is_refusal: bool) -> FeedlineError | None:
    """The error to raise, or None if another attempt may succeed."""
    causes = list(_causes(error))
    status, code = answer_behind(error)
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
    if status in (401, 403, 407) or code in _REFUSING_CODES or is_refusal:
        return RefusedError(f"{url}: access was refused ({error})", "check your credentials")
    if status in (404, 410) or isinstance(error, FileNotFoundError | NotADirectoryError):
        return NoFilesError(f"{url} does not exist")
    mistaken = isinstance(error, ValueError | TypeError | NotImplementedError | ftplib.error_perm)
    invalid = "Validation" in type(error).__name__ or getattr(error, "errno", None) in (errno.EINVAL, errno.ENOSYS)
    return StoreError(f"{url}: {type(error).__name__}: {error}") if status >= 300 or mistaken or invalid else None


def answer_behind(error: BaseException) -> tuple[int, str]:
    """The HTTP status, or 0, and S3's name for the error."""
    return next(filter(None, map(_answer, _causes(error))), (0, ""))


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(8):  # A chain may be a ring.
        if error is None:
            return
        yield error
        # botocore keeps what it wraps among its arguments.
        error = error.__cause__ or getattr(error, "kwargs", {}).get("error")
        error = error if isinstance(error, BaseException) else None


def _answer(error: BaseException) -> tuple[int, str] | None:
    if isinstance(reply := getattr(error, "response", None), dict):
        return reply.get("ResponseMetadata", {}).get("HTTPStatusCode", 0), reply.get("Error", {}).get("Code", "")
    status = getattr(reply, "status_code", None) or getattr(error, "status", None) or getattr(error, "code", None)
    return (status, "") if isinstance(status, int) and 300 <= status < 600 else None
