"""Structs, maps and nulls in lists, from each source that has them to each place that takes them."""

import base64
import datetime
import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl

CHATS = [
    [{"role": "user", "content": "Hi", "calls": None}],
    [],
    None,
    [{"role": "tool", "content": None, "calls": [{"id": 2**62 + 1, "ok": True}]}, None],
]
COLUMNS = {
    "{role: str, content: str, calls: {id: int64, ok: bool}[?]}[?]": pa.array(CHATS),
    "map<str, int64>": pa.array([[], [("a", 1), ("a", None)], None, [("b", 2)]], pa.map_(pa.string(), pa.int64())),
    "map<int64, float64[?]>[?]": pa.array(
        [[], [[(1, [0.5])], []], [None], None], pa.list_(pa.map_(pa.int32(), pa.list_(pa.float32())))
    ),
    "int64?[?]": pa.array([[1, 2], [None, 3], [], None], pa.list_(pa.int32())),
    "str?[?]": pa.array([[None], ["a"], ["b", None], []]),
    "float64?[?,?]": pa.array([[[0.5]], [[1.5, None], []], [None, [2.5]], []]),
    "int64[?,?,?]": pa.array([[[[1], [2, 3]], [[4]]], [], [[[5]]], None]),
    "{data: bytes, size: uint64}[?,?]": pa.array(
        [[[{"data": b"\xff", "size": 2**63}], []], [], None, [[{"data": b"", "size": 0}]]],
        pa.list_(pa.list_(pa.struct({"data": pa.binary(), "size": pa.uint64()}))),
    ),
}


def command(*words):
    done = subprocess.run([sys.executable, "-m", "feedline", *map(str, words)], capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def in_base64(data):
    return {"base64": base64.b64encode(data).decode()}


def jsonl(tmp_path, rows):
    (tmp_path / "in.jsonl").write_text("".join(json.dumps(row, default=in_base64) + "\n" for row in rows))
    return tmp_path / "in.jsonl"


def in_arrow(dataset):
    return dataset.to_arrow().read_all().to_pylist()


@pytest.mark.parametrize("block_rows", [1, None])
@pytest.mark.parametrize("kind", COLUMNS)
def test_a_nested_column_keeps_its_values_everywhere(tmp_path, tune, kind, block_rows):
    tune(block_rows=block_rows)
    pq.write_table(table := pa.table({"x": COLUMNS[kind]}), path := tmp_path / "in.parquet")
    stored = fl.read_parquet(path)
    assert stored.schema == {"x": kind}
    assert in_arrow(stored) == table.to_pylist()
    for dataset in stored, stored.map(dict), stored.cache(), stored.cache(tmp_path / "rows"):
        assert repr(list(dataset)) == repr(list(dataset)) == repr(list(stored))
        (written,) = dataset.write_parquet(tmp_path / "out.parquet", overwrite=True)
        assert pq.read_table(written).to_pylist() == table.to_pylist()

    filled = [{"x": row["x"] or []} for row in table.to_pylist()]
    schema = {"x": fl.Field(kind, default=[])}
    assert in_arrow(fl.read_parquet(path, schema)) == filled
    assert in_arrow(fl.read_jsonl(jsonl(tmp_path, table.to_pylist()), schema)) == filled


def test_convert_keeps_nested_columns(tmp_path):
    table = pa.table({f"c{number}": column for number, column in enumerate(COLUMNS.values())})
    pq.write_table(table, source := tmp_path / "in.parquet")
    status, text = command("convert", source, tmp_path / "out.parquet", "--shards", 4)
    assert status == 0, text
    shards = [pq.read_table(path) for path in sorted(tmp_path.glob("out-*"))]
    assert [row for shard in shards for row in shard.to_pylist()] == table.to_pylist()
    assert len({shard["c0"].type for shard in shards}) == 1
    for suffix in "tfrecord", "mindrecord", "csv":
        status, text = command("convert", source, tmp_path / f"out.{suffix}")
        assert status == 1 and "column 'c0'" in text and "write Parquet" in text


def test_convert_types_json_objects_from_all_rows(tmp_path):
    source = jsonl(tmp_path, [{"meta": {"score": 1, "extra": {}}}, {"meta": {"score": 0.5, "tags": ["a"]}}])
    status, text = command("convert", source, tmp_path / "out.parquet", "--shards", 2, "--shuffle")
    assert status == 0, text
    rows = sorted(fl.read_parquet(tmp_path / "out-*"), key=lambda row: row["meta.score"])
    assert [repr(row["meta.score"].item()) for row in rows] == ["0.5", "1.0"]
    assert '"meta": "{score: float64, extra: {}, tags: str[?]}"' in command("inspect", source)[1]


@pytest.mark.parametrize("block_rows", [1, None])
def test_keys_within_json_objects(tmp_path, tune, block_rows):
    tune(block_rows=block_rows)
    path = jsonl(tmp_path, [{"meta": {"score": 1, "a b": {"c": "x"}}}, {"meta.score": 0.5}, {"meta": {"score": None}}])
    schema = {"meta.score": fl.Field("float32", default=-1), "meta.a b.c": fl.Field("str", default="")}
    assert [tuple(row.values()) for row in fl.read_jsonl(path, schema)] == [(1, "x"), (0.5, ""), (-1, "")]
    assert list(fl.read_jsonl(path, columns="meta.score")) == [{"meta.score": 1}, {"meta.score": 0.5}, {}]
    whole = fl.read_jsonl(path, {"meta": fl.Field("{score: float32}", default={})})
    assert [row["meta"] for row in whole] == [{"score": 1}, {"score": None}, {"score": None}]
    assert fl.read_jsonl(path).schema["meta"] == '{score: int64, "a b": {c: str}}'
    assert pq.read_schema(*whole.write_parquet(tmp_path / "out")).types == [pa.struct({"score": pa.float32()})]
    assert list(fl.read_parquet(tmp_path / "out", whole.schema)) == list(whole)


@pytest.mark.parametrize("kind", ["{n: int8}[?]", "{n: str}[?]", "{n: int64[?]}[?]", "{n: int64}[2]", "{n: int64}"])
def test_a_nested_value_that_does_not_fit_is_its_rows_error(tmp_path, kind):
    rows = [{"x": [{"n": 300}]}]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "in.parquet")
    for dataset in (
        fl.read_parquet(tmp_path / "in.parquet", {"x": kind}),
        fl.read_jsonl(jsonl(tmp_path, rows), {"x": kind}),
    ):
        with pytest.raises(fl.SchemaError, match=r"in\.\w+: (record 0|line 1): column 'x'"):
            list(dataset)


@pytest.mark.parametrize("block_rows", [1, None])
def test_values_of_no_one_type_are_refused_by_row_and_place(tmp_path, tune, block_rows):
    tune(block_rows=block_rows)
    dataset = fl.from_source([{"x": [{"a": "text"}] * 3}, {"x": []}, {"x": [{"a": 1}]}, {"x": []}])
    for action in dataset.to_arrow, lambda: dataset.write_parquet(tmp_path / "out"):
        with pytest.raises(fl.SchemaError, match=r"record 2: column 'x': .* at \[\]\.a"):
            action()


def test_a_member_that_comes_late_is_refused_unless_the_schema_has_it(tmp_path):
    path = jsonl(tmp_path, [{"x": {"a": 1}}] * 2000 + [{"x": {"a": 1, "b": 2}}])
    with pytest.raises(fl.SchemaError, match=r"column 'x'.* at \.b; .*schema"):
        in_arrow(fl.read_jsonl(path))
    assert in_arrow(fl.read_jsonl(path, {"x": "{a: int8, b: int8}"}))[-1] == {"x": {"a": 1, "b": 2}}


def test_parquet_keeps_types_that_its_first_rows_do_not_show(tmp_path):
    kind = pa.struct({"n": pa.int8(), "at": pa.date32()})
    rows = [{"x": [{"n": None, "at": None}], "ids": [1], "late": None}] * 2000
    last = {"x": [{"n": 1, "at": datetime.date(2020, 2, 29)}], "ids": [None, 2], "late": 0.5}
    schema = pa.schema({"x": pa.list_(kind), "ids": pa.list_(pa.int16()), "late": pa.float32()})
    pq.write_table(pa.Table.from_pylist([*rows, last], schema), tmp_path / "in")
    dataset = fl.read_parquet(tmp_path / "in").filter(lambda row: True).rename({"x": "y"})
    for table in dataset.to_arrow().read_all(), pq.read_table(*dataset.write_parquet(tmp_path / "out")):
        assert table.to_pylist()[-1] == {"y": [{"n": 1, "at": "2020-02-29"}], "ids": [None, 2], "late": 0.5}
        assert (table["y"].type.value_type["n"].type, table["ids"].type.value_type) == (pa.int8(), pa.int16())
    batches = fl.read_parquet(tmp_path / "in", columns="x").batch(500)
    assert pq.read_table(*batches.write_parquet(tmp_path / "batches"))["x"][-1].as_py() == [in_arrow(batches)[-1]["x"]]


@pytest.mark.parametrize(
    "read", [fl.read_jsonl, lambda path: fl.read_parquet(fl.read_jsonl(path).write_parquet(f"{path}.pq"))]
)
def test_changing_a_row_does_not_change_the_cache(tmp_path, read):
    dataset = read(jsonl(tmp_path, [{"chat": [{"words": ["a"]}]}] * 2)).cache()
    for _ in range(3):
        for row in dataset:
            assert row["chat"].tolist() == [{"words": ["a"]}]
            row["chat"][0]["words"].append("b")


@pytest.mark.parametrize("block_rows", [1, None])
def test_whole_numbers_among_floats_become_floats_or_are_refused(tmp_path, tune, block_rows):
    tune(block_rows=block_rows)
    rows = [{"a": 1, "b": [1], "c": [{"d": 1}]}, {"a": 0.5, "b": [0.5], "c": [{"d": 0.5}]}, {"a": 2, "b": [2], "c": []}]
    dataset = fl.read_jsonl(jsonl(tmp_path, rows))
    expected = repr(json.loads(json.dumps(rows), parse_int=float))
    assert (
        repr(in_arrow(dataset)) == repr(pq.read_table(*dataset.write_parquet(tmp_path / "a")).to_pylist()) == expected
    )
    with pytest.raises(fl.SchemaError, match=r"column 'a': the value 0\.5 does not fit int64"):
        dataset.write_parquet(tmp_path / "b", shards=3)
    for values in [2**53 + 1, 0.5], [0.5, 2**53 + 1], [[{"d": 0.5}], [{"d": 2**53 + 1}]], [True, 0.5]:
        with pytest.raises(fl.SchemaError, match="column 'a'"):
            fl.from_source([{"a": value} for value in values]).write_parquet(tmp_path / "c")
    with pytest.raises(fl.SchemaError, match="record 2000: column 'a'"):
        in_arrow(fl.from_source([{"a": 1}] * 2000 + [{"a": 0.5}]))


def test_a_dict_that_is_always_empty_reads_back(tmp_path):
    files = fl.from_source([{"calls": [{"arguments": {}}], "meta": {}}]).write_parquet(tmp_path / "a")
    stored = fl.read_parquet(files)
    for dataset in stored, fl.read_parquet(files, stored.schema), fl.read_parquet(stored.write_parquet(tmp_path / "b")):
        assert [(row["calls"].tolist(), row["meta"]) for row in dataset] == [([{"arguments": {}}], {})]


def test_big_endian_arrays_keep_their_values(tmp_path):
    rows = [
        {"a": np.arange(n, dtype=">i4"), "b": np.ones((n, 2), ">f8"), "c": [{"d": np.ones(1, ">u2")}]} for n in (2, 3)
    ]
    expected = [{"a": list(range(n)), "b": [[1, 1]] * n, "c": [{"d": [1]}]} for n in (2, 3)]
    dataset = fl.from_source(rows)
    assert in_arrow(dataset) == pq.read_table(*dataset.write_parquet(tmp_path / "a")).to_pylist() == expected


@pytest.mark.parametrize(
    "kind",
    ["{a}", "{a: int8, a: int8}", "{a: nope}", "map<str>", "int8?", "{a: int8", "{a:" * 999 + "int8" + "}" * 999],
)
def test_malformed_nested_types(kind):
    with pytest.raises(fl.SchemaError):
        fl.Field(kind)


def test_formats_without_nested_values_refuse_them(tmp_path):
    (path := tmp_path / "in").write_text("")
    for read in fl.read_csv, fl.read_tfrecord:
        with pytest.raises(fl.SchemaError, match=r"column 'x' .* has no nested values"):
            read(path, {"x": "{a: int8}"})
    with pytest.raises(fl.SchemaError, match=r"column 'x' .* has no nested values"):
        fl.from_source([{"x": {"a": 1}}]).write_mindrecord(tmp_path / "out")
