"""The command words its remedies as flags."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from tests.support.command import outcome

TEXTS = {
    "good.csv": "a,b\n1,2\n",
    "twice.csv": "a,a\n1,2\n",
    "numbers.csv": "1,2\n3,4\n",
    "quote.csv": 'a,b\n1,"x\n',
    "title.csv": "Reviews, May\ntext,label\ngood,pos\n",
    "spark.csv": "a,b\n" + "1,x\n" * 20_000 + '2,"\\"x\\" y"\n',
    "wide.csv": "a,b\n1,2\n3,4\n5,6,7\n",
    "narrow.csv": "a,b\n1,2\n3,4\n5\n",
    "commas.csv": "a;b\n1,5;x\n2,5;y\n",
    "mostly.csv": "a,b\n1,x\n2,y\nthree,z\n",
    "formula.csv": "a,b\n=A1,x\n",
    "more.csv": "a,b,c\n1,2,3\n",
    "tenth.jsonl": '{"a": 0.1}\n',
    "gap.jsonl": '{"a": 1}\n{"b": 2}\n',
    "lists.jsonl": '{"a": [1, 2]}\n',
    "large.jsonl": '{"a": "' + "x" * 40_000 + '"}\n',
}
CASES = [
    ("repair rows.tfrecord good.csv", "pass --overwrite"),
    ("head twice.csv", "pass --no-header --skip-rows 1"),
    ("head secret.mindrecord", "pass --key"),
    ("convert large.jsonl out.mindrecord --page-size 32768", "pass --page-size 65536"),
    ("head numbers.csv", "pass --no-header; if that is its header, pass --header"),
    ("convert spark.csv out.jsonl", "pass --escape '\\'"),
    ("head quote.csv", "pass --no-quoting"),
    ("head title.csv", "pass --skip-rows 1;"),
    ("head wide.csv", "check --delimiter and --skip-rows"),
    ("head narrow.csv", "Fill in the empty cells, or delete such rows\n"),
    ("head commas.csv", "pass --decimal ','; if not, pass a --schema"),
    ("head latin.csv", "--encoding cp1252"),
    ("head good.csv more.csv", "choose with --columns"),
    ("head mostly.csv", "--schema settles it"),
    ('convert gap.jsonl out.parquet --schema {"a":"int64"}', '{"type": "int64", "default": ...} in --schema'),
    ('convert lists.jsonl out.parquet --schema {"a":"int64[3]"}', "write ? in the --schema"),
    ("head good.csv --from tfrecord", "pass --from text or --from csv"),
    ("head rows.parquet --from tfrecord", "pass --from parquet"),
    ("convert tenth.jsonl out.tfrecord", 'make it "float32" in --schema'),
    ("convert good.csv out.tfrecord --payload raw", "choose with --columns"),
    ("convert gap.jsonl out.parquet", "pass --fill-missing"),
    ("convert rows.tfrecord out.csv", "leave the column out with --columns, or write"),
    ("convert good.csv out", "pass --to with one of"),
    ("convert good.csv out.csv --seed 1", "pass --shuffle"),
    ("convert good.csv out.csv --payload raw", "--payload: CSV has no payload"),
    ("convert good.csv out.csv --page-size 32768", "--page-size: CSV has no page size"),
    ("convert good.csv out.mindrecord --page-size 7", "feedline: --page-size: "),
    ("convert good.csv out.mindrecord --shards 5000", "feedline: --shards: "),
    ("convert good.csv out.tfrecord --payload rows", "feedline: --payload: "),
    ("convert good.csv out.csv --compression snappy", "feedline: --compression: "),
    ("convert good.csv out --to xml", "feedline: --to: "),
    ("repair good.csv out --from csv", "feedline: --from: "),
    ("verify good.csv --delimiter ab", "feedline: --delimiter: "),
    ("head good.csv --encoding none", "feedline: --encoding: "),
    ("head good.csv --classes a,b", "feedline: --classes: "),
    ("head good.csv --split test", "feedline: --split: "),
    ("verify secret.mindrecord --key short", "feedline: --key: "),
    ("convert good.csv gap.jsonl out.csv", "or pass --from"),
    ("convert good.csv out.mindrecord --rename a=x/y", "pass --mend-names to mend all such names, or --rename 'a=x_y'"),
    ("convert good.csv out.csv --rename a=b", "another name with --rename"),
    ("convert gap.jsonl out.mindrecord", "pass --fill-missing, give it a default in --schema"),
    ("convert lists.jsonl out.csv", "leave it out with --columns, give it another type with --schema, or write"),
    ("repair secret.mindrecord out --from mindrecord", "--key"),
    ("convert formula.csv out.csv", "pass --no-escape-formulas"),
]


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in TEXTS.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "latin.csv").write_bytes(b"a,b\n1,caf\xe9\n")
    (tmp_path / "secret.mindrecord").write_bytes(bytes(64) + b"AES-GCMENCRYPT")
    fl.from_arrays({"a": [b"\xff"]}).write_tfrecord("rows.tfrecord")
    pq.write_table(pa.table({"a": np.arange(2)}), "rows.parquet")
    # So that the second row comes after the types are settled.
    monkeypatch.setattr("feedline._formats.parquet.sink._PENDING_BYTES", 1)


@pytest.mark.parametrize(("command", "remedy"), CASES)
def test_a_remedy_names_its_flag(files, command, remedy):
    assert remedy in outcome(*command.split())[2]


@pytest.mark.parametrize("folder", ["header=False", "overwrite=True", "use read_parquet", "{mark}"])
def test_a_path_is_never_reworded(files, folder):
    assert f"/d/{folder}/x" in outcome("head", f"d/{folder}/x")[2]
