"""The compressed files that we write are ordinary ones, and can be entered after each span."""

import gzip
import random
import sys
import zlib

import numpy as np
import pytest

import feedline as fl
from tests.support.tfrecord_frames import framed

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

SPAN = 1000
FULL_FLUSH = b"\0\0\xff\xff"


def payloads(size):
    """Records of 100 bytes when framed, alike enough that a compressor would refer from each to those before."""
    return [bytes(random.Random(number % 7).choices(b"abcdefgh", k=84)) for number in range(size // 100)]


def written(path, size, codec):
    with fl.TFRecordWriter(path, compression=codec) as writer:
        for payload in payloads(size):
            writer.write(payload)
    return path.read_bytes()


def spans_of(size):
    content = framed(payloads(size))
    return [content[start : start + SPAN] for start in range(0, size or 1, SPAN)]


@pytest.mark.parametrize("size", [0, 900, 1000, 1100, 5000])
@pytest.mark.parametrize(("codec", "window_bits", "header"), [("gzip", 31, 10), ("zlib", 15, 2)])
def test_gzip_and_zlib_are_one_stream_whose_spans_inflate_alone(codec, window_bits, header, size, tmp_path, tune):
    tune(span_bytes=SPAN)
    data, stream = written(tmp_path / "a", size, codec), zlib.decompressobj(window_bits)
    assert (stream.decompress(data), stream.eof, stream.unused_data) == (framed(payloads(size)), True, b"")
    assert [zlib.decompressobj(-15).decompress(piece) for piece in data[header:].split(FULL_FLUSH)] == spans_of(size)


@pytest.mark.parametrize("size", [0, 900, 1000, 1100, 5000])
def test_zstd_has_a_frame_for_each_span_with_its_size_and_checksum(size, tmp_path, tune):
    tune(span_bytes=SPAN)
    data = written(tmp_path / "a", size, "zstd")
    for span in spans_of(size):
        frame, data = data[: zstd.get_frame_size(data)], data[zstd.get_frame_size(data) :]
        assert (zstd.decompress(frame), zstd.get_frame_info(frame).decompressed_size) == (span, len(span))
        with pytest.raises(zstd.ZstdError, match="checksum"):
            zstd.decompress(frame[:-1] + bytes([frame[-1] ^ 1]))
    assert not data


@pytest.mark.parametrize(("codec", "decompress"), [("gzip", gzip.decompress), ("zstd", zstd.decompress)])
def test_the_bytes_do_not_depend_on_blocks_or_threads(codec, decompress, tmp_path, tune):
    tune(span_bytes=SPAN)
    expected = written(tmp_path / "a", 50_000, codec)
    assert decompress(expected) == framed(payloads(50_000))
    rows = fl.from_arrays({"record": np.array(payloads(50_000), object)})
    for threads, block_rows in [(1, 3), (4, 10), (4, None)]:
        tune(span_bytes=SPAN, threads=threads, block_rows=block_rows)
        rows.write_tfrecord(tmp_path / "b", payload="raw", compression=codec, overwrite=True)
        assert (tmp_path / "b").read_bytes() == expected
