"""Spans: the runs of rows that a table can only read cheaply together.

A span lies between two points at which reading can start. It is some deflate blocks, a zstd frame, a row group or
one request to an object store.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from feedline._columns.column import Array, offsets_of


class Spans(NamedTuple):
    """A table's rows, cut into *pieces* of about `settings.span_bytes`, or less. A span is one piece or several.

    Seeded orders, and so saved states, rest on these numbers. They must follow from the files' content and the
    reader's arguments alone: not from a projection, the machine, a library's version or what is cached.
    """

    bounds: Array
    """Piece i has the rows from `bounds[i]` to `bounds[i + 1]`, which may be none."""
    nbytes: Array
    """About the memory that holding each piece takes."""
    begins: Array
    """Whether each piece begins a span. Reading any other means reading on from the piece before it."""

    @classmethod
    def joined(cls, parts: Sequence[Spans]) -> Spans:
        """Those of several tables, or files, end to end."""
        rows = np.concatenate([np.diff(each.bounds) for each in parts])
        return cls(offsets_of(rows), *(np.concatenate([each[field] for each in parts]) for field in (1, 2)))

    def for_requests(self, stored: Array, request_bytes: int) -> Spans:
        """One file's spans, joined until each takes that much of the file. `stored` is what each piece takes."""
        if not request_bytes or not len(stored):
            return self
        offsets, firsts = offsets_of(stored), np.flatnonzero(self.begins)
        begins, last, end = np.zeros(len(stored), bool), -request_bytes, int(offsets[-1])
        for piece, offset in zip(firsts.tolist(), offsets[firsts].tolist()):
            if not piece or last + request_bytes <= offset <= end - request_bytes:
                begins[piece], last = True, offset
        return self._replace(begins=begins)
