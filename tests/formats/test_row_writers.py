"""A writer encodes rows of a dict together and other mappings alone. The files and the refusals must be the same."""

import random
import warnings
from collections import OrderedDict

import numpy as np
import pytest

import feedline as fl

VALUES = [
    *(0, -1, True, 300, 2**24 + 1, 2**31, 2**53 + 1, 2**63, -(2**63), 2**70, 0.5, 0.1, -0.0, 3.0, 1e300),
    *(float("nan"), float("inf"), None, b"", b"\xff\0", "文\0", "\ud800", bytearray(b"a"), {}, 1j, b"x" * 33000),
    *([], [1, 2], [1, 2.5], [2.5, 1], [1, 2.0], [2**31, 1], [2**63, -1], [0.1, 0.2], [1e39, 0.0], [True, False]),
    *([[1, 2], [3, 4]], [[1], [2, 3]], [b"a"], ["a", "b"], [1, "a"], [1, None], (1, 2), [np.arange(2)]),
    *(np.uint64(2**63), np.uint8(200), np.float16(0.1), np.float64(0.1), np.bool_(True), np.str_("a"), np.array(7)),
    *(np.zeros(0), np.zeros(0, np.int8), np.zeros((0, 2), np.float32), np.arange(2, dtype=">i4"), np.array(["a"])),
    *(np.arange(4).reshape(2, 2).T, np.arange(8.0)[::2], np.ones(9000, np.uint8), np.ma.array([1, 2], mask=[0, 1])),
]
TYPES = "int32 int64 uint64 bool uint8[?] float16 float32 float64 int32[?] int64[2] float32[?] float64[?,2] str bytes"


def outcome(writer, rows, mapping):
    notes = []
    with writer:
        for number, row in enumerate(rows):
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                try:
                    writer.write(mapping(row))
                except fl.SchemaError as error:
                    notes.append((number, str(error)))
            notes += [(number, str(warning.message)) for warning in caught]
    return notes


def check_alike(path, make_writer, first=()):
    rows = [{"x": value, "n": 1} for value in VALUES * 2] + [{"n": 2}, {"x": 1, "n": 3, "other": 4}, {}]
    random.Random(0).shuffle(rows)
    together, alone = (
        (outcome(make_writer(), [*first, *rows], mapping), path.read_bytes()) for mapping in (dict, OrderedDict)
    )
    assert together[0] == alone[0]
    assert together[1] == alone[1]
    assert 0 < len(together[0]) < len(rows)


@pytest.mark.parametrize("field", [*TYPES.split(), fl.Field("int32[?]", default=[5]), None], ids=str)
def test_mindrecord_rows_together_and_alone(tmp_path, field):
    options = {"overwrite": True, "header_size": 1 << 14, "page_size": 1 << 15}
    schema, first = ({"x": field, "n": "int32"}, []) if field else (None, [{"x": np.float32(1), "n": 0}])
    check_alike(tmp_path / "a", lambda: fl.MindRecordWriter(tmp_path / "a", schema, **options), first)


@pytest.mark.parametrize("payload", ["auto", "example", "sequence_example"])
def test_tfrecord_rows_together_and_alone(tmp_path, payload):
    check_alike(tmp_path / "a", lambda: fl.TFRecordWriter(tmp_path / "a", payload=payload, overwrite=True))


@pytest.mark.parametrize(
    ("writer", "read"), [(fl.MindRecordWriter, fl.read_mindrecord), (fl.TFRecordWriter, fl.read_tfrecord)]
)
def test_the_caller_may_reuse_a_row(tmp_path, writer, read):
    row = {"array": np.zeros(2, np.int64), "list": [0, 0]}
    with writer(tmp_path / "a") as out:
        for number in range(5000):
            row["array"][0] = row["list"][1] = number
            out.write(row)
    assert [(row["array"][0], row["list"][1]) for row in read(tmp_path / "a")] == [(n, n) for n in range(5000)]
