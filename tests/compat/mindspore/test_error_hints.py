"""Errors suggest only what MindSpore's API can do."""

import sys
import types
from pathlib import Path

import numpy as np
import pytest

import feedline as fl
import feedline.compat.mindspore.dataset as ds
from feedline.compat.mindspore.communication import get_rank
from feedline.compat.mindspore.dataset import vision


def file(content, name="a"):
    Path(name).write_bytes(content)
    return name


def csv(*contents):
    names = [file(content, f"{number}.csv") for number, content in enumerate(contents)]
    return ds.CSVDataset(names, column_defaults=[0.0, ""], shuffle=False)


def records(*rows):
    with fl.TFRecordWriter("records", overwrite=True) as writer:
        for row in rows or [{"id": 1}] * 3:
            writer.write(row)
    return "records"


def with_schema(name, shape):
    schema = ds.Schema()
    schema.add_column(name, "int64", shape)
    return ds.TFRecordDataset(records(), schema)


def mindrecord():
    return fl.from_arrays({"id": np.arange(3)}).write_mindrecord("mind", overwrite=True)[0]


def uneven():
    return ds.GeneratorDataset([np.ones(1), np.ones(2)], "x")


ERRORS = [
    ("Give every row a value", lambda: csv(b"a,b\n,x\n")),
    ("its type in column_defaults", lambda: csv(b'a,b\n"1,5",x\n')),
    ("field_delim", lambda: csv(b"a,b\n1,2,3\n")),
    ("field_delim", lambda: csv(b"a,b\n1\n")),
    ("put quotes around", lambda: csv(b'a,b\n1,"2\n')),
    ("quote", lambda: csv(b'a,"b\n1,2\n')),
    ("a name that holds one", lambda: csv(b"a,b\n1,2\n", b'a,"b\n1,2\n')),
    ("as UTF-8", lambda: csv(b"a,b\n1,\xe9\n")),
    ("pair up", lambda: csv(b'a,b\n1,"x\ny",z\n')),
    ('as "" instead', lambda: csv(b"a,b\n" + b"1,x\n" * 20_000 + b'2,"\\"x\\" y"\n')),
    ("column_names", lambda: csv(b"1,x\n2,y\n")),
    ("remove the lines", lambda: csv(b"Reviews, May\ntext,label\ngood,pos\n")),
    ("same header", lambda: csv(b"a,b\n1,2\n", b"a,c\n1,2\n")),
    ("rename one in the file", lambda: csv(b"a,b\n1,2\n", b"a,b,b\n1,2,3\n")),
    ("with project", lambda: csv(b"a,a\n1,2\n")),
    ("as UTF-8", lambda: ds.TextFileDataset(file(b"some words, and then caf\xe9\n"))),
    ("TextFileDataset", lambda: ds.TFRecordDataset(file(b"some words, and then more\n"))),
    ("JSON Lines, use TextFileDataset", lambda: ds.TFRecordDataset(file(b'{"id": 1, "text": "some words"}\n'))),
    ("MindDataset", lambda: ds.TFRecordDataset(mindrecord())),
    ("columns_list", lambda: with_schema("label", [1])),
    ("-1 for an axis", lambda: with_schema("id", [2])),
    ("good copy", lambda: ds.TFRecordDataset(file(Path(records()).read_bytes()[:-4] + bytes(4)))),
    ("padded_batch", lambda: uneven().batch(2)),
    ("pad_info", lambda: uneven().padded_batch(2, pad_info={"x": (None, "a")})),
    ("vision.Decode", lambda: ds.GeneratorDataset([(b"image",)], "x").map(vision.Resize(2))),
]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def error_of(make):
    with pytest.raises(RuntimeError) as caught:
        list(make())
    return caught.value


@pytest.mark.parametrize(("hint", "make"), ERRORS, ids=[hint for hint, _ in ERRORS])
def test_an_error_has_its_hint(hint, make):
    message = str(error_of(make))
    assert hint in message
    assert not any(word in message for word in ("fl.", "Field(", "=", "skip_errors", "read_")), message


def test_only_real_mindspore_gives_a_rank(monkeypatch):
    with pytest.raises(RuntimeError, match="shard_id"):
        get_rank()
    monkeypatch.setitem(sys.modules, "mindspore.communication", types.SimpleNamespace(get_rank=lambda: 3))
    assert get_rank() == 3
