"""Rows of every form come whole out of a shuffle buffer, in the order that their numbers alone would."""

import numpy as np
import pytest

import feedline as fl
from feedline import _core


@pytest.mark.parametrize("block_rows", [3, 90, None])
@pytest.mark.parametrize("buffer", [1, 20, 300])
def test_wide_ragged_and_text_rows_stay_whole(tmp_path, tune, buffer, block_rows):
    rng = np.random.default_rng(0)
    rows = [
        {"wide": rng.integers(99, size=40), "ragged": rng.integers(99, size=length), "words": [b"%d" % length] * length}
        for length in rng.integers(1, 30, 700).tolist()
    ]
    with fl.TFRecordWriter(tmp_path / "data") as writer:
        for row in rows:
            writer.write(row)
    order = [int(row["id"]) for row in fl.range(len(rows)).shuffle(seed=1, buffer=buffer)]
    tune(block_rows=block_rows)
    stored = fl.read_tfrecord(tmp_path / "data", {"wide": "int64[40]", "ragged": "int64[?]", "words": "bytes[?]"})
    for found, number in zip(list(stored.shuffle(seed=1, buffer=buffer)), order, strict=True):
        assert {name: list(value) for name, value in found.items()} == {
            name: list(value) for name, value in rows[number].items()
        }


@pytest.mark.parametrize("buffer", [1, 30, 100, 200])
def test_wide_rows_come_whole_from_blocks_that_are_held_or_copied(tune, buffer):
    wide = np.arange(3000)[:, None] + np.arange(128)
    tune(block_rows=64, block_bytes=64 << 10)

    def shuffled(columns):
        # Some blocks are left with too few rows to be worth holding.
        kept = fl.from_arrays(columns).filter((fl.col("id") % 500 > 60) | (fl.col("id") % 30 == 0))
        return kept.shuffle(seed=1, buffer=buffer).batch(50)

    order = np.concatenate([batch["id"] for batch in shuffled({"id": wide[:, 0]})])
    dataset = shuffled({"id": wide[:, 0], "wide": wide})
    assert np.array_equal(np.concatenate([batch["wide"] for batch in dataset]), wide[order])


@pytest.mark.parametrize(("start", "size", "place"), [(-1, 1, 0), (7, 2, 0), (0, -1, 0), (0, 2, 3), (0, 1, -1)])
def test_the_kernel_copies_nothing_out_of_bounds(start, size, place):
    out = np.zeros(4, np.uint8)
    with pytest.raises(ValueError, match="outside"):
        _core.copy_spans(np.ones(8, np.uint8), np.array([start]), np.array([size]), out, np.array([place]))
    assert not out.any()


@pytest.mark.parametrize("block_rows", [1, 16, 200])
def test_ragged_rows_stay_whole_while_their_lengths_swell_and_shrink(tmp_path, tune, block_rows):
    rng = np.random.default_rng(0)
    lengths = np.concatenate([rng.integers(most, size=400) for most in (4, 300, 1, 30)]) * rng.choice(
        [1, 1, 1, 20], 1600
    )
    rows = [np.arange(length) + number for number, length in enumerate(lengths.tolist())]
    paths = fl.from_arrays({"id": np.arange(1600), "ids": rows}).write_tfrecord(tmp_path / "data")
    tune(block_rows=block_rows)
    found = list(fl.read_tfrecord(paths, {"id": "int64", "ids": "int64[?]"}).shuffle(seed=1, buffer=60))
    assert sorted(row["id"] for row in found) == list(range(1600))
    assert all(np.array_equal(row["ids"], rows[row["id"]]) for row in found)
