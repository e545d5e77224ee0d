"""Reading Examples under a schema, and inferring one."""

import json
import struct

import numpy as np
import pytest

import feedline as fl
from feedline.errors import FeedlineWarning
from tests.support.example_messages import example, feature_lists, field, floats, ints, plain, save, texts

SEQUENCES = {"payload": "sequence_example"}


def column(path, spec, **options):
    return plain([row["x"] for row in fl.read_tfrecord(path, {"x": spec}, **options)])


def optional(type_string):
    return fl.Field(type_string, default=[])


def objects(values):
    return np.array(values, object)


@pytest.mark.parametrize(
    ("stored", "spec", "expected"),
    [
        ([ints(3), ints(-4)], "int64", [np.int64(3), np.int64(-4)]),
        ([ints(1, 2, 3, 4)], "int16[2,2]", [np.int16([[1, 2], [3, 4]])]),
        ([ints(0), ints(1)], "bool", [np.False_, np.True_]),
        ([ints(2), floats(3)], "float64", [np.float64(2), np.float64(3)]),
        ([floats(np.nan, 0.5)], "float16[2]", [np.float16([np.nan, 0.5])]),
        ([ints(1, 2), ints(), b"", texts()], "int32[?]", [np.int32([1, 2]), *[np.int32([])] * 3]),
        ([ints(1, 2, 3, 4), None], optional("int64[?,2]"), [np.int64([[1, 2], [3, 4]]), np.empty((0, 2), np.int64)]),
        ([ints(1, 2), b""], "int64[2,?]", [np.int64([[1], [2]]), np.empty((2, 0), np.int64)]),
        ([texts(b"a\0"), texts(b"")], "bytes", [b"a\0", b""]),
        ([texts("类".encode())], "str", ["类"]),
        ([texts(b"a", b"b"), None], optional("str[?]"), [objects(["a", "b"]), objects([])]),
        ([texts(b"a", b"b")], "bytes[2]", [objects([b"a", b"b"])]),
        ([texts(struct.pack("<2f", 1, 2)), floats(3, 4)], "float32[2]", [np.float32([1, 2]), np.float32([3, 4])]),
        ([texts(struct.pack("<q", -5))], "int64", [np.int64(-5)]),
        ([texts(b"\1\0\2\0", b"\3\0"), texts(b"")], "uint16[?]", [np.uint16([1, 2, 3]), np.uint16([])]),
        ([None, ints(1), b""], fl.Field("int8", default=-1), [np.int8(-1), np.int8(1), np.int8(-1)]),
        ([None, ints(), b""], fl.Field("int64[?]", default=[7, 8]), [np.int64([7, 8]), *[np.int64([])] * 2]),
        ([None, texts(b"a")], fl.Field("str", default=""), ["", "a"]),
        ([None], fl.Field("float32[2]", default=0), [np.float32([0, 0])]),
    ],
)
def test_features_take_the_type_asked_for(tmp_path, stored, spec, expected):
    path = save(tmp_path, [example() if feature is None else example(x=feature) for feature in stored])
    assert column(path, spec) == plain(expected)


@pytest.mark.parametrize(
    ("spec", "good", "bad", "message"),
    [
        ("int64", ints(1), None, "expected int64, found that it is missing.*default"),
        ("int64", ints(1), b"", "missing"),
        ("int64[?]", ints(1), None, r"missing.*default=\[\]"),
        ("str[2,?]", b"", None, "missing"),
        (fl.Field("int64", default=0), ints(1), ints(), "found 0 int64 values"),
        ("int64[2]", ints(1, 2), ints(1, 2, 3), r"expected int64\[2\], found 3 int64 values.*\?"),
        ("int64[?,2]", ints(1, 2), ints(1), "found 1 int64 value"),
        ("bytes", texts(b"a"), floats(1), "expected bytes, found 1 float32 value. Ask for float32"),
        ("int64", ints(1), texts(b"cat"), 'found 3 raw bytes. Ask for "bytes"'),
        ("int64", ints(1), floats(1.5), "1.5, which int64 cannot hold"),
        ("uint8[?]", ints(), ints(255, 256), "256, which uint8 cannot hold"),
        ("uint64", ints(1), ints(-1), "-1, which uint64"),
        ("float32", ints(2**24), ints(2**24 + 1), "16777217, which float32"),
        ("bool", texts(b"\1"), texts(b"\2"), "2, which bool"),
        ("str[?]", texts(b"a"), texts(b"a", b"\xff"), "not UTF-8"),
    ],
)
def test_a_misfit_is_raised_in_its_place_and_costs_no_other_row(tmp_path, spec, good, bad, message):
    features = [good, good, bad, good, bad, good]
    path = save(tmp_path, [example(n=ints(n), **({} if x is None else {"x": x})) for n, x in enumerate(features)])
    dataset = fl.read_tfrecord(path, {"n": "int64", "x": spec})
    rows = iter(dataset)
    assert [next(rows)["n"], next(rows)["n"]] == [0, 1]
    with pytest.raises(fl.SchemaError, match=f"rows.tfrecord: record 2: feature 'x': .*{message}"):
        next(rows)
    assert [dataset[n]["n"] for n in (3, 5)] == [3, 5]


def test_a_payload_that_is_no_example_suggests_raw(tmp_path):
    payloads = [example(x=ints(1)), b"no protobuf at all"]
    path = save(tmp_path, payloads)
    with pytest.raises(fl.CorruptRecordError, match=r'record 1.*payload="raw"'):
        list(fl.read_tfrecord(path))
    assert [row["record"] for row in fl.read_tfrecord(path, payload="raw")] == payloads


@pytest.mark.parametrize(
    ("stored", "spec", "expected"),
    [
        ([[ints(1), ints(2)], [], None], optional("int64[?]"), [np.int64([1, 2]), np.int64([]), np.int64([])]),
        ([[floats(1, 2), floats(3, 4)]], "float32[?,2]", [np.float32([[1, 2], [3, 4]])]),
        ([[ints(1), ints(2)]], "int32[2]", [np.int32([1, 2])]),
        ([[ints(1, 2), b""], [], None], optional("int64[?,?]"), [[np.int64([1, 2]), np.int64([])], [], []]),
        ([[texts(b"a"), texts(b"b")]], "str[?]", [objects(["a", "b"])]),
        ([[texts(b"\1\2"), texts(b"\3\4")]], "uint8[?,2]", [np.uint8([[1, 2], [3, 4]])]),
    ],
)
def test_feature_lists_have_their_steps_on_the_first_axis(tmp_path, stored, spec, expected):
    path = save(tmp_path, [b"" if steps is None else feature_lists(x=steps) for steps in stored])
    assert column(path, spec, **SEQUENCES) == plain(expected)


@pytest.mark.parametrize(
    ("spec", "message"),
    [("int64", "list of 2 steps"), ("int64[3,?]", "list of 2 steps"), ("int64[?]", "a step with 2")],
)
def test_feature_lists_that_do_not_fit(tmp_path, spec, message):
    with pytest.raises(fl.SchemaError, match=message):
        column(save(tmp_path, [feature_lists(x=[ints(1), ints(2, 3)])]), spec, **SEQUENCES)


@pytest.mark.parametrize("spec", ["int64[?]", "int64[?,?]"])
def test_a_misspelt_feature_list_is_missing(tmp_path, spec):
    with pytest.raises(fl.SchemaError, match=r"record 0: feature 'x'.*missing"):
        column(save(tmp_path, [feature_lists(y=[ints(1)])]), spec, **SEQUENCES)


def test_a_key_in_both_the_context_and_the_lists(tmp_path):
    lists = feature_lists(x=[texts(b"a")])
    path = save(tmp_path, [example(x=ints(1)) + lists, lists])
    schema = fl.infer_schema(path)
    assert schema == {"feature_lists/x": "bytes[1]", "x": optional("int64[?]")}
    expected = [{"feature_lists/x": objects([b"a"]), "x": np.int64(x)} for x in ([1], [])]
    assert plain(list(fl.read_tfrecord(path, schema, **SEQUENCES))) == plain(expected)


def test_unread_feature_lists_warn_once(tmp_path):
    path = save(tmp_path, [example(x=ints(1))] + [example(x=ints(1)) + feature_lists(y=[ints(2)])] * 3)
    with pytest.warns(FeedlineWarning, match="record 1 has feature lists") as warned:
        assert len(list(fl.read_tfrecord([path, path], payload="example"))) == 8
    assert len(warned) == 1


def test_feature_lists_are_read_by_default(tmp_path):
    path = save(tmp_path, [example(x=ints(1)), example(x=ints(3)) + feature_lists(y=[ints(2), ints(4)])])
    first, second = fl.read_tfrecord(path)
    assert list(first) == ["x"] and second["x"] == 3 and [step.tolist() for step in second["y"]] == [[2], [4]]


def test_the_inferred_schema_reads_every_value(tmp_path):
    first = example(one=ints(1), pair=floats(1, 2), varies=texts(b"a"), rare=ints(5), hollow=b"")
    second = example(one=ints(2), pair=floats(3, 4), varies=ints(), hollow=b"")
    lists = [feature_lists(ids=[ints(1)] * n, xy=[floats(1, 2)] * n, words=[texts(*[b"w"] * n)]) for n in (1, 2)]
    path = save(tmp_path, [first + lists[0], second + lists[1]])
    schema = fl.infer_schema(path)
    assert schema == {
        **{"one": "int64", "pair": "float32[2]", "varies": "bytes[?]", "hollow": "float32[?]"},
        **{"ids": "int64[?]", "xy": "float32[?,2]", "words": "bytes[1,?]", "rare": optional("int64[?]")},
    }
    assert [row["rare"].tolist() for row in fl.read_tfrecord(path, schema, **SEQUENCES)] == [[5], []]


def test_no_schema_is_inferred_for_a_key_of_two_kinds(tmp_path):
    with pytest.raises(fl.SchemaError, match=r"'x' is float32 .* int64"):
        fl.infer_schema(save(tmp_path, [example(x=ints(1)), example(x=floats(1))]))


@pytest.mark.parametrize("payload", [b"no protobuf at all", field(5, b"another message")])
def test_other_payloads_are_inferred_to_be_raw(tmp_path, payload):
    assert fl.infer_schema(save(tmp_path, [payload])) == {"record": "bytes"}


def read_with_schema_file(folder, content):
    schema = folder / "schema.json"
    schema.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return list(fl.read_tfrecord(save(folder, [example(w=ints(1, 2), s=texts(b"a"), n=ints(3))] * 3), str(schema)))


COLUMNS = {
    "w": {"type": "int32", "rank": 2, "shape": [-1, 2]},
    "s": {"type": "string", "rank": 0},
    "n": {"type": "int64", "rank": 1},
}


@pytest.mark.parametrize(("limit", "count"), [(2, 2), (0, 3), (50, 3)])
@pytest.mark.parametrize(
    ("columns", "order"), [(COLUMNS, "nsw"), ([{"name": name, **rest} for name, rest in COLUMNS.items()], "wsn")]
)
def test_schema_files(tmp_path, columns, order, limit, count):
    text = json.dumps({"datasetType": "TF", "numRows": limit, "columns": columns}, indent=1)
    rows = read_with_schema_file(tmp_path, text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert plain(rows) == plain([{"w": np.int32([[1, 2]]), "s": "a", "n": np.int64([3])}] * count)
    assert "".join(rows[0]) == order


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"columns": {},}', "must be JSON.*line 1"),
        ([], "needs columns"),
        ({"columns": [{"type": "int64"}]}, 'needs a "name"'),
        ({"columns": [{"name": "n", "type": "int64"}] * 2}, "'n' is given twice"),
        ({"columns": {"n": {"type": "integer"}}}, "column 'n'.*'integer'"),
        ({"columns": {"n": {"type": "int64", "shape": [-2]}}}, "column 'n'.*-2"),
        ({"columns": COLUMNS, "numRows": "2"}, "numRows"),
    ],
)
def test_bad_schema_files(tmp_path, content, message):
    with pytest.raises(fl.SchemaError, match=f"schema.json: .*{message}"):
        read_with_schema_file(tmp_path, content)
