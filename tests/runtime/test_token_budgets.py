"""`bucket(max_tokens=)`, length columns, and `mix(by=)`."""

import itertools
import json
from collections import Counter

import numpy as np
import pytest

import feedline as fl
from feedline._runtime.operators import bucketing

pytestmark = pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")


def documents(lengths, first=0):
    lengths = np.asarray(lengths)
    ids = fl.Ragged(np.ones(lengths.sum(), np.int32), np.append(0, lengths.cumsum()))
    return fl.from_arrays({"n": first + np.arange(len(lengths)), "ids": ids, "length": lengths})


def numbers(batches):
    return [batch["n"].tolist() for batch in batches]


def saved(iterator):
    return json.loads(json.dumps(iterator.state_dict()))


def check_resuming(ds, tune):
    tune(block_rows=None)
    iterator, states, expected = iter(ds.epoch(0)), [], []
    for step in iterator:
        expected.append(step["n"].tolist())
        states.append(saved(iterator))
    for done, state in enumerate(states, 1):
        tune(block_rows=[1, 5, None][done % 3])
        (iterator := iter(ds.epoch(0))).load_state_dict(state)
        assert numbers(iterator) == expected[done:]
    for block_rows in 1, 7:
        tune(block_rows=block_rows)
        assert numbers(ds.epoch(0)) == expected
    return expected


@pytest.mark.parametrize("column", ["ids", "length"])
@pytest.mark.parametrize(("boundaries", "multiple"), [(None, None), (None, 64), ([32, 64, 128, 256, 512], 8)])
def test_batches_come_near_the_budget_and_never_pass_it(column, boundaries, multiple):
    lengths = np.random.default_rng(0).lognormal(4.5, 1, 6000).astype(int)
    lengths[[5, 900]] = 5000, 0
    batches = list(documents(lengths).bucket(column, boundaries, max_tokens=4096, pad_to_multiple_of=multiple))
    assert sorted(itertools.chain(*numbers(batches))) == list(range(6000))
    sizes = [batch["ids"].size for batch in batches if batch["ids"].shape[1] <= 4096]
    assert max(sizes) <= 4096
    assert np.mean(sizes) > 0.85 * 4096
    assert [5] in numbers(batches)
    assert all(len(batch["n"]) == 1 for batch in batches if batch["ids"].size > 4096)
    if boundaries is multiple is None:
        assert lengths.sum() > 0.92 * sum(batch["ids"].size for batch in batches)


def test_durations_are_not_rounded():
    seconds = np.random.default_rng(1).uniform(0.2, 12, 2000).astype(np.float32)
    ds = fl.from_arrays({"n": np.arange(2000), "seconds": seconds})
    costs = [
        len(b["n"]) * float(b["seconds"].max()) for b in ds.bucket("seconds", max_tokens=90.5, pad_to_multiple_of=160)
    ]
    assert 0.88 * 90.5 < np.mean(costs) < max(costs) <= 90.5
    batches = list(ds.bucket("seconds", [0.5, 2.5], 16))
    assert all(len(set(np.digitize(batch["seconds"], [0.5, 2.5]))) == 1 for batch in batches)
    assert sum(len(batch["n"]) for batch in batches) == 2000


def test_what_is_left_in_default_buckets_is_joined_or_dropped():
    ds = documents([1, 9, 3, 40, 5, 2])
    assert numbers(ds.bucket("ids", max_tokens=50)) == [[3], [1, 4, 2, 5, 0]]
    assert numbers(ds.bucket("ids", max_tokens=50, drop_remainder=True)) == [[3]]


@pytest.mark.parametrize("boundaries", [None, [4]])
def test_a_rare_length_does_not_hold_the_state_back(boundaries, tune, monkeypatch):
    monkeypatch.setattr(bucketing, "_LEAST_PATIENCE", 11)
    monkeypatch.setattr(bucketing, "_PATIENCE_A_TOKEN", 0)
    lengths = np.random.default_rng(2).choice([1, 2, 7, 8, 30], 90, p=[0.05, 0.1, 0.4, 0.4, 0.05])
    batches = check_resuming(documents(lengths).bucket("ids", boundaries, max_tokens=24), tune)
    assert sorted(itertools.chain(*batches)) == list(range(90))
    assert all(max(batch) - min(batch) < 11 for batch in batches)


def test_another_budget_and_other_ranks_go_on_with_the_rest():
    ds = documents(np.random.default_rng(3).integers(1, 60, 500)).shuffle(seed=0)
    seen, states = [], None
    for world, budget, steps in (2, 200, 6), (3, 120, 4), (1, 300, None):
        iterators = [
            iter(ds.shard(rank, world, even="exact").bucket("ids", max_tokens=budget)) for rank in range(world)
        ]
        for iterator in iterators:
            if states:
                iterator.load_state_dict(states)
            for batch in itertools.islice(iterator, steps):
                assert batch["ids"].size <= budget
                seen += batch["n"].tolist()
        states = list(map(saved, iterators))
    assert sorted(seen) == list(range(500))


@pytest.mark.parametrize(
    ("bad", "message"), [(-1, "is -1"), (np.nan, "is nan"), ("long", "is one str"), (True, "one bool")]
)
def test_a_row_with_no_length_is_an_error_of_its_own(bad, message):
    ds = fl.from_source([{"n": number, "length": bad if number == 1 else 2} for number in range(3)])
    for use in ds.bucket("length", max_tokens=8), fl.mix([ds], by="length").batch(2):
        with pytest.raises(fl.SchemaError, match=f"'length'.*{message}"):
            list(use)
        assert sorted(itertools.chain(*numbers(use.skip_errors()))) == [0, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either size"),
        ({"boundaries": [4], "size": 2, "max_tokens": 8}, "not both"),
        ({"size": 2}, "needs boundaries"),
        ({"max_tokens": 0}, "max_tokens must be"),
        ({"boundaries": [4, 2.5], "max_tokens": 8}, "rising"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        documents([1]).bucket("ids", **options)


def long_and_short(rows=300):
    rng = np.random.default_rng(4)
    return documents(rng.integers(50, 150, rows)), documents(rng.integers(0, 20, rows), first=10**6)


def long_share(rows):
    tokens = Counter()
    for row in rows:
        tokens[row["n"] < 10**6] += row["length"]
    return tokens[True] / tokens.total()


@pytest.mark.parametrize("by", ["ids", "length"])
def test_shares_of_tokens_follow_the_weights(by):
    inputs = [each.repeat() for each in long_and_short()]
    rows = list(fl.mix([*inputs, documents([1], first=-1)], [1, 3, 0], seed=0, by=by).take(4000))
    assert long_share(rows[:2000]) == pytest.approx(0.25, abs=0.01)
    assert long_share(rows[2000:]) == pytest.approx(0.25, abs=0.01)
    own = [row["n"] for row in rows if row["n"] < 10**6]
    assert own == list(range(len(own)))


def test_a_mix_by_tokens_gives_every_row_and_resumes(tune):
    durations = fl.from_arrays({"n": np.arange(500, 520), "length": np.linspace(0.1, 33.3, 20)})
    inputs = [*(each.select("n", "length") for each in long_and_short(20)), durations]
    order = check_resuming(ds := fl.mix(inputs, [5, 1, 2], seed=1, by="length"), tune)
    assert len(set(order)) == len(order) == len(ds) == 60
    assert order != numbers(fl.mix(inputs, [5, 1, 2], seed=2, by="length")) != numbers(ds.epoch(1)) != order


@pytest.mark.parametrize(("lengths", "world"), [((4, 4), 2), ((12, 4), 4), ((28, 4), 8)])
def test_rows_of_one_length_come_in_no_pattern_that_a_shard_could_follow(lengths, world):
    inputs = documents([lengths[0]] * 50_000), documents([lengths[1]] * 80_000, first=10**6)
    (batch,) = fl.mix(inputs, seed=0, by="ids").select("n").batch(80_000).take(1)
    np.testing.assert_allclose((batch["n"] < 10**6).reshape(-1, world).mean(0), 1 / world, rtol=0.08)


@pytest.mark.parametrize("user_code", [False, True])
def test_shares_hold_through_changes_of_ranks(user_code):
    inputs = [each.map(dict) if user_code else each for each in long_and_short(10_000)]
    ds, seen, states = fl.mix(inputs, [1, 1], seed=0, by="ids").select("n", "length"), [], None
    for world in 2, 3, 1:
        iterators = [iter(ds.shard(rank, world, even="exact")) for rank in range(world)]
        for iterator in iterators:
            if states:
                iterator.load_state_dict(states if user_code else states[-1])
            seen += (rows := list(itertools.islice(iterator, 1500)))
            # Where each rank mixes its own rows, the old ranks' inputs are first finished as far as they were read.
            excess = sum(row["length"] * (1 if row["n"] < 10**6 else -1) for row in rows)
            assert abs(excess) < (500 * 100 if user_code and states else 600 if user_code else 5000)
        states = list(map(saved, iterators))
    assert len({row["n"] for row in seen}) == len(seen)
    if not user_code:
        assert sorted(numbers(seen)) == sorted(numbers(ds.epoch(0).take(len(seen))))


@pytest.mark.parametrize("holds_rows", [False, True])
def test_new_weights_hold_from_the_resumed_row(holds_rows):
    def mixed(weights):
        ds = fl.mix(long_and_short(9000), weights, seed=0, by="ids")
        return ds.shuffle(seed=0, buffer=20) if holds_rows else ds

    before = list(itertools.islice(iterator := iter(mixed([1, 9])), 1000))
    (later := iter(mixed([9, 1]))).load_state_dict(saved(iterator), allow_new_weights=True)
    after = list(later)
    assert long_share(after[200:1200]) == pytest.approx(0.9, abs=0.01)
    assert sorted(numbers(before + after)) == sorted(numbers(fl.concat(long_and_short(9000))))


def test_each_rank_runs_steps_on_its_own_rows_only():
    inputs = [each.with_columns(length=fl.col("ids").length()).repeat() for each in long_and_short()]
    for rank in range(2):
        ds = fl.mix(inputs, seed=0, by="length").shard(rank, 2, even="exact")
        stages = [line.split("(")[0].strip() for line in ds.explain().splitlines()]
        assert "shard" in stages and "shard" not in stages[stages.index("mix") :]
        assert long_share(itertools.islice(ds, 2000)) == pytest.approx(0.5, abs=0.01)


def test_a_mix_by_tokens_names_what_is_wrong():
    with pytest.raises(fl.SchemaError, match="idz"):
        list(fl.mix(long_and_short(), by="idz"))
    with pytest.raises(TypeError, match="one column"):
        fl.mix(long_and_short(), by=["ids"])
    with pytest.raises(fl.PlanError, match="by='ids'"):
        iter(fl.mix(long_and_short(), by="ids")).load_state_dict(iter(fl.mix(long_and_short())).state_dict())
