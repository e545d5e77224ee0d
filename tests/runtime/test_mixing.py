"""`mix` and `interleave` read their inputs ahead, which must not show."""

import itertools
import time

import numpy as np
import pytest

import feedline as fl


def tokens(first, rows=3000):
    return fl.from_arrays(
        {"id": np.arange(first, first + rows), "ids": [np.full(1 + row % 9, first) for row in range(rows)]}
    )


@pytest.mark.parametrize("block_rows", [7, 100, None])
def test_many_inputs_of_uneven_lengths_take_turns_and_resume(tune, block_rows):
    tune(block_rows=block_rows)
    parts = [range(1000 * number, 1000 * number + number * 7 % 90) for number in range(40)]
    expected = [each for turn in itertools.zip_longest(*parts) for each in turn if each is not None]
    inputs = [
        fl.concat(fl.range(part.start, part.stop).take(5), fl.range(part.start, part.stop).skip(5)) for part in parts
    ]
    ds = fl.interleave(inputs).batch(50)
    iterator = iter(ds)
    found = [batch["id"] for batch in itertools.islice(iterator, 11)]
    rest = iter(ds)
    rest.load_state_dict(iterator.state_dict())
    assert np.concatenate(found + [batch["id"] for batch in rest]).tolist() == expected


def test_a_file_that_is_gone_fails_when_its_first_row_is_due(tmp_path):
    paths = fl.range(40).write_tfrecord(tmp_path / "rows", shards=2)
    ds = fl.interleave(fl.read_tfrecord(paths, {"id": "int64"}), fl.range(100, 200))
    iterator = iter(ds)
    found = [next(iterator)]
    (tmp_path / paths[1]).unlink()
    with pytest.raises((OSError, fl.FeedlineError)):
        found.extend(iterator)
    assert len(found) == 40


@pytest.mark.parametrize(
    "finish",
    [
        lambda ds: ds.pack("ids", 64).batch(2),
        lambda ds: ds.bucket("ids", [3, 6], 8),
        lambda ds: ds.shuffle(seed=0, buffer=50).batch(8, pad=0),
    ],
    ids=["pack", "bucket", "buffer"],
)
def test_where_new_weights_begin_does_not_depend_on_the_threads(tune, finish):
    def state(threads):
        tune(threads=threads, block_rows=32)
        with iter(finish(fl.mix([tokens(0), tokens(10000)], seed=0))) as iterator:
            for _ in range(40):
                next(iterator)
            time.sleep(0.05)
            return iterator.state_dict()

    assert state(1) == state(8)
