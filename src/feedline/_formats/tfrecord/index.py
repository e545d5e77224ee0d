"""Where each record of a TFRecord file starts."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from feedline._columns.column import Array
from feedline._core import framing
from feedline._formats.tfrecord.damage import BAD_PAYLOAD, FRAME_BYTES, HEADER_BYTES, Problem, damage_error
from feedline._formats.tfrecord.read_buffer import ReadBuffer
from feedline._formats.tfrecord.scanner import Damage, scan_file
from feedline._io import files, index_cache
from feedline._io.file_names import INDEX_SUFFIXES
from feedline._io.limits import LARGEST_RECORD
from feedline._io.paths import suffixed
from feedline.errors import FeedlineError

# With records smaller than this, reading the whole file is as quick as reading only their headers.
_LARGE_RECORD = 16 << 10


class Index(NamedTuple):
    bounds: Array
    """Record i, frame included, lies from bounds[i] to bounds[i + 1]."""
    damage: dict[int, Problem]
    """What is wrong with some records, in rising order."""


def load_index(path: str, version: files.FileVersion, compression: str | None, *, verify: bool) -> Index:
    """The index from the cache, or built now. Only with `verify` does it list damage inside payloads."""

    def build() -> index_cache.Entry:
        bounds = None if verify else _from_headers(path, compression)
        index = _by_scanning(path, compression, verify) if bounds is None else Index(bounds, {})
        return index.bounds, list(index.damage.items())

    bounds, damage = index_cache.cached(path, version, _kind(compression, verify), build)
    return Index(bounds, {record: Problem(*problem) for record, problem in damage})


def forget_index(path: str, compression: str | None) -> None:
    """For one that was taken from a sidecar, and has proved wrong."""
    index_cache.forget(path, _kind(compression, verify=False))


def _kind(compression: str | None, verify: bool) -> str:
    return f"tfrecord 2 {compression} {verify}"


def count_records(path: str, version: files.FileVersion, compression: str | None, *, skips_damage: bool) -> int:
    """For a file that cannot seek, where an index would be of no use and could be far larger than the file."""

    def build() -> index_cache.Entry:
        count = 0
        for found in scan_file(path, compression):
            if not isinstance(found, Damage):
                damaged = framing.verify(found.data, found.starts, found.sizes) if skips_damage else ()
                count += len(found.starts) - len(damaged)
            elif not skips_damage:
                raise damage_error(path, found.record, found.offset, found.problem)
        return np.array([count]), None

    return int(index_cache.cached(path, version, f"tfrecord count 1 {compression} {skips_damage}", build)[0][0])


def _by_scanning(path: str, compression: str | None, verify: bool) -> Index:
    ends, damage = [np.zeros(1, np.int64)], {}
    for found in scan_file(path, compression):
        if isinstance(found, Damage):
            ends.append(np.array([found.end]))
            damage[found.record] = found.problem
            continue
        ends.append(found.starts + found.sizes + (found.offset + FRAME_BYTES - HEADER_BYTES))
        for row in framing.verify(found.data, found.starts, found.sizes) if verify else ():
            damage[found.record + row] = BAD_PAYLOAD
    return Index(np.concatenate(ends), damage)


def _from_headers(path: str, compression: str | None) -> Array | None:
    """The bounds of a sound, plain file of large records, found without reading their payloads."""
    with files.File(path) as file:
        if ReadBuffer(file, compression).codec:
            return None
        for suffix in INDEX_SUFFIXES:
            if (listed := _from_sidecar(file, suffixed(path, suffix))) is not None:
                return listed
        bounds = [0]
        while bounds[-1] < file.size:
            length = framing.stated_length(file.read_at(bounds[-1], HEADER_BYTES))
            if length is None or length > LARGEST_RECORD or bounds[-1] < (len(bounds) - 32) * _LARGE_RECORD:
                return None
            bounds.append(bounds[-1] + length + FRAME_BYTES)
        return np.array(bounds) if bounds[-1] == file.size else None


def _from_sidecar(file: files.File, sidecar: str) -> Array | None:
    """The bounds in a text index ("offset size" on each line), if every header in the file agrees with it.

    To check them all would be to download an object, so there the first must agree, and the rest when they are read.
    """
    slow = files.store_for(file.path).slow_requests
    try:
        with files.File(sidecar) as text:
            # A line takes some 16 bytes.
            if not 0 < text.size <= (file.size * 2 if slow else file.size * 16 // _LARGE_RECORD):
                return None
            offsets, sizes = np.array(text.readall().split(), np.int64).reshape(-1, 2).T.copy()
    except (OSError, FeedlineError, ValueError, OverflowError):
        return None
    bounds = np.append(offsets, file.size)
    if bounds[0] or (offsets < 0).any() or (sizes < FRAME_BYTES).any() or (np.diff(bounds) != sizes).any():
        return None
    if sizes.max() > LARGEST_RECORD + FRAME_BYTES:
        return None
    if slow:
        return bounds if framing.stated_length(file.read_at(0, HEADER_BYTES)) == sizes[0] - FRAME_BYTES else None
    snapshot = files.Snapshot([file.path], [file.version])
    data, starts = snapshot.gather(np.zeros_like(offsets), offsets, np.full_like(offsets, HEADER_BYTES))
    return None if misframed(data, starts, sizes) else bounds


def misframed(data: Array, starts: Array, sizes: Array) -> set[int]:
    """The records, frames included, whose headers are damaged or state another size."""
    view, records = data.data, enumerate(zip(starts.tolist(), (sizes - FRAME_BYTES).tolist()))
    return {row for row, (at, size) in records if framing.stated_length(view[at : at + HEADER_BYTES]) != size}
