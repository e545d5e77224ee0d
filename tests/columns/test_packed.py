"""Missing keys and feature lists with no schema batch as the same rows do when user code gives them."""

import numpy as np
import pytest

import feedline as fl
from feedline._columns.column import FeatureList
from feedline._columns.packed import Packed


def random_rows(rng):
    for number in range(120):
        row = {"n": np.array([number]), "steps": FeatureList(rng.random((rng.integers(5), 3), np.float32))}
        if number % 40 > 8 and rng.random() < 0.8:
            row["ids"] = rng.integers(100, size=rng.integers(4))
            row["word"] = np.array([b"w%d" % number], object)
            row["words"] = FeatureList(np.array([b"%d" % step], object) for step in range(rng.integers(3)))
        yield row


def shown(value):
    if isinstance(value, fl.Ragged):
        return shown(value.values), shown(value.offsets)
    return (str(value.dtype), value.shape, value.tolist()) if isinstance(value, np.ndarray) else list(map(shown, value))


PIPELINES = {
    "rows": lambda ds: ds,
    "pad": lambda ds: ds.batch(16, pad=7),
    "small batches": lambda ds: ds.batch(2, pad=0),
    "no pad": lambda ds: ds.select("steps", "n").batch(2).skip_errors(),
    "ragged": lambda ds: ds.shuffle(seed=0).batch(7, ragged=["ids", "steps"], pad=0),
    "buckets": lambda ds: ds.shuffle(seed=0).bucket("steps", [2, 4], 8, pad=0),
    "window": lambda ds: ds.shuffle(seed=0, buffer=9).batch(16, pad=0),
}


@pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")
@pytest.mark.parametrize("block_rows", [None, 5])
@pytest.mark.parametrize("name", PIPELINES)
def test_batches_are_those_of_the_rows(tmp_path, tune, name, block_rows):
    path = tmp_path / "a.tfrecord"
    fl.from_source(list(random_rows(np.random.default_rng(0)))).write_tfrecord(path)
    stored = fl.read_tfrecord(path)
    given = fl.from_source([stored[row] for row in range(len(stored))])
    tune(block_rows=block_rows)
    found, expected = (
        [{key: shown(value) for key, value in batch.items()} for batch in PIPELINES[name](each)]
        for each in (stored, given)
    )
    assert found == expected
    assert found


@pytest.mark.parametrize("name", ["pad", "ragged", "buckets"])
def test_batching_makes_no_object_for_each_step(tmp_path, monkeypatch, name):
    rows = [{"ids": [row], "steps": FeatureList(np.ones((1 + row % 5, 3), np.float32))} for row in range(100)]
    fl.from_source(rows).write_tfrecord(tmp_path / "a.tfrecord")
    monkeypatch.delattr(Packed, "objects")
    assert list(PIPELINES[name](fl.read_tfrecord(tmp_path / "a.tfrecord")))
