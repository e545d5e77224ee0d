"""`feedline convert`, and `inspect` and `head` on each format."""

import contextlib
import csv
import gzip
import itertools
import json
import os
import subprocess
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from tests.cli.test_cli import COMMAND, MANIFEST, SAMPLES, outcome, output, paste, write

TITLES = {"tfrecord": "TFRecord", "mindrecord": "MindRecord", "parquet": "Parquet", "jsonl": "JSON Lines", "csv": "CSV"}
TABLE = [
    {"id": 2**62 + 1, "name": '新闻, "two"\nlines', "score": 0.5},
    {"id": -1, "name": "", "score": float("inf")},
    {"id": 0, "name": "plain", "score": -2.25},
]
RICH = [
    {"blob": b"\xff\0", "ids": np.array([1, -(2**63), 2**63 - 1]), "pair": np.float32([0.1, np.nan]), "text": "新闻"},
    {"blob": b"", "ids": np.array([], np.int64), "pair": np.float32([-0.0, 1e-45]), "text": "a\0"},
    {"blob": b"text", "ids": np.array([7]), "pair": np.float32([np.inf, 3e38]), "text": ""},
]


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, text):
    with open(name, "wb") as file:
        file.write(text if isinstance(text, bytes) else text.encode())
    return name


def load(name):
    with open(name, "rb") as file:
        return file.read()


def lines(name):
    return list(map(json.loads, load(name).splitlines()))


def make(format, name):
    if format == "tfrecord":
        write(name, TABLE)
    elif format == "mindrecord":
        fl.from_source(TABLE).write_mindrecord(name)
    elif format == "parquet":
        pq.write_table(pa.Table.from_pylist(TABLE), name)
    elif format == "jsonl":
        save(name, "".join(json.dumps(row) + "\n" for row in TABLE))
    else:
        with open(name, "w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([TABLE[0], *(row.values() for row in TABLE)])
    return name


def table_of(format, name):
    if format == "tfrecord":
        return list(fl.read_tfrecord(name, {"id": "int64", "name": "str", "score": "float32"}))
    rows = pq.read_table(name).to_pylist() if format == "parquet" else getattr(fl, f"read_{format}")(name)
    return [{key: value.decode() if isinstance(value, bytes) else value for key, value in row.items()} for row in rows]


def complaint(*arguments, status=1):
    """The one line that a conversion says. If it fails, it must leave nothing behind."""
    before = sorted(os.listdir())
    found, _, said = outcome("convert", *arguments)
    assert (found, said.count("\n")) == (status, 1), said
    assert not status or sorted(os.listdir()) == before
    return said


@pytest.mark.parametrize(("source", "target"), list(itertools.product(TITLES, repeat=2)))
def test_every_pair_of_formats(source, target):
    result = json.loads(output("convert", make(source, "in"), f"out.{target}", "--json"))
    assert (result["format"], result["rows"]) == (TITLES[target], 3)
    assert result["files"] == [os.path.abspath(f"out.{target}")]
    assert table_of(target, f"out.{target}") == TABLE


@pytest.mark.parametrize("format", TITLES)
def test_inspect_and_head_know_a_format_by_content(format):
    make(format, "data")
    if format in ("tfrecord", "jsonl", "csv"):
        save("data", gzip.compress(load("data")))
    summary = json.loads(output("inspect", "data", "--json"))
    assert (summary["format"], summary["rows"], summary["schema"]["id"]) == (TITLES[format], 3, "int64")
    assert [row["id"] for row in paste(output("inspect", "data"), "data")] == [row["id"] for row in TABLE]
    assert json.loads(output("head", "data", "-n", "1", "--json"))["id"] in (2**62 + 1, [2**62 + 1])


@pytest.mark.parametrize("through", ["tfrecord", "mindrecord", "parquet", "jsonl"])
@pytest.mark.parametrize("shards", [1, 2])
def test_tfrecord_comes_back_byte_for_byte(through, shards):
    result = output("convert", write("in", RICH), "middle", "--to", through, "--shards", shards, "--json")
    output("convert", *json.loads(result)["files"], "out.tfrecord")
    assert load("out.tfrecord") == load("in")


@pytest.mark.parametrize("through", ["tfrecord", "parquet"])
def test_sequence_examples_and_gaps_come_back(through):
    rows = [{"id": 1, "ones": [np.array([4])] * 2, "steps": [np.arange(2), np.arange(3)]}, {"steps": [np.arange(1)]}]
    output("convert", write("in", rows, payload="sequence_example"), f"middle.{through}")
    output("convert", f"middle.{through}", "out.tfrecord")
    assert load("out.tfrecord") == load("in")


def test_feature_lists_reach_mindrecord_only_with_even_steps():
    output("convert", write("even", [{"frames": [np.arange(2)] * n} for n in (1, 3)]), "even.mindrecord")
    assert [row["frames"].tolist() for row in fl.read_mindrecord("even.mindrecord")] == [[[0, 1]], [[0, 1]] * 3]
    write("uneven", [{"frames": [np.arange(n + 1)] * n} for n in (1, 3)])
    assert "'frames' is a feature list" in complaint("uneven", "uneven.mindrecord")


def test_raw_payloads_go_through():
    output("convert", write("in", [b"plain text", b"\xff"]), "same.tfrecord")
    output("convert", "in", "middle.parquet")
    output("convert", "middle.parquet", "back.tfrecord", "--payload", "raw")
    assert load("same.tfrecord") == load("back.tfrecord") == load("in")
    assert "not UTF-8" in complaint("in", "out.csv")


def test_names_that_mindrecord_forbids():
    write("in", [{"image/encoded": b"x", "image/label": 1}])
    assert "--mend-names" in complaint("in", "out.mindrecord")
    assert "both be named" in complaint("in", "out.mindrecord", "--mend-names", "--rename=image/label=image_encoded")
    output("convert", "in", "out.mindrecord", "--mend-names", "--rename", "image/label=y")
    assert list(fl.read_mindrecord("out.mindrecord")) == [{"image_encoded": b"x", "y": 1}]


def test_missing_features_are_never_invented_in_silence():
    write("in", [{"id": 1}, {"id": 2, "stars": 4}])
    output("convert", "in", "out.jsonl", "--rename", "stars=n")
    output("convert", "in", "out.csv")
    assert lines("out.jsonl") == [{"id": 1}, {"id": 2, "n": 4}]
    assert load("out.csv") == b"id,stars\n1,\n2,4\n"
    assert "--fill-missing" in complaint("in", "out.mindrecord")
    assert "'stars' has no value in 1 of the 2 rows" in complaint("in", "zero.mindrecord", "--fill-missing", status=0)
    output("convert", "in", "own.mindrecord", "--schema", '{"stars": {"type": "int32", "default": -1}}')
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
    output("convert", make(format, "in"), "out.parquet", "--schema", save("schema.json", json.dumps(schema)))
    table = pq.read_table("out.parquet")
    assert table.schema.types == [pa.float32(), pa.large_string()]
    assert table.to_pylist() == [{"score": row["score"], "name": row["name"]} for row in TABLE]


@pytest.mark.parametrize("format", TITLES)
def test_columns_are_chosen_and_checked(format):
    output("convert", make(format, "in"), "out.csv", "--columns", "score,id")
    assert load("out.csv").splitlines()[::2] == [b"score,id", b"inf,-1"]
    assert "no column 'nope'" in complaint("in", "other.csv", "--columns", "id,nope")
    assert "'id'" in complaint("in", "other.csv", "--schema", '{"id": "int32"}')


def test_json_numbers_take_one_type_only_if_no_value_changes():
    output("convert", save("in", '{"x": 1, "v": []}\n{"x": 2.5, "v": [1]}\n'), "out.parquet")
    assert pq.read_table("out.parquet").to_pylist() == [{"x": 1.0, "v": []}, {"x": 2.5, "v": [1]}]
    assert "does not fit float64" in complaint(save("big", f'{{"x": {2**53 + 1}}}\n{{"x": 0.5}}\n'), "big.parquet")


@pytest.mark.parametrize(
    ("text", "target", "flag"),
    [
        ('{"x": 0.1}', "out.tfrecord", "--schema"),
        ('{"x": [[1, 2], [3, 4]]}', "out.tfrecord", "--payload"),
        ('{"x": "=1+1"}', "out.csv", "--no-escape-formulas"),
        ('{"x": "a", "y": 1}\n{"y": 2}', "out.csv", "--schema"),
    ],
)
def test_a_change_is_warned_of(text, target, flag):
    assert flag in complaint(save("in", text), target, status=0)


@pytest.mark.parametrize(
    ("text", "arguments", "cure"),
    [
        ('{"x": 1}', ["out"], "--to"),
        ('{"x": 1}', ["out.mindrecord.gz"], ".gz"),
        ('{"x": 1}', ["out.csv", "--compression", "zstd"], "none or gzip"),
        ('{"x": 1}', ["out.csv", "--seed", "1"], "--shuffle"),
        ('{"x": 1}', ["out.csv", "--rename", "y=z"], "no column 'y'"),
        ('{"x": 1}', ["out.csv", "--schema", "{x}"], "--schema takes"),
        ('{"x": 1}', ["out.csv", "--schema", '{"x": "int8", "x": "int64"}'], "'x' is given twice"),
        ('{"x": 1}', ["out.csv", "--schema", '{"y": "int64"}'], '"default"'),
        ('{"x": [1, 2]}', ["out.csv"], "--columns"),
        ('{"x": ["a", "b"]}', ["out.mindrecord"], "--columns"),
        ('{"x": {"y": [1, "a"]}}', ["out.parquet"], "JSON Lines"),
        ('{"x": 1}\n{"x": "a"}', ["out.parquet"], "int64 or str"),
        ("x\n新闻\n".encode("gbk"), ["out.jsonl"], "--encoding gbk"),
        ("x;y\n1,5;2\n", ["out.jsonl"], "--decimal ','"),
        ("1,2\n3,4\n", ["out.jsonl"], "--no-header"),
    ],
)
def test_a_refusal_names_its_cure(text, arguments, cure):
    assert cure in complaint(save("in", text), *arguments)


def test_options_for_text():
    save("in", "Title\nx;y\n1,5;=新闻\n".encode("gbk"))
    output("convert", "in", "out.csv.gz", "--encoding=gbk", "--skip-rows=1", "--decimal=,", "--no-escape-formulas")
    assert gzip.decompress(load("out.csv.gz")).decode() == "x,y\n1.5,=新闻\n"


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_shuffle_is_full_and_repeatable(compression):
    fl.range(500).write_tfrecord("in", compression=compression)
    output("convert", "in", "out.jsonl", "--shuffle", "--seed", 3, "--shards", 2)
    names = ["out-00000-of-00002.jsonl", "out-00001-of-00002.jsonl"]
    assert sorted(os.listdir()) == ["in", *names]
    assert lines(names[0]) + lines(names[1]) == list(fl.range(500).shuffle(seed=3))


@pytest.mark.parametrize("format", TITLES)
def test_a_source_is_never_replaced(format):
    files = json.loads(output("convert", make("csv", "in"), f"out.{format}", "--shards", 2, "--json"))["files"]
    os.symlink(files[0], "link")
    assert "--overwrite" in complaint("in", f"out.{format}")
    for sources, target in (files, f"out.{format}"), (files, files[1]), ([files[0]], "link"):
        assert "is a source" in complaint(*sources, target, "--to", format, "--overwrite")
    output("convert", "in", f"out.{format}", "--overwrite")
    assert table_of(format, f"out.{format}") == TABLE


def test_a_row_too_large_for_a_page_names_the_size():
    write("in", [{"blob": bytes(40_000)}])
    assert "--page-size 65536" in complaint("in", "out.mindrecord", "--page-size", 32768)
    output("convert", "in", "out.mindrecord", "--page-size", 65536)
    assert list(fl.read_mindrecord("out.mindrecord")) == [{"blob": bytes(40_000)}]


@pytest.mark.parametrize("format", TITLES)
def test_no_rows_make_an_empty_target(format):
    output("convert", save("in.csv", "a,b\n"), f"out.{format}")
    assert json.loads(output("inspect", f"out.{format}", "--json"))["rows"] == 0


def test_a_stray_line_does_not_make_json_lines_csv():
    assert "line 1: it is not JSON" in complaint(save("in.jsonl", '// note\n{"a": 1, "b": 2}\n'), "out.csv")


def test_an_encrypted_file_asks_for_its_key():
    archive = SAMPLES.parent / "mindrecord" / "2.10.0.tar.xz"
    if not archive.exists():
        pytest.skip("the samples are absent")
    pytest.importorskip("cryptography")
    with tarfile.open(archive) as files:
        expected = json.load(files.extractfile("2.10.0/expected.json"))["encrypted"]
        save("secret", files.extractfile("2.10.0/encrypted.mindrecord").read())
    assert "--key" in complaint("secret", "out.jsonl")
    output("convert", "secret", "out.jsonl", "--key", expected["key"])
    assert [row["f64"] for row in lines("out.jsonl")] == [row["f64"] for row in expected["rows"]]


def test_files_of_two_formats_are_refused():
    assert "--from" in complaint(make("csv", "a"), make("jsonl", "b"), "out.csv")


def test_a_terminal_gets_a_progress_bar():
    ours, theirs = os.openpty()
    command = [*COMMAND, "convert", make("tfrecord", "in"), "out.jsonl"]
    shown = b""
    with subprocess.Popen(command, stderr=theirs, stdout=subprocess.DEVNULL, env=os.environ | {"TERM": "xterm"}):
        os.close(theirs)
        with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
            while piece := terminal.read(4096):
                shown += piece
    assert b"Writing" in shown
    assert lines("out.jsonl") == TABLE


@pytest.mark.parametrize("sample", MANIFEST, ids=lambda sample: sample["file"])
def test_files_that_other_programs_wrote_keep_their_values(sample):
    assert outcome("convert", SAMPLES / sample["file"], "middle.parquet")[0] == 0
    payload = sample["payload"].replace("other", "raw")
    output("convert", "middle.parquet", "out.tfrecord", "--payload", payload)
    before, after = (output("head", path, "--json", "-n", 20) for path in (SAMPLES / sample["file"], "out.tfrecord"))
    assert before == after
