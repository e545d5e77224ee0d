"""Where the TensorFlow layer's array operations differ from TensorFlow's on purpose."""

import pytest

import feedline.compat.tensorflow as tf


@pytest.mark.parametrize("function", [lambda x: tf.boolean_mask(x, [True]), lambda x: tf.repeat(x, [1, 2])])
def test_too_few_flags_or_repeats_are_an_error_rather_than_lost_items(function):
    rows = tf.data.Dataset.from_tensor_slices([5, 6, 7]).batch(3).map(function)
    with pytest.raises(tf.errors.InvalidArgumentError):
        list(rows)


def test_an_axis_may_be_computed_from_the_element():
    rows = tf.data.Dataset.from_tensor_slices([0, 1]).map(lambda axis: tf.reverse([[1, 2], [3, 4]], [axis]))
    assert [row.numpy().tolist() for row in rows] == [[[3, 4], [1, 2]], [[2, 1], [4, 3]]]


def test_bad_indices_cannot_be_ignored():
    with pytest.raises(NotImplementedError, match="bad_indices_policy"):
        tf.gather_nd([1], [[5]], bad_indices_policy="IGNORE")
