"""One random dataset in several places, together with splits and saved states."""

import pytest

import feedline.compat.tensorflow as tf

Dataset = tf.data.Dataset


def columns(pairs):
    return [list(map(int, column)) for column in zip(*pairs.as_numpy_iterator())]


@pytest.mark.parametrize("cut_twice", [False, True])
def test_a_part_that_is_zipped_with_itself_keeps_its_rows_in_two_orders(cut_twice):
    rows = Dataset.range(100).shuffle(100, seed=0)
    validation, train = rows.take(20), rows.skip(20)
    pairs = Dataset.zip((train, rows.skip(20) if cut_twice else train))
    held_out = list(validation.as_numpy_iterator())
    for _ in range(3):
        one, other = columns(pairs)
        assert one != other
        assert sorted(one + held_out) == sorted(other + held_out) == list(range(100))


def test_the_parts_of_a_split_join_to_the_whole():
    rows = Dataset.range(100).shuffle(100, seed=0)
    whole = rows.take(20).concatenate(rows.skip(20))
    for _ in range(3):
        assert sorted(whole.as_numpy_iterator()) == list(range(100))


def test_both_uses_resume_at_every_row():
    def pairs():
        rows = Dataset.range(12).shuffle(5, seed=3)
        return Dataset.zip((rows, Dataset.range(1).flat_map(lambda _: rows), rows)).to_feedline()

    whole, rows = list(pairs()), iter(pairs())
    for done in range(1, 13):
        next(rows)
        rest = iter(pairs())
        rest.load_state_dict(rows.state_dict())
        assert list(rest) == whole[done:]


def test_a_state_of_format_1_finishes_its_epoch_in_one_order():
    side = ["range(8)", "rename(names={'id': '0'})", "shuffle(seed=86719385764924141, buffer=8)"]
    held = {"held": {"rows": 0, "input": [None, 0], "delivered": 3}, "errors": 0}
    state = {"version": 1, "files": 0, "digests": [], "ranks": [], "seeds": [], "epoch": 0, "ended": False}
    zipped = {
        "plan": [*side, "rename(names={'0': '0'})", *side, "rename(names={'0': '1'})", "zip()"],
        "position": {"inputs": [held, held]},
    }
    nested = {"plan": ["range(1)", "rename(names={'id': '0'})", "compute()", "custom(step=1)"], "position": {"rows": 3}}

    def pairs(*_):
        return Dataset.zip((Dataset.range(8).shuffle(8, seed=3),) * 2)

    for dataset, rest in (pairs(), zipped), (Dataset.range(1).flat_map(pairs), nested):
        rows = iter(dataset.to_feedline())
        rows.load_state_dict(state | rest)
        assert [(row["0"], row["1"]) for row in rows] == [(n, n) for n in (6, 3, 1, 5, 7)]
