"""When a cache file is made again."""

import os
from functools import partial

import numpy as np
import pytest

import feedline as fl


def ids(ds):
    return [int(row["id"]) for row in ds]


def add(row, amount):
    return {"id": row["id"] + amount}


def through_a_helper(amount):
    def helper(row):
        return add(row, amount)

    return fl.range(5).map(lambda row: helper(row))


@pytest.mark.parametrize(
    "make",
    [
        lambda k: fl.range(5).transform("id", lambda value: value + k),
        lambda k: fl.range(5).map(partial(add, amount=k)),
        lambda k: fl.range(5).map(lambda row, *, amount=k: add(row, amount)),
        lambda k: fl.range(5).map(lambda row, amounts=(k, 0): add(row, amounts[0])),
        through_a_helper,
        lambda k: fl.from_source(lambda: ({"id": number + k} for number in range(5))),
        lambda k: fl.from_source([{"id": k}, {"id": 0}]),
        lambda k: fl.from_arrays({"id": np.where(np.arange(100) == 1, k, 0)}),
    ],
)
def test_a_changed_value_makes_the_file_again_and_the_same_value_does_not(tmp_path, make):
    path = tmp_path / "kept"
    for amount in (1, 2):
        assert ids(make(amount).cache(path)) == ids(make(amount))
    before = path.stat()
    assert ids(make(2).cache(path)) == ids(make(2))
    assert (path.stat().st_ino, path.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


def test_an_edit_in_the_middle_of_a_large_file_is_seen(tmp_path):
    numbers = np.ones(50_000, np.int64)
    for time in (1, 2):
        numbers[12_345] = time
        (path,) = fl.from_arrays({"id": numbers}).write_tfrecord(tmp_path / "rows", overwrite=True)
        os.utime(path, (time, time))
        assert fl.read_tfrecord(path, {"id": "int64"}).cache(tmp_path / "kept")[12_345]["id"] == time


def test_a_deleted_file_is_made_again(tmp_path):
    ds = fl.range(5).cache(tmp_path / "kept")
    ids(ds)
    (tmp_path / "kept").unlink()
    assert ids(ds) == list(range(5))
    assert (tmp_path / "kept").exists()


@pytest.mark.parametrize("in_file", [False, True])
def test_errors_before_a_cache_are_skipped_around_a_shuffle(tmp_path, in_file):
    def failing(row):
        return {"id": row["id"], "inverse": 1 / (int(row["id"]) % 4)}

    def orders(ds):
        mixed, parts = ds.shuffle(seed=0), [ds.shard(rank, 3, even="exact") for rank in range(3)]
        with pytest.warns(fl.FeedlineWarning, match="ZeroDivisionError"):
            skipping = [
                ds.skip_errors().shuffle(seed=0),
                *(each.skip_errors() for each in [mixed.repeat(2), *parts]),
            ]
            return [[int(row["id"]) for row in each] for each in skipping]

    (folder := tmp_path / "kept").mkdir()
    rows = fl.range(20).map(failing)
    cached = rows.cache(folder / "rows" if in_file else None)
    found = orders(cached)
    assert found == orders(rows)
    assert sorted(found[0]) == [number for number in range(20) if number % 4]
    # What was skipped for one reader is not lost in silence for another.
    assert not list(folder.iterdir())
    with pytest.raises(ZeroDivisionError):
        list(cached.shuffle(seed=0))
