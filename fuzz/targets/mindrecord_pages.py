"""A byte of options, then the pages of a MindRecord file, whose header is sound."""

import functools
from pathlib import Path
from unittest import mock

import numpy as np
from common import check_seeking, on_both_paths, outcome, saved

import feedline as fl

HEADER_BYTES = 4096
SCHEMAS = [
    {"n": "int32", "x": "float32", "name": "str", "ids": "int32[?]", "data": "bytes"},
    {"n": "int64", "grid": "int64[2,?]", "y": "float64[2]"},
    {"n": "int32", "x": "float64"},
    {"ids": "int32[?]"},
]


def row_of(n):
    return {
        "n": n * 100,
        "x": n / 2,
        "name": "类" * n,
        "ids": np.int32([1, -200, 70_000, 4] * 3)[: 2 * n],
        "data": b"d" * n,
        "grid": np.int64([[n, 2**40], [-1, 300]]),
        "y": np.float64([n, 0.5]),
    }


@functools.cache
def written(number):
    """A file's header and its pages. Those are far smaller than users may ask for, so that a few rows fill several."""
    schema, sizes = SCHEMAS[number], {"header_size": HEADER_BYTES, "page_size": 192}
    with (
        mock.patch("feedline._formats.mindrecord.writer.size_options", return_value=sizes),
        fl.MindRecordWriter("seed", schema, overwrite=True) as writer,
    ):
        for n in range(7):
            writer.write({name: row_of(n)[name] for name in schema})
    content = Path("seed").read_bytes()
    return content[:HEADER_BYTES], content[HEADER_BYTES:]


def seeds():
    for options in range(4 * len(SCHEMAS)):
        yield bytes([options]) + written(options // 4)[1]


def check_file(content, options):
    path, on_corrupt = saved(content), "skip" if options & 1 else "raise"

    def read():
        return fl.read_mindrecord(path, on_corrupt=on_corrupt)

    rows, error = on_both_paths(lambda: outcome(read))
    if options & 2 and error:
        assert outcome(lambda: read().shuffle(seed=0))[1], f"seeking did not notice: {error}"
    elif options & 2:
        check_seeking(read, rows)


def check_api(data):
    options = sum(data[:1])
    check_file(written(options // 4 % len(SCHEMAS))[0] + data[1:], options)
