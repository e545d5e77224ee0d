"""Opening the content of a TFRecord file, compressed or not."""

from __future__ import annotations

from feedline._core import framing
from feedline._io.decompressors import HEAD_BYTES, detect
from feedline._io.files import File
from feedline._io.limits import LARGEST_RECORD
from feedline._io.read_buffer import ReadBuffer
from feedline.errors import CorruptRecordError, Hint

# The largest record, its frame, and the header after it.
_MOST_HELD = LARGEST_RECORD + 16 + 12


def codec_of(file: File) -> str | None:
    """By its content. None if it is plain."""
    head = file.read_at(0, HEAD_BYTES)
    # A length can start like a codec's header. Should its checksum be damaged, its zeros still give it away.
    if framing.stated_length(head) is not None or head[2:8] == bytes(6):
        return None
    return detect(head, file.path)


def open_buffer(file: File, compression: str | None) -> ReadBuffer:
    codec = codec_of(file)
    # What is neither compressed nor a TFRecord file is named later, by what it looks like.
    if compression not in ("auto", codec) and (codec or framing.stated_length(file.read_at(0, HEAD_BYTES)) is not None):
        found = f"compressed with {codec}" if codec else "not compressed"
        problem = f"compression={compression!r} was given, but the file is {found}"
        raise CorruptRecordError(file.path, 0, 0, problem, Hint("leave compression out", "compression"))
    return ReadBuffer(file, codec, _MOST_HELD)
