"""A byte of options, then Example payloads. The protobuf package says what they hold."""

import itertools

import numpy as np
from common import SEPARATOR, bits, fenced, on_both_paths, outcome, saved, spans
from google.protobuf.message import DecodeError

import feedline as fl
from feedline._core import example
from tests.support.example_messages import Example, SequenceExample, load, parsed, plain
from tests.support.tfrecord_frames import framed

API_EVERY = 16
AS_TABLE = 128
UNKNOWN_FIELD = b"\x18\x00"
ROWS = [
    {"a": 1, "b": np.float32([0.5, 2]), "c": b"text", "a_longer_key": np.arange(0, 40_000, 500)},
    {"a": 2, "b": np.float32([1.5, 3]), "c": b"1234", "a_longer_key": np.int64([-1, 2**40, 2**20, 5] * 3)},
    {"a": 300, "b": np.float32([1, 2]), "c": "类别".encode(), "a_longer_key": np.arange(70)},
]
TABLE_ROWS = [
    {"a": a, "b": np.float32(0.5), "c": b"ab", "s": -a, "t": np.float32(a), "a_longer_key": a << 30, "n": 1}
    for a in (1, 300, 2**32)
]
SCHEMAS = [
    {"a": "int64", "b": "float32[2]", "c": "bytes", "a_longer_key": "int64[?]"},
    {"a": fl.Field("uint8", default=0), "b": "float16[?]", "c": "str[?]", "s": fl.Field("int64[?,2]", default=0)},
    {"b": "float64[?,1]", "c": "uint8[?]", "a_longer_key": "int32[?,2]"},
    {"s": "int64[?,?]", "t": "bytes[?]"},
    {"s": "int32[2,2]", "t": "uint8[?,?]", "a": "float32"},
]


def seeds(rows=ROWS, payload="example"):
    (path,) = fl.from_source(rows).write_tfrecord("seed", payload=payload, overwrite=True)
    payloads = load(path)
    for options in range(4 * len(SCHEMAS)):
        yield bytes([options]) + SEPARATOR.join(payloads[: 1 + options % 3])
    (path,) = fl.from_source(TABLE_ROWS).write_tfrecord("seed", payload=payload, overwrite=True)
    for options in range(8):
        yield bytes([AS_TABLE | options]) + SEPARATOR.join(load(path))
    long_runs = [{"a": np.arange(0, 16_000, 9)}, {"a": np.arange(300) ** 7 // 300}]
    long_runs += [{"a": np.arange(count) % 128} for count in range(257, 321, 7)]
    (path,) = fl.from_source(long_runs).write_tfrecord("seed", payload=payload, overwrite=True)
    yield from (b"\0" + record for record in load(path))


def check_core(data, sequence=False):
    options, payloads = sum(data[:1]), data[1:].split(SEPARATOR, 7)
    wanted = dict.fromkeys(["a", "c", "s", "t"] if options & 1 else [], bool(options & 2))
    request, records = example.Request(sequence, wanted, wanted, not options & 4), spans(payloads)
    malformed = on_both_paths(lambda: bits(example.decode(*records, request)))[4]
    for index, payload in enumerate(payloads):
        try:
            (SequenceExample if sequence else Example).FromString(payload)
        except DecodeError:
            assert index in malformed, "protobuf refuses it"
        else:
            assert index not in malformed, malformed[index]
    if options & AS_TABLE:
        check_as_table(payloads, request)


def check_as_table(payloads, request):
    """Many records are read an entry at a time across them all, unless the first has an unknown field."""
    many = payloads[:1] * 33 + list(itertools.islice(itertools.cycle(payloads), 40))
    sizes = np.array([len(record) for record in many], np.int64)
    records = fenced(framed(many)), (sizes + 16).cumsum() - sizes - 4, sizes
    across = on_both_paths(lambda: bits(example.decode(*records, request, True)))
    in_turn = bits(example.decode(*spans([UNKNOWN_FIELD + many[0], *many[1:]]), request))
    assert across[:6] == in_turn[:6], f"\n{across}\n{in_turn}"


def check_api(data, sequence=False):
    options, payloads = sum(data[:1]), data[1:].split(SEPARATOR, 7)
    schema = SCHEMAS[options // 4 % len(SCHEMAS)] if options & 1 else None
    path, kind = saved(framed(payloads)), "sequence_example" if sequence else "example"
    rows, error = on_both_paths(lambda: outcome(lambda: fl.read_tfrecord(path, schema, payload=kind).skip_errors()))
    assert error is None or not rows, error  # A pass in which every row fails ends with the error.
    if schema is None:
        expected = []
        for payload in payloads:
            try:
                expected.append(plain(parsed(payload, sequence)))
            except DecodeError:
                continue
        assert rows == expected, f"\n{rows}\n{expected}"
