"""Errors suggest only what MindSpore's API can do."""

import sys
import types
from pathlib import Path

import numpy as np
import pytest

import feedline as fl
import feedline.compat.mindspore.dataset as ds
from feedline.compat.mindspore.communication import get_rank


def assert_cure(dataset, cure):
    with pytest.raises(RuntimeError, match=cure) as caught:
        list(dataset)
    assert not any(word in str(caught.value) for word in ("fl.", "Field(", "=", "skip_errors", "read_"))


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("content", "cure"),
    [
        (b"a,b\n,x\n", "fill the cell"),
        (b'a,b\n"1,5",x\n', "its type in column_defaults"),
        (b"a,b\n1,2,3\n", "field_delim"),
        (b"a,b\n1\n", "field_delim"),
        (b'a,b\n1,"2\n', "put quotes around"),
        (b'a,"b\n1,2\n', "quote"),
        (b"a,b\n1,\xe9\n", "as UTF-8"),
    ],
)
def test_csv(content, cure):
    Path("a.csv").write_bytes(content)
    assert_cure(ds.CSVDataset("a.csv", column_defaults=[0.0, ""]), cure)


def test_csv_files_with_unlike_headers():
    Path("a.csv").write_text("a,b\n1,2\n")
    Path("b.csv").write_text("a,c\n1,2\n")
    assert_cure(ds.CSVDataset(["a.csv", "b.csv"]), "same header")


def test_text():
    Path("a.txt").write_bytes(b"some words, and then caf\xe9\n")
    assert_cure(ds.TextFileDataset("a.txt"), "as UTF-8")
    Path("a.txt").write_bytes(b"some words, and then more\n")
    assert_cure(ds.TFRecordDataset("a.txt"), "TextFileDataset")


def test_tfrecord():
    fl.from_arrays({"id": np.arange(3)}).write_tfrecord("ids")
    for name, shape, cure in ("label", [1], "columns_list"), ("id", [2], "-1 for an axis"):
        schema = ds.Schema()
        schema.add_column(name, "int64", shape)
        assert_cure(ds.TFRecordDataset("ids", schema), cure)
    Path("ids").write_bytes(Path("ids").read_bytes()[:-4] + bytes(4))
    assert_cure(ds.TFRecordDataset("ids"), "good copy")


def test_batches():
    rows = ds.GeneratorDataset([np.ones(1), np.ones(2)], "x")
    assert_cure(rows.batch(2), "padded_batch")
    assert_cure(rows.padded_batch(2, pad_info={"x": (None, "a")}), "pad_info")


def test_only_real_mindspore_gives_a_rank(monkeypatch):
    with pytest.raises(RuntimeError, match="shard_id"):
        get_rank()
    monkeypatch.setitem(sys.modules, "mindspore.communication", types.SimpleNamespace(get_rank=lambda: 3))
    assert get_rank() == 3
