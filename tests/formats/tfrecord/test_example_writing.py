"""What is written, as the protobuf package reads it."""

import random
import warnings

import numpy as np
import pytest

import feedline as fl
from feedline.errors import FeedlineWarning
from tests.support.example_messages import (
    Example,
    SequenceExample,
    example,
    feature_lists,
    floats,
    ints,
    load,
    save,
    texts,
)


@pytest.fixture
def written(tmp_path):
    def write(rows, **options):
        dataset = fl.from_source(rows) if isinstance(rows, list) else rows
        (path,) = dataset.write_tfrecord(tmp_path / "out.tfrecord", overwrite=True, **options)
        return load(path)

    return write


VALUES = [
    (300, ints(300)),
    (-(2**63), ints(-(2**63))),
    (True, ints(1)),
    (np.uint64(2**63 - 1), ints(2**63 - 1)),
    (1.5, floats(1.5)),
    (float("inf"), floats(float("inf"))),
    (np.float16([0.5, 2]), floats(0.5, 2)),
    (b"a\0", texts(b"a\0")),
    ("类", texts("类".encode())),
    (["a", "bc"], texts(b"a", b"bc")),
    (np.array([["a"], ["b"]]), texts(b"a", b"b")),
    (bytes(70_000), texts(bytes(70_000))),
    (np.int8([[1, -2], [3, 4]]).T, ints(1, 3, -2, 4)),
    (np.array([1, 2], ">i8"), ints(1, 2)),
    (np.int64([]), ints()),
    (np.float32([]), floats()),
    (np.array([], object), texts()),
    (np.float64([]), b""),
]


def test_each_kind_of_value_alone_and_among_others(written):
    expected = [example(x=feature) for _, feature in VALUES]
    assert [written([{"x": value}] * 2) for value, _ in VALUES] == [[payload] * 2 for payload in expected]
    for kind in ints(), floats(), texts():
        alike = [(value, feature) for value, feature in VALUES if feature[:1] in (kind[:1], b"")]
        expected = [example(x=feature) for _, feature in alike]
        assert written([{"x": value} for value, _ in alike] + [{}]) == [*expected, example()]


def test_bytes_are_those_of_deterministic_protobuf(written):
    rng = random.Random(0)
    rows, expected = [], []
    for _ in range(300):
        message, row = Example(), {}
        for key in rng.sample(["z", "b", "é", "m"], rng.randint(1, 4)):
            most = rng.choice([7, 14, 15, 64])
            numbers = [rng.getrandbits(rng.randint(0, most)) for _ in range(rng.choice([1, 5, 100, 130]))]
            row[key] = np.array(numbers, np.uint64).view(np.int64)
            message.features.feature[key].int64_list.value.extend(row[key].tolist())
        rows.append(row)
        expected.append(message.SerializeToString(deterministic=True))
    assert written(rows) == expected


def test_reading_without_a_schema_and_writing_gives_the_same_bytes(written, tmp_path):
    payloads = [example(**{f"x{feature[:1].hex()}": feature}) for _, feature in VALUES] + [
        example(x=texts(b"a")) + feature_lists(x=[ints(2), b"", ints()], y=[]),
        example() + feature_lists(y=[floats(1, 2)]),
    ]
    assert written(fl.read_tfrecord(save(tmp_path, payloads), payload="sequence_example")) == payloads
    ragged = [example(x=ints(*range(length))) for length in (3, 0, 200, 1)]
    assert written(fl.read_tfrecord(save(tmp_path, ragged)).skip(1)) == ragged[1:]


def test_sequence_examples_take_steps_from_the_first_axis(written, tmp_path):
    grid = np.arange(12).reshape(2, 3, 2)
    dense = written(fl.from_arrays({"n": np.arange(2), "x": grid}), payload="sequence_example")
    steps = SequenceExample.FromString(dense[1]).feature_lists.feature_list["x"].feature
    assert [list(step.int64_list.value) for step in steps] == grid[1].tolist()
    assert written([{"n": n, "x": list(grid[n])} for n in range(2)]) == dense
    ragged = fl.read_tfrecord(save(tmp_path, dense), {"n": "int64", "x": "int64[?,2]"}, payload="sequence_example")
    assert written(ragged, payload="sequence_example") == dense
    assert written([{"n": 0, "x": grid[0]}, {"x": 1}], payload="sequence_example")[0] == dense[0]


def test_raw_payloads_are_written_as_they_are(written):
    assert written([{"record": b"oak"}, {"record": b""}], payload="raw") == [b"oak", b""]
    with pytest.raises(fl.SchemaError, match=r"record 1.*one column of bytes"):
        written([{"record": b"oak"}, {"record": 1}], payload="raw")


@pytest.mark.parametrize(
    ("good", "bad", "message"),
    [
        (np.uint64(1), np.uint64(2**63), "9223372036854775808 does not fit int64"),
        (1, 2**70, "does not fit int64"),
        (1.0, 1e300, "does not fit float32"),
        (1, None, "found None"),
        (1, {"a": 1}, "found {'a': 1}"),
        (1, np.complex64(1), "complex64"),
        ("a", "\ud800", "surrogates"),
        (1, [np.int64([1]), np.int64([2, 3])], "sequence_example"),
    ],
)
def test_what_cannot_be_written_is_named(written, good, bad, message):
    with pytest.raises(fl.SchemaError, match=f"record 2: column 'x' .*{message}"):
        written([{"x": value} for value in (good, good, bad, good, bad)], payload="example")


def test_lost_precision_warns_once(written):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        written([{"x": 0.5}, {"x": float("nan")}])
    with pytest.warns(FeedlineWarning, match="column 'x' loses precision") as warned:
        assert written([{"x": 0.1, "y": 0.2}] * 3) == [example(x=floats(0.1), y=floats(0.2))] * 3
    assert len(warned) == 1
