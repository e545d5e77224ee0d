"""A byte of options, then payloads. The columns that the core finishes must be those that the Python path makes."""

import itertools
import warnings
from unittest import mock

import numpy as np
from common import SEPARATOR, on_both_paths, spans

import feedline as fl
from feedline._columns.row_ids import file_id, make_row_ids
from feedline._columns.schema import parse_schema
from feedline._formats.tfrecord import decode
from feedline._protocols.record_index import Records
from targets.example import ROWS, SCHEMAS, TABLE_ROWS
from tests.support.example_messages import load, plain

SEQUENCE, MANY = 64, 128
DEFAULTS = [
    {
        "a": ("int16", -3),
        "b": ("float32", 1),
        "c": ("str", "é"),
        "s": ("int64", 7),
        "t": ("float64", 2),
        "n": ("bool", 0),
    },
    {"a": ("float32", 0), "b": ("float64[2]", 3), "c": ("bytes[?]", [b"x", b""]), "a_longer_key": ("uint64[?]", [1])},
    {"c": ("int16[?]", []), "s": ("int32[?,2]", [[1, 2]]), "t": ("bytes[?]", []), "a": ("uint32[1]", 5)},
]
ALL_SCHEMAS = [*SCHEMAS, *({name: fl.Field(*field) for name, field in each.items()} for each in DEFAULTS)]


def seeds():
    lists = [{"a": 1, "s": [np.int64([1, n]), np.int64([300, 4])], "t": [np.array([b"x"], object)] * n} for n in (1, 3)]
    for rows, kind in (ROWS, 0), ([*TABLE_ROWS, {"a": 5}], MANY), (lists, SEQUENCE):
        (path,) = fl.from_source(rows).write_tfrecord("seed", overwrite=True)
        yield from (bytes([kind | number]) + SEPARATOR.join(load(path)) for number in range(len(ALL_SCHEMAS)))


def rows_of(decoder, records):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        blocks = decoder.decode(records)
    return [row for block in blocks for row in ([str(block.error)] if block.error else map(plain, block.rows()))]


def check_core(data):
    options, payloads = sum(data[:1]), data[1:].split(SEPARATOR, 7)
    if options & MANY:
        payloads = payloads[:1] * 33 + list(itertools.islice(itertools.cycle(payloads), 40))
    buffer, starts, sizes = spans(payloads)
    records = Records(buffer, starts, sizes, make_row_ids(file_id("input"), 0, np.arange(len(starts))), starts)
    schema = parse_schema(ALL_SCHEMAS[options % 64 % len(ALL_SCHEMAS)])
    arguments = "sequence_example" if options & SEQUENCE else "example", schema, None
    finished = on_both_paths(lambda: rows_of(decode.make_decoder(*arguments), records))
    with mock.patch.object(decode, "_usual_fields", return_value={}):
        expected = rows_of(decode.make_decoder(*arguments), records)
    assert finished == expected, f"\n{finished}\n{expected}"
