"""`fl.read`, `fl.inspect` and `fl.stats`, and how they tell a format."""

import collections
import gzip
import pickle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from tests.support.tfrecord_frames import framed, saved
from tests.support.tool_data import (
    TABLE,
    TITLES,
    load,
    make,
    save,
    write,
)

pytestmark = pytest.mark.filterwarnings("error::feedline.FeedlineWarning")


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("format", TITLES)
def test_a_format_is_known_by_its_content(format):
    make(format, "data")
    if format in ("tfrecord", "jsonl", "csv"):
        save("data", gzip.compress(load("data")))
    result = fl.inspect("data")
    assert (result.format, result.rows, result.schema["id"]) == (TITLES[format], 3, "int64")
    assert pickle.loads(pickle.dumps(result)) == result
    for rows in fl.read("data"), eval(result.call, {"fl": fl, "files": "data", "schema": result.schema}):
        assert [row["id"].item() for row in rows] == [row["id"] for row in TABLE]
    assert [row["id"].item() for row in fl.read(Path("data"), limit=1)] == [2**62 + 1]


def test_the_schema_has_a_default_for_a_feature_that_some_rows_lack():
    result = fl.inspect(write("in", [{"id": 1, "ids": [1, 2]}, {"id": 2}]))
    assert result.schema == {"id": "int64", "ids": fl.Field("int64[?]", default=[])}
    assert result.features["ids"] == {"kinds": ["int64"], "length": (2, 2), "steps": None, "missing": 1}


def test_a_key_is_not_shown(tmp_path):
    assert "sixteen" not in fl.inspect(make("mindrecord", "in"), key="sixteen letters.").call


def test_a_limit_reads_no_further_than_its_rows():
    save("in", framed([b"", b""])[:-1])
    assert len(list(fl.read("in", limit=1))) == 1
    with pytest.raises(fl.CorruptRecordError, match="record 1"):
        fl.read("in")


@pytest.mark.parametrize(
    "lines", [["one", "two"], ["Well, then", 'he said "no', "a, b, c"], ["a, b"], ["one two three\0"]]
)
def test_a_txt_file_keeps_its_first_line_as_a_row(tmp_path, lines):
    (path := tmp_path / "corpus.txt").write_text("\n".join(lines))
    assert list(fl.read(path)) == [{"text": line} for line in lines]
    fl.convert(path, tmp_path / "out.parquet", columns="text")
    assert [row["text"] for row in fl.read_parquet(tmp_path / "out.parquet")] == lines
    assert fl.verify(path).rows == len(lines)


def test_a_table_saved_as_txt_is_still_a_table(tmp_path):
    (path := tmp_path / "sheet.txt").write_text("a\tb\n1\tx\n")
    assert list(fl.read(path)) == [{"a": 1, "b": "x"}]
    assert list(fl.read(path, format="text")) == [{"text": "a\tb"}, {"text": "1\tx"}]
    path.write_text("a b\n1 x\n")
    assert list(fl.read(path, delimiter=" ")) == [{"a": 1, "b": "x"}]
    assert fl.verify(path, delimiter=" ").format == "CSV"


@pytest.mark.parametrize("function", [fl.read, fl.inspect, fl.verify])
def test_images_without_classes_are_explained(tmp_path, function):
    Image.new("RGB", (8, 8)).save(tmp_path / "1.jpg")
    saved(tmp_path / "labels.csv", b"file,label\n1.jpg,0\n")
    for name in tmp_path, tmp_path / "1.jpg":
        with pytest.raises(fl.FeedlineError, match="a subfolder for each class is expected"):
            function(name)


@pytest.mark.parametrize("block_rows", [None, 7])
def test_stats_agree_with_numpy(tmp_path, monkeypatch, block_rows):
    monkeypatch.setattr("feedline._settings.settings.block_rows", block_rows)
    rng = np.random.default_rng(0)
    labels, scores = rng.integers(0, 4, 300), rng.normal(1e4, 1, 300).astype(np.float32)
    scores[:3] = np.nan, np.inf, np.nan
    tokens = [rng.integers(-5, 2**62, rng.integers(1, 60)) for _ in range(300)]
    rows = [{"label": label, "score": score, "ids": some} for label, score, some in zip(labels, scores, tokens)]
    for row in rows[::10]:
        row["note"] = b"\xff\xfe"
    found = fl.stats(write(tmp_path / "a", rows)).columns
    assert {each["value"]: each["count"] for each in found["label"]["classes"]} == collections.Counter(labels.tolist())
    numbers, finite = found["score"]["numbers"], scores[3:].astype(np.float64)
    expected = {"min": finite.min(), "max": finite.max(), "mean": finite.mean(), "std": finite.std()}
    assert numbers == pytest.approx(expected | {"nan": 2, "infinite": 1})
    assert found["ids"]["numbers"]["max"] == int(np.concatenate(tokens).max())
    bins = found["ids"]["length"]["histogram"]
    assert [each["count"] for each in bins] == [sum(b["from"] <= len(t) <= b["to"] for t in tokens) for b in bins]
    assert sum(each["count"] for each in bins) == 300
    assert (found["note"]["missing"], found["note"]["classes"]) == (270, [{"value": b"\xff\xfe", "count": 30}])


def test_stats_stay_exact_when_they_stop_keeping_every_value(tmp_path):
    texts = np.array(["x" * (number // 2) for number in range(10_002)], object)
    fl.from_arrays({"id": np.arange(10_002), "text": texts}).write_parquet(tmp_path / "a.parquet")
    found = fl.stats(tmp_path / "a.parquet").columns
    assert found["id"]["classes"] is found["text"]["classes"] is None
    bins = found["text"]["text_length"]["histogram"]
    assert [each["count"] for each in bins] == [2 * (each["to"] - each["from"] + 1) for each in bins]
    assert (bins[0]["from"], bins[-1]["to"]) == (0, 5000)


def test_stats_of_chosen_columns():
    path = save("in.jsonl", '{"a": 1, "b": 2, "c": 3, "a,c": 4}\n')
    assert [list(fl.stats(path, columns).columns) for columns in (["c", "b"], "a,c")] == [["b", "c"], ["a,c"]]
    with pytest.raises(fl.SchemaError, match="no column 'd'"):
        fl.stats(path, "d")


@pytest.mark.parametrize("function", [fl.read, fl.inspect, fl.stats, fl.verify])
def test_a_bad_option_is_refused(function):
    make("csv", "in")
    with pytest.raises(TypeError, match=r"'sep'; the options for reading are .*delimiter"):
        function("in", sep=";")
    for options in {"format": "xml"}, {"delimiter": "ab"}, {"encoding": "none"}, {"skip_rows": -1}:
        with pytest.raises(ValueError, match=f"{min(options)} must"):
            function("in", **options)
