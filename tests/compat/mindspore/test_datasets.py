"""Where the MindSpore layer's datasets differ from MindSpore's on purpose."""

import threading

import numpy as np
import pytest

import feedline.compat.mindspore.dataset as ds


def numbers(count, **options):
    return ds.GeneratorDataset(list(range(count)), "n", **options)


def values(dataset):
    return [row[0].tolist() for row in dataset]


def test_a_dataset_derived_for_each_epoch_is_shuffled_anew():
    source = numbers(40)
    first, second = (values(source.batch(40))[0] for _ in range(2))
    assert first != second
    assert sorted(first) == sorted(second) == list(range(40))


def test_with_a_seed_each_iterator_has_the_same_epochs(monkeypatch):
    monkeypatch.setattr("feedline.compat.mindspore._seeds.chosen", None)
    source, runs = numbers(40), []
    ds.config.set_seed(3)
    for _ in range(2):
        iterator = source.create_tuple_iterator(num_epochs=2)
        runs.append([[int(n) for (n,) in iterator] for _ in range(2)])
    assert runs[0] == runs[1]
    assert runs[0][0] != runs[0][1]


def test_unseeded_ranks_share_a_split_though_one_alone_validates():
    seen = []
    for rank in range(2):
        train, test = numbers(50).split([40, 10])
        seen += values(test) if rank == 0 else []
        train.use_sampler(ds.DistributedSampler(2, rank))
        seen += values(train)
    assert sorted(seen) == list(range(50))


def test_unseeded_ranks_share_joined_datasets():
    seen = []
    for rank in range(3):
        joined = numbers(20) + numbers(20).map(lambda n: n + 20)
        joined.use_sampler(ds.DistributedSampler(3, rank, shuffle=False))
        seen += values(joined)
    assert sorted(seen) == list(range(40))


def test_rows_held_in_a_batch_come_before_an_error():
    failing = numbers(9, shuffle=False).map(lambda n: n if n < 5 else 1 // 0)
    rows = iter(failing.batch(lambda _: 3))
    assert [next(rows)[0].tolist() for _ in range(2)] == [[0, 1, 2], [3, 4]]
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        next(rows)


def test_a_failed_generator_fails_in_every_epoch():
    dataset = ds.GeneratorDataset((1 // n for n in (1, 0)), "n")
    for _ in range(2):
        with pytest.raises(RuntimeError, match="ZeroDivisionError"):
            values(dataset)


def test_skipping_failed_rows_does_not_hide_a_failed_source():
    ds.config.set_error_samples_mode(ds.config.ErrorSamplesMode.SKIP)
    try:
        with pytest.raises(RuntimeError, match="ZeroDivisionError"):
            values(ds.GeneratorDataset(lambda: (1 // n for n in (1, 0)), "n").map(abs))
    finally:
        ds.config.set_error_samples_mode(ds.config.ErrorSamplesMode.RETURN)


def test_a_sized_iterable_is_counted_without_being_read():
    class Unread:
        def __len__(self):
            return 7

        def __iter__(self):
            raise AssertionError

    assert ds.GeneratorDataset(Unread(), "n").batch(2).get_dataset_size() == 4


def test_a_source_that_cannot_be_pickled_still_takes_workers():
    class Locked(list):
        def __init__(self):
            super().__init__(range(5))
            self.lock = threading.Lock()

    assert values(ds.GeneratorDataset(Locked(), "n", shuffle=False, num_parallel_workers=64)) == list(range(5))


def test_arguments_of_older_programs():
    pairs = numbers(2, shuffle=False).map(lambda n: (n, n + 5), "n", ["a", "b"], column_order=["b", "a"])
    assert (pairs.get_col_names(), values(pairs)) == (["b", "a"], [5, 6])
    ragged = ds.NumpySlicesDataset([[1, 2], [3]], "n", shuffle=False)
    np.testing.assert_array_equal(values(ragged.batch(2, pad_info={})), [[[1, 2], [3, 0]]])
