"""The user's samplers from epoch to epoch, and `set_init_step`."""

import itertools

import numpy as np
import pytest

import feedline.compat.mindspore.dataset as ds
from tests.compat.mindspore.test_workers import Source, iterator, settings, source, values  # noqa: F401


def sampled(sampler):
    return ds.GeneratorDataset(Source(20), "x", sampler=sampler)


class Growing:
    epoch = 0

    def __iter__(self):
        self.epoch += 1
        yield from range(self.epoch, 2 * self.epoch)


@pytest.mark.parametrize("seeded", [False, True])
def test_each_iterator_asks_its_own_copy_in_every_epoch(seeded):
    if seeded:
        ds.config.set_seed(1)
    dataset = sampled(sampler := Growing())
    assert (dataset.get_dataset_size(), dataset.output_shapes()) == (1, [[]])
    rows = iterator(dataset)
    sampler.epoch = 3
    assert [values(rows) for _ in range(3)] == [[1], [2, 3], [3, 4, 5]]
    assert values(iterator(dataset)) == [4, 5, 6, 7]
    assert values(iterator(dataset.repeat(2))) == [4, 5, 6, 7, 5, 6, 7, 8, 9]


@pytest.mark.parametrize("workers", [1, 2])
def test_a_batch_sampler_is_asked_in_every_epoch_too(workers):
    class Batches(Growing):
        def __iter__(self):
            return iter([list(super().__iter__()), [0]])

    dataset = ds.GeneratorDataset(Source(20), "x", batch_sampler=Batches(), num_parallel_workers=workers).repeat(2)
    for _ in range(2):
        assert [row.tolist() for (row,) in iterator(dataset)] == [[1], [0], [2, 3], [0]]


class Listed:
    def __getitem__(self, place):
        return [4, 2, 0][place]


class Computed:
    def __getitem__(self, place):
        return 4 - 2 * place

    def __len__(self):
        return 3


class Endless(Computed):
    def __iter__(self):
        return itertools.cycle([4, 2, 0])


@pytest.mark.parametrize("sampler", [Listed, Computed, Endless])
def test_a_sampler_ends_at_an_index_error_or_at_its_length(sampler):
    dataset = sampled(sampler())
    assert (dataset.get_dataset_size(), values(iterator(dataset))) == (3, [4, 2, 0])


def test_the_parts_of_a_randomly_sampled_dataset_do_not_overlap():
    class Shuffling:
        def __iter__(self):
            return iter(np.random.permutation(20))

    first, second = sampled(Shuffling()).split([10, 10])
    assert sorted(values(iterator(first)) + values(iterator(second))) == list(range(20))


@pytest.mark.parametrize("step", [1, 4, 6, 11])
@pytest.mark.parametrize(
    "make",
    [
        lambda: ds.NumpySlicesDataset(np.arange(7)).batch(2),
        lambda: source(8, workers=2).shuffle(4).batch(2),
        lambda: (
            source(12).filter(lambda n: n % 3).batch(2, per_batch_map=lambda x, info: np.add(x, info.get_epoch_num()))
        ),
        lambda: source(4).batch(2).repeat(2),
    ],
)
def test_an_init_step_gives_the_rest_of_the_run(make, step):
    def steps(rows, epochs):
        return [row.tolist() for _ in range(epochs) for (row,) in rows]

    ds.config.set_seed(2)
    whole, dataset = steps(iterator(make()), 3), make()
    dataset.set_init_step(step)
    rows = iterator(dataset, 3)
    assert steps(rows, 3 - step // 4) == whole[step:] and dataset.get_dataset_size() == 4
    with pytest.raises(RuntimeError, match="all its epochs"):
        next(rows)


def test_an_init_step_reads_no_earlier_row_and_advances_the_sampler():
    calls = []
    dataset = source(8, lambda n: calls.append(n) or n)
    dataset.set_init_step(3)
    assert values(iterator(dataset.batch(2))) == calls == [6, 7]
    (dataset := sampled(Growing())).set_init_step(2)
    assert values(iterator(dataset)) == [3, 4, 5]
    with pytest.raises(RuntimeError, match="num_epochs"):
        iterator(dataset, 2)
