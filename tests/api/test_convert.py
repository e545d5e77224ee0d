"""`fl.convert`."""

import itertools
import json
import os
import tarfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from tests.support.tool_data import (
    MANIFEST,
    SAMPLES,
    TABLE,
    TITLES,
    lines,
    load,
    make,
    save,
    table_of,
    write,
)

pytestmark = pytest.mark.filterwarnings("error::feedline.FeedlineWarning")
RICH = [
    {"blob": b"\xff\0", "ids": np.array([1, -(2**63), 2**63 - 1]), "pair": np.float32([0.1, np.nan]), "text": "新闻"},
    {"blob": b"", "ids": np.array([], np.int64), "pair": np.float32([-0.0, 1e-45]), "text": "a\0"},
    {"blob": b"text", "ids": np.array([7]), "pair": np.float32([np.inf, 3e38]), "text": ""},
]


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def refusal(*arguments, **options):
    """The message of a conversion that fails. It must leave nothing behind, and name no flag."""
    before = sorted(os.listdir())
    with pytest.raises(fl.FeedlineError) as caught:
        fl.convert(*arguments, **options)
    assert sorted(os.listdir()) == before
    assert " --" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(("source", "target"), list(itertools.product(TITLES, repeat=2)))
def test_every_pair_of_formats(source, target):
    result = fl.convert(make(source, "in"), f"out.{target}")
    assert (result.format, result.rows) == (TITLES[target], 3)
    assert result.files == [os.path.abspath(f"out.{target}")]
    assert table_of(target, f"out.{target}") == TABLE


@pytest.mark.parametrize("through", ["tfrecord", "mindrecord", "parquet", "jsonl"])
@pytest.mark.parametrize("shards", [1, 2])
def test_tfrecord_comes_back_byte_for_byte(through, shards):
    result = fl.convert(write("in", RICH), "middle", to=through, shards=shards)
    fl.convert(result.files, "out.tfrecord")
    assert load("out.tfrecord") == load("in")


@pytest.mark.parametrize("through", ["tfrecord", "parquet"])
def test_sequence_examples_and_gaps_come_back(through):
    rows = [{"id": 1, "ones": [np.array([4])] * 2, "steps": [np.arange(2), np.arange(3)]}, {"steps": [np.arange(1)]}]
    fl.convert(write("in", rows, payload="sequence_example"), f"middle.{through}")
    fl.convert(f"middle.{through}", "out.tfrecord")
    assert load("out.tfrecord") == load("in")


def test_feature_lists_reach_mindrecord_only_with_even_steps():
    fl.convert(write("even", [{"frames": [np.arange(2)] * n} for n in (1, 3)]), "even.mindrecord")
    assert [row["frames"].tolist() for row in fl.read_mindrecord("even.mindrecord")] == [[[0, 1]], [[0, 1]] * 3]
    write("uneven", [{"frames": [np.arange(n + 1)] * n} for n in (1, 3)])
    assert "'frames' is a feature list" in refusal("uneven", "uneven.mindrecord")


def test_mindrecord_gets_one_type_for_each_column():
    with pytest.warns(fl.FeedlineWarning, match="an empty array"):
        fl.convert(save("in", '{"x": 1, "v": [], "m": [[1, 2]]}\n{"x": 2.5, "v": [1]}\n'), "out.mr", fill_missing=True)
    rows = [{name: value.tolist() for name, value in row.items()} for row in fl.read_mindrecord("out.mr")]
    assert rows == [{"x": 1.0, "v": [], "m": [[1, 2]]}, {"x": 2.5, "v": [1], "m": []}]
    assert "does not fit float64" in refusal(save("big", f'{{"x": {2**53 + 1}}}\n{{"x": 0.5}}\n'), "big.mr")
    write("steps", [{"id": 1, "frames": [np.arange(2)]}, {"id": 2}], payload="sequence_example")
    with pytest.warns(fl.FeedlineWarning, match="an empty array"):
        fl.convert("steps", "steps.mr", fill_missing=True)
    assert [row["frames"].shape for row in fl.read_mindrecord("steps.mr")] == [(1, 2), (0, 2)]


def test_raw_payloads_go_through():
    fl.convert(write("in", [b"plain text", b"\xff"]), "same.tfrecord")
    fl.convert("in", "middle.parquet")
    fl.convert("middle.parquet", "back.tfrecord", payload="raw")
    assert load("same.tfrecord") == load("back.tfrecord") == load("in")
    assert "not UTF-8" in refusal("in", "out.csv")


def test_names_that_mindrecord_forbids():
    write("in", [{"image/encoded": b"x", "image/label": 1}])
    assert "mend_names=True" in refusal("in", "out.mindrecord")
    assert "both be named" in refusal("in", "out.mindrecord", mend_names=True, rename={"image/label": "image_encoded"})
    result = fl.convert("in", "out.mindrecord", mend_names=True, rename={"image/label": "y"})
    assert result.renamed == {"image/encoded": "image_encoded", "image/label": "y"}
    assert list(fl.read_mindrecord("out.mindrecord")) == [{"image_encoded": b"x", "y": 1}]


def test_missing_features_are_never_invented_in_silence():
    write("in", [{"id": 1}, {"id": 2, "stars": 4}])
    fl.convert("in", "out.jsonl", rename={"stars": "n"})
    fl.convert("in", "out.csv")
    assert lines("out.jsonl") == [{"id": 1}, {"id": 2, "n": 4}]
    assert load("out.csv") == b"id,stars\n1,\n2,4\n"
    assert "fill_missing=True" in refusal("in", "out.mindrecord")
    with pytest.warns(fl.FeedlineWarning, match="'stars' has no value in 1 of the 2 rows") as caught:
        fl.convert("in", "zero.mindrecord", fill_missing=True)
    assert caught[0].filename == __file__
    fl.convert("in", "own.mindrecord", schema={"stars": fl.Field("int32", default=-1)})
    assert [row["stars"] for row in fl.read_mindrecord(["zero.mindrecord"])] == [0, 4]
    assert list(fl.read_mindrecord("own.mindrecord")) == [{"stars": -1}, {"stars": 4}]


@pytest.mark.parametrize("format", TITLES)
@pytest.mark.parametrize(
    "schema",
    [
        {"score": "float32", "name": "str"},
        {"score": {"type": "float32"}, "name": {"type": "string"}},
        {"columns": [{"name": "score", "type": "float32", "rank": 0}, {"name": "name", "type": "string", "rank": 0}]},
    ],
)
def test_each_form_of_schema(format, schema):
    fl.convert(make(format, "in"), "out.parquet", schema=schema)
    fl.convert("in", "same.parquet", schema=Path(save("schema.json", json.dumps(schema))))
    assert load("same.parquet") == load("out.parquet")
    table = pq.read_table("out.parquet")
    assert table.schema.types == [pa.float32(), pa.large_string()]
    assert table.to_pylist() == [{"score": row["score"], "name": row["name"]} for row in TABLE]


@pytest.mark.parametrize("format", TITLES)
def test_columns_are_chosen_and_checked(format):
    fl.convert(make(format, "in"), "out.csv", columns=["score", "id"])
    assert load("out.csv").splitlines()[::2] == [b"score,id", b"inf,-1"]
    assert "no column 'nope'" in refusal("in", "other.csv", columns=["id", "nope"])
    assert "'id'" in refusal("in", "other.csv", schema={"id": "int32"})


def test_json_numbers_take_one_type_only_if_no_value_changes():
    fl.convert(save("in", '{"x": 1, "v": []}\n{"x": 2.5, "v": [1]}\n'), "out.parquet")
    assert pq.read_table("out.parquet").to_pylist() == [{"x": 1.0, "v": []}, {"x": 2.5, "v": [1]}]
    assert "does not fit float64" in refusal(save("big", f'{{"x": {2**53 + 1}}}\n{{"x": 0.5}}\n'), "big.parquet")


@pytest.mark.parametrize(
    ("text", "target", "words"),
    [
        ('{"x": 0.1}', "out.tfrecord", "loses precision"),
        ('{"x": [[1, 2], [3, 4]]}', "out.tfrecord", 'payload="sequence_example"'),
        ('{"x": "=1+1"}', "out.csv", "leading apostrophe.*escape_formulas=False"),
        ('{"x": "a", "y": 1}\n{"y": 2}', "out.csv", "default in schema="),
    ],
)
def test_a_change_is_warned_of(text, target, words):
    with pytest.warns(fl.FeedlineWarning, match=words):
        fl.convert(save("in", text), target)


@pytest.mark.parametrize(
    ("text", "target", "options", "words"),
    [
        ('{"x": 1}', "out", {}, "pass to="),
        ('{"x": 1}', "out", {"to": "text"}, "must be one of"),
        ('{"x": 1}', "out.mindrecord.gz", {}, ".gz"),
        ('{"x": 1}', "out.csv", {"compression": "snappy"}, "none or gzip"),
        ('{"x": 1}', "out.csv", {"seed": 1}, "shuffle=True"),
        ('{"x": 1}', "out.csv", {"payload": "raw"}, "has no payload; leave"),
        ('{"x": 1}', "out.csv", {"page_size": 1 << 15}, "has no page size; leave"),
        ('{"x": 1}', "out.csv", {"split": "test"}, "only for MNIST and CIFAR"),
        ('{"x": 1}', "out.csv", {"rename": {"y": "z"}}, "no column 'y'"),
        ('{"x": 1}', "out.csv", {"schema": "{x}"}, "must be a JSON file"),
        ('{"x": 1}', "out.csv", {"schema": '{"x": "int8", "x": "int64"}'}, "'x' is given twice"),
        ('{"x": 1}', "out.csv", {"schema": {"y": "int64"}}, "default="),
        ('{"x": [1, 2]}', "out.csv", {}, "columns="),
        ('{"x": ["a", "b"]}', "out.mindrecord", {}, "columns="),
        ('{"x": {"y": [1, "a"]}}', "out.parquet", {}, "JSON Lines"),
        ('{"x": 1}\n{"x": "a"}', "out.parquet", {}, "int64 or str"),
        ("x\n新闻\n".encode("gbk"), "out.jsonl", {}, "encoding="),
        ("x;y\n1,5;2\n", "out.jsonl", {}, "decimal=','"),
        ("1,2\n3,4\n", "out.jsonl", {}, "header=False"),
    ],
)
def test_a_refusal_names_its_remedy(text, target, options, words):
    assert words in refusal(save("in", text), target, **options)


@pytest.mark.parametrize("options", [{"shards": 1.5}, {"rename": ["x"]}, {"rename": {"x": 1}}, {"delimeter": ";"}])
def test_a_wrong_argument_is_refused_before_any_file_is_read(options):
    with pytest.raises(TypeError, match=next(iter(options))):
        fl.convert("absent", "out.csv", **options)


def test_large_and_small_json_integers_share_a_type():
    fl.convert(save("in", f'{{"x": 1}}\n{{"x": {2**63}}}\n'), "out.parquet")
    assert pq.read_table("out.parquet").to_pylist() == [{"x": 1}, {"x": 2**63}]
    assert "-1 does not fit uint64" in refusal(save("in", f'{{"x": -1}}\n{{"x": {2**63}}}\n'), "other.parquet")


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_shuffle_is_full_and_repeatable(compression):
    fl.range(500).write_tfrecord("in", compression=compression)
    fl.convert("in", "out.jsonl", shuffle=True, seed=3, shards=2)
    names = ["out-00000-of-00002.jsonl", "out-00001-of-00002.jsonl"]
    assert sorted(os.listdir()) == ["in", *names]
    assert lines(names[0]) + lines(names[1]) == list(fl.range(500).shuffle(seed=3))


@pytest.mark.parametrize("format", TITLES)
def test_a_source_is_never_replaced(format):
    files = fl.convert(make("csv", "in"), f"out.{format}", shards=2).files
    os.symlink(files[0], "link")
    assert "overwrite=True" in refusal("in", f"out.{format}")
    for sources, target in (files, f"out.{format}"), (files, files[1]), ([files[0]], "link"):
        assert "is a source" in refusal(sources, target, to=format, overwrite=True)
    fl.convert("in", f"out.{format}", overwrite=True)
    assert table_of(format, f"out.{format}") == TABLE


def test_a_row_too_large_for_a_page_names_the_size():
    write("in", [{"blob": bytes(40_000)}])
    assert "page_size=2**16" in refusal("in", "out.mindrecord", page_size=32768)
    fl.convert("in", "out.mindrecord", page_size=65536)
    assert list(fl.read_mindrecord("out.mindrecord")) == [{"blob": bytes(40_000)}]


@pytest.mark.parametrize("format", TITLES)
def test_no_rows_make_an_empty_target(format):
    fl.convert(save("in.csv", "a,b\n"), f"out.{format}")
    assert fl.inspect(f"out.{format}").rows == 0


def test_a_stray_line_does_not_make_json_lines_csv():
    assert "line 1: it is not JSON" in refusal(save("in.jsonl", '// note\n{"a": 1, "b": 2}\n'), "out.csv")


def test_an_encrypted_file_asks_for_its_key():
    archive = SAMPLES.parent / "mindrecord" / "2.10.0.tar.xz"
    if not archive.exists():
        pytest.skip("the samples are absent")
    pytest.importorskip("cryptography")
    with tarfile.open(archive) as files:
        expected = json.load(files.extractfile("2.10.0/expected.json"))["encrypted"]
        save("secret", files.extractfile("2.10.0/encrypted.mindrecord").read())
    assert "key=" in refusal("secret", "out.jsonl")
    fl.convert("secret", "out.jsonl", key=expected["key"])
    assert [row["f64"] for row in lines("out.jsonl")] == [row["f64"] for row in expected["rows"]]


def test_files_of_two_formats_are_refused():
    assert "format=" in refusal([make("csv", "a"), make("jsonl", "b")], "out.csv")


@pytest.mark.parametrize("sample", MANIFEST, ids=lambda sample: sample["file"])
def test_files_that_other_programs_wrote_keep_their_values(sample):
    fl.convert(SAMPLES / sample["file"], "middle.parquet")
    fl.convert("middle.parquet", "out.tfrecord", payload=sample["payload"].replace("other", "raw"))
    np.testing.assert_equal(*(list(fl.read(path, limit=20)) for path in (SAMPLES / sample["file"], "out.tfrecord")))
