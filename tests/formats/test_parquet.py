import datetime
import decimal
import json
import os
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl


@pytest.fixture
def save(tmp_path):
    def save(columns, name="data.parquet", **options):
        pq.write_table(pa.table(columns), tmp_path / name, **options)
        return tmp_path / name

    return save


def exact(value):
    """A form in which equal values also have equal types and shapes."""
    if isinstance(value, dict):
        return {name: exact(item) for name, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.name, value.shape, repr(value.tolist())
    return list(map(exact, value)) if isinstance(value, list | fl.Dataset) else value


@pytest.mark.parametrize("block_rows", [1, None])
def test_every_kind_of_column(save, tune, block_rows):
    tune(block_rows=block_rows)
    tensors = np.arange(12, dtype=np.float32).reshape(2, 2, 3)
    columns = {
        "big": [2**62 + 1, None],
        "kind": pa.array(["a", "b"]).dictionary_encode(),
        "ids": pa.array([[1, 2], []], pa.list_(pa.int16())),
        "holes": [[1, None], [2]],
        "pair": pa.array([[1, 2], [3, 4]], pa.list_(pa.uint8(), 2)),
        "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(tensors),
        "steps": [[["a"], ["b", "c"]], []],
        "image": [{"bytes": b"\0", "path": "p"}, None],
        "at": pa.array([1500, None], pa.timestamp("ms", "Asia/Tokyo")),
        "day": [None, datetime.date(2020, 2, 29)],
        "price": [decimal.Decimal("1.10"), None],
    }
    first = {"big": np.int64(2**62 + 1), "kind": "a", "ids": np.int16([1, 2]), "holes": np.array([1, None])}
    first |= {"pair": np.uint8([1, 2]), "tensor": tensors[0], "image.bytes": b"\0", "image.path": "p"}
    first |= {"steps": [np.array(["a"], object), np.array(["b", "c"], object)]}
    first |= {"at": "1970-01-01 00:00:01.500Z", "price": "1.10"}
    second = {"kind": "b", "ids": np.int16([]), "holes": np.int64([2]), "pair": np.uint8([3, 4]), "steps": []}
    second |= {"tensor": tensors[1], "day": "2020-02-29"}
    rows = list(fl.read_parquet(save(columns)))
    assert exact(rows) == exact([first, second])
    assert all(value.flags.writeable for row in rows for value in row.values() if isinstance(value, np.ndarray))
    assert list(fl.read_parquet(save(columns), columns="image.path")) == [{"image.path": "p"}, {}]


@pytest.mark.parametrize("block_rows", [1, None])
def test_a_schema_casts_shapes_and_fills(save, tune, block_rows):
    tune(block_rows=block_rows)
    path = save({"n": [1, 300, None, 4, 5], "m": [[1, 2, 3, 4]] * 3 + [[1], None], "raw": [b"\1\0\2\0"] * 5})
    schema = {"n": fl.Field("int8", -1), "m": fl.Field("float32[2,2]", 0), "raw": "uint16[?]", "s": fl.Field("str", "")}
    dataset = fl.read_parquet(path, schema)
    with pytest.raises(fl.SchemaError, match=r"data\.parquet: record 1: column 'n': the value 300 does not fit int8"):
        list(dataset)
    with pytest.raises(fl.SchemaError, match=r"record 3: column 'm': expected float32\[2,2\], found the shape \[1\]"):
        list(fl.read_parquet(path, schema, "m"))
    with pytest.warns(fl.FeedlineWarning):
        (batch,) = dataset.skip_errors().batch(5)
    matrices = np.float32([[[1, 2], [3, 4]]] * 2 + [[[0, 0], [0, 0]]])
    expected = {"n": np.int8([1, -1, 5]), "m": matrices, "raw": np.uint16([[1, 2]] * 3), "s": np.full(3, "", object)}
    assert exact(batch) == exact(expected)
    for arguments in ({"schema": {"x": "int8"}}, {"columns": ["x"]}):
        with pytest.raises(fl.SchemaError, match="no column 'x'"):
            fl.read_parquet(path, **arguments)


@pytest.mark.parametrize("block_rows", [3, None])
def test_length_order_and_resuming(save, tune, block_rows):
    tune(block_rows=block_rows, threads=3)
    files = [save({"n": range(11)}, "a", row_group_size=4), save({"n": []}, "b"), save({"n": range(11, 15)}, "c")]
    dataset = fl.read_parquet(files)
    assert len(dataset) == 15
    assert sorted(row["n"] for row in dataset.shuffle(seed=0)) == list(range(15))
    for stop in range(16):
        first, second = iter(dataset), iter(pickle.loads(pickle.dumps(dataset)))
        head = [next(first) for _ in range(stop)]
        second.load_state_dict(json.loads(json.dumps(first.state_dict())))
        assert [row["n"] for row in head + list(second)] == list(range(15))
    save({"n": range(5)}, "a")
    assert len(dataset) == len(list(dataset)) == 9


@pytest.mark.parametrize("block_rows", [7, None])
def test_a_damaged_page_comes_after_the_rows_before_it(save, tune, block_rows):
    tune(block_rows=block_rows)
    options = {"compression": None, "use_dictionary": False, "write_statistics": False, "write_page_checksum": True}
    options |= {"row_group_size": 200, "data_page_size": 1, "write_batch_size": 50}
    path = save({"n": range(400), "other": range(1000, 1400)}, **options)
    path.write_bytes(path.read_bytes().replace(np.int64([120, 121]).tobytes(), bytes(16)))
    seen = []
    with pytest.raises(fl.CorruptRecordError, match=r"costs 100 of its 200 rows.*checksum") as raised:
        seen.extend(row["n"] for row in fl.read_parquet(path))
    assert (seen, raised.value.record) == (list(range(100)), 100)
    with pytest.warns(fl.FeedlineWarning):
        assert [row["n"] for row in fl.read_parquet(path).skip_errors()] == [*range(100), *range(200, 400)]
    assert len(list(fl.read_parquet(path).select("other"))) == 400


@pytest.mark.parametrize(("keep", "message"), [(slice(0), "empty"), (slice(9, None), "not a Parq"), (slice(-9), "cut")])
def test_a_file_that_is_not_whole(save, keep, message):
    path = save({"n": [1]})
    path.write_bytes(path.read_bytes()[keep])
    with pytest.raises(fl.FeedlineError, match=f"data.parquet.*{message}"):
        fl.read_parquet(path)


def test_a_footer_with_a_negative_count(save):
    path = save({"n": range(50)}, row_group_size=37)
    # In Thrift, 37 in the next field and then a later field. Setting the lowest bit makes it negative.
    before, count, after = path.read_bytes().rpartition(b"\x16\x4a\x26")
    assert count
    path.write_bytes(before + b"\x16\x4b\x26" + after)
    with pytest.raises(fl.CorruptRecordError, match="footer is damaged, as it gives a row group -38 rows"):
        fl.read_parquet(path)


def varied_row(n):
    row = {
        "n": np.uint64(2**63 + n),
        "half": np.float16(n / 3),
        "flag": np.bool_(n % 2),
        "text": "é" * n,
        "ids": np.arange(n % 4, dtype=np.int32),
        "words": np.array(["a", "b"][: n % 3], object),
        "matrix": np.full((2, 3), n, np.float32),
        "image": np.full((1 + n % 2, 1 + n % 3, 3), n, np.uint8),
        "boxes": np.full((n % 3, 4), np.nan),
        "steps": [np.arange(step) for step in range(1, 2 + n % 3)],
    }
    return row | ({"late": b"\xff\0", "mask": np.ones((2, 2), bool)} if n % 5 == 4 else {})


@pytest.mark.parametrize("block_rows", [1, 7, None])
def test_written_rows_read_back_the_same(tmp_path, tune, block_rows):
    tune(block_rows=block_rows)
    rows = list(map(varied_row, range(20)))
    paths = fl.from_source(rows).write_parquet(tmp_path / "t.parquet", shards=2)
    assert list(map(os.path.basename, paths)) == ["t-00000-of-00002.parquet", "t-00001-of-00002.parquet"]
    assert exact(fl.read_parquet(paths)) == exact(rows)
    assert exact(fl.read_parquet(paths, {"image": "uint8[?,?,3]"})) == exact([{"image": row["image"]} for row in rows])
    assert pq.read_table(paths[0])["ids"].to_pylist() == [row["ids"].tolist() for row in rows[:10]]


def test_the_file_does_not_depend_on_block_size(tmp_path, tune):
    dataset = fl.from_arrays({"x": np.arange(4500 * 1000).reshape(4500, 1000)})
    contents = []
    for block_rows in 333, None:
        tune(block_rows=block_rows)
        (path,) = dataset.write_parquet(tmp_path / "t.parquet", compression=None, overwrite=True)
        contents.append((tmp_path / path).read_bytes())
    assert contents[0] == contents[1]
    assert pq.ParquetFile(path).num_row_groups > 20


@pytest.mark.parametrize("block_rows", [1, None])
@pytest.mark.parametrize("value", [True, "x", [1], {"a": 1}])
def test_a_row_of_another_type_leaves_the_old_file(tmp_path, tune, value, block_rows):
    tune(block_rows=block_rows)
    path = tmp_path / "t.parquet"
    fl.range(2).write_parquet(path)
    with pytest.raises(FileExistsError):
        fl.range(3).write_parquet(path, shards=2)
    with pytest.raises(fl.SchemaError, match="record 2: column 'a'"):
        fl.from_source([{"a": 1}, {"a": 2}, {"a": value}]).write_parquet(path, overwrite=True)
    assert os.listdir(tmp_path) == ["t.parquet"]
    assert list(fl.read_parquet(path)) == [{"id": 0}, {"id": 1}]


def test_empty_lists_shards_and_datasets(tmp_path):
    paths = fl.from_source([{"a": []}, {"a": [1]}]).write_parquet(tmp_path / "a.parquet", shards=3)
    assert [row["a"].tolist() for row in fl.read_parquet(paths)] == [[], [1]]
    assert list(fl.read_parquet(fl.range(0).write_parquet(tmp_path / "b.parquet"))) == []


@pytest.mark.parametrize("dictionary", [False, True])
@pytest.mark.parametrize("shape", ["plain", "list", "structs", "map"])
def test_a_string_that_is_not_utf8_costs_one_row(save, shape, dictionary):
    texts = pa.array([b"one", b"caf\xe9", b"three"]).view(pa.string())
    column = {
        "plain": texts,
        "list": pa.ListArray.from_arrays(range(4), texts),
        "structs": pa.ListArray.from_arrays(range(4), pa.StructArray.from_arrays([texts], ["a"])),
        "map": pa.MapArray.from_arrays(range(4), texts, texts),
    }[shape]
    path = save({"n": range(3), "text": column}, use_dictionary=dictionary)
    for dataset in (whole := fl.read_parquet(path)), fl.read_parquet(path, whole.take(1).schema):
        with pytest.raises(fl.SchemaError, match=r"record 1: column 'text': .* not UTF-8; read it as bytes"):
            list(dataset)
        with pytest.warns(fl.FeedlineWarning):
            assert [row["n"] for row in dataset.skip_errors()] == [0, 2]
    if shape == "plain":
        assert [row["text"] for row in fl.read_parquet(path, {"text": "bytes"})] == [b"one", b"caf\xe9", b"three"]


@pytest.mark.parametrize("block_rows", [1, None])
def test_int96_timestamps_neither_wrap_nor_lose_digits(save, tune, block_rows):
    tune(block_rows=block_rows)
    texts = ["1960-05-01 01:02:03.000004", "9999-12-31 23:59:59.999999", "0001-01-01 00:00:00.000000"]
    at = pa.array([*map(datetime.datetime.fromisoformat, texts), None], pa.timestamp("us"))
    columns = {"at": at, "in": pa.StructArray.from_arrays([at], ["at"]), "n": range(4)}
    columns["list"] = pa.ListArray.from_arrays(range(5), columns["in"])
    columns["fine"] = pa.array([1] * 4, pa.timestamp("ns"))
    path = save(columns, use_deprecated_int96_timestamps=True, store_schema=False)
    rows, expected = list(fl.read_parquet(path)), [*(text + "000" for text in texts), None]
    assert [row.get("at") for row in rows] == [row.get("in.at") for row in rows] == expected
    assert [row["list"][0]["at"] for row in rows] == expected
    assert {row["fine"] for row in rows} == {"1970-01-01 00:00:00.000000001"}
    with pytest.warns(fl.FeedlineWarning):
        assert list(fl.read_parquet(path, {"at": "int64"}).skip_errors()) == [{"at": at[0].value * 1000}]


def test_partition_columns_come_from_the_folders(tmp_path):
    rows = [{"x": x, "year": 2020 + x // 2, "city": city} for x, city in enumerate(["a/b=c", "é f", "007", None])]
    root = tmp_path / "lr=0.1" / "data"
    pq.write_to_dataset(pa.Table.from_pylist(rows), root, partition_cols=["year", "city"])
    expected = [{name: value for name, value in row.items() if value is not None} for row in rows]
    for files in root / "*/*/*", root / "**", sorted(root.rglob("*.parquet")):
        assert sorted(fl.read_parquet(files), key=lambda row: row["x"]) == expected
    dataset = fl.read_parquet(root / "year=2020/*/*")
    assert exact(list(dataset.select("year"))) == exact([{"year": np.int64(2020)}] * 2)
    assert list(pickle.loads(pickle.dumps(dataset))) == list(dataset)
    typed = fl.read_parquet(root / "year=2021/*/*", {"year": "str", "city": fl.Field("int8", default=-1)})
    assert list(typed) == [{"year": "2021", "city": 7}, {"year": "2021", "city": -1}]
    with pytest.raises(fl.SchemaError, match="column 'city': expected int8"):
        fl.read_parquet(root / "**", {"city": "int8"})


def test_a_files_own_column_wins_over_its_folder(tmp_path, save):
    (tmp_path / "n=1").mkdir()
    assert list(fl.read_parquet(save({"n": [5]}, "n=1/a"))) == [{"n": 5}]


@pytest.mark.parametrize("change", [os.remove, lambda path: path.write_bytes(b"other")])
def test_skip_errors_does_not_hide_a_deleted_or_changed_file(save, change):
    files = [save({"n": range(2000)}, name, row_group_size=50) for name in "ab"]
    rows = iter(fl.read_parquet(files).skip_errors())
    next(rows)
    change(files[1])
    with pytest.raises(fl.FeedlineError, match=r"b (does not exist|changed|was deleted)"):
        list(rows)


def test_a_later_row_group_of_one_repeated_value_takes_little_memory(tmp_path):
    """Its footer counts the value once."""
    short = pa.DictionaryArray.from_arrays(np.zeros(4000, np.int32), [b"x"])
    long = pa.DictionaryArray.from_arrays(np.zeros(4000, np.int32), [b"x" * 100_000])
    with pq.ParquetWriter(tmp_path / "a", pa.schema({"text": short.type}), store_schema=False) as writer:
        for values in short, long:
            writer.write_table(pa.table({"text": values}))
    before = pa.total_allocated_bytes()
    sizes = [(len(row["text"]), pa.total_allocated_bytes() - before) for row in fl.read_parquet(tmp_path / "a")]
    assert [size for size, _ in sizes] == [1] * 4000 + [100_000] * 4000
    assert max(held for _, held in sizes) < 150 << 20
