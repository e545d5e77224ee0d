"""The indexes of many tiny files as one, as a lock and a cache entry for each would cost more than building it."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline._columns.column import Array
from feedline._io.files import File, store_for
from feedline._io.index_body import Body
from feedline._io.index_file import Index, crc32
from feedline._io.parallel import for_each_file
from feedline._io.store import FileVersion

_TINY_BYTES = 16 << 10
_FEWEST_FILES, _FILES_A_BUNDLE = 64, 256


def is_tiny(path: str, version: FileVersion) -> bool:
    """Whether indexing it is too quick to be worth sharing."""
    return version.size <= _TINY_BYTES and not store_for(path).slow_requests


def choose(files: Sequence[tuple[str, FileVersion]]) -> list[list[int]]:
    """The numbers of the files in each bundle."""
    tiny = [part for part, file in enumerate(files) if is_tiny(*file)]
    starts = range(0, len(tiny), _FILES_A_BUNDLE) if len(tiny) >= _FEWEST_FILES else ()
    return [tiny[start : start + _FILES_A_BUNDLE] for start in starts]


def key_of(files: Sequence[tuple[str, FileVersion]]) -> bytes:
    """It covers all their content."""

    def checksum(file: tuple[str, FileVersion]) -> int:
        with File(file[0]) as opened:
            return crc32(opened.readall())

    return hashlib.sha256(ascii([files, for_each_file(checksum, files)]).encode()).digest()


def pack(key: bytes, indexes: Sequence[Index]) -> tuple[bytes, Array, Any]:
    """A body, numbers and notes, from indexes whose bodies are in memory."""
    body = b"".join([key, *(index.body.granules or b"" for index in indexes)])
    listed = [[len(numbers), notes, own.size, own.tag] for numbers, notes, own in indexes]
    return body, np.concatenate([index.numbers for index in indexes]), listed


def unpack(key: bytes, body: memoryview, numbers: Array, listed: Any) -> list[Index]:
    """None at all, if they were packed with another key."""
    indexes, offset = [], len(key)
    for count, notes, size, tag in listed if body[:offset] == key else ():
        end = offset + Body(size, tag).stored_size
        indexes.append(Index(numbers[:count], notes, Body(size, tag, bytes(body[offset:end]))))
        numbers, offset = numbers[count:], end
    return indexes
