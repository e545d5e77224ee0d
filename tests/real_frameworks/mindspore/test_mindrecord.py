"""Real MindSpore reads and extends what feedline writes."""

import json
import subprocess
import sys

import numpy as np
import pytest

import feedline as fl

SMALL = {"header_size": 1 << 14, "page_size": 1 << 15}
SCHEMA = {
    "data": "bytes",
    "f32": "float32",
    "f64": "float64",
    "grid": "float32[2,2]",
    "ids": "int64[?]",
    "label": "int32",
    "n": "int64",
    "pairs": "int32[?,2]",
    "wide": "float64[?]",
    "word": "str",
}
PRELUDE = """
import json, sys
import numpy as np
from mindspore.dataset import MindDataset
from mindspore.mindrecord import FileReader, FileWriter, MindPage

def plain(name, value):
    if name == "data":
        return bytes(value).decode()
    return value.tolist() if hasattr(value, "tolist") else value

def listed(rows):
    return [{name: plain(name, value) for name, value in row.items()} for row in rows]

def dataset(path, **options):
    return listed(MindDataset(path, shuffle=False, **options).create_dict_iterator(1, output_numpy=True))

def reader(path):
    return listed(FileReader(path, num_consumer=1).get_next())

paths = sys.argv[1:]
"""


def mindspore(program, *paths):
    command = [sys.executable, "-c", f"{PRELUDE}{program}\nprint('\\n' + json.dumps(answer))", *paths]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1])


def make_rows(start, stop):
    rng = np.random.default_rng(start)
    return [
        {
            "data": f"bytes {n}",
            "f32": n + 0.25,
            "f64": n + 0.1,
            "grid": rng.random((2, 2), np.float32).tolist(),
            "ids": (rng.integers(-(2**63), 2**63, 1 + n % 90) >> rng.integers(0, 64, 1 + n % 90)).tolist(),
            "label": n % 3 - 1,
            "n": n << 40,
            "pairs": rng.integers(-(2**31), 2**31, (1 + n % 4, 2)).tolist(),
            "wide": rng.random(1 + n % 5).tolist(),
            "word": "词" * (n % 50),
        }
        for n in range(start, stop)
    ]


@pytest.mark.parametrize("shards", [1, 3])
def test_every_reader_accepts_every_type_over_several_pages(tmp_path, shards):
    rows = make_rows(0, 1500)
    fl.from_source(rows[:1200]).write_mindrecord(tmp_path / "a", schema=SCHEMA, shards=shards, **SMALL)
    paths = fl.from_source(rows[1200:]).write_mindrecord(tmp_path / "a", append=True)
    program = """
page = MindPage(paths[0])
page.category_field = "label"
answer = {
    "set": dataset(paths[0]),
    "list": dataset(paths),
    "index": dataset(paths, columns_list=["n", "word"]),
    "reader": reader(paths[0]),
    "counts": [category["count"] for category in json.loads(page.read_category_info())["categories"]],
    "page": listed(page.read_at_page_by_name("0", 0, 500)),
}"""
    assert mindspore(program, *paths) == {
        "set": rows,
        "list": rows,
        "index": [{"n": row["n"], "word": row["word"]} for row in rows],
        "reader": rows,
        "counts": [500] * 3,
        "page": rows[1::3],
    }


@pytest.mark.parametrize("shards", [1, 3])
def test_mindspore_and_feedline_append_in_turn(tmp_path, shards):
    rows = make_rows(0, 1500)
    paths = fl.from_source(rows[:700]).write_mindrecord(tmp_path / "a", schema=SCHEMA, shards=shards, **SMALL)
    (tmp_path / "more.json").write_text(json.dumps(rows[700:1400]))
    program = """
rows = json.load(open(paths[1]))
types = {"grid": "f4", "ids": "i8", "pairs": "i4", "wide": "f8"}
for row in rows:
    row.update({name: np.array(row[name], kind) for name, kind in types.items()}, data=row["data"].encode())
writer = FileWriter.open_for_append(paths[0])
writer.write_raw_data(rows)
writer.commit()
answer = reader(paths[0])"""
    found = mindspore(program, paths[0], tmp_path / "more.json")
    assert sorted(found, key=lambda row: row["n"]) == rows[:1400]
    fl.from_source(rows[1400:]).write_mindrecord(paths[0], append=True)
    assert mindspore("answer = reader(paths[0])", paths[0]) == found + rows[1400:]


@pytest.mark.filterwarnings("ignore:the page table")
def test_what_mindspore_cannot_write_it_can_read(tmp_path):
    cases = [
        ([{"s": "ENCRYPT"}], {}),
        ([{"x": float("nan")}, {"x": float("inf")}], {}),
        ([{"s": "a\0b", "1st": 1, "inc": 2}], {}),
        ([{"v": [n + 0.5] * 3000} for n in range(150)], SMALL),
        ([{"n": 1}], {"shards": 3}),
    ]
    paths = [
        fl.from_source(rows).write_mindrecord(tmp_path / f"{number}_", **options)[0]
        for number, (rows, options) in enumerate(cases)
    ]
    found = mindspore("answer = [dataset(path) for path in paths]", *paths)
    assert json.dumps(found, sort_keys=True) == json.dumps([rows for rows, _ in cases], sort_keys=True)


@pytest.mark.parametrize("codec", ["GZIP", "ZLIB"])
def test_mindspore_reads_compressed_tfrecord_files_of_many_spans(codec, tmp_path, tune):
    tune(span_bytes=1000)
    paths = fl.range(5000).write_tfrecord(tmp_path / "a.tfrecord", compression=codec)
    program = f"""
from mindspore.dataset import TFRecordDataset
rows = TFRecordDataset(paths, shuffle=False, compression_type={codec!r}).create_dict_iterator(1, output_numpy=True)
answer = [row["id"].item() for row in rows]
"""
    assert mindspore(program, *paths) == list(range(5000))
