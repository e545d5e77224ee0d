"""Shuffling, sharding, splitting and epochs."""

import collections
import itertools

import numpy as np
import pytest

import feedline as fl


def ids(ds):
    return [int(row["id"]) for row in ds]


def generated(count):
    return fl.from_source(lambda: ({"id": number} for number in range(count)))


def stored(folder, count, **options):
    fl.range(count).write_tfrecord(folder / "data" / "rows", **options)
    return fl.read_tfrecord(folder / "data", {"id": "int64"})


@pytest.fixture(params=["range", "generator", "records", "gzip"])
def numbers(request, tmp_path):
    return {
        "range": fl.range,
        "generator": generated,
        "records": lambda count: stored(tmp_path, count, shards=3),
        "gzip": lambda count: stored(tmp_path, count, shards=3, compression="gzip"),
    }[request.param]


@pytest.mark.parametrize("buffer", [None, 20])
def test_each_pass_is_a_new_epoch_that_its_seed_repeats(numbers, buffer):
    source = numbers(100)
    ds = source.shuffle(seed=3, buffer=buffer)
    epochs = [ids(ds) for _ in range(3)]
    assert all(sorted(order) == list(range(100)) for order in epochs)
    assert len({tuple(order) for order in epochs}) == 3
    assert ids(source.shuffle(seed=3, buffer=buffer).repeat(3)) == list(itertools.chain(*epochs))
    assert ids(ds.epoch(1)) == ids(ds.epoch(1)) == epochs[1]
    assert ids(source.shuffle(seed=4, buffer=buffer)) not in epochs


def test_unseeded_shuffles_differ():
    assert ids(fl.range(50).shuffle()) != ids(fl.range(50).shuffle())


def test_every_small_order_is_equally_likely():
    ds = fl.range(4).shuffle(seed=0).batch(4)
    counts = collections.Counter(tuple(batch["id"].tolist()) for batch in ds.repeat(2400))
    assert len(counts) == 24
    assert sum((count - 100) ** 2 / 100 for count in counts.values()) < 50  # chi-square, 23 degrees, p = 0.001


@pytest.mark.parametrize("count", [16_385, 100_003])
def test_a_large_shuffle_is_a_permutation_with_no_trace_of_the_old_order(count):
    (batch,) = fl.range(count).shuffle(seed=1).batch(count)
    order = batch["id"]
    assert np.array_equal(np.sort(order), np.arange(count))
    for one, other in [(np.arange(count), order), (order[:-1], order[1:])]:
        cells = np.histogram2d(one, other, bins=10)[0]
        assert ((cells - cells.mean()) ** 2 / cells.mean()).sum() < 127  # 81 degrees, p = 0.001


def test_a_trillion_rows_shuffle_and_shard_in_no_memory():
    ds = fl.range(10**12).shuffle(seed=0).shard(3, 1000)
    assert len(ds) == 10**9
    assert ids(ds.skip(10**9 - 2)) == [ds[-2]["id"], ds[-1]["id"]]


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_class_sorted_records_show_every_class_in_the_first_rows(tmp_path, compression):
    labels = np.repeat(np.arange(10), 3000)
    files = fl.from_arrays({"label": labels}).write_tfrecord(tmp_path / "rows", shards=10, compression=compression)
    first = next(iter(fl.read_tfrecord(files, {"label": "int64"}).shuffle(seed=0).batch(256)))
    assert set(first["label"].tolist()) == set(range(10))


def test_a_shuffle_after_a_filter_is_still_over_all_rows(tune):
    tune(window_bytes=100)
    order = ids(fl.range(2000).map(dict).filter(lambda row: row["id"] % 2).shuffle(seed=0))
    assert sorted(order) == list(range(1, 2000, 2))
    assert max(order[:20]) > 1000


def test_windows_mix_files_warn_once_and_resume(tmp_path, tune):
    # A zip keeps the shuffle from going by spans.
    shuffled = stored(tmp_path, 3000, shards=12, compression="gzip").shuffle(seed=0)
    ds = fl.zip(shuffled, fl.range(3000).rename(id="place")).epoch(0)
    tune(window_bytes=20_000)
    with pytest.warns(fl.FeedlineWarning, match="window") as caught:
        order = ids(ds)
    assert len(caught) == 1
    assert sorted(order) == list(range(3000))
    assert len({number // 250 for number in order[:200]}) >= 8
    with pytest.warns(fl.FeedlineWarning):
        for done in (1, 624, 625, 626, 2999):
            tune(window_bytes=20_000, block_rows=7)
            iterator, resumed = iter(ds), iter(ds)
            assert ids(itertools.islice(iterator, done)) == order[:done]
            tune(window_bytes=20_000)
            resumed.load_state_dict(iterator.state_dict())
            assert ids(resumed) == order[done:]


def test_a_buffer_never_gives_a_row_before_it_was_read():
    order = ids(fl.range(500).shuffle(seed=0, buffer=10))
    assert all(number < place + 10 for place, number in enumerate(order))
    assert ids(fl.range(9).shuffle(buffer=1)) == list(range(9))


def test_files_of_10_and_7_rows_give_two_ranks_equal_steps(tmp_path):
    files = fl.range(10).write_tfrecord(tmp_path / "a") + fl.range(10, 17).write_tfrecord(tmp_path / "b")
    ds = fl.read_tfrecord(files, {"id": "int64"})
    evens, odds = list(range(0, 17, 2)), list(range(1, 17, 2))
    assert [ids(ds.shard(rank, 2)) for rank in (0, 1)] == [evens, odds]
    assert [ids(ds.shard(rank, 2, even="pad")) for rank in (0, 1)] == [evens, [*odds, 0]]
    assert [ids(ds.shard(rank, 2, even="drop")) for rank in (0, 1)] == [evens[:-1], odds]
    assert [ids(ds.shard(rank, 2, even="exact")) for rank in (0, 1)] == [evens, odds]
    assert [len(ds.shard(rank, 2).batch(4)) for rank in (0, 1)] == [3, 3]


def test_an_unseeded_shuffle_before_shard_is_refused():
    for ds in (fl.range(9).shuffle(), fl.range(9).shuffle(buffer=3).map(dict), fl.mix([fl.range(3), fl.range(4)])):
        with pytest.raises(fl.FeedlineError, match="seed"):
            ds.shard(0, 2)
    assert sorted(ids(fl.range(9).shard(0, 2).shuffle())) == [0, 2, 4, 6, 8]


@pytest.mark.parametrize("shuffle", [{}, {"seed": 1}, {"buffer": 30}])
@pytest.mark.parametrize("seed", [None, 2])
def test_shuffle_then_split_never_leaks(numbers, shuffle, seed):
    train, test = numbers(100).shuffle(**shuffle).split([0.8, 0.2], seed)
    trains, tests = [ids(train) for _ in range(4)], [ids(test) for _ in range(2)]
    assert all(sorted(one + other) == list(range(100)) for one in trains for other in tests)
    assert len(trains[0]) == 80 and sorted(trains[0]) != list(range(80))
    assert trains[0] != trains[1]


def test_split_by_sizes_or_fractions_keeps_every_row(numbers):
    ds = numbers(10)
    assert [ids(part) for part in ds.split([3, 0, 7])] == [[0, 1, 2], [], [3, 4, 5, 6, 7, 8, 9]]
    assert [len(ids(part)) for part in ds.split([0.33, 0.33, 0.34])] == [3, 4, 3]
    with pytest.raises(ValueError, match="add up to 9, but there are 10"):
        ids(ds.split([4, 5])[0])


def test_repeating_ends_where_it_should(numbers):
    ds = numbers(3)
    assert ids(ds.repeat().take(7)) == [0, 1, 2, 0, 1, 2, 0]
    assert ids(ds.take(0).repeat()) == ids(ds.filter(lambda row: False).repeat()) == ids(ds.repeat(0)) == []
    assert ids(ds.take(0).repeat().shard(1, 2)) == []
    assert ids(ds.repeat().shard(1, 2).take(4)) == [1, 0, 2, 1]
    assert sorted(ids(ds.repeat().shuffle(seed=0).take(6))) == [0, 0, 1, 1, 2, 2]


def test_one_dataset_feeds_two_branches(numbers):
    ds = numbers(40).shuffle(seed=0)
    pairs = fl.zip(ds, ds.map(lambda row: {"twice": 2 * row["id"]}))
    rows = list(pairs)
    assert sorted(ids(rows)) == list(range(40))
    assert all(row["twice"] == 2 * row["id"] for row in rows)


def test_mix_follows_its_weights():
    zeros, ones = (fl.from_arrays({"id": [value]}).repeat() for value in (0, 1))
    assert np.mean(ids(fl.mix([zeros, ones], [3, 1], seed=0).take(2000))) == pytest.approx(0.25, abs=0.03)
    assert ids(fl.mix([fl.range(3), ones], [1, 0], seed=0)) == [0, 1, 2]
