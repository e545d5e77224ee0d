"""Digests that tell whether files are still those of a saved state. They are the same in every process.

Data within a budget is read whole, and larger data in evenly spread samples. Sizes alone decide which. Saved states
hold the results, so a change to any number here would refuse them all.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import Any

from zlib_ng.zlib_ng import crc32

from feedline._io import index_cache, index_store
from feedline._io.files import file_versions, store_for
from feedline._io.parallel import for_each_file
from feedline._io.store import FileVersion, together

BUDGET, WINDOW = 1 << 30, 128 << 10
_SLOW_BUDGET, _SLOW_WINDOW, _LEAST_SLOW_STRIDE = 8 << 20, 16 << 10, 2
_WORTH_STORING = 4 << 20

_known: dict[tuple[str, int], tuple[FileVersion, str]] = {}


def stride_for(cost: int, budget: int) -> int:
    """One window in this many is read. As a power of two, it seldom changes for all files when one of them does."""
    return 1 << (max(cost - 1, 0) // budget).bit_length()


def window_starts(size: int, window: int, stride: int) -> Sequence[int]:
    """Where the windows start. The first, a middle one and the last are always among them."""
    count = max(-(-size // (window * stride)), 3)
    if count * window >= size:
        return range(0, size, window)
    return [(size - window) * number // (count - 1) for number in range(count)]


def chained_crc(parts: Iterable[Any]) -> int:
    checksum = 0
    for part in parts:
        checksum = crc32(part, checksum)
    return checksum


def file_digests(paths: Sequence[str]) -> list[str]:
    """Where requests are slow the samples are thinner, so a copy from there to a disk has another digest."""
    versions = file_versions(paths)
    total = sum(version.size for version in versions)
    if not any(store_for(path).slow_requests for path in paths):
        return for_each_file(lambda each: _file_digest(stride_for(total, BUDGET), *each), zip(paths, versions))
    stride = max(stride_for(total, _SLOW_BUDGET), _LEAST_SLOW_STRIDE)
    return together(lambda each: _file_digest(stride, *each), zip(paths, versions))


def folder_digest(folder: str, files: Sequence[str]) -> str:
    """Of the content of files that are a row each, and so may be too many to open."""
    found = {}
    for number in window_starts(len(files), 1, stride_for(len(files), BUDGET // WINDOW)):
        path = os.path.join(folder, files[number])
        if os.path.isfile(path) and os.access(path, os.R_OK):  # The others fail at their rows.
            found[number] = path
    return f"{crc32(ascii(dict(zip(found, file_digests(list(found.values()))))).encode()):08x}"


def _file_digest(stride: int, path: str, version: FileVersion) -> str:
    if (known := _known.get((path, stride))) and known[0] == version:
        return known[1]
    store, settled = store_for(path), index_cache.settle([version])
    window = _SLOW_WINDOW if store.slow_requests else WINDOW

    def build() -> str:
        checksum = chained_crc(store.read_ranges(path, version, window_starts(version.size, window, stride), window))
        return f"{version.size}:{checksum:08x}"

    is_costly = store.slow_requests or version.size // stride >= _WORTH_STORING
    digest = index_store.cached_value(path, version, f"digest 1 {stride}", build) if is_costly else build()
    if settled:
        _known[path, stride] = version, digest
    return digest
