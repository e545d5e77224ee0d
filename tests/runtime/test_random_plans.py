"""Random pipelines give the naive executor's rows, however they are tuned and wherever they are resumed."""

import json
import os
import random

import pytest

import feedline as fl
from tests.support import reference
from tests.support.random_plans import build, random_pipeline, random_plan, random_sizes, random_spans
from tests.support.reference import ERROR_ROW

pytestmark = pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")

TUNINGS = [
    {"block_rows": 1, "threads": 1, "optimize": False},
    {"block_rows": 7, "threads": 3},
    {"block_rows": 7, "threads": 1, "optimize": False},
    {"threads": 2},
]


def drain(iterator, states=None):
    rows = []
    while True:
        try:
            rows.append({name: value.tolist() for name, value in next(iterator).items()})
        except (ZeroDivisionError, fl.SchemaError) as error:
            assert isinstance(error, ZeroDivisionError) or "divided by zero" in str(error)
            rows.append(ERROR_ROW)
            continue
        except StopIteration:
            return rows
        if states is not None:
            states[len(rows)] = json.dumps(iterator.state_dict())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("records")


@pytest.mark.parametrize("seed", range(int(os.environ.get("FEEDLINE_RANDOM_PLANS", 200))))
def test_random_plan_matches_the_reference_and_resumes_at_every_row(seed, folder, tune):
    plan = random_pipeline(seed)
    expected = reference.run(plan, epoch=1)
    saved = []
    for number, tuning in enumerate(TUNINGS):
        tune(**tuning)
        ds = build(plan, folder, workers=[None, 3][number % 2])
        assert drain(iter(ds)) == reference.run(plan, epoch=0), (plan, tuning)
        iterator = iter(ds)
        saved.append({0: json.dumps(iterator.state_dict())})
        assert drain(iterator, saved[-1]) == expected, (plan, tuning)
    for done in saved[0]:
        # Saved under one tuning, and loaded under another.
        tune(**TUNINGS[(done + seed + 1) % len(TUNINGS)])
        iterator = iter(build(plan, folder, workers=[None, 2][done % 2]))
        iterator.load_state_dict(json.loads(saved[(done + seed) % len(TUNINGS)][done]))
        again = {}
        assert drain(iterator, again) == expected[done:], (plan, done)
        if again:
            later = sorted(again)[len(again) // 2]
            iterator.load_state_dict(json.loads(again[later]))
            assert drain(iterator) == expected[done + later :], (plan, done, later)


@pytest.mark.parametrize("seed", range(int(os.environ.get("FEEDLINE_RANDOM_PLANS", 80))))
def test_spans_of_any_size_give_each_row_once_in_one_order_that_resumes(seed, folder, tune):
    rng = random.Random(seed)
    plan, sizes, world = random_spans(rng), random_sizes(rng), rng.choice([1, 2, 3, 7])
    shares = []
    for rank in range(world):
        orders, states = [], {}
        for tuning in rng.sample(TUNINGS, 2):
            tune(**tuning, **sizes)
            ds = build(plan, folder, None).shard(rank, world, even="exact")
            orders.append(drain(iter(ds), states))
        assert orders[0] == orders[1], (plan, sizes)
        for done in rng.sample(sorted(states), min(len(states), 2)):
            (iterator := iter(ds)).load_state_dict(json.loads(states[done]))
            assert drain(iterator) == orders[0][done:], (plan, sizes, done)
            assert ds[done - 1]["id"] == orders[0][done - 1]["id"]
        shares += orders[0]
    assert sorted(map(repr, shares)) == sorted(map(repr, reference.run(plan, epoch=0))), (plan, sizes)


@pytest.mark.parametrize("seed", range(100))
def test_length_and_indexing_agree_with_the_rows(seed, folder):
    plan = random_plan(random.Random(seed), 3)
    ds, expected = build(plan, folder, None), reference.run(plan, epoch=0)
    if not any(name in repr(plan) for name in ("generator", "filter", "flat_map", "skip_errors", "unbatch")):
        assert len(ds) == len(expected)
    assert [{name: value.tolist() for name, value in ds[i].items()} for i in range(len(expected))] == expected
    if expected:
        assert set(ds.schema) == set(expected[0])
    with pytest.raises(IndexError):
        ds[len(expected)]
