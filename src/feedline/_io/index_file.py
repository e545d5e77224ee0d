"""The form of a file of indexes, in the cache or beside the data. docs/indexes.md describes its bytes."""

from __future__ import annotations

import json
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from feedline._columns.column import Array
from feedline._io.index_body import CONTENT, PIECE, BadGranule, Body, granules_of
from feedline._io.store import FileVersion

VERSION = 1
_MAGIC = b"FLINDEX\n"
_PREFIX = struct.Struct("<8sIIQQ")


class LaterFormat(Exception):
    """Its argument is the version of the file."""


class Index(NamedTuple):
    numbers: Array
    notes: Any
    body: Body


def crc32(data: bytes | bytearray | memoryview, start: int = 0) -> int:
    import zlib_ng.zlib_ng

    return zlib_ng.zlib_ng.crc32(data, start)


def encode_head(about: Any, indexes: Mapping[str, Index], *, elsewhere: bool = False) -> bytes:
    """The bodies follow it in order, unless they lie `elsewhere`, where they stay."""
    listed = {
        kind: {"numbers": len(numbers), "notes": notes, "size": body.size, "tag": body.tag}
        | ({"offset": body.offset} if elsewhere else {})
        for kind, (numbers, notes, body) in indexes.items()
    }
    text = json.dumps({"about": about, "indexes": listed}, default=str, separators=(",", ":")).encode()
    rest = text + b"".join(np.asarray(index.numbers, "<i8").tobytes() for index in indexes.values())
    return _PREFIX.pack(_MAGIC, VERSION, crc32(rest), len(text), len(rest)) + rest


def encode_body(pieces: Iterable[bytes | memoryview], tag: int) -> Iterator[bytes]:
    """Each piece but the last has `PIECE` bytes."""
    return (granules_of(piece, tag + number * (PIECE // CONTENT)) for number, piece in enumerate(pieces))


def decode(
    path: str, version: FileVersion, start: bytes, read: Callable[[int, int], bytes]
) -> tuple[Any, dict[str, Index]] | None:
    """What a file is about, and its indexes by kind. None if it is damaged.

    `start` is its first bytes, and `read(offset, size)` gives more. Bodies that lie within `start` are kept in memory.
    One that lies elsewhere has no path.
    """
    if len(start) < _PREFIX.size or not start.startswith(_MAGIC):
        return None
    _, format, checksum, text_size, size = _PREFIX.unpack_from(start)
    if format > VERSION:
        raise LaterFormat(format)
    if format != VERSION or (offset := _PREFIX.size + size) > version.size:
        return None
    rest = start[_PREFIX.size : offset] + (read(len(start), offset - len(start)) if offset > len(start) else b"")
    if crc32(rest) != checksum:
        return None
    try:
        head, numbers, indexes = json.loads(rest[:text_size]), np.frombuffer(rest[text_size:], "<i8"), {}
        for kind, each in head["indexes"].items():
            body = Body(each["size"], each["tag"], offset=each.get("offset", 0))
            if "offset" not in each:
                body, offset = Body(body.size, body.tag, None, path, version, offset), offset + body.stored_size
                if offset <= len(start) or not body.size:
                    body = Body(body.size, body.tag, start[body.offset : offset])
                    body.read(0, body.size)
            indexes[kind], numbers = Index(numbers[: each["numbers"]], each["notes"], body), numbers[each["numbers"] :]
        return (head["about"], indexes) if offset == version.size else None
    except (BadGranule, ValueError, KeyError, TypeError, AttributeError):
        return None
