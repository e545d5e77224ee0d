"""Saying what is wrong with a stretch of a TFRecord file, and finding where good records resume."""

from __future__ import annotations

import numpy as np

from feedline._core import framing
from feedline._formats.tfrecord.read_buffer import ReadBuffer
from feedline._io.compression import HEAD_BYTES, detect
from feedline._io.limits import LARGEST_RECORD, amount
from feedline._io.magic import WRAPPERS, describe_magic
from feedline.errors import CorruptRecordError

HEADER_BYTES, FRAME_BYTES = 12, 16

_CURE = 'Restore the file from a good copy, or pass on_corrupt="skip" to read its other records'
BAD_PAYLOAD = f"the record's content does not match its checksum. {_CURE}"
_BAD_LENGTH = f"the record's length does not match its checksum. {_CURE}"
_TOO_LARGE = 'Write its content as several records, or pass on_corrupt="skip" to read the others'

_SEARCH_BYTES = 1 << 20
_LONGEST_GUESS = 64 << 20
_FORMATS = {
    **WRAPPERS,
    rb"PAR1": "a Parquet file; use read_parquet",
    rb'.{8}\{"(blob_fields|compression_size|header_size|index_fields)"': "a MindRecord file; use read_mindrecord",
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
    rb"(\xef\xbb\xbf)?\s*[\[{][^\0-\x08]*\Z": "JSON; for JSON Lines, use read_jsonl",
    rb"[^\0-\x08\x0e-\x1a]+\Z|\xff\xfe.\0.\0": "text; use read_text or read_csv",
}


def damage_error(path: str, record: int, offset: int, problem: str) -> CorruptRecordError:
    """The format counts nothing, so only a record with both its ends known is known to be one row."""
    alone = problem.endswith((BAD_PAYLOAD, _BAD_LENGTH, _TOO_LARGE))
    return CorruptRecordError(path, record, offset, problem, rows=1 if alone else None)


def too_large(length: int) -> str:
    return f"the record takes {length} bytes, and the limit is {amount(LARGEST_RECORD)}. {_TOO_LARGE}"


def pass_damage(window: ReadBuffer) -> str:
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
        return f"the record's header is damaged, and the next is {window.offset - start} bytes on. {_CURE}"
    if start == 0 and (look := describe_magic(head, _TEXTS)) and len(head) > 1:
        window.move_to_end()
        return _foreign(window, look)
    if window.data:
        return f"the record's header is damaged, and no record is in the next {amount(LARGEST_RECORD)}. {_CURE}"
    if window.broken:
        return stream_problem(window)
    if len(head) < HEADER_BYTES:
        return f"the file is cut short, {len(head)} bytes into the record's header. {_CURE}"
    if start == 0:
        return _foreign(window, "binary data of another kind" if any(head) else "zeros")
    return f"the record's header is damaged, and no record is in the file's last {window.offset - start} bytes. {_CURE}"


def stream_problem(window: ReadBuffer) -> str:
    return f"{window.broken}. {_CURE}"


def _foreign(window: ReadBuffer, look: str) -> str:
    subject = f"inside its {window.codec} stream it" if window.codec else "it"
    return f"this is not a TFRecord file: {subject} looks like {look}"


def _length_at(window: ReadBuffer, offset: int) -> int | None:
    return framing.stated_length(window.peek(offset, HEADER_BYTES))


def _pass_record(window: ReadBuffer, end: int) -> str:
    """Pass a record whose header is good, but which is cut or has no good header after it."""
    start = window.offset
    if window.ends_at(end) or _mended_end(window, end):
        window.move_to(end)
        return BAD_PAYLOAD
    # A claim beyond the limit says nothing of where true records resume.
    if _search(window, start + HEADER_BYTES, end if end - start <= LARGEST_RECORD + FRAME_BYTES else 0):
        return f"the record is damaged, and the next is {window.offset - start} bytes on. {_CURE}"
    if window.data:
        return f"the record is damaged, and no other is in the next {amount(LARGEST_RECORD)}. {_CURE}"
    if window.broken:
        return stream_problem(window)
    if window.offset < end:
        return f"the file is cut short: {window.offset - start} of the record's {end - start} bytes are there. {_CURE}"
    return f"the record is damaged, and no other is in the file's last {window.offset - start} bytes. {_CURE}"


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
