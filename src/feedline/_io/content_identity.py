"""What a sidecar records of its file, by which it tells a faithful copy from a file that was rewritten."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from typing import Any

from feedline._io import index_cache
from feedline._io.disk_cache import hashed_name
from feedline._io.files import File, store_for
from feedline._io.index_file import crc32
from feedline._io.index_folder import samples
from feedline._io.store import FileVersion, changed_error

_PART_BYTES = 8 << 20
"""That in which the AWS CLI and boto3 upload."""


def identity_of(path: str, version: FileVersion) -> dict[str, Any]:
    """It reads the whole file."""
    settled = index_cache.settle([version])
    checksum, whole, parts = 0, hashlib.md5(usedforsecurity=False), []
    for part in _parts(path, version):
        checksum = crc32(part, checksum)
        whole.update(part)
        parts.append(hashlib.md5(part, usedforsecurity=False).digest())
    return {
        "size": version.size,
        "version": _stamp(path, version) if settled else None,
        "place": hashed_name(path),
        "samples": samples(path, version),
        "crc32": checksum,
        "md5": whole.hexdigest(),
        "parts": f"{hashlib.md5(b''.join(parts), usedforsecurity=False).hexdigest()}-{len(parts)}",
    }


def has_identity(path: str, version: FileVersion, identity: dict[str, Any]) -> bool:
    """It reads the whole of a local copy, but never of an object."""
    if version.size != identity["size"]:
        return False
    is_original = _stamp(path, version) == identity["version"]
    if not store_for(path).slow_requests:
        is_alike = samples(path, version) == identity["samples"]
        return bool(is_alike and (is_original or _checksum(path, version) == identity["crc32"]))
    if is_original:
        return True
    from feedline._io.remote.checksums import has_content

    if (stated := has_content(path, version, identity["md5"], identity["parts"])) is not None:
        return stated
    # The end has a gzip file's checksum, and a Parquet file's footer.
    was_replaced = hashed_name(path) == identity["place"]
    return not was_replaced and samples(path, version, only_last=True) == identity["samples"][-1:]


def _stamp(path: str, version: FileVersion) -> list[int]:
    # Machines that mount one file see the same times, but perhaps not the same inode.
    return [version.inode] if store_for(path).exact_versions else [version.mtime_ns, version.ctime_ns]


def _checksum(path: str, version: FileVersion) -> int:
    checksum = 0
    for part in _parts(path, version):
        checksum = crc32(part, checksum)
    return checksum


def _parts(path: str, version: FileVersion) -> Iterator[memoryview]:
    """Each lasts until the next is asked for."""
    buffer = memoryview(bytearray(min(_PART_BYTES, version.size)))
    with File(path) as file:
        if file.version != version:
            raise changed_error(path)
        while size := file.readinto(buffer):
            yield buffer[:size]
