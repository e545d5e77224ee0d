"""Random steps that users write."""

import numpy as np
import pytest

import feedline as fl
from feedline import ext


class Jitter(ext.RandomStep):
    def __init__(self, most=1.0):
        self.most = most

    def apply(self, values, random):
        return values + random.uniform(0, self.most, values.shape[1:])


class Draw(ext.RandomStep):
    def __init__(self, how):
        self.how = how

    def apply(self, values, random):
        return self.how(random)


def by_id(dataset):
    return {int(row["id"]): row["x"].tolist() for row in dataset}


@pytest.mark.parametrize("values", [np.zeros((40, 3)), [[0.0] * (number % 4 + 1) for number in range(40)]])
def test_draws_follow_the_row(values, tune):
    rows = fl.from_arrays({"id": np.arange(40), "x": values}).transform("x", Jitter(), seed=3)
    expected = by_id(rows.epoch(0))
    assert [len(expected[number]) for number in range(40)] == list(map(len, values))
    drawn = [value for row in expected.values() for value in row]
    assert len(set(drawn)) == len(drawn) and 0 <= min(drawn) < max(drawn) < 1
    assert by_id(rows.epoch(1)) != expected
    tune(block_rows=7, threads=3)
    shares = [by_id(rows.shuffle(seed=0).shard(rank, 2).epoch(0)) for rank in range(2)]
    assert shares[0] | shares[1] == expected


def test_after_batch_it_gets_single_rows():
    batches = fl.from_arrays({"x": np.zeros((8, 2))}).batch(4).transform("x", Draw(lambda random: random.uniform()))
    assert [batch["x"].shape for batch in batches] == [(4,), (4,)]


@pytest.mark.parametrize(
    ("how", "mean", "deviation"),
    [
        (lambda random: random.uniform(2, 4), 3, 1 / 3**0.5),
        (lambda random: random.integers(-1, 2), 0, (2 / 3) ** 0.5),
        (lambda random: random.normal(5, 2), 5, 2),
        (lambda random: random.normal() - random.normal(), 0, 2**0.5),
        (lambda random: random.normal(shape=4).sum(axis=1), 0, 2),
        (lambda random: [generator.exponential() for generator in random.generators()], 1, 1),
    ],
)
def test_distributions(how, mean, deviation):
    (batch,) = fl.range(10_000).transform("id", Draw(how)).batch(10_000)
    assert (batch["id"].mean(), batch["id"].std()) == pytest.approx((mean, deviation), abs=0.06)


def test_text_and_an_error_that_names_its_row():
    class Shout(ext.RandomStep):
        def apply(self, values, random):
            return [text + "!" * int(text) * count for text, count in zip(values, random.integers(1, 2))]

    rows = iter(fl.from_arrays({"x": ["1", "2", "three"]}).transform("x", Shout()))
    assert [next(rows)["x"], next(rows)["x"]] == ["1!", "2!!"]
    with pytest.raises(ValueError, match="from_arrays: record 2"):
        next(rows)


def test_a_state_and_a_cache_file_belong_to_the_step(tmp_path):
    zeros = fl.from_arrays({"x": np.zeros(5)})
    state = iter(zeros.transform("x", Jitter(1.0))).state_dict()
    with pytest.raises(fl.PlanError, match=r"Jitter\(most=1.0\)"):
        iter(zeros.transform("x", Jitter(2.0))).load_state_dict(state)

    def cached(added):
        class Add(ext.RandomStep):
            def apply(self, values, random):
                return values + added

        return [row["x"] for row in zeros.transform("x", Add()).cache(tmp_path / "rows")]

    assert [cached(1), cached(2)] == [[1] * 5, [2] * 5]
