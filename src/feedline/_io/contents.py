"""The content of files by range, whether they are plain or compressed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from feedline._columns.column import Array
from feedline._io.compression import Inflater
from feedline._io.files import File, Snapshot
from feedline._io.store import FileVersion


class AccessPoints(NamedTuple):
    """Where decompressing can start. Each array rises from 0, and ends with a size."""

    content: Array
    """Offsets in the content. The last is that of all that can be read, up to any damage."""
    stored: Array
    """About where each lies in the file."""


def access_points(path: str, version: FileVersion, codec: str) -> AccessPoints:
    """Those of a compressed file. Unless a pass over it has already found them, this makes one."""
    with File(path) as file:
        size = sum(map(len, Inflater(file, codec).take(1 << 62)))
    return AccessPoints(np.array([0, size]), np.array([0, version.size]))


class Contents:
    """Serves one pass, on several threads. Where a long span is read in turn, each read goes on from the last."""

    def __init__(self, snapshot: Snapshot, codecs: Sequence[str | None]) -> None:
        self._snapshot, self._codecs = snapshot, codecs

    def read_into(self, part: int, offset: int, out: memoryview) -> None:
        """Fill all of `out` from a file's content. It raises CorruptRecordError if those bytes fail a checksum."""
        if (codec := self._codecs[part]) is None:
            return self._snapshot.read_span(part, offset, out)
        with File(self._snapshot.paths[part]) as file:
            inflater = Inflater(file, codec)
            for _ in inflater.take(offset):
                pass
            inflater.readinto(out)
        return None
