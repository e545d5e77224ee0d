"""Saved states. Resuming at every row of random plans is in test_random_plans.py."""

import itertools
import json
import shutil

import numpy as np
import pytest

import feedline as fl


def ids(rows):
    return [number for row in rows for number in np.ravel(row["id"]).tolist()]


def stopped(ds, steps):
    iterator = iter(ds)
    return ids(itertools.islice(iterator, steps)), json.loads(json.dumps(iterator.state_dict()))


def resumed(ds, state):
    iterator = iter(ds)
    iterator.load_state_dict(state)
    return iterator


@pytest.fixture(params=[None, "gzip"])
def records(request, tmp_path):
    return fl.range(96).write_tfrecord(tmp_path / "data" / "rows", shards=3, compression=request.param)


@pytest.mark.parametrize("world", [1, 2, 3, 6])
def test_one_ranks_state_resumes_every_rank_of_another_world(records, world):
    def pipeline(rank, world):
        ds = fl.read_tfrecord(records, {"id": "int64"}).shuffle(seed=0).shard(rank, world)
        return ds.map(dict, workers=2).batch(3).prefetch()

    firsts, states = zip(*(stopped(pipeline(rank, 4), 2) for rank in range(4)))
    for state in (states[0], states[3]):
        rests = [ids(resumed(pipeline(rank, world), state)) for rank in range(world)]
        assert [len(rest) for rest in rests] == [72 // world] * world
        assert sorted(itertools.chain(*firsts, *rests)) == list(range(96))


def test_the_world_can_change_twice_and_the_next_repetition_is_whole():
    def pipeline(rank, world):
        return fl.range(24).shuffle(seed=0).shard(rank, world).repeat(2)

    runs = [stopped(pipeline(rank, 4), 3) for rank in range(4)]
    second = [resumed(pipeline(rank, 3), runs[1][1]) for rank in range(3)]
    middle = [ids(itertools.islice(iterator, 2)) for iterator in second]
    rest = ids(resumed(pipeline(0, 1), second[2].state_dict()))
    assert sorted(itertools.chain(*(seen for seen, _ in runs), *middle, rest[:6])) == list(range(24))
    assert rest[6:] == ids(fl.range(24).shuffle(seed=0).epoch(1))


@pytest.mark.parametrize(
    ("stage", "name"),
    [
        (lambda ds: ds.filter(lambda row: row["id"] % 3), "filter"),
        (lambda ds: ds.shuffle(seed=0, buffer=4), "shuffle"),
        (lambda ds: ds.shuffle(seed=0), "shuffle"),
        (lambda ds: ds.skip_errors(), "skip_errors"),
    ],
)
def test_a_state_that_is_one_ranks_own_is_refused_by_others(stage, name):
    def pipeline(rank, world):
        return stage(fl.range(40).shard(rank, world, even="exact"))

    seen, state = stopped(pipeline(1, 4), 2)
    for rank, world in [(0, 4), (1, 2)]:
        with pytest.raises(fl.FeedlineError, match=f"rank 1 of 4.*{name}"):
            resumed(pipeline(rank, world), state)
    assert seen + ids(resumed(pipeline(1, 4), state)) == ids(pipeline(1, 4))


def test_a_state_of_another_pipeline_is_refused_by_name():
    _, state = stopped(fl.range(40).shuffle(seed=0).batch(4), 2)
    for other, words in [
        (fl.range(40).shuffle(seed=1).batch(4), r"shuffle\(seed=0\).*shuffle\(seed=1\)"),
        (fl.range(40).shuffle(seed=0).batch(4, drop_remainder=True), "drop_remainder"),
        (fl.range(41).shuffle(seed=0).batch(4), r"range\(40\)"),
        (fl.range(40).shuffle(seed=0), "batch"),
    ]:
        with pytest.raises(fl.FeedlineError, match=words):
            resumed(other, state)
    for wrong, words in [({}, "not a state"), ({**state, "version": 99}, "later"), ({"version": 1}, "lacks")]:
        with pytest.raises(fl.FeedlineError, match=words):
            resumed(fl.range(40), wrong)


def test_a_state_follows_copied_files_but_not_changed_ones(records, tmp_path):
    seen, state = stopped(fl.read_tfrecord(records), 40)
    shutil.copytree(tmp_path / "data", tmp_path / "copy")
    assert seen + ids(resumed(fl.read_tfrecord(tmp_path / "copy"), state)) == list(range(96))
    fl.range(1, 33).write_tfrecord(records[1], overwrite=True)
    with pytest.raises(fl.FeedlineError, match="rows-00001-of-00003 has changed"):
        resumed(fl.read_tfrecord(records), state)
    with pytest.raises(fl.FeedlineError, match="over 3 files"):
        resumed(fl.read_tfrecord(records[:2]), state)


def test_drawn_seeds_and_later_epochs_carry_over():
    def parts():
        return fl.range(50).shuffle().split([40, 10])

    (train, test), (new_train, new_test) = parts(), parts()
    ids(train)
    iterator = iter(train)
    next(iterator)
    assert ids(resumed(new_train, iterator.state_dict())) == ids(iterator)
    assert ids(new_train) == ids(train)
    assert ids(new_test) == ids(test)


def test_a_seekable_source_replays_nothing():
    read = []

    class Rows:
        def __len__(self):
            return 1000

        def __getitem__(self, index):
            read.append(index)
            return {"id": index}

    ds = fl.from_source(Rows()).map(dict).shuffle(seed=0).filter(lambda row: True).batch(10)
    _, state = stopped(ds, 90)
    read.clear()
    assert ids(resumed(ds, state)) == read
    assert len(read) == 100


def test_a_state_is_small_whatever_is_held(tmp_path):
    files = fl.range(20_000).write_tfrecord(tmp_path / "rows", shards=200)
    _, state = stopped(fl.read_tfrecord(files).shuffle(seed=0, buffer=5000).batch(7).prefetch(), 100)
    assert len(json.dumps(state)) < 1500


def test_a_state_after_the_end_starts_the_next_epoch_and_one_after_close_gives_the_rest():
    ds = fl.range(5)
    assert ids(resumed(ds, stopped(ds, 5)[1])) == []
    shuffled = fl.range(50).shuffle(seed=0)
    assert ids(resumed(shuffled, stopped(shuffled, 51)[1])) == ids(shuffled.epoch(1))
    iterator = iter(ds)
    next(iterator)
    iterator.close()
    assert ids(iterator) == []
    assert ids(resumed(ds, iterator.state_dict())) == [1, 2, 3, 4]


def test_a_state_taken_after_an_error_tries_that_row_again():
    def fails(row):
        return {"id": row["id"] + 0 * (1 // int(row["id"] - 5))}

    iterator, seen = iter(fl.range(9).map(fails).batch(3)), []
    with pytest.raises(ZeroDivisionError):
        for batch in iterator:
            seen += ids([batch])
    assert seen == [0, 1, 2, 3, 4]
    assert ids(resumed(fl.range(9).map(dict).batch(3), iterator.state_dict())) == [5, 6, 7, 8]


@pytest.mark.parametrize("seekable", [True, False])
@pytest.mark.parametrize("total", [9, 10, 11, 13, 22])
def test_every_exact_rank_saves_the_same_position_even_after_a_short_batch(seekable, total):
    def pipeline(rank, world):
        rows = fl.range(total) if seekable else fl.range(total).filter(lambda row: True)
        return rows.shard(rank, world, even="exact").batch(3)

    for steps in range(1, -(-(total // 4) // 3) + 1):
        stops = [stopped(pipeline(rank, 4), steps) for rank in range(4)]
        for _, state in stops:
            later = [number for rank in range(2) for number in ids(resumed(pipeline(rank, 2), state))]
            assert sorted([number for seen, _ in stops for number in seen] + later) == list(range(total))


def test_an_unseeded_mix_after_shard_ties_a_state_to_its_rank():
    def pipeline(rank):
        return fl.mix([fl.range(20).shard(rank, 2), fl.range(20, 40).shard(rank, 2)])

    with pytest.raises(fl.FeedlineError, match="mix"):
        resumed(pipeline(1), stopped(pipeline(0), 5)[1])


def test_a_state_overrides_a_cache_filled_under_another_drawn_seed():
    seen, state = stopped(fl.range(50).shuffle().cache(), 20)
    again = fl.range(50).shuffle().cache()
    ids(again)
    assert sorted(seen + ids(resumed(again, state))) == list(range(50))


def test_an_iterable_resumes_past_rows_that_failed():
    def row(number):
        return {"id": 12 // number}

    ds = fl.from_source(lambda: map(row, [1, 0, 2, 3, 4])).skip_errors()
    with pytest.warns(fl.FeedlineWarning):
        seen, state = stopped(ds, 2)
    assert seen + ids(resumed(ds, state)) == [12, 6, 4, 3]


def test_an_iterable_that_has_shrunk_cannot_resume():
    rows = [{"id": number} for number in range(9)]
    ds = fl.from_source(lambda: rows)
    _, state = stopped(ds, 6)
    del rows[4:]
    with pytest.raises(fl.FeedlineError, match="now ends after 4"):
        ids(resumed(ds, state))


BUFFERING = [lambda ds: ds.shuffle(seed=0, buffer=20), lambda ds: ds.bucket("v", [1, 2], 8)]


@pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")
@pytest.mark.parametrize("hold", BUFFERING)
@pytest.mark.parametrize("block_rows", [1, 7, None])
def test_rows_that_failed_before_the_state_was_saved_do_not_shift_those_that_are_held(hold, block_rows, tune):
    def pipeline(failing):
        return hold(
            fl.range(300)
            .map(lambda row: {"id": int(row["id"]) // (row["id"] not in failing), "v": np.ones(row["id"] % 3)})
            .skip_errors()
        )

    tune(block_rows=block_rows)
    failing = {0, 5, 6, 21, 40, 130, 299}
    for steps in range(1, len(list(pipeline(failing))), 5):
        seen, state = stopped(pipeline(failing), steps)
        more = resumed(pipeline(()), state)
        seen += ids([next(more)])
        seen += ids(resumed(pipeline(()), more.state_dict()))
        assert len(seen) == len(set(seen)) and set(seen) | failing == set(range(300))


@pytest.mark.parametrize("hold", BUFFERING)
def test_a_filter_that_now_keeps_other_rows_cannot_refill_a_later_stage(hold):
    def pipeline(modulus):
        rows = fl.range(300).map(lambda row: {**row, "v": np.ones(row["id"] % 3)})
        return hold(rows.filter(lambda row: row["id"] % modulus))

    _, state = stopped(pipeline(5), 4)
    with pytest.raises(fl.FeedlineError, match=r"now gives other rows.*random_map"):
        ids(resumed(pipeline(7), state))


@pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")
def test_a_bucket_passes_over_rows_that_fail_only_as_it_refills(tune):
    def pipeline(failing):
        rows = fl.range(99).map(
            lambda row: {"id": int(row["id"]) // (row["id"] not in failing), "v": [0] * (row["id"] % 3)}
        )
        return rows.skip_errors().bucket("v", [1, 2], 8)

    tune(block_rows=7)
    seen, state = stopped(pipeline({20}), 4)
    more = resumed(pipeline({21, 22, 30}), state)
    seen += ids([next(more)]) + ids(resumed(pipeline(()), more.state_dict()))
    assert len(seen) == len(set(seen)) and set(seen) | {20, 21, 22, 30} == set(range(99))
