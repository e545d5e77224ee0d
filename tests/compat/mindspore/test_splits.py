"""`take` and `skip` of a reshuffled dataset. MindSpore refuses a second consumer; here they make a split."""

import itertools

import numpy as np
import pytest

import feedline.compat.mindspore.dataset as ds
from feedline.compat.mindspore.dataset import vision

ROWS = 120


@pytest.fixture(autouse=True)
def no_seed(monkeypatch):
    monkeypatch.setattr("feedline.compat.mindspore._seeds.chosen", None)


def numbers(name="n", **options):
    return ds.NumpySlicesDataset({name: np.arange(ROWS)}, **options)


def epochs(dataset, count=4):
    rows = dataset.create_tuple_iterator(num_epochs=count, output_numpy=True)
    return [[int(n) for row in rows for n in np.ravel(row[0])] for _ in range(count)]


def check_split(*parts):
    passes = list(map(epochs, parts))
    for part in passes:
        assert all(sorted(each) == sorted(part[0]) for each in part)
        assert len(set(map(tuple, part))) == len(part)
    assert sorted(itertools.chain(*(part[0] for part in passes))) == list(range(ROWS))


DATASETS = {
    "source": numbers,
    "generator": lambda: ds.GeneratorDataset(lambda: range(ROWS), "n").shuffle(50),
    "map": lambda: numbers().map(lambda n: n + 0, "n").rename("n", "m").project("m"),
    "batch": lambda: numbers().batch(2),
    "per_batch_map": lambda: numbers().batch(2, per_batch_map=lambda n, info: (n,)),
    "filter": lambda: numbers().filter(lambda n: n >= 0),
    "zip": lambda: ds.zip((numbers(), numbers("m", shuffle=False))),
    "sampler": lambda: numbers(sampler=ds.SubsetRandomSampler(range(ROWS))),
    "concat": lambda: numbers(shuffle=False).take(60).shuffle(60) + numbers(shuffle=False).skip(60),
    "split": lambda: numbers().split([ROWS])[0],
}


@pytest.mark.parametrize("seed", [None, 3])
@pytest.mark.parametrize("name", DATASETS)
def test_parts_are_disjoint_and_reshuffled(name, seed):
    if seed is not None:
        ds.config.set_seed(seed)
    rows = DATASETS[name]()
    rest = rows.skip(20)
    check_split(rest.skip(15), rows.take(20), rest.take(15))


@pytest.mark.parametrize("shuffle", [ds.Shuffle.GLOBAL, ds.Shuffle.FILES])
def test_shuffled_files_split(shuffle, tmp_path):
    for file in range(12):
        (tmp_path / f"{file}.txt").write_text("".join(f"{10 * file + line}\n" for line in range(10)))
    rows = ds.TextFileDataset(str(tmp_path / "*.txt"), shuffle=shuffle)
    check_split(rows.take(25), rows.skip(25))


def test_a_part_read_before_its_sibling_is_made_keeps_its_rows():
    rows = numbers()
    epochs(rows)
    (seen,) = epochs(rows.take(20), 1)
    train = epochs(rows.skip(20).repeat(2))
    assert sorted([*seen, *np.unique(train)]) == list(range(ROWS))


def test_what_is_no_part_gives_new_rows():
    rows = numbers()
    for sample in (rows.skip(50), rows.take(1), rows.take(20), numbers(num_samples=50)):
        assert len(set(map(frozenset, epochs(sample, 12)))) > 2


def test_parts_of_a_fixed_order_keep_it():
    rows = numbers(shuffle=False)
    first, rest = rows.take(5), rows.skip(5)
    assert [a + b for a, b in zip(epochs(first), epochs(rest))] == [list(range(ROWS))] * 4


def test_a_part_is_augmented_anew_in_each_epoch():
    images = np.tile(np.arange(256, dtype=np.uint8).reshape(1, 16, 16, 1), (40, 1, 1, 3))
    rows = ds.NumpySlicesDataset({"image": images}).map(vision.RandomCrop(1), "image").shuffle(40)
    held, _ = rows.take(20), rows.skip(20)
    assert len(set(map(frozenset, epochs(held)))) == 4


def test_a_state_from_0_1_0_ends_its_epoch():
    ds.config.set_seed(5)
    rows = ds.NumpySlicesDataset({"0": np.arange(12)})
    _, iterator = rows.take(4), iter(rows.skip(4).to_feedline())
    plan = ["from_arrays(0; 12 rows)", "shuffle(seed=6049641097658167882)", "skip(count=4)"]
    state = {"version": 1, "plan": plan, "ranks": [], "files": 1, "digests": ["ff2761a2975e4004"], "seeds": []}
    iterator.load_state_dict({**state, "epoch": 1, "position": {"rows": 2}, "ended": False})
    assert [int(row["0"]) for row in iterator] == [5, 10, 11, 0, 1, 6]
