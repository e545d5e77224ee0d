"""The changed import keeps its promises about order after a stage has moved to TensorFlow."""

import numpy as np
import pytest

import feedline.compat.tensorflow as tf
from feedline.compat import Unsupported

real = pytest.importorskip("tensorflow")


def moved(dataset):
    one = tf.Variable(1, dtype=tf.int64)
    return dataset.map(lambda n: n * one, num_parallel_calls=2)


def rows(dataset):
    return [int(n) for element in dataset.as_numpy_iterator() for n in np.ravel(element)]


@pytest.mark.parametrize(
    "build",
    [
        lambda numbers: moved(numbers.shuffle(50)),
        lambda numbers: moved(numbers).shuffle(50),
        lambda numbers: moved(numbers.shuffle(50).batch(2)).prefetch(1),
        lambda numbers: moved(numbers.shuffle(50)).map(lambda n: {"n": n}).batch(3).map(lambda row: row["n"]),
        lambda numbers: moved(numbers).cache().shuffle(50).batch(3),
        lambda numbers: moved(numbers).batch(3).shuffle(50),
        lambda numbers: moved(numbers).filter(lambda n: n >= 0).shuffle(50),
    ],
)
def test_the_parts_of_a_split_keep_their_rows(build):
    dataset = build(tf.data.Dataset.range(50))
    rest = dataset.skip(5)
    parts = dataset.take(5), rest.take(count=4), rest.skip(4)
    first, second = ([rows(part) for part in parts] for _ in range(2))
    assert sorted(n for part in first for n in part) == list(range(50))
    assert list(map(sorted, first)) == list(map(sorted, second)) and first != second


def test_a_split_that_cannot_keep_its_rows_is_refused():
    dataset = moved(tf.data.Dataset.range(50).shuffle(50)).filter(lambda n: n >= 0)
    assert len(rows(dataset.take(5))) == 5 and len(rows(dataset.cache().skip(5))) == 45
    with pytest.raises(Unsupported, match="split before the first function"):
        dataset.skip(5)


def test_shuffles_with_one_seed_stay_paired():
    numbers = tf.data.Dataset.range(30)
    for left in (moved(numbers), moved(numbers).cache()):
        pairs = np.array(list(tf.data.Dataset.zip(left.shuffle(30, 1), numbers.shuffle(30, 1)).as_numpy_iterator()))
        assert pairs[:, 0].tolist() == pairs[:, 1].tolist() != list(range(30))


def test_a_function_keeps_the_closure_that_it_was_mapped_with():
    dataset, one = tf.data.Dataset.range(3).map(lambda n: (n, tf.range(n))), tf.Variable(1, dtype=tf.int64)
    for step in (10, 100):
        dataset = dataset.map(lambda n, more: (n * one + step, more))  # noqa: B023
    assert sorted(int(n) for n, _ in dataset.shuffle(3).take(3)) == [110, 111, 112]


def test_shuffles_with_one_seed_stay_paired_when_read_apart():
    zero = tf.Variable(0, dtype=tf.int64)
    moved = tf.data.Dataset.range(30).map(lambda n: n + zero).cache().shuffle(9, seed=4).filter(lambda n: n >= 0)
    plain = tf.data.Dataset.range(30).shuffle(9, seed=4)
    for _ in range(2):
        assert [int(n) for n in moved] == [int(n) for n in plain] != list(range(30))
