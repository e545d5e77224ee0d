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
