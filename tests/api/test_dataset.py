"""Building datasets, asking about them, caching them and writing them."""

import os
import pickle
import time

import numpy as np
import pytest

import feedline as fl


def ids(ds):
    return [int(row["id"]) for row in ds]


@pytest.mark.parametrize(
    "build",
    [
        lambda ds: ds.batch(0),
        lambda ds: ds.batch(2.0),
        lambda ds: ds.batch(2, pad=[0]),
        lambda ds: ds.batch(2, pad={"typo": 0}),
        lambda ds: ds.take(-1),
        lambda ds: ds.skip(True),
        lambda ds: ds.repeat(-1),
        lambda ds: ds.shard(2, 2),
        lambda ds: ds.shard(0, 2, even="even"),
        lambda ds: ds.shuffle(buffer=0),
        lambda ds: ds.shuffle(seed="a"),
        lambda ds: ds.split([0.5, 0.4]),
        lambda ds: ds.split([4, 4]),
        lambda ds: ds.split([]),
        lambda ds: ds.repeat().split([0.5, 0.5]),
        lambda ds: ds.repeat().cache(),
        lambda ds: ds.map("id"),
        lambda ds: ds.map(dict, workers=0),
        lambda ds: ds.select("typo"),
        lambda ds: ds.select(),
        lambda ds: ds.rename(typo="x"),
        lambda ds: ds.transform("id"),
        lambda ds: ds.bucket("id", [5, 2], 4),
        lambda ds: ds.bucket("id", [5], [4]),
        lambda ds: ds.pack("typo", 4),
        lambda ds: ds.prefetch(0),
        lambda ds: ds.epoch(-1),
        lambda ds: fl.zip(ds, ds),
        lambda ds: fl.concat(),
        lambda ds: fl.concat([ds, [1]]),
        lambda ds: fl.mix([ds, ds], [1]),
        lambda ds: fl.mix([ds], [0]),
        lambda ds: fl.from_arrays({"a": [1], "b": [1, 2]}),
        lambda ds: fl.from_arrays({"a": 1}),
        lambda ds: fl.from_arrays([1]),
        lambda ds: fl.from_source({"a": [1]}),
        lambda ds: fl.from_source(3),
    ],
)
def test_arguments_are_checked_as_the_pipeline_is_built(build):
    with pytest.raises((TypeError, ValueError, fl.SchemaError)):
        build(fl.range(10))


def test_length_says_why_it_is_unknown():
    with pytest.raises(TypeError, match="filter"):
        len(fl.range(9).filter(bool).batch(2))
    with pytest.raises(TypeError, match="for ever"):
        len(fl.range(9).repeat())
    assert len(fl.range(9).repeat().batch(2).take(40)) == 40
    assert len(fl.zip(fl.range(9).repeat().rename(id="other"), fl.range(20))) == 20
    assert fl.range(0)


def test_length_and_indexing_leave_a_read_only_folder_alone(tmp_path):
    folder = tmp_path / "data"
    fl.range(100).write_tfrecord(folder / "rows", shards=2)
    before = sorted(os.listdir(folder))
    folder.chmod(0o555)
    ds = fl.read_tfrecord(folder, {"id": "int64"})
    assert (len(ds), ds[57], ds[-1]) == (100, {"id": 57}, {"id": 99})
    assert sorted(os.listdir(folder)) == before


def test_listing_a_few_rows_builds_no_index(tmp_path):
    files = fl.range(100).write_tfrecord(tmp_path / "rows")
    assert len(list(fl.read_tfrecord(files).batch(2).take(3))) == 3
    cached = [name for _, _, names in os.walk(os.environ["FEEDLINE_CACHE"]) for name in names]
    assert not [name for name in cached if not name.startswith("committing-")]  # The writer's lock.


def test_length_reports_damage_but_extending_a_list_still_gets_the_good_rows(tmp_path):
    (path,) = fl.range(10).write_tfrecord(tmp_path / "rows")
    os.truncate(path, os.path.getsize(path) - 3)
    ds, seen = fl.read_tfrecord(path, {"id": "int64"}), []
    with pytest.raises(fl.CorruptRecordError):
        len(ds)
    with pytest.raises(fl.CorruptRecordError):
        seen.extend(ds)
    assert ids(seen) == list(range(9))


def test_a_record_that_will_not_decode_is_skipped_by_a_shuffle_too(tmp_path):
    with fl.TFRecordWriter(tmp_path / "rows") as writer:
        for row in ({"id": 0}, b"\xff\xff", {"id": 1}):
            writer.write(row)
    with pytest.warns(fl.FeedlineWarning, match="record 1"):
        assert sorted(ids(fl.read_tfrecord(tmp_path / "rows", {"id": "int64"}, on_corrupt="skip").shuffle())) == [0, 1]


def test_schema_follows_the_pipeline():
    ds = fl.from_arrays({"x": np.zeros((4, 3), np.float32), "v": [[1], [1, 2], [], [3]], "s": list("abcd")})
    assert ds.schema == {"x": "float32[3]", "v": "int64[?]", "s": "str"}
    assert ds.select("s", "x").rename(s="t").batch(2).schema == {"t": "str[?]", "x": "float32[?,3]"}
    assert ds.select(["x"]).batch(2, drop_remainder=True).schema == {"x": "float32[2,3]"}
    assert ds.pack("v", 8).schema == {"v": "int64[8]", "segment_ids": "int32[8]", "positions": "int32[8]"}
    assert ds.map(lambda row: {"n": len(row["v"]), "v": row["v"]}).schema == {"n": "int64", "v": "int64[?]"}


def test_repr_and_explain(tmp_path):
    files = fl.from_arrays({"a": [1], "b": [2]}).write_tfrecord(tmp_path / "rows")
    ds = (
        fl.read_tfrecord(files, {"a": "int64", "b": "int64"}).select("a").map(dict).shuffle(seed=1).shard(0, 2).batch(4)
    )
    assert repr(fl.range(5).batch(2)) == "<Dataset range(5).batch(size=2) of {id: int64[?]}>"
    lines = ds.explain().splitlines()
    assert [line.split("(")[0] for line in lines] == ["read_tfrecord", "shuffle", "shard", "select", "map", "batch"]
    assert "columns=['a']" in lines[0] and "over all rows" in lines[1]
    unmoved = fl.read_tfrecord(files).map(dict).select("a").filter(bool).take(1).explain()
    assert [line.split("(")[0] for line in unmoved.splitlines()] == ["read_tfrecord", "map", "select", "filter", "take"]
    assert "columns=" not in unmoved.splitlines()[0]


def test_profile_names_the_stage_that_takes_the_time():
    def slow(row):
        time.sleep(0.01)
        return row

    report = fl.range(30).shuffle(seed=0).map(slow).map(dict).batch(4).prefetch().profile().splitlines()
    assert report[-1].startswith("bottleneck: map(slow)")
    assert [line.split()[1] for line in report[1:7]] == ["30"] * 6
    assert "stopped early" in fl.range(3).repeat().profile(0.01)


@pytest.mark.parametrize("in_file", [False, True])
def test_cache_runs_its_input_once_and_a_half_pass_does_not_count(tmp_path, in_file):
    calls = []
    ds = (
        fl.range(20)
        .shuffle(seed=0)
        .filter(lambda row: not calls.append(1))
        .cache(tmp_path / "kept" if in_file else None)
    )
    assert len(ids(ds.take(3))) == 3
    assert os.listdir(tmp_path) == []
    first = ids(ds)
    calls.clear()
    assert ids(ds) == first and len(ds) == 20 and ds[4]["id"] == first[4]
    assert sorted(ids(ds.shuffle(seed=1))) == list(range(20))
    assert calls == []


def test_a_cache_file_serves_the_same_pipeline_and_no_other(tmp_path):
    calls = []

    def scaled(factor, count=5):
        return fl.range(count).map(lambda row: calls.append(1) or {"id": row["id"] * factor}).cache(tmp_path / "kept")

    assert ids(scaled(2)) == ids(scaled(2)) == [0, 2, 4, 6, 8]
    assert len(calls) == 5
    assert ids(scaled(3)) == [0, 3, 6, 9, 12]
    assert ids(scaled(3, count=2)) == [0, 3]


def test_cache_never_replaces_a_file_that_is_no_cache(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(fl.FeedlineError, match="notes"):
        ids(fl.range(3).cache(tmp_path / "notes"))
    assert (tmp_path / "notes").read_text() == "mine"


@pytest.mark.parametrize("length_known", [True, False])
def test_shards_are_even_runs_in_order(tmp_path, length_known):
    ds = fl.range(11) if length_known else fl.range(11).filter(lambda row: True)
    files = ds.write_tfrecord(tmp_path / "rows", shards=4)
    assert [ids(fl.read_tfrecord(file, {"id": "int64"})) for file in files] == [
        [0, 1, 2],
        [3, 4, 5],
        [6, 7, 8],
        [9, 10],
    ]
    assert sorted(map(str, tmp_path.iterdir())) == files


def test_an_endless_dataset_is_not_written(tmp_path):
    with pytest.raises(fl.FeedlineError, match="take"):
        fl.range(3).repeat().write_tfrecord(tmp_path / "rows")


def test_a_dataset_pickles_with_its_seeds_and_epoch(tmp_path):
    ds = fl.read_tfrecord(fl.range(30).write_tfrecord(tmp_path / "rows"), {"id": "int64"}).shuffle().cache().shuffle()
    ids(ds)
    assert ids(pickle.loads(pickle.dumps(ds))) == ids(ds)


def test_a_profile_counts_the_rows_in_batches():
    report = fl.range(25).batch(10).map(dict).profile()
    assert "25 rows (3 batches)" in report
    assert [line.split()[1] for line in report.splitlines()[1:4]] == ["25"] * 3
