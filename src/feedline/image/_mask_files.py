"""Masks as rows hold them, which may be encoded, to arrays of their ids."""

from __future__ import annotations

import zlib
from typing import Any

import numpy as np

from feedline._columns.column import ABSENT, Array, Column, object_column
from feedline.errors import FeedlineError, SchemaError
from feedline.image import _pillow
from feedline.image._decode import Decode

_PNG_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_DEPTH, _COLOR_TYPE, _CHECKSUM, _HEADER_END = 24, 25, 29, 33
_GRAY, _PALETTE = b"\0", b"\3"
_AS_GRAY, _AS_STORED = Decode("L"), Decode(None)


def decode_masks(name: str, column: Column, *, single: bool) -> list[Array]:
    """An array for each row. A list of encoded masks gives a stack, unless each row is known to have a `single` one."""
    values = [_unlisted(name, value) if single else value for value in column]
    files = list(map(_files_in, values))
    try:
        decoded = iter(_decoded([data for each in files for data in each]))
    except FeedlineError as error:
        error.cause = f"the mask {name!r} cannot be decoded: {error.cause}"
        raise
    return [_array(name, value, [next(decoded) for _ in own]) for value, own in zip(values, files)]


def _files_in(value: Any) -> list[bytes]:
    if isinstance(value, bytes):
        return [value]
    listed = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.dtype.hasobject and value.ndim)
    return list(value) if listed and all(isinstance(each, bytes) for each in value) else []


def _unlisted(name: str, value: Any) -> Any:
    if len(files := _files_in(value)) > 1:
        raise SchemaError(
            f"{name!r} holds {len(files)} encoded masks, and without a schema a stack of one could not be told from a "
            "mask of the whole image",
            'Give the reader a schema in which it is "bytes[?]", or name it in box_labels as well as in masks',
        )
    return files[0] if files else value


def _array(name: str, value: Any, decoded: list[Array]) -> Array:
    if isinstance(value, bytes):
        return decoded[0]
    if value is ABSENT or value is None:
        raise SchemaError(f"this row has no mask {name!r}", "Give it one in a map, or filter it out")
    if not decoded and not isinstance(value, list | tuple):
        return np.asarray(value)
    if len(shapes := dict.fromkeys(map(np.shape, decoded or value))) > 1:
        raise SchemaError(f"the masks in {name!r} differ in shape: {' and '.join(map(str, list(shapes)[:2]))}")
    return np.array(decoded or value)


def _decoded(files: list[bytes]) -> list[Array]:
    """H x W, or H x W x C for colours. The core decodes the usual kinds together, without the GIL."""
    gray = list(map(_as_gray_png, files))
    usual = object_column(data for data in gray if data and data[_DEPTH] == 8)
    quick = iter(_AS_GRAY._apply(usual, np.zeros(len(usual), np.uint64)))
    results = []
    for data, as_gray in zip(files, gray):
        depth = as_gray[_DEPTH] if as_gray else None
        samples = next(quick) if depth == 8 else _AS_STORED._as_stored(as_gray or data)[0]
        if depth in (1, 2, 4):  # Pillow stretches these to run up to 255.
            samples = samples // np.uint8(255 // (2**depth - 1))
        results.append(samples[..., 0] if samples.shape[2] == 1 else samples)
    return results


def _as_gray_png(data: bytes) -> bytes | None:
    """A PNG of grey or of palette indices, as a plain grey one with the same samples."""
    if not data.startswith(_PNG_START) or data[_COLOR_TYPE : _COLOR_TYPE + 1] not in (_GRAY, _PALETTE):
        return None
    if _checksum(data[:_CHECKSUM]) != data[_CHECKSUM:_HEADER_END]:
        return None
    header = data[:_COLOR_TYPE] + _GRAY + data[_COLOR_TYPE + 1 : _CHECKSUM]
    chunks = (data[start:end] for kind, start, end in _pillow.png_chunks(data) if kind in (b"IDAT", b"IEND"))
    return b"".join([header, _checksum(header), *chunks])


def _checksum(header: bytes) -> bytes:
    return zlib.crc32(header[12:]).to_bytes(4, "big")
