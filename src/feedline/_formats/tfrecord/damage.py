"""Saying what is wrong with a stretch of a TFRecord file, and finding where good records resume."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from feedline._core import framing
from feedline._io.decompressors import HEAD_BYTES, detect
from feedline._io.limits import LARGEST_RECORD, amount
from feedline._io.magic import LIKELY_FORMATS, OTHER_FORMATS, Kind, identify
from feedline._io.read_buffer import ReadBuffer
from feedline._protocols.source import RESTORE, SKIP_DAMAGE
from feedline.errors import CorruptRecordError, Hint

HEADER_BYTES, FRAME_BYTES = 12, 16


class Problem(NamedTuple):
    """What is wrong with a stretch of a file."""

    text: str
    hints: tuple[Hint | str, ...] = RESTORE, SKIP_DAMAGE
    rows: int | None = None
    """The format counts nothing, so only a record with both its ends known is known to be one row."""


BAD_PAYLOAD = Problem("the record's content does not match its checksum", rows=1)
_BAD_LENGTH = Problem("the record's length does not match its checksum", rows=1)

_SEARCH_BYTES = 1 << 20
_LONGEST_GUESS = 64 << 20
_READ_MINDRECORD = Hint("use read_mindrecord", "read_mindrecord")
_FORMATS: dict[bytes, Kind] = {
    **OTHER_FORMATS,
    rb"PAR1": ("a Parquet file", Hint("use read_parquet", "read_parquet")),
    rb'.{8}\{"(blob_fields|compression_size|header_size|index_fields)"': ("a MindRecord file", _READ_MINDRECORD),
    rb".{257}ustar": ("a tar archive", Hint("unpack it first, or use read_webdataset", "read_webdataset")),
}
_GUESSES: dict[bytes, Kind] = {
    **LIKELY_FORMATS,
    rb"(\xef\xbb\xbf)?\s*[\[{][^\0-\x08]*\Z": ("JSON", Hint("for JSON Lines, use read_jsonl", "read_jsonl")),
    rb"[^\0-\x08\x0e-\x1a]+\Z|\xff\xfe.\0.\0": ("text", Hint("use read_text or read_csv", "read_text")),
}


def damage_error(path: str, record: int, offset: int, problem: Problem) -> CorruptRecordError:
    return CorruptRecordError(path, record, offset, problem.text, *problem.hints, rows=problem.rows)


def too_large(length: int) -> Problem:
    hints = "Write its content as several records", SKIP_DAMAGE
    return Problem(f"the record takes {length} bytes, and the limit is {amount(LARGEST_RECORD)}", hints, 1)


def pass_damage(buffer: ReadBuffer) -> Problem:
    """Move from a record that cannot be read to the next one, or to the end, and say what was wrong."""
    start = buffer.offset
    length = _length_at(buffer, start)
    if length is not None:
        return _pass_record(buffer, start + length + FRAME_BYTES)
    if end := _mended_end(buffer, start):
        buffer.move_to(end)
        return _BAD_LENGTH
    head = buffer.peek(start, HEAD_BYTES)
    if start == 0 and (kind := identify(head, _FORMATS) or (detect(head) and ("data that was compressed twice", ""))):
        return _foreign(buffer, *kind)
    if _search(buffer, start + 1, 0):
        return Problem(f"the record's header is damaged, and the next is {buffer.offset - start} bytes on")
    if start == 0 and (kind := identify(head, _GUESSES)) and len(head) > 1:
        return _foreign(buffer, *kind)
    if buffer.data:
        return Problem(f"the record's header is damaged, and no record is in the next {amount(LARGEST_RECORD)}")
    if buffer.broken:
        return Problem(buffer.broken)
    if len(head) < HEADER_BYTES:
        return Problem(f"the file is cut short, {len(head)} bytes into the record's header")
    if start == 0:
        return _foreign(buffer, "binary data of another kind" if any(head) else "zeros")
    return Problem(f"the record's header is damaged, and no record is in the file's last {buffer.offset - start} bytes")


def _foreign(buffer: ReadBuffer, kind: str, hint: Hint | str = "") -> Problem:
    buffer.move_to_end()
    subject = f"inside its {buffer.codec} stream it" if buffer.codec else "it"
    return Problem(f"this is not a TFRecord file: {subject} looks like {kind}", (hint,))


def _length_at(buffer: ReadBuffer, offset: int) -> int | None:
    return framing.stated_length(buffer.peek(offset, HEADER_BYTES))


def _pass_record(buffer: ReadBuffer, end: int) -> Problem:
    """Pass a record whose header is good, but which is cut or has no good header after it."""
    start = buffer.offset
    if buffer.ends_at(end) or _mended_end(buffer, end):
        buffer.move_to(end)
        return BAD_PAYLOAD
    # A claim beyond the limit says nothing of where true records resume.
    if _search(buffer, start + HEADER_BYTES, end if end - start <= LARGEST_RECORD + FRAME_BYTES else 0):
        return Problem(f"the record is damaged, and the next is {buffer.offset - start} bytes on")
    if buffer.data:
        return Problem(f"the record is damaged, and no other is in the next {amount(LARGEST_RECORD)}")
    if buffer.broken:
        return Problem(buffer.broken)
    if buffer.offset < end:
        return Problem(f"the file is cut short: {buffer.offset - start} of the record's {end - start} bytes are there")
    return Problem(f"the record is damaged, and no other is in the file's last {buffer.offset - start} bytes")


def _mended_end(buffer: ReadBuffer, start: int) -> int | None:
    """Where a record with a damaged header ends, if one bit of its length is wrong, or only the checksum."""
    header = buffer.peek(start, HEADER_BYTES)
    stated = int.from_bytes(header[:8], "little")
    for bit in range(64):
        length = framing.stated_length((stated ^ 1 << bit).to_bytes(8, "little") + header[8:])
        if length is not None and buffer.peek(start + length + FRAME_BYTES - 1, 1):
            return start + length + FRAME_BYTES
    if stated <= _LONGEST_GUESS and len(record := buffer.peek(start, stated + FRAME_BYTES)) == stated + FRAME_BYTES:
        framing.seal(resealed := bytearray(record), np.array([0, len(record)]))
        if resealed[-4:] == record[-4:]:
            return start + len(record)
    return None


def _search(buffer: ReadBuffer, offset: int, claimed_end: int) -> bool:
    """Move to the first record from `offset` on, or else to the end. The damaged one claims up to `claimed_end`.

    So that an error never takes long to come, it also gives up, with `data` left, after a largest record's worth.
    """
    stop = offset + LARGEST_RECORD + FRAME_BYTES
    while True:
        buffer.move_to(offset)
        more = len(buffer.data) >= HEADER_BYTES or buffer.fill(_SEARCH_BYTES) or len(buffer.data) >= HEADER_BYTES
        if not more:
            buffer.move_to(offset + len(buffer.data))
            return False
        if offset >= stop:
            return framing.stated_length(buffer.data) is not None
        buffer.move_to(offset := offset + _next_header(buffer.data[: stop - offset + HEADER_BYTES - 1]))
        length = framing.stated_length(buffer.data)
        if length is None:
            continue
        # A payload may itself hold framed records. Those stop short of its end, while true ones run on.
        end = offset + length + FRAME_BYTES
        if buffer.peek(end - 1, 1):
            while end < claimed_end and (length := _length_at(buffer, end)) is not None:
                end += length + FRAME_BYTES
            if end >= claimed_end or buffer.ends_at(end):
                return True
        offset = end if buffer.peek(end, 1) else offset + 1


def _next_header(data: memoryview) -> int:
    """Where the first good header starts, or else the first place too near the end to tell."""
    # No header is all zeros, and holes and bombs are made of them.
    if not any(data[:HEADER_BYTES]) and not np.frombuffer(data[:_SEARCH_BYTES], np.uint8).max():
        return min(len(data), _SEARCH_BYTES) - HEADER_BYTES + 1
    return framing.find_header(data)
