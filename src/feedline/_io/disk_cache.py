"""Entries in the user's cache folder. They are plain bytes, never pickles, as other users may share the folder.

A missing, damaged or unwritable cache only costs time. Each entry ends in a checksum of its key and its content.
"""

from __future__ import annotations

import contextlib
import hashlib
import os

_CHECKSUM_BYTES = 32


def cache_folder() -> str:
    if chosen := os.environ.get("FEEDLINE_CACHE"):
        return os.path.expanduser(chosen)
    import platformdirs

    return platformdirs.user_cache_dir("feedline")


def hashed_name(name: str) -> str:
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:32]


def load(path: str, key: str) -> memoryview | None:
    with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
        return checked(file.readall(), key)
    return None


def checked(entry: bytes, key: str) -> memoryview | None:
    """The content of an entry, if it is sound and was saved under this key."""
    content = memoryview(entry)[:-_CHECKSUM_BYTES]
    return content if entry[-_CHECKSUM_BYTES:] == _checksum(key, content) else None


def save(path: str, key: str, *parts: bytes | memoryview) -> None:
    with contextlib.suppress(OSError):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
        # No temporary file, which a kill would leave for ever, and no fsync: the checksum exposes an incomplete entry.
        with open(path, "xb") as file:
            file.writelines([*parts, _checksum(key, *parts)])


def _checksum(key: str, *parts: bytes | memoryview) -> bytes:
    import zlib_ng.zlib_ng

    crc = 0
    for part in parts:
        crc = zlib_ng.zlib_ng.crc32(part, crc)
    return hashlib.sha256(os.fsencode(f"{key} {crc}")).digest()
