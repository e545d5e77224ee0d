"""A raw deflate stream, in which blocks are sought."""

import zlib

from common import fenced, on_both_paths

from feedline._core import compressed


def seeds():
    for level in 0, 6:
        stream = zlib.compressobj(level, wbits=-15, memLevel=1)
        yield stream.compress(bytes(number * number % 11 + number // 99 for number in range(3000))) + stream.flush()


def check_core(data):
    array, bit = fenced(data), 0
    while (found := compressed.find_block(array, bit, 8 * len(data) + 99)) < 8 * len(data):
        assert found >= bit and not data[found // 8] >> found % 8 & 3
        bit = found + 1
    assert len(on_both_paths(lambda: compressed.checksums(array, 100))) == 4 * -(-len(data) // 100)
