import gzip
import json
import os
import re
from functools import partial

import numpy as np
import pytest

import feedline as fl
from feedline._formats.lines.writer import JsonlSink
from feedline._runtime.writing import write
from tests.support.line_files import TUNINGS, check_resuming, outcomes, plain
from tests.support.tfrecord_frames import saved


def jsonl(folder, *lines):
    return saved(folder / "a.jsonl", "\n".join(lines).encode())


def by_position(dataset):
    return outcomes(map(dataset.__getitem__, range(len(dataset))))


@pytest.mark.parametrize("tuning", TUNINGS)
def test_without_a_schema_each_value_is_as_stored(tmp_path, tune, tuning):
    tune(**tuning)
    cases = {
        "1": ("int64", 1),
        "2.0": ("float64", 2.0),
        "true": ("bool", True),
        "-Infinity": ("float64", -np.inf),
        "18446744073709551615": ("uint64", 2**64 - 1),
        '"2020-01-01"': "2020-01-01",
        "[1, 2]": ("int64", [1, 2]),
        "[1, 2.5]": ("float64", [1, 2.5]),
        "[]": ("float64", []),
        '["a", "b\\u0000"]': ("object", ["a", "b\0"]),
        "[[1, 2], [3, 4]]": ("int64", [[1, 2], [3, 4]]),
        "[[1], [2, 3]]": [("int64", [1]), ("int64", [2, 3])],
        "[[[1], [2, 3]], [[4]]]": ("object", [[[1], [2, 3]], [[4]]]),
        '[1, null, "a", [2]]': ("object", [1, None, "a", [2]]),
        '[{"b": 1}]': ("object", [{"b": 1}]),
        '{"b": [1], "c": null}': {"b": [1], "c": None},
    }
    dataset = fl.read_jsonl(jsonl(tmp_path, *(f'{{"x": {text}}}' for text in cases), "", '{"x": null}', "{}"))
    assert outcomes(dataset) == by_position(dataset) == [*({"x": value} for value in cases.values()), {}, {}]


@pytest.mark.parametrize("schema", [None, {"a": "int64", "b": "str", "c": "int64"}])
def test_choosing_columns(tmp_path, schema):
    path = jsonl(tmp_path, '{"a": 1, "b": "x", "c": 3, "d": {"a": [{}]}}')
    for dataset in fl.read_jsonl(path, schema, ["b", "a"]), fl.read_jsonl(path, schema).select(["b", "a"]):
        assert [list(row.items()) for row in dataset] == [[("b", "x"), ("a", 1)]]


FITS = [
    ("int8", "-5", ("int8", -5)),
    ("int64", "3.0", ("int64", 3)),
    ("int64", "9007199254740993", ("int64", 2**53 + 1)),
    ("int64", "[7]", ("int64", 7)),
    ("uint64", "18446744073709551615", ("uint64", 2**64 - 1)),
    ("bool", "true", ("bool", True)),
    ("bool", "0", ("bool", False)),
    ("float32", "0.1", ("float32", float(np.float32(0.1)))),
    ("float64", "0.30000000000000004", ("float64", 0.1 + 0.2)),
    ("float64", "2", ("float64", 2.0)),
    ("int64", '1, "long": ' + "1" * 5000, ("int64", 1)),
    ("float64", "Infinity", ("float64", np.inf)),
    ("str", '"\\ud83d\\ude00 2020-01-01"', "😀 2020-01-01"),
    ("bytes", '"é"', "é".encode()),
    ("bytes[?]", '["a", {"base64": "/wA="}]', ("object", [b"a", b"\xff\0"])),
    ("int32[?]", "[]", ("int32", [])),
    ("int32[2,2]", "[[1, 2], [3, 4]]", ("int32", [[1, 2], [3, 4]])),
    ("int32[?,2]", "[1, 2, 3, 4]", ("int32", [[1, 2], [3, 4]])),
    ("int32[?,?]", "[[], [1]]", [("int32", []), ("int32", [1])]),
    (fl.Field("int16[2]", default=9), "null", ("int16", [9, 9])),
]


@pytest.mark.parametrize(("field", "text", "expected"), FITS, ids=lambda value: str(value)[:20])
def test_a_value_fits_its_field_alike_in_a_sound_block_and_beside_a_bad_line(tmp_path, field, text, expected):
    line = f'{{"other": [{{"x": 1}}], "x": {text}}}'
    assert outcomes(fl.read_jsonl(jsonl(tmp_path, line, line), {"x": field})) == [{"x": expected}] * 2
    assert by_position(fl.read_jsonl(jsonl(tmp_path, line), {"x": field})) == [{"x": expected}]
    with pytest.warns(fl.FeedlineWarning):
        assert outcomes(fl.read_jsonl(jsonl(tmp_path, "?", line), {"x": field}).skip_errors()) == [{"x": expected}]


def test_nan_and_minus_zero_are_kept(tmp_path):
    dataset = fl.read_jsonl(jsonl(tmp_path, '{"x": -0}', '{"x": NaN}'), {"x": "float32"})
    assert [str(row["x"]) for row in (*dataset, dataset[0])] == ["-0.0", "nan", "-0.0"]


@pytest.mark.parametrize(
    ("field", "text"),
    [
        ("uint8", "300"),
        ("int64", "1.5"),
        ("int64", "NaN"),
        ("int64", '"5"'),
        ("int64", "9223372036854775808"),
        ("int64", "9007199254740993.0"),
        ("int64", "null"),
        ("bool", "2"),
        ("float32", "1e300"),
        ("float64", '"1.5"'),
        ("str", "5"),
        ("str", '"\\udc00"'),
        ("str", '{"a": 1}'),
        ("bytes", '{"base64": "?"}'),
        ("int64[2]", "[1, 2, 3]"),
        ("int64[?]", "[1, null]"),
        ("int64[?]", "[1, [2]]"),
        ("int64[?]", "[[1]]"),
    ],
)
def test_a_value_that_does_not_fit_names_its_line_and_column(tmp_path, field, text):
    with pytest.raises(fl.SchemaError, match=r"a\.jsonl: line 2: column 'x'"):
        list(fl.read_jsonl(jsonl(tmp_path, "", f'{{"x": {text}}}'), {"x": field}))


@pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")
@pytest.mark.parametrize("schema", [None, {"x": "int64"}])
@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (['{"x": 1'], "cut short"),
        (["{", '  "x": 1', "}"], "pretty-printed"),
        (['[{"x": 1}]'], "JSON array"),
        (["null"], "not an object"),
        (["{'x': 1}"], "not JSON .* character 2"),
        (['{"x": 1}{"x": 1}'], "Extra data"),
        (['{"x": 1} {"x": 1, "y":', "{}, " + '"z": 1}'], "Extra data"),
        (['{"x": ' + "[" * 100_000 + "}"], "nested too deeply|not JSON"),
    ],
)
def test_a_bad_line_is_named_and_reading_goes_on(tmp_path, schema, bad, cause):
    dataset = fl.read_jsonl(jsonl(tmp_path, '{"x": 0}', "", *bad, '{"x": 2}'), schema)
    first, fault, *_, last = by_position(dataset)
    assert re.search(rf"a\.jsonl: line 3: .*({cause})", fault)
    assert outcomes(dataset)[:2] == [first, fault]
    assert outcomes(dataset.skip_errors()) == [first, last] == [{"x": ("int64", 0)}, {"x": ("int64", 2)}]


@pytest.mark.parametrize("schema", [None, {"x": "str"}])
def test_other_encodings(tmp_path, schema):
    for encoding in "gbk", "utf-16":
        path = saved(tmp_path / "a", '{"x": "中"}\r\n'.encode(encoding))
        assert list(fl.read_jsonl(path, schema, encoding=encoding)) == [{"x": "中"}]
        with pytest.raises(fl.FeedlineError, match=r"a: line 1: .*encoding="):
            list(fl.read_jsonl(path, schema))


@pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")
@pytest.mark.parametrize("tuning", TUNINGS)
@pytest.mark.parametrize(("pack", "schema"), [(bytes, {"ids": "int64[?]"}), (gzip.compress, None)])
def test_resuming_at_every_row(tmp_path, tune, tuning, pack, schema):
    tune(**tuning)
    rows = [{"ids": list(range(number + 1))} for number in range(16)]
    text = "".join(json.dumps(row) + ["\n", "\r\n\n", "\nbad\n"][number % 3] for number, row in enumerate(rows))
    dataset = fl.read_jsonl(saved(tmp_path / "a", pack(text.encode())), schema)
    check_resuming(dataset.skip_errors(), [{"ids": ("int64", row["ids"])} for row in rows])


def write_jsonl(dataset, path, **options):
    return write(dataset._plan, 0, partial(JsonlSink, path, **options))


def test_written_shards_read_back_exactly(tmp_path):
    schema = {"raw": "bytes", "name": "str", "grid": "float32[2,2]", "id": "uint64"}
    rows = [
        {"raw": raw, "name": "中\n\u2028", "grid": np.float32([[0.1, np.inf], [1e-40, 3]]), "id": np.uint64(2**64 - 1)}
        for raw in (b"", b"text", b"\xff\0", b'{"base64": ""}', "é".encode())
    ]
    paths = write_jsonl(fl.from_source(rows), tmp_path / "v1.2.jsonl.gz", shards=2, compression="gzip")
    assert list(map(os.path.basename, paths)) == [f"v1.2-0000{shard}-of-00002.jsonl.gz" for shard in (0, 1)]
    with gzip.open(paths[0]) as file:
        assert [json.loads(line)["raw"] for line in file] == ["", "text", {"base64": "/wA="}]
    assert outcomes(fl.read_jsonl(tmp_path, schema)) == plain(rows)


def test_a_failed_write_leaves_the_old_shards(tmp_path):
    old = write_jsonl(fl.range(4), tmp_path / "a.jsonl", shards=2)
    with pytest.raises(FileExistsError):
        write_jsonl(fl.range(1), tmp_path / "a.jsonl")
    with pytest.raises(fl.SchemaError, match="record 1: column 'x'"):
        write_jsonl(fl.from_source([{"x": 1}, {"x": {2}}]), tmp_path / "a.jsonl", overwrite=True)
    assert sorted(map(str, tmp_path.iterdir())) == old
    write_jsonl(fl.range(1), tmp_path / "a.jsonl", overwrite=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ['{"id":0}\n']
