"""Seeded Python code draws the numbers that it draws in MindSpore, on workers too."""

import random

import numpy as np
import pytest

import feedline.compat.mindspore.dataset as ours

theirs = pytest.importorskip("mindspore.dataset")
PROCESSES = {"num_parallel_workers": 2, "python_multiprocessing": True}


class Noise:
    def __init__(self):
        self.own = np.random.RandomState(0)

    def __len__(self):
        return 6

    def __getitem__(self, index):
        return np.array([np.random.rand(), random.random(), self.own.rand()])


class Sampler:
    epoch = 0

    def __iter__(self):
        self.epoch += 1
        yield from range(self.epoch, 6)


class Shuffling:
    def __iter__(self):
        yield from np.random.permutation(6).tolist()


def numbers(ds, **options):
    return ds.GeneratorDataset([np.array(n) for n in range(6)], ["x"], **options or {"shuffle": False})


def resumed(ds):
    dataset = numbers(ds).batch(2, per_batch_map=lambda x, at: np.add(x, [at.get_epoch_num(), at.get_batch_num()]))
    dataset.set_init_step(4)
    return dataset


PIPELINES = {
    "one worker": lambda ds: ds.GeneratorDataset(Noise(), ["x"], shuffle=False),
    "source": lambda ds: ds.GeneratorDataset(Noise(), ["x"], shuffle=False, **PROCESSES).repeat(2),
    "batch sampler": lambda ds: ds.GeneratorDataset(Noise(), ["x"], batch_sampler=[[0, 1, 2], [3, 4]], **PROCESSES),
    "map": lambda ds: numbers(ds).map(Noise().__getitem__, **PROCESSES),
    "batch": lambda ds: numbers(ds).batch(3, per_batch_map=lambda x, _: ([Noise()[0] for _ in x],), **PROCESSES),
    "sampler": lambda ds: numbers(ds, sampler=Sampler()),
    "random sampler": lambda ds: numbers(ds, sampler=Shuffling()),
    "init step": resumed,
}


@pytest.mark.parametrize("name", PIPELINES)
def test_two_epochs_and_a_new_iterator_give_mindspores_values(name, monkeypatch, installed):
    def run(ds):
        ds.config.set_seed(5)
        dataset = PIPELINES[name](ds)
        found = []
        for _ in range(2):
            epochs = 3 if name == "init step" else 2
            rows = dataset.create_tuple_iterator(num_epochs=epochs, output_numpy=True)
            found += [[row.tolist() for (row,) in rows] for _ in range(2)]
        return found

    monkeypatch.setattr("feedline.compat.mindspore._seeds.chosen", None)
    try:
        expected = run(theirs)
        # Only `feedline run` spends random numbers on counting a sampler's rows, as MindSpore does.
        assert name == "random sampler" or run(ours) == expected
        with installed(strict=name != "init step"):
            assert run(theirs) == expected
    finally:
        theirs.config.set_seed(5489)
