"""`feedline convert`: each flag reaches the library. What it then does is tested in tests/api."""

import gzip
import os

import pytest

import feedline as fl
from tests.support.command import output, refusal, report
from tests.support.tool_data import (
    load,
    make,
    save,
)


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_options_for_text():
    save("in", "Title\nx;y\n1,5;=新闻\n".encode("gbk"))
    output("convert", "in", "out.csv.gz", "--encoding=gbk", "--skip-rows=1", "--decimal=,", "--no-escape-formulas")
    assert gzip.decompress(load("out.csv.gz")).decode() == "x,y\n1.5,=新闻\n"


def test_it_says_what_it_wrote():
    assert output("convert", make("csv", "in"), "a.jsonl") == f"Wrote 3 rows as JSON Lines to {os.getcwd()}/a.jsonl\n"
    assert report("convert", "in", "b.parquet", "--columns", "id,score", "--rename", "id=key") == {
        "format": "Parquet",
        "files": [os.path.abspath("b.parquet")],
        "rows": 3,
        "schema": {"key": "int64", "score": "float64"},
        "renamed": {"id": "key"},
    }


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--to jsonl --shards 2 --compression gzip", {"to": "jsonl", "shards": 2, "compression": "gzip"}),
        ("--to jsonl --shuffle --seed 3", {"to": "jsonl", "shuffle": True, "seed": 3}),
        ('--to jsonl --schema {"a/b":"float32"}', {"to": "jsonl", "schema": {"a/b": "float32"}}),
        ("--to jsonl --from text", {"to": "jsonl", "format": "text"}),
        ("--to jsonl --delimiter \\t --no-header", {"to": "jsonl", "delimiter": "\t", "header": False}),
        (
            "--to tfrecord --payload sequence_example --columns c --fill-missing",
            {"to": "tfrecord", "payload": "sequence_example", "columns": "c", "fill_missing": True},
        ),
        (
            "--to mindrecord --mend-names --page-size 32768",
            {"to": "mindrecord", "mend_names": True, "page_size": 32768},
        ),
    ],
)
def test_a_flag_does_what_its_argument_does(flags, options):
    save("in", "a/b,c\n" + "".join(f"{number},x\n" for number in range(20)))
    expected = list(map(load, fl.convert("in", "out", **options).files))
    assert list(map(load, report("convert", "in", "out", "--overwrite", *flags.split())["files"])) == expected


@pytest.mark.parametrize("pair", ["x", "x=", "x=y --rename x=z"])
def test_a_rename_is_one_pair(pair):
    assert "--rename takes OLD=NEW" in refusal("convert", "in", "out.csv", "--rename", *pair.split())
