"""The codecs that are read: knowing each by a file's content, and the library that decompresses it."""

from __future__ import annotations

import importlib
import re
import sys
from typing import Any

from feedline._io.file_names import split_codec

HEAD_BYTES = 4096
"""What `detect` should be shown."""

CODECS = ("gzip", "zlib", "zstd", "bzip2", "xz", "lz4")
_USUAL_ZLIB_HEADERS = (b"\x78\x01", b"\x78\x9c", b"\x78\xda")
_MAGIC = {
    "gzip": rb"\x1f\x8b\x08",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "bzip2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "xz": rb"\xfd7zXZ\0",
    "lz4": rb"\x04\x22\x4d\x18",
}
_SKIPPABLE_FRAME = re.compile(rb"[\x50-\x5f]\x2a\x4d\x18(...\0)", re.DOTALL)
_WINDOW_BITS = {"gzip": 31, "zlib": 15, "deflate": -15}
_LARGEST_WINDOW_LOG = 31


def zstd() -> Any:
    return importlib.import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")


def decompressor(codec: str) -> tuple[Any, Any]:
    """One for a single member, frame or stream, and what it raises at damage."""
    if codec == "zstd":
        options = {zstd().DecompressionParameter.window_log_max: _LARGEST_WINDOW_LOG}
        return zstd().ZstdDecompressor(options=options), zstd().ZstdError
    if codec == "bzip2":
        import bz2

        return bz2.BZ2Decompressor(), OSError
    if codec == "xz":
        import lzma

        return lzma.LZMADecompressor(lzma.FORMAT_XZ), lzma.LZMAError
    if codec == "lz4":
        import lz4.frame

        return lz4.frame.LZ4FrameDecompressor(), RuntimeError
    from zlib_ng import zlib_ng

    return zlib_ng.decompressobj(_WINDOW_BITS[codec]), zlib_ng.error


def by_magic(head: bytes) -> str | None:
    """The codec whose first bytes these are."""
    start = 0
    # zstd and lz4 share these frames, with which pzstd begins a file.
    while skippable := _SKIPPABLE_FRAME.match(head, start):
        start = skippable.end() + int.from_bytes(skippable[1], "little")
    if start and start + 4 > len(head):
        return "zstd" if start == len(head) or len(head) >= HEAD_BYTES else None
    if head.startswith(_USUAL_ZLIB_HEADERS):
        return "zlib"
    return next((codec for codec, magic in _MAGIC.items() if re.match(magic, head[start:])), None)


def detect(head: bytes, path: str = "") -> str | None:
    """The codec of a file that starts with these bytes. Its name can only settle a doubt."""
    codec = by_magic(head)
    if codec in ("gzip", "zlib") or (codec and split_codec(path)[1] == codec):
        return codec
    if not codec and (len(head) < 8 or head[0] & 0x8F != 8 or int.from_bytes(head[:2], "big") % 31):
        return None
    # Data can start like these, and text like the rarer zlib headers ("x^", "HK"), so they must also decompress.
    trial, damage = decompressor(codec or "zlib")
    try:
        trial.decompress(head, HEAD_BYTES if codec else 0)
    except damage:
        return None
    return codec or ("zlib" if trial.eof or len(head) >= HEAD_BYTES else None)
