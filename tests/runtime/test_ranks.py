"""`shard`, where the ranks cannot talk. test_distributed.py has those that can."""

import itertools
import json
import random

import numpy as np
import pytest

import feedline as fl

pytestmark = pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")


def steps(rows):
    return [np.ravel(row["id"]).tolist() for row in rows]


def ids(*runs):
    return sorted(number for run in runs for step in run for number in step)


def stopped(ds, count, state=None, **options):
    iterator = iter(ds)
    if state is not None:
        iterator.load_state_dict(state, **options)
    return steps(itertools.islice(iterator, count)), json.loads(json.dumps(iterator.state_dict()))


def on_ranks(pipeline, world, count=None, state=None):
    """What each rank got, and their states."""
    return map(list, zip(*(stopped(pipeline(rank, world), count, state) for rank in range(world))))


@pytest.fixture(params=["seekable", "gzip", "generator"])
def source(request, tmp_path):
    def rows(count):
        if request.param == "generator":
            return fl.from_source(lambda: ({"id": number} for number in range(count)))
        path = tmp_path / f"rows-{count}"
        if not path.exists():
            fl.range(count).write_tfrecord(path, compression=None if request.param == "seekable" else "gzip")
        return fl.read_tfrecord(path, {"id": "int64"})

    return rows


def test_a_rank_with_a_row_fewer_cuts_its_last_batch_in_two(source):
    runs, _ = on_ranks(lambda rank, world: source(17).shard(rank, world).batch(2), 2)
    assert runs == [[[0, 2], [4, 6], [8, 10], [12, 14], [16]], [[1, 3], [5, 7], [9, 11], [13], [15]]]


@pytest.mark.parametrize("shard_last", [False, True])
@pytest.mark.parametrize(("world", "size"), [(2, 2), (3, 2), (4, 3)])
def test_every_count_gives_equal_steps_and_any_ranks_state_resumes_at_every_step(source, world, size, shard_last):
    for count in range(world * size - 1, 2 * world * size + 2):

        def pipeline(rank, world, count=count):
            rows = source(count)
            return rows.batch(size).shard(rank, world) if shard_last else rows.shard(rank, world).batch(size)

        whole, _ = on_ranks(pipeline, world)
        assert ids(*whole) == list(range(count))
        assert set(map(len, whole)) == {-(-count // (world * size))}
        assert all(0 < len(step) <= size for run in whole for step in run)
        for done in range(1, len(whole[0])):
            for state in list(on_ranks(pipeline, world, done))[1][:: world - 1]:
                assert next(on_ranks(pipeline, world, None, state)) == [run[done:] for run in whole]
                assert ids(*(run[:done] for run in whole), stopped(pipeline(0, 1), None, state)[0]) == ids(*whole)


def test_the_length_and_the_rows_by_number_follow_the_cut():
    ds = fl.range(17).shard(1, 2).batch(2)
    assert len(ds) == 5
    assert steps(ds[number] for number in range(5)) == steps(ds)


def test_with_drop_remainder_all_ranks_stop_together(source):
    runs, _ = on_ranks(lambda rank, world: source(31).shard(rank, world).batch(8, drop_remainder=True), 2)
    assert runs == [[list(range(0, 16, 2))], [list(range(1, 16, 2))]]


@pytest.mark.parametrize(
    "pipeline",
    [
        lambda rank: fl.range(17).shard(rank, 2).shuffle(seed=rank, buffer=5).batch(2),
        lambda rank: fl.range(17).shard(rank, 2).cache().shuffle().batch(4),
        lambda rank: fl.concat(fl.range(9).shard(rank, 2), fl.range(9, 17).shard(rank, 2)).batch(2),
        lambda rank: fl.range(17).batch(4).shuffle(seed=0).shard(rank, 2),
        lambda rank: fl.range(99).batch(3).take(5).shard(rank, 2).map(dict),
    ],
)
def test_ranks_that_can_count_each_others_batches_end_together(pipeline):
    first, second = steps(pipeline(0)), steps(pipeline(1))
    assert len(first) == len(second) == len(pipeline(1))
    assert ids(first, second) in (list(range(17)), list(range(15)))


def test_rows_that_are_not_batched_come_once():
    assert ids(*(steps(fl.range(10).shard(rank, 8)) for rank in range(8))) == list(range(10))


@pytest.mark.parametrize("rank", [0, 2])
@pytest.mark.parametrize(("count", "size"), [(10, 1), (2, 4)])
def test_equal_steps_that_cannot_be_had_are_refused_at_the_start(rank, count, size):
    for rows in (fl.range(count).shard(rank, 3), fl.range(count).shard(rank, 3).shuffle(seed=0, buffer=2)):
        with pytest.raises(fl.FeedlineError, match=r'"exact".*"pad".*"drop"'):
            next(iter(rows.batch(size)))


@pytest.mark.parametrize("shard_first", [False, True])
@pytest.mark.parametrize(
    "stage",
    [
        lambda ds: ds.filter(lambda row: row["id"] % 4),
        lambda ds: ds.map(dict).skip_errors(),
        lambda ds: ds.map(lambda row: {"id": np.full(2, row["id"])}).pack("id", 2),
    ],
)
def test_steps_that_no_rank_can_count_are_refused_with_the_ways_out(stage, shard_first):
    def rows(rank, **options):
        if shard_first:
            return stage(fl.range(100).shard(rank, 2, **options))
        return stage(fl.range(100)).shard(rank, 2, **options)

    with pytest.raises(fl.FeedlineError, match=r'even="exact".*repeat'):
        next(iter(rows(0).batch(5)))
    assert ids(*(steps(rows(rank, even="exact").batch(5)) for rank in (0, 1))) == ids(steps(stage(fl.range(100))))
    assert [len(steps(rows(rank).repeat().batch(5).take(30))) for rank in (0, 1)] == [30, 30]


@pytest.mark.parametrize(
    "middle",
    [
        lambda ds: ds,
        lambda ds: ds.shuffle(seed=0, buffer=7),
        lambda ds: ds.skip(0).take(40),
        lambda ds: fl.mix([ds, fl.range(0)], seed=0),
        lambda ds: ds.filter(lambda row: random.random() < 2),
    ],
)
def test_no_rank_runs_anothers_map(source, middle):
    for rank in range(3):
        mapped = []
        ds = middle(source(40).map(lambda row, mapped=mapped: mapped.append(int(row["id"])) or row))
        assert ids(steps(ds.shard(rank, 3, even="exact").batch(4))) == sorted(mapped)


def test_a_random_filter_cannot_touch_another_ranks_rows():
    kept = []

    def by_chance(row):
        kept.extend([int(row["id"])] * (keep := random.random() < 0.5))
        return keep

    ds = fl.range(200).filter(by_chance)
    assert ids(*(steps(ds.shard(rank, 2, even="exact")) for rank in (0, 1))) == sorted(kept) == sorted(set(kept))


def test_a_concat_with_only_one_input_sharded_is_refused():
    with pytest.raises(fl.FeedlineError, match=r"only some inputs of concat.*range\(10, 20\)"):
        next(iter(fl.concat(fl.range(10).shard(0, 2), fl.range(10, 20))))
    assert len(steps(fl.concat(fl.range(10).shard(0, 2, even="exact"), fl.range(10, 20)))) == 15


def test_a_shard_of_a_shard_is_one_shard():
    def pipeline(rank, world):
        return fl.range(33).shard(rank % 2, 2).shard(rank // 2, world // 2).batch(2)

    first, states = on_ranks(pipeline, 4, 2)
    rest, _ = on_ranks(pipeline, 2, None, states[3])
    assert ids(*first, *rest) == list(range(33))
    assert len(rest[0]) == len(rest[1])


def test_two_ranks_of_8_resume_as_four_ranks_of_4(source):
    def pipeline(rank, world):
        return source(101).shuffle(seed=0).shard(rank, world).batch(16 // world)

    first, states = on_ranks(pipeline, 2, 3)
    rest, _ = on_ranks(pipeline, 4, None, states[1])
    assert ids(*first, *rest) == list(range(101))
    assert [len(run) for run in rest] == [4] * 4


def tokens(row):
    return {"id": np.full(1 + row["id"] % 3, row["id"])}


ENDLESS = {
    "filter": lambda ds: ds.filter(lambda row: row["id"] % 5).repeat().batch(3),
    "repeat first": lambda ds: ds.repeat().filter(lambda row: row["id"] % 5).shuffle(seed=1, buffer=9).batch(3),
    "buffer": lambda ds: ds.filter(lambda row: row["id"] % 5).shuffle(seed=1, buffer=9).repeat().batch(3),
    "full shuffle": lambda ds: ds.shuffle(seed=1).filter(lambda row: row["id"] % 5).repeat().batch(3),
    "batches": lambda ds: ds.batch(3).repeat(),
}


@pytest.mark.parametrize("name", ENDLESS)
@pytest.mark.parametrize("worlds", [(2, 3, 2), (3, 1, 4)])
def test_an_endless_pipeline_goes_on_exactly_from_all_states(name, worlds):
    def pipeline(rank, world):
        # Each row has another number in each repetition.
        rows = fl.range(60).random_map(lambda row, rng: {"id": row["id"] + 60 * rng.integers(10**12)})
        return ENDLESS[name](rows.shard(rank, world))

    seen, states = [], None
    for world, count in zip(worlds, (11, 2, 900)):
        runs, states = on_ranks(pipeline, world, count, states)
        assert [len(run) for run in runs] == [count] * world
        seen += runs
    assert len(set(found := ids(*seen))) == len(found)
    assert set(found) >= set(ids(stopped(pipeline(0, 1), 500)[0]))


@pytest.mark.parametrize("worlds", [(2, 3, 2), (3, 1, 4)])
def test_all_states_resume_finite_repetitions_exactly(source, worlds, tune):
    tune(block_rows=4)

    def pipeline(rank, world):
        rows = source(30).shard(rank, world, even="exact").filter(lambda row: row["id"] % 5)
        return rows.shuffle(seed=rank, buffer=4).repeat(4).map(tokens).pack("id", 5, split=True).batch(2)

    seen, states = [], None
    for world, count in zip(worlds, (4, 1, None)):
        runs, states = on_ranks(pipeline, world, count, states)
        seen += runs
    assert [each for each in ids(*seen) if each] == [n for n in range(30) if n % 5 for _ in range(4 * (1 + n % 3))]


def test_one_ranks_state_is_enough_for_a_shard_after_a_filter_that_keeps_the_same_rows():
    def pipeline(keep):
        return lambda rank, world: fl.range(400).filter(keep).shard(rank, world, even="exact").batch(4)

    first, states = on_ranks(pipeline(lambda row: row["id"] % 3), 2, 5)
    rest, _ = on_ranks(pipeline(lambda row: row["id"] % 3), 3, None, states[0])
    assert ids(*first, *rest) == [number for number in range(400) if number % 3]
    with pytest.raises(fl.FeedlineError, match="list of all"):
        stopped(pipeline(lambda row: row["id"] % 7)(1, 3), None, states[0])


def test_states_that_are_not_one_checkpoint_are_refused():
    def pipeline(rank, world):
        return fl.range(40).shuffle(seed=0).shard(rank, world).batch(2)

    _, states = on_ranks(pipeline, 3, 2)
    with pytest.raises(fl.FeedlineError, match=r"ranks \[0, 1\], but all 3"):
        stopped(pipeline(0, 2), None, states[:2])
    with pytest.raises(fl.FeedlineError, match="different epochs"):
        stopped(pipeline(0, 2), None, [*states[:2], {**states[2], "epoch": 1}])


def test_the_states_of_ranks_at_different_steps_resume_exactly(source):
    def pipeline(rank, world):
        return source(50).shard(rank, world).batch(3)

    first, states = zip(*(stopped(pipeline(rank, 2), 1 + 3 * rank) for rank in (0, 1)))
    rest, _ = on_ranks(pipeline, 2, None, states)
    assert ids(*first, *rest) == list(range(50))
    assert len(rest[0]) == len(rest[1])


def test_a_batch_size_that_a_later_stage_depends_on_cannot_change():
    _, state = stopped(fl.range(40).batch(4).shuffle(seed=0), 2)
    with pytest.raises(fl.FeedlineError, match=r"size=4.*size=5"):
        stopped(fl.range(40).batch(5).shuffle(seed=0), None, state)


def test_other_ranks_drop_no_more_rows_at_an_inner_batch():
    def pipeline(rank, world):
        rows = fl.from_source([{"id": number} for number in range(24)]).batch(3, drop_remainder=True).unbatch()
        return fl.concat([rows, fl.range(24, 30)]).shard(rank, world, even="exact").batch(2)

    first, states = zip(*(stopped(pipeline(rank, 2), 2) for rank in range(2)))
    assert ids(*first, *(stopped(pipeline(rank, 3), None, states)[0] for rank in range(3))) == list(range(30))


@pytest.mark.parametrize("world", [1, 2])
@pytest.mark.parametrize("held", [False, True])
def test_the_weights_of_a_mix_may_change_if_the_caller_says_so(world, held):
    def pipeline(rank, weights):
        rows = fl.mix([fl.range(2000), fl.range(2000, 4000)], weights, seed=0).shard(rank, world)
        return (rows.shuffle(seed=0, buffer=20) if held else rows).batch(10)

    first, states = zip(*(stopped(pipeline(rank, [9, 1]), 6) for rank in range(world)))
    with pytest.raises(fl.FeedlineError, match="allow_new_weights=True"):
        stopped(pipeline(0, [1, 9]), 1, states)
    second, states = zip(
        *(stopped(pipeline(rank, [1, 9]), 50, states, allow_new_weights=True) for rank in range(world))
    )
    rest = [stopped(pipeline(rank, [1, 9]), None, states)[0] for rank in range(world)]
    assert ids(*first, *second, *rest) == list(range(4000))
    assert np.mean(np.array(ids(*second)) >= 2000) > 0.7


def test_new_weights_hold_from_the_very_next_row():
    def pipeline(weights):
        return fl.mix([fl.range(50).repeat(), fl.range(50, 99).repeat()], weights, seed=0).batch(5)

    _, state = stopped(pipeline([1, 0]), 3)
    assert ids(stopped(pipeline([0, 1]), 4, state, allow_new_weights=True)[0]) == list(range(50, 70))


def test_an_endless_pass_goes_on_after_a_repetition_in_which_its_share_is_empty():
    rare = fl.range(200).shuffle(seed=0).filter(lambda row: row["id"] < 2)
    assert [len(steps(rare.shard(rank, 4).repeat().batch(2).take(20))) for rank in range(4)] == [20] * 4
    with pytest.raises(fl.FeedlineError, match="none left to repeat"):
        steps(fl.range(20).filter(lambda row: row["id"] % 2).shard(0, 2).repeat().batch(2).take(3))
    with pytest.raises(KeyError, match="typo"):
        steps(fl.range(8).map(lambda row: row["typo"]).skip_errors().shard(0, 4).repeat())


def test_map_batches_gets_this_ranks_rows():
    ds = fl.range(3000).map_batches(dict)
    assert [len(steps(ds.shard(rank, 4, even="exact"))) for rank in range(4)] == [750] * 4
    with pytest.raises(fl.FeedlineError, match="after map_batches"):
        steps(ds.shard(0, 4).batch(8))


def test_a_look_at_the_first_batch_on_one_rank_does_not_put_it_an_epoch_ahead():
    shards = [fl.range(100).shuffle(seed=0).shard(rank, 2) for rank in (0, 1)]
    next(iter(shards[0].batch(4)))
    epochs = [[steps(shard.batch(5)) for shard in shards] for _ in range(2)]
    assert ids(*epochs[0]) == ids(*epochs[1]) == list(range(100))
    assert epochs[0] != epochs[1]


def test_the_last_batch_of_a_shard_by_its_number(source):
    assert steps([source(17).shard(1, 2).batch(2)[4]]) == [[15]]


def test_shards_made_through_the_same_helpers_are_told_apart_by_their_callers():
    def sharded():
        return fl.range(4).shard(0, 2)

    def loaded():
        return sharded()

    # Ranks compare the passes of one line, so a dataset that one rank alone makes must not shift the others' count.
    training = loaded()
    validation = loaded()
    assert training._plan.call_site.split("/")[0] != validation._plan.call_site.split("/")[0]


@pytest.mark.parametrize("world", [2, 3, 5])
def test_ranks_drop_no_more_of_an_inner_batch_than_one_process(world):
    rows = fl.range(14).batch(4, drop_remainder=True).map(dict).unbatch()
    assert sorted(row["id"] for rank in range(world) for row in rows.shard(rank, world, even="exact")) == [*range(12)]
