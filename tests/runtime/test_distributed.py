"""Ranks under `torch.distributed`, which even out their steps and check each other."""

import copy
import itertools
import random
import time

import numpy as np
import pytest

import feedline as fl
from tests.support import isolation, rank_pool

torch = pytest.importorskip("torch")


@pytest.fixture(scope="module")
def ranks():
    with rank_pool.ranks() as pool:
        yield pool


def steps(rows):
    return [np.asarray(row["id"]).ravel().tolist() for row in rows]


def ids(*runs):
    return sorted(number for run in runs for step in run for number in step)


def of_two(ds, **options):
    return ds.to_torch(group=rank_pool.group(2), **options)


def loader(rows, **options):
    return torch.utils.data.DataLoader(rows, multiprocessing_context="fork", num_workers=2, **options)


def test_a_failure_on_one_rank_loses_only_its_row(ranks):
    def job(rank):
        def load(row):
            return {"id": int(row["id"]) // (rank or int(row["id"] != 2))}

        return steps(of_two(fl.range(1000).map(load).skip_errors().batch(10)))

    first, second = ranks.run(2, job)
    assert ids(first, second) == [number for number in range(1000) if number != 2]
    assert len(first) == len(second) == 50


@pytest.mark.parametrize("workers", [False, True])
def test_a_random_filter_sees_each_row_on_one_rank_and_in_one_worker(ranks, workers, tmp_path):
    def by_chance(row):
        if keep := random.SystemRandom().random() < 0.5:
            (tmp_path / str(row["id"])).touch(exist_ok=False)
        return keep

    def job(rank):
        rows = fl.range(400).filter(by_chance).batch(4).to_torch()
        return steps(loader(rows, batch_size=None) if workers else rows)

    runs = ranks.run(4, job)
    assert ids(*runs) == sorted(int(path.name) for path in tmp_path.iterdir())
    assert len(set(map(len, runs))) == 1


def test_a_rank_with_no_rows_of_its_own_is_passed_large_batches(ranks):
    def job(rank):
        ds = fl.range(34).filter(lambda row: row["id"] % 2).map(lambda row: {**row, "x": np.full(200_000, row["id"])})
        batches = list(of_two(ds.batch(8)))
        assert all((batch["x"] == batch["id"][:, None]).all() for batch in batches)
        return steps(batches)

    first, second = ranks.run(2, job)
    assert ids(first, second) == list(range(1, 34, 2))
    assert len(first) == len(second) == 2


@pytest.mark.parametrize(
    ("even", "drop", "counts"), [("steps", True, [3, 3]), ("drop", False, [4, 4]), ("exact", False, [3, 5])]
)
def test_the_other_choices_after_a_filter(ranks, even, drop, counts):
    ds = fl.range(40).filter(lambda row: row["id"] % 2 or row["id"] < 22).batch(4, drop_remainder=drop)
    assert list(map(len, ranks.run(2, lambda rank: steps(of_two(ds, even=even))))) == counts


def test_batches_of_one_row_after_a_filter_are_refused_at_the_start(ranks):
    ds = fl.range(40).filter(lambda row: True).batch(1)
    assert all('even="pad"' in str(each) for each in ranks.outcomes(2, lambda rank: next(iter(of_two(ds)))))
    ds = fl.range(41).filter(lambda row: True).batch(1)
    first, second = ranks.run(2, lambda rank: steps(of_two(ds, even="pad")))
    assert len(first) == len(second) == 21 and set(ids(first, second)) == set(range(41))


def test_a_fixed_number_of_batches_over_a_repeat_is_shared_out(ranks):
    ds = fl.range(100).filter(lambda row: row["id"] % 5).repeat().batch(4).take(9)
    runs = ranks.run(2, lambda rank: steps(of_two(ds)))
    assert list(map(len, runs)) == [5, 5] and len(set(ids(*runs))) == 36


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda rank, folder: fl.range(99).shuffle(seed=42 + rank), r"shuffle\(seed=4"),
        (lambda rank, folder: fl.read_tfrecord(folder / f"rows-0000{rank}-of-00002"), "different files"),
        (lambda rank, folder: fl.from_source([{"id": (n + rank) % 9} for n in range(9)]), "different files or data"),
        (lambda rank, folder: fl.range(99).shuffle(seed=0).epoch(rank), r"epoch\(number"),
        (lambda rank, folder: fl.range(99).map(dict) if rank else fl.range(99), r"map\(\)"),
        (lambda rank, folder: fl.concat(fl.range(9).shard(rank, 4), fl.range(9)), "only some inputs"),
    ],
)
def test_ranks_that_disagree_all_get_an_error(ranks, tmp_path, make, words):
    fl.range(40).write_tfrecord(tmp_path / "rows", shards=2)
    for outcome in ranks.outcomes(2, lambda rank: steps(of_two(make(rank, tmp_path).batch(4)))):
        with pytest.raises(fl.FeedlineError, match=words):
            raise outcome


def test_a_shard_of_ones_own_is_checked_too(ranks):
    outcomes = ranks.outcomes(4, lambda rank: steps(fl.range(99).shuffle(seed=rank // 3).shard(rank, 4)))
    assert "shuffle(seed=1)" in str(outcomes[3])


def test_an_epoch_that_is_chosen_after_shard_is_checked(ranks):
    outcomes = ranks.outcomes(4, lambda rank: steps(fl.range(99).shuffle(seed=0).shard(rank, 4).epoch(rank // 3)))
    assert "epoch 1 at step 0" in str(outcomes[3])


def test_a_copy_keeps_its_group(ranks):
    def job(rank):
        ds = fl.range(30).filter(lambda row: row["id"] < 21).batch(4)
        return [steps(copy.deepcopy(each)) for each in (of_two(ds), ds.shard(rank, 2, group=rank_pool.group(2)))]

    assert [ids(*runs) for runs in zip(*ranks.run(2, job))] == [list(range(21))] * 2


def test_a_file_that_skips_damage_resumes_on_more_ranks(ranks, tmp_path):
    files = fl.range(53).write_tfrecord(tmp_path / "rows")

    def job(rank, world, count, state):
        rows = fl.read_tfrecord(files, on_corrupt="skip").batch(4).to_torch(group=rank_pool.group(world))
        if state:
            rows.load_state_dict(state)
        return steps(itertools.islice(rows, count)), rows.state_dict()

    first, states = zip(*ranks.run(2, lambda rank: job(rank, 2, 2, None)))
    rest, _ = zip(*ranks.run(4, lambda rank: job(rank, 4, None, states[0])))
    assert ids(*first, *rest) == list(range(53)) and len(set(map(len, rest))) == 1


def test_ranks_in_different_epochs_or_at_different_steps_get_an_error(ranks):
    def job(rank, resumes):
        rows = of_two(fl.range(99).shuffle(seed=0).batch(4))
        if resumes:
            next(iter(rows))
            state = rows.state_dict()
            rows.load_state_dict(state) if rank else rows.set_epoch(0)
        else:
            rows.set_epoch(rank)
        return steps(rows)

    for resumes, words in [(False, "epoch 1 at step 0"), (True, "epoch 0 at step 1")]:
        for outcome in ranks.outcomes(2, lambda rank, resumes=resumes: job(rank, resumes)):
            assert words in str(outcome)


def test_a_generator_must_give_each_rank_the_same_rows(ranks):
    def job(rank, seed):
        order = np.random.default_rng(seed).permutation(50).tolist()
        return steps(of_two(fl.from_source(lambda: ({"id": number} for number in order)).batch(4)))

    assert ids(*ranks.run(2, lambda rank: job(rank, 0))) == list(range(50))
    assert any("same rows in the same order" in str(each) for each in ranks.outcomes(2, lambda rank: job(rank, rank)))


def test_a_generator_must_give_each_worker_the_same_rows():
    ds = fl.from_source(lambda: ({"id": number} for number in random.SystemRandom().sample(range(50), 50)))
    with pytest.raises(fl.FeedlineError, match="every DataLoader worker"):
        steps(loader(ds.batch(4).to_torch(), batch_size=None))


def test_a_rank_that_reads_alone_is_not_blocked_and_all_meet_afterwards(ranks):
    def job(rank):
        train = of_two(fl.range(30).filter(lambda row: row["id"] < 25).batch(4))
        held_out = of_two(fl.range(20).filter(lambda row: True).batch(4))
        alone = steps(held_out) if rank == 0 else None
        torch.distributed.barrier(rank_pool.group(2))
        return alone, steps(train), steps(held_out)

    (alone, *first), (_, *second) = ranks.run(2, job)
    assert ids(alone) == list(range(0, 20, 2))
    assert [ids(*pair) for pair in zip(first, second)] == [list(range(25)), list(range(20))]
    assert list(map(len, first)) == list(map(len, second))


@pytest.mark.parametrize(("late", "workers"), [(0, False), (1, False), (0, True)])
def test_a_rank_that_comes_late_still_ends_with_the_others(ranks, late, workers):
    def job(rank):
        rows, found = of_two(fl.range(60).filter(lambda row: row["id"] % 2).batch(4)), []
        time.sleep(4 * (rank == late))
        for batch in loader(rows, batch_size=None) if workers else rows:
            torch.distributed.barrier(rank_pool.group(2))
            found += steps([batch])
        return found

    first, second = ranks.run(2, job)
    assert ids(first, second) == list(range(1, 60, 2)) and len(first) == len(second)


def test_a_rank_that_leaves_is_named(ranks):
    ds = fl.range(2000).filter(lambda row: True).batch(4)
    outcomes = ranks.outcomes(2, lambda rank: steps(itertools.islice(of_two(ds), 3 if rank else None)))
    assert "rank 1 has left" in str(outcomes[0])


def test_tensor_parallel_ranks_share_a_batch(ranks):
    def job(rank):
        groups = [torch.distributed.new_group(members) for members in ([0, 2], [1, 3])]
        ds = fl.range(50).shuffle().filter(lambda row: row["id"] % 7).batch(4)
        return steps(ds.to_torch(group=groups[rank % 2]))

    runs = ranks.run(4, job)
    assert runs[0] == runs[1] and runs[2] == runs[3]
    assert ids(runs[0], runs[2]) == [number for number in range(50) if number % 7]


def test_an_error_about_a_row_on_one_rank_does_not_break_the_pass(ranks):
    def job(rank):
        rows = fl.range(50).filter(lambda row: 1 // int(row["id"] - 8) is not None).batch(4)
        batches, found = iter(rows.shard(rank, 2, group=rank_pool.group(2))), []
        while True:
            try:
                found += steps([next(batches)])
            except ZeroDivisionError:
                continue
            except StopIteration:
                return found

    first, second = ranks.run(2, job)
    assert ids(first, second) == [number for number in range(50) if number != 8] and len(first) == len(second)


@pytest.mark.parametrize("keep", [None, lambda row: row["id"] % 3])
@pytest.mark.parametrize("to_the_end", [False, True])
def test_a_state_saved_after_the_last_batch_resumes_with_the_next_epoch(ranks, keep, to_the_end):
    def job(rank):
        def make():
            rows = fl.range(37).shuffle(seed=0)
            return of_two((rows.filter(keep) if keep else rows).batch(4))

        count, first, resumed = len(steps(make())), make(), make()
        steps(first if to_the_end else itertools.islice(first, count))
        resumed.load_state_dict(first.state_dict())
        return steps(resumed), steps(first)

    assert all(resumed == unbroken for resumed, unbroken in ranks.run(2, job))


def test_ranks_that_each_load_their_own_state_in_another_world_agree(ranks):
    def job(world, count, states):
        def on_rank(rank):
            ds = fl.from_source(lambda: ({"id": n} for n in range(3000))).filter(lambda row: row["id"] % 7 < 5)
            rows = ds.shuffle(seed=0, buffer=30).batch(16 // world).to_torch(group=rank_pool.group(world))
            if states:
                rows.load_state_dict(states[rank])
            return steps(itertools.islice(rows, count)), rows.state_dict()

        return zip(*ranks.run(world, on_rank))

    first, states = job(4, 23, None)
    rest, _ = job(2, None, states)
    assert ids(*first, *rest) == [number for number in range(3000) if number % 7 < 5]


isolation.isolate(globals())
