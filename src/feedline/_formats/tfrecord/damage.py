"""Saying what is wrong with a stretch of a TFRecord file, and finding where good records resume."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from feedline._core import framing
from feedline._formats.tfrecord.read_buffer import ReadBuffer
from feedline._io.compression import HEAD_BYTES, detect
from feedline._io.limits import LARGEST_RECORD, amount
from feedline._io.magic import WRAPPERS, describe_magic
from feedline._protocols.source import RESTORE, SKIP_DAMAGE
from feedline.errors import CorruptRecordError, Hint

HEADER_BYTES, FRAME_BYTES = 12, 16

_HINTS: dict[str, tuple[Hint | str, ...]] = {
    "restore": (RESTORE, SKIP_DAMAGE),
    "split": ("Write its content as several records", SKIP_DAMAGE),
    "read_raw": (Hint('To read the records as bytes, pass payload="raw"', "read_raw"),),
    "parquet": (Hint("use read_parquet", "read_parquet"),),
    "mindrecord": (Hint("use read_mindrecord", "read_mindrecord"),),
    "jsonl": (Hint("for JSON Lines, use read_jsonl", "read_jsonl"),),
    "text": (Hint("use read_text or read_csv", "read_text"),),
}


class Problem(NamedTuple):
    """What is wrong with a stretch of a file, in a form that an index can store."""

    text: str
    remedy: str = "restore"
    rows: int | None = None
    """The format counts nothing, so only a record with both its ends known is known to be one row."""


BAD_PAYLOAD = Problem("the record's content does not match its checksum", rows=1)
_BAD_LENGTH = Problem("the record's length does not match its checksum", rows=1)

_SEARCH_BYTES = 1 << 20
_LONGEST_GUESS = 64 << 20
_FORMATS = {
    **WRAPPERS,
    rb"PAR1": "a Parquet file",
    rb'.{8}\{"(blob_fields|compression_size|header_size|index_fields)"': "a MindRecord file",
    rb"SQLite format 3\0": "an SQLite database, such as a MindRecord file's index",
    rb".{257}ustar": "a tar archive; unpack it first",
    rb"\xff\xd8\xff": "a JPEG image",
    rb"\x89PNG": "a PNG image",
    rb"GIF8[79]a": "a GIF image",
    rb"\x93NUMPY": "a NumPy .npy file",
    rb"\x89HDF": "an HDF5 file",
    rb"ARROW1": "an Arrow file",
    rb"Obj\x01": "an Avro file",
    rb"%PDF-": "a PDF document",
    rb"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f": "an ArrayRecord or Riegeli file",
    rb"(?i)\s*<(!doctype html|html|\?xml)": "a web page or XML, perhaps from a failed download",
}
_TEXTS = {
    rb"(\xef\xbb\xbf)?\s*[\[{][^\0-\x08]*\Z": "JSON",
    rb"[^\0-\x08\x0e-\x1a]+\Z|\xff\xfe.\0.\0": "text",
}
_READERS = {"a Parquet file": "parquet", "a MindRecord file": "mindrecord", "JSON": "jsonl", "text": "text"}


def damage_error(path: str, record: int, offset: int, problem: Problem) -> CorruptRecordError:
    return CorruptRecordError(path, record, offset, problem.text, *_HINTS.get(problem.remedy, ()), rows=problem.rows)


def too_large(length: int) -> Problem:
    return Problem(f"the record takes {length} bytes, and the limit is {amount(LARGEST_RECORD)}", "split", 1)


def pass_damage(window: ReadBuffer) -> Problem:
    """Move from a record that cannot be read to the next one, or to the end, and say what was wrong."""
    start = window.offset
    length = _length_at(window, start)
    if length is not None:
        return _pass_record(window, start + length + FRAME_BYTES)
    if end := _mended_end(window, start):
        window.move_to(end)
        return _BAD_LENGTH
    head = window.peek(start, HEAD_BYTES)
    if start == 0 and (look := describe_magic(head, _FORMATS) or (detect(head) and "data that was compressed twice")):
        window.move_to_end()
        return _foreign(window, look)
    if _search(window, start + 1, 0):
        return Problem(f"the record's header is damaged, and the next is {window.offset - start} bytes on")
    if start == 0 and (look := describe_magic(head, _TEXTS)) and len(head) > 1:
        window.move_to_end()
        return _foreign(window, look)
    if window.data:
        return Problem(f"the record's header is damaged, and no record is in the next {amount(LARGEST_RECORD)}")
    if window.broken:
        return stream_problem(window)
    if len(head) < HEADER_BYTES:
        return Problem(f"the file is cut short, {len(head)} bytes into the record's header")
    if start == 0:
        return _foreign(window, "binary data of another kind" if any(head) else "zeros")
    return Problem(f"the record's header is damaged, and no record is in the file's last {window.offset - start} bytes")


def stream_problem(window: ReadBuffer) -> Problem:
    return Problem(str(window.broken))


def _foreign(window: ReadBuffer, look: str) -> Problem:
    subject = f"inside its {window.codec} stream it" if window.codec else "it"
    return Problem(f"this is not a TFRecord file: {subject} looks like {look}", _READERS.get(look, ""))


def _length_at(window: ReadBuffer, offset: int) -> int | None:
    return framing.stated_length(window.peek(offset, HEADER_BYTES))


def _pass_record(window: ReadBuffer, end: int) -> Problem:
    """Pass a record whose header is good, but which is cut or has no good header after it."""
    start = window.offset
    if window.ends_at(end) or _mended_end(window, end):
        window.move_to(end)
        return BAD_PAYLOAD
    # A claim beyond the limit says nothing of where true records resume.
    if _search(window, start + HEADER_BYTES, end if end - start <= LARGEST_RECORD + FRAME_BYTES else 0):
        return Problem(f"the record is damaged, and the next is {window.offset - start} bytes on")
    if window.data:
        return Problem(f"the record is damaged, and no other is in the next {amount(LARGEST_RECORD)}")
    if window.broken:
        return stream_problem(window)
    if window.offset < end:
        return Problem(f"the file is cut short: {window.offset - start} of the record's {end - start} bytes are there")
    return Problem(f"the record is damaged, and no other is in the file's last {window.offset - start} bytes")


def _mended_end(window: ReadBuffer, start: int) -> int | None:
    """Where a record with a damaged header ends, if one bit of its length is wrong, or only the checksum."""
    header = window.peek(start, HEADER_BYTES)
    stated = int.from_bytes(header[:8], "little")
    for bit in range(64):
        length = framing.stated_length((stated ^ 1 << bit).to_bytes(8, "little") + header[8:])
        if length is not None and window.peek(start + length + FRAME_BYTES - 1, 1):
            return start + length + FRAME_BYTES
    if stated <= _LONGEST_GUESS and len(record := window.peek(start, stated + FRAME_BYTES)) == stated + FRAME_BYTES:
        framing.seal(resealed := bytearray(record), np.array([0, len(record)]))
        if resealed[-4:] == record[-4:]:
            return start + len(record)
    return None


def _search(window: ReadBuffer, offset: int, claimed_end: int) -> bool:
    """Move to the first record from `offset` on, or else to the end. The damaged one claims up to `claimed_end`.

    So that an error never takes long to come, it also gives up, with `data` left, after a largest record's worth.
    """
    stop = offset + LARGEST_RECORD + FRAME_BYTES
    while True:
        window.move_to(offset)
        more = len(window.data) >= HEADER_BYTES or window.fill(_SEARCH_BYTES) or len(window.data) >= HEADER_BYTES
        if not more:
            window.move_to(offset + len(window.data))
            return False
        if offset >= stop:
            return framing.stated_length(window.data) is not None
        window.move_to(offset := offset + _next_header(window.data[: stop - offset + HEADER_BYTES - 1]))
        length = framing.stated_length(window.data)
        if length is None:
            continue
        # A payload may itself hold framed records. Those stop short of its end, while true ones run on.
        end = offset + length + FRAME_BYTES
        if window.peek(end - 1, 1):
            while end < claimed_end and (length := _length_at(window, end)) is not None:
                end += length + FRAME_BYTES
            if end >= claimed_end or window.ends_at(end):
                return True
        offset = end if window.peek(end, 1) else offset + 1


def _next_header(data: memoryview) -> int:
    """Where the first good header starts, or else the first place too near the end to tell."""
    # No header is all zeros, and holes and bombs are made of them.
    if not any(data[:HEADER_BYTES]) and not np.frombuffer(data[:_SEARCH_BYTES], np.uint8).max():
        return min(len(data), _SEARCH_BYTES) - HEADER_BYTES + 1
    return framing.find_header(data)
