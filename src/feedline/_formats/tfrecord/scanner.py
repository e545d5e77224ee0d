"""Walking a TFRecord file from record to record."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import NamedTuple

import numpy as np

from feedline._columns.column import Array
from feedline._core import framing
from feedline._formats.tfrecord.damage import FRAME_BYTES, HEADER_BYTES, Problem, pass_damage, too_large
from feedline._formats.tfrecord.read_buffer import open_buffer
from feedline._io.files import File
from feedline._io.limits import LARGEST_RECORD
from feedline._io.read_buffer import ReadBuffer
from feedline._protocols.block_sizer import BULK_BYTES, rows_in_bulk

_SPARE_BYTES = 4096


class RecordSpan(NamedTuple):
    """Consecutive records with good headers. Their payloads have not been verified."""

    record: int
    offset: int
    end: int
    data: Array
    starts: Array
    sizes: Array


class Damage(NamedTuple):
    """A stretch that cannot be read. It counts as one record."""

    record: int
    offset: int
    end: int
    problem: Problem


def scan_file(
    path: str,
    compression: str | None,
    rows_wanted: Callable[[float], int] = rows_in_bulk,
    record: int = 0,
    offset: int = 0,
) -> Iterator[RecordSpan | Damage]:
    """Everything in a file from a record on. `rows_wanted` sizes each span, given about what a record takes."""
    with File(path) as file, closing(open_buffer(file, compression)) as buffer:
        buffer.move_to(offset)
        if buffer.offset < offset:
            return
        buffer.fill(_SPARE_BYTES)
        typical: float = min(framing.stated_length(buffer.data) or 0, BULK_BYTES) + FRAME_BYTES
        while buffer.data or buffer.fill(_SPARE_BYTES) or buffer.data:
            offset = buffer.offset
            starts, sizes, size = _walk(buffer, rows_wanted(typical), typical)
            if size:
                data = np.frombuffer(buffer.data, np.uint8, size)
                span = RecordSpan(record, offset, offset + size, data, starts, sizes)
                buffer.move_to(span.end)
                record, typical = record + len(starts), size / len(starts)
                yield span
                continue
            length = framing.stated_length(buffer.data) or 0
            if length > LARGEST_RECORD and (end := offset + length + FRAME_BYTES) <= buffer.most_content:
                # The refusal comes first, since passing the record may mean inflating it.
                yield Damage(record, offset, end, too_large(length))
                buffer.move_to(end)
                if buffer.offset < end:
                    return
                record += 1
                continue
            problem = pass_damage(buffer)
            if buffer.broken and not buffer.data and problem.text == buffer.broken:
                break
            yield Damage(record, offset, buffer.offset, problem)
            record += 1
        else:
            offset = buffer.offset
        if buffer.broken:
            # It ends one byte past the content, so that a scan resumed from there does not report it again.
            yield Damage(record, offset, buffer.offset + 1, Problem(buffer.broken))


def _walk(buffer: ReadBuffer, rows: int, typical: float) -> tuple[Array, Array, int]:
    """Up to `rows` records at the buffer's start, and their size. There are none if the first cannot be read."""
    # Reading a little too much costs less than reading twice, but what is left over has to be copied.
    expected = int(rows * typical * 1.03) + _SPARE_BYTES
    wanted = 0 if len(buffer.data) >= rows * typical else expected
    while True:
        enough = buffer.fill(wanted)
        if (framing.stated_length(buffer.data) or 0) > LARGEST_RECORD:
            rows = 0
        starts, sizes, size, needed = framing.walk(buffer.data, rows)
        if len(starts) == rows or not needed or not enough or (size and size + needed > 2 * expected):
            return starts, sizes, size
        if not buffer.may_reach(buffer.offset + size + needed):
            return starts, sizes, size
        wanted = size + needed + HEADER_BYTES + int((rows - len(starts) - 1) * typical * 1.1)
