"""Frames, Arrow tables and Hugging Face datasets as sources."""

import datetime
import decimal
import io
import json
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import feedline as fl
from tests.support.paths import ROOT

BOTH = pytest.mark.parametrize("make", [fl.from_source, fl.from_arrays])


def plain(value):
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.dtype.hasobject):
        return [plain(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def rows(ds):
    return [plain(row) for row in ds]


def typed(ds):
    return [{name: (plain(value), getattr(value, "dtype", None)) for name, value in row.items()} for row in ds]


def every_type(count=60):
    def column(value, kind=None, gaps=7):
        return pa.array([None if gaps and i % gaps == 3 else value(i) for i in range(count)], kind)

    words = column(lambda i: "é" * (i % 11))
    return pa.table(
        {
            "id": column(int, gaps=0),
            "small": column(int, pa.int8()),
            "flag": column(lambda i: i % 3 == 0),
            "text": words,
            "blob": column(lambda i: bytes(range(i % 5)), pa.large_binary(), gaps=0),
            "kind": column(lambda i: "abc"[i % 3]).dictionary_encode(),
            "day": column(lambda i: datetime.date(2024, 1, 1 + i % 28)),
            "at": column(int, pa.timestamp("ms", "UTC")),
            "price": column(lambda i: decimal.Decimal(i) / 4, pa.decimal128(9, 2)),
            "ids": column(lambda i: list(range(i % 4)), pa.list_(pa.int32())),
            "holes": column(lambda i: [i, None][: i % 3], pa.large_list(pa.int64())),
            "pair": column(lambda i: [i, i / 2], pa.list_(pa.float32(), 2), gaps=0),
            "deep": column(lambda i: [["a"] * (i % 2), ["bc"]]),
            "user": column(lambda i: {"name": str(i), "home": {"zip": i}}),
            "turns": column(lambda i: [{"role": "x", "n": i}] * (i % 3)),
            "tags": column(lambda i: [("k", i)] * (i % 2), pa.map_(pa.string(), pa.int64())),
            "nothing": pa.nulls(count),
        }
    )


def in_chunks(table, *edges):
    return pa.concat_tables(table.take(np.arange(start, stop))[1:] if start else table[:stop] for start, stop in edges)


@BOTH
def test_a_table_gives_the_rows_of_its_parquet_file_however_it_is_chunked(make, tmp_path):
    table = every_type()
    pq.write_table(table, tmp_path / "rows.parquet")
    expected = typed(fl.read_parquet(tmp_path / "rows.parquet"))
    chunked = in_chunks(table, (0, 7), (6, 8), (7, 8), (7, 41), (40, 60))
    for given in table, chunked, table.to_batches()[0]:
        ds = make(given)
        assert len(ds) == 60 and typed(ds) == expected
        assert sorted(typed(ds.shuffle(seed=0)), key=lambda row: row["id"][0]) == expected
        assert typed([ds[41], ds[-1]]) == [expected[41], expected[-1]]
    assert ds.schema.items() >= {"pair": "float32[2]", "holes": "int64?[?]", "user.home.zip": "int64"}.items()
    assert rows(make(table[:0])) == []
    assert typed(pickle.loads(pickle.dumps(make(chunked)))) == expected
    assert typed(fl.read_parquet(ds.write_parquet(tmp_path / "again.parquet")).select("id", "pair")) == typed(
        ds.select("id", "pair")
    )


def test_views_tensors_and_runs_are_read():
    words = [None if i == 4 else "word " * i for i in range(9)]
    tensors = np.arange(54, dtype=np.float32).reshape(9, 2, 3)
    table = pa.table(
        {
            "view": pa.chunked_array([pa.array(part, pa.string_view()) for part in (words[:5], words[5:])]),
            "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(tensors),
            "runs": pa.RunEndEncodedArray.from_arrays([4, 9], [1, 2]),
            "lists": pa.array([[i] * i for i in range(9)], pa.list_view(pa.int64())),
        }
    )
    ds = fl.from_source(table)
    assert ds.schema == {"view": "str", "tensor": "float32[2,3]", "runs": "int64", "lists": "int64[?]"}
    for found in rows(ds), rows(ds[::-1])[::-1]:
        assert [row.get("view") for row in found] == words
        assert [row["tensor"] for row in found] == tensors.tolist()
        assert [(row["runs"], row["lists"]) for row in found] == [(1 + (i > 3), [i] * i) for i in range(9)]


def test_a_mapped_table_is_not_copied_and_rows_are(tmp_path):
    table = pa.table({"id": np.arange(40_000), "ids": [[i] * 20 for i in range(40_000)]})
    with pa.ipc.new_file(tmp_path / "rows.arrow", table.schema) as writer:
        writer.write_table(table, max_chunksize=100)
    mapped, before = (
        pa.ipc.open_file(pa.memory_map(str(tmp_path / "rows.arrow"))).read_all(),
        pa.total_allocated_bytes(),
    )
    ds = fl.from_source(mapped)
    batches = iter(ds.shuffle(seed=0).batch(500))
    first = next(batches)
    assert (first["ids"] == first["id"][:, None]).all() and batches.state_dict()
    assert pa.total_allocated_bytes() - before < 100_000
    next(iter(ds.batch(5)))["id"][:] = -1
    assert ds[0]["id"] == 0


@BOTH
def test_a_state_resumes_on_equal_data_and_is_refused_on_other_data(make):
    table = every_type()
    first = iter(make(table).shuffle(seed=1))
    next(first)
    state = json.loads(json.dumps(first.state_dict()))
    again = iter(make(in_chunks(table, (0, 9), (8, 60))).shuffle(seed=1))
    again.load_state_dict(state)
    assert rows(again) == rows(first)
    for name in "small", "text", "ids", "turns", "kind":
        order = np.r_[:49, 50, 49, 51:60]
        changed = table.set_column(table.column_names.index(name), name, table[name].take(order))
        with pytest.raises(fl.PlanError, match=f"column '{name}' has changed"):
            iter(make(changed).shuffle(seed=1)).load_state_dict(state)


def test_a_bad_value_costs_one_row_and_only_if_its_column_is_read():
    ds = fl.from_source(pa.table({"id": [0, 1, 2], "text": pa.array([b"a", b"\xff", b"c"]).view(pa.string())}))
    with pytest.raises(fl.SchemaError, match=r"from_source\(Table\): record 1: column 'text'.*not UTF-8"):
        list(ds)
    assert rows(ds.drop("text")) == rows(ds.select("id")) == [{"id": 0}, {"id": 1}, {"id": 2}]


@pytest.fixture
def frame():
    pd = pytest.importorskip("pandas")
    columns = {
        "x": np.array([0.5, np.nan, 2], np.float32),
        "name": ["a", "bc", "d"],
        "note": ["n", None, "m"],
        "kind": pd.Categorical(["u", "v", "u"]),
        "count": pd.array([1, None, 3], "Int32"),
        "day": pd.to_datetime(["2024-01-01", "2024-01-02", "2024-01-03"]).as_unit("s"),
        "ids": [[1], [4], [2, 3]],
        "user": [{"n": 1}, {"n": 2}, {"n": 3}],
        "image": list(np.arange(12).reshape(3, 2, 2)),
    }
    return pd.DataFrame(columns, index=pd.Index([7, 8, 9], name="key"))


def test_a_pandas_frame(frame):
    ds = fl.from_source(frame)
    first = {"key": 7, "x": 0.5, "name": "a", "note": "n", "kind": "u", "count": 1, "day": "2024-01-01 00:00:00"}
    assert plain(ds[0]) == first | {"ids": [1], "user.n": 1, "image": [[0, 1], [2, 3]]}
    assert np.isnan(ds[1]["x"]) and not {"note", "count"} & ds[1].keys()
    assert ds.schema.items() >= {"x": "float32", "count": "int32", "ids": "int64[?]", "image": "int64[2,2]"}.items()
    assert "key" not in fl.from_source(frame.reset_index(drop=True).iloc[::-1]).schema


def test_from_arrays_gives_the_values_and_states_of_a_dict_of_the_frames_columns(frame):
    ours, theirs = fl.from_arrays(frame), fl.from_arrays(dict(frame.items()))
    assert repr(list(ours)) == repr(list(theirs))
    draws = [ds.random_map(lambda row, rng: {"x": rng.random()}, seed=0) for ds in (ours, theirs)]
    assert rows(draws[0]) == rows(draws[1])
    assert iter(ours).state_dict()["plan"] == iter(theirs).state_dict()["plan"]


@BOTH
def test_column_names_become_text(make):
    pd = pytest.importorskip("pandas")
    assert rows(make(pd.DataFrame([[1, 2]]))) == [{"0": 1, "1": 2}]
    levels = pd.MultiIndex.from_tuples([("a", "min"), ("b", "")])
    assert rows(make(pd.DataFrame([[1, 2]], columns=levels))) == [{"a.min": 1, "b": 2}]
    with pytest.raises(fl.SchemaError, match="two columns that would be called '1'"):
        make(pd.DataFrame([[1, 2]], columns=[1, "1"]))
    with pytest.raises(fl.SchemaError, match="no columns"):
        make(pd.DataFrame())


@BOTH
def test_a_polars_frame(make):
    pl = pytest.importorskip("polars")
    data = {
        "n": [1, 2, 3],
        "text": ["short", "a text that is too long to be inline", ""],
        "words": [["a"], [], ["b" * 20]],
    }
    frame = pl.DataFrame(data).with_columns(kind=pl.col("text").cast(pl.Categorical))
    frame = pl.concat([frame, frame[1:]], rechunk=False)
    assert rows(make(frame)) == frame.to_dicts() == rows(make(frame)[::-1])[::-1]
    with pytest.raises(TypeError, match=r"LazyFrame.*collect\(\)"):
        make(frame.lazy())
    with pytest.raises(TypeError, match="column 'n' is Int128"):
        make(frame.cast({"n": pl.Int128}))


def png(shade):
    Image.new("RGB", (3, 2), (shade,) * 3).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    """A dataset on disk, with an image that is only a path."""
    datasets, folder = pytest.importorskip("datasets"), tmp_path_factory.mktemp("hub")
    features = {
        "id": datasets.Value("int32"),
        "score": datasets.Value("float32"),
        "ids": datasets.Sequence(datasets.Value("int16")),
        "topic": datasets.ClassLabel(names=["cat", "dog"]),
        "note": datasets.Value("string"),
        "user": {"name": datasets.Value("string")},
        "grid": datasets.Array2D((2, 2), "int8"),
        "image": datasets.Image(),
    }
    (folder / "3.png").write_bytes(png(3))
    made = [
        (i, i / 2, [i] * (1 + i % 3), i % 2, "x" if i % 4 else None, {"name": str(i)}, [[i, 0], [0, i]], image)
        for i in range(12)
        for image in [{"bytes": None, "path": str(folder / "3.png")} if i == 3 else {"bytes": png(i), "path": None}]
    ]
    whole = datasets.Dataset.from_dict(dict(zip(features, map(list, zip(*made)))), datasets.Features(features))
    with pa.ipc.new_stream(folder / "rows.arrow", whole.data.schema) as writer:
        writer.write_table(whole.data.table, max_chunksize=5)
    return datasets.Dataset.from_file(str(folder / "rows.arrow"))


def one_by_one(dataset):
    return fl.from_source([dataset[i] for i in range(len(dataset))])


@pytest.mark.parametrize("format", [None, "numpy", "torch"])
def test_from_source_gives_the_rows_of_a_hugging_face_dataset(hub, format):
    picked = hub.shuffle(seed=0, keep_in_memory=True).select([5, 1, 1, 7, 0, 9], keep_in_memory=True)
    for dataset in hub, picked, hub.select(range(3, 9)), picked.select_columns(["id", "ids"]):
        dataset = dataset.with_format(format)
        ds = fl.from_source(dataset)
        assert typed(ds) == typed(one_by_one(dataset)) == typed(pickle.loads(pickle.dumps(ds)))
    assert list(fl.from_source(hub.with_format(format, columns=["id"]))[0]) == ["id"]


def test_from_arrays_gives_the_stored_values(hub):
    ds = fl.from_arrays(hub.filter(lambda topic: topic == 1, input_columns="topic", keep_in_memory=True))
    assert ds.schema.items() >= {"id": "int32", "grid": "int8[2,2]", "image": "bytes", "user.name": "str"}.items()
    assert [(row["id"], row["image"]) for row in ds] == [(i, png(i)) for i in range(1, 12, 2)]
    assert ds.classes == ("cat", "dog")
    assert typed(fl.from_source(hub.with_format("arrow"))) == typed(fl.from_arrays(hub))


def test_audio_is_given_as_its_bytes():
    datasets = pytest.importorskip("datasets")
    table = pa.table({"audio": pa.array([{"bytes": b"RIFF", "path": "a.wav"}], datasets.Audio().pa_type)})
    info = datasets.DatasetInfo(features=datasets.Features(audio=datasets.Audio()))
    assert rows(fl.from_arrays(datasets.Dataset(table, info))) == [{"audio": b"RIFF"}]


@BOTH
def test_decode_is_given_the_encoded_images(hub, make):
    ds = make(hub).rename(image="x").shuffle(seed=0).transform("x", fl.image.Decode()).select("id", "x")
    assert sorted((row["id"], row["x"].shape, row["x"].max()) for row in ds) == [(i, (2, 3, 3), i) for i in range(12)]


@BOTH
def test_a_transform_is_applied_and_other_objects_are_explained(hub, make):
    datasets = pytest.importorskip("datasets")
    doubled = hub.select_columns("id").with_transform(lambda batch: {"twice": [2 * i for i in batch["id"]]})
    assert rows(make(doubled)) == [{"twice": 2 * i} for i in range(12)]
    with pytest.raises(TypeError, match=r"splits \['train', 'test'\].*dataset\['train'\]"):
        make(datasets.DatasetDict(train=hub, test=hub))
    with pytest.raises(TypeError, match="read_all"):
        make(every_type().to_reader())


def test_a_state_notices_another_order_of_a_hugging_face_dataset(hub):
    first, same, other = (iter(fl.from_source(hub.shuffle(seed=seed, keep_in_memory=True))) for seed in (0, 0, 1))
    next(first)
    same.load_state_dict(first.state_dict())
    with pytest.raises(fl.PlanError, match="the order of the rows has changed"):
        other.load_state_dict(first.state_dict())
    assert [row["id"] for row in same] == [row["id"] for row in first]


def test_a_cache_file_is_made_again_when_a_frame_changes(tmp_path):
    for last in 98, -1:
        ds = fl.from_source(pa.table({"n": [*range(98), last, 99]})).cache(tmp_path / "cache", key="same")
        assert rows(ds)[98] == {"n": last}


def test_states_of_the_first_release_load(hub):
    """It read a pandas frame as a dict of arrays, and a Hugging Face dataset as any object with `__getitem__`."""
    recorded = json.loads((ROOT / "tests/released/0.1.0/pipelines.json").read_text())
    states = {
        state["plan"][-1]: state for case in recorded.values() for _, state in case["states"][::-1] if "plan" in state
    }
    frame = pytest.importorskip("pandas").DataFrame({"id": np.arange(6, dtype=np.int32), "name": list("abcdef")})
    for plan, ds in (
        ("from_arrays(id, name; 6 rows)", fl.from_arrays(frame)),
        ("from_source(12 rows)", fl.from_source(hub)),
    ):
        (resumed := iter(ds)).load_state_dict(states[plan])
        assert [row["id"] for row in resumed] == list(range(states[plan]["position"]["rows"], len(ds)))


@pytest.mark.parametrize("value", [3, 1.5, True, "a", b"a", [1, 2], ["a"]])
def test_the_remedies_for_a_null_in_a_batch_fit_the_column(value, tmp_path):
    table = pa.table({"id": [0, 1], "x": [value, None]})
    with pytest.raises(fl.SchemaError, match="fill its nulls first") as raised:
        list(fl.from_source(table).batch(2))
    field = eval(raised.value.hints[0].text.partition("as in ")[2])
    pq.write_table(table, tmp_path / "table.parquet")
    (batch,) = fl.read_parquet(tmp_path / "table.parquet", {"x": field}).batch(2, pad=0)
    assert batch["x"].tolist()[0] == value


def test_a_reader_of_files_refuses_a_frame():
    with pytest.raises(TypeError, match=r"is a Table\. Read that with fl\.from_source"):
        fl.read_parquet(pa.table({"id": [0]}))
