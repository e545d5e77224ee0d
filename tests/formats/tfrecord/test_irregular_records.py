"""Records whose keys are missing, repeated and in any order, read with defaults and narrow types."""

import numpy as np
import pytest

import feedline as fl
from tests.support import example_messages as wire
from tests.support.example_messages import SequenceExample, floats, ints, plain, texts
from tests.support.tfrecord_frames import framed

# The type, the default, the kind in which it is stored, and a maker of one row's values.
FIELDS = {
    "count": ("float32", 0.5, floats, lambda rng: [rng.integers(99) / 4]),
    "wide": ("float64", 0.1, floats, lambda rng: [rng.integers(99) / 4]),
    "id": ("int64", -1, ints, lambda rng: [int(rng.integers(-(2**62), 2**62)) >> int(rng.integers(62))]),
    "small": ("int8", -128, ints, lambda rng: [int(rng.integers(-128, 128))]),
    "huge": ("uint64", 2**64 - 1, ints, lambda rng: [int(rng.integers(2**63))]),
    "flag": ("bool", True, ints, lambda rng: [int(rng.integers(2))]),
    "word": ("bytes", b"", texts, lambda rng: [rng.bytes(rng.choice([0, 3, 16, 17, 300]))]),
    "a_long_name": ("str", "né", texts, lambda rng: ["类" * int(rng.integers(9))]),
    "pair": ("uint16[2]", [1, 2], ints, lambda rng: rng.integers(2**16, size=2).tolist()),
    "history": ("int32[?]", [], ints, lambda rng: rng.integers(-9, 2**31, size=rng.integers(9)).tolist()),
    "boxes": ("float32[?,2]", [[7, 8]], floats, lambda rng: [0.25, 3.0] * int(rng.integers(3))),
    "tags": ("str[?]", ["none", ""], texts, lambda rng: ["ab", "é"][: rng.integers(3)]),
    "ints_as_float": ("float32", 2, ints, lambda rng: [int(rng.integers(2**24))]),
}


def entry(key, kind, values):
    stored = [value.encode() if isinstance(value, str) else value for value in values]
    return wire.entry(key, kind(*stored) if kind else b"")


def as_field(field, values):
    return np.array(values, field.dtype).reshape([-1 if axis is None else axis for axis in field.shape])[()]


@pytest.mark.parametrize("regular_rows", [0, 100])
@pytest.mark.parametrize("names", [list(FIELDS)[:-1], list(FIELDS)], ids=["own kinds", "another kind"])
@pytest.mark.parametrize("block_rows", [None, 7])
def test_each_row_has_its_last_value_or_the_default(save, tune, names, regular_rows, block_rows):
    tune(block_rows=block_rows)
    rng = np.random.default_rng(0)
    schema = {name: fl.Field(*FIELDS[name][:2]) for name in names}
    payloads, expected = [], []
    for number in range(300):
        row, entries = {name: field.default for name, field in schema.items()}, []
        for name in names if number < regular_rows else rng.choice(names, len(names)).tolist():
            field, (kind, make) = schema[name], FIELDS[name][2:]
            if number >= regular_rows and rng.random() < 0.1:
                entries.append(entry(name, None, []))
                row[name] = as_field(field, np.empty((0, *field.shape[1:]))) if None in field.shape else field.default
            else:
                entries.append(entry(name, kind, values := make(rng)))
                row[name] = as_field(field, values)
        payloads.append(wire.field(1, *entries))
        expected.append(plain(row))
    assert list(map(plain, fl.read_tfrecord(save(framed(payloads), "rows"), schema))) == expected


@pytest.mark.parametrize(
    ("field", "kind", "good", "bad"),
    [
        ("int8", ints, [-128], [128]),
        ("int32", ints, [2**31 - 1], [-(2**31) - 1]),
        ("uint64", ints, [2**63 - 1], [-1]),
        ("bool", ints, [1], [2]),
        ("float32", ints, [2**30], [2**24 + 1]),
        ("float32", floats, [1.5], [1.5, 2]),
        ("float32", floats, [1.5], []),
        ("int64", ints, [3], [1, 2]),
        ("str", texts, ["é"], [b"\xed\xa0\x80"]),
        ("bytes", texts, [b"a"], [b"a", b"b"]),
    ],
)
def test_a_value_that_does_not_fit_is_an_error_and_never_the_default(save, field, kind, good, bad):
    payloads = [wire.field(1, entry("x", kind, good)), b"", wire.field(1, entry("x", kind, bad))] * 20
    field = fl.Field(field, "" if kind is texts else 0)
    dataset = fl.read_tfrecord(save(framed(payloads), "rows"), {"x": field})
    with pytest.raises(fl.SchemaError, match=r"record 2.*feature 'x'"):
        list(dataset)
    with pytest.warns(fl.FeedlineWarning):
        assert [row["x"] for row in dataset.skip_errors()] == [good[0], field.default] * 20


@pytest.mark.parametrize("width", [1, 3, 31, 64, 5000])
def test_steps_of_one_size_end_where_their_list_ends(save, width):
    rng = np.random.default_rng(width)
    rows = [{name: rng.random((rng.integers(4), width), np.float32) for name in "ab"} for _ in range(12)]
    lists = (
        {name: {"feature": [{"float_list": {"value": step}} for step in steps.tolist()]} for name, steps in row.items()}
        for row in rows
    )
    payloads = [SequenceExample(feature_lists={"feature_list": each}).SerializeToString() for each in lists]
    dataset = fl.read_tfrecord(save(framed(payloads), "rows"), dict.fromkeys("ab", f"float32[?,{width}]"))
    assert list(map(plain, dataset)) == list(map(plain, rows))


@pytest.mark.parametrize("width", [3, 64, 301])
def test_a_large_block_of_long_feature_lists(tmp_path, tune, width):
    rng = np.random.default_rng(width)
    rows = [rng.random((steps, width), np.float32) for steps in rng.integers(1, 9000 // width, 60)]
    steps = ([{"float_list": {"value": step}} for step in row.tolist()] for row in rows)
    messages = (SequenceExample(feature_lists={"feature_list": {"a": {"feature": each}}}) for each in steps)
    (tmp_path / "rows").write_bytes(framed([message.SerializeToString() for message in messages]))
    tune(block_rows=60)
    for found, row in zip(fl.read_tfrecord(tmp_path / "rows", {"a": f"float32[?,{width}]"}), rows, strict=True):
        assert np.array_equal(found["a"], row)
