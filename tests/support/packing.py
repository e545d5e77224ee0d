"""Compressed files of many shapes, made without feedline."""

import bz2
import gzip
import lzma
import struct
import sys
import zlib

import lz4.frame
import numpy as np

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


def mixed_content(seed, size):
    """Stretches that deflate stores, or codes with few or many matches, and some that hold deflate blocks."""
    random = np.random.default_rng(seed)
    kinds = [
        random.bytes,
        bytes,
        lambda count: random.integers(0, 9, count, np.uint8).tobytes(),
        lambda count: b" ".join(b"%d" % number for number in random.zipf(1.3, count // 3)),
        lambda count: deflated(random.integers(0, 9, count, np.uint8).tobytes(), level=count % 2, memory=2),
    ]
    content = b""
    while len(content) < size:
        content += kinds[random.integers(len(kinds))](int(random.integers(size // 8)))
    return content[:size]


def pieces(content, size):
    return [content[start : start + size] for start in range(0, len(content), size)]


def deflated(content, level=6, bits=31, memory=3, strategy=0, flush=zlib.Z_NO_FLUSH, every=5000):
    """Little `memory` makes short blocks."""
    stream = zlib.compressobj(level, zlib.DEFLATED, bits, memory, strategy)
    return b"".join(stream.compress(piece) + stream.flush(flush) for piece in pieces(content, every)) + stream.flush()


def zstd_frame(content):
    return zstd.compress(content, options={zstd.CompressionParameter.checksum_flag: True})


def skippable(payload):
    return struct.pack("<II", 0x184D2A5E, len(payload)) + payload


def joined(pack, size=9000, between=b""):
    return lambda content: b"".join(pack(piece) + between for piece in pieces(content, size))


def _seekable(content):
    sizes = [(len(zstd_frame(piece)), len(piece)) for piece in pieces(content, 9000)]
    table = np.array(sizes, "<u4").tobytes() + struct.pack("<IBI", len(sizes), 0, 0x8F92EAB1)
    return joined(zstd_frame)(content) + skippable(table)


SHAPES = {
    "gzip": deflated,
    "gzip stored": lambda content: deflated(content, level=0, flush=zlib.Z_SYNC_FLUSH),
    "gzip with fixed codes": lambda content: deflated(content, strategy=zlib.Z_FIXED),
    "gzip with sync flushes": lambda content: deflated(content, flush=zlib.Z_SYNC_FLUSH),
    "gzip with full flushes": lambda content: deflated(content, flush=zlib.Z_FULL_FLUSH, every=40_000),
    "gzip in members": joined(gzip.compress),
    "gzip in long padded members": joined(deflated, 50_000, bytes(3)),
    "zlib": lambda content: deflated(content, bits=15),
    "zlib in streams": joined(lambda piece: deflated(piece, bits=15), 50_000),
    "zstd": zstd_frame,
    "zstd in frames": lambda content: skippable(b"first") + joined(zstd_frame, between=skippable(b"x"))(content),
    "zstd seekable": _seekable,
    "bzip2": lambda content: bz2.compress(content, 1),
    "bzip2 in streams": joined(bz2.compress, 50_000),
    "xz": lambda content: lzma.compress(content, preset=0),
    "xz in padded streams": joined(lambda piece: lzma.compress(piece, preset=0), 50_000, bytes(4)),
    "lz4": lambda content: lz4.frame.compress(content, content_checksum=True),
    "lz4 in frames": joined(lambda piece: lz4.frame.compress(piece, content_checksum=True)),
}
"""Each name starts with its codec."""
