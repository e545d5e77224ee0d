"""Where each record of a TFRecord file starts."""

from __future__ import annotations

import numpy as np

from feedline._columns.block import Block
from feedline._columns.column import Array
from feedline._columns.row_ids import describe_row
from feedline._core import framing
from feedline._formats.tfrecord.damage import BAD_PAYLOAD, FRAME_BYTES, HEADER_BYTES
from feedline._formats.tfrecord.decode import Decoder
from feedline._formats.tfrecord.read_buffer import ReadBuffer
from feedline._formats.tfrecord.scanner import Damage, scan_file
from feedline._io import files
from feedline._io.file_names import INDEX_SUFFIXES
from feedline._io.limits import LARGEST_RECORD
from feedline._io.paths import suffixed
from feedline._protocols.record_index import FileIndex, RecordIndex
from feedline._protocols.records import Records
from feedline.errors import FeedlineError

# With records smaller than this, reading the whole file is as quick as reading only their headers.
_LARGE_RECORD = 16 << 10


def index_file(path: str, compression: str | None, index: FileIndex, *, verify: bool) -> None:
    """A record is indexed with its frame. Only with `verify` is damage inside payloads found."""
    if not verify and (bounds := _from_headers(path, compression)) is not None:
        index.extend(bounds)
        return
    for found in scan_file(path, compression):
        if isinstance(found, Damage):
            index.add_damage(found.offset, found.problem.text, *found.problem.hints, rows=found.problem.rows)
            continue
        bounds, first = np.append(found.starts + (found.offset - HEADER_BYTES), found.end), 0
        for row in framing.verify(found.data, found.starts, found.sizes) if verify else ():
            index.extend(bounds[first : row + 1])
            index.add_damage(bounds[row], BAD_PAYLOAD.text, *BAD_PAYLOAD.hints, rows=1)
            first = row + 1
        index.extend(bounds[first:])


def decode_indexed(index: RecordIndex, decoder: Decoder, records: Records) -> list[Block]:
    # The index of an object may come from a sidecar, unchecked.
    wrong = _misframed(records.data, records.starts, records.sizes) if index.snapshot.slow_requests else ()
    for row in wrong:
        # A sound header of another size is no damage, and skipping it could drop sound rows uncounted.
        if framing.stated_length(records.data.data[records.starts[row] :][:HEADER_BYTES]) is not None:
            index.forget(records.parts[row])
            cause = f"{describe_row(records.row_ids, row)} is not where the index beside the file says"
            raise FeedlineError(cause, "Write that index again or delete it, and make the dataset again")
    records.starts, records.sizes = records.starts + HEADER_BYTES, records.sizes - FRAME_BYTES
    return decoder.verify_and_decode(records, wrong)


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
    return None if _misframed(data, starts, sizes) else bounds


def _misframed(data: Array, starts: Array, sizes: Array) -> set[int]:
    """The records, frames included, whose headers are damaged or state another size."""
    view, records = data.data, enumerate(zip(starts.tolist(), (sizes - FRAME_BYTES).tolist()))
    return {row for row, (at, size) in records if framing.stated_length(view[at : at + HEADER_BYTES]) != size}
