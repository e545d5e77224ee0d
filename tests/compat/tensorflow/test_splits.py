"""`take` and `skip` of a reshuffled dataset: a split where they meet, and TensorFlow's samples where they do not."""

import itertools

import numpy as np
import pytest

import feedline.compat.tensorflow as tf
from feedline.errors import PlanError

Dataset = tf.data.Dataset
ROWS = 120


def ids(dataset):
    return [int(each) for element in dataset for each in np.ravel(tf.nest.flatten(element)[0])]


def shuffled(seed=None):
    return Dataset.range(ROWS).shuffle(ROWS, seed=seed)


def check_split(*parts, read=ids, whole=range(ROWS)):
    epochs = [[read(part) for part in parts] for _ in range(4)]
    for passes in zip(*epochs):
        assert all(sorted(each) == sorted(passes[0]) for each in passes)
        assert len(set(map(tuple, passes))) == len(passes)
    assert sorted(itertools.chain(*epochs[0])) == list(whole)


def check_sample(make):
    assert len({frozenset(ids(make())) for _ in range(12)}) > 2


def noisy(n):
    return n, tf.random.uniform([], dtype=tf.float64)


def generated():
    return Dataset.from_generator(lambda: range(ROWS), output_signature=tf.TensorSpec([], tf.int64))


def tens(n):
    return Dataset.range(10 * n, 10 * n + 10)


BETWEEN = {
    "nothing": lambda rows: rows,
    "map": lambda rows: rows.map(lambda n: n + 0, num_parallel_calls=2),
    "untraced map": lambda rows: rows.map(lambda n: np.int64(int(n))),
    "batch": lambda rows: rows.batch(2).prefetch(2),
    "padded_batch": lambda rows: rows.map(lambda n: n[None]).padded_batch(2),
    "unbatch": lambda rows: rows.batch(7).unbatch(),
    "filter": lambda rows: rows.filter(lambda n: n >= 0),
    "ignore_errors": lambda rows: rows.ignore_errors(),
    "zip": lambda rows: Dataset.zip(rows, Dataset.range(500)),
    "zip of shuffles": lambda rows: Dataset.zip(rows, shuffled()),
    "zip after filter": lambda rows: Dataset.zip(rows.filter(lambda n: n >= 0), Dataset.range(500)),
    "enumerate": lambda rows: rows.enumerate().map(lambda place, n: n),
    "options": lambda rows: rows.with_options(tf.data.Options()).repeat(1),
    "assert_cardinality": lambda rows: rows.apply(tf.data.experimental.assert_cardinality(ROWS)),
    "concatenate": lambda rows: rows.concatenate(Dataset.range(0)),
    "fixed shuffle": lambda rows: rows.shuffle(9, 1, reshuffle_each_iteration=False),
}
SOURCES = {
    "small buffer": lambda: Dataset.range(ROWS).shuffle(8),
    "generator": lambda: generated().shuffle(50),
    "cache": lambda: generated().cache().shuffle(50),
    "random map": lambda: Dataset.range(ROWS).map(noisy).shuffle(50),
    "interleave": lambda: Dataset.range(12).shuffle(12).interleave(tens, 3),
    "inner shuffles": lambda: Dataset.range(12).interleave(lambda n: tens(n).shuffle(10), 5),
    "sample": lambda: Dataset.sample_from_datasets([Dataset.range(60), Dataset.range(60, ROWS)]),
}


@pytest.mark.parametrize("seed", [None, 3])
@pytest.mark.parametrize("between", BETWEEN)
def test_parts_are_disjoint_and_reshuffled(between, seed):
    stage, rows = BETWEEN[between], shuffled(seed)
    shared = stage(shuffled(seed))
    check_split(shared.take(20), shared.skip(20))
    check_split(stage(rows).skip(20), stage(rows).take(20))


@pytest.mark.parametrize("source", SOURCES)
def test_any_reshuffled_dataset_splits(source):
    rows = SOURCES[source]()
    check_split(rows.take(25), rows.skip(25))


def test_shuffled_files_split(tmp_path):
    for file in range(12):
        (tmp_path / f"{file}.txt").write_text("".join(f"{10 * file + line}\n" for line in range(10)))
    lines = tf.data.TextLineDataset(Dataset.list_files(str(tmp_path / "*.txt")))
    rows = lines.map(lambda line: tf.strings.to_number(line, tf.int64))
    check_split(rows.take(25), rows.skip(25))


@pytest.mark.parametrize("between", ["nothing", "map", "batch", "filter", "zip", "fixed shuffle"])
def test_three_parts(between):
    rows = shuffled()
    rest = BETWEEN[between](rows.skip(30))
    check_split(rest.skip(15), rows.take(30), rest.take(15))


def test_parts_may_be_written_in_other_ways():
    rows = shuffled()
    check_split(rows.take(70), rows.skip(70).take(25), rows.skip(95))
    rows = shuffled()
    check_split(rows.take(90).take(20), rows.take(90).skip(20), rows.skip(90))
    rows = shuffled()
    check_split(rows.batch(8).take(3), rows.map(lambda n: n).skip(24))
    rows = Dataset.range(ROWS)
    check_split(rows.shuffle(ROWS, seed=1).take(20), rows.shuffle(ROWS, seed=1).skip(20))


def test_folds():
    rows, held = shuffled(), []
    for start in range(0, ROWS, 30):
        check_split(fold := rows.skip(start).take(30), rows.take(start).concatenate(rows.skip(start + 30)))
        held += ids(fold)
    assert sorted(held) == list(range(ROWS))


def test_a_gap_left_by_rounding_is_still_a_split():
    rows = shuffled()
    parts = rows.take(84), rows.skip(84).take(17), rows.skip(102)
    assert len([n for part in parts for n in {n for _ in range(4) for n in ids(part)}]) == ROWS - 1


@pytest.mark.parametrize("peeks", [0, 2])
@pytest.mark.parametrize("names", [("take", "skip"), ("skip", "take")])
def test_a_part_read_before_its_sibling_is_made_keeps_its_rows(names, peeks):
    rows = shuffled()
    for _ in range(peeks):
        ids(rows.take(1))
    first = getattr(rows, names[0])(20).batch(4)
    seen = ids(first)
    check_split(first, getattr(rows, names[1])(20))
    assert sorted(ids(first)) == sorted(seen)


def test_three_parts_each_read_as_it_is_made():
    rows = shuffled()
    seen = ids(rows.take(30))
    rest = rows.skip(30)
    seen += ids(rest.take(20))
    assert sorted(seen + ids(rest.skip(20))) == list(range(ROWS))


def test_parts_rebuilt_in_each_epoch():
    rows = shuffled()
    check_split(rows.skip, rows.take, read=lambda cut: ids(cut(20).batch(8)))


def test_parts_under_repeat():
    rows = shuffled()
    held = rows.take(20).repeat(3)
    train, held = np.reshape(ids(rows.skip(20).repeat().take(300)), (3, 100)), np.reshape(ids(held), (3, 20))
    for part in (train, held):
        assert len({tuple(each) for each in part}) == 3
    assert sorted([*np.unique(train), *np.unique(held)]) == list(range(ROWS))


@pytest.mark.parametrize("in_file", [False, True])
def test_a_part_cached_before_its_sibling_is_made(in_file, tmp_path):
    rows = shuffled()
    ids(rows)
    held = rows.take(20).cache(str(tmp_path / "held") if in_file else "")
    seen = ids(held)
    assert sorted(seen + ids(rows.skip(20))) == list(range(ROWS))
    assert sorted(ids(held)) == sorted(seen)


def test_a_seed_gives_every_process_the_same_parts():
    shares = []
    for rank in range(2):
        rows = shuffled(3)
        ids(rows.take(1))
        held, train = rows.take(20), rows.skip(20).shard(2, rank)
        shares += ids(train)
    assert sorted(shares + ids(held)) == list(range(ROWS))


def test_shuffles_with_one_seed_stay_paired():
    images, labels = shuffled(3), shuffled(3)
    both = Dataset.zip(shuffled(3), shuffled(3))
    images.take(20)
    for pairs in (Dataset.zip(images.skip(20), labels.skip(20)), both.take(20), both.skip(20)):
        assert all(image == label for _ in range(3) for image, label in pairs.as_numpy_iterator())


@pytest.mark.parametrize("early", [False, True])
def test_a_part_is_augmented_anew_in_each_epoch(early):
    rows = Dataset.range(ROWS).map(noisy).shuffle(ROWS) if early else shuffled().map(noisy)
    held, _ = rows.take(20), rows.skip(20)
    assert len({draw for _ in range(2) for _, draw in held.as_numpy_iterator()}) == 40


def test_a_random_filter_does_not_move_rows_between_parts():
    rows = shuffled().filter(lambda n: tf.random.uniform([]) < 0.8)
    held, train = ({n for _ in range(4) for n in ids(part)} for part in (rows.take(20), rows.skip(20)))
    assert len(held) == 20
    assert not held & train


def test_a_part_maps_only_its_own_rows():
    calls = []
    rows = shuffled().map(lambda n: tf.numpy_function(lambda n: calls.append(n) or n, [n], tf.int64)).batch(4)
    _, train = rows.take(5), rows.skip(5)
    assert ids(train) == calls


def test_what_is_no_part_gives_new_rows():
    rows = shuffled(3)
    check_sample(lambda: rows.take(20))
    rows.skip(50)
    check_sample(lambda: rows.take(1))
    check_sample(lambda: rows.take(20))
    check_sample(lambda: rows.skip(50))
    held, train = rows.take(50), rows.skip(50)
    for whole in (rows, held, train):
        check_sample(lambda: whole.take(1))  # noqa: B023
        check_sample(lambda: whole.take(45))  # noqa: B023
    assert {n for _ in range(5) for n in ids(train.take(45))} <= set(ids(train))
    assert sorted(ids(rows)) == list(range(ROWS))


def test_skipping_steps_of_a_repeat_is_no_split():
    for steps in (shuffled().repeat(), Dataset.range(ROWS).repeat().shuffle(ROWS)):
        steps.skip(20)
        check_sample(lambda: steps.take(20))  # noqa: B023


def test_parts_of_a_fixed_order_keep_it():
    for rows in (Dataset.range(ROWS), shuffled().cache(), Dataset.range(9).shuffle(9, reshuffle_each_iteration=False)):
        first, rest = rows.take(5), rows.skip(5)
        assert ids(first) + ids(rest) == ids(first) + ids(rest) == ids(rows)


def test_a_split_in_a_graph():
    v1 = tf.compat.v1
    with v1.Graph().as_default(), v1.Session() as session:
        rows = v1.data.Dataset.range(ROWS).shuffle(ROWS)
        iterators = [part.batch(ROWS).make_initializable_iterator() for part in (rows.take(20), rows.skip(20))]

        def read(iterator):
            session.run(iterator.initializer)
            return session.run(iterator.get_next()).tolist()

        check_split(*iterators, read=read)


def native_ids(rows):
    return [int(row["0"]) for row in rows]


def test_native_parts_resume():
    def parts():
        rows = shuffled(3)
        return rows.take(20).to_feedline(), rows.skip(20).to_feedline()

    held, train = parts()
    check_split(held, train, read=native_ids)
    assert (len(held), len(train)) == (20, 100)
    first, second = iter(train), iter(parts()[1])
    next(first)
    second.load_state_dict(first.state_dict())
    assert native_ids(second) == native_ids(first)
    with pytest.raises(PlanError, match="another pipeline"):
        iter(held).load_state_dict(first.state_dict())


def test_a_state_from_0_1_0_ends_its_epoch():
    rows = Dataset.range(12).shuffle(12, seed=1)
    held, train = rows.take(4).to_feedline(), rows.skip(4).to_feedline()
    iterator = iter(train)
    iterator.load_state_dict(
        {
            "version": 1,
            "plan": [
                "range(12)",
                "rename(names={'id': '0'})",
                "shuffle(seed=7359998640416684799, buffer=12)",
                "skip(count=4)",
            ],
            "ranks": [],
            "files": 0,
            "digests": [],
            "seeds": [],
            "epoch": 1,
            "position": {"input": {"held": {"rows": 0, "input": [None, 0], "delivered": 6}, "errors": 0}},
            "ended": False,
        }
    )
    assert native_ids(iterator) == [2, 6, 10, 4, 1, 5]
    check_split(train, read=native_ids, whole=sorted(set(range(12)) - set(native_ids(held))))


def test_a_state_from_0_1_0_of_a_dataset_built_on_a_part_ends_its_epoch():
    rows = Dataset.range(12).shuffle(12, seed=1)
    rows.take(4)
    iterator = iter(rows.skip(4).to_feedline().batch(2))
    iterator.load_state_dict(
        {
            "version": 1,
            "plan": [
                "range(12)",
                "rename(names={'id': '0'})",
                "shuffle(seed=7359998640416684799, buffer=12)",
                "skip(count=4)",
                "batch(size=2)",
            ],
            "ranks": [],
            "files": 0,
            "digests": [],
            "seeds": [],
            "epoch": 0,
            "position": {
                "held": {
                    "input": [{"input": {"held": {"rows": 0, "input": [None, 0], "delivered": 6}, "errors": 0}}, 0]
                },
                "errors": 0,
            },
            "ended": False,
        }
    )
    assert [batch["0"].tolist() for batch in iterator] == [[4, 8], [5, 1], [7, 6]]
